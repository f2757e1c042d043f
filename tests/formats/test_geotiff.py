import geopandas
import numpy as np
import pytest
import rasterio
from pyproj import Geod, Transformer
from rasterio import Affine

from arrowseg import DataError, Store, masks
from tests.formats.downloads import blocks, class_map, ingest, query

UTM = ("EPSG:32633", Affine(30, 0, 700_000, 0, -30, 6_600_000))
PLACES = {
    "UTM": UTM,
    "UTM, 800 km wide": ("EPSG:32633", Affine(50_000, 0, 100_000, 0, -50_000, 6_600_000)),
    "degrees": ("EPSG:4326", Affine(0.001, 0, -70, 0, -0.001, -33)),
    "half the globe": ("EPSG:4326", Affine(10, 0, -80, 0, -13, 80)),
    "turned": ("EPSG:32633", Affine(8, 6, 500_000, 6, -8, 5_000_000)),
    "over the date line": ("EPSG:32660", Affine(1000, 0, 700_000, 0, -1000, 5_600_000)),
    "Web Mercator": ("EPSG:3857", Affine(10, 0, 800_000, 0, -10, 6_000_000)),
}
LABELS = blocks(0, 1, 2)


def tiff(file, pixels=LABELS, place=UTM, **profile):
    bands = pixels.reshape(-1, *pixels.shape[-2:])
    file.parent.mkdir(parents=True, exist_ok=True)
    profile |= dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(
        file, "w", "GTiff", dtype=bands.dtype, crs=place[0], transform=place[1], **profile
    ) as out:
        out.write(bands)
    return file


def degrees(place, x, y):
    return Transformer.from_crs(place[0], 4326, always_xy=True).transform(*(place[1] @ (x, y)))


def area_by_pyproj(place, mask):
    """Each pixel as a geodesic polygon, with enough points that its sides are those on the map."""
    side = np.linspace(0, 1, 200, endpoint=False)
    x, y = (
        np.concatenate([side, side * 0 + 1, 1 - side, side * 0]),
        np.concatenate([side * 0, side, side * 0 + 1, 1 - side]),
    )
    rows, columns = np.nonzero(mask)
    rings = zip(*degrees(place, columns[:, None] + x, rows[:, None] + y), strict=True)
    return sum(abs(Geod(ellps="WGS84").polygon_area_perimeter(*ring)[0]) for ring in rings)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_degrees_areas_and_exports_agree_with_pyproj_and_rasterio(tmp_path, place):
    store, _ = ingest(tiff(tmp_path / "a.tif", place=place, nodata=0), tmp_path)
    sql = """SELECT pixel_lon(s, 15.5, 1), pixel_lat(s, 1, 15.5), ground_area(s, mask)
        FROM annotations JOIN samples s USING (video_id) WHERE label = 'class_2'"""
    [(lon, lat, area)] = query(store, sql)
    expected_lon, expected_lat = degrees(place, 15.5, 1)
    assert (lon % 360, lat) == pytest.approx((expected_lon % 360, expected_lat), abs=1e-9)
    expected = area_by_pyproj(place, LABELS == 2)
    assert area == pytest.approx(expected, rel=1e-5)
    [sample] = store.sql("FROM samples").to_arrow_table().to_pylist()
    assert masks.ground_area(sample, LABELS == 2) == pytest.approx(area)
    assert sample["west"] <= masks.pixel_lon(sample, 15.5, 1) <= sample["east"]

    store.select(label="class_2").export(tmp_path / "out.parquet", "geoparquet")
    shapes = geopandas.read_parquet(tmp_path / "out.parquet").segmentize(0.01)
    assert Geod(ellps="WGS84").geometry_area_perimeter(shapes[0])[0] == pytest.approx(expected, rel=1e-4)

    assert store.select().export(tmp_path / "out", "geotiff").warnings == ()
    with rasterio.open(tmp_path / "out/a.tif") as back:
        assert (back.crs, back.transform, back.nodata) == (place[0], place[1], 0)
        assert np.array_equal(back.read(1), LABELS)


def test_satlas_tiles_and_rasters_are_placed_in_web_mercator(tmp_path):
    store, amounts = Store.create(tmp_path / "store"), blocks(0, 300, 65535, dtype=np.uint16)
    with store.write("trees") as writer:
        writer.add_sample("a", width=16, height=12, bounds=(7.5, 48.2, 7.6, 48.3))
        writer.add_annotations([{"label": "cover", "kind": "raster", "mask": amounts}], "a")
    store.select().export(tmp_path / "out", "geotiff")
    with rasterio.open(tmp_path / "out/a.tif") as back:
        assert Transformer.from_crs(back.crs, 4326, always_xy=True).transform_bounds(
            *back.bounds
        ) == pytest.approx((7.5, 48.2, 7.6, 48.3))
        assert np.array_equal(back.read(1), amounts)
    assert np.array_equal(ingest(tmp_path / "out", tmp_path)[0].select().frames()[0].raster("cover"), amounts)


@pytest.mark.parametrize(("nodata", "void"), [(-1, None), (None, -1)])
def test_a_negative_void_makes_no_row_and_comes_back(tmp_path, nodata, void):
    pixels = blocks(-1, 0, 255, dtype=np.int16)
    store, _ = ingest(tiff(tmp_path / "data/a.tif", pixels, nodata=nodata).parent, tmp_path, void=void)
    assert np.array_equal(class_map(store, "a"), pixels.astype(np.uint16))
    store.select().export(tmp_path / "out", "geotiff")
    with rasterio.open(tmp_path / "out/a.tif") as back:
        assert (back.nodata, back.read(1).tolist()) == (-1, pixels.tolist())
    assert np.array_equal(class_map(ingest(tmp_path / "out", tmp_path)[0], "a"), class_map(store, "a"))


def test_each_file_has_its_own_nodata(tmp_path):
    tiff(tmp_path / "data/a.tif", nodata=0), tiff(tmp_path / "data/b.tif", nodata=2)
    rows = query(ingest(tmp_path / "data", tmp_path)[0], "SELECT video_id, segment_id FROM annotations")
    assert rows == [("a", 1), ("a", 2), ("b", 0), ("b", 1)]


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        (LABELS.astype(np.float32) / 2, "value 0.5"),
        (LABELS.astype(np.float32) * -1e38, "a_nodata"),
        (np.stack([LABELS, LABELS * 2, LABELS]), "3 bands.*classes="),
        (np.stack([LABELS] * 5), "5 bands"),
        (blocks(-9, 1, dtype=np.int8), "void=-9"),
    ],
)
def test_what_is_no_label_raster_is_refused_by_name(tmp_path, pixels, words):
    with pytest.raises(DataError, match=rf"a\.tif: .*{words}"):
        ingest(tiff(tmp_path / "a.tif", pixels), tmp_path)


@pytest.mark.parametrize("images", [None, "data/images"])
def test_images_pair_by_the_ground_that_they_cover_and_keep_every_band(tmp_path, images):
    east = (UTM[0], UTM[1] @ Affine.translation(16, 0))
    scene = np.random.default_rng(0).integers(0, 60_000, (6, 12, 16), np.uint16)
    tiff(tmp_path / "data/labels/a.tif", nodata=0), tiff(tmp_path / "data/labels/b.tif", place=east, nodata=0)
    tiff(tmp_path / "data/images/a.tif", scene, east), tiff(tmp_path / "data/images/s2.tif", scene // 2)
    source = tmp_path / ("data/labels" if images else "data")
    store, said = ingest(source, tmp_path, images=images and tmp_path / images, classes=["void", "x", "y"])
    first, second = store.select().frames()
    assert np.array_equal(first.image(), np.moveaxis(scene // 2, 0, -1))
    assert np.array_equal(second.image(), np.moveaxis(scene, 0, -1))
    assert said == {}
