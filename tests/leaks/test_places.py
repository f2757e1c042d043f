from functools import cache
from itertools import combinations

import networkx
import numpy as np
import pytest
import shapely
import shapely.affinity
from pyproj import Transformer
from rasterio import Affine

from arrowseg import Store
from arrowseg.leaks import places
from tests.leaks.photos import groups_of, leaks_of

SIDE = 100


def tile_store(folder, tiles):
    """Each tile is its split and its keywords."""
    store = Store.create(folder / "store")
    with store.write("tiles") as writer:
        for number, (split, place) in enumerate(tiles):
            writer.add_sample(f"{number:04d}", splits=split, **{"width": SIDE, "height": SIDE} | place)
    return store


def utm(x, y, crs=32633, pixel=10, angle=0):
    """`x` and `y` are in pixels of 10 m."""
    corner = Affine.translation(500_000 + 10 * x, 6_000_000 - 10 * y)
    return {"crs": crs, "transform": corner @ Affine.rotation(angle) @ Affine.scale(pixel, -pixel)}


@cache
def transformer(source, target):
    return Transformer.from_crs(source, target, always_xy=True).transform


def around(lon, lat, crs, pixel=10):
    x, y = transformer(4326, crs)(lon, lat)
    return {"crs": crs, "transform": Affine(pixel, 0, x - pixel * SIDE / 2, 0, -pixel, y + pixel * SIDE / 2)}


def degrees(west, north, pixel=0.01):
    return {"crs": 4326, "transform": (pixel, 0, west, 0, -pixel, north)}


@pytest.mark.parametrize(
    ("first", "second", "leaks"),
    [
        (utm(0, 0), utm(0, 0), True),
        (utm(0, 0), utm(100, 0), False),
        (utm(0, 0), utm(99, 99), True),
        (utm(0, 0), utm(99.5, 99), False),
        (utm(0, 0), utm(100 - 1e-6, 0), False),
        (utm(0, 0), utm(0, 0, crs=32634), False),
        (utm(0, 0), utm(40, 40, pixel=0.05), True),
        (utm(0, 0, angle=45), utm(-100, 40 - 150), False),
        ({"bounds": (10, 50, 11, 51)}, {"bounds": (11, 50, 12, 51)}, False),
        ({"bounds": (10, 50, 11, 51)}, {"bounds": (10.99, 50, 11.99, 51)}, True),
        ({"bounds": (10, 50, 11, 51)}, degrees(11, 51), False),
        ({"bounds": (10, 50, 11, 51)}, around(10.5, 50.5, 32632), True),
        ({"bounds": (179.5, 0, 180.5, 1)}, {"bounds": (-180, 0, -179, 1)}, True),
        ({"bounds": (179, 0, 180, 1)}, {"bounds": (-180, 0, -179, 1)}, False),
        (degrees(179.5, 1), degrees(-180, 1), True),
        (degrees(350, 1), degrees(-10, 1), True),
        (around(180, 10, 32660), around(-179.998, 10, 32601), True),
        (around(180, 10, 32660), degrees(-180, 10.5), True),
        (around(0, 90, 3413), around(100, 89.999, 3995), True),
        (around(0, 90, 3413), degrees(-180, 90, 3.6) | {"height": 50}, True),
        (around(15, 50, 32633), degrees(-180, 90, 3.6) | {"height": 50}, True),
    ],
)
def test_two_tiles_leak_if_they_share_a_pixel(tmp_path, first, second, leaks):
    found = leaks_of(tile_store(tmp_path, [("train", first), ("val", second)]).select())
    assert found.samples["reason"].to_pylist() == ["place"] * 2 * leaks


def test_turned_tiles_of_several_zones_give_the_groups_that_shapely_does(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "_PAIRS_AT_ONCE", 64)
    rng, tiles, shapes = np.random.default_rng(0), [], []
    for crs in rng.choice([32632, 32633], 150).tolist():
        place = around(*rng.uniform((11.85, 59.9), (12.15, 60.1)), crs)
        place["transform"] @= Affine.rotation(rng.uniform(0, 90))
        tiles.append((("train", "val", "test")[rng.integers(3)], place))
        outline = shapely.affinity.affine_transform(
            shapely.box(0, 0, SIDE, SIDE).segmentize(5), place["transform"].to_shapely()
        )
        equal_area = transformer(crs, 3035)
        shapes.append(shapely.transform(outline, equal_area, interleaved=False))
    graph = networkx.Graph(
        (f"{a:04d}", f"{b:04d}")
        for a, b in combinations(range(len(tiles)), 2)
        if tiles[a][0] != tiles[b][0] and shapes[a].intersection(shapes[b]).area >= 10**2
    )
    store = tile_store(tmp_path, tiles)
    assert len(graph) > 50
    assert groups_of(store.select()) == sorted(map(sorted, networkx.connected_components(graph)))
    rows = leaks_of(store.select()).samples.to_pylist()
    assert all(graph.has_edge(row["video_id"], row["other_video_id"]) for row in rows)


def test_a_pile_of_tiles_does_not_cost_all_its_pairs(tmp_path, monkeypatch):
    counts, shared_pixels = [], places._Tiles.shared_pixels
    monkeypatch.setattr(places, "_PAIRS_AT_ONCE", 256)
    monkeypatch.setattr(
        places._Tiles, "shared_pixels", lambda self, a, b: counts.append(len(a)) or shared_pixels(self, a, b)
    )
    corners = np.random.default_rng(0).uniform(0, 0.1, (1000, 2))
    tiles = [
        (("train", "val")[at % 2], {"bounds": (x, y, x + 1, y + 1)}) for at, (x, y) in enumerate(corners)
    ]
    assert list(map(len, groups_of(tile_store(tmp_path, tiles).select()))) == [1000]
    assert sum(counts) < 20 * 1000
