"""Fields from a GeoPackage onto tiles, beside GeoPandas and rasterio."""

import shutil

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.features import rasterize

from arrowseg import Store
from tests.benchmarks.timing import agree, print_race, race

CRS, SIDE, PIXEL, LEFT, TOP = "EPSG:32633", 512, 10, 400_000, 6_000_000
CROPS = ("barley", "grass", "maize", "oats", "potato", "rapeseed", "rye", "wheat")
COLUMNS, FIELDS_A_SIDE, CORNERS = 40, 10, 12


def tiles_of(count):
    step = SIDE * PIXEL
    return {
        f"{x}_{y}": rasterio.Affine(PIXEL, 0, LEFT + x * step, 0, -PIXEL, TOP - y * step)
        for y, x in (divmod(number, COLUMNS) for number in range(count))
    }


def write_fields(file, count):
    """In degrees and in no order. Some cross the edges of tiles, and some overlap."""
    rng, spacing = np.random.default_rng(0), SIDE * PIXEL / FIELDS_A_SIDE
    y, x = np.divmod(rng.permutation(count), COLUMNS * FIELDS_A_SIDE)
    centres = (
        np.column_stack([x, -y - 1]) * spacing + (LEFT, TOP) + rng.uniform(0.2, 0.8, (count, 2)) * spacing
    )
    angles = (np.arange(CORNERS) + rng.random((count, CORNERS))) * 2 * np.pi / CORNERS
    radii = rng.uniform(0.25, 0.45, (count, CORNERS, 1)) * spacing
    shapes = shapely.polygons(centres[:, None] + radii * np.stack([np.cos(angles), np.sin(angles)], axis=-1))
    columns = {"crop": rng.choice(CROPS, count), "farm": rng.integers(0, 5000, count)}
    columns["hectares"] = (shapely.area(shapes) / 1e4).round(2)
    geopandas.GeoDataFrame(columns, geometry=shapes, crs=CRS).to_crs(4326).to_file(file)


def with_geopandas(file, tiles, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    fields = geopandas.read_file(file, columns=["crop"], use_arrow=True).to_crs(CRS)
    shapes, values = fields.geometry.to_numpy(), np.searchsorted(CROPS, fields["crop"].to_numpy()) + 1
    profile = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint8", "crs": CRS, "compress": "deflate"}
    with rasterio.Env():
        for name, transform in tiles.items():
            box = shapely.box(
                transform.c, transform.f - SIDE * PIXEL, transform.c + SIDE * PIXEL, transform.f
            )
            near = np.sort(fields.sindex.query(box))
            burnt = zip(shapes[near], values[near].tolist(), strict=True)
            pixels = rasterize(burnt, (SIDE, SIDE), transform=transform, dtype="uint8")
            with rasterio.open(
                folder / f"{name}.tif", "w", "GTiff", transform=transform, **profile
            ) as raster:
                raster.write(pixels, 1)


def vector(load):
    file, folder, path = (load.work / name for name in ("fields.gpkg", "field-maps", "field-store"))
    tiles = tiles_of(load.copies)
    count = len(tiles) * FIELDS_A_SIDE**2
    file.unlink(missing_ok=True)
    write_fields(file, count)
    shutil.rmtree(path, ignore_errors=True)
    store = Store.create(path)
    with store.write("tiles") as writer:
        for name, transform in tiles.items():
            writer.add_sample(name, width=SIDE, height=SIDE, crs=CRS, transform=transform)
    names = []

    def ours():
        names.append(f"fields-{len(names)}")
        store.ingest(file, like="tiles", label_column="crop", name=names[-1])

    seconds = race({"": ours, "GeoPandas and rasterio": lambda: with_geopandas(file, tiles, folder)})
    equal = 0
    for frame in store.select(dataset=names[-1]).frames():
        with rasterio.open(folder / f"{frame.video_id}.tif") as raster:
            equal += np.array_equal(frame.label_map(by="label_id", order="stored"), raster.read(1))
    agree({"tiles": len(tiles), "equal maps": equal})
    print_race("ingest polygons onto tiles", f"{count:,} in a GeoPackage, {len(tiles):,} tiles", seconds)
