from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pycocotools import mask as coco

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks.codecs import MASK_CODECS
from arrowseg.masks.runs import Runs
from tests.masks.shapes import random_masks, tight_box

MASKS = random_masks(1, 300)
ONE_FRAME = random_masks(2, 12, (40, 70))


def assert_holds(runs, masks):
    assert len(runs) == len(masks)
    assert runs.areas.tolist() == [mask.sum() for mask in masks]
    assert runs.sizes.tolist() == [list(mask.shape) for mask in masks]
    for row, mask in enumerate(masks):
        x0, y0, x1, y1 = tight_box(mask)
        assert runs.boxes[row].tolist() == [x0, y0, x1, y1]
        assert np.array_equal(runs.array(row), mask)
        assert np.array_equal(runs.crop(row), mask[y0:y1, x0:x1])


@pytest.mark.parametrize("codec", MASK_CODECS)
def test_masks_survive_each_codec(codec):
    assert_holds(Runs.decode(Runs.from_arrays(MASKS).encode(codec)), MASKS)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0)])
@pytest.mark.parametrize("codec", MASK_CODECS)
def test_a_frame_without_pixels_survives(shape, codec):
    masks = [np.zeros(shape, bool)]
    assert_holds(Runs.decode(Runs.from_arrays(masks).encode(codec)), masks)


@pytest.mark.parametrize(
    "restyle",
    [
        np.asfortranarray,
        lambda mask: np.repeat(mask, 2, axis=1)[:, ::2],
        lambda mask: (
            (mask * np.arange(mask.size).reshape(mask.shape).clip(1, 255)).astype(np.uint8).view(bool)
        ),
        lambda mask: mask * 256,
        lambda mask: mask.astype(np.float32),
    ],
    ids=["fortran", "strided", "true-as-any-byte", "integers", "floats"],
)
def test_memory_layout_and_dtype_do_not_change_the_blob(restyle):
    restyled = Runs.from_arrays([restyle(mask) for mask in MASKS[:80]])
    assert restyled.encode("edge_delta") == Runs.from_arrays(MASKS[:80]).encode("edge_delta")


@pytest.mark.parametrize(
    "container",
    [
        lambda blobs: [bytearray(blob) for blob in blobs],
        lambda blobs: pa.array([b"x", *blobs, None], pa.binary())[1:-1],
        lambda blobs: pa.array([b"x", *blobs], pa.large_binary())[1:],
        lambda blobs: pa.array(blobs, pa.binary_view()),
        lambda blobs: pa.chunked_array([blobs[:5], blobs[5:]], pa.binary()),
    ],
    ids=["bytearrays", "binary", "large_binary", "binary_view", "chunked"],
)
def test_mixed_codecs_decode_from_any_container(container):
    encoded = [Runs.from_arrays(ONE_FRAME).encode(codec) for codec in MASK_CODECS]
    assert_holds(Runs.decode(container([encoded[i % 2][i] for i in range(12)])), ONE_FRAME)
    assert_holds(Runs.decode(container([])), [])


def test_null_blobs_are_refused():
    with pytest.raises(DataError, match="null"):
        Runs.decode(pa.array([None], pa.binary()))
    with pytest.raises(UsageError, match="bytes"):
        Runs.decode([None])


def test_threads_decode_side_by_side():
    blobs = Runs.from_arrays(MASKS).encode("bitpack_zstd")
    with ThreadPoolExecutor(4) as pool:
        areas = pool.map(lambda count: Runs.decode(blobs[:count]).areas.tolist(), [10, 300] * 8)
    assert list(areas) == [[mask.sum() for mask in MASKS[:count]] for count in [10, 300]] * 8


@pytest.mark.parametrize("y0", [-50, -3, 0, 8, 30])
@pytest.mark.parametrize("x0", [-90, -3, 0, 8, 99])
def test_a_crop_is_clipped_to_the_frame(y0, x0):
    crop = np.random.default_rng(0).random((40, 70)) < 0.5
    canvas = np.zeros((300, 300), bool)
    canvas[100 + y0 : 140 + y0, 100 + x0 : 170 + x0] = crop
    assert_holds(Runs.from_crop(crop, y0, x0, 30, 90), [canvas[100:130, 100:190]])


def test_a_stack_has_zeros_for_missing_rows():
    expected = np.array([ONE_FRAME[3], np.zeros((40, 70)), ONE_FRAME[0]], np.uint8)
    assert_array_equal(Runs.from_arrays(ONE_FRAME).stack([3, -1, 0], 40, 70), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_later_rows_win_in_a_label_map(dtype):
    values = [min(np.iinfo(dtype).max, 2**63 - 1) - row for row in range(12)]
    expected = np.full((40, 70), 9, dtype)
    for mask, value in zip(ONE_FRAME, values, strict=True):
        expected[mask] = value
    labels = Runs.from_arrays(ONE_FRAME).label_map(range(12), values, 40, 70, fill=9, dtype=dtype)
    assert_array_equal(labels, expected, strict=True)


def test_painting_refuses_what_does_not_fit():
    runs = Runs.from_arrays(ONE_FRAME)
    with pytest.raises(DataError, match=r"70 x 40 .* 40 x 70"):
        runs.label_map([0], [1], 70, 40, fill=0, dtype=np.uint8)
    with pytest.raises(DataError, match="frame sizes differ"):
        runs.stack([0], 40, 69)
    with pytest.raises(UsageError, match="256 does not fit"):
        runs.label_map([0], [256], 40, 70, fill=0, dtype=np.uint8)
    with pytest.raises(IndexError):
        runs.stack([12], 40, 70)


def test_rle_equals_pycocotools_in_both_directions():
    rles = [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in MASKS]
    assert Runs.from_arrays(MASKS).to_rle() == [rle["counts"].decode() for rle in rles]
    assert_holds(Runs.from_rle(rles), MASKS)


def test_rle_counts_of_zero_join_their_neighbours():
    runs = Runs.from_rle([{"size": [3, 2], "counts": [0, 1, 0, 3, 1, 0, 1, 0]}])
    assert runs.rle_counts(0) == [0, 4, 2]


@pytest.mark.parametrize(
    ("rle", "cause"),
    [
        ({"size": [2, 2], "counts": [1, 2]}, "do not sum"),
        ({"size": [2, 2], "counts": [1, 2**62, 2**62]}, "do not sum"),
        ({"size": [2, 2], "counts": "14"}, "do not sum"),
        ({"size": [2, 2], "counts": [-1, 5]}, "negative"),
        ({"size": [2, 2], "counts": "1é"}, "character"),
        ({"size": [2, 2], "counts": "1o"}, "middle of a number"),
        ({"size": [2, 2], "counts": [1.5, 2.5]}, "whole numbers"),
        ({"size": [-2, -2], "counts": [4]}, "cannot be"),
        ({"size": [2**20, 2**20], "counts": [2**40]}, "past the limit"),
        ({"counts": [4]}, "size"),
    ],
)
def test_broken_rle_is_refused_with_the_cause(rle, cause):
    with pytest.raises(DataError, match=cause):
        Runs.from_rle([rle])
