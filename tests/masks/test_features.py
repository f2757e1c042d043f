"""The kernel's polygons, lines and points, held to rasterio's."""

import numpy as np
import pytest
from affine import Affine
from rasterio.features import rasterize

from arrowseg import DataError
from arrowseg.masks.shapes import FEATURE_PATH, PathKind, draw_features, with_windings

HEIGHT, WIDTH = 14, 17
FLIPPED = Affine(1, 0, 0, 0, -1, 0)


def drawn(parts, height=HEIGHT, width=WIDTH):
    """Each part is a kind and its paths, on a map whose y points up."""
    rows, points = [], []
    for number, (kind, paths) in enumerate(parts):
        for path in paths:
            rows.append((0, number, kind, len(points), len(points) + len(path)))
            points += path
    points = np.array(points, float)
    table = with_windings(points, np.array(rows, FEATURE_PATH))
    return draw_features((points * (1, -1)).tobytes(), table.tobytes(), height, width).array(0)


def as_geojson(kind, paths):
    if kind != PathKind.TRACE:
        return {"type": "Polygon", "coordinates": paths}
    [path] = paths
    return (
        {"type": "LineString", "coordinates": path} if path[1:] else {"type": "Point", "coordinates": path[0]}
    )


@pytest.mark.parametrize("step", [0.5, 1, 0.1, 1e-9])
def test_any_feature_has_rasterios_pixels_also_where_edges_pass_through_centres(step):
    rng = np.random.default_rng(1)

    def path(count):
        spread = rng.choice([2, 6, 6, 300])
        points = np.round(rng.normal((8, -7), spread, (count, 2)) / step) * step
        is_level = rng.random(count - 1) < 0.3
        points[1:, 1] = np.where(is_level, points[:-1, 1], points[1:, 1])
        return points.tolist()

    def part():
        if rng.random() < 0.3:
            return PathKind.TRACE, [path(rng.integers(1, 5))]
        rings = (path(rng.integers(3, 8)) for _ in range(rng.integers(1, 4)))
        return PathKind.CLOCKWISE, [[*ring, ring[0]] for ring in rings]

    for _ in range(250):
        parts = [part() for _ in range(rng.choice([1, 1, 3]))]
        expected = rasterize([as_geojson(*own) for own in parts], (HEIGHT, WIDTH), transform=FLIPPED)
        assert np.array_equal(drawn(parts), expected), parts


def test_a_ring_may_reach_any_distance_but_a_line_may_not():
    far = [[-1e300, 1e300], [1e300, 1e300], [1e300, -1e300], [-1e300, -1e300], [-1e300, 1e300]]
    assert drawn([(PathKind.CLOCKWISE, [far])]).all()
    with pytest.raises(DataError, match="out of range"):
        drawn([(PathKind.TRACE, [far])])


def test_the_limit_on_runs_holds(monkeypatch):
    monkeypatch.setenv("ARROWSEG_MAX_RUNS", "20")
    with pytest.raises(DataError, match="ARROWSEG_MAX_RUNS"):
        drawn([(PathKind.CLOCKWISE, [[[0, 0], [9, 0], [9, -14], [0, 0]]])])
