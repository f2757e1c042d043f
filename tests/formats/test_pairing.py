"""Pairing label files with photos, and the lines of split lists with samples."""

import numpy as np
import pytest

from arrowseg import DataError, Store
from arrowseg.formats.common.split_lists import SampleFinder
from tests.formats.downloads import blocks, ingest, query, samples, save

CLASSES = ["background", "road"]


def folder(tmp_path, maps, photos):
    for number, name in enumerate(maps.split()):
        save(tmp_path / "data" / name, blocks(0, *[1] * (number + 1)))
    for name in photos.split():
        save(tmp_path / "data" / name)
    return tmp_path / "data"


def photos_of(store):
    return dict(query(store, "SELECT video_id, path FROM assets"))


@pytest.mark.parametrize(
    ("map_", "photo", "splits"),
    [
        ("masks/#_mask.png", "images/#_sat.jpg", []),
        ("masks/#.jpg.png", "images/#.jpg", []),
        ("masks/mask_#.png", "images/img_#.png", []),
        ("masks/#.png", "images/#_scan.jpg", []),
        ("gt/#_manual1.png", "images/#_training.tif", []),
        ("val_labels/#_L.png", "val/#.png", ["val"]),
        ("valannot/#.png", "val/#.png", ["val"]),
        ("train_masks/#.png", "train_images/#.jpg", ["train"]),
        ("annotations_small_test/#.png", "images_small_test/#.png", ["test"]),
        ("masks/val/#.png", "images/#.jpg", ["val"]),
        ("train/#_mask.png", "train/#_sat.jpg", ["train"]),
        ("train/#.png", "train/#.jpg", ["train"]),
        ("#_gt.png", "#.png", []),
        ("#.png", "#.jpg", []),
    ],
)
def test_each_map_finds_its_own_photo(tmp_path, map_, photo, splits):
    ids = ["1", "11", "12"]
    source = folder(tmp_path, *(" ".join(name.replace("#", own) for own in ids) for name in (map_, photo)))
    store, said = ingest(source, tmp_path, classes=CLASSES)
    assert photos_of(store) == {own: photo.replace("#", own) for own in ids}
    assert (samples(store), said) == (dict.fromkeys(ids, (splits, True, 1)), {})


@pytest.mark.parametrize(
    ("maps", "photos"),
    [
        ("masks/a_may.png", "images/a_june.jpg"),
        ("masks/a_2019.png", "images/a_2020.jpg"),
        ("masks/a_2019.png", "images/a.jpg"),
        ("masks/train/a.png", "images/val/a.jpg"),
        ("masks/bear/1.png", "images/swan/1.jpg"),
    ],
)
def test_a_map_never_takes_the_photo_of_a_namesake(tmp_path, maps, photos):
    store, said = ingest(folder(tmp_path, maps, photos), tmp_path, classes=CLASSES)
    paired = query(store, "SELECT video_id FROM assets JOIN samples USING (video_id) WHERE labelled")
    assert (paired, said["no_image"]) == ([], 1)


def test_a_map_with_no_photo_is_named_like_the_others(tmp_path):
    store, _ = ingest(folder(tmp_path, "masks/a_gt.png masks/b_gt.png", "images/a.jpg"), tmp_path)
    assert list(samples(store)) == ["a", "b"]


@pytest.mark.parametrize("maps", ["masks/a_gt.png masks/a_seg.png", "masks/train/a.png masks/val/a.png"])
def test_two_maps_for_one_photo_are_an_error(tmp_path, maps):
    with pytest.raises(DataError, match=r"both masks/.* and masks/.* could label images/a\.jpg"):
        ingest(folder(tmp_path, maps, "images/a.jpg"), tmp_path)


def test_accents_pair_however_they_are_composed(tmp_path):
    store, _ = ingest(folder(tmp_path, "masks/cafe\u0301.png", "images/caf\u00e9.jpg"), tmp_path)
    assert list(photos_of(store).values()) == ["images/caf\u00e9.jpg"]


INDEX = {
    "train_1": ["labels/train/1.txt", "images/train/1.jpg"],
    "val_1": ["labels/val/1.txt", "images/val/1.jpg"],
    "2": [None, "images/train/2.jpg"],
    "a b.c": [None, "images/a b.c.jpg"],
    "cafe\u0301": [],
}


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("val_1", "val_1"),
        ("./images/val/1.jpg", "val_1"),
        ("val/1", "val_1"),
        ("/home/ann/set/images/train/1.jpg", "train_1"),
        ("C:\\set\\val\\1.PNG", "val_1"),
        ("/images/val/1.jpg /labels/val/1.png", "val_1"),
        ("/content/upload/2.jpg", "2"),
        ("2.jpg", "2"),
        ("data/obj/a b.c.jpg", "a b.c"),
        ("caf\u00e9.jpg", "cafe\u0301"),
        ("images/val/2.jpg", None),
        ("/home/ann/val/2.jpg", None),
        ("/home/ann/images/night/2.jpg", None),
        ("night/2.jpg", None),
        ("2 b", None),
    ],
)
def test_a_line_means_the_sample_with_its_longest_ending(line, meant):
    assert SampleFinder(INDEX).find(line) == meant


def test_a_name_that_two_samples_have_needs_its_folder():
    assert SampleFinder(INDEX).find("1.jpg", "val") == "val_1"
    with pytest.raises(DataError, match="'train_1' or 'val_1'"):
        SampleFinder(INDEX).find("1.jpg", "night")


def test_lists_count_what_they_repeat_and_what_the_source_lacks(tmp_path):
    source = folder(tmp_path, "masks/a_mask.png", "images/a_sat.jpg")
    save(source / "splits/val.txt", "a_sat.jpg\na_sat.jpg\nb.jpg")
    save(source / "splits/test.txt", "\n")
    store, said = ingest(source, tmp_path, classes=CLASSES)
    assert samples(store) == {"a": (["val"], True, 1)}
    assert said == {"repeated_line": 1, "unknown_id": 1, "empty_split": 1}


def test_predictions_may_be_named_after_the_truths_photos(tmp_path):
    store, _ = ingest(folder(tmp_path, "masks/7_mask.png", "images/7_scan.jpg"), tmp_path, classes=CLASSES)
    report = store.ingest(save(tmp_path / "model/7_scan.png", blocks(0, 1)).parent, like="data")
    assert [notice.code for notice in report.warnings] == ["paired_by_photo"]
    assert query(store, "SELECT video_id, area FROM annotations WHERE dataset = 'model'") == [("7", 98)]


def test_one_map_with_a_word_in_its_name_does_not_make_photos_of_the_rest(tmp_path):
    for name in (*range(250), "label_x"):
        save(tmp_path / f"data/{name}.png", blocks(0, 1))
    assert len(samples(ingest(tmp_path / "data", tmp_path, classes=CLASSES)[0])) == 251


@pytest.mark.parametrize(
    ("maps", "photos", "unread"),
    [
        ("masks/a.png more/b.png", "images/a.jpg images/b.jpg", "more/b.png"),
        ("masks/a.png new/masks/a.png", "images/a.jpg new/images/a.jpg", "new/masks/a.png"),
        ("masks/a.png aug/mask_b.png aug/image_b.png", "images/a.jpg", "aug/mask_b.png"),
        ("SegmentationClass/a.png Fixed/b.png", "JPEGImages/a.jpg JPEGImages/b.jpg", "Fixed/b.png"),
    ],
)
def test_unread_maps_whose_photos_get_no_rows_are_an_error(tmp_path, maps, photos, unread):
    with pytest.raises(DataError, match=rf"{unread} holds labels for .*--on-error skip"):
        ingest(folder(tmp_path, maps, photos), tmp_path)
    report = Store.create(tmp_path / "other").ingest(tmp_path / "data", on_error="skip")
    assert (report.samples, [own.video_id for own in report.skipped]) == (1, [unread])


def test_other_versions_and_other_tasks_are_only_counted(tmp_path):
    source = folder(tmp_path, "masks/a.png old/a.png", "images/a.jpg images/b.jpg previews/b.png")
    save(source / "depth/b.png", np.arange(192, dtype=np.uint16).reshape(12, 16))
    save(source / "boxes/b.xml", "<annotation/>")
    assert ingest(source, tmp_path, classes=CLASSES)[1] == {"unknown_file": 4, "no_labels": 1}


@pytest.mark.parametrize("stray", ["labels_new/train/b.txt", "labels/val/b.txt"])
def test_unread_yolo_labels_do_not_turn_a_photo_into_a_negative(tmp_path, stray):
    source = folder(tmp_path, "", "images/train/a.jpg images/train/b.jpg")
    for name in ("labels/train/a.txt", stray):
        save(source / name, "0 0.5 0.5 0.2 0.2")
    with pytest.raises(DataError, match=rf"{stray} holds labels for .*images/train/b\.jpg"):
        ingest(source, tmp_path, classes=["cat"])


def test_vocs_xml_is_only_counted(tmp_path):
    source = folder(tmp_path, "SegmentationClass/a.png", "JPEGImages/a.jpg JPEGImages/b.jpg")
    save(source / "Annotations/b.xml", "<annotation/>")
    assert ingest(source, tmp_path, classes=CLASSES)[1] == {"unknown_file": 1, "no_labels": 1}
