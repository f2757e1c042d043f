"""Exported chips keep their place, their bands and their captures."""

import json

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from arrowseg import DataError, Store
from tests.builders import counts, rows_of
from tests.chips.scenes import windows

WIDTH, HEIGHT = 70, 40
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
RNG = np.random.default_rng(0)
CLASSES = RNG.choice(np.uint8([1, 2, 3, 255]), (HEIGHT // 5, WIDTH // 5)).repeat(5, axis=0).repeat(5, axis=1)
RGB = RNG.integers(0, 256, (3, HEIGHT, WIDTH), np.uint8)


def write(file, bands, **options):
    file.parent.mkdir(exist_ok=True)
    with rasterio.open(
        file, "w", "GTiff", *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **options
    ) as out:
        out.write(bands)
    return file


def scene(folder):
    write(folder / "labels/a.tif", CLASSES[None], nodata=255, **PLACE)
    store = Store.create(folder / "store")
    store.ingest(folder / "labels", images=folder / "images", name="scene")
    return store


@pytest.mark.parametrize("format_", ["geotiff", "coco", "coco-panoptic", "parquet", "vidlabel"])
def test_predictions_on_chips_get_back_to_their_place(tmp_path, format_):
    write(tmp_path / "images/a.tif", RGB, **PLACE)
    store = scene(tmp_path)
    report = store.select().export(tmp_path / "chips", format_, chips=32, overlap=6)
    assert not {"georeference_lost", "extra_lost"} & set(counts(report))
    store.ingest(tmp_path / "chips", name="chips")
    with store.write("model", like="chips") as writer:
        for chip in store.select(dataset="chips").frames():
            writer.add_label_map(chip.video_id, chip.label_map("label_id"))
    store.select(dataset="model").export(tmp_path / "out", "geotiff")
    store.select(dataset="model").export(tmp_path / "map.tif", "geotiff")
    with rasterio.open(tmp_path / "labels/a.tif") as whole, rasterio.open(tmp_path / "map.tif") as mosaic:
        assert (mosaic.crs, mosaic.transform) == (whole.crs, whole.transform)
        assert np.array_equal(mosaic.read(1, masked=True).filled(255), CLASSES)
        for x, y, window in windows(WIDTH, HEIGHT, 32, 6):
            place = (whole.crs, whole.window_transform(Window(x, y, 32, 32)))
            with rasterio.open(tmp_path / f"out/a_{x}_{y}.tif") as labels:
                known = CLASSES[window] != 255
                assert np.array_equal(labels.read(1)[known], CLASSES[window][known])
                assert (labels.crs, labels.transform) == place
            with rasterio.open(tmp_path / f"out/images/a_{x}_{y}.tif") as image:
                assert np.array_equal(image.read(), RGB[:, *window])
                assert (image.crs, image.transform) == place


@pytest.mark.parametrize(("count", "dtype"), [(4, "uint8"), (6, "int16"), (2, "float32")])
def test_a_chip_of_a_geotiff_keeps_all_that_its_bands_say(tmp_path, count, dtype):
    bands = RNG.integers(-99, 999, (count, HEIGHT // 2, WIDTH // 2)).astype(dtype)
    coarse = PLACE | {"transform": rasterio.Affine(20, 0, 500_000, 0, -20, 5_000_000)}
    names, shown = tuple(f"band {at}" for at in range(count)), RNG.random(bands.shape[1:]) < 0.8
    with rasterio.open(
        write(tmp_path / "images/a.tif", bands, nodata=7, photometric="minisblack", **coarse), "r+"
    ) as file:
        file.descriptions, file.scales = names, [0.5] * count
        file.update_tags(SENSOR="made up")
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
            file.write_mask(shown)
    scene(tmp_path).select().export(tmp_path / "out", "geotiff", chips=33)
    with rasterio.open(tmp_path / "out/images/a_33_7.tif") as chip:
        assert np.array_equal(chip.read(), bands.repeat(2, axis=1).repeat(2, axis=2)[:, 7:, 33:66])
        assert np.array_equal(chip.read_masks(1) > 0, shown.repeat(2, axis=0).repeat(2, axis=1)[7:, 33:66])
        assert (chip.dtypes[0], chip.nodata, chip.descriptions, chip.scales[0]) == (dtype, 7, names, 0.5)
        assert (chip.tags()["SENSOR"], chip.xy(0, 0, offset="ul")) == ("made up", (500_330, 4_999_930))
        assert ColorInterp.alpha not in chip.colorinterp


@pytest.mark.parametrize("by", ["transform", "control points"])
def test_an_image_keeps_its_own_place_in_a_sample_that_has_none(tmp_path, by):
    points = [
        GroundControlPoint(y, x, 500_000 + 10 * x, 5_000_000 - 10 * y) for x, y in ((0, 0), (70, 0), (0, 40))
    ]
    write(tmp_path / "a.tif", RGB, **(PLACE if by == "transform" else {"crs": PLACE["crs"], "gcps": points}))
    store = Store.create(tmp_path / "store")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample("a", width=WIDTH, height=HEIGHT, image="a.tif")
    store.select().export(tmp_path / "out", "png", chips=32)
    with rasterio.open(tmp_path / "out/images/a_38_8.tif") as chip:
        transform = chip.transform if by == "transform" else rasterio.transform.from_gcps(chip.gcps[0])
        assert (transform.c, transform.f) == pytest.approx((500_380, 4_999_920), abs=1e-3)


def test_a_coco_image_that_was_resized_since_has_no_place(tmp_path):
    write(tmp_path / "images/a.tif", RGB, **PLACE)
    store = scene(tmp_path)
    store.select().export(tmp_path / "chips.json", "coco", chips=40)
    document = json.loads((tmp_path / "chips.json").read_text()) | {"annotations": []}
    document["images"][1]["width"] = 20
    (tmp_path / "chips.json").write_text(json.dumps(document))
    store.ingest(tmp_path / "chips.json", name="chips")
    assert store.sql("SELECT video_id FROM samples WHERE west IS NULL").fetchall() == [("a_30_0",)]
    document["images"][0]["arrowseg_place"]["bounds"] = "here"
    (tmp_path / "chips.json").write_text(json.dumps(document))
    with pytest.raises(DataError, match=r"chips\.json, image a_0_0, arrowseg_place"):
        store.ingest(tmp_path / "chips.json", name="bad")


def satlas_tile(folder, name):
    tile = folder / f"solar_farm/{name}"
    for capture in ("2021-04-01", "2021-07-01"):
        (tile / f"images/{capture}").mkdir(parents=True)
        Image.fromarray(np.zeros((512, 512, 3), np.uint8)).save(tile / f"images/{capture}/tci.png")
        Image.fromarray(np.arange(256**2, dtype=np.uint16).reshape(256, 256)).save(
            tile / f"images/{capture}/b05.png"
        )
    (tile / "gt.json").write_text(json.dumps([[1, [[[250, 10], [300, 20], [270, 90]]], "solar_farm", {}]]))
    store = Store.create(folder / "store")
    store.ingest(folder / "solar_farm")
    return store


def test_a_tiles_chips_have_its_captures_and_the_bounds_of_the_next_zoom(tmp_path):
    store = satlas_tile(tmp_path, "4000_3000")
    store.select().export(tmp_path / "out", "parquet", chips=256)
    again = Store.create(tmp_path / "again")
    again.ingest(tmp_path / "out")
    chip = {row["video_id"]: row for row in rows_of(again, "samples")}["4000_3000_256_0"]
    north, south = np.degrees(np.arctan(np.sinh(np.pi * (1 - np.array([6000, 6001]) / 2**13))))
    west, east = np.array([8001, 8002]) / 2**14 * 360 - 180
    assert [chip[side] for side in ("west", "south", "east", "north")] == pytest.approx(
        [west, south, east, north], abs=1e-11
    )
    assert (chip["tile_x"], chip["tile_y"], chip["zoom"]) == (None, None, None)
    whole, cut = store.select().frames()[0], again.select(video_id="4000_3000_256_0").frames()[0]
    again.select().export(tmp_path / "map.tif", "geotiff")
    with rasterio.open(tmp_path / "map.tif") as mosaic:
        assert np.array_equal(mosaic.read(1) > 0, whole.masks()[0])
    assert cut.dates == whole.dates
    assert np.array_equal(cut.captures(), whole.captures()[..., :256, 256:])
    assert np.array_equal(store.select().frames(chips=256)[1].captures(), cut.captures())


def test_satlas_polygons_move_with_their_chip(tmp_path):
    store = satlas_tile(tmp_path, "4000_3000")
    report = store.select().export(tmp_path / "out", "satlas", chips=256, images="none")
    [[_, rings, *_]] = json.loads((tmp_path / "out/labels/solar_farm/4000_3000_256_0/gt.json").read_text())
    assert rings == [[[-6, 10], [44, 20], [14, 90]]]
    assert counts(report)["georeference_lost"] == 4


def test_a_chip_that_satlas_would_take_for_a_tile_is_refused(tmp_path):
    with pytest.raises(DataError, match="would take the chip '16_0_256_0' for the tile 256_0"):
        satlas_tile(tmp_path, "16_0").select().export(tmp_path / "out", "satlas", chips=256)
