"""Seeded masks and label maps that reach the kernel's corners: word boundaries, holes and noise."""

import numpy as np
from scipy import ndimage

SIDES = (1, 2, 7, 8, 9, 31, 63, 64, 65, 100, 128, 129, 200)


def random_shape(rng):
    return tuple(int(side) for side in rng.choice(SIDES, 2))


def random_mask(rng, shape=None):
    shape = shape or random_shape(rng)
    style = rng.integers(8)
    if style == 0:
        return np.full(shape, rng.random() < 0.5)
    if style == 1:
        return rng.random(shape) < rng.choice([0.01, 0.5, 0.99])
    if style == 2:
        mask = np.zeros(shape, bool)
        for _ in range(rng.integers(1, 5)):
            (y0, y1), (x0, x1) = (np.sort(rng.integers(0, side + 1, 2)) for side in shape)
            mask[y0:y1, x0:x1] ^= True
        return mask
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.7, 9, 2))
    return field > np.quantile(field, rng.uniform(0.1, 0.95))


def random_masks(seed, count, shape=None):
    rng = np.random.default_rng(seed)
    return [random_mask(rng, shape) for _ in range(count)]


def random_labels(rng, highest, shape=None):
    shape = shape or random_shape(rng)
    if rng.integers(5) == 0:
        return rng.integers(0, highest, shape, endpoint=True)
    labels = np.zeros(shape, np.int64)
    for _ in range(rng.integers(6)):
        labels[random_mask(rng, shape)] = rng.integers(
            0, rng.choice([min(3, highest), highest]), endpoint=True
        )
    return labels


def tight_box(mask):
    ys, xs = np.nonzero(mask)
    return (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) if mask.any() else (0, 0, 0, 0)
