"""Tiles of one map in a store, and what their mosaic and its regions must be, by NumPy and SciPy."""

import geopandas
import numpy as np
import rasterio
import shapely
from pyproj import Transformer
from rasterio import Affine
from rasterio.features import rasterize
from scipy import ndimage

from arrowseg import Store

UTM = ("EPSG:32633", Affine(30, 0, 700_000, 0, -30, 6_600_000))
CLASSES = {"water": 1, "forest": 2, "crop": 3}
VOID = 255


def land(rng, height, width, *, smooth=1.0, classes=4):
    """Blobs of the values from 0, with many holes and touching corners."""
    return (
        ndimage.gaussian_filter(rng.random((classes, height, width)), (0, smooth, smooth))
        .argmax(0)
        .astype("u1")
    )


def cut(pixels, side, step=None):
    """Each tile's x, y and pixels."""
    ys, xs = (range(0, size, step or side) for size in pixels.shape)
    return [(x, y, pixels[y : y + side, x : x + side]) for y in ys for x in xs]


def add_tile(writer, name, pixels, crs, transform, **sample):
    height, width = pixels.shape
    writer.add_sample(name, width=width, height=height, crs=crs, transform=transform, **sample)
    rows = [{"label": label, "mask": pixels == value} for label, value in CLASSES.items() if value in pixels]
    writer.add_annotations(rows, name)


def stored(folder, tiles, place=UTM, **options):
    """The tiles are named `t<x>_<y>_<number>`."""
    store = Store.create(folder / f"store{len(list(folder.glob('store*')))}")
    with store.write("land", **options) as writer:
        for number, (x, y, pixels) in enumerate(tiles):
            add_tile(writer, f"t{x}_{y}_{number}", pixels, place[0], place[1] @ Affine.translation(x, y))
    ids = [{"label": label, "label_id": id_} for label, id_ in CLASSES.items()]
    held = {label for (label,) in store.sql("SELECT label FROM labels").fetchall()}
    store.update_labels("land", [own for own in ids if own["label"] in held])
    return store


def nearest_centres(tiles):
    """The mosaic of tiles that start at 0, 0 or later, with VOID where none knows a pixel."""
    height, width = np.max([np.add((y, x), pixels.shape) for x, y, pixels in tiles], axis=0)
    rows, columns = np.indices((height, width)) + 0.5
    values, distances = [], []
    # Of equally near ones, `argmin` takes the first.
    for x, y, own in sorted(
        tiles, key=lambda t: (t[1] + len(t[2]) / 2, t[0] + t[2].shape[1] / 2, t[2].size, t[1])
    ):
        values.append(np.full((height, width), VOID, np.uint8))
        values[-1][y : y + own.shape[0], x : x + own.shape[1]] = own
        distance = (columns - x - own.shape[1] / 2) ** 2 + (rows - y - own.shape[0] / 2) ** 2
        distances.append(np.where(values[-1] == VOID, np.inf, distance))
    return np.take_along_axis(np.array(values), np.argmin(distances, axis=0)[None], 0)[0]


def mosaic(selection, file, **options):
    """Its pixels and its profile."""
    selection.export(file, "geotiff", overwrite=True, **options)
    with rasterio.open(file) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        return raster.read(1), raster.profile


def dissolved(selection, file, **options):
    selection.export(file, "geoparquet", dissolve=True, overwrite=True, **options)
    return geopandas.read_parquet(file)


def in_pixels(shapes, place):
    to_map = Transformer.from_crs(4326, place[0], always_xy=True).transform
    return shapely.transform(
        np.asarray(shapes), lambda points: np.column_stack(~place[1] @ to_map(*points.T))
    )


def check_regions(regions, pixels, place, classes=CLASSES):
    """They are SciPy's, pixel for pixel, and sound as shapes."""
    shapes = np.asarray(regions.geometry)
    assert shapely.is_valid(shapes).all()
    assert shapely.equals_exact(shapely.orient_polygons(shapes), shapes).all()
    expected, count = np.zeros(pixels.shape, int), 0
    for value in classes.values():
        numbers, more = ndimage.label(pixels == value)
        expected, count = np.where(numbers, numbers + count, expected), count + more
    assert len(regions) == count
    if not count:
        return
    burnt = rasterize(
        zip(in_pixels(shapes, place), range(1, count + 1), strict=True), pixels.shape, dtype="i4"
    )
    assert np.array_equal(burnt > 0, expected > 0)
    assert len(np.unique(burnt * (count + 1) + expected)) == len(np.unique(expected))
    assert regions["area"].tolist() == np.bincount(burnt.ravel())[1:].tolist()
    assert np.array_equal(regions.label.map(classes).to_numpy()[burnt[burnt > 0] - 1], pixels[burnt > 0])
