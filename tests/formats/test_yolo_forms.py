"""YOLO as Ultralytics, CVAT, Roboflow, Label Studio, LabelImg and Darknet write it."""

import pytest

from arrowseg import DataError
from tests.builders import run
from tests.formats.downloads import blocks, ingest, query, samples, save

BOX, POLYGON = "0 0.5 0.5 0.25 0.5", "0 0.25 0.25 0.75 0.25 0.75 1 0.25 1"
NAMES = "names: [cat, dog]\n"


def folder(root, files):
    """A name with no text is a photo."""
    for name, text in files.items():
        save(root / name, text)
    return root


def labelled(*stems):
    """Photos, each with its own label file where Ultralytics or Darknet looks for it."""
    return {f"{stem}.jpg": None for stem in stems} | {
        f"{stem.replace('images', 'labels')}.txt": f"0 0.5 0.5 0.25 0.{number}"
        for number, stem in enumerate(stems, 1)
    }


def splits_of(store):
    return {key: " ".join(splits) for key, (splits, *_) in samples(store).items()}


TWO = labelled("images/train/a", "images/val/b")
SPLIT = {"a": "train", "b": "val"}
LAYOUTS = {
    "darknet": (
        labelled("data/img/a", "data/img/b")
        | {"data/obj.data": "classes= 2\ntrain = data/t.txt\nvalid = data/v.txt\nnames = data/obj.names"}
        | {
            "data/obj.names": "cat\ndog",
            "data/t.txt": "data/img/a.jpg",
            "data/v.txt": "C:\\dn\\data\\img\\b.jpg",
        },
        {"a": "train", "b": "valid"},
    ),
    "cvat's darknet": (
        labelled("obj_Train_data/a", "obj_night_data/b")
        | {"obj.data": "Train = data/Train.txt\nnight = data/night.txt", "obj.names": "cat\ndog"}
        | {"Train.txt": "data/obj_Train_data/a.jpg", "night.txt": "data/obj_night_data/b.jpg"},
        {"a": "Train", "b": "night"},
    ),
    "cvat's ultralytics": (
        TWO
        | {
            "data.yaml": NAMES + "path: .\ntrain: train.txt\nnight: n.txt",
            "train.txt": "data/images/train/a.jpg",
        }
        | {"n.txt": "data/images/val/b.jpg"},
        {"a": "train", "b": "night"},
    ),
    "roboflow's darknet": (
        labelled("train/a", "valid/b")
        | dict.fromkeys(["train/_darknet.labels", "valid/_darknet.labels"], "cat\ndog"),
        {"a": "train", "b": "valid"},
    ),
    "label studio": (
        labelled("images/a")
        | {"classes.txt": "dog\ncat", "notes.json": {"categories": [{"id": 0, "name": "cat"}]}},
        {"a": ""},
    ),
    "labelimg": (labelled("a") | {"classes.txt": "cat\ndog"}, {"a": ""}),
    "darknet's voc": (
        {
            "JPEGImages/a.jpg": None,
            "labels/a.txt": BOX,
            "voc.names": "cat",
            "val.txt": "/d/VOC/JPEGImages/a.jpg",
        },
        {"a": "val"},
    ),
    "beside": (
        labelled("train/a", "val/b")
        | {"data.yaml": NAMES + "train: train\nval: val\nroot: .\ntrain_labels: train"},
        SPLIT,
    ),
    "path below": (
        labelled("sets/x/images/train/a", "sets/x/images/val/b")
        | {"x.yml": NAMES + "path: sets/x\ntrain: images/train\nval: images/val\ntest:"},
        SPLIT,
    ),
    "another machine": (
        TWO | {"data.yaml": NAMES + "path: D:\\sets\\x\ntrain: images\\train\nval: /content/x/images/val"},
        SPLIT,
    ),
    "folders of other names": (
        labelled("images/day/a", "images/night/b", "images/fog/c")
        | {"data.yaml": NAMES + "train: [images/day, images/fog]\nvalidation: images/night"},
        {"a": "day train", "b": "night val", "c": "fog train"},
    ),
    "no val": (labelled("images/a") | {"data.yaml": NAMES + "train: images\nval: images"}, {"a": "train"}),
    "listed photos": (
        labelled("images/a", "images/b")
        | {"data.yaml": NAMES + "train: [images/a.jpg]\nval: [images/b.jpg]"},
        SPLIT,
    ),
    "lists against folders": (
        labelled("images/train/a", "images/train/b", "images/train/c", "images/test/d")
        | {"data.yaml": NAMES + "train: images/t.txt\nval: lists/v.txt"}
        | {"images/t.txt": "./train/a.jpg", "lists/v.txt": "./../images/train/b.jpg"},
        SPLIT | {"c": "", "d": "test"},
    ),
    "batches": (
        labelled("one/train/images/a", "two/train/images/a")
        | {"data.yaml": NAMES + "train: [one/train/images, two/train/images]"},
        {"one/a": "train", "two/a": "train"},
    ),
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_each_layout_gives_names_photos_and_splits(tmp_path, tool):
    files, wanted = LAYOUTS[tool]
    store, said = ingest(folder(tmp_path / "set", files), tmp_path)
    assert (splits_of(store), said) == (wanted, {})
    assert query(store, "SELECT label FROM annotations") == [("cat",)] * len(wanted)
    assert all(frame.image().shape == (12, 16, 3) for frame in store.select().frames())


def test_namesakes_keep_their_own_labels_and_lists(tmp_path):
    lists = {"t.txt": "/old/images/train/1.jpg", "v.txt": "/old/images/val/1.jpg\n/old/images/val/2.jpg"}
    files = labelled("images/train/1", "images/val/1", "images/train/2") | lists
    store, said = ingest(
        folder(tmp_path / "set", files | {"data.yaml": NAMES + "train: t.txt\nval: v.txt"}), tmp_path
    )
    assert splits_of(store) == {"train_1": "train", "train_2": "", "val_1": "val"}
    assert query(store, "SELECT area FROM annotations WHERE video_id = 'val_1'") == [(10,)]
    assert said == {"prefixed_ids": 1, "unknown_id": 1}


def test_a_yaml_file_may_lie_apart_and_name_what_is_missing(tmp_path):
    folder(tmp_path / "sets/x", TWO)
    file = save(tmp_path / "cfg/x.yaml", "nc: 1.0\npath: ../sets/x\ntrain: images/train\ntest: test.txt")
    store, said = ingest(file, tmp_path)
    assert (splits_of(store), said) == (SPLIT, {"empty_split": 1})
    assert query(store, "SELECT label FROM labels") == [("class_0",)]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.yaml": NAMES, "b.yaml": "names: [dog]"}, r"a\.yaml and .*b\.yaml describe different"),
        ({"labels/train/classes.txt": "cat", "labels/val/classes.txt": "dog"}, "different classes.*classes="),
        ({}, "does not name its classes.*classes=.*like="),
    ],
)
def test_classes_that_are_unclear_stop_the_ingest(tmp_path, files, words):
    with pytest.raises(DataError, match=words):
        ingest(folder(tmp_path / "set", TWO | files), tmp_path)
    if "a.yaml" not in files:
        store, _ = ingest(tmp_path / "set", tmp_path, classes=["owl"])
        assert query(store, "SELECT DISTINCT label FROM annotations") == [("owl",)]


def test_grey_photos_beside_their_labels_are_no_class_maps(tmp_path):
    files = {"a.png": blocks(0, 1), "a.txt": BOX, "b.png": blocks(0, 1), "classes.txt": "cat"}
    store, said = ingest(folder(tmp_path / "set", files), tmp_path)
    assert (query(store, "SELECT kind FROM annotations"), said) == ([("box",)], {"no_label_file": 1})


def with_lines(tmp_path, *texts):
    files = {f"labels/{number}.txt": text for number, text in enumerate(texts)}
    photos = {f"images/{number}.jpg": None for number in range(len(texts))}
    return folder(tmp_path / "set", files | photos | {"data.yaml": NAMES})


ROWS = "SELECT area, confidence, track_id FROM annotations"


@pytest.mark.parametrize(
    ("texts", "rows"),
    [
        ([f"{BOX} 0.5 1\n{BOX} 0.25 2"], [(24, 0.5, 1), (24, 0.25, 2)]),
        ([f"{BOX} 0.5 1.0\n1.0 0.5 0.5 0.25 0.5 0.25 2.0"], [(24, 0.5, 1), (24, 0.25, 2)]),
        ([f"{BOX} 0.5 1", f"{BOX} 0.25"], [(24, 0.5, 1), (24, 0.25, None)]),
        ([f"{BOX} 0", f"{BOX} 7"], [(24, None, 0), (24, None, 7)]),
        ([f"{POLYGON} 0.5 1", f"{POLYGON} 0.5 12"], [(72, 0.5, 1), (72, 0.5, 12)]),
        ([f"{POLYGON} 1", f"{POLYGON} 3"], [(72, None, 1), (72, None, 3)]),
        ([f"{BOX} 1\n{BOX} 0.5"], [(24, 1, None), (24, 0.5, None)]),
        ([f"{BOX} 1\n{BOX} 1"], [(24, 1, None)] * 2),
        ([f"{BOX} 1.0"], [(24, 1, None)]),
        ([POLYGON], [(72, None, None)]),
        (["0 0 0 1 0 0 1", BOX], [(96, None, None), (24, None, None)]),
    ],
)
def test_a_lines_end_is_told_by_the_other_lines(tmp_path, texts, rows):
    assert query(ingest(with_lines(tmp_path, *texts), tmp_path)[0], ROWS) == rows


@pytest.mark.parametrize(
    ("text", "tracked", "plain"),
    [(f"{BOX} 1", (24, None, 1), (24, 1, None)), ("0 0.5 0.5 1 1 0.5 1", (192, 0.5, 1), (24, None, None))],
)
def test_a_line_with_two_meanings_needs_the_option(tmp_path, text, tracked, plain):
    with pytest.raises(DataError, match=r"0\.txt: .*track's number.*--tracks"):
        ingest(with_lines(tmp_path, text), tmp_path)
    for tracks, row in (("yes", tracked), ("no", plain)):
        assert query(ingest(tmp_path / "set", tmp_path, tracks=tracks)[0], ROWS) == [row]
    assert run("ingest", tmp_path / "other", tmp_path / "set", "--tracks", "yes").exit_code == 0


def test_empty_outlines_and_repeated_lines_are_counted(tmp_path):
    predicted = f"1 0.31\n1 0.31 4\n{POLYGON} 0.5\n1 0.7 0.6 0.71 0.6 0.3"
    store, said = ingest(with_lines(tmp_path, predicted, f"1\n{BOX}\n{BOX}"), tmp_path)
    assert query(store, ROWS) == [(72, 0.5, None), (24, None, None)]
    assert said == {"empty_shapes": 4, "repeated_line": 1}


@pytest.mark.parametrize(
    "text", ["0 0.5 0.5 0.25", "0.5 0.5 0.5 0.2 0.2", "0 0.5 0.5 -0.2 0.2", "0 nan 0 1 1"]
)
def test_a_cut_or_impossible_line_is_refused(tmp_path, text):
    with pytest.raises(DataError, match=r"0\.txt"):
        ingest(with_lines(tmp_path, text), tmp_path)


@pytest.fixture
def coco_truth(tmp_path):
    images = [{"id": n, "file_name": f"{name}.jpg", "width": 16, "height": 12} for n, name in enumerate("ab")]
    box = {"id": 1, "image_id": 1, "category_id": 17, "bbox": [6, 3, 4, 6], "area": 24, "iscrowd": 0}
    categories = [{"id": 17, "name": "cat"}, {"id": 1, "name": "person"}]
    save(tmp_path / "truth.json", {"images": images, "annotations": [box], "categories": categories})
    return ingest(tmp_path / "truth.json", tmp_path)[0]


CAT = "1 0.5 0.5 0.25 0.5 0.9"


@pytest.mark.parametrize(
    "files",
    [
        {"b.txt": CAT, "a.txt": ""},
        {"labels/b.txt": CAT},
        {"labels/b.txt": CAT, "a.jpg": None, "b.jpg": None, "crops/cat/b2.jpg": None},
        {"labels/b.txt": CAT, "val_batch0_pred.jpg": None, "args.yaml": "name: val"},
        {"labels/b.txt": "0" + CAT[1:], "data.yaml": NAMES},
    ],
)
def test_predictions_as_they_are_saved_need_only_like(tmp_path, coco_truth, files):
    coco_truth.ingest(folder(tmp_path / "model", files), like="truth")
    assert coco_truth.evaluate("model", "truth", "ap").summary["AP"] == pytest.approx(1)


def test_predictions_for_one_of_two_namesakes_need_their_folder(tmp_path):
    store, _ = ingest(
        folder(tmp_path / "set", labelled("images/train/1", "images/val/1") | {"data.yaml": NAMES}), tmp_path
    )
    with pytest.raises(DataError, match="'train_1' or 'val_1'"):
        store.ingest(folder(tmp_path / "bare", {"1.txt": CAT}), like="set")
    store.ingest(folder(tmp_path / "model", {"labels/val/1.txt": CAT}), like="set")
    assert query(store, "SELECT video_id, label FROM annotations WHERE dataset = 'model'") == [
        ("val_1", "dog")
    ]
