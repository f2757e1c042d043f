"""The memo of decoded masks must never change a result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrowseg import DataError, masks
from arrowseg.masks import repeats
from tests.masks.shapes import random_mask


def test_blobs_that_differ_in_one_bit_are_told_apart():
    # Noise does not compress, so these blobs have one length, and most have one hash.
    noise = np.random.default_rng(0).random((80, 80)) < 0.5
    dots = np.eye(noise.size, dtype=bool)[::23].reshape(-1, *noise.shape)
    blobs = [masks.encode(noise ^ dot) for dot in dots]
    assert len(set(map(len, blobs))) == 1
    assert masks.mask_intersection_area(blobs, list(dots)).to_pylist() == (dots & ~noise).sum((1, 2)).tolist()


@pytest.mark.parametrize("size", [1, 200_000, 1 << 26])
def test_threads_share_the_memo(monkeypatch, size):
    monkeypatch.setattr(repeats, "_REMEMBERED_BYTES", size)
    monkeypatch.setattr("arrowseg.masks.spans.SPAN_PIXELS", 30_000)
    repeats.forget()
    rng = np.random.default_rng(0)
    arrays = np.array([random_mask(rng, (40, 50)) for _ in range(300)])
    blobs = np.array([masks.encode(array) for array in arrays], object)
    pairs = rng.integers(0, len(blobs), (16, 2, 200))
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda rows: masks.mask_intersection_area(*map(list, blobs[rows])), pairs)
        for (first, second), areas in zip(pairs, found, strict=True):
            assert areas.to_pylist() == (arrays[first] & arrays[second]).sum((1, 2)).tolist()


def test_a_damaged_blob_is_refused_every_time_and_spoils_no_other():
    repeats.forget()
    sound, full = masks.encode(np.tri(64)), masks.encode(np.ones((64, 64)))
    for _ in range(2):
        with pytest.raises(DataError, match="damaged"):
            masks.mask_iou([sound, sound[:-3]], full)
    assert masks.mask_intersection_area(sound, full) == np.tri(64).sum()
