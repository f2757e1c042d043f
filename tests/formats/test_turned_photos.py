"""Labels that were drawn on a photo as its EXIF turns it, against what OpenCV sees."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.formats.downloads import ingest, save

turns = pytest.mark.parametrize(
    ("orientation", "shape"), [(2, (24, 40)), (3, (24, 40)), (6, (32, 32)), (8, (24, 40))]
)


def turned(tmp_path, orientation, shape):
    """A store with one photo that has a white quarter, and where OpenCV sees that."""
    pixels, exif = np.zeros((*shape, 3), np.uint8), Image.Exif()
    pixels[: shape[0] // 2, : shape[1] // 2], exif[0x0112] = 255, orientation
    file = save(tmp_path / "data/images/train/a.jpg")
    Image.fromarray(pixels).save(file, exif=exif, quality=95)
    white = cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) > 128
    places = np.argwhere(white)
    (y0, x0), (y1, x1) = places.min(0) / white.shape, (places.max(0) + 1) / white.shape
    save(tmp_path / "data/labels/train/a.txt", f"0 {x0} {y0} {x1} {y0} {x1} {y1} {x0} {y1}")
    save(tmp_path / "data/data.yaml", "names: [white]")
    return ingest(tmp_path / "data", tmp_path)[0], white


@turns
def test_a_frames_photo_is_upright_also_in_copies_and_predictions(tmp_path, orientation, shape):
    store, white = turned(tmp_path, orientation, shape)
    store.select().copy_to("copy")
    store.ingest(tmp_path / "data", name="model", like="data")
    for dataset in ("data", "copy", "model"):
        chosen = store.select(dataset=dataset)
        assert np.array_equal(next(chosen.masks()).array, white)
        assert np.array_equal(chosen.frames()[0].image()[..., 0] > 128, white)


@turns
@pytest.mark.parametrize("format_", ["yolo", "coco"])
def test_an_exported_photo_is_seen_as_it_was_labelled(tmp_path, orientation, shape, format_):
    store, white = turned(tmp_path, orientation, shape)
    store.select().export(tmp_path / "out", format_, images="copy")
    [file] = (tmp_path / "out").rglob("*.jpg")
    assert np.array_equal(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) > 128, white)
    if format_ == "yolo":
        assert file.read_bytes() == (tmp_path / "data/images/train/a.jpg").read_bytes()
    else:
        assert np.array_equal(np.asarray(Image.open(file))[..., 0] > 128, white)
