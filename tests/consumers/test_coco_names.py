"""The ids and file names of COCO exports, after merges and filters."""

import json
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from arrowseg import Store
from tests.builders import counts, rectangle
from tests.consumers.test_coco_tools import average_precision

CAT = {"label": "cat", "mask": rectangle(2, 2, 10, 10)}


def merged(folder, jobs, split=""):
    """A store with the dataset `all`, from a file for each job: an image id, a photo and an annotation id."""
    store = Store.create(folder / "store")
    for number, (image_id, name, annotation_id) in enumerate(jobs):
        (job := folder / f"job{number}").mkdir()
        Image.new("L", (32, 24), 50 * number).save(job / name)
        shape = {"segmentation": [[2, 2, 10, 2, 10, 10, 2, 10]], "category_id": 1}
        document = {
            "images": [{"id": image_id, "file_name": name, "width": 32, "height": 24}],
            "annotations": [shape | {"id": annotation_id, "image_id": image_id}],
            "categories": [{"id": 1, "name": "cat"}],
        }
        (job / f"instances{split}.json").write_text(json.dumps(document))
        store.ingest(job)
    store.select().copy_to("all")
    return store


def document(selection, out, format_="coco"):
    selection.export(out, format_, overwrite=True)
    return json.loads((out if out.suffix else next(out.rglob("*.json"))).read_text())


JOBS = {
    "repeated ids": [(1, "a.png", 1), (1, "a.png", 1)],
    "ids from 0": [(0, "a.png", 0), (1, "b.png", 1)],
    "numbers and text": [(1, "a.png", "x"), ("b", "b.png", 0.0)],
    "one stem": [(1, "a.png", 1), (2, "a.jpg", 1)],
}


@pytest.mark.parametrize("jobs", ["repeated ids", "ids from 0", "numbers and text"])
def test_pycocotools_scores_filtered_predictions_against_the_whole_truth(tmp_path, jobs):
    store = merged(tmp_path, JOBS[jobs])
    with store.write("model", like="all") as writer:
        for frame, score in zip(store.select(dataset="all").frames(), (0.1, 0.9), strict=True):
            writer.add_annotations([CAT | {"confidence": score}], frame.video_id)
    assert "renumbered" in counts(store.select(dataset="all").export(tmp_path / "t.json", "coco"))
    for least, expected in ((0, 1), (0.5, 51 / 101)):
        document(store.select(f"confidence > {least}", dataset="model"), tmp_path / "m.json", "coco-results")
        found = average_precision((COCO, COCOeval), tmp_path / "t.json", tmp_path / "m.json")
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("jobs", ["repeated ids", "one stem"])
@pytest.mark.parametrize(("name", "format_"), [("o.json", "coco"), ("o", "coco"), ("o", "coco-panoptic")])
def test_a_filter_changes_no_id_and_no_name(tmp_path, jobs, name, format_):
    store = merged(tmp_path, JOBS[jobs])
    whole = document(store.select(dataset="all"), tmp_path / name, format_)
    last = store.select(dataset="all").frames()[1].video_id
    part = document(store.select(dataset="all", video_id=last), tmp_path / name, format_)
    assert (part["images"], part["annotations"]) == (whole["images"][1:], whole["annotations"][1:])


def test_made_annotation_ids_are_places_in_the_dataset(tmp_path, small_files):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        for name in "abcd":
            writer.add_sample(name, width=32, height=24)
            writer.add_annotations([{"label": "x", "box": (x, 0, 20, 5)} for x in range(6)], name)
    store.select("x0 = 1").delete()
    entries = document(store.select("x0 = 3"), tmp_path / "o.json")["annotations"]
    assert [entry["id"] for entry in entries] == [3, 8, 13, 18]


@pytest.mark.parametrize("jobs", JOBS)
def test_each_panoptic_png_has_the_stem_of_its_own_photo(tmp_path, jobs):
    written = document(merged(tmp_path, JOBS[jobs]).select(dataset="all"), tmp_path / "o", "coco-panoptic")
    for number, (image, entry) in enumerate(zip(written["images"], written["annotations"], strict=True)):
        assert Path(entry["file_name"]) == Path(image["file_name"]).with_suffix(".png")
        assert (tmp_path / "o/annotations/panoptic" / entry["file_name"]).is_file()
        with Image.open(tmp_path / "o/images" / image["file_name"]) as photo:
            assert photo.getpixel((0, 0)) == 50 * number


def test_a_photo_named_after_its_sample_does_not_overwrite_a_sources_own(tmp_path):
    store = merged(tmp_path, [(1, "a.png", 1)], split="_val")
    with store.write("all", mode="append", images=tmp_path / "job0") as writer:
        writer.add_sample("a", width=32, height=24, image="a.png", splits="val")
    written = document(store.select(dataset="all"), tmp_path / "o")
    assert [image["file_name"] for image in written["images"]] == ["a.png", "a/a.png"]


def test_new_names_and_the_splits_of_one_file_are_counted(tmp_path):
    both = merged(tmp_path, JOBS["repeated ids"], split="_val").select(dataset="all")
    assert counts(both.export(tmp_path / "o", "coco"))["renamed"] == 1
    assert counts(both.export(tmp_path / "o.json", "coco"))["splits_lost"] == 2


def test_segment_ids_that_a_png_cannot_hold_are_counted(tmp_path):
    both = merged(tmp_path, [(1, "a.png", 256**3)]).select(dataset="all")
    assert counts(both.export(tmp_path / "o", "coco-panoptic"))["renumbered"] == 1
