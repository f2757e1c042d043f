"""NAIP on its tile at zoom 13. Satlas gives the tile (16 C + x, 16 R + y) the pixels from (512 x, 512 y)."""

import shutil
from datetime import date

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError
from arrowseg.io.images.placed import PlacedImage
from tests.formats.downloads import ingest, query, save
from tests.formats.satlas.test_raw import NEW, OLD, captures_of_frames, download, points

EARLY, WEST, EAST = "m_1_sw_11_1_20180601", "m_1_sw_11_060_20210805", "m_1_se_11_060_20210805"
PIXELS = np.random.default_rng(0).integers(1, 256, (5, 16, 16, 3), np.uint8).repeat(32, 1).repeat(32, 2)
COVER = np.random.default_rng(1).integers(1, 3, (16, 16), np.uint8).repeat(32, 0).repeat(32, 1)
HALF = np.where(np.arange(512)[:, None] < 200, PIXELS[2], 0)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    events = {"plane": {"metadata": {"ImageName": WEST}, "airplane": points((1030, 520))}}
    root = download(tmp_path_factory.mktemp("naip") / "data", **events)
    tiles = {
        f"{EARLY}/tci/175_335": PIXELS[0],
        f"{EARLY}/tci/176_335": PIXELS[0],
        f"{WEST}/tci/161_321": PIXELS[1],
        f"{WEST}/ir/161_321": PIXELS[1, ..., 0],
        f"{WEST}/tci/162_321": HALF,
        f"{EAST}/tci/162_321": PIXELS[3],
        f"{EAST}/tci/162_322": PIXELS[4],
    }
    for name, pixels in tiles.items():
        save(root / f"naip/{name}.png", pixels)
    save(root / "static/10_20/land_cover.png", COVER)
    save(root / "static/10_20/water.png", COVER)
    return root


@pytest.fixture(scope="module")
def store(root):
    return ingest(root, root.parent, workers=1)[0]


def expected(*, west_first):
    """The capture of 2021, from (0, 0) to (2048, 2048)."""
    image = np.zeros((2048, 2048, 3), np.uint8)
    image[512:1024, 512:1024], image[1024:1536, 1024:1536] = PIXELS[1], PIXELS[4]
    image[512:1024, 1024:1536] = np.where(HALF, HALF, PIXELS[3]) if west_first else PIXELS[3]
    return image


def test_the_scenes_of_a_day_are_a_capture_among_sentinel_s(store):
    sql = "SELECT DISTINCT frame, capture FROM assets WHERE dataset = '{}' ORDER BY 1"
    assert query(store, sql.format("static")) == list(enumerate([EARLY, OLD, EAST, NEW]))
    assert query(store, sql.format("flood")) == list(enumerate([OLD, NEW]))
    frame = store.select(dataset="static").frames()[0]
    assert (frame.frame, frame.dates[2]) == (3, date(2021, 8, 5))
    assert np.array_equal(frame.crop(0, 0, 2048, 2048).image(frame=2), expected(west_first=False))
    assert np.array_equal(frame.crop(7680, 7680, 8192, 8192).image(frame=0), PIXELS[0])
    near_infrared = frame.crop(500, 512, 1024, 1024).image("ir", frame=2)
    assert np.array_equal(near_infrared, np.pad(PIXELS[1, ..., 0], ((0, 0), (12, 0))))
    small = store.select(dataset="land_cover").frames()[0].image(frame=2)
    assert np.array_equal(
        small, np.pad(expected(west_first=False)[8::16, 8::16], ((0, 384), (0, 384), (0, 0)))
    )


def test_an_event_lies_on_its_own_scene_and_a_crop_reads_only_what_it_touches(store, monkeypatch):
    assert captures_of_frames(store, "dynamic") == {"10_20_plane": (2, WEST)}
    frame, read, decode = store.select(dataset="dynamic").frames()[0], [], PlacedImage.decode_png
    monkeypatch.setattr(PlacedImage, "decode_png", lambda *both: read.append(both[1].path) or decode(*both))
    assert np.array_equal(frame.crop(512, 512, 1024, 1024).image(), PIXELS[1])
    assert np.array_equal(frame.crop(600, 600, 700, 700).image("g"), PIXELS[1, 88:188, 88:188, 1])
    assert read == [f"naip/{WEST}/tci/161_321.png"]
    assert np.array_equal(frame.crop(0, 0, 2048, 2048).image(), expected(west_first=True))
    assert not frame.crop(4096, 0, 4100, 9).image().any()


def test_naip_alone_gives_chips_of_high_resolution(root, tmp_path):
    store, said = ingest(root, tmp_path, images=root / "naip", only=["land_cover"], workers=1)
    assert said["naip_images"] == 1
    chips = store.select().frames(chips=512)
    chip = chips[2 * 16 + 2]
    assert np.array_equal(chip.image(), PIXELS[4])
    assert np.array_equal(chip.label_map(by="label_id"), COVER[64:96, 64:96].repeat(16, 0).repeat(16, 1))
    save(tmp_path / "model/10_20/land_cover.png", COVER)
    store.ingest(tmp_path / "model", like="land_cover")
    assert store.evaluate("model", "land_cover").summary["mIoU"] == 1


def test_exported_and_embedded_images_are_the_tile_s(root, store, tmp_path):
    store.select(dataset="dynamic", kind="box").export(tmp_path / "out", "yolo", shapes="boxes", chips=2048)
    [file] = (tmp_path / "out").rglob("*_0_0.png")
    assert np.array_equal(Image.open(file), expected(west_first=True))
    embedded, _ = ingest(root, tmp_path, only=["land_cover"], embed=True, workers=1)
    first, second = (own.select(dataset="land_cover").frames()[0].image(frame=2) for own in (store, embedded))
    assert np.array_equal(first, second)


def test_a_sync_takes_in_naip_and_a_lost_png_is_no_black_square(root, tmp_path):
    own = shutil.copytree(root, tmp_path / "data", ignore=shutil.ignore_patterns("naip"))
    store, _ = ingest(own, tmp_path, workers=1)
    store.select(label="airplane").update({"status": "'approved'"})
    shutil.copytree(root / "naip", own / "naip")
    assert store.ingest(own, mode="sync", workers=1).conflicts == ()
    assert query(store, "SELECT start_frame, status FROM annotations WHERE label = 'airplane'") == [
        (2, "approved")
    ]
    (own / f"naip/{WEST}/tci/161_321.png").unlink()
    assert [str(warning.code) for warning in store.validate(deep=True).warnings] == ["missing_image"]
    with pytest.raises(DataError, match=r"161_321\.png cannot be read"):
        store.select(dataset="dynamic").frames()[0].crop(600, 600, 700, 700).image()
