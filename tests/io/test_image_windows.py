"""A patch of an image equals that part of the whole, and reads only its own tiles or strips."""

import pickle
import tarfile
import zipfile
from functools import partialmethod

import numpy as np
import pytest
import rasterio
from PIL import Image

from arrowseg import DataError, Store
from arrowseg.io import recent
from arrowseg.io.images import windows
from arrowseg.io.volumes.bucket import Bucket
from arrowseg.io.volumes.disk import Disk
from arrowseg.paint import overlay
from tests.io.places import upload

WIDTH, HEIGHT = 150, 100
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 16}
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)}
BOXES = [(0, 0, 32, 16), (31, 15, 97, 50), (140, 93, 150, 100), (0, 40, 150, 41), (40, 15, 70, 50)]


def noise(count, dtype, height=HEIGHT, width=WIDTH):
    return np.random.default_rng(0).integers(-500, 30000, (count, height, width)).astype(dtype)


def write_tiff(file, bands, **options):
    count, height, width = bands.shape
    with rasterio.open(
        file, "w", "GTiff", width, height, count, dtype=bands.dtype, **PLACE, **options
    ) as out:
        out.write(bands)
    return file


def frame_of(tmp_path, name, *, images=None, size=(WIDTH, HEIGHT)):
    store = Store.create(tmp_path / "store", exist_ok=True)
    with store.write("a", images=images or tmp_path, mode="replace") as writer:
        writer.add_sample("a", width=size[0], height=size[1], image=name)
    return store.select().frames()[0]


def check_boxes(frame, expected, band=None):
    for x0, y0, x1, y1 in BOXES:
        patch = frame.crop(x0, y0, x1, y1).image(band)
        assert patch.dtype == expected.dtype
        assert np.array_equal(patch, expected[y0:y1, x0:x1])
        patch[:] = 0  # It is the caller's own.


FORMS = [
    (3, "uint8", {"compress": "deflate", **TILED}),
    (3, "uint8", {"compress": "deflate", "predictor": 2, "blockysize": 7}),
    (3, "uint8", {"compress": "lzw", "interleave": "band", **TILED}),
    (4, "uint8", {"compress": "packbits", "blockysize": 9}),
    (13, "uint16", {"compress": "deflate", "predictor": 2, "interleave": "band", **TILED}),
    (5, "uint16", {"compress": "deflate", "interleave": "band", "blockysize": 7, "bigtiff": "yes"}),
    (2, "uint16", {"compress": "deflate", "predictor": 2, "endianness": "big", "bigtiff": "yes", **TILED}),
    (4, "int16", {"compress": "zstd", "endianness": "big", "interleave": "band", "blockysize": 7}),
    (1, "uint16", {}),
    (3, "uint8", {"compress": "zstd", "predictor": 2, "blockysize": 64}),
    (1, "float32", {"compress": "deflate", "predictor": 3, **TILED}),
    (2, "float32", {"compress": "deflate", **TILED}),
    (2, "float64", {"compress": "lerc", **TILED}),
]


@pytest.mark.parametrize(("count", "dtype", "options"), FORMS)
def test_a_patch_of_a_tiff_has_the_pixels_that_were_written(tmp_path, count, dtype, options):
    bands = noise(count, dtype)
    frame = frame_of(tmp_path, write_tiff(tmp_path / "a.tif", bands, **options).name)
    check_boxes(frame, np.moveaxis(bands, 0, 2) if count > 1 else bands[0])
    check_boxes(pickle.loads(pickle.dumps(frame)), bands[-1], f"b{count}")


@pytest.mark.parametrize("form", ["jpeg", "palette", "sparse", "named"])
def test_a_patch_of_an_unusual_tiff_is_that_part_of_the_whole(tmp_path, form):
    options = {
        "jpeg": {"compress": "jpeg", "photometric": "ycbcr"},
        "sparse": {"sparse_ok": True, "nodata": 7},
    }
    bands = noise(1 if form == "palette" else 3, "uint8")
    bands[:, :32, :64] = 7
    with rasterio.open(write_tiff(tmp_path / "a.tif", bands, **TILED, **options.get(form, {})), "r+") as file:
        if form == "palette":
            file.write_colormap(1, {value: (value, 255 - value, 9) for value in range(256)})
        if form == "named":
            file.descriptions = ("nir", "b1", "red")
    frame = frame_of(tmp_path, "a.tif")
    check_boxes(frame, frame.image())
    with rasterio.open(tmp_path / "a.tif") as file:
        check_boxes(frame, file.read(2 if form == "named" else 1), "b1")


def test_a_band_of_coarser_pixels_is_cut_at_the_size_of_the_frame(tmp_path):
    bands = noise(1, "uint16", HEIGHT // 2, WIDTH // 2)
    frame = frame_of(tmp_path, write_tiff(tmp_path / "a.tif", bands, **TILED).name)
    check_boxes(frame, bands[0].repeat(2, axis=0).repeat(2, axis=1))


@pytest.mark.parametrize("place", ["folder", "a.tar", "stored.zip"])
@pytest.mark.parametrize("options", [TILED | {"compress": "lzw"}, {"blockysize": 4}])
def test_a_patch_reads_a_small_share_of_the_file(tmp_path, monkeypatch, place, options):
    bands = noise(3, "uint8", 600, 600)
    file = write_tiff(tmp_path / "a.tif", bands, **options)
    with tarfile.open(tmp_path / "a.tar", "w") as tar, zipfile.ZipFile(tmp_path / "stored.zip", "w") as zip_:
        tar.add(file, "a.tif")
        zip_.write(file, "a.tif")
    frame = frame_of(
        tmp_path, "a.tif", images=None if place == "folder" else tmp_path / place, size=(600, 600)
    )
    lengths = []
    for name in ("read", "read_range"):
        read = getattr(Disk, name)
        monkeypatch.setattr(Disk, name, lambda *at, read=read: lengths.append(len(own := read(*at))) or own)
    assert np.array_equal(frame.crop(300, 300, 330, 316).image("b2"), bands[1, 300:316, 300:330])
    assert 0 < sum(lengths) < file.stat().st_size / 6


@pytest.mark.parametrize("place", ["deflated.zip", "embedded"])
def test_a_tiff_that_has_no_ranges_is_cut_too(tmp_path, place):
    bands = noise(1, "uint16")
    with zipfile.ZipFile(tmp_path / "deflated.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_tiff(tmp_path / "a.tif", bands, **TILED), "a.tif")
    frame = frame_of(tmp_path, "a.tif", images=tmp_path / "deflated.zip")
    if place == "embedded":
        store = Store.open(tmp_path / "store")
        store.select().export(tmp_path / "tables", "parquet")
        store.ingest(tmp_path / "tables", name="b")
        frame = store.select(dataset="b").frames()[0]
        (tmp_path / "deflated.zip").unlink()
    (tmp_path / "a.tif").unlink()
    check_boxes(frame, bands[0])


def test_a_patch_fetches_a_small_share_of_a_file_in_a_bucket(tmp_path, monkeypatch, bucket):
    bands = noise(1, "uint16", 600, 600)
    upload(write_tiff(tmp_path / "a.tif", bands, **TILED), f"{bucket}/images/a.tif")
    frame = frame_of(tmp_path, "a.tif", images=f"{bucket}/images", size=(600, 600))
    lengths, read = [], Bucket.read_range
    monkeypatch.setattr(Bucket, "read_range", lambda *at: lengths.append(len(own := read(*at))) or own)
    assert np.array_equal(frame.crop(300, 300, 330, 316).image(), bands[0, 300:316, 300:330])
    assert 0 < sum(lengths) < bands.nbytes / 6


def test_a_photo_is_decoded_once_for_its_patches_and_again_when_it_changes(tmp_path, monkeypatch):
    pixels, calls, decode = np.moveaxis(noise(3, "uint8"), 0, 2), [], windows.decode_image
    monkeypatch.setattr(
        windows, "decode_image", lambda *data, **size: calls.append(1) or decode(*data, **size)
    )
    Image.fromarray(pixels).save(tmp_path / "a.png")
    frame = frame_of(tmp_path, "a.png")
    check_boxes(frame, pixels)
    check_boxes(frame, pixels[..., 1], "g")
    assert len(calls) == 1
    Image.fromarray(pixels // 64).save(tmp_path / "a.png")
    check_boxes(frame, pixels // 64)


def test_damage_to_a_tile_stops_only_the_patches_that_meet_it(tmp_path):
    bands = noise(1, "uint8")
    file = write_tiff(tmp_path / "a.tif", bands, compress="deflate", **TILED)
    frame = frame_of(tmp_path, "a.tif")
    file.write_bytes(file.read_bytes()[:-20] + bytes(20))
    assert np.array_equal(frame.crop(0, 0, 9, 9).image(), bands[0, :9, :9])
    with pytest.raises(DataError, match=r"a\.tif is not a readable image"):
        frame.crop(140, 90, 150, 100).image()
    file.unlink()
    with pytest.raises(DataError, match="relocate"):
        frame.crop(0, 0, 9, 9).image()


def test_what_is_kept_is_bounded():
    kept, large = recent.Recent(), 200 << 20
    for key in "abc":
        kept.put(key, "first", key, large)
    assert [kept.get(key, "first") for key in "abc"] == [None, "b", "c"]
    kept.put("d", "second", "d", 10 * large)
    assert [kept.get(key, "second") for key in "bcd"] == [None, None, "d"]


def test_a_sheet_of_objects_reads_only_what_lies_around_them_in_a_large_scene(tmp_path, monkeypatch):
    bands = noise(3, "uint8", 400, 600)
    write_tiff(tmp_path / "a.tif", bands, **TILED)
    store = Store.create(tmp_path / "store")
    with store.write("a", images=tmp_path) as writer:
        writer.add_sample("a", width=600, height=400, image="a.tif")
        writer.add_annotations([{"label": "pond", "box": (300, 200, 310, 208)}], "a")
    whole = store.select().show(crops=True)
    monkeypatch.setattr(overlay, "_LARGE_PIXELS", 1000)
    monkeypatch.setattr(Disk, "read", partialmethod(refuse_tiffs, Disk.read))
    assert store.select().show(crops=True).tobytes() == whole.tobytes()


def refuse_tiffs(disk, read, address):
    assert not address.endswith(".tif")
    return read(disk, address)
