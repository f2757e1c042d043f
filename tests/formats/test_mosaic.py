import io
from functools import partial

import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import Transformer
from rasterio import Affine

from arrowseg import DataError, Store, UsageError
from arrowseg.io.images import cogs
from tests.builders import counts, run
from tests.formats.downloads import class_map, ingest, query
from tests.formats.test_geotiff import tiff
from tests.formats.tilings import CLASSES, UTM, VOID, add_tile, cut, land, mosaic, nearest_centres, stored
from tests.io.places import objects
from tests.resuming.stops import in_steps, interrupt

LAND = land(np.random.default_rng(0), 40, 56)
ONES = np.ones((8, 8), np.uint8)
LABELS = "SELECT label, label_id, color FROM labels ORDER BY 1"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "land.tif"


def tiles_of(folder, pixels, side, step=None, **profile):
    for x, y, own in cut(pixels, side, step):
        tiff(folder / f"{x}_{y}.tif", own, (UTM[0], UTM[1] @ Affine.translation(x, y)), **profile)
    return folder


def placed(tmp_path, **places):
    """A tile of water at each coordinate system and transform."""
    store = Store.create(tmp_path / "store")
    with store.write("land") as writer:
        for name, place in places.items():
            add_tile(writer, name, ONES, *place)
    return store


def add_mercator_tile(writer, x, y, zoom, pixels, digits=20):
    """By its bounds alone, as a Satlas tile is placed."""
    west, east = (np.array([x, x + 1]) / 2**zoom - 0.5) * 360
    north, south = np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * np.array([y, y + 1]) / 2**zoom))))
    writer.add_sample(
        name := f"{x}_{y}",
        width=len(pixels),
        height=len(pixels),
        bounds=[round(float(side), digits) for side in (west, south, east, north)],
    )
    writer.add_annotations([{"label": "water", "mask": pixels == 1}], name)


def mercator_tiles(tmp_path, *tiles, pixels=ONES):
    store = Store.create(tmp_path / "store")
    with store.write("land") as writer:
        for tile in tiles:
            add_mercator_tile(writer, *tile, pixels)
    return store


@pytest.mark.parametrize(
    ("dtype", "nodata", "step"),
    [("u1", None, 32), ("u1", 0, 24), ("u1", 255, 32), ("i2", -9999, 24)],
)
def test_a_raster_that_was_cut_into_tiles_comes_back_and_reads_as_they_did(
    tmp_path, out, dtype, nodata, step
):
    pixels = LAND.astype(dtype)
    pixels[10:30, 20:25] = nodata or 0
    classes = {"background": 0, "water & <ice>": 1, "forêt": 2, "crop": 3} if nodata is None else None
    store, _ = ingest(
        tiles_of(tmp_path / "tiles", pixels, 32, step, nodata=nodata), tmp_path, classes=classes
    )
    found, profile = mosaic(store.select(), out)
    assert found.dtype == dtype
    assert np.array_equal(found, pixels)
    assert (profile["crs"], profile["transform"], profile["nodata"]) == (*UTM, nodata)

    back, _ = ingest(out, tmp_path)
    whole, _ = ingest(tiff(tmp_path / "whole/land.tif", pixels, nodata=nodata), tmp_path, classes=classes)
    assert query(back, LABELS) == query(store, LABELS)
    assert np.array_equal(class_map(back, "land"), class_map(whole, "land"))
    assert np.array_equal(
        mosaic(back.select(label=query(back, LABELS)[-1][0]), tmp_path / "a.tif")[0],
        mosaic(store.select(label=query(back, LABELS)[-1][0]), tmp_path / "b.tif")[0],
    )


@pytest.mark.parametrize("big", [False, True], ids=["TIFF", "BigTIFF"])
def test_the_file_has_overviews_colours_and_the_layout_that_it_promises(tmp_path, out, monkeypatch, big):
    monkeypatch.setattr(cogs, "_CLASSIC_BYTES", 0 if big else 2**32)
    pixels = np.kron(LAND, np.ones((20, 20), np.uint8))[:601, :1101]
    store = stored(tmp_path, cut(pixels, 400))
    store.update_labels("land", [{"label": "forest", "color": "#010203"}])
    assert np.array_equal(mosaic(store.select(), out, workers=1)[0], pixels)
    data, spans = out.read_bytes(), []
    assert data[2] == (43 if big else 42)
    for level, step in ((1, 4), (0, 2), (None, 1)):
        with rasterio.open(out, **({} if level is None else {"overview_level": level})) as raster:
            assert np.array_equal(raster.read(1), pixels[::step, ::step])
            assert raster.colormap(1)[2] == (1, 2, 3, 255)
            for (row, column), _ in raster.block_windows(1):
                tags = (f"BLOCK_{what}_{column}_{row}" for what in ("OFFSET", "SIZE"))
                spans.append([int(raster.get_tag_item(tag, "TIFF", bidx=1)) for tag in tags])
    assert spans == sorted(spans)
    for at, size in spans:
        assert int.from_bytes(data[at - 4 : at], "little") == size
        assert data[at + size - 4 : at + size] == data[at + size : at + size + 4]
    assert b"<F>2</F><F>forest</F><F>1</F><F>2</F><F>3</F>" in data[: spans[0][0]]
    assert np.array_equal(Image.open(io.BytesIO(data)), pixels)


def test_of_equally_near_tiles_the_higher_wins_and_then_the_left(tmp_path, out):
    tiles = [(1, 1, ONES * 3), (1, 0, ONES * 2), (0, 1, ONES * 0), (0, 0, ONES)]
    pixels, _ = mosaic(stored(tmp_path, tiles).select(), out)
    assert pixels[3:6, 3:6].tolist() == [[1, 1, 2], [1, 1, 2], [0, 0, 3]]


def test_a_tile_with_no_chosen_row_is_background_and_wins_its_share(tmp_path, out):
    store = stored(tmp_path, [(0, 0, ONES), (4, 0, ONES * 2), (16, 0, ONES)])
    with store.write("other") as writer:
        add_tile(writer, "elsewhere", ONES * 2, "EPSG:4326", Affine.scale(1, -1))
    expected = [1] * 6 + [0] * 6 + [VOID] * 4 + [1] * 8
    for chosen in (store.select(label="water"), store.select("label LIKE 'w%'")):
        pixels, profile = mosaic(chosen, out)
        assert (pixels[0].tolist(), profile["nodata"]) == (expected, VOID)
    store.select(label="forest").update(status="rejected")
    assert mosaic(store.select(dataset="land"), out)[0][0].tolist() == expected
    assert mosaic(store.select(dataset="land"), out, void=9)[0][0].tolist() == [1] * 6 + [9] * 10 + [1] * 8
    with pytest.raises(UsageError, match="holds one dataset"):
        mosaic(store.select(), out)


def test_where_the_nearest_tile_is_void_or_unlabelled_another_shows(tmp_path, out):
    half = ONES * 2
    half[4:] = 0
    store = stored(tmp_path, [(0, 0, ONES), (4, 0, half)], void=VOID)
    with store.write("land", mode="append") as writer:
        writer.add_sample(
            "a", width=8, height=8, crs=UTM[0], transform=UTM[1] @ Affine.translation(1, 0), labelled=False
        )
    pixels, _ = mosaic(store.select(), out)
    assert pixels[[0, 7]].tolist() == [[1] * 6 + [2] * 6, [1] * 8 + [VOID] * 4]
    assert mosaic(store.select(label="water"), out)[0][[0, 7]].tolist() == [
        [1] * 6 + [0] * 6,
        [1] * 8 + [VOID] * 4,
    ]
    assert counts(store.select().export(tmp_path / "b.TIFF", "geotiff")) == {"unlabelled": 1}
    assert (tmp_path / "b.TIFF").read_bytes()[:2] == b"II"


def test_gaps_take_a_value_that_no_class_has(tmp_path, out):
    store = stored(tmp_path, [(0, 0, LAND[:8, :8] % 2), (10, 0, ONES)])
    store.update_labels("land", [{"label": "water", "label_id": 255}])
    pixels, profile = mosaic(store.select(), out)
    assert (set(pixels[:, 8:10].flat), profile["nodata"]) == ({65535}, 65535)
    assert np.array_equal(pixels[:, :8], LAND[:8, :8] % 2 * 255)
    back, _ = ingest(out, tmp_path)
    assert ("water", 255, None) in query(back, LABELS)
    assert np.array_equal(mosaic(back.select(), tmp_path / "again.tif")[0], pixels)


@pytest.mark.parametrize(
    ("highest", "x", "dtype", "nodata"),
    [(255, 8, "u1", None), (254, 9, "u1", 255), (255, 9, "u2", 65535), (65535, 9, "u4", 2**32 - 1)],
)
def test_rasters_make_a_mosaic_in_which_no_amount_is_nodata(tmp_path, out, highest, x, dtype, nodata):
    store, amounts = Store.create(tmp_path / "store"), np.eye(8, dtype=np.min_scalar_type(highest)) * highest
    with store.write("trees") as writer:
        for name, left in (("a", 0), ("b", x)):
            add_tile(writer, name, ONES, UTM[0], UTM[1] @ Affine.translation(left, 0))
            writer.add_annotations([{"label": "cover", "kind": "raster", "mask": amounts}], name)
    with pytest.raises(DataError, match=r"has masks, the raster 'cover'. Choose with kind="):
        mosaic(store.select(), out)
    pixels, profile = mosaic(store.select(label="cover"), out)
    assert (pixels.dtype, profile["nodata"]) == (dtype, nodata)
    assert np.array_equal(pixels, np.hstack([amounts, np.full((8, x - 8), nodata or 0), amounts]))
    back = ingest(out, tmp_path)[0].select().frames()[0].raster("cover")
    assert np.array_equal(back, np.where(pixels == nodata, 0, pixels))


def test_tiles_that_are_mirrored_turned_or_rounded_lie_on_the_grid(tmp_path, out):
    store, square = Store.create(tmp_path / "store"), LAND[:8, :12]
    with store.write("land") as writer:
        add_tile(writer, "south up", square[::-1], UTM[0], Affine(30, 0, 700_360, 0, 30, 6_599_760))
        add_tile(writer, "on its side", square.T, UTM[0], Affine(0, 30, 700_720, -30, 0, 6_600_000))
        add_tile(writer, "plain", square, *UTM)
        add_tile(writer, "rounded", square, UTM[0], Affine(30.0000001, 0, 701_080.01, 0, -30, 6_599_999.99))
    ids = dict(query(store, "SELECT label, label_id FROM labels"))
    pixels, profile = mosaic(store.select(), out)
    assert profile["transform"] == UTM[1]
    assert np.array_equal(pixels == ids["water"], np.tile(square, 4) == 1)


@pytest.mark.parametrize(
    "transform", [Affine(8, 6, 500_000, 6, -8, 5_000_000), Affine(30, 0, 1e5, 0, 30, 1e6)]
)
def test_a_grid_that_all_tiles_share_is_kept_however_it_lies(tmp_path, out, transform):
    pixels, profile = mosaic(stored(tmp_path, cut(LAND, 24, 20)[::-1], (UTM[0], transform)).select(), out)
    assert profile["transform"] == transform
    assert np.array_equal(pixels, LAND)


@pytest.mark.parametrize(
    ("crs", "change", "cause"),
    [
        ("EPSG:32634", Affine.translation(8, 0), "coordinate systems are EPSG:32633 and EPSG:32634"),
        (UTM[0], Affine.scale(2), "measure 30 x 30 and 60 x 60"),
        (UTM[0], Affine.translation(8.25, 0), "shifted by 0.25 of one across and 0 down"),
        (UTM[0], Affine.rotation(10), "turned"),
        (UTM[0], Affine.identity(), "the very same place"),
        (UTM[0], Affine.translation(2**21, 2**21), "span 2,097,160 x 2,097,160 pixels"),
    ],
)
def test_tiles_that_cannot_share_a_mosaic_are_named(tmp_path, out, crs, change, cause):
    fine = UTM[1] @ Affine.scale(0.01 if "span" in cause else 1)
    store = placed(tmp_path, a=(UTM[0], fine), b=(crs, fine @ change))
    with pytest.raises(DataError, match=f"'a' .* 'b' .*{cause}"):
        mosaic(store.select(), out)
    assert [file.name for file in tmp_path.iterdir()] == ["store"]


def test_samples_with_no_place_and_empty_selections_are_errors(tmp_path, out):
    store = placed(tmp_path, a=UTM)
    with store.write("land", mode="append") as writer:
        writer.add_sample("photo", width=8, height=8)
    with pytest.raises(DataError, match=r"no georeference for 'photo'. .*west IS NOT NULL"):
        mosaic(store.select(), out)
    assert mosaic(store.select("west IS NOT NULL"), out)[0].all()
    with pytest.raises(DataError, match="no labelled sample"):
        mosaic(store.select("width = 1"), out)


def test_several_labelled_frames_are_an_error_until_one_is_chosen(tmp_path, out):
    store = Store.create(tmp_path / "store")
    with store.write("land") as writer:
        writer.add_sample("a", width=8, height=8, frame_count=3, crs=UTM[0], transform=UTM[1])
        writer.add_annotations([{"label": "water", "mask": np.eye(8)}], "a", frame=0)
        writer.add_annotations([{"label": "crop", "mask": ONES}], "a", frame=1)
    for chosen in (store.select(), store.select(label="water"), store.select("area < 20")):
        with pytest.raises(DataError, match=r"'a' has labels on 2 frames.* start_frame = 1"):
            mosaic(chosen, out)
    assert np.array_equal(mosaic(store.select("start_frame = 0"), out)[0] > 0, np.eye(8))


def test_web_mercator_tiles_join_across_the_date_line(tmp_path, out):
    store = mercator_tiles(tmp_path, (0, 3000, 13), (8191, 3000, 13), (8190, 3001, 13))
    pixels, profile = mosaic(store.select(), out)
    assert np.array_equal(pixels != VOID, np.kron([[0, 1, 1], [1, 0, 0]], ONES))
    x, y = profile["transform"] @ (0, 0)
    assert Transformer.from_crs(3857, 4326, always_xy=True).transform(x, y)[0] == pytest.approx(
        180 - 720 / 8192
    )
    with store.write("land", mode="append") as writer:
        add_mercator_tile(writer, 5, 1500, 12, ONES)
    with pytest.raises(DataError, match=r"'0_3000' and '5_1500' are not on one grid.* zoom"):
        mosaic(store.select(), out)


def test_bounds_that_were_rounded_still_make_one_grid(tmp_path, out):
    store = Store.create(tmp_path / "store")
    with store.write("land") as writer:
        for x in range(4000, 4060):
            add_mercator_tile(writer, x, 3000, 13, ONES, digits=4)
    pixels, profile = mosaic(store.select(), out)
    assert np.array_equal(pixels, np.tile(ONES, 60))
    assert profile["transform"].a == pytest.approx(2 * np.pi * 6378137 / 8192 / 8, rel=1e-4)


def test_tiles_far_apart_make_a_sparse_file(tmp_path, out):
    store = mercator_tiles(tmp_path, (4000, 3000, 13), (4400, 3300, 13), pixels=np.ones((512, 512)))
    store.select().export(out, "geotiff")
    assert out.stat().st_size < 2e6
    with rasterio.open(out) as raster:
        assert raster.shape == (301 * 512, 401 * 512)
        corner = raster.read(1, window=((300 * 512 - 1, 300 * 512 + 1), (400 * 512 - 1, 400 * 512 + 1)))
        assert corner.tolist() == [[VOID, VOID], [VOID, 1]]


def test_masks_of_void_stay_void_when_a_class_is_chosen(tmp_path, out):
    store, _ = ingest(tiff(tmp_path / "a.tif", LAND[:16, :16]), tmp_path, classes=["background", *CLASSES])
    store.select(label="crop").relabel("unknown")
    report = store.select(label="water").export(tmp_path / "folder", "geotiff")
    assert report.annotations == 1
    expected = np.array([0, 1, 0, VOID])[LAND[:16, :16]]
    assert VOID in expected
    assert np.array_equal(mosaic(store.select(label="water"), out)[0], expected)
    with rasterio.open(tmp_path / "folder/a.tif") as raster:
        assert np.array_equal(raster.read(1), expected)


def test_mosaics_that_name_a_value_differently_or_have_a_damaged_legend_are_refused(tmp_path):
    store, folder = stored(tmp_path, [(0, 0, ONES)]), tmp_path / "maps"
    mosaic(store.select(), folder / "a.tif")
    store = stored(tmp_path, [(0, 0, ONES * 3)])
    store.update_labels("land", [{"label": "crop", "label_id": 1}])
    mosaic(store.select(), file := folder / "b.tif")
    with pytest.raises(DataError, match=r"b.tif.* names the value 1 'crop', and another file's 'water'"):
        ingest(folder, tmp_path)
    assert query(ingest(folder, tmp_path, classes={"pond": 1})[0], LABELS) == [("pond", 1, None)]
    file.write_bytes(file.read_bytes().replace(b"classes", b"glasses"))
    with pytest.raises(DataError, match=r"b.tif.* ARROWSEG_CLASSES is damaged"):
        ingest(file, tmp_path)


def test_a_mosaic_that_was_stopped_goes_on(tmp_path, out):
    store = stored(tmp_path, cut(LAND, 16))
    interrupt(export := partial(store.select().export, out, "geotiff"), 3)
    assert not out.exists()
    export(**in_steps())
    with rasterio.open(out) as raster:
        assert np.array_equal(raster.read(1), LAND)


def test_the_command_line_makes_the_mosaic_that_a_bucket_gets(tmp_path, out, bucket):
    store = stored(tmp_path, tiles := cut(LAND, 24, 20))
    assert run("export", tmp_path / "store0", out, "--format", "geotiff").exit_code == 0
    store.select().export(f"{bucket}/land.tif", "geotiff", workers=2)
    assert objects(f"{bucket}/") == {"land.tif": out.read_bytes()}
    assert np.array_equal(Image.open(io.BytesIO(out.read_bytes())), nearest_centres(tiles))
