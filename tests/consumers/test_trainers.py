"""The rules of the Ultralytics, Satlas and seamseg loaders, which are too heavy to install here."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import umsgpack
import yaml
from PIL import Image

from arrowseg import Store
from tests.builders import counts, rectangle

APART = rectangle(1, 1, 5, 5) | rectangle(20, 15, 30, 22)


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def with_photo(store, file, *, name="a", mode="RGB", orientation=1, **sample):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(APART * np.uint8(255)).convert(mode).save(file, exif=exif)
    with store.write("d", images=file.parent) as writer:
        writer.add_sample(name, width=32, height=24, image=file.name, **sample)
        writer.add_annotations([{"label": "x", "mask": APART}], name)
    return store.select()


@pytest.mark.parametrize("is_thing", [True, False])
def test_the_reported_iou_is_that_of_opencvs_drawing(store, tmp_path, is_thing):
    with store.write("d") as writer:
        writer.add_labels([{"label": "x", "is_thing": is_thing}])
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "x", "mask": APART}], "a")
    report = store.select().export(tmp_path / "out", "yolo")
    lines, drawn = (
        (tmp_path / "out/labels/unsplit/a.txt").read_text().splitlines(),
        np.zeros((24, 32), np.uint8),
    )
    for line in lines:
        points = np.array(line.split()[1:], np.float32).reshape(-1, 2) * (32, 24)
        cv2.fillPoly(drawn, [points.astype(np.int32)], 1)
    iou = (drawn & APART).sum() / (drawn | APART).sum()
    assert f"IoU of {iou:.4f}" in str(report)
    assert (len(lines), iou == 1) == ((1, False) if is_thing else (2, True))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_opencv_which_turns_photos_sees_them_as_their_labels_do(store, tmp_path, suffix, orientation):
    with_photo(store, tmp_path / f"p.{suffix}", orientation=orientation).export(tmp_path / "out", "yolo")
    assert np.array_equal(cv2.imread(tmp_path / f"out/images/unsplit/a.{suffix}")[..., 0] > 127, APART)


@pytest.mark.parametrize(
    ("name", "split"), [(".a", "train"), ("images/a", "train"), ("a", "images"), ("x/.y/a", ".z")]
)
def test_ultralytics_finds_each_photo_and_its_labels(store, tmp_path, name, split):
    with_photo(store, tmp_path / "p.jpg", name=name, splits=split).export(tmp_path / "out", "yolo")
    [photo], [labels] = (list((tmp_path / "out").rglob(f"*.{suffix}")) for suffix in ("jpg", "txt"))
    assert "/labels/".join(str(photo).rsplit("/images/", 1)) == str(labels.with_suffix(".jpg"))
    assert "/." not in str(photo.relative_to(tmp_path))
    folder = json.loads(re.search("train: (.*)", (tmp_path / "out/data.yaml").read_text())[1])
    assert photo.is_relative_to(tmp_path / "out" / folder)


@pytest.mark.parametrize(
    ("name", "mode"), [("p.JPEG", "RGB"), ("p.tif", "RGB"), ("p.png", "RGBA"), ("p.png", "L")]
)
def test_satlas_gets_an_rgb_png_or_jpg(store, tmp_path, name, mode):
    with_photo(store, tmp_path / name, mode=mode).export(tmp_path / "out", "satlas")
    [file] = (tmp_path / "out").rglob("tci.*")
    with Image.open(file) as image:
        assert (file.suffix in (".png", ".jpg"), image.mode) == (True, "RGB")
        assert np.array_equal(np.array(image)[..., 2] > 127, APART)


@pytest.mark.parametrize(("void", "is_invalid"), [(255, True), (None, None)])
def test_satlas_is_told_the_chip_size_and_what_is_void(store, tmp_path, void, is_invalid):
    (tmp_path / "in").mkdir()
    Image.fromarray(np.array([[0, 1], [void or 0, 1]], np.uint8)).save(tmp_path / "in/a.png")
    store.ingest(tmp_path / "in", classes=["background", "water"], void=void)
    store.select().export(tmp_path / "out", "satlas")
    store.ingest(tmp_path / "out", name="again")
    store.select(dataset="again").export(tmp_path / "second", "satlas")
    for file in ("out/configs/in.json", "second/configs/again.json"):
        config = json.loads((tmp_path / file).read_text())
        assert (config["ChipSize"], config["Tasks"][0]["Task"].get("BackgroundInvalid")) == (2, is_invalid)


def test_seamseg_takes_class_maps_as_stuff(store, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(np.array([[1, 2]], np.uint8)).save(tmp_path / "in/a.png")
    store.ingest(tmp_path / "in")
    store.select().export(tmp_path / "out", "seamseg")
    meta = umsgpack.unpackb((tmp_path / "out/metadata.bin").read_bytes())["meta"]
    assert (meta["num_stuff"], meta["num_thing"]) == (2, 0)


def test_seamsegs_layers_are_reported_and_can_be_flattened(store, tmp_path):
    first, second = rectangle(0, 0, 10, 10), rectangle(5, 5, 20, 20)
    with store.write("d") as writer:
        writer.add_labels([{"label": "x", "label_id": 0}])
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "x", "mask": mask} for mask in (first, second)], "a")
    assert counts(store.select().export(tmp_path / "layers", "seamseg"))["layers"] == 1
    assert counts(store.select().export(tmp_path / "flat", "seamseg", flatten=True))["covered_pixels"] == 25
    [file] = (tmp_path / "flat/msk").iterdir()
    assert np.array_equal(np.array(Image.open(file)), np.where(first, 1, 2 * second))


def test_ultralytics_sees_a_merged_filtered_and_reviewed_dataset_as_it_is(store, tmp_path):
    for name, split in (("a", "train"), ("b", "val"), ("c", "valid")):
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [[x, 2], [x + side, 2 + side]]}
            for label, x, side in (
                ("cat", 1, 5),
                ("cat", 8, 0),
                ("dog", 10, 5),
                (name, 17, 5),
                ("__ignore__", 24, 5),
            )
        ]
        (folder := tmp_path / name / split).mkdir(parents=True)
        (folder / "1.json").write_text(json.dumps({"shapes": shapes, "imagePath": "1.png"}))
        Image.new("RGB", (32, 24), (ord(name), 0, 0)).save(folder / "1.png")
        store.ingest(folder.parent)
    store.select().copy_to("all")
    store.select(dataset="all", label="dog").update(status="rejected")
    report = store.select("area > 1", dataset="all").export(tmp_path / "out", "yolo")
    config, seen = yaml.safe_load((tmp_path / "out/data.yaml").read_text()), {}
    for role in ("train", "val"):
        for photo in (own for path in np.ravel(config[role]) for own in (tmp_path / "out" / path).iterdir()):
            lines = Path("/labels/".join(str(photo).rsplit("/images/", 1))).with_suffix(".txt").read_text()
            names = [config["names"][int(line.split()[0])] for line in lines.splitlines()]
            seen[chr(cv2.imread(photo)[0, 0, 2])] = role, names
    assert seen == {"a": ("train", ["cat", "a"]), "b": ("val", ["cat", "b"]), "c": ("val", ["cat", "c"])}
    assert counts(report)["void_lost"] == 3
