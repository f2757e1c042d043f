import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arrowseg import DataError, Store, masks
from arrowseg.masks.matching import compare_stacks, shared_pixels
from arrowseg.masks.runs import Runs
from arrowseg.scoring.overlaps import Placed, meeting_boxes

BLOCK = "arrowseg.masks.matching._PAIRS_IN_A_BLOCK"


@pytest.mark.parametrize("counts", [(0, 0), (0, 5), (5, 0), (1, 8), (40, 9), (300, 17), (200, 700)], ids=str)
@pytest.mark.parametrize("block", [1, 1000])
def test_the_boxes_that_meet_are_those_that_numpy_finds(monkeypatch, counts, block):
    monkeypatch.setattr(BLOCK, block)
    rng, sides = np.random.default_rng(counts), []
    for count in counts:
        corners = rng.integers(-10, 60, (count, 2)) / 2
        sizes = rng.choice([-1, 0, 0.5, 2, 5, 1e12], (count, 2))
        sides.append(Placed(rng.integers(3, size=count), np.hstack([corners, corners + sizes])))
    ours, theirs = sides[0].corners[:, None], sides[1].corners
    lengths = np.minimum(ours[..., 2:], theirs[:, 2:]) - np.maximum(ours[..., :2], theirs[:, :2])
    areas = lengths.clip(0).prod(axis=2) * (sides[0].frame[:, None] == sides[1].frame)
    pairs, shared = meeting_boxes(*sides)
    assert_array_equal(pairs, areas.nonzero())
    assert_array_equal(shared, areas[areas > 0])


@pytest.mark.parametrize("seed", range(6))
def test_stacks_show_what_painting_them_shows(seed):
    rng = np.random.default_rng(seed)
    counts = rng.choice([0, 1, 2, 7, 150], 8)
    layers = rng.random((counts.sum(), 20, 12)) < rng.choice([0, 0.01, 0.1, 0.3], (counts.sum(), 1, 1))
    layers = layers.repeat(3, axis=2)
    layers = np.array([np.roll(layer, rng.integers(3), 1) for layer in layers])
    maps = np.full((len(counts), 20, 36), len(layers))
    for number, stack in reversed(list(enumerate(np.repeat(range(len(counts)), counts)))):
        maps[stack][layers[number]] = number
    expected, found = np.zeros((2, len(layers) + 1, len(layers) + 1), int)
    np.add.at(expected, (maps[::2], maps[1::2]), 1)
    shown, shares = compare_stacks(Runs.from_arrays(layers), counts)
    np.add.at(found, (shares[:, 0], shares[:, 1]), shares[:, 2])
    assert_array_equal(found[:-1, :-1], expected[:-1, :-1])
    assert_array_equal(shown, np.bincount(maps.ravel(), minlength=len(layers) + 1)[:-1])


def test_pairs_of_blobs_of_any_codec_share_the_pixels_that_numpy_counts():
    rng, layers = np.random.default_rng(0), np.zeros((300, 70, 290), bool)
    for layer in layers:
        (y0, y1), (x0, x1) = np.sort(rng.integers(0, [[71], [291]], (2, 2)))
        layer[y0:y1, x0:x1] = rng.random((y1 - y0, x1 - x0)) < rng.choice([0, 0.5, 1, 1])
    codecs = rng.choice(["bitpack_zstd", "edge_delta", "raster_zstd"], len(layers), p=[0.7, 0.2, 0.1])
    blobs = [masks.encode(layer.view(np.uint8), codec) for layer, codec in zip(layers, codecs, strict=True)]
    first, second = rng.integers(len(layers), size=(2, 1500))
    assert_array_equal(shared_pixels(blobs, first, second), (layers[first] & layers[second]).sum(axis=(1, 2)))
    with pytest.raises(DataError, match="frame sizes differ"):
        shared_pixels([blobs[0], masks.encode(np.ones((2, 2), bool))], [0], [1])


def crowded(folder, count, side, labels):
    store, rng = Store.create(folder), np.random.default_rng(0)
    for name in ("truth", "model"):
        corners = rng.integers(0, side - 20, (count, 2))
        boxes = np.hstack([corners, corners + rng.integers(8, 20, (count, 2))]).tolist()
        with store.write(name) as writer:
            writer.add_sample("a", width=side, height=side)
            rows = [
                {"label": str(n % labels), "box": box, "confidence": n % 10 / 10, "is_crowd": n % 29 == 0}
                for n, box in enumerate(boxes)
            ]
            writer.add_annotations(rows, "a")
    return store


@pytest.mark.parametrize(("metric", "shape"), [("ap", "box"), ("ap", "mask"), ("points", None)])
def test_matches_do_not_depend_on_how_pairs_are_cut_into_blocks(tmp_path, monkeypatch, metric, shape):
    store = crowded(tmp_path, 250, 99, 2)
    whole = store.evaluate("model", "truth", metric, shape=shape).matches
    monkeypatch.setattr(BLOCK, 50)
    assert store.evaluate("model", "truth", metric, shape=shape).matches == whole


@pytest.mark.parametrize("metric", ["ap", "points"])
def test_the_pairs_of_a_crowded_frame_are_never_all_held(tmp_path, monkeypatch, metric):
    """Nearly all of the 2.25 million pairs meet, and two numbers for each would take 36 MB."""
    store = crowded(tmp_path, 1500, 28, 50)
    monkeypatch.setattr(BLOCK, 20_000)
    tracemalloc.start()
    try:
        store.evaluate("model", "truth", metric, workers=1)
        assert tracemalloc.get_traced_memory()[1] < 18e6
    finally:
        tracemalloc.stop()
