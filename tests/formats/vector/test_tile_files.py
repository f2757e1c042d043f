"""A file of features for each tile, and features that cannot be read."""

import numpy as np
import pytest
import shapely

from arrowseg import DataError, Store, UsageError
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

TILES = {f"3band_RIO_img{number}": tile for number, tile in enumerate(grid(4, 1).values(), 1)}
FIRST, SECOND, THIRD, FOURTH = TILES
SQUARE = boxes((1, 1, 9, 9)).to_crs(4326).geometry[0].__geo_interface__
ONE_POINT = {"type": "LineString", "coordinates": [[15, 54]]}


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path, TILES)


def deliver(folder, suffix=".geojson"):
    """The first file reaches into the second tile. The third is empty, and the fourth tile has none."""
    layers = {
        1: boxes((1, 1, 9, 9), (20, 5, 40, 12), crop=["rye", "oats"]).to_crs(4326),
        2: boxes((32, 5, 40, 12), crop=["oats"], owner=["Ana"]),
        3: boxes(),
    }
    return [save(own, folder / f"Geo_RIO_img{number}{suffix}") for number, own in layers.items()]


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp", ".parquet"])
def test_each_file_is_drawn_on_its_own_tile(tmp_path, store, suffix):
    files = deliver(tmp_path / "fields", suffix)
    store.ingest(tmp_path / "fields", like="tiles", label_column="crop")
    first, second = (
        rasterios(load(file), {name: TILES[name]}) for file, name in zip(files[:2], TILES, strict=False)
    )
    assert_same(stored(store), first | second)
    assert rows(store, "label") == [("rye",), ("oats",), ("oats",)]
    assert ["Ana" in extra for (extra,) in rows(store, "extra")] == [False, False, True]
    assert labelled(store) == {FIRST, SECOND, THIRD}


def test_files_beside_their_scenes_count_what_has_no_partner(tmp_path):
    folder = tmp_path / "fields"
    for name, tile in TILES.items():
        write_tiff(folder / f"{name}.tif", tile, np.zeros((32, 32), np.uint8))
    deliver(folder)
    save(boxes((97, 1, 99, 9), crop=["rye"]), folder / "Geo_RIO_img14.geojson")
    # Clipping has left a sliver that covers the centre of no pixel.
    save(boxes((64, 1, 64.2, 9), crop=["rye"]), folder / "Geo_RIO_img3.geojson")
    store = Store.create(tmp_path / "store")
    report = store.ingest(folder, "vector", images=folder, label_column="crop")
    assert {own.code: own.examples for own in report.warnings} == {
        "unknown_file": ("Geo_RIO_img14.geojson",),
        "no_labels": (FOURTH,),
        "empty_shapes": ("feature 0 of Geo_RIO_img3.geojson",),
    }
    assert (labelled(store), report.annotations) == ({FIRST, SECOND, THIRD}, 3)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.write_text(""), "truncated"),
        (lambda file: write_geojson(file, [ONE_POINT]), "one point"),
        (lambda file: write_geojson(file, [SQUARE]), "covers no sample"),
    ],
)
def test_a_bad_file_is_a_bad_sample_which_keeps_its_rows_in_a_sync(tmp_path, store, damage, message):
    files, options = deliver(tmp_path / "fields"), {"like": "tiles", "label_column": "crop", "mode": "sync"}
    store.ingest(tmp_path / "fields", **options)
    before = rows(store, "annotation_id, area")
    damage(files[1])
    with pytest.raises(DataError, match=rf"Geo_RIO_img2\.geojson: .*{message}"):
        store.ingest(tmp_path / "fields", **options)
    report = store.ingest(tmp_path / "fields", on_error="skip", **options)
    assert [own.video_id for own in report.skipped] == [SECOND]
    assert rows(store, "annotation_id, area") == before


def test_a_second_delivery_changes_adds_and_lacks_tiles(tmp_path, store):
    files, options = deliver(tmp_path / "fields"), {"like": "tiles", "label_column": "crop", "mode": "sync"}
    store.ingest(tmp_path / "fields", **options)
    files[0].unlink()
    save(boxes((32, 5, 42, 12), crop=["oats"]), files[1])
    save(boxes((100, 0, 102, 2), crop=["rye"]), tmp_path / "fields" / "Geo_RIO_img4.geojson")
    store.ingest(tmp_path / "fields", **options)
    assert sorted(rows(store, "video_id, area")) == [(FIRST, 64), (FIRST, 84), (SECOND, 70), (FOURTH, 4)]


def test_files_that_name_no_tile_or_the_same_one_are_refused(tmp_path, store):
    for name in ("lakes_2020", "lakes_2021"):
        save(boxes((1, 1, 9, 9)), tmp_path / "years" / f"{name}.geojson")
    with pytest.raises(UsageError, match=r"has 2 layers.*name it after that sample"):
        store.ingest(tmp_path / "years", like="tiles")
    deliver(tmp_path / "fields")
    save(boxes((1, 1, 9, 9)), tmp_path / "fields" / "Geo_RIO_img1.gpkg")
    with pytest.raises(DataError, match=f"could label '{FIRST}'"):
        store.ingest(tmp_path / "fields", like="tiles")


def with_nan(file):
    with np.errstate(invalid="ignore"):
        broken = shapely.MultiLineString([[(0, 0), (1, 1)], [(0, 0), (np.nan, 1)]])
    return save(layer([broken, on_map(shapely.box(1, 1, 9, 9))]), file.with_suffix(".parquet"))


@pytest.mark.parametrize(
    "write",
    [
        lambda file: write_geojson(file, [ONE_POINT, SQUARE]),
        lambda file: write_geojson(file, [{"type": "Polygon", "coordinates": [1, 2]}, SQUARE]),
        with_nan,
    ],
)
def test_a_broken_feature_of_one_layer_stops_the_ingest_or_is_skipped(tmp_path, store, write):
    file = write(tmp_path / "fields.geojson")
    with pytest.raises(DataError, match=r"its feature 0 .*on_error='skip'"):
        store.ingest(file, like="tiles")
    report = store.ingest(file, like="tiles", on_error="skip")
    assert counts(report) == {"broken_features": 1, "no_annotations": 3}
    assert rows(store, "segment_id, area") == [(1, 64)]


def test_shapes_are_not_written_under_the_name_of_another_format(tmp_path, store):
    with pytest.raises(UsageError, match=r"no \.gpkg file.*\.parquet"):
        store.select().export(tmp_path / "lakes.gpkg", "geoparquet", dissolve=True)
