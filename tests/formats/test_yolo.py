from collections import Counter

import pytest
import yaml

from arrowseg import Store
from tests.builders import counts, rectangle


def test_the_layout_pairs_images_with_labels_and_reports_the_worst_iou(streets, tmp_path):
    report = streets[0].select().export(tmp_path / "out", "yolo")
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text()) == {
        "train": "images/train",
        "val": "images/val",
        "names": {0: "road", 1: "sky", 2: "car", 3: "person"},
    }
    for kind, suffix in (("images", "png"), ("labels", "txt")):
        assert sorted(file.name for file in (tmp_path / "out" / kind / "val").iterdir()) == [
            f"000{n}.{suffix}" for n in (0, 3)
        ]
    assert "the worst has an IoU of 1.0000" in str(report)


@pytest.mark.parametrize(
    ("shapes", "line"), [(None, "0 0.125 0.5 0.25 0.5"), ("segments", "0 0 0.25 0.25 0.25 0.25 0.75 0 0.75")]
)
def test_boxes_are_clipped_and_counted(tmp_path, shapes, line):
    store = Store.create(tmp_path / "store")
    with store.write("boxes") as writer:
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "x", "box": box} for box in ((-4, 6, 8, 18), (40, 0, 50, 5))], "a")
    found = counts(store.select().export(tmp_path / "out", "yolo", shapes=shapes))
    assert (tmp_path / "out/labels/unsplit/a.txt").read_text() == f"{line}\n"
    assert (found["clipped_boxes"], found["empty_shapes"], found["renumbered_labels"]) == (1, 1, 1)


def with_splits(folder, samples):
    """The samples that each key of data.yaml leads to, and the warnings' counts."""
    store = Store.create(folder / "store")
    with store.write("d") as writer:
        for name, splits in samples.items():
            writer.add_sample(name, width=2, height=2, splits=splits.split())
    report = store.select().export(folder / "out", "yolo", images="none")
    config = yaml.safe_load((folder / "out/data.yaml").read_text())
    seen = {}
    for role in config.keys() - {"names"}:
        paths = [config[role]] if isinstance(config[role], str) else config[role]
        files = [file for path in paths for file in (folder / "out/labels" / path[7:]).iterdir()]
        seen[role] = "".join(sorted(file.stem for file in files))
    said = Counter()
    for notice in report.warnings:
        said[notice.code] += notice.count
    return seen, said


@pytest.mark.parametrize(
    ("samples", "seen", "said"),
    [
        ({"a": "train", "b": "trainval", "c": "val2012"}, {"train": "a", "val": "c"}, {"splits_lost": 1}),
        ({"a": "val", "b": "test"}, {"train": "", "val": "a", "test": "b"}, {"missing_split": 1}),
        ({"a": "test-dev"}, {"train": "", "val": "", "test": "a"}, {"missing_split": 1}),
        ({"a": "train", "b": "test"}, {"train": "a", "val": "a", "test": "b"}, {"missing_split": 1}),
        ({"a": "", "b": "night"}, {"train": "ab", "val": "ab"}, {"missing_split": 1}),
        ({"a": "", "b": "valid", "c": "holdout"}, {"train": "a", "val": "b", "test": "c"}, {}),
        ({"a": "trainval", "b": "trainval val"}, {"train": "a", "val": "b"}, {"splits_lost": 1}),
        ({"a": "night val"}, {"train": "", "val": "a"}, {"splits_lost": 1, "missing_split": 1}),
        ({"a": "train", "b": "train val"}, {"train": "ab", "val": "b"}, {"missing_split": 1}),
        (
            {"a": "train night", "b": "val", "c": "night", "d": ""},
            {"train": "a", "val": "b"},
            {"splits_lost": 2},
        ),
    ],
)
def test_held_out_samples_are_not_trained_on_and_unseen_ones_are_counted(tmp_path, samples, seen, said):
    assert with_splits(tmp_path, samples) == (seen, said)


@pytest.mark.parametrize("shapes", ["boxes", "segments"])
def test_a_crowd_is_left_out_and_counted_once(tmp_path, shapes):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_sample("a", width=32, height=24)
        crowds = [{"mask": rectangle(0, 0, 30, 20)}, {"box": (0, 0, 40, 9)}]
        writer.add_annotations([{"label": "crowd", "is_crowd": True} | crowd for crowd in crowds], "a")
        writer.add_annotations([{"label": "one", "mask": rectangle(8, 6, 16, 18)}], "a")
    found = counts(store.select().export(tmp_path / "out", "yolo", shapes=shapes))
    [line] = (tmp_path / "out/labels/unsplit/a.txt").read_text().splitlines()
    assert (line[0], found["is_crowd_lost"], found["no_image"], "clipped_boxes" in found) == (
        "1",
        2,
        1,
        False,
    )
    assert found["masks_as_boxes" if shapes == "boxes" else "worst_iou"] == 1
