"""Growing, shrinking, tidying and measuring masks, held to SciPy, scikit-image and OpenCV."""

import cv2
import numpy as np
import pyarrow as pa
import pytest
from scipy import ndimage
from skimage import measure

from arrowseg import DataError, Store, UsageError, masks
from arrowseg.masks.runs import Runs
from tests.masks import vidlabel_blob
from tests.masks.shapes import random_mask, random_masks

RING = np.pad(np.zeros((2, 3), bool), 1, constant_values=True)
MASKS = [
    *random_masks(5, 70),
    *(np.full((5, 9), value) for value in (False, True)),
    *(np.pad(RING, margins) for margins in (0, 1, ((0, 4), (3, 0)))),
    np.pad(np.pad(RING, 1), 2, constant_values=True),
    np.eye(9, dtype=bool),
    ~np.eye(9, dtype=bool),
    np.indices((12, 17)).sum(axis=0) % 2 == 0,
]
BLOBS = [masks.encode(mask, ("bitpack_zstd", "edge_delta")[at % 3 == 0]) for at, mask in enumerate(MASKS)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store.create(tmp_path_factory.mktemp("store"))


def check(store, name, arguments, oracle):
    expected = [vidlabel_blob.encode(oracle(mask)) for mask in MASKS]
    assert getattr(masks, name)(BLOBS, *arguments).to_pylist() == expected
    query = f"SELECT {name}(mask, {', '.join(map(str, arguments))}) FROM t"
    assert store.sql(query, tables={"t": {"mask": BLOBS}}).fetchall() == [(blob,) for blob in expected]


def within(mask, radius):
    squares = np.rint(ndimage.distance_transform_edt(~mask) ** 2)
    return (squares <= radius * radius) & mask.any()


@pytest.mark.parametrize("radius", [0, 0.9, 1, 1.5, 2, 3, 4.99, 5, 13, 16, 16.1, 25, 70, 32768])
def test_dilation_and_erosion_equal_a_threshold_on_scipys_distances(store, radius):
    check(store, "mask_dilate", [radius], lambda mask: within(mask, radius))
    check(store, "mask_erode", [radius], lambda mask: ~within(~mask, radius))


@pytest.mark.parametrize(("name", "theirs"), [("mask_dilate", cv2.dilate), ("mask_erode", cv2.erode)])
def test_the_frames_edge_is_as_in_opencv(store, name, theirs):
    disc = (np.hypot(*np.mgrid[-3:4, -3:4]) <= 3).view(np.uint8)
    check(store, name, [3], lambda mask: theirs(mask.view(np.uint8), disc) > 0)


def sizes_of_regions(mask, structure=None):
    labels, _ = ndimage.label(mask, structure)
    return np.bincount(labels.ravel())[labels]


@pytest.mark.parametrize("area", [0, 1, 2, 5, 6, 6.5, 40, 10**12])
def test_areas_choose_the_holes_and_the_parts(store, area):
    def filled(mask):
        holes = ndimage.binary_fill_holes(mask) & ~mask
        return mask | (holes & (sizes_of_regions(holes) <= area))

    check(store, "mask_fill_holes", [area], filled)
    check(store, "mask_remove_small", [area], lambda m: m & (sizes_of_regions(m, np.ones((3, 3))) >= area))


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (64, 64), (211, 5)])
def test_a_resize_takes_the_pixel_under_each_centre(store, size):
    def resized(mask):
        sides = zip(mask.shape, size, strict=True)
        return mask[np.ix_(*([(2 * at + 1) * old // (2 * new) for at in range(new)] for old, new in sides))]

    check(store, "mask_resize", size, resized)
    assert all(np.array_equal(masks.resize_nearest(mask, *size), resized(mask)) for mask in MASKS)


def test_each_row_may_have_its_own_number_or_a_null():
    radii = [None if at % 7 == 0 else at % 5 for at in range(len(MASKS))]
    expected = [
        r if r is None else vidlabel_blob.encode(within(m, r)) for m, r in zip(MASKS, radii, strict=True)
    ]
    assert masks.mask_dilate(BLOBS, radii).to_pylist() == expected
    heights = [1 + at % 3 for at in range(len(MASKS))]
    assert [
        masks.info(blob)["height"] for blob in masks.mask_resize(BLOBS, heights, 4).to_pylist()
    ] == heights


@pytest.mark.parametrize("name", ["mask_dilate", "mask_erode", "mask_fill_holes", "mask_remove_small"])
def test_null_gives_null_and_a_raster_gives_a_mask(store, name):
    query = f"SELECT {name}(NULL, 1), {name}(?, NULL), mask_resize(NULL, 1, 1), mask_axes(NULL)"
    assert store.sql(query, [BLOBS[0]]).fetchall() == [(None,) * 4]
    assert getattr(masks, name)(pa.array([], pa.binary()), 1).to_pylist() == []
    raster = masks.encode(np.full((3, 4), 7, np.uint8), "raster_zstd")
    assert getattr(masks, name)(raster, 1) == vidlabel_blob.encode(np.ones((3, 4), bool))


def test_axes_equal_scikit_images(store):
    found = store.sql("SELECT mask_axes(mask) FROM t", tables={"t": {"mask": BLOBS}}).fetchall()
    for mask, (axes,) in zip(MASKS, found, strict=True):
        if not mask.any():
            assert axes is None
            continue
        [region] = measure.regionprops(mask.view(np.uint8))
        lengths = (region.axis_major_length, region.axis_minor_length)
        assert (axes["major"], axes["minor"]) == pytest.approx(lengths, abs=1e-5)
        assert 0 <= axes["angle"] < 180
        if axes["major"] > axes["minor"] + 1e-6:
            # scikit-image's orientation runs from +y toward +x.
            assert np.sin(np.radians(axes["angle"] - 90) + region.orientation) == pytest.approx(0, abs=1e-6)


def test_symmetric_shapes_have_exact_angles():
    shapes = [np.ones((3, 9)), np.ones((9, 3)), np.ones((4, 4)), np.eye(5), np.eye(5)[::-1], np.ones((1, 1))]
    found = masks.mask_axes([np.pad(shape, (1001, 0)) for shape in shapes]).to_pylist()
    assert [axes["angle"] for axes in found] == [0, 90, 0, 45, 135, 0]


def test_distances_between_masks_that_do_not_meet_equal_scipys():
    rng, pairs = np.random.default_rng(2), []
    for mask in MASKS * 2:
        sparse = rng.random(mask.shape) < 0.01 if rng.random() < 0.5 else random_mask(rng, mask.shape)
        other = sparse & ~within(mask, rng.choice([0, 2, 9, 30]))
        if mask.any() and other.any():
            pairs += [(mask, other), (other, mask)]
    expected = [ndimage.distance_transform_edt(~a)[b].min() for a, b in pairs]
    assert masks.mask_distance(*zip(*pairs, strict=True)).to_pylist() == expected
    assert len(set(expected)) > 10


def test_a_huge_radius_on_many_runs_is_no_more_work_than_the_frame():
    """A union of each run's disc would take 10^10 steps here."""
    noise = np.pad(np.random.default_rng(0).random((3000, 1500)) < 0.5, ((0, 0), (0, 3500)))
    far = np.zeros_like(noise)
    far[:, -1] = True
    assert masks.bbox(masks.mask_dilate(noise, 3000)) == (0, 0, 4500, 3000)
    assert masks.bbox(masks.mask_erode(~noise, 3000))[2] == 5000
    assert masks.mask_distance(noise, far) == 3500


def test_small_masks_that_grow_large_are_made_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("arrowseg.masks.spans.SPAN_PIXELS", 25_000)
    decode, counts = Runs.decode, []
    monkeypatch.setattr(Runs, "decode", lambda blobs: counts.append(len(blobs)) or decode(blobs))
    dots = [np.pad([[1]], ((0, 99), (0, 99)))] * 6
    masks.mask_dilate(dots, 200), masks.mask_resize(dots, 100, 100)
    assert counts == [2] * 6


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("mask_dilate", [32769], "radius is 32769. Give a number from 0 to 32,768"),
        ("mask_erode", [-1], "radius is -1"),
        ("mask_erode", [float("nan")], "radius is nan"),
        ("mask_dilate", ["wide"], "radius is of type string"),
        ("mask_dilate", [10**30], "is no number"),
        ("mask_fill_holes", [-1], "max_area is -1"),
        ("mask_remove_small", [float("nan")], "min_area is nan"),
        ("mask_resize", [0, 4], "height is 0"),
        ("mask_resize", [4, 2.5], "width is 2.5. Give a whole number"),
        ("mask_resize", [1, 2**20 + 1], "from 1 to 1,048,576"),
        ("mask_resize", [2**20, 2**20], "past the limit"),
    ],
)
def test_a_number_past_its_limit_is_refused(name, arguments, message):
    with pytest.raises(DataError if "past" in message else UsageError, match=message):
        getattr(masks, name)(RING, *arguments)
