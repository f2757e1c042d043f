"""The photos of png and seamseg exports, as their loaders find and open them."""

import cv2
import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store
from tests.builders import rectangle

MASK = rectangle(2, 2, 10, 8) | rectangle(20, 14, 30, 22)
PICTURE = Image.fromarray(MASK * np.uint8(255))
# Where each format keeps a sample's map and its photos.
PLACES = {"png": ("{}.png", "images/{}.*"), "seamseg": ("msk/{}.png", "img/{}.[jp][pn]g")}


def add(store, file):
    """A dataset of one sample, with its object, a rejected row and a row of another class."""
    with store.write(file.stem, images=file.parent) as writer:
        writer.add_sample(file.stem, width=32, height=24, image=file.name, splits=["train"])
        rows = [{"label": "x", "mask": MASK}, {"label": "x", "mask": ~MASK, "status": "rejected"}]
        writer.add_annotations([*rows, {"label": "y", "mask": rectangle(12, 0, 14, 2)}], file.stem)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("format_", PLACES)
def test_a_merged_filtered_and_reviewed_dataset_has_each_photo_on_its_masks(tmp_path, format_):
    PICTURE.save(tmp_path / "half.JPEG", exif=turned(3))
    PICTURE.rotate(90, expand=True).save(tmp_path / "sideways.jpg", exif=turned(6))
    PICTURE.save(tmp_path / "mirror.png", exif=turned(2))
    PICTURE.reduce(2).save(tmp_path / "small.png")
    PICTURE.save(tmp_path / "other.tif")
    photos = sorted(tmp_path.iterdir())
    store = Store.create(tmp_path / "store")
    for file in photos:
        add(store, file)
    store.select().copy_to("all")
    store.select(dataset="all", label="x").export(tmp_path / "out", format_, workers=1)
    for file in photos:
        labels, pattern = (place.format(file.stem) for place in PLACES[format_])
        [photo] = (tmp_path / "out").glob(pattern)
        assert np.array_equal(np.array(Image.open(tmp_path / "out" / labels)) > 0, MASK)
        assert np.array_equal(cv2.imread(photo)[..., 0] > 127, MASK)
        assert np.array_equal(np.array(Image.open(photo).convert("L")) > 127, MASK)


def test_seamseg_refuses_a_photo_that_its_loader_would_clip(tmp_path):
    cv2.imwrite(tmp_path / "deep.png", MASK * np.uint16(1500))
    add(store := Store.create(tmp_path / "store"), tmp_path / "deep.png")
    with pytest.raises(DataError, match=r'deep\.png has 16 bits.*images="none"'):
        store.select().export(tmp_path / "out", "seamseg")
