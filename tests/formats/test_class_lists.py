"""A dataset's own list of classes: its forms, and how each reader finds it."""

import numpy as np
import pytest

from arrowseg import DataError, Store
from tests.formats.downloads import blocks, ingest, query, save

AREAS = "SELECT label, area FROM annotations WHERE label NOT LIKE '%background%' ORDER BY label"
MAP = blocks(0, 1, 2)
WANTED = [("cat", int((MAP == 1).sum())), ("dog", int((MAP == 2).sum()))]
LAYOUTS = {
    "flat": "a.png",
    "paired": "masks/a.png",
    "voc": "SegmentationClass/a.png",
    "cityscapes": "gtFine/val/a_gtFine_labelIds.png",
}


def dataset(root, layout="flat", pixels=MAP):
    save(root / LAYOUTS[layout], pixels)
    save(root / "images/a.jpg")
    return root


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "__ignore__\n_background_\ncat\ndog\n"),
        ("classes.json", '["background", "cat", "dog"]'),
        ("label_map.txt", "# label:color_rgb:parts:actions\nbackground:::\ncat::head,paw:\ndog:::sitting\n"),
    ],
)
def test_every_layout_finds_its_own_list(tmp_path, layout, name, text):
    save(dataset(tmp_path / "data", layout) / name, text)
    store = Store.create(tmp_path / "store")
    report = store.ingest(tmp_path / "data")
    assert query(store, AREAS) == WANTED
    assert name in report.notes[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.csv", "class\nbackground\ncat\ndog"),
        ("classes.csv", 'My classes\n"Name"\n"background"\n"cat"\n"dog"'),
        ("classes.csv", ",name\n0,background\n1,cat\n2,dog"),
        ("classes.csv", "label,name\n2,dog\n1,cat"),
        ("classes.csv", "name,description\nbackground,all else\ncat,purrs\ndog,barks"),
        ("classes.txt", "class_name\nbackground\ncat\ndog"),
        ("classes.txt", "background, cat, dog"),
        ("classes.txt", "dog 2\ncat 1"),
        ("classes.txt", "id name\n1 cat\n2 dog"),
        ("classes.txt", "2 0 9 0 dog\n1 9 0 0 cat"),
        ("classes.yaml", "dog: 2\ncat: 1"),
        ("dataset_meta.json", '{"labels": [], "label_map": {"0": "background", "1": "cat", "2": "dog"}}'),
    ],
)
def test_the_forms_of_a_list(tmp_path, name, text):
    save(dataset(tmp_path / "data") / name, text)
    assert query(ingest(tmp_path / "data", tmp_path)[0], AREAS) == WANTED


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"classes.txt": "label\ncat\ndog"}, "header or a class"),
        ({"classes.csv": "name,r,g,b"}, "no class"),
        ({"classes.csv": "name,grey\ndog,2\ncat,1"}, "no plain name"),
        ({"classes.csv": "Pixel Value\n0\n1\n2"}, "no column of names"),
        ({"classes.txt": "cat\ndog"}, "put a line `background` first"),
        ({"classes.txt": "bg\ncat\ndog", "class_names.txt": "bg\ndog\ncat"}, "different classes.*classes="),
    ],
)
def test_a_list_with_two_meanings_is_refused(tmp_path, files, words):
    for name, text in files.items():
        save(dataset(tmp_path / "data") / name, text)
    with pytest.raises(DataError, match=words):
        ingest(tmp_path / "data", tmp_path)
    store, _ = ingest(tmp_path / "data", tmp_path, classes=["background", "cat", "dog"])
    assert query(store, AREAS) == WANTED


def test_a_table_of_photos_is_no_list_of_classes(tmp_path):
    save(dataset(tmp_path / "data") / "labels.csv", "id,label\n0,cat\n1,cat\n2,dog")
    labels = query(ingest(tmp_path / "data", tmp_path)[0], "SELECT label FROM labels")
    assert labels == [("class_1",), ("class_2",)]


def test_a_folder_of_masks_finds_the_list_beside_it(tmp_path):
    save(dataset(tmp_path / "data", "paired") / "classes.txt", "background\ncat\ndog")
    assert query(ingest(tmp_path / "data/masks", tmp_path)[0], AREAS) == WANTED


@pytest.mark.parametrize("layout", LAYOUTS)
def test_is_thing_is_kept(tmp_path, layout):
    classes = [{"name": "background"}, {"name": "cat", "is_thing": True}, {"name": "dog", "isthing": 0}]
    store, _ = ingest(dataset(tmp_path / "data", layout), tmp_path, classes=classes)
    things = query(store, "SELECT label, is_thing FROM labels WHERE label_id > 0")
    assert things == [("cat", True), ("dog", False)]


@pytest.mark.parametrize("listed", ["0 0 0 background\n", ""])
def test_cvats_cityscapes_has_a_background_first_whether_or_not_it_is_listed(tmp_path, listed):
    for split in ("default", "val"):
        save(tmp_path / f"data/gtFine/{split}/a_gtFine_instanceIds.png", np.uint16([0, 1, 2001])[MAP])
        save(tmp_path / f"data/imgsFine/leftImg8bit/{split}/a_leftImg8bit.jpg")
    save(tmp_path / "data/label_colors.txt", f"{listed}9 0 0 cat\n0 9 0 dog\n")
    store, said = ingest(tmp_path / "data", tmp_path)
    assert (query(store, AREAS)[::2], said) == (WANTED, {"prefixed_ids": 1})
    assert query(store, "SELECT label FROM labels WHERE is_thing") == [("dog",)]
    assert query(store, "SELECT video_id, path FROM assets")[1] == (
        "val_a",
        "imgsFine/leftImg8bit/val/a_leftImg8bit.jpg",
    )


def test_a_list_of_cityscapess_train_ids_does_not_rename_its_own_ids(tmp_path):
    from cityscapesscripts.helpers.labels import trainId2label

    save(tmp_path / "data/classes.txt", "\n".join(trainId2label[at].name for at in range(19)))
    store, _ = ingest(dataset(tmp_path / "data", "cityscapes", blocks(7)), tmp_path)
    assert query(store, AREAS) == [("road", MAP.size)]
