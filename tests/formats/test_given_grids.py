"""Samples that are written with `crs` and `transform`."""

import numpy as np
import pyproj
import pytest
import rasterio.crs
from rasterio import Affine

from arrowseg import DataError, Store, UsageError
from tests.formats.downloads import HEIGHT, WIDTH, ingest, query
from tests.formats.test_geotiff import PLACES, UTM, tiff

CRS, AFFINE = UTM
SAMPLES = "SELECT * EXCLUDE (dataset) FROM samples"


def written(tmp_path, **keywords):
    store = Store.create(tmp_path / "written")
    with store.write("mine") as writer:
        writer.add_sample("a", width=WIDTH, height=HEIGHT, **keywords)
    return store


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_written_sample_is_that_of_a_geotiff(tmp_path, place):
    store, _ = ingest(tiff(tmp_path / "a.tif", place=place), tmp_path)
    assert query(written(tmp_path, crs=place[0], transform=place[1]), SAMPLES) == query(store, SAMPLES)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (32633, AFFINE[:6]),
        (np.int64(32633), list(AFFINE)),
        ("epsg:32633", np.reshape(AFFINE, (3, 3))),
        (pyproj.CRS(CRS), AFFINE),
        (rasterio.crs.CRS.from_epsg(32633), AFFINE),
        (pyproj.CRS(CRS).to_wkt("WKT1_GDAL"), AFFINE),
    ],
    ids=["code", "NumPy's code", "text", "pyproj", "rasterio", "WKT"],
)
def test_each_form_gives_one_grid_beside_the_other_facts(tmp_path, crs, transform):
    store = written(tmp_path, crs=crs, transform=transform, extra={"farm": 3})
    sql = "SELECT extra->>'farm', extra->>'$.geotiff.crs', (extra->'$.geotiff.transform')::DOUBLE[]"
    assert query(store, f"{sql} FROM samples") == [("3", CRS, list(AFFINE[:6]))]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        *(({"crs": crs, "transform": own.to_gdal()}, "GDAL's order") for crs, own in PLACES.values()),
        ({"transform": Affine(*AFFINE.to_gdal())}, "GDAL's order"),
        ({"transform": (30, 0, 0, -30, 700_000, 6_600_000)}, "next to no area"),
        ({"transform": (0,) * 6}, "next to no area"),
        ({"transform": (*AFFINE[:6], 0, 1, 1)}, "Give an Affine"),
        ({"transform": (30, 0, np.nan, 0, -30, 0)}, "Give an Affine"),
        ({"transform": "30 0 0"}, "Give an Affine"),
        ({"transform": None}, "Give both"),
        ({"crs": None}, "Give both"),
        ({"crs": "EPSG:1"}, "no coordinate system"),
        ({"crs": 1.5}, "an EPSG code"),
        ({"crs": 4326}, "no place on Earth"),
        ({"bounds": (0, 0, 1, 1)}, "or else crs="),
    ],
)
def test_a_doubtful_place_is_refused(tmp_path, keywords, message):
    with pytest.raises((UsageError, DataError), match=message):
        written(tmp_path, **{"crs": CRS, "transform": AFFINE} | keywords)
