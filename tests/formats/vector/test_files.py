"""The files that features come in, as people save and download them."""

import datetime
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from arrowseg import DataError, MissingExtraError, Store, UsageError
from tests.builders import run
from tests.formats.vector.maps import (
    assert_same,
    boxes,
    counts,
    grid,
    labelled,
    layer,
    load,
    on_map,
    rasterios,
    rows,
    save,
    store_of,
    stored,
    write_geojson,
    write_tiff,
)
from tests.io.places import placed

FIELDS = boxes((1, 1, 9, 9), (20, 5, 40, 12), crop=["blé", "米"])
SQUARE = FIELDS.to_crs(4326).geometry[0].__geo_interface__


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path, grid(2, 1))


def properties(store, dataset="fields"):
    return [json.loads(extra)["vector"] for (extra,) in rows(store, "extra", dataset)]


@pytest.mark.parametrize(("kind", "inner"), [("zip", ""), ("zip", "data/shapes"), ("gztar", "fields")])
def test_a_shapefile_is_read_from_its_download(tmp_path, store, kind, inner):
    file = save(FIELDS, tmp_path / "download" / inner / "fields.shp")
    expected = rasterios(load(file), grid(2, 1))
    (tmp_path / "download" / "README.txt").write_text("Fields")
    file.with_suffix(".dbf").rename(file.with_suffix(".DBF"))
    archive = shutil.make_archive(tmp_path / "a!b", kind, tmp_path / "download")
    store.ingest(archive, like="tiles", label_column="crop")
    assert_same(stored(store), expected)
    assert rows(store, "label") == [("blé",), ("米",), ("米",)]


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".parquet"])
def test_a_layer_is_read_from_a_bucket(tmp_path, store, request, suffix):
    file = save(FIELDS, tmp_path / "download" / f"fields{suffix}")
    store.ingest(placed("bucket", file.parent, request), like="tiles")
    assert_same(stored(store), rasterios(load(file), grid(2, 1)))


def test_the_command_line_draws_a_layer_on_scenes(tmp_path):
    tiles = grid(3, 1)
    for name, tile in tiles.items():
        write_tiff(tmp_path / "scenes" / "a" / f"{name}.tif", tile, np.full((32, 32), 7, np.uint8))
    file = save(FIELDS, tmp_path / "farm.gpkg", layer="fields")
    save(boxes((0, 0, 90, 3)), file, layer="roads")
    options = ["--images", tmp_path / "scenes", "--layer", "fields", "--label-column", "crop"]
    assert "3 samples and 3 annotations" in run("ingest", tmp_path / "store", file, *options).output
    store = Store.open(tmp_path / "store")
    assert_same(stored(store), rasterios(FIELDS.set_axis([1, 2]), {f"a/{k}": v for k, v in tiles.items()}))
    assert labelled(store) == {"a/0_0", "a/1_0"}
    assert rows(store, "west", table="samples")[0][0] == pytest.approx(15)
    assert (store.select(dataset="fields").frames()[0].image() == 7).all()


def test_a_damaged_scene_stops_the_ingest_or_is_skipped(tmp_path, store):
    write_tiff(tmp_path / "scenes" / "a.tif", grid()["0_0"], np.zeros((32, 32), np.uint8))
    (tmp_path / "scenes" / "b.tif").write_bytes(b"II*\0 and no more")
    file = save(FIELDS, tmp_path / "fields.parquet")
    with pytest.raises(DataError, match=r"b\.tif is not a readable image"):
        store.ingest(file, images=tmp_path / "scenes")
    report = store.ingest(file, images=tmp_path / "scenes", on_error="skip")
    assert ([own.video_id for own in report.skipped], report.annotations) == (["b"], 2)


def test_wrong_calls_name_what_there_is_to_choose_from(tmp_path, store):
    file = save(FIELDS, tmp_path / "farm.gpkg", layer="fields")
    save(FIELDS, file, layer="roads")
    for name in ("a", "b"):
        save(FIELDS, tmp_path / "both" / f"{name}.shp")
    for source, options, message in [
        (file, {}, r"farm.gpkg has 2 layers. Give one of 'fields', 'roads' as layer="),
        (file, {"layer": "road"}, "has no layer 'road'. Give one of 'fields', 'roads'"),
        (file, {"layer": "roads", "label_column": "Crop"}, "has no column 'Crop'. Give one of 'crop' as"),
        (file, {"like": None}, "Give either like="),
        (file, {"images": tmp_path}, "Give either like="),
        (tmp_path / "both", {}, "both has 2 layers. Give one of 'a', 'b'"),
    ]:
        with pytest.raises(UsageError, match=message):
            store.ingest(source, **{"like": "tiles"} | options)
    assert store.ingest(tmp_path / "both", like="tiles", layer="b").datasets[0].name == "b"


def test_a_feature_collection_is_not_taken_for_coco(tmp_path, store):
    features = [
        {"type": "Feature", "geometry": SQUARE, "properties": {"image_id": 1, "images": "x" * 40_000}}
    ]
    file = tmp_path / "labels" / "instances.json"
    file.parent.mkdir()
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}, sort_keys=True))
    for name, source in (("file", file), ("folder", file.parent)):
        store.ingest(source, like="tiles", name=name)
        assert rows(store, "tool", name) == [("vector",)]


def test_a_stray_layer_does_not_make_a_folder_of_other_labels_one_of_features(tmp_path, store):
    save(FIELDS, tmp_path / "model" / "area.geojson")
    (tmp_path / "model" / "0_0.txt").write_text("0 0.1 0.1 0.9 0.1 0.5 0.9\n")
    store.ingest(tmp_path / "model", like="tiles", classes=["wheat"])
    assert rows(store, "tool", "model") == [("yolo",)]


def test_another_kind_of_vector_file_is_told_how_to_become_one_that_is_read(tmp_path, store):
    with pytest.raises(DataError, match=r"ogr2ogr out\.gpkg"):
        store.ingest(save(FIELDS, tmp_path / "fields.fgb"), like="tiles")


def test_geojson_keeps_its_properties_as_they_are(tmp_path, store):
    given = [
        {"n": 2**70, "day": "2020/01/02", "mixed": 1, "deep": {"a": [1, "é"]}},
        {"mixed": "1", "x": np.nan},
    ]
    report = store.ingest(write_geojson(tmp_path / "fields.geojson", [SQUARE] * 2, given), like="tiles")
    assert properties(store) == [given[0], {"mixed": "1", "x": None}]
    assert counts(report)["not_a_number"] == 1


@pytest.mark.parametrize(
    ("ids", "numbers"), [([7, 3], [7, 3]), ([7, 7], [0, 1]), (["way/7", "way/3"], [0, 1])]
)
def test_a_geojson_id_is_the_segment_id_or_else_a_property(tmp_path, store, ids, numbers):
    features = [{"type": "Feature", "id": id_, "geometry": SQUARE, "properties": {"a": 1}} for id_ in ids]
    (file := tmp_path / "fields.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    store.ingest(file, like="tiles")
    assert [number for (number,) in rows(store, "segment_id")] == numbers
    assert [own.get("id") for own in properties(store)] == ([None, None] if ids == numbers else ids)


@pytest.mark.parametrize("suffix", [".gpkg", ".parquet"])
def test_columns_of_every_type_become_json(tmp_path, store, suffix):
    import pyogrio.raw

    columns = {
        "big": pa.array([2**62 + 1, None]),
        "share": pa.array([0.25, np.nan]),
        "day": pa.array([datetime.date(2020, 1, 2), None]),
        "time": pa.array([1_600_000_000 * 10**9 + 1, None], pa.timestamp("ns", "UTC")),
        "blob": pa.array([b"\xff\0", None]),
        "名": pa.array([True, None]),
        "geometry": pa.array(shapely.to_wkb(FIELDS.geometry[[0, 0]])),
    }
    first = {"big": 2**62 + 1, "share": 0.25, "day": "2020-01-02", "time": "2020-09-13T12:26:40Z"}
    first |= {"blob": "/wA=", "名": True}
    file = tmp_path / f"fields{suffix}"
    if suffix == ".gpkg":
        options = {"geometry_name": "geometry", "geometry_type": "Polygon", "crs": "EPSG:32633"}
        pyogrio.raw.write_arrow(pa.table(columns), file, **options)
    else:
        columns |= {"price": pa.array([Decimal("1.10"), None]), "parts": pa.array([[{"a": 1}], None])}
        first |= {"price": "1.10", "parts": [{"a": 1}]}
        geo = {
            "primary_column": "geometry",
            "columns": {"geometry": {"encoding": "WKB", "crs": "EPSG:32633"}},
        }
        pq.write_table(pa.table(columns, metadata={"geo": json.dumps(geo)}), file)
    store.ingest(file, like="tiles")
    assert properties(store) == [first, dict.fromkeys(first)]


def test_a_shapefiles_text_is_in_the_encoding_that_it_names_or_else_in_utf_8(tmp_path, store):
    for encoding, text in (("cp1251", "рожь"), ("utf-8", "blé")):
        file = save(boxes((1, 1, 9, 9), crop=[text]), tmp_path / f"{encoding}.shp", encoding=encoding)
        if encoding == "utf-8":
            file.with_suffix(".cpg").unlink()
        store.ingest(file, like="tiles", label_column="crop")
        assert rows(store, "label", encoding) == [(text,)]
    (tmp_path / "cp1251.cpg").unlink()
    with pytest.raises(DataError, match=r"cp1251.shp: its text is in an encoding .* in cp1251.cpg"):
        store.ingest(tmp_path / "cp1251.shp", like="tiles", name="other")


def test_geoparquet_may_hold_geoarrow_and_boxes(tmp_path, store):
    frame = layer(
        [None, on_map("MULTIPOLYGON (((1 1, 9 1, 5 9, 1 1)), ((30 1, 40 1, 35 9, 30 1)))")], a=[1, 2]
    )
    file = save(frame, tmp_path / "fields.parquet", geometry_encoding="geoarrow", write_covering_bbox=True)
    store.ingest(file, like="tiles")
    assert_same(stored(store), rasterios(frame, grid(2, 1)))
    assert properties(store) == [{"a": 2}] * 2


def test_our_own_geoparquet_comes_back_with_its_labels_and_pixels(tmp_path, store):
    store.ingest(save(FIELDS, tmp_path / "fields.parquet"), like="tiles", label_column="crop")
    store.select(dataset="fields").export(tmp_path / "out", "geoparquet")
    [part] = (tmp_path / "out").iterdir()
    shutil.copy(part, tmp_path / "out" / "part-99999.parquet")
    store.ingest(tmp_path / "out", like="tiles")
    assert sorted(rows(store, "video_id, label, mask", "out")) == sorted(
        rows(store, "video_id, label, mask") * 2
    )


def test_edits_that_a_geopackage_still_has_in_its_journal_are_read(tmp_path, store):
    file = save(FIELDS, tmp_path / "fields.gpkg")
    with closing(sqlite3.connect(file, isolation_level=None)) as still_open:
        still_open.execute("PRAGMA journal_mode = WAL")
        still_open.execute("DELETE FROM fields WHERE fid = 2")
        store.ingest(file, like="tiles")
    assert rows(store, "segment_id") == [(1,)]


def _with_other_columns(file):
    save(FIELDS[:1], file.with_stem("other")).with_suffix(".dbf").replace(file.with_suffix(".dbf"))


def _cut_short(file):
    file.write_bytes(file.read_bytes()[:-60] if file.suffix != ".gpkg" else file.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        *((suffix, _cut_short, "(?i)restore") for suffix in (".gpkg", ".shp", ".geojson", ".parquet")),
        (".shp", lambda file: _cut_short(file.with_suffix(".dbf")), "fields.dbf is cut short"),
        (".shp", _with_other_columns, "it has 2 shapes, but fields.dbf has 1 rows"),
        (".shp", lambda file: file.with_suffix(".shx").unlink(), "fields.shx is not beside it"),
        (
            ".shp",
            lambda file: file.with_suffix(".prj").unlink(),
            "fields.prj is not .* no coordinate system",
        ),
        (".gpkg", lambda file: save(FIELDS.set_crs(None, allow_override=True), file), "no coordinate system"),
        (".parquet", lambda file: pq.write_table(pa.table({"a": [1]}), file), "lacks GeoParquet's metadata"),
        (".geojson", lambda file: write_geojson(file, []), "no feature with a geometry"),
        (
            ".geojson",
            lambda file: write_geojson(file, [SQUARE, {"type": "Polygon", "coordinates": [[15, 54]]}]),
            "the geometry of its feature 1 is broken",
        ),
        (
            ".geojson",
            lambda file: write_geojson(file, [{"type": "LineString", "coordinates": [[15, 54]]}]),
            "feature 0 has a line or ring of one point",
        ),
        (
            ".geojson",
            lambda file: write_geojson(
                file, [SQUARE], crs={"type": "name", "properties": {"name": "EPSG:1"}}
            ),
            "not one that PROJ knows",
        ),
    ],
)
def test_a_broken_file_is_an_error_that_names_it(tmp_path, store, suffix, damage, message):
    damage(file := save(FIELDS, tmp_path / f"fields{suffix}"))
    with pytest.raises(DataError, match=message) as error:
        store.ingest(file, "vector", like="tiles")
    assert str(error.value).startswith(f"{file}: ")


@pytest.fixture
def server():
    """The URL of a server of this test's own, and the paths that it is asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{own.server_port}", asked
        own.shutdown()


def test_no_link_in_a_file_is_followed(tmp_path, store, server):
    url, asked = server
    link = {"type": "link", "properties": {"href": f"{url}/crs", "type": "proj4"}}
    with pytest.raises(DataError, match="no link is followed"):
        store.ingest(write_geojson(tmp_path / "a.geojson", [SQUARE], crs=link), like="tiles")
    store.ingest(write_geojson(tmp_path / "b.geojson", [SQUARE | {"crs": link}]), like="tiles")
    virtual = (
        f'<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>/vsicurl/{url}/a.geojson</SrcDataSource>'
    )
    for suffix in (".gpkg", ".shp", ".geojson"):
        file = save(FIELDS, tmp_path / f"fields{suffix}")
        file.write_text(f"{virtual}</OGRVRTLayer></OGRVRTDataSource>")
        with pytest.raises(DataError, match=file.name):
            store.ingest(file, like="tiles")
    assert not asked


def test_no_grid_of_a_datum_is_fetched_even_where_proj_is_set_to(tmp_path, server, monkeypatch):
    url, asked = server
    tiles = grid(1, 1, "EPSG:27700", 400_000, 300_000)
    store = store_of(tmp_path, tiles)
    file = save(
        layer([shapely.box(400_050, 299_800, 400_200, 299_950)], 27700).to_crs(4326), tmp_path / "a.parquet"
    )
    for name, value in {
        "NETWORK": "ON",
        "NETWORK_ENDPOINT": url,
        "USER_WRITABLE_DIRECTORY": tmp_path,
    }.items():
        monkeypatch.setenv(f"PROJ_{name}", str(value))
    command = [sys.executable, "-m", "arrowseg", "ingest", store.path, file, "--like", "tiles"]
    subprocess.run(command, check=True, capture_output=True)
    assert not asked


def test_without_pyogrio_the_error_names_the_extra(tmp_path, store, monkeypatch):
    file = save(FIELDS, tmp_path / "fields.gpkg")
    for name in ("pyogrio", "pyogrio.errors", "pyogrio.raw"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MissingExtraError, match="needs pyogrio, from arrowseg's 'geo' extra"):
        store.ingest(file, like="tiles")
