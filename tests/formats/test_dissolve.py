import duckdb
import geopandas
import numpy as np
import polars
import pyarrow.parquet as pq
import pytest
import shapely
from rasterio import Affine

from arrowseg import DataError, Store
from arrowseg.formats.geoparquet import dissolve, joining, pages
from tests.builders import run
from tests.formats.downloads import query
from tests.formats.test_geotiff import PLACES
from tests.formats.test_mosaic import LAND, ONES, mercator_tiles
from tests.formats.tilings import (
    CLASSES,
    UTM,
    VOID,
    add_tile,
    check_regions,
    cut,
    dissolved,
    in_pixels,
    land,
    mosaic,
    nearest_centres,
    stored,
)

POLE = ("EPSG:3413", Affine(25_000, 0, -200_000, 0, -25_000, 150_000))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "regions.parquet"


@pytest.fixture
def small(monkeypatch):
    """So that a small map has many blocks, is joined in many steps, and has regions that are streamed."""
    monkeypatch.setattr(dissolve.DissolvingWriter, "block_side", 8)
    monkeypatch.setattr(dissolve, "_GROUP_BYTES", 1000)
    monkeypatch.setattr(joining, "_LEAST_RECORDS", 50)
    monkeypatch.setattr(joining, "STRETCH_POINTS", 60)


def random_tiles(rng, *, has_void):
    """They overlap, disagree and leave gaps."""
    tiles = {}
    for _ in range(rng.integers(1, 12)):
        x, y, width, height = map(int, (*rng.integers(0, 24, 2), *rng.integers(1, 30, 2)))
        pixels = land(rng, height, width, smooth=rng.choice([0, 0.7, 2]), classes=rng.integers(2, 5))
        tiles[x, y, width, height] = np.where(pixels == 0, VOID, pixels) if has_void else pixels
    left, top = np.min([*tiles], axis=0)[:2]
    return [(x - left, y - top, pixels) for (x, y, *_), pixels in tiles.items()]


@pytest.mark.parametrize("seed", range(8))
def test_random_tilings_give_the_nearest_centres_pixels_and_their_regions(tmp_path, out, small, seed):
    rng, has_void = np.random.default_rng(seed), seed % 2
    place = [UTM, PLACES["turned"], PLACES["Web Mercator"], (UTM[0], UTM[1] @ Affine.scale(1, -1))][
        seed // 2 % 4
    ]
    tiles = random_tiles(rng, has_void=has_void)
    store, expected = stored(tmp_path, tiles, place, void=VOID if has_void else None), nearest_centres(tiles)
    pixels, profile = mosaic(store.select(), tmp_path / "land.tif")
    assert np.array_equal(pixels, expected)
    assert profile["transform"].almost_equals(place[1], 1e-6)
    assert profile["nodata"] == (VOID if has_void or VOID in expected else None)
    check_regions(dissolved(store.select(), out), expected, place)


def test_a_region_over_many_blocks_keeps_its_holes_and_has_no_points_at_seams(tmp_path, out, small):
    pixels, place = (np.random.default_rng(1).random((50, 70)) < 0.7).astype(np.uint8), PLACES["Web Mercator"]
    regions = dissolved(stored(tmp_path, cut(pixels, 20), place).select(), out)
    check_regions(regions, pixels, place)
    shapes = shapely.set_precision(in_pixels(regions.geometry, place), 1, mode="pointwise")
    assert shapely.get_num_interior_rings(shapely.get_parts(shapes)).max() > 200
    for ring in shapely.get_rings(shapely.get_parts(shapes)):
        is_level = np.diff(shapely.get_coordinates(ring)[:, 1]) == 0
        assert (is_level != np.roll(is_level, 1)).all()

    table = pq.read_table(out)
    assert np.array_equal([*table["bbox"].combine_chunks().flatten()], regions.bounds.T)
    assert polars.read_parquet(out)["geometry"].to_list() == table["geometry"].to_pylist()
    sql = (
        "SELECT sum(area), min(label), max(ST_AsText(geometry))[:12] FROM read_parquet(?) WHERE bbox.xmin > 7"
    )
    assert duckdb.execute(sql, [str(out)]).fetchall() == [(pixels.sum(), "water", "MULTIPOLYGON")]


@pytest.mark.parametrize("place", [*PLACES.values(), POLE], ids=[*PLACES, "round the pole"])
def test_regions_are_valid_in_degrees_and_have_the_area_of_their_pixels(tmp_path, out, small, place):
    pixels = LAND[:12, :16]
    store = stored(tmp_path, cut(pixels, 6), place)
    regions = dissolved(store.select(), out)
    check_regions(regions, pixels, place)
    assert np.abs(regions.total_bounds).max() <= 180
    sql = (
        "SELECT label, sum(ground_area(s, mask)) FROM annotations JOIN samples s USING (video_id) GROUP BY 1"
    )
    assert regions.groupby("label").ground_area.sum().to_dict() == pytest.approx(
        dict(query(store, sql)), rel=1e-6
    )


def test_a_long_straight_edge_follows_the_grid_and_clears_the_holes_beside_it(tmp_path, out):
    pixels = np.ones((3, 5000), np.uint8)
    pixels[1, 100::100] = 2
    regions = dissolved(stored(tmp_path, cut(pixels, 1500)).select(), out)
    check_regions(regions, pixels, UTM)
    [water] = regions[regions.label == "water"].geometry
    [outline] = in_pixels([shapely.segmentize(water.geoms[0].exterior, 0.001)], UTM)
    assert shapely.distance(shapely.points(outline.coords), shapely.box(0, 0, 5000, 3).exterior).max() < 0.011
    assert len(water.geoms[0].exterior.coords) < 200


def test_statuses_join_but_rejected_rows_and_other_classes_do_not(tmp_path, out):
    store = stored(tmp_path, [(0, 0, ONES), (8, 0, ONES), (16, 0, ONES), (24, 0, ONES), (28, 0, ONES * 2)])
    store.select(video_id="t0_0_0").update(status="approved")
    store.select(video_id="t16_0_2").update(status="rejected")
    regions = dissolved(store.select(label="water"), out)
    rows = regions[["dataset", "label", "label_id", "area"]].to_numpy().tolist()
    assert sorted(rows) == [["land", "water", 1, 6 * 8], ["land", "water", 1, 16 * 8]]
    assert not len(dissolved(store.select("area > 99"), out))


def test_a_lake_on_the_date_line_is_one_row_and_one_far_away_another(tmp_path, out):
    store = mercator_tiles(tmp_path, (0, 3000, 13), (8191, 3000, 13), (4000, 100, 13))
    regions = dissolved(store.select(), out).sort_values("area")
    assert regions["area"].tolist() == [64, 128]
    west, east = sorted(part.bounds[::2] for part in regions.geometry.iloc[1].geoms)
    assert (*west, *east) == pytest.approx((-180, -180 + 360 / 8192, 180 - 360 / 8192, 180), abs=1e-9)


def test_a_map_of_the_whole_world_keeps_its_seam(tmp_path, out, small):
    place, pixels = ("EPSG:4326", Affine(10, 0, -180, 0, -10, 90)), LAND[:18, :36]
    store = stored(tmp_path, cut(pixels, 12)[::-1], place)
    check_regions(dissolved(store.select(), out), pixels, place)
    assert mosaic(store.select(), tmp_path / "land.tif")[1]["transform"] == place[1]
    edges = stored(tmp_path, [(0, 0, ONES), (12, 0, ONES * 2), (28, 0, ONES)], place).select()
    assert sorted(dissolved(edges, out)["area"]) == [64, 128]
    assert mosaic(edges, tmp_path / "land.tif")[1]["transform"] == place[1]


def test_a_region_that_parquet_cannot_hold_is_an_error(tmp_path, out, small, monkeypatch):
    monkeypatch.setattr(pages, "MOST_VALUE_BYTES", 2000)
    store = stored(tmp_path, [(0, 0, np.kron(np.ones((8, 8)), 1 - np.diag([0, 1, 0])))])
    with pytest.raises(DataError, match=r"one region of 'water' takes [0-9,]+ bytes.* bbox="):
        dissolved(store.select(), out)
    assert not out.exists()


def test_regions_at_the_edge_of_a_projection_are_an_error(tmp_path, out):
    store = stored(tmp_path, [(0, 0, ONES)], ("ESRI:54009", Affine(1e6, 0, 1e7, 0, -1e6, 8e6)))
    with pytest.raises(DataError, match=r"near \(1.*edge of their projection.*gdalwarp"):
        dissolved(store.select(), out)


def test_the_command_line_dissolves_each_dataset_into_a_folder(tmp_path):
    store = Store.create(tmp_path / "store")
    for name in ("truth", "model"):
        with store.write(name) as writer:
            for x in (0, 8):
                add_tile(writer, f"t{x}", ONES * CLASSES["crop"], UTM[0], UTM[1] @ Affine.translation(x, 0))
    assert (
        run("export", tmp_path / "store", tmp_path / "out", "--format", "geoparquet", "--dissolve").exit_code
        == 0
    )
    regions = geopandas.read_parquet(tmp_path / "out")
    assert sorted(zip(regions.dataset, regions["area"], strict=True)) == [("model", 128), ("truth", 128)]
    store.select().export(tmp_path / "rows", "geoparquet", dissolve=False)
    assert len(geopandas.read_parquet(tmp_path / "rows")) == 4
