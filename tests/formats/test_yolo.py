import pytest
import yaml

from arrowseg import Store
from tests.builders import counts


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


def test_training_images_never_validate(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("voc") as writer:
        for split in ("train", "trainval", "val2012"):
            writer.add_sample(split, width=2, height=2, splits=split)
    store.select().export(tmp_path / "out", "yolo")
    listed = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (listed["train"], listed["val"]) == ("images/train", "images/val2012")
