"""Features give rasterio's pixels, wherever they and the samples lie."""

import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

from arrowseg import DataError, Store
from tests.formats.vector.maps import (
    PIXEL,
    SIDE,
    UTM,
    X0,
    Y0,
    Tile,
    assert_same,
    boxes,
    counts,
    grid,
    labelled,
    layer,
    load,
    on_map,
    rasterios,
    save,
    store_of,
    stored,
    write_geojson,
)

POLYGONS = [
    "POLYGON ((3.2 4.1, 50.3 9.9, 44.4 55.2, 8.1 40.7, 3.2 4.1), "
    "(20.2 20.1, 40.3 22.9, 30.6 39.3, 20.2 20.1))",
    "MULTIPOLYGON (((1.1 50.2, 9.3 50.4, 5.2 62.1, 1.1 50.2)), ((55.3 2.2, 70.1 3.3, 60.2 12.4, 55.3 2.2)))",
    # A bow-tie.
    "POLYGON ((10.3 10.2, 25.1 25.4, 25.2 10.1, 10.4 25.3, 10.3 10.2))",
]
OTHERS = [
    "LINESTRING (-5.5 3.3, 40.2 20.7, 12.6 60.1)",
    "MULTILINESTRING ((1.2 1.3, 9.4 2.6), (33.3 60.1, 35.7 30.2))",
    "POINT (33.4 2.7)",
    "MULTIPOINT (1.5 40.5, 2.5 40.5, 60.2 60.3)",
    "GEOMETRYCOLLECTION (POINT (3.3 3.3), MULTIPOLYGON (((1.1 1.2, 9.3 1.4, 5.2 9.1, 1.1 1.2)), "
    "((2.1 2.2, 19.3 2.4, 5.2 19.1, 2.1 2.2))), LINESTRING (40.4 40.4, 50.5 44.4))",
]


def ingested(folder, frame, tiles, suffix=".parquet"):
    store, file = store_of(folder, tiles), save(frame, folder / f"fields{suffix}")
    return store, store.ingest(file, like="tiles")


def around(lon, lat, crs, pixel=100):
    """Four tiles that meet at a place."""
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    return grid(crs=crs, x0=x - SIDE * pixel, y0=y + SIDE * pixel, pixel=pixel)


def by_centres(shapes, tiles):
    """The pixels whose centres lie in shapes that are in degrees, at any of their longitudes."""
    found = {}
    for name, tile in tiles.items():
        x, y = tile.transform @ np.meshgrid(np.arange(tile.width) + 0.5, np.arange(tile.height) + 0.5)
        lon, lat = pyproj.Transformer.from_crs(tile.crs, 4326, always_xy=True).transform(x, y)
        for id_, shape in enumerate(shapes):
            pixels = np.any([shapely.contains_xy(shape, lon + turn, lat) for turn in (-360, 0, 360)], axis=0)
            if pixels.any():
                found[name, id_] = pixels
    return found


@pytest.mark.parametrize(
    ("suffix", "crs"),
    [(".geojson", 4326), (".gpkg", 3035), (".shp", 3857), (".parquet", 4807), (".gpkg", UTM)],
)
def test_every_kind_of_geometry_in_every_format_and_another_system(tmp_path, suffix, crs):
    shapes = POLYGONS if suffix == ".shp" else POLYGONS + OTHERS
    store, report = ingested(tmp_path, layer(map(on_map, shapes)).to_crs(crs), grid(), suffix)
    assert_same(stored(store), rasterios(load(tmp_path / f"fields{suffix}"), grid()))
    assert not report.warnings
    assert store.validate().ok


def test_tiles_of_other_zones_sizes_and_slants_each_get_their_own_pixels(tmp_path):
    lon, lat = 15.004, 54.145
    tiles = {
        "turned": Tile(UTM, Affine.translation(X0, Y0) @ Affine.rotation(-25) @ Affine.scale(9, -13), 50, 40),
        "south-up": Tile(UTM, Affine(7, 0, X0, 0, 7, Y0 - 500), 70, 60),
        "next zone": around(lon, lat, "EPSG:32632", 10)["0_0"],
        "degrees": around(lon, lat, "EPSG:4326", 1e-4)["1_1"],
        "other datum": around(lon, lat, "EPSG:31469", 10)["1_0"],
    }
    frame = layer(map(on_map, POLYGONS + OTHERS)).to_crs(4326)
    store, _ = ingested(tmp_path, frame, tiles)
    assert_same(stored(store), rasterios(frame, tiles))
    assert {name for name, _ in stored(store)} == tiles.keys()


@pytest.mark.parametrize("slant", [0, 90, 30])
@pytest.mark.parametrize("crs", [UTM, 3857])
def test_vertices_on_the_centres_and_corners_of_pixels_fall_as_in_rasterio(tmp_path, slant, crs):
    transform = Affine.translation(X0 + 0.1, Y0) @ Affine.rotation(slant) @ Affine.scale(0.3, -0.3)
    rng, tiles = np.random.default_rng(slant), {"a": Tile(UTM, transform)}
    corners = [np.column_stack(transform @ (rng.integers(0, 16, (2, 5)) * 1.5)) for _ in range(60)]
    frame = layer([*map(shapely.Polygon, corners[:40]), *map(shapely.LineString, corners[40:])]).to_crs(crs)
    assert_same(stored(ingested(tmp_path, frame, tiles)[0]), rasterios(frame, tiles))


def test_a_tile_that_has_only_bounds_lies_in_web_mercator(tmp_path):
    store, bounds = Store.create(tmp_path / "store"), (14.99, 54.14, 15.02, 54.15)
    with store.write("tiles") as writer:
        writer.add_sample("a", width=64, height=48, bounds=bounds)
    frame = layer(map(on_map, POLYGONS + OTHERS))
    store.ingest(save(frame, tmp_path / "fields.parquet"), like="tiles")
    x0, y0, x1, y1 = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform_bounds(*bounds)
    tile = Tile("EPSG:3857", Affine((x1 - x0) / 64, 0, x0, 0, (y0 - y1) / 48, y1), 64, 48)
    assert_same(stored(store), rasterios(frame, {"a": tile}))


def test_heights_measures_and_open_rings_change_nothing(tmp_path):
    import pyogrio.raw

    flat = on_map(POLYGONS[0])
    wkt = shapely.force_3d(flat, 7).wkt.replace(" Z ", " ZM ").replace(" 7,", " 7 1,").replace(" 7)", " 7 1)")
    store, file = store_of(tmp_path, grid()), tmp_path / "fields.gpkg"
    wkb = np.array([shapely.to_wkb(shapely.from_wkt(wkt), flavor="iso")], object)
    pyogrio.raw.write(file, wkb, [], [], geometry_type="Unknown", crs=UTM)
    store.ingest(file, like="tiles")
    assert_same(stored(store), rasterios(layer([flat]).set_axis([1]), grid()))

    rings = [ring[:-1] for ring in flat.__geo_interface__["coordinates"]]
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    store.ingest(
        write_geojson(tmp_path / "open.json", [{"type": "Polygon", "coordinates": rings}], crs=crs),
        like="tiles",
    )
    assert_same(stored(store, "open"), rasterios(layer([flat]), grid()))


def test_curves_are_drawn_as_gdal_straightens_them(tmp_path):
    import pyogrio.raw

    arc = shapely.get_coordinates(on_map("LINESTRING (10 30, 50 30, 10 30)")).astype("<f8")
    wkb = b"\1\x0a\0\0\0\1\0\0\0" + b"\1\x08\0\0\0\3\0\0\0" + arc.tobytes()
    store, file = store_of(tmp_path, grid()), tmp_path / "fields.gpkg"
    pyogrio.raw.write(file, np.array([wkb], object), [], [], geometry_type="Unknown", crs=UTM)
    store.ingest(file, like="tiles")
    assert sum(map(np.sum, stored(store).values())) == pytest.approx(np.pi * 20**2, rel=0.01)


def test_a_feature_with_no_pixel_is_counted_and_has_no_row(tmp_path):
    shapes = [shapely.box(1, 1, 5, 5), shapely.box(7.6, 7.6, 8.4, 8.4), shapely.box(900, 0, 910, 10)]
    frame = layer([*map(on_map, shapes), None, shapely.Polygon(), shapely.Point()])
    store, report = ingested(tmp_path, frame, grid(2, 1), ".gpkg")
    assert list(stored(store)) == [("0_0", 1)]
    assert counts(report) == {"empty_shapes": 5}
    assert report.warnings[0].examples[0] == "feature 2"


def test_samples_that_meet_the_extent_are_labelled_and_those_that_only_touch_it_are_not(tmp_path):
    store, report = ingested(tmp_path, boxes((0, 0, 5, 5), (90, 28, 96, 32)), grid(4, 2))
    assert labelled(store) == {"0_0", "1_0", "2_0"}
    assert counts(report) == {"no_annotations": 5}


def test_a_thin_extent_labels_the_samples_that_it_crosses(tmp_path):
    store, _ = ingested(tmp_path, layer(map(on_map, ["POINT (3 3)", "POINT (90 3)"])), grid(4, 2))
    assert labelled(store) == {"0_0", "1_0", "2_0"}


def test_an_intricate_feature_over_many_tiles_gives_each_only_the_points_near_it(tmp_path, monkeypatch):
    from arrowseg.formats.vector import samples

    angles = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    ring = 96 + (70 + 22 * np.sin(angles * 31))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    shapes = [shapely.Polygon(ring, [96 + (ring - 96) / 3]), shapely.LineString(ring)]
    frame, tiles, sizes, draw = layer(map(on_map, shapes)), grid(6, 6), [], samples.draw_features
    monkeypatch.setattr(samples, "draw_features", lambda *own: sizes.append(len(own[0]) // 16) or draw(*own))
    assert_same(stored(ingested(tmp_path, frame, tiles)[0]), rasterios(frame, tiles))
    assert sum(sizes) < 2 * 3 * len(ring)


WEST, EAST = shapely.box(179.981, -17.013, 180, -16.991), shapely.box(-180, -17.013, -179.986, -16.991)
ACROSS = [(179.981, -17.013), (180.014, -17.013), (180.014, -16.991), (179.981, -16.991)]
HOLE = [(180.002, -17.006), (180.009, -17.006), (180.009, -16.997), (180.002, -16.997)]


def wrapped(ring):
    return [((lon + 180) % 360 - 180, lat) for lon, lat in ring]


@pytest.mark.parametrize("crs", ["EPSG:32760", "EPSG:32701", "EPSG:3832", "EPSG:3857", "EPSG:4326"])
def test_features_across_the_antimeridian_whether_split_or_not(tmp_path, crs):
    tiles = around(180, -17, crs, 1e-3 if crs == "EPSG:4326" else 100)
    tiles["other side"] = around(-179.99, -17, crs, 1e-3 if crs == "EPSG:4326" else 100)["0_0"]
    tiles["far"] = around(15, -17, "EPSG:32733")["0_0"]
    whole = shapely.Polygon(ACROSS, [HOLE])
    east = shapely.Polygon(EAST.exterior, [wrapped(HOLE)])
    shapes = [shapely.MultiPolygon([WEST, east]), whole, shapely.Polygon(wrapped(ACROSS), [wrapped(HOLE)])]
    store, _ = ingested(tmp_path, layer(shapes, 4326), tiles)
    assert_same(stored(store), by_centres([whole] * 3, tiles))
    assert labelled(store) == tiles.keys() - {"far"}


def test_a_projected_feature_across_the_antimeridian_reaches_tiles_in_degrees(tmp_path):
    tiles = {
        "west": around(179.99, -17, "EPSG:4326", 1e-3)["0_0"],
        "east": around(-180, -17, "EPSG:4326", 1e-3)["1_1"],
    }
    store, _ = ingested(tmp_path, layer([shapely.Polygon(ACROSS)], 4326).to_crs(32760), tiles)
    assert_same(stored(store), by_centres([shapely.Polygon(ACROSS)], tiles))


@pytest.mark.parametrize(
    "crs", [UTM, "EPSG:3035", "EPSG:3857", "+proj=ortho +lat_0=10 +lon_0=-10 +datum=WGS84"]
)
def test_features_that_reach_beyond_a_projections_domain_cover_what_they_do_on_the_globe(tmp_path, crs):
    lake = shapely.box(14.983, 53.991, 15.021, 54.012).segmentize(1e-3)
    shapes = [
        shapely.Polygon(shapely.box(-180, -90, 180, 90).exterior, [lake.exterior]),
        shapely.box(-179, -80, 179, 80),
        shapely.box(-120, -60, 15.0071, 89),
        # Around the far side of the Earth, and around the places that UTM sends to infinity.
        shapely.box(-170, -60, -150, 60),
        shapely.box(95, -10, 115, 10),
        shapely.box(-180, -90, 180, -60),
    ]
    tiles = around(15, 54, crs)
    store, report = ingested(tmp_path, layer(shapes, 4326), tiles)
    assert_same(stored(store), by_centres(shapes, tiles))
    assert counts(report) == {"empty_shapes": 3}


@pytest.mark.parametrize("own", [4326, 3031])
def test_rings_around_a_pole_hold_it(tmp_path, own):
    tiles = around(0, -90, "EPSG:3031", 1000) | {
        "degrees": Tile("EPSG:4326", Affine(11.25, 0, -180, 0, -0.013, -89.57))
    }
    outer, inner = (
        [(lon + start, lat) for lon in range(360)] for start, lat in ((-180, -89.8), (-70, -89.93))
    )
    frame = layer([shapely.Polygon(wrapped(outer), [wrapped(inner)]), shapely.Polygon(outer)], 4326).to_crs(
        own
    )
    expected = by_centres([shapely.box(-180, -89.93, 180, -89.8), shapely.box(-180, -90, 180, -89.8)], tiles)
    assert_same(stored(ingested(tmp_path, frame, tiles)[0]), expected)


def test_the_corners_of_a_map_of_the_world_stay_empty(tmp_path):
    tiles = {"world": Tile("ESRI:54009", Affine(3e5, 0, -1.92e7, 0, -3e5, 9.6e6), 128, 64)}
    frame = layer([shapely.box(150, 40, 180, 70), shapely.box(-180, -70, -140, -30)], 4326)
    assert_same(stored(ingested(tmp_path, frame, tiles)[0]), rasterios(frame, tiles))


def test_a_long_edge_is_straight_in_the_samples_system_as_in_rasterio(tmp_path):
    frame, tiles = layer([shapely.box(10, 50, 20, 54)], 4326), around(15, 54.09, UTM, PIXEL * 10)
    assert_same(stored(ingested(tmp_path, frame, tiles)[0]), rasterios(frame, tiles))


@pytest.mark.parametrize(
    ("shape", "crs", "message"),
    [
        (shapely.box(54.14, 15, 54.15, 15.01), 4326, r"covers no sample.*\(54.14, 15\).*x and y are swapped"),
        (shapely.box(2, 48, 2.1, 48.1), 4326, r"covers no sample.*and the samples from \(15.0"),
        (on_map(POLYGONS[0]), 4326, r"feature 0 has the point \(500032, 5999959\).*-a_srs"),
        (on_map(POLYGONS[0]), None, "no coordinate system.*set_crs"),
        (shapely.Point(np.inf, 1), UTM, "feature 0 has a coordinate that is no number"),
        (None, UTM, "no feature with a geometry"),
        (on_map(POLYGONS[0]), 'LOCAL_CS["site",UNIT["metre",1]]', "nothing leads from 'site'"),
    ],
)
def test_a_layer_that_cannot_be_placed_is_an_error_with_the_mend(tmp_path, shape, crs, message):
    with pytest.raises(DataError, match=f"fields.parquet: .*{message}"):
        ingested(tmp_path, layer([shape], crs), grid())


def test_samples_with_no_place_are_not_labelled_and_some_must_have_one(tmp_path):
    store, file = store_of(tmp_path, grid(1, 1)), save(boxes((1, 1, 5, 5)), tmp_path / "fields.parquet")
    for name in ("tiles", "photos"):
        with store.write(name, mode="append") as writer:
            writer.add_sample("photo", width=8, height=8)
    assert counts(store.ingest(file, like="tiles")) == {"no_georeference": 1}
    assert labelled(store) == {"0_0"}
    with pytest.raises(DataError, match=r"fields\.parquet: none of the samples has a place"):
        store.ingest(file, like="photos", name="other")
