"""Label tiles on larger scenes, held to slices of the scenes and to GDAL's warp."""

import io
import shutil
from datetime import date

import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import Transformer
from rasterio import Affine
from rasterio.warp import reproject

from arrowseg import DataError, Store, UsageError
from arrowseg.formats.geotiff.samples import TileReader
from arrowseg.geo.alignment import Footprint
from arrowseg.model.placements import image_files
from arrowseg.paint.style import displayable
from tests.formats.downloads import ingest, query, save
from tests.formats.test_geotiff import UTM, tiff

CRS, GRID = UTM
RANDOM = np.random.default_rng(0)
SCENE = RANDOM.integers(1, 256, (3, 64, 96), np.uint8)
LABELS = RANDOM.integers(1, 3, (12, 16), np.uint8)
CORNERS = {"a": (0, 0), "b": (40, 20), "c": (80, 52)}


def at(x, y, scale=1):
    return CRS, GRID @ Affine.translation(x, y) @ Affine.scale(scale)


def window(x, y, pixels=SCENE):
    part = pixels[..., y : y + 12, x : x + 16]
    return np.moveaxis(part, 0, 2) if part.ndim == 3 else part


def source(root, corners=CORNERS, **scenes):
    for name, corner in corners.items():
        tiff(root / f"labels/{name}.tif", LABELS, at(*corner))
    for name, (pixels, place, *more) in scenes.items():
        tiff(root / f"images/{name}.tif", pixels, place, **(more[0] if more else {}))
    return root


def assert_windows(selection):
    frames = selection.frames()
    assert [frame.video_id for frame in frames] == list(CORNERS)
    for frame in frames:
        expected = window(*CORNERS[frame.video_id])
        assert np.array_equal(frame.image(), expected)
        assert np.array_equal(frame.crop(3, 2, 9, 7).image(), expected[2:7, 3:9])


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    scene = (SCENE, UTM, {"tiled": True, "blockxsize": 16, "blockysize": 16})
    store, said = ingest(source(folder / "in", scene=scene, far=(SCENE, at(96, 0))), folder)
    assert (said["no_labels"], "no_image" in said) == (1, False)
    return store


def test_a_tile_has_its_own_window_in_frames_statistics_and_pictures(paired, tmp_path):
    assert_windows(paired.select())
    stats = paired.select(video_id="b", label="class_1").image_stats()
    assert stats["mean"].to_pylist() == pytest.approx(window(40, 20)[LABELS == 1].mean(axis=0))
    alone, _ = ingest(
        source(tmp_path / "in", {"b": (40, 20)}, b=(SCENE[:, 20:32, 40:56], at(40, 20))), tmp_path
    )
    assert paired.select(video_id="b").show().tobytes() == alone.select().show().tobytes()


@pytest.mark.parametrize(
    ("format_", "images"),
    [
        *((name, "copy") for name in ("coco", "parquet", "satlas", "seamseg", "vidlabel", "yolo")),
        *((name, "link") for name in ("parquet", "png")),
    ],
)
def test_an_export_has_each_tile_s_own_window(paired, tmp_path, format_, images):
    paired.select().export(tmp_path / "out", format_, images=images)
    assert_windows(ingest(tmp_path / "out", tmp_path)[0].select())


def test_exported_images_and_chips_lie_where_their_labels_do(paired, tmp_path):
    paired.select().export(tmp_path / "tiles", "geotiff", images="copy")
    paired.select().export(tmp_path / "chips", "geotiff", images="copy", chips=8)
    for path, x, y in (("tiles/images/b.tif", 40, 20), ("chips/images/b_8_4.tif", 48, 24)):
        with rasterio.open(tmp_path / path) as image:
            assert (image.crs, image.transform) == at(x, y)
            assert np.array_equal(image.read(), SCENE[:, y : y + image.height, x : x + image.width])
    paired.select().export(tmp_path / "hub", "huggingface")
    [row] = query(paired, f"SELECT image.bytes FROM '{tmp_path}/hub/**/*.parquet' WHERE video_id = 'b'")
    assert np.array_equal(Image.open(io.BytesIO(row[0])), window(40, 20))
    paired.select().export(tmp_path / "names.json", "coco")
    assert "#" not in (tmp_path / "names.json").read_text()


def test_windows_follow_copies_predictions_moves_and_embedding(tmp_path):
    store, _ = ingest(source(tmp_path / "in", scene=(SCENE, UTM)), tmp_path)
    store.select().copy_to("copy")
    store.ingest(source(tmp_path / "model") / "labels", like="in", name="model")
    store.ingest(tmp_path / "in", name="embedded", embed=True)
    store.ingest(shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "in"), name="zipped")
    with pytest.raises(UsageError, match="would delete"):
        store.select(dataset="in").export(tmp_path / "in/images/scene.tif", "geotiff", overwrite=True)
    (tmp_path / "in/images/scene.tif").rename(tmp_path / "scene.tif")
    assert [str(own.code) for own in store.validate(deep=True).warnings] == ["missing_image"]
    with pytest.raises(DataError, match=r"scene\.tif cannot be read.*relocate"):
        store.select(dataset="in").frames()[0].image()
    (tmp_path / "scene.tif").rename(tmp_path / "in/images/scene.tif")
    store.relocate(tmp_path / "in", (tmp_path / "in").rename(tmp_path / "moved"))
    for dataset in ("in", "copy", "model", "embedded", "zipped"):
        assert_windows(store.select(dataset=dataset))
    assert query(store, "SELECT max(octet_length(data)) FROM assets")[0][0] < SCENE.size / 8
    tiff(tmp_path / "moved/images/scene.tif", SCENE[:, :30])
    with pytest.raises(DataError, match="smaller than it was"):
        store.select(dataset="in").frames()[1].image()


GRIDS = {
    "coarser": at(-3, 2, 3),
    "finer": at(35, 15, 1 / 3),
    "between pixels": at(10.3, 0.6),
    "south up": (CRS, GRID @ Affine(1, 0, 0, 0, -1, 64)),
}


@pytest.mark.parametrize("place", GRIDS.values(), ids=GRIDS)
def test_each_pixel_is_the_scene_s_under_its_centre(tmp_path, place):
    scene = RANDOM.integers(-999, 999, (5, 64, 96)).astype(np.int16)
    store, _ = ingest(source(tmp_path / "in", {"a": (40, 20)}, s=(scene, place, {"nodata": -5})), tmp_path)
    expected = np.zeros((5, 12, 16), np.int16)
    reproject(scene, expected, place[1], src_crs=CRS, dst_crs=CRS, dst_transform=at(40, 20)[1])
    frame = store.select().frames()[0]
    assert np.array_equal(frame.image(), np.moveaxis(expected, 0, 2))
    assert np.array_equal(frame.crop(5, 1, 16, 4).image("b2"), expected[1, 1:4, 5:])
    store.select().export(tmp_path / "out", "geotiff", images="copy")
    with rasterio.open(tmp_path / "out/images/a.tif") as image:
        assert np.array_equal(image.read(), expected)
        assert (image.nodata, image.transform.almost_equals(at(40, 20)[1], 1e-3)) == (-5, True)


def test_a_window_keeps_the_scene_s_mask_names_and_colours(tmp_path):
    root = source(tmp_path / "in", {"a": (40, 20)}, s=(SCENE[:2], UTM), land=(SCENE[0] % 2, UTM))
    with rasterio.open(root / "images/s.tif", "r+") as scene:
        scene.descriptions = ("red", "nir")
        scene.write_mask(SCENE[2] > 100)
    with rasterio.open(root / "images/land.tif", "r+") as scene:
        scene.write_colormap(1, {0: (1, 2, 3), 1: (7, 8, 9)})
    chosen = ingest(root, tmp_path)[0].select(label="class_1")
    shown = window(40, 20, SCENE[1])[(LABELS == 1) & (window(40, 20, SCENE[2]) > 100)]
    assert chosen.image_stats("nir")["mean"].to_pylist() == pytest.approx([shown.mean()])
    colours = np.array([(1, 2, 3), (7, 8, 9)])[window(40, 20, SCENE[0]) % 2]
    assert np.array_equal(chosen.frames()[0].image("land"), colours)


def test_a_file_for_each_band_and_a_capture_for_each_date(tmp_path):
    planes, scenes = RANDOM.integers(0, 9999, (2, 2, 64, 96)).astype(np.uint16), {}
    for day, (fine, coarse) in zip(("20200301", "20210704"), planes, strict=True):
        scenes[f"T33UUP_{day}T101021_B04_10m"] = (fine, UTM)
        scenes[f"T33UUP_{day}T101021_B11_20m"] = (coarse[:32, :48], at(0, 0, 2))
    corners = {"b": (41, 20), "b_2020-03": (41, 20), "b_2019-01": (41, 20), "t_2000_16": (41, 20)}
    store, said = ingest(source(tmp_path / "in", corners, **scenes), tmp_path)
    frames = {frame.video_id: frame for frame in store.select().frames()}
    planes[:, 1] = planes[:, 1, :32, :48].repeat(2, axis=1).repeat(2, axis=2)
    assert np.array_equal(frames["b"].captures(["B04", "B11"]), planes[..., 20:32, 41:57])
    assert (frames["b"].frame, frames["b"].dates) == (1, [date(2020, 3, 1), date(2021, 7, 4)])
    assert np.array_equal(frames["b_2020-03"].captures(), planes[:1, :, 20:32, 41:57])
    assert (frames["t_2000_16"].dates, said["no_image"]) == (frames["b"].dates, 1)


def test_scenes_of_one_ground_are_bands_unless_the_label_names_one(tmp_path):
    scenes = {"x_pre": (SCENE, UTM), "x_post": (SCENE[::-1], UTM), "height": (SCENE[0] / 2, at(-9, -9))}
    store, _ = ingest(source(tmp_path / "in", {"a": (8, 8), "a_pre": (8, 8)}, **scenes), tmp_path)
    both, named = store.select().frames()
    assert (both.bands, named.bands) == (["post", "pre", "height"], ["rgb"])
    assert np.array_equal(both.image("height"), window(17, 17, SCENE[0] / 2))
    for image in (both.image("pre"), named.image()):
        assert np.array_equal(image, window(8, 8))


def test_a_label_names_a_set_of_bands_and_never_one_of_them(tmp_path):
    planes = {"pre_red": SCENE[0], "pre_nir": SCENE[1], "post_red": SCENE[2], "post_nir": SCENE[0]}
    scenes = {name: (plane, UTM) for name, plane in planes.items()}
    store, _ = ingest(source(tmp_path / "in", {"a_pre": (8, 8), "red_river": (8, 8)}, **scenes), tmp_path)
    named, other = store.select().frames()
    assert (named.bands, other.bands) == (["nir", "red"], ["nir_post", "red_post", "nir_pre", "red_pre"])
    assert np.array_equal(named.captures(["red", "nir"])[0], SCENE[:2, 8:20, 8:24])


@pytest.mark.parametrize("overlap", [0, 30])
def test_a_tile_lies_across_scenes_and_takes_from_each_what_has_data(tmp_path, overlap):
    west, north_east, south_east = SCENE[..., : 48 + overlap].copy(), SCENE[:, :25, 48:], SCENE[:, 25:, 48:]
    west[..., 48:] = 0
    scenes = {
        "w": (west, UTM, {"nodata": 0}),
        "e_2000": (north_east, at(48, 0)),
        "se": (south_east, at(48, 25)),
    }
    store, said = ingest(source(tmp_path / "in", **scenes), tmp_path)
    assert_windows(store.select())
    assert set(said) == {"unnamed_class"}


def test_a_tile_that_a_scene_only_reaches_gets_no_image(tmp_path):
    store, _ = ingest(source(tmp_path / "in", {"a": (0, 0)}, s=(SCENE, UTM)), tmp_path)
    report = store.ingest(source(tmp_path / "in", {"out": (81, 0)}), mode="sync")
    assert any("only some" in own.message for own in report.warnings)
    assert query(store, "SELECT video_id FROM assets") == [("a",)]


def test_a_scene_on_a_grid_that_cannot_give_the_tile_s_pixels_is_refused(tmp_path):
    x, y = Transformer.from_crs(CRS, 32634, always_xy=True).transform(*(GRID @ (0, 0)))
    places = {"zone": ("EPSG:32634", Affine(30, 0, x, 0, -30, y)), "turned": (CRS, GRID @ Affine.rotation(5))}
    for name, place in places.items():
        root = source(tmp_path / name, {"a": (40, 20), "far": (900, 0)}, s=(SCENE, place))
        with pytest.raises(DataError, match=r"a\.tif.* in the scene .*s\.tif.*gdalwarp"):
            ingest(root, tmp_path)
        assert query(ingest(root, tmp_path, on_error="skip")[0], "SELECT video_id FROM samples") == [("far",)]


def test_a_tile_is_compared_only_with_the_scenes_near_it(tmp_path, monkeypatch):
    scenes = {f"s{n}": (SCENE, at(96 * n, 0)) for n in range(12)}
    root = source(tmp_path / "in", {f"t{n}": (96 * n, 0) for n in range(12)}, **scenes)
    calls, window_in = [], Footprint.window_in
    monkeypatch.setattr(Footprint, "window_in", lambda *both: calls.append(1) or window_in(*both))
    store, _ = ingest(root, tmp_path, workers=1)
    assert (len(calls), query(store, "SELECT count(*) FROM assets")) == (12, [(12,)])


@pytest.mark.parametrize("path", ["a.tif#0,0,1,1#../b.tif#0,0,1,1#1x1.tif", "a.tif#0,0,1,1#1x1.png"])
def test_a_placed_path_that_leaves_its_root_or_mixes_kinds_is_refused(tmp_path, path):
    with pytest.raises(DataError), Store.create(tmp_path / "s").write("d", images=tmp_path) as writer:
        writer.add_sample("a", width=1, height=1, image=path)
    assert image_files("photo #1,2#3x4.png") == ["photo #1,2#3x4.png"]


@pytest.mark.parametrize("classes", [None, ["background", "field", "wood"]])
def test_a_sync_reads_only_the_tiles_whose_files_have_changed(tmp_path, monkeypatch, classes):
    root, read, call = source(tmp_path / "in", s=(SCENE, UTM)), [], TileReader.__call__
    store, _ = ingest(root, tmp_path, classes=classes, workers=1)
    monkeypatch.setattr(TileReader, "__call__", lambda *all_: read.append(all_[1].video_id) or call(*all_))

    def synced():
        read.clear()
        report = store.ingest(root, classes=classes, mode="sync", workers=1)
        return sorted(set(read)), report.changed

    assert (synced(), store.version) == (([], 0), 1)
    save(root / "labels/a.tfw", "30\n0\n0\n-30\n700015\n6599985\n")
    assert synced() == (["a"], 0)
    nodata = '<PAMDataset><PAMRasterBand band="1"><NoDataValue>2</NoDataValue></PAMRasterBand></PAMDataset>'
    save(root / "labels/b.tif.aux.xml", nodata)
    assert synced() == (["b"], 1)
    tiff(root / "images/s.tif", np.pad(SCENE, ((0, 0), (5, 0), (0, 0))), at(0, -5))
    assert synced() == (list(CORNERS), 3)
    assert_windows(store.select())


def test_a_raster_of_amounts_stays_one_through_syncs_predictions_and_exports(tmp_path):
    heights = RANDOM.integers(0, 60_000, LABELS.shape).astype(np.float32)
    heights[0, :3] = -9999, np.nan, -1
    tiff(tmp_path / "height/a.tif", heights, nodata=-9999)
    store, _ = ingest(tmp_path / "height", tmp_path, kind="raster", void=-1)
    heights[0, :3] = 0
    tiff(tmp_path / "height/b.tif", heights)
    assert store.ingest(tmp_path / "height", mode="sync", void=-1).added == 1
    for frame in store.select().frames():
        assert np.array_equal(frame.raster("height"), heights)
    store.select().export(tmp_path / "out", "geotiff")
    store.ingest(tiff(tmp_path / "model/a.tif", heights + 2).parent, like="height")
    assert store.evaluate("model", store.select(dataset="height", video_id="a")).summary["MAE"] == 2
    store.ingest(tmp_path / "model", name="named", kind="raster", classes=["depth"])
    assert query(store, "SELECT label, kind FROM annotations WHERE dataset = 'named'") == [
        ("depth", "raster")
    ]
    assert np.array_equal(
        ingest(tmp_path / "out", tmp_path)[0].select().frames()[0].raster("height"), heights
    )


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (0.5, {}, r"a\.tif.* the fraction 0\.5.*Rescale"),
        (-3, {}, "the negative value -3"),
        (70_000, {}, "the value 70000"),
        (np.inf, {}, "the value inf"),
        (1, {"classes": ["a", "b"]}, "one label"),
        (1, {"kind": "rastre"}, "kind"),
    ],
)
def test_what_a_raster_cannot_hold_is_refused(tmp_path, value, options, message):
    file = tiff(tmp_path / "a.tif", np.full((4, 4), value, np.float32))
    with pytest.raises((DataError, UsageError), match=message):
        ingest(file, tmp_path, **{"kind": "raster"} | options)


def test_images_may_be_one_scene_among_others(tmp_path):
    root = source(tmp_path / "in", scene=(SCENE, UTM), other=(255 - SCENE, UTM))
    store = Store.create(tmp_path / "store")
    store.ingest(root / "labels", images=root / "images/scene.tif")
    assert_windows(store.select(dataset="labels"))
    store.ingest(root / "labels/b.tif", images=root / "images/scene.tif")
    assert np.array_equal(store.select(dataset="b").frames()[0].image(), window(*CORNERS["b"]))


def test_a_sync_that_is_not_told_of_the_images_does_not_drop_them(tmp_path):
    root, store = source(tmp_path / "in", s=(SCENE, UTM)), Store.create(tmp_path / "store")
    labels = shutil.move(root / "labels", tmp_path / "drawn")
    store.ingest(labels, images=root / "images")
    with pytest.raises(UsageError, match=r"without its images, which are from .*images\. Give images="):
        store.ingest(labels, mode="sync")
    assert_windows(store.select())
    (tmp_path / "empty").mkdir()
    store.ingest(labels, mode="sync", images=tmp_path / "empty")
    assert query(store, "SELECT * FROM assets") == []


def test_each_date_or_band_that_a_sample_lacks_is_counted_with_its_cause(tmp_path):
    x, y = Transformer.from_crs(CRS, 32634, always_xy=True).transform(*(GRID @ (0, 0)))
    scenes = {
        "20200101_B04": (SCENE[0], UTM),
        "20200101_B08": (SCENE[0, :25], UTM),
        "20210101_B04": (SCENE[0], ("EPSG:32634", Affine(30, 0, x, 0, -30, y))),
    }
    root = source(tmp_path / "in", {"b": (40, 20)}, **scenes)
    (root / "images/20220101_B04.tif").write_bytes(b"II*\0\0\0\0\1")
    (root / "images/20230101_B04.jp2").touch()
    report = Store.create(tmp_path / "store").ingest(root)
    said = {own.examples: own.message for own in report.warnings if own.code == "no_image"}
    assert len(said) == 4
    assert "only some" in said["images/20200101_B08.tif for b",]
    assert "another coordinate system" in said["images/20210101_B04.tif for b",]
    assert "cannot be read" in said["images/20220101_B04.tif",]
    assert "Only TIFFs" in said["images/20230101_B04.jp2",]


@pytest.mark.parametrize("embed", [False, True])
@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -9999), ("float32", np.nan), ("uint8", 0)])
def test_nodata_is_not_blended_into_a_resized_image(tmp_path, dtype, nodata, embed):
    pixels = np.full(SCENE.shape, 200, dtype)
    pixels[:, 23:28] = nodata
    root = source(tmp_path / "in", {"b": (40, 20)}, s=(pixels, UTM, {"nodata": nodata}))
    store = Store.create(tmp_path / "store")
    store.ingest(root, embed=embed)
    for size in ((7, 5), (40, 30)):
        smooth, rough = (
            store.select().frames()[0].resize(*size, **own) for own in ({}, {"resample": "nearest"})
        )
        for band in (None, "b2"):
            np.testing.assert_allclose(smooth.image(band), rough.image(band), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -9999), ("float32", np.nan), ("uint16", 65535)])
def test_nodata_does_not_flatten_a_picture(tmp_path, dtype, nodata):
    pixels = SCENE[0].astype(dtype) + 5000
    pixels[:23] = nodata
    store, _ = ingest(source(tmp_path / "in", {"b": (40, 20)}, s=(pixels, UTM, {"nodata": nodata})), tmp_path)
    shown = displayable(store.select().frames()[0].image())
    assert np.abs(shown[3:].astype(int) - window(40, 20, SCENE[0])[3:]).max() < 20
