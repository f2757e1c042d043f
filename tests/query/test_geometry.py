"""Outlines and areas on the map, in SQL."""

import json

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from click.testing import CliRunner
from pyproj import Geod

from arrowseg import DataError, Store, masks
from arrowseg.cli import main
from tests.formats.downloads import HEIGHT, WIDTH, query
from tests.formats.test_geotiff import PLACES, degrees

BOX = (1.25, 2.5, 9.75, 7)
NOISE = np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.6
ROWS = "FROM annotations a JOIN samples s USING (video_id)"
OUTLINES = f"SELECT video_id, mask_geometry(s, mask) AS geometry {ROWS} WHERE label = 'noise' ORDER BY 1"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store.create(tmp_path_factory.mktemp("geometry") / "store")
    rows = [
        {"label": "noise", "mask": NOISE},
        {"label": "empty", "mask": NOISE & False},
        {"label": "box", "box": BOX},
        {"label": "point", "box": (3, 3, 3, 3)},
        {"label": "marker"},
    ]
    places = {name: {"crs": crs, "transform": own} for name, (crs, own) in PLACES.items()}
    with store.write("mine") as writer:
        for name, place in (places | {"tile": {"bounds": (179, 60, 181, 61)}, "photo": {}}).items():
            writer.add_sample(name, width=WIDTH, height=HEIGHT, **place)
            writer.add_annotations(rows, name)
    return store


def test_an_outline_is_that_of_the_export_however_it_is_fetched(store, tmp_path):
    store.select(label="noise").export(tmp_path / "export.parquet", "geoparquet")
    expected = geopandas.read_parquet(tmp_path / "export.parquet").set_index("video_id").geometry
    store.connect().execute(f"COPY ({OUTLINES}) TO '{tmp_path}/copy.parquet'")
    done = CliRunner().invoke(main, ["sql", str(store.path), OUTLINES, "-o", f"{tmp_path}/cli.parquet"])
    assert done.exit_code == 0, done.output
    for found in (
        geopandas.GeoDataFrame.from_arrow(store.sql(OUTLINES).to_arrow_table()),
        geopandas.read_parquet(tmp_path / "copy.parquet"),
        geopandas.read_parquet(tmp_path / "cli.parquet"),
    ):
        shapes = found.set_index("video_id").geometry
        assert (found.crs, shapes["photo"]) == ("OGC:CRS84", None)
        assert shapes[expected.index].to_wkb().tolist() == expected.to_wkb().tolist()
    assert b"geo" in pq.read_metadata(tmp_path / "cli.parquet").metadata


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_the_command_line_prints_an_outline_as_text(store, output):
    sql = f"SELECT mask_geometry(s, mask) AS g {ROWS} WHERE label = 'noise' AND video_id = 'UTM'"
    text = CliRunner().invoke(main, ["sql", str(store.path), sql, "--output", output]).output
    assert "MULTIPOLYGON (((" in text
    if output == "json":
        assert shapely.from_wkt(json.loads(text)[0]["g"]) == shapely.from_wkb(query(store, sql)[0][0])


def test_rows_without_pixels_have_an_empty_outline_or_none(store):
    sql = f"SELECT DISTINCT label, mask_geometry(s, mask)::VARCHAR {ROWS} WHERE label IN ('empty', 'box')"
    assert set(query(store, f"{sql} AND west NOTNULL")) == {("empty", "MULTIPOLYGON EMPTY"), ("box", None)}


@pytest.mark.parametrize("name", PLACES)
def test_a_row_has_the_area_of_its_mask_or_of_its_box(store, name):
    x, y = shapely.get_coordinates(shapely.segmentize(shapely.box(*BOX), 0.005)).T
    expected = abs(Geod(ellps="WGS84").polygon_area_perimeter(*degrees(PLACES[name], x, y))[0])
    chosen = f"{ROWS} WHERE video_id = '{name}'"
    [(of_mask,)] = query(store, f"SELECT ground_area(s, mask) {chosen} AND label = 'noise'")
    areas = [of_mask, 0, pytest.approx(expected, rel=1e-5), 0, None]
    found = dict(query(store, f"SELECT label, ground_area(s, a) {chosen}"))
    assert [found[label] for label in ("noise", "empty", "box", "point", "marker")] == areas

    [sample] = store.sql("FROM samples WHERE video_id = ?", [name]).to_arrow_table().to_pylist()
    rows = store.select(video_id=name).to_arrow()
    for found in (
        masks.ground_area(sample, rows).to_pylist(),
        [masks.ground_area(sample, row) for row in rows.to_pylist()],
    ):
        assert found == areas
    without_masks = masks.ground_area(sample, rows.drop_columns("mask")).to_pylist()
    assert without_masks == [None, None, *areas[2:]]


def test_an_area_takes_corners_and_nulls_and_serves_in_a_filter(store):
    sql = f"""SELECT ground_area(s, mask_bbox(mask)), ground_area(s, NULL), ground_area(s, mask := mask) > 0
        {ROWS} WHERE video_id = 'UTM' AND label = 'noise'"""
    assert query(store, sql) == [(pytest.approx(WIDTH * HEIGHT * 900, rel=1e-3), None, True)]
    large = store.select("ground_area(samples, annotations) > 1000", video_id=["UTM", "photo"])
    assert large.to_arrow()["label"].to_pylist() == ["noise", "box"]
    sample = {"width": 1, "height": 1, "west": 0, "south": 0, "east": 1, "north": 1}
    with pytest.raises(DataError, match="x0 <= x1"):
        masks.ground_area(sample, {"x0": 1, "y0": 0, "x1": 0, "y1": 1})
