import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from arrowseg.formats.satlas.shapes import draw_line, draw_polygon

HEIGHT, WIDTH = 9, 12
near = st.integers(-8, 20)
anywhere = near | st.integers(-(10**30), 10**30) | st.sampled_from([2**29 - 1, 1 - 2**29, 2**29, 2**63])
near_points = st.lists(st.tuples(near, near), min_size=1, max_size=7)


def line_oracle(points):
    """Each pixel in turn, in exact fractions: is it the nearest to some edge, across that edge's slope?"""
    mask = np.zeros((HEIGHT, WIDTH), bool)
    for start, end in zip(points, [*points[1:], points[-1]], strict=True):
        major = int(abs(end[1] - start[1]) > abs(end[0] - start[0]))
        (u0, v0), (u1, v1) = sorted((p[major], p[1 - major]) for p in (start, end))
        for y, x in np.ndindex(mask.shape):
            u, v = (y, x) if major else (x, y)
            exact = v0 + Fraction((u - u0) * (v1 - v0), max(u1 - u0, 1))
            mask[y, x] |= u0 <= u <= u1 and v == math.floor(exact + Fraction(1, 2))
    return mask


def ring_oracle(points):
    y, x = np.indices((HEIGHT, WIDTH))
    inside = shapely.contains_xy(shapely.Polygon([*points, *[points[0]] * 3]), x, y)
    return inside | line_oracle([*points, points[0]])


@given(st.lists(st.tuples(anywhere, anywhere), min_size=1, max_size=4))
def test_a_line_is_the_nearest_pixel_at_each_step(points):
    assert np.array_equal(draw_line(points, HEIGHT, WIDTH).array(0), line_oracle(points))


@given(st.lists(near_points, min_size=1, max_size=3))
def test_a_polygon_is_its_first_ring_minus_the_others(rings):
    expected = ring_oracle(rings[0])
    for hole in rings[1:]:
        expected &= ~ring_oracle(hole)
    assert np.array_equal(draw_polygon(rings, HEIGHT, WIDTH).array(0), expected)


@pytest.mark.parametrize("far", [10**6, 2**29 - 1, 10**12, 1e300])
def test_far_vertices_do_not_bend_an_edge(far):
    triangle = [(-far, -far), (far, far), (-far, far)]
    assert np.array_equal(draw_polygon([triangle], 64, 64).array(0), np.tri(64, dtype=bool))


def test_fractions_round_down_to_their_pixel():
    assert np.argwhere(draw_line([(-0.5, 1.9), (1.9, 1.2)], 3, 3).array(0)).tolist() == [[1, 0], [1, 1]]


def test_many_long_edges_need_little_memory():
    zigzag = [((-1) ** n * 10**8, (-1) ** n * 10**8 + n) for n in range(8000)]
    tracemalloc.start()
    try:
        assert draw_polygon([zigzag], 512, 512).areas[0] > 512
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
