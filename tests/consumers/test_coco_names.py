"""The ids and file names of COCO exports, after merges and filters."""

import json
from pathlib import Path

import cv2
import numpy as np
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


@pytest.mark.parametrize("name", ["a.png", "/home/me/a.png", "..\\a.png", None])
def test_no_file_name_comes_twice_in_one_json(tmp_path, name):
    store = Store.create(tmp_path / "store")
    for job in ("one", "two"):
        if name:
            (folder := tmp_path / job).mkdir()
            images = [{"id": 1, "file_name": name, "width": 32, "height": 24}]
            (folder / "instances.json").write_text(json.dumps({"images": images, "annotations": []}))
            store.ingest(folder, "coco")
        else:
            (tmp_path / job).mkdir()
            Image.new("L", (32, 24)).save(tmp_path / job / "a.png")
            with store.write(job, images=tmp_path / job) as writer:
                writer.add_sample("1", width=32, height=24, image="a.png")
    store.select().copy_to("all", keep_empty=True, join=False)
    images = document(store.select(dataset="all"), tmp_path / "o.json")["images"]
    assert len({image["file_name"] for image in images}) == 2


def film(name, licence, numbers=(1, 2)):
    """A file of two videos with one frame each. Whatever points at a list also says what it means."""
    meant = {"licence": licence}
    shape = {"category_id": 1, "segmentation": [[2, 2, 10, 2, 10, 10, 2, 10]], "area": 64}
    frames = [{"video_id": number, "video": f"{name}{number}"} for number in numbers]
    return {
        "info": {"year": 2020},
        "licenses": [{"id": 7, "name": "unused"}, *([{"id": 1, "name": licence}] if licence else [])],
        "videos": [{"id": number, "name": f"{name}{number}", "license": 1} | meant for number in numbers],
        "images": [
            own
            | meant
            | {"id": number, "file_name": f"{number}.png", "width": 32, "height": 24, "license": 1}
            for number, own in enumerate(frames)
        ],
        "annotations": [
            own | shape | {"id": number, "image_id": number} for number, own in enumerate(frames)
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }


def check_pointers(written, *, images):
    licences, videos = ({own["id"]: own["name"] for own in written[key]} for key in ("licenses", "videos"))
    assert (len(licences), len(videos)) == (len(written["licenses"]), len(written["videos"]))
    assert (len(written["images"]), written["info"]) == (images, {"year": 2020})
    for entry in (*written["images"], *written["videos"]):
        assert licences.get(entry.get("license")) == entry["licence"]
    for entry in (*written["images"], *written["annotations"]):
        assert videos[entry["video_id"]] == entry["video"]
    return licences


def ingest_films(store, folder, **films):
    folder.mkdir()
    for split, content in films.items():
        (folder / f"instances_{split}.json").write_text(json.dumps(content))
    store.ingest(folder)


def test_licences_and_videos_stay_with_their_images_in_a_merge_and_in_one_file(tmp_path):
    store = Store.create(tmp_path / "store")
    ingest_films(store, tmp_path / "a", train=film("a", "free"), val=film("b", "closed"))
    ingest_films(store, tmp_path / "c", train=film("c", "closed", (2, 3)))
    ingest_films(store, tmp_path / "d", train=film("d", None))
    check_pointers(document(store.select(dataset="a"), tmp_path / "o.json"), images=4)
    store.select().copy_to("all")
    licences = check_pointers(document(store.select(dataset="all"), tmp_path / "o.json"), images=8)
    assert licences == {7: "unused", 1: "free", 2: "closed"}
    check_pointers(document(store.select(dataset="all", split="val"), tmp_path / "o"), images=2)


def test_predictions_keep_the_licences_of_their_truth_in_a_merge(tmp_path):
    store = Store.create(tmp_path / "store")
    ingest_films(store, tmp_path / "a", val=film("a", "free"))
    ingest_films(store, tmp_path / "b", val=film("b", "closed"))
    (tmp_path / "c.json").write_text(json.dumps(film("b", "closed")["annotations"]))
    store.ingest(tmp_path / "c.json", like="b")
    store.select().copy_to("all", join=False)
    check_pointers(document(store.select(dataset="all"), tmp_path / "o.json"), images=6)


@pytest.mark.parametrize("name", ["o.json", "o"])
def test_pycocotools_reads_a_dataset_that_was_merged_filtered_and_reviewed(tmp_path, name):
    store = Store.create(tmp_path / "store")
    for job, licence in (("a", "free"), ("b", "closed")):
        ingest_films(store, tmp_path / job, val=film(job, licence))
    store.select().copy_to("all")
    store.select(dataset="all", video_id="a_1").update(status="rejected")
    store.select(dataset="all", video_id="b_0").update(status="approved")
    chosen = store.select("video_id <> 'b_1'", dataset="all")
    chosen.export(out := tmp_path / name, "coco", keep_empty=True)
    truth = COCO(out if out.suffix else next(out.rglob("*.json")))
    check_pointers(truth.dataset, images=3)
    assert len({image["file_name"] for image in truth.imgs.values()}) == 3
    assert [truth.imgs[entry["image_id"]]["video"] for entry in truth.anns.values()] == ["a1", "b1"]
    assert all((truth.annToMask(entry) == CAT["mask"]).all() for entry in truth.anns.values())
    chosen.export(tmp_path / "m.json", "coco-results")
    scorer = COCOeval(truth, truth.loadRes(str(tmp_path / "m.json")), "segm")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    assert scorer.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("orientation", [1, 2, 3, 6])
def test_an_image_with_no_size_is_labelled_on_the_upright_photo(tmp_path, orientation):
    pixels, exif = np.zeros((24, 40), np.uint8), Image.Exif()
    pixels[:8, :16], exif[274] = 255, orientation
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif, quality=95)
    white = cv2.imread(str(tmp_path / "a.jpg"), cv2.IMREAD_GRAYSCALE) > 128
    x, y, width, height = cv2.boundingRect(white.view(np.uint8))
    polygon = [x, y, x + width, y, x + width, y + height, x, y + height]
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "segmentation": [polygon]}],
        "categories": [{"id": 1, "name": "white"}],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "a.json")
    frame = store.select().frames()[0]
    assert np.array_equal(frame.label_map(by="label_id") == 1, white)
    assert np.array_equal(frame.image() > 128, white)
    store.select().export(tmp_path / "o", "coco")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "o/images/a.jpg")) > 128, white)
