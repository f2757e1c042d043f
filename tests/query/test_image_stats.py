"""`image_stats` and the bands inside image files, held to NumPy on the arrays that were written."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import rasterio
from PIL import ExifTags, Image

from arrowseg import DataError, Store, UsageError
from tests.builders import rectangle
from tests.masks.shapes import random_masks

SHAPE = (24, 32)
MASKS = [*random_masks(0, 4, SHAPE), np.zeros(SHAPE, bool), np.ones(SHAPE, bool)]
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(0, 256 ** np.dtype(dtype).itemsize, shape).astype(dtype)


def geotiff(path, planes, names=None, shown=None, **profile):
    count, height, width = planes.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=planes.dtype, **PLACE, **profile
    ) as file:
        file.write(planes)
        if names:
            file.descriptions = names
        if shown is not None:
            file.write_mask(shown)


def stored(folder, images, rows=None, **sample):
    store = Store.create(folder / "store")
    with store.write("d", images=folder) as writer:
        writer.add_sample("a", width=32, height=24, images=images, **sample)
        writer.add_annotations(rows or [{"label": "x", "mask": mask} for mask in MASKS], "a")
    return store


def summary(values):
    values = values[~np.isnan(values)].astype(float)
    if not values.size:
        return [0, None, None, None, None]
    return pytest.approx([values.size, values.mean(), values.std(), values.min(), values.max()], rel=1e-9)


def check(table, planes, masks=MASKS):
    found = [(row["band"], list(row.values())[2:]) for row in table.to_pylist()]
    assert found == [(name, summary(plane[mask])) for mask in masks for name, plane in planes.items()]


@pytest.mark.parametrize("name", ["RGB.jpg", "RGB.png", "RGBA.png", "P.png", "L.jpg", "LA.png", "RGB.tif"])
def test_a_photo_has_three_colours(tmp_path, name):
    Image.fromarray(noise(*SHAPE, 3)).convert(name[:-4]).save(tmp_path / name)
    with Image.open(tmp_path / name) as photo:
        planes = dict(zip("rgb", np.moveaxis(np.array(photo.convert("RGB")), 2, 0), strict=True))
    selection = stored(tmp_path, name).select()
    table = selection.image_stats()
    check(table, planes)
    assert table.column_names == ["annotation_id", "band", "count", "mean", "std", "min", "max"]
    assert table["annotation_id"][::3] == selection.to_arrow()["annotation_id"]
    assert np.array_equal(selection.frames()[0].image("g"), planes["g"])


@pytest.mark.parametrize(
    ("dtype", "count", "nodata"),
    [("u1", 3, None), ("u1", 4, 0), ("i1", 1, -3), ("u2", 5, 7), ("i2", 1, -9999), ("u4", 1, 2**32 - 1)],
)
def test_a_geotiffs_bands_are_numbered_and_nodata_is_not_counted(tmp_path, dtype, count, nodata):
    pixels = noise(count, *SHAPE, dtype=dtype)
    pixels[-1, 3:9] = nodata or 0
    geotiff(tmp_path / "a.tif", pixels, nodata=nodata)
    selection = stored(tmp_path, "a.tif").select()
    planes = {f"b{at + 1}": np.where(plane == nodata, np.nan, plane) for at, plane in enumerate(pixels)}
    check(selection.image_stats(), planes)
    frame = selection.frames()[0]
    assert np.array_equal(frame.crop(2, 1, 9, 7).image(f"b{count}"), pixels[-1, 1:7, 2:9])
    assert np.atleast_3d(frame.image()).shape == (*SHAPE, count)


def test_named_float_bands_with_a_large_offset_nan_and_a_mask(tmp_path):
    pixels, shown = 1e7 + noise(3, *SHAPE) / 256, ~rectangle(0, 0, 9, 24)
    pixels[0, 5] = np.nan
    geotiff(tmp_path / "a.tif", pixels, ["red", None, "nir"], shown)
    selection = stored(tmp_path, "a.tif").select()
    red, other, nir = np.where(shown, pixels, np.nan)
    check(selection.image_stats(), {"red": red, "b2": other, "nir": nir})
    check(selection.image_stats([], gap=lambda b: b["nir"] - b["red"]), {"gap": nir - red})
    assert np.array_equal(selection.frames()[0].captures(["nir", "b2"])[0], pixels[[2, 1]])


@pytest.fixture
def tile(tmp_path):
    """Two captures, each with a colour image and a deep band at half the size, and rows on both."""
    planes = []
    for frame in range(2):
        colours, infrared = noise(*SHAPE, 3, seed=frame) // 64, noise(12, 16, dtype="u2", seed=frame) // 30000
        Image.fromarray(colours).save(tmp_path / f"tci{frame}.png")
        Image.fromarray(infrared).save(tmp_path / f"b08{frame}.png")
        own = dict(zip("rgb", np.moveaxis(colours, 2, 0), strict=True))
        planes.append(own | {"b08": infrared.repeat(2, 0).repeat(2, 1)})
    images = [{band: f"{band}{frame}.png" for band in ("b08", "tci")} for frame in range(2)]
    rows = [
        {"label": "x", "mask": MASKS[0], "start_frame": 1, "status": "rejected"},
        {"label": "x", "kind": "box", "box": (-3, 2.4, 7.5, 9.6), "start_frame": 0},
        {"label": "x", "kind": "marker"},
        {"label": "x", "mask": MASKS[-1], "start_frame": 0},
        {"label": "height", "kind": "raster", "mask": noise(*SHAPE)},
    ]
    shapes = [(1, MASKS[0]), (0, rectangle(0, 2, 7, 10)), (0, MASKS[-1])]
    return stored(tmp_path, images, rows, frame_count=2), [(planes[frame], mask) for frame, mask in shapes]


def test_each_mask_and_box_is_measured_on_its_own_frame(tile):
    store, rows = tile
    everything = store.select().image_stats()
    assert len(everything) == 12
    indices = store.select().image_stats(
        ["b08", "r"], ndvi=lambda b: (b["b08"] - b["r"]) / (b["b08"] + b["r"])
    )
    for at, (planes, mask) in enumerate(rows):
        check(everything[4 * at : 4 * at + 4], planes, [mask])
        infrared, red = planes["b08"].astype(float), planes["r"]
        ndvi = np.divide(infrared - red, infrared + red, where=infrared + red > 0, out=np.full(SHAPE, np.nan))
        check(indices[3 * at : 3 * at + 3], {"b08": infrared, "r": red, "ndvi": ndvi}, [mask])


def test_the_selections_order_and_limit_hold(tile):
    chosen = tile[0].select(kind=["mask", "box"]).order_by("area DESC").limit(2)
    assert chosen.image_stats("r")["annotation_id"] == chosen.to_arrow()["annotation_id"]
    assert chosen.image_stats("tci")["band"].to_pylist() == list("rgb") * 2
    assert tile[0].select("false").image_stats().schema == chosen.image_stats().schema


def test_a_second_colour_image_has_its_name_before_its_bands(tmp_path):
    pixels = noise(2, *SHAPE, 3)
    for name, own in zip("ab", pixels, strict=True):
        Image.fromarray(own).save(tmp_path / f"{name}.png")
    names = [*"rgb", "right_r", "right_g", "right_b"]
    table = stored(tmp_path, {"right": "b.png", "rgb": "a.png"}).select().image_stats()
    check(table, dict(zip(names, np.moveaxis(np.concatenate(pixels, axis=2), 2, 0), strict=True)))


def test_workers_and_executors_give_the_same_table(streets, monkeypatch):
    for name in ("_LEAST_WORK", "_LAST_WORK"):
        monkeypatch.setattr(f"arrowseg.parallel.shards.{name}", 1)
    selection, functions = streets[0].select(), {"half": lambda b: b["g"] / 2}
    expected = selection.image_stats(workers=1, **functions)
    assert len(expected) == 4 * selection.count()
    assert selection.image_stats(workers=2, **functions) == expected
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert selection.image_stats(executor=executor, **functions) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bands": "b8"}, "Frame 1 of d/a: There is no band 'b8'. Did you mean 'b08'"),
        ({"f": lambda b: b["nir"]}, "There is no band 'nir'"),
        ({"f": lambda b: b["tci"]}, "has the bands r, g, b"),
        ({"f": lambda b: b["r"].mean()}, r"f gave float64 of shape \(\)"),
        ({"r": lambda b: b["g"]}, "has a band 'r' already"),
        ({"f": "r / 2"}, "Give a function"),
    ],
)
def test_wrong_bands_and_functions_are_named(tile, arguments, message):
    with pytest.raises(UsageError, match=message):
        tile[0].select().image_stats(**arguments)


def test_a_frame_with_no_image_is_an_error(tmp_path):
    with pytest.raises(DataError, match="Frame 0 of d/a has no image"):
        stored(tmp_path, None).select().image_stats()


def test_a_photo_that_was_labelled_upright_is_measured_upright(tmp_path):
    pixels, exif = noise(*SHAPE, 3), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "a.png", exif=exif)
    check(stored(tmp_path, "a.png").select().image_stats("b"), {"b": pixels[..., 2]})
