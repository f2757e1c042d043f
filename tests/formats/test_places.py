"""Predictions on their truth's ground, and rasters of the world and of the poles."""

import geopandas
import numpy as np
import pytest
import shapely
from pyproj import CRS, Transformer
from rasterio import Affine

from arrowseg import DataError, masks
from tests.formats.downloads import HEIGHT, WIDTH, ingest, query, save
from tests.formats.test_geotiff import PLACES, UTM, tiff

TRUTH = np.random.default_rng(1).integers(1, 4, (HEIGHT, WIDTH), np.uint8)
STEPS = {
    "south up": (np.flipud, Affine(1, 0, 0, 0, -1, HEIGHT)),
    "mirrored": (np.fliplr, Affine(-1, 0, WIDTH, 0, 1, 0)),
    "upside down": (lambda pixels: np.rot90(pixels, 2), Affine(-1, 0, WIDTH, 0, -1, HEIGHT)),
    "transposed": (np.transpose, Affine(0, 1, 0, 1, 0, 0)),
    "a quarter left": (np.rot90, Affine(0, -1, WIDTH, 1, 0, 0)),
    "a quarter right": (lambda pixels: np.rot90(pixels, -1), Affine(0, 1, 0, -1, 0, HEIGHT)),
    "rounded": (np.asarray, Affine.translation(0.01, -0.2)),
}


def rows(store, dataset):
    sql = f"SELECT label, mask, area, x0, y0, x1, y1 FROM annotations WHERE dataset = '{dataset}' ORDER BY 1"
    return query(store, sql)


@pytest.mark.parametrize(
    "place", [UTM, PLACES["turned"], PLACES["Web Mercator"]], ids=["UTM", "turned", "web"]
)
@pytest.mark.parametrize(("turn", "step"), STEPS.values(), ids=STEPS)
def test_a_prediction_on_a_turned_grid_lies_on_its_ground(tmp_path, place, turn, step):
    store, _ = ingest(tiff(tmp_path / "truth/a.tif", TRUTH, place).parent, tmp_path)
    store.ingest(
        tiff(tmp_path / "model/a.tif", turn(TRUTH), (place[0], place[1] @ step)).parent, like="truth"
    )
    assert rows(store, "model") == rows(store, "truth")


@pytest.mark.parametrize(("turn", "step"), STEPS.values(), ids=STEPS)
def test_labels_keep_their_ground_when_they_are_laid_on_a_scene(tmp_path, turn, step):
    tiff(tmp_path / "in/labels/a.tif", TRUTH)
    tiff(tmp_path / "in/images/b.tif", turn(TRUTH), (UTM[0], UTM[1] @ step))
    store, _ = ingest(tmp_path / "in", tmp_path)
    frame = store.select().frames()[0]
    assert np.array_equal(frame.image(), frame.label_map(by="label_id"))
    [sample] = store.sql("FROM samples").to_arrow_table().to_pylist()
    expected = Transformer.from_crs(UTM[0], 4326, always_xy=True).transform(*(UTM[1] @ step @ (3, 5)))
    assert (masks.pixel_lon(sample, 3, 5), masks.pixel_lat(sample, 5, 3)) == pytest.approx(expected, abs=1e-4)


def test_boxes_and_rasters_of_any_source_are_turned_too(tmp_path):
    turn, step = STEPS["a quarter left"]
    other, _ = ingest(tiff(tmp_path / "x/a.tif", turn(TRUTH), (UTM[0], UTM[1] @ step)).parent, tmp_path)
    with other.write("model", like="x") as writer:
        raster = {"label": "cover", "kind": "raster", "mask": np.ascontiguousarray(turn(TRUTH))}
        writer.add_annotations([{"label": "mast", "kind": "box", "box": (1, 2, 4.5, 7)}, raster], "a")
    other.select(dataset="model").export(tmp_path / "tables", "parquet")
    store, _ = ingest(tiff(tmp_path / "truth/a.tif", TRUTH).parent, tmp_path)
    store.ingest(tmp_path / "tables", like="truth")
    (x1, y0), (x0, y1) = step @ (1, 2), step @ (4.5, 7)
    assert query(store, "SELECT x0, y0, x1, y1 FROM annotations WHERE kind = 'box'") == [(x0, y0, x1, y1)]
    assert np.array_equal(store.select(dataset="model").frames()[0].raster("cover"), TRUTH)


ELSEWHERE = {
    "40 km away": (UTM[0], Affine.translation(40_000, 0) @ UTM[1]),
    "a pixel away": (UTM[0], UTM[1] @ Affine.translation(0, 1)),
    "larger pixels": (UTM[0], UTM[1] @ Affine.scale(2)),
    "the next zone": ("EPSG:32634", UTM[1]),
}


@pytest.mark.parametrize("place", ELSEWHERE.values(), ids=ELSEWHERE)
def test_a_prediction_of_other_ground_is_refused(tmp_path, place):
    store, _ = ingest(tiff(tmp_path / "truth/a.tif", TRUTH).parent, tmp_path)
    with pytest.raises(DataError, match=r"model: the sample 'a' lies from .* but from \(700000, 6600000\)"):
        store.ingest(tiff(tmp_path / "model/a.tif", TRUTH, place).parent, like="truth")
    store.ingest(tmp_path / "model")
    with pytest.raises(DataError, match=r"'a' lies .* in the predictions"):
        store.evaluate("model", "truth")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("form", ["ESRI's words", "no place", "png"])
def test_a_prediction_may_spell_its_system_otherwise_or_have_none(tmp_path, form):
    store, _ = ingest(tiff(tmp_path / "truth/a.tif", TRUTH).parent, tmp_path)
    if form == "png":
        save(tmp_path / "model/a.png", TRUTH)
    else:
        crs = CRS("+proj=tmerc +lon_0=15 +k=0.9996 +x_0=500000 +ellps=GRS80").to_wkt("WKT1_ESRI")
        tiff(tmp_path / "model/a.tif", TRUTH, (None, None) if form == "no place" else (crs, UTM[1]))
    store.ingest(tmp_path / "model", like="truth")
    assert store.evaluate("model", "truth").summary["mIoU"] == 1


ICE = Affine(1e5, 0, -8e5, 0, -1e5, 6e5)
SEAMS = {
    "0 to 360": ("EPSG:4326", Affine(22.5, 0, 0, 0, -15, 90)),
    "0 to 360, rounded": ("EPSG:4326", Affine(22.50000000001, 0, 0, 0, -15, 90)),
    "half a pixel over": ("EPSG:4326", Affine(22.5, 0, -191.25, 0, -16, 96)),
    "the world, rounded": ("EPSG:4269", Affine(22.50000000001, 0, -180, 0, -15, 90)),
    "over Greenwich from 350": ("EPSG:4326", Affine(1, 0, 350, 0, -1, 50)),
    "equal areas": ("EPSG:6933", Affine(2170941.3056, 0, -17367530.445, 0, -1.2e6, 7.2e6)),
    "over the date line": PLACES["over the date line"],
    "Web Mercator over it": ("EPSG:3857", Affine(1e4, 0, 2e7, 0, -1e4, 0)),
    "pole on a corner": ("EPSG:3031", ICE),
    "pole on an edge": ("EPSG:3031", ICE @ Affine.translation(0.5, 0)),
    "pole in a pixel": ("EPSG:3413", ICE @ Affine.translation(0.3, 0.4)),
}
RINGS = np.uint8(np.maximum(*np.abs(np.mgrid[-5.5:6, -7.5:8])) // 2 + 1)


@pytest.mark.parametrize("pixels", [TRUTH, RINGS], ids=["noise", "rings"])
@pytest.mark.parametrize("place", SEAMS.values(), ids=SEAMS)
def test_shapes_at_a_seam_are_valid_and_hold_just_their_pixels(tmp_path, place, pixels):
    store, said = ingest(tiff(tmp_path / "a.tif", pixels, place), tmp_path)
    assert "no_georeference" not in said
    store.select().export(tmp_path / "out.parquet", "geoparquet")
    features = geopandas.read_parquet(tmp_path / "out.parquet")
    assert features.is_valid.all()
    assert set(features.geom_type) == {"MultiPolygon"}
    assert (np.abs(features.total_bounds) <= (180, 90, 180, 90)).all()
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    to_degrees = Transformer.from_crs(place[0], 4326, always_xy=True).transform
    for right, down in [(0.47, 0.53), (0.1, 0.85), (0.9, 0.45)]:
        lon, lat = to_degrees(*(place[1] @ (x + right, y + down)))
        is_real = np.abs(lat) < 90
        for value, shape in zip(features.segment_id, features.geometry, strict=True):
            inside = shapely.contains_xy(shape, (lon + 180) % 360 - 180, lat)
            assert np.array_equal(inside[is_real], (pixels == value)[is_real])


@pytest.mark.parametrize("name", ["0 to 360", "0 to 360, rounded", "half a pixel over", "the world, rounded"])
def test_a_world_raster_keeps_its_own_longitudes(tmp_path, name):
    store, _ = ingest(tiff(tmp_path / "a.tif", TRUTH, SEAMS[name]), tmp_path)
    [edges] = query(store, "SELECT pixel_lon(s, 0, 6), pixel_lon(s, 16, 6) FROM samples s")
    assert edges == pytest.approx((SEAMS[name][1].c, SEAMS[name][1].c + 360))
    assert all(len(store.select(bbox=(lon, 0, lon + 1, 1)).frames()) == 1 for lon in (-179, -1, 178))


def test_a_map_of_the_world_has_a_place_though_its_corners_have_none(tmp_path):
    pixels = np.full((HEIGHT, WIDTH), 2, np.uint8)
    pixels[5:7, 7:9] = 1
    place = ("ESRI:54009", Affine(2255012, 0, -18040096, 0, -1503341, 9020048))
    store, _ = ingest(tiff(tmp_path / "a.tif", pixels, place), tmp_path)
    assert query(store, "SELECT west, south, east, north FROM samples") == [(-180, -90, 180, 90)]
    sql = "SELECT ground_area(s, mask) FROM annotations JOIN samples s USING (video_id) WHERE segment_id = 1"
    assert query(store, sql)[0][0] == pytest.approx(4 * 2255012 * 1503341, rel=0.01)
    with pytest.raises(DataError, match=r"'a' has a shape that reaches off the Earth"):
        store.select().export(tmp_path / "out.parquet", "geoparquet")
