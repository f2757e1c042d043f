"""Exported photos, as OpenCV and Pillow open them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store
from arrowseg.io.images.rasters import geotiff_bytes
from tests.builders import counts, rectangle

MASK = rectangle(2, 2, 10, 8) | rectangle(20, 14, 30, 22)
PICTURE = Image.fromarray(MASK * np.uint8(255))


def selection(file, width=32, height=24):
    store = Store.create(file.parent / "store")
    with store.write("d", images=file.parent) as writer:
        writer.add_sample("a", width=width, height=height, image=file.name)
        writer.add_annotations([{"label": "x", "mask": MASK[:height, :width]}], "a")
    return store.select()


def exported(file, format_, **options):
    report = selection(file).export(file.parent / "out", format_, **options)
    [photo] = (file.parent / "out").glob("images/**/a.*")
    return photo, counts(report)


@pytest.mark.parametrize("format_", ["coco", "coco-panoptic", "yolo"])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize(("orientation", "labelled"), [(3, "as stored"), (6, "as stored"), (6, "upright")])
def test_a_turned_photo_opens_on_the_masks_grid(tmp_path, format_, suffix, orientation, labelled):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = PICTURE.rotate(90, expand=True) if labelled == "upright" else PICTURE
    stored.save(source := tmp_path / f"p.{suffix}", exif=exif)
    original = source.read_bytes()
    photo, said = exported(source, format_, images="link")
    assert np.array_equal(cv2.imread(photo)[..., 0] > 127, MASK)
    assert source.read_bytes() == original
    if (format_, labelled) == ("yolo", "upright"):
        assert photo.is_symlink()
    else:
        with Image.open(photo) as image:
            assert np.array_equal(np.array(image) > 127, MASK)
        assert said["converted_images"] == 1


@pytest.mark.parametrize(("format_", "step"), [("coco", 1), ("yolo", 2)])
def test_a_reduced_photo_is_enlarged_only_for_labels_in_pixels(tmp_path, format_, step):
    PICTURE.reduce(2).save(tmp_path / "p.png")
    photo, _ = exported(tmp_path / "p.png", format_)
    assert np.array_equal(cv2.imread(photo)[..., 0] > 127, MASK[::step, ::step])


def test_a_suffix_that_ultralytics_skips_becomes_png(tmp_path):
    PICTURE.save(tmp_path / "p.gif")
    photo, _ = exported(tmp_path / "p.gif", "yolo")
    assert photo.suffix == ".png"
    assert np.array_equal(cv2.imread(photo)[..., 0] > 127, MASK)


def six_bands(file):
    rasterio = pytest.importorskip("rasterio")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}
    with rasterio.open(file, "w", "GTiff", 32, 24, 6, dtype="uint8", **place) as raster:
        raster.write(np.zeros((6, 24, 32), np.uint8))


UNFIT = {
    "bands.tif": six_bands,
    "floats.tif": lambda file: file.write_bytes(geotiff_bytes(np.float32(MASK), {})),
    "damaged.jpg": lambda file: file.write_bytes(b"no photo"),
    "square.png": lambda file: Image.new("L", (24, 24)).save(file),
}


@pytest.mark.parametrize("format_", ["coco", "yolo"])
@pytest.mark.parametrize("name", UNFIT)
def test_a_photo_that_loaders_cannot_use_is_refused(tmp_path, format_, name):
    UNFIT[name](tmp_path / name)
    chosen = selection(tmp_path / name)
    with pytest.raises(DataError, match=f'{name}.*images="none"'):
        chosen.export(tmp_path / "out", format_)
    assert chosen.export(tmp_path / "out", format_, images="none").samples == 1


@pytest.mark.parametrize("name", ["p.png", "p.tif"])
def test_16_bits_are_copied_for_coco_and_refused_for_yolo(tmp_path, name):
    cv2.imwrite(tmp_path / name, np.full((24, 32, 3), 1500, np.uint16))
    assert exported(tmp_path / name, "coco")[0].read_bytes() == (tmp_path / name).read_bytes()
    with pytest.raises(DataError, match=f"{name} has 16 bits"):
        Store.open(tmp_path / "store").select().export(tmp_path / "yolo", "yolo")


def test_a_photo_too_small_for_ultralytics_is_counted(tmp_path):
    Image.new("L", (32, 9)).save(tmp_path / "p.png")
    assert counts(selection(tmp_path / "p.png", 32, 9).export(tmp_path / "out", "yolo"))["unfit_images"] == 1


def test_a_samples_other_bands_are_counted(tmp_path):
    PICTURE.save(tmp_path / "p.png")
    store = Store.create(tmp_path / "store")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample(
            "a",
            width=32,
            height=24,
            images=[{"path": "p.png", "band": band} for band in ("b08", "rgb", "b11")],
        )
    assert counts(store.select().export(tmp_path / "out", "coco"))["extra_images"] == 2
