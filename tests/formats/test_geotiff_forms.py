"""Label rasters and scenes in the forms that GDAL writes, each held to what rasterio reads."""

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.enums import ColorInterp

from arrowseg import DataError
from tests.formats.downloads import blocks, ingest, query, save
from tests.formats.test_geotiff import LABELS, UTM, tiff

HIDDEN = np.zeros(LABELS.shape, bool)
HIDDEN[3:7, 4:] = True
COLOURS = {"paved": (255, 255, 255), "roof": (0, 0, 255), "tree": (0, 255, 0)}


def pixels_by_value(store, video_id="a"):
    return {mask.segment_id: mask.array for mask in store.select(video_id=video_id).masks()}


def assert_read_as(store, expected, video_id="a"):
    """`expected` is a masked array."""
    found = pixels_by_value(store, video_id)
    assert sorted(found) == np.unique(expected.compressed()).tolist()
    assert all(np.array_equal(mask, (expected == value).filled(False)) for value, mask in found.items())


def by_gdal(file):
    with rasterio.open(file) as raster:
        return raster.read(1, masked=True)


def with_mask(file, *, inside, **profile):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside), rasterio.open(tiff(file, **profile), "r+") as raster:
        raster.write_mask(~HIDDEN)


def with_alpha(file, bands):
    with rasterio.open(tiff(file, np.stack([*bands, np.uint8(~HIDDEN) * 255])), "r+") as raster:
        raster.colorinterp = [*raster.colorinterp[:-1], ColorInterp.alpha]


def metadata(file, band):
    save(
        file.with_name(f"{file.name}.aux.xml"),
        f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>',
    )


def hiding(value, dtype):
    return np.where(HIDDEN, np.array(value, dtype), LABELS.astype(dtype))


LOWEST = float(np.finfo(np.float32).min)
VOIDS = {
    "mask inside": lambda file: with_mask(file, inside=True),
    ".msk": lambda file: with_mask(file, inside=False),
    "alpha": lambda file: with_alpha(file, [LABELS]),
    "grey as RGBA": lambda file: with_alpha(file, [LABELS] * 3),
    "nodata in .aux.xml": lambda file: metadata(tiff(file, hiding(9, "u1")), "<NoDataValue>9</NoDataValue>"),
    "NaN": lambda file: tiff(file, hiding(np.nan, "f4"), nodata=np.nan),
    "lowest float": lambda file: tiff(file, hiding(LOWEST, "f4"), nodata=LOWEST),
    "-9999.0": lambda file: tiff(file, hiding(-9999, "f8"), nodata=-9999),
    "int64": lambda file: tiff(file, hiding(-1, "i8"), nodata=-1),
    "uint32": lambda file: tiff(file, hiding(2**32 - 1, "u4"), nodata=2**32 - 1),
}


@pytest.mark.parametrize("write", VOIDS.values(), ids=VOIDS)
def test_what_gdal_masks_is_void_and_every_other_value_has_its_pixels(tmp_path, write):
    write(tmp_path / "in/a.tif")
    expected = by_gdal(tmp_path / "in/a.tif")
    assert np.array_equal(expected.mask, HIDDEN)
    store, said = ingest(tmp_path / "in", tmp_path, classes=["land", "lake", "wood"])
    assert_read_as(store, expected)
    assert said == {}
    store.select().export(tmp_path / "out", "geotiff")
    assert by_gdal(tmp_path / "out/a.tif").tolist() == expected.tolist()


def test_a_mask_and_nodata_both_hold(tmp_path):
    with_mask(tmp_path / "a.tif", inside=False, nodata=2)
    assert_read_as(ingest(tmp_path / "a.tif", tmp_path)[0], np.ma.array(LABELS, mask=HIDDEN | (LABELS == 2)))


@pytest.mark.parametrize("nodata", [(0, None), (None, 0), (1, 2), (2, 2)])
def test_one_file_s_nodata_is_a_class_in_another(tmp_path, nodata):
    files = [tiff(tmp_path / f"in/{name}.tif", nodata=own) for name, own in zip("ab", nodata, strict=True)]
    store, _ = ingest(tmp_path / "in", tmp_path)
    store.select().export(tmp_path / "out", "geotiff")
    for file in files:
        assert_read_as(store, by_gdal(file), file.stem)
        assert by_gdal(tmp_path / "out" / file.name).tolist() == by_gdal(file).tolist()


def test_a_class_named_void_is_void_beside_nodata(tmp_path):
    store, _ = ingest(tiff(tmp_path / "a.tif", hiding(np.nan, "f4")), tmp_path, classes=["void", "x", "y"])
    assert_read_as(store, np.ma.array(LABELS, mask=HIDDEN | (LABELS == 0)))


def test_an_append_does_not_lose_a_class_to_the_dataset_s_nodata(tmp_path):
    store, _ = ingest(tiff(tmp_path / "a.tif", nodata=0), tmp_path)
    with pytest.raises(DataError, match=r"b\.tif: its nodata is 255.*void=0"):
        store.ingest(tiff(tmp_path / "b.tif", nodata=255), name="a", mode="append")
    store.ingest(tmp_path / "b.tif", name="a", mode="append", void=0)
    assert_read_as(store, np.ma.masked_equal(LABELS, 0), "b")


@pytest.mark.parametrize("form", ["rgb", "rgba", "palette"])
def test_colours_give_the_classes(tmp_path, form):
    file, bands = tmp_path / "a.tif", np.uint8(list(COLOURS.values()))[LABELS].transpose(2, 0, 1)
    if form == "palette":
        with rasterio.open(tiff(file, 2 - LABELS), "r+") as raster:
            raster.write_colormap(1, dict(enumerate(list(COLOURS.values())[::-1])))
    elif form == "rgba":
        with_alpha(file, np.where(HIDDEN, 7, bands))
    else:
        tiff(file, bands)
    store, _ = ingest(file, tmp_path, classes=COLOURS)
    assert_read_as(store, np.ma.array(LABELS, mask=HIDDEN & (form == "rgba")))
    with pytest.raises(DataError, match=r"a\.tif: .*\(0, 255, 0\), which no class has"):
        ingest(file, tmp_path, classes={name: COLOURS[name] for name in ("paved", "roof")})


def attribute_table(columns, rows, attributes=""):
    fields = "".join(
        f"<FieldDefn><Name>{name}</Name><Usage>{usage}</Usage></FieldDefn>" for name, usage in columns
    )
    cells = "".join(f"<Row>{''.join(f'<F>{cell}</F>' for cell in row)}</Row>" for row in rows)
    return f"<GDALRasterAttributeTable {attributes}>{fields}{cells}</GDALRasterAttributeTable>"


CATEGORIES = "<CategoryNames><Category/><Category>Lake</Category><Category>Wood</Category></CategoryNames>"


@pytest.mark.parametrize(
    "band",
    [
        CATEGORIES,
        attribute_table([("n", 1), ("kind", 2), ("code", 5)], [(7, "Wood", 2), (9, "Lake", 1)]),
        attribute_table([("OID", 0), ("Value", 0), ("Class_Name", 0)], [(0, 1, "Lake"), (1, 2, "Wood")]),
        attribute_table([("kind", 2)], [["Lake"], ["Wood"]], 'Row0Min="1" BinSize="1"'),
    ],
    ids=["categories", "GDAL's table", "ArcGIS's table", "counted rows"],
)
def test_the_file_s_own_names_are_its_classes(tmp_path, band):
    tiff(tmp_path / "in/a.tif")
    metadata(tiff(tmp_path / "in/b.tif"), band)
    store, said = ingest(tmp_path / "in", tmp_path)
    assert query(store, "SELECT label_id, label FROM labels ORDER BY 1") == [(1, "Lake"), (2, "Wood")]
    assert said == {}


def test_files_that_name_one_value_otherwise_are_refused(tmp_path):
    metadata(tiff(tmp_path / "in/a.tif"), CATEGORIES)
    metadata(tiff(tmp_path / "in/b.tif"), CATEGORIES.replace("Lake", "Town"))
    with pytest.raises(DataError, match=r"b\.tif: .*'Town'.*'Lake'.*classes="):
        ingest(tmp_path / "in", tmp_path)
    ingest(tmp_path / "in", tmp_path, classes=["none", "x", "y"])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.tif.msk", "<VRTDataset/>", "no TIFF"),
        ("a.tif.msk", "II*\0cut short", "a.tif.msk"),
        ("a.tif.aux.xml", "<PAMDataset><PAMRaster", "not valid XML"),
        ("a.tfw", "10\n0\n0\n", "six numbers"),
        (
            "a.tif.aux.xml",
            '<PAMDataset><Metadata domain="OVERVIEWS">'
            '<MDI key="OVERVIEW_FILE">b.tif</MDI></Metadata></PAMDataset>',
            "names another file",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_damaged_sidecar_is_not_passed_over(tmp_path, name, text, words):
    tiff(tmp_path / "a.tif", place=(None, None))
    save(tmp_path / name, text)
    with pytest.raises(DataError, match=rf"a\.tif: .*{words}"):
        ingest(tmp_path / "a.tif", tmp_path)


def test_a_world_file_and_metadata_place_labels_and_scenes(tmp_path):
    for name in ("labels/a.tif", "images/scene.tif"):
        tiff(tmp_path / "in" / name, profile="BASELINE", tfw="YES")
    store, _ = ingest(tmp_path / "in", tmp_path)
    assert query(store, "SELECT path FROM assets") == [("images/scene.tif",)]
    store.select().export(tmp_path / "out", "geotiff")
    with rasterio.open(tmp_path / "out/a.tif") as back:
        assert (back.crs, back.transform) == UTM


def test_a_colour_table_follows_its_classes_through_a_merge(tmp_path):
    tables = {
        "a": {0: (9, 9, 9), 1: (0, 90, 255), 2: (1, 2, 3), 7: (7, 7, 7)},
        "b": {1: (200, 0, 0), 2: (0, 200, 0)},
    }
    for name, table in tables.items():
        with rasterio.open(tiff(tmp_path / f"{name}.tif"), "r+") as raster:
            raster.write_colormap(1, table)
    store, _ = ingest(tmp_path / "a.tif", tmp_path)
    store.select().export(tmp_path / "alone", "geotiff")
    with rasterio.open(tmp_path / "alone/a.tif") as back:
        assert {value: back.colormap(1)[value][:3] for value in tables["a"]} == tables["a"]
    store.ingest(tmp_path / "b.tif")
    store.select().copy_to("both")
    store.select(dataset="both").export(tmp_path / "both", "geotiff")
    for name, table in tables.items():
        with rasterio.open(tmp_path / f"both/{name}.tif") as back:
            pixels, colours = back.read(1), back.colormap(1)
        for value in (1, 2):
            assert {colours[own][:3] for own in pixels[value == LABELS].tolist()} == {table[value]}


def test_predicted_amounts_may_be_floats_with_nodata(tmp_path):
    store, _ = ingest(tiff(tmp_path / "first.tif"), tmp_path)
    with store.write("trees") as writer:
        writer.add_sample("a", width=16, height=12)
        writer.add_annotations([{"label": "cover", "kind": "raster", "mask": LABELS}], "a")
    store.ingest(tiff(tmp_path / "a.tif", hiding(-9999, "f4"), nodata=-9999), like="trees")
    assert np.array_equal(store.select(dataset="a").frames()[0].raster("cover"), hiding(0, "u2"))


SCENES = [
    ("f4", 1, {"endianness": "big", "compress": "deflate"}),
    ("f4", 1, {"endianness": "big"}),
    ("f4", 1, {"compress": "lzw", "predictor": 3}),
    ("f8", 1, {}),
    ("i4", 1, {"endianness": "big", "compress": "lzw"}),
    ("i2", 1, {}),
    ("u2", 1, {"endianness": "big", "compress": "lzw"}),
    ("u2", 1, {"endianness": "big"}),
    ("u2", 1, {"nbits": 12}),
    ("u2", 1, {"sparse_ok": True, "blockysize": 2}),
    ("u4", 1, {}),
    ("i1", 1, {}),
    ("u1", 1, {"nbits": 4}),
    ("u1", 1, {"nbits": 1}),
    ("u1", 1, {"photometric": "miniswhite"}),
    ("u1", 1, {"compress": "lerc"}),
    ("u1", 2, {}),
    ("u1", 3, {"interleave": "band", "bigtiff": "yes"}),
    ("u1", 3, {"photometric": "minisblack"}),
    ("u1", 4, {"alpha": "premultiplied"}),
    ("u1", 4, {"alpha": "unspecified", "interleave": "band"}),
]


@pytest.mark.parametrize(("dtype", "count", "profile"), SCENES, ids=str)
def test_a_scene_has_the_values_that_gdal_reads(tmp_path, dtype, count, profile):
    bits = profile.get("nbits", 8 * np.dtype(dtype).itemsize)
    pixels = np.random.default_rng(0).integers(0, 2 ** min(bits, 32), (count, 12, 16)).astype(dtype)
    pixels[:, :4] = 0
    tiff(tmp_path / "in/labels/a.tif")
    with rasterio.open(tiff(tmp_path / "in/images/a.tif", pixels, **profile)) as raster:
        expected = np.moveaxis(raster.read(), 0, -1).squeeze()
    image = ingest(tmp_path / "in", tmp_path)[0].select().frames()[0].image()
    assert (image.dtype, image.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize(
    ("labels", "scenes", "expected"),
    [
        (["lc_2019", "lc_2021"], ["S2_20210604T1030"], {"lc_2021": "S2_20210604T1030"}),
        (["lc_2019-05-02"], ["S2_20190502", "S2_20190817", "base"], {"lc_2019-05-02": "S2_20190502"}),
        (["2019/lc"], ["2021/s2"], {}),
        (["lc_before", "lc_after"], ["s2_after"], {"lc_after": "s2_after"}),
        (["roads", "roofs"], ["s2_2020"], {"roads": "s2_2020", "roofs": "s2_2020"}),
    ],
)
def test_labels_get_no_image_of_another_date(tmp_path, labels, scenes, expected):
    for name in [*(f"labels/{name}" for name in labels), *(f"images/{name}" for name in scenes)]:
        tiff(tmp_path / f"in/{name}.tif")
    store, said = ingest(tmp_path / "in", tmp_path)
    assert dict(query(store, "SELECT video_id, path[8:-5] FROM assets")) == expected
    assert ("no_image" in said) == (len(expected) < len(labels))


@pytest.mark.parametrize("name", ["a", "scene"])
def test_labels_are_laid_on_a_scene_that_is_south_up(tmp_path, name):
    pixels, south_up = blocks(3, 1, 2), UTM[1] @ Affine(1, 0, 0, 0, -1, 12)
    tiff(tmp_path / "in/labels/a.tif", pixels)
    tiff(tmp_path / f"in/images/{name}.tif", pixels[::-1], (UTM[0], south_up))
    store, _ = ingest(tmp_path / "in", tmp_path)
    frame = store.select().frames()[0]
    assert np.array_equal(frame.image(), frame.label_map(by="label_id"))
    store.select().export(tmp_path / "out", "geotiff")
    with rasterio.open(tmp_path / "out/a.tif") as back:
        assert back.transform == south_up


def test_a_test_split_has_the_size_of_any_photo(tmp_path):
    save(tmp_path / "png/train/masks/a.png", LABELS)
    tiff(tmp_path / "png/test/images/b.tif", np.stack([LABELS] * 13))
    tiff(tmp_path / "tif/train/masks/a.tif")
    save(tmp_path / "tif/test/images/b.jpg")
    for name in ("png", "tif"):
        store, _ = ingest(tmp_path / name, tmp_path)
        assert query(store, "SELECT height, width FROM samples WHERE NOT labelled") == [LABELS.shape]
