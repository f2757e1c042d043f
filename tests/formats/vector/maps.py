"""Tiles, layers of features, and the pixels that GeoPandas and rasterio give for them."""

import json
import warnings
from typing import NamedTuple

import geopandas
import numpy as np
import pyarrow.parquet as pq
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize

from arrowseg import Store, masks

UTM = "EPSG:32633"
X0, Y0, SIDE, PIXEL = 500_000, 6_000_000, 32, 10


class Tile(NamedTuple):
    crs: str
    transform: Affine
    width: int = SIDE
    height: int = SIDE


def grid(columns=2, rows=2, crs=UTM, x0=X0, y0=Y0, pixel=PIXEL):
    step = SIDE * pixel
    return {
        f"{x}_{y}": Tile(crs, Affine(pixel, 0, x0 + x * step, 0, -pixel, y0 - y * step))
        for y in range(rows)
        for x in range(columns)
    }


def store_of(folder, tiles):
    store = Store.create(folder / "store")
    with store.write("tiles") as writer:
        for name, tile in tiles.items():
            writer.add_sample(name, **tile._asdict())
    return store


def write_tiff(file, tile, pixels, **profile):
    file.parent.mkdir(exist_ok=True, parents=True)
    with rasterio.open(
        file, "w", "GTiff", count=1, dtype=pixels.dtype, **tile._asdict(), **profile
    ) as raster:
        raster.write(pixels, 1)


def on_map(shape):
    """A shape, or its WKT, in pixels of the usual grid."""
    shape = shapely.from_wkt(shape) if isinstance(shape, str) else shape
    return shapely.transform(shape, lambda points: points * (PIXEL, -PIXEL) + (X0, Y0))


def layer(shapes, crs=UTM, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def boxes(*corners, **columns):
    return layer([on_map(shapely.box(*own)) for own in corners], **columns)


def save(frame, file, **options):
    file.parent.mkdir(exist_ok=True, parents=True)
    with warnings.catch_warnings(action="ignore"):
        (frame.to_parquet if file.suffix == ".parquet" else frame.to_file)(file, **options)
    return file


def load(file):
    if file.suffix == ".parquet":
        return geopandas.read_parquet(file)
    return geopandas.read_file(file, fid_as_index=True)


def write_geojson(file, geometries, properties=None, **members):
    features = [
        {"type": "Feature", "geometry": geometry, "properties": own}
        for geometry, own in zip(geometries, properties or [None] * len(geometries), strict=True)
    ]
    file.write_text(json.dumps({"type": "FeatureCollection", **members, "features": features}))
    return file


def rasterios(frame, tiles):
    """By tile and feature, the pixels of each that has any."""
    found, projected = {}, {crs: frame.geometry.to_crs(crs) for crs in {tile.crs for tile in tiles.values()}}
    for name, tile in tiles.items():
        for id_, shape in projected[tile.crs].items():
            if shape is not None and not shape.is_empty:
                pixels = rasterize(
                    [shape], (tile.height, tile.width), transform=tile.transform, dtype="uint8"
                )
                if pixels.any():
                    found[name, id_] = pixels.astype(bool)
    return found


def rows(store, columns, dataset="fields", table="annotations"):
    found = pq.read_table(
        f"{store.path}/current/{table}", columns=columns.split(", "), filters=[("dataset", "=", dataset)]
    )
    return [tuple(row.values()) for row in found.to_pylist()]


def stored(store, dataset="fields"):
    found = rows(store, "video_id, segment_id, mask", dataset)
    by_key = {(name, id_): masks.decode(blob) for name, id_, blob in found}
    assert len(by_key) == len(found)
    return by_key


def assert_same(found, expected):
    assert expected
    assert found.keys() == expected.keys()
    assert [key for key in found if not np.array_equal(found[key], expected[key])] == []


def labelled(store, dataset="fields"):
    return {name for name, flag in rows(store, "video_id, labelled", dataset, "samples") if flag}


def counts(report):
    return {warning.code: warning.count for warning in report.warnings}
