"""Time and peak memory of a mosaic and a dissolve of many tiles, in which one forest spans them all."""

import math
import shutil

import numpy as np
import pyarrow.parquet as pq
import rasterio
from rasterio import Affine
from scipy import ndimage

from arrowseg import Store, masks
from tests.benchmarks.timing import agree, measure_step, print_row

SIDE, PERIOD = 512, 1280
CRS, TRANSFORM = "EPSG:32633", Affine(10, 0, 250_000, 0, -10, 6_000_000)
CLASSES = ["forest", "crop", "grass", "water", "developed"]
STEPS = {
    "mosaic": "chosen.export(OUT + '.tif', 'geotiff', overwrite=True)",
    "dissolve": "chosen.export(OUT + '.parquet', 'geoparquet', dissolve=True, overwrite=True)",
}


def land_cover():
    """Patches of several sizes with rough edges, in a square that repeats without a seam."""
    noise = np.random.default_rng(0).standard_normal((len(CLASSES), PERIOD, PERIOD), np.float32)
    fields = sum(
        ndimage.gaussian_filter(noise, (0, size, size), mode="wrap") * weight
        for size, weight in ((2, 0.25), (6, 3), (24, 30))
    )
    fields[0] += 1.6 * fields.std()
    return fields.argmax(axis=0).astype(np.uint8) + 1


def _tile(pattern, x, y):
    return pattern[np.ix_(np.arange(y, y + SIDE) % PERIOD, np.arange(x, x + SIDE) % PERIOD)]


def write_store(path, pattern, side):
    shutil.rmtree(path, ignore_errors=True)
    rows = {}
    with Store.create(path).write("land", classes=dict(zip(CLASSES, range(1, 6), strict=True))) as writer:
        for y in range(0, side, SIDE):
            for x in range(0, side, SIDE):
                if (key := (x % PERIOD, y % PERIOD)) not in rows:
                    pixels = _tile(pattern, x, y)
                    rows[key] = [
                        {"label": CLASSES[value - 1], "mask": masks.encode(pixels == value)}
                        for value in np.unique(pixels)
                    ]
                transform = TRANSFORM @ Affine.translation(x, y)
                writer.add_sample(f"{x}_{y}", width=SIDE, height=SIDE, crs=CRS, transform=transform)
                writer.add_annotations(rows[key], f"{x}_{y}")


def check_mosaic(file, pattern, side, ids):
    starts = range(0, PERIOD, math.gcd(SIDE, PERIOD))
    tiles = {(x, y): ids[_tile(pattern, x, y)] for x in starts for y in starts}
    with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(file) as raster:
        wrong = sum(
            not np.array_equal(raster.read(1, window=own), tiles[own.col_off % PERIOD, own.row_off % PERIOD])
            for _, own in raster.block_windows(1)
        )
        agree({"the tiles": ((side, side), TRANSFORM, 0), "ours": (raster.shape, raster.transform, wrong)})


def check_regions(file, pattern, side):
    """Each class's number of regions, its pixels and its largest region are quadratic in the repeats."""
    table = pq.read_table(file, columns=["label", "area"]).group_by("label")
    totals = table.aggregate([("area", how) for how in ("count", "sum", "max")]).to_pylist()
    expected, repeats = {}, (2, 3, 4)
    for value, name in enumerate(CLASSES, 1):
        sizes = [
            np.bincount(ndimage.label(np.tile(pattern == value, (n, n)))[0].ravel())[1:] for n in repeats
        ]
        fitted = np.polyfit(repeats, [(len(own), own.sum(), own.max()) for own in sizes], 2)
        expected[name] = np.round(np.polyval(fitted, side // PERIOD)).astype(int).tolist()
    agree({"SciPy": expected, "ours": {row.pop("label"): list(row.values()) for row in totals}})
    return sum(count for count, _, _ in expected.values())


def mosaic(load):
    """`load.copies` is the number of tiles: the square of a multiple of 5."""
    pattern, side = land_cover(), math.isqrt(load.copies) * SIDE
    path, out = load.work / "tiles", load.work / "map"
    write_store(path, pattern, side)
    setup = f"chosen, OUT = Store.open({str(path)!r}).select(), {str(out)!r}"
    figures = {step: measure_step(setup, code) for step, code in STEPS.items()}
    cog, regions = out.with_suffix(".tif"), out.with_suffix(".parquet")
    ids = dict(Store.open(path).sql("SELECT label, label_id FROM labels").fetchall())
    check_mosaic(cog, pattern, side, np.array([0, *map(ids.get, CLASSES)], np.uint8))
    count, metadata = check_regions(regions, pattern, side), pq.read_metadata(regions)
    largest = max(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    tiles = f"{load.copies:,} tiles of {SIDE}²"
    print_row(
        "mosaic as a COG", f"{tiles}, {cog.stat().st_size / 1e6:,.0f} MB", figures["mosaic"], "", "", ""
    )
    data = f"{tiles}, {count:,} regions, the largest of {largest / 1e6:,.0f} MB"
    print_row("dissolve", data, figures["dissolve"], "", "", "")
    shutil.rmtree(path)
    cog.unlink()
    regions.unlink()
