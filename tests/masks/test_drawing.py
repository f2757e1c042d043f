"""Polygons and lines against pycocotools and scikit-image, and outlines against the masks they came from."""

import json
import platform
import zlib
from itertools import pairwise

import cv2
import numpy as np
import pytest
import shapely
import skimage.draw
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as tools
from scipy import ndimage

from arrowseg import DataError
from arrowseg.masks.outlines import loops, outlines
from arrowseg.masks.runs import Runs
from arrowseg.masks.shapes import Rule, draw, draw_coco_objects
from tests.masks.shapes import random_masks

sides = st.integers(1, 40)
whole = st.integers(-10, 50) | st.integers(-3000, 3000)
numbers = whole | st.floats(-10, 50) | st.integers(-100, 500).map(lambda tenths: tenths / 10)


def paths(least):
    return st.lists(st.tuples(numbers, numbers), min_size=least, max_size=9)


def one(shape, rule, height, width):
    return draw([shape], rule, height, width).array(0)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="pycocotools itself rounds otherwise on ARM")
@settings(max_examples=400)
@given(st.lists(paths(3), min_size=1, max_size=3), sides, sides)
def test_coco_polygons_are_pycocotools_own(polygons, height, width):
    flat = [[float(number) for point in polygon for number in point] for polygon in polygons]
    expected = tools.decode(tools.merge(tools.frPyObjects(flat, height, width)))
    assert np.array_equal(one(flat, Rule.COCO_POLYGONS, height, width), expected)


def draw_texts(texts, height, width):
    objects = [f'{{"segmentation": {text}}}'.encode() for text in texts]
    return draw_coco_objects(objects, [(height, width)] * len(objects))[0]


def test_polygons_as_text_are_drawn_as_their_numbers_are():
    """Each coordinate is within a few doubles of a tenth, where the last bit decides a pixel."""
    rng = np.random.default_rng(0)
    tenths = rng.integers(-30, 400, (3000, 2, 6)) / 10
    near = tenths + np.spacing(tenths) * rng.integers(-2, 3, tenths.shape) * (abs(tenths) > 0.1)
    drawn = draw_texts(near.tolist(), 30, 40)
    assert drawn.to_rle() == draw(near.tolist(), Rule.COCO_POLYGONS, 30, 40).to_rle()
    assert drawn.to_rle() != draw(tenths.tolist(), Rule.COCO_POLYGONS, 30, 40).to_rle()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "null",
        "[]",
        "[[]]",
        "[1,1,9,1,5,9]",
        "[[1,1,9,9]]",
        "[[1,1,9,1,5,9,2]]",
        "[[1,1,9,1,5,9],[]]",
        "[[1,1,9,1,5,9e0]]",
        '[[1,1,9,1,5,"9"]]',
        "[[1,1,9,1,5,9.0000000000000000001]]",
        "[[1,1,9,1,5,18446744073709551625]]",
        "[[1,1,9,1,5,2000000000]]",
        '{"size": [9, 9], "counts": [1, 79]}',
        '{"size": [27, 3], "counts": [1, 80]}',
        '{"size": [9, 9], "counts": [1, 80.0]}',
        '{"size": [9, 9], "counts": "1 `2"}',
        '{"size": [9, 9], "counts": [1, 80], "note": 1}',
        '{"counts": [1, 80], "counts": [1, 80]}',
    ],
)
def test_an_unusual_text_is_not_drawn_and_spoils_no_other(text):
    sound = "[[0,0,4,0,4,3,0,3]]"
    assert draw_texts([sound, text, sound], 9, 9).areas.tolist() == [12, 0, 12]


@pytest.mark.parametrize("indent", [None, "\t"])
def test_objects_give_their_own_segmentation_and_keep_all_else(indent):
    pixels = np.asfortranarray(np.random.default_rng(0).random((60, 50)) < 0.02, np.uint8)
    counts, decoy = tools.encode(pixels)["counts"].decode(), [[0, 0, 9, 0, 9, 9]]
    assert "\\" in counts
    [rle] = tools.frPyObjects([[0, 0, 4, 0, 4, 3, 0, 3]], 60, 50)
    rectangle = json.dumps({"size": [60, 50], "counts": rle["counts"].decode()}, separators=",:")
    shapes = {
        "text": {"counts": counts, "size": [60, 50]},
        "list": {"size": [60, 50], "counts": [7, 5, 2988]},
        f"{zlib.crc32(rectangle.encode())} [[0,0,4,0,4,3,0,3]]": [[0, 0, 4, 0, 4, 3, 0, 3]],
    }
    before, after = {"a": '\\"} {', "b": "segmentation"}, {"parts": [{"segmentation": decoy}], "c": "\\"}
    objects = [json.dumps(before | {"segmentation": own} | after, indent=indent) for own in shapes.values()]
    runs, listed = draw_coco_objects([own.encode() for own in objects], [(60, 50)] * 3)
    assert np.array_equal(runs.array(0), pixels)
    assert runs.areas.tolist() == [pixels.sum(), 5, 12]
    assert json.loads(listed) == [before | {"segmentation": form} | after for form in shapes]


@settings(max_examples=400)
@given(st.lists(paths(1), min_size=1, max_size=3), sides, sides)
def test_rings_are_scikit_images_first_less_the_others(rings, height, width):
    expected = np.zeros((height, width), bool)
    for number, ring in enumerate(rings):
        x, y = np.array(ring).astype(np.int32).T
        expected[skimage.draw.polygon(y, x, shape=expected.shape)] = number == 0
    assert np.array_equal(one(rings, Rule.RINGS, height, width), expected)


@settings(max_examples=400)
@given(paths(2), sides, sides)
def test_lines_are_scikit_images_own(points, height, width):
    expected, whole_points = np.zeros((height, width), bool), np.array(points).astype(int)[:, ::-1]
    for start, end in pairwise(whole_points):
        y, x = skimage.draw.line(*start, *end)
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        expected[y[inside], x[inside]] = True
    assert np.array_equal(one(points, Rule.LINE, height, width), expected)


@pytest.mark.parametrize("far", [10**6, 2**29 - 1, 10**9, 10**12, 1e300])
def test_far_vertices_do_not_bend_an_edge(far):
    triangle = [(-far, -far), (far, far), (-far, far)]
    assert np.array_equal(one([triangle], Rule.RINGS, 64, 64), np.tri(64, dtype=bool))
    assert np.array_equal(one(triangle[:2], Rule.LINE, 64, 64), np.eye(64, dtype=bool))


@pytest.mark.parametrize("wild", [float("nan"), float("inf"), 10**400])
def test_a_wild_coordinate_is_refused_with_its_shapes_position(wild):
    for rule, shape in ((Rule.COCO_POLYGONS, [[0, 0, wild, 0, 5, 5]]), (Rule.LINE, [(0, 0), (1, wild)])):
        with pytest.raises(DataError, match="past the limit") as refusal:
            draw([[], shape], rule, 8, 8)
        assert refusal.value.position == 1


@pytest.mark.parametrize("rule", Rule)
def test_a_million_long_edges_meet_the_limit(rule, monkeypatch):
    monkeypatch.setenv("ARROWSEG_MAX_RUNS", "1000000")
    zigzag = np.tile([[0, 0], [4000, 4000]], (500_000, 1))
    shape = {Rule.COCO_POLYGONS: [zigzag.ravel().tolist()], Rule.RINGS: [zigzag.tolist()]}.get(rule)
    with pytest.raises(DataError, match="ARROWSEG_MAX_RUNS"):
        draw([shape or zigzag.tolist()], rule, 4000, 4000)


def some_masks():
    rng = np.random.default_rng(0)
    noise = [rng.random(rng.integers(1, 25, 2)) < rng.random() for _ in range(150)]
    return [mask for mask in (*random_masks(8, 60), *noise) if mask.any()]


def test_outlines_are_valid_polygons_that_hold_exactly_the_pixels():
    masks = some_masks()
    points, *ends = outlines(Runs.from_arrays(masks))
    offsets = [np.append(0, some) for some in ends]
    shapes = shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)
    assert shapely.is_valid(shapes).all()
    for mask, shape in zip(masks, shapes, strict=True):
        y, x = np.indices(mask.shape) + 0.5
        assert (shape.area, shapely.contains_xy(shape, x, y).tolist()) == (mask.sum(), mask.tolist())


@pytest.mark.parametrize("by_region", [False, True])
def test_opencv_draws_loops_as_the_mask_and_the_strays_that_were_counted(by_region):
    for mask in some_masks():
        traced = loops(Runs.from_arrays([mask]), [by_region])
        drawn = np.zeros(mask.shape, np.uint8)
        for loop in np.split(traced.points, traced.loop_ends[:-1]):
            cv2.fillPoly(drawn, [loop.astype(np.int32)], 1)
        assert (drawn[mask].all(), drawn[~mask].sum()) == (True, traced.strays[0])
        if by_region:
            assert (len(traced.loop_ends), traced.strays[0]) == (ndimage.label(mask, np.ones((3, 3)))[1], 0)


def test_a_tie_is_rounded_as_pycocotools_does_on_x86_64():
    assert one([[0, 0, 2, 2, 6.75, 0]], Rule.COCO_POLYGONS, 1, 6).tolist() == [[0, 1, 1, 1, 1, 1]]
