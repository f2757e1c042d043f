"""COCO files as tools really write them."""

import json

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store
from tests.builders import counts, rows_of

SQUARE, POINTS = [1, 1, 5, 1, 5, 4, 1, 4], [[1, 1], [5, 1], [5, 4], [1, 4]]
RLE = {"size": [6, 8], "counts": [7, 3, 3, 3, 3, 3, 3, 3, 20]}
IMAGE = {"id": 1, "file_name": "a.jpg", "width": 8, "height": 6}
OBJECT = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [SQUARE], "bbox": [1, 1, 4, 3]}
CAT = {"id": 1, "name": "cat"}


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def new(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def coco(file, objects=(OBJECT,), images=(IMAGE,), categories=(CAT,)):
    new(file).write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    return file


def said(report):
    return counts(report).keys() - {"no_image"}


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        ({"iscrowd": 0.0}, set()),
        ({"area": float("nan"), "note": 'NaN "Infinity'}, {"not_a_number"}),
        ({"segmentation": SQUARE}, {"reshaped"}),
        ({"segmentation": POINTS}, {"reshaped"}),
        ({"segmentation": [POINTS]}, {"reshaped"}),
        ({"segmentation": [RLE]}, {"reshaped"}),
        ({"segmentation": RLE | {"counts": "b'73300000a0'"}}, {"reshaped"}),
        ({"segmentation": [], "bbox": {"x": 1, "y": 1, "width": 4, "height": 3}}, {"reshaped"}),
        ({"segmentation": [], "attributes": {"rotation": "left"}}, set()),
    ],
)
def test_an_object_with_one_meaning_is_read(store, tmp_path, change, codes):
    assert said(store.ingest(coco(tmp_path / "c.json", [OBJECT | change]))) == codes
    [row] = rows_of(store)
    assert [row[name] for name in ("x0", "y0", "x1", "y1", "area")] == [1, 1, 5, 4, 12]
    assert json.loads(row["extra"] or "{}").get("coco", {}).get("note") == change.get("note")


def test_an_infinite_box_fails_alone_and_captions_are_counted(store, tmp_path):
    bad = {"id": 2, "image_id": 2, "category_id": 1, "bbox": [float("inf")] * 4}
    file = coco(
        tmp_path / "c.json",
        [OBJECT, bad, {"id": 3, "image_id": 1, "caption": "A cat"}],
        [IMAGE, IMAGE | {"id": 2}],
    )
    report = store.ingest(file, on_error="skip")
    assert (report.annotations, said(report)) == (1, {"not_a_number", "captions"})
    assert "Infinity" in report.skipped[0].reason


def test_roboflows_root_gives_way_to_the_class_unless_the_dataset_has_it_otherwise(store, tmp_path):
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}, CAT | {"supercategory": "cat"}]
    store.ingest(coco(tmp_path / "c.json", categories=categories))
    with store.write("older") as writer:
        writer.add_labels([{"label": "cat", "label_id": 0}, {"label": "cat#1", "label_id": 1}])
    store.ingest(tmp_path / "c.json", name="older", mode="append")
    assert [row["label"] for row in rows_of(store)] == ["cat", "cat#1"]
    store.select(dataset="c").export(tmp_path / "out.json", "coco")
    assert json.loads((tmp_path / "out.json").read_text())["categories"] == categories


@pytest.mark.parametrize(
    ("size", "orientation", "codes"),
    [((8, 6), 1, set()), ((6, 8), 6, set()), ((9, 8), 1, {"photo_size"}), ((4, 3), 1, {"photo_size"})],
)
def test_a_photos_size_is_compared_with_its_labels(store, tmp_path, size, orientation, codes):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", size).save(new(tmp_path / "in/a.jpg"), exif=exif)
    assert said(store.ingest(coco(tmp_path / "in/c.json"))) == codes


def test_a_width_and_a_height_that_are_swapped_are_refused(store, tmp_path):
    Image.new("RGB", (6, 8)).save(new(tmp_path / "in/a.jpg"))
    with pytest.raises(DataError, match=r"a.jpg is 6 x 8, but its labels are 8 x 6. Swap"):
        store.ingest(coco(tmp_path / "in/c.json"))


def test_two_file_names_never_share_a_photo(store, tmp_path):
    Image.new("RGB", (8, 6)).save(new(tmp_path / "in/images/0.jpg"))
    images = [IMAGE | {"file_name": "0.jpg"}, IMAGE | {"id": 2, "file_name": "cam2/0.jpg"}]
    assert counts(store.ingest(coco(tmp_path / "in/c.json", images=images))) == {"no_image": 1}
    assert [row["video_id"] for row in rows_of(store, "assets")] == ["1"]


@pytest.mark.parametrize(("shade", "samples"), [(0, 1), (200, 2)])
def test_equal_entries_are_one_sample_only_if_their_photos_are_equal(store, tmp_path, shade, samples):
    for split, grey in (("train", 0), ("val", shade)):
        coco(tmp_path / f"in/{split}/c.json", [])
        Image.new("L", (8, 6), grey).save(tmp_path / f"in/{split}/a.jpg")
    assert store.ingest(tmp_path / "in").samples == samples


def test_a_model_that_found_nothing_has_only_negatives(store, tmp_path):
    store.ingest(coco(tmp_path / "truth.json"))
    (tmp_path / "model.json").write_text("[]")
    store.ingest(tmp_path / "model.json", like="truth")
    assert [len(frame.labels) for frame in store.select(dataset="model").frames()] == [0]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_panoptic_predictions_need_only_annotations_and_may_list_0(store, tmp_path, mode):
    store.ingest(coco(tmp_path / "truth.json"))
    colours = np.zeros((6, 8, 3), np.uint8)
    colours[:2] = (51, 102, 0)
    Image.fromarray(colours).convert(mode).save(new(tmp_path / "in/a.png"))
    segments = [{"id": id_, "category_id": 1} for id_ in (0, 51 + 102 * 256, 7)]
    entry = {"image_id": 1, "file_name": "a.png", "segments_info": segments}
    (tmp_path / "in/model.json").write_text(json.dumps({"annotations": [entry]}))
    assert said(store.ingest(tmp_path / "in/model.json", like="truth")) == {"empty_segments"}
    assert [mask.array.sum() for mask in store.select(dataset="model").masks()] == [32, 16, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"images": [], "annotations": [{"caption": "x"}]}', "captions"),
        ('{"shapes": []}', "would have the keys"),
        ("{'images': []}", "line 1"),
        ('[{"file_name": "a.jpg", "category_id": 1, "bbox": [0, 0, 1, 1]}]', "no image_id"),
    ],
)
def test_a_json_file_that_is_refused_is_told_why(store, tmp_path, text, cause):
    store.ingest(coco(tmp_path / "truth.json"))
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(DataError, match=cause):
        store.ingest(tmp_path / "a.json", like="truth")
