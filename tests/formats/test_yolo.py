import numpy as np
import pytest
import yaml
from pycocotools import mask as tools

from arrowseg import Store
from arrowseg.formats.common.outlines import bridged_outline, rasterise
from tests.builders import counts, rectangle
from tests.masks.shapes import random_masks


def test_pycocotools_fills_a_bridged_outline_to_its_mask():
    for mask in filter(np.any, random_masks(8, 60)):
        outline = bridged_outline(mask)
        assert np.array_equal(
            tools.decode(tools.frPyObjects([outline.ravel().tolist()], *mask.shape))[..., 0], mask
        )
        assert np.array_equal(rasterise(outline, *mask.shape), mask)


def test_a_polygon_that_is_off_by_a_pixel_scores_below_one():
    assert np.array_equal(
        rasterise(np.add(bridged_outline(rectangle(2, 2, 6, 6)), (1, 0)), 24, 32), rectangle(3, 2, 7, 6)
    )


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
