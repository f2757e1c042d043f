"""Our COCO files, in the programs that evaluate with them."""

import json

import hotcoco
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from arrowseg import Store
from tests.builders import counts, rectangle

CAR = {"label": "car", "mask": rectangle(2, 2, 12, 12)}


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def average_precision(tools, truth_file, results_file):
    truth = tools[0](str(truth_file))
    load = getattr(truth, "loadRes", None) or truth.load_res
    evaluation = tools[1](truth, load(str(results_file)), "segm")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    return evaluation.stats[0]


@pytest.mark.parametrize(
    "tools", [(COCO, COCOeval), (hotcoco.COCO, hotcoco.COCOeval)], ids=["pycocotools", "hotcoco"]
)
def test_perfect_predictions_of_named_photos_videos_and_boxes_score_1(store, tmp_path, tools):
    rows = {
        "a photo": [CAR],
        "7": [CAR, {"label": "bus", "box": (1, 1, 9, 5)}],
        "clip": [CAR | {"start_frame": 8}],
    }
    with store.write("truth") as writer:
        for name, own in rows.items():
            writer.add_sample(name, width=32, height=24, frame_count=9 if name == "clip" else 1)
            writer.add_annotations(own, name)
        writer.add_annotations([CAR | {"start_frame": 2, "is_crowd": True}], "clip")
    with store.write("model", like="truth") as writer:
        for name, own in rows.items():
            writer.add_annotations([row | {"confidence": 0.9} for row in own], name)
    assert counts(store.select(dataset="truth").export(tmp_path / "t.json", "coco"))["boxes_as_polygons"] == 1
    store.select(dataset="model").export(tmp_path / "m.json", "coco-results")
    assert average_precision(tools, tmp_path / "t.json", tmp_path / "m.json") == pytest.approx(1)
    store.ingest(tmp_path / "m.json", like="truth")
    query = "SELECT video_id, start_frame, kind, label, area FROM annotations WHERE dataset = ? ORDER BY ALL"
    assert store.sql(query, ["m"]).fetchall() == store.sql(query, ["model"]).fetchall()


def test_pycocotools_finds_every_object_of_files_that_were_appended(store, tmp_path):
    for number in (1, 2):
        objects = [
            {"id": id_, "image_id": number, "category_id": 1, "bbox": [0, 0, 1, 1]} for id_ in (1, 2, 2)
        ]
        images, categories = [{"id": number, "width": 2, "height": 2}], [{"id": 1, "name": "x"}]
        (tmp_path / "in.json").write_text(
            json.dumps({"images": images, "annotations": objects, "categories": categories})
        )
        assert counts(store.ingest(tmp_path / "in.json", mode="append"))["repeated_ids"] == 1
    assert counts(store.select().export(tmp_path / "out.json", "coco"))["renumbered"] == 4
    loaded = COCO(tmp_path / "out.json")
    assert ([len(loaded.getAnnIds(image)) for image in (1, 2)], len(loaded.anns)) == ([3, 3], 6)
    assert loaded.getAnnIds(1)[:2] == [1, 2]


def test_panoptic_segments_are_those_of_the_png_with_one_for_each_stuff_class(store, tmp_path):
    """panopticapi takes areas from the JSON, and fails on a segment that the PNG lacks."""
    with store.write("d") as writer:
        writer.add_labels([{"label": "grass", "is_thing": False}])
        writer.add_sample("a", width=32, height=24)
        grass = [{"label": "grass", "mask": rectangle(x, 0, x + 5, 24)} for x in (0, 20)]
        writer.add_annotations([CAR, *grass, CAR], "a")
    report = store.select().export(tmp_path / "out", "coco-panoptic")
    assert (counts(report)["merged_masks"], counts(report)["empty_shapes"]) == (1, 1)
    [entry] = json.loads((tmp_path / "out/annotations/panoptic.json").read_text())["annotations"]
    ids = np.array(Image.open(tmp_path / "out/annotations/panoptic/a.png")) @ (1, 256, 256**2)
    assert {s["id"]: s["area"] for s in entry["segments_info"]} == {
        n: (ids == n).sum() for n in np.unique(ids) if n
    }
    assert [segment["bbox"] for segment in entry["segments_info"]] == [[0, 0, 25, 24], [2, 2, 10, 10]]
