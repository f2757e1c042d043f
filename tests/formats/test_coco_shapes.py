"""COCO shapes in shares or with a rotation, and what `extra` keeps of a row that is then edited."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as tools
from pycocotools.coco import COCO

from arrowseg import DataError, Store
from tests.builders import counts, rectangle, rows_of

OUTLINE, BOX = [4, 6, 16, 6, 16, 18, 4, 18], [4, 6, 12, 12]
OUTLINE_SHARES, BOX_SHARES = [0.125, 0.25, 0.5, 0.25, 0.5, 0.75, 0.125, 0.75], [0.125, 0.25, 0.375, 0.5]
MASK = rectangle(4, 6, 16, 18)
RLE = {"size": [24, 32], "counts": tools.encode(np.asfortranarray(MASK, np.uint8))["counts"].decode()}
PIXELS = {"segmentation": [OUTLINE], "bbox": BOX, "area": 144}
SHARES = {"segmentation": [OUTLINE_SHARES], "bbox": BOX_SHARES, "area": 0.1875}


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def entries(objects):
    return [{"id": n, "image_id": 1, "category_id": 1} | more for n, more in enumerate(objects, 1)]


def coco(file, objects):
    images, categories = [{"id": 1, "width": 32, "height": 24}], [{"id": 1, "name": "cat"}]
    file.write_text(json.dumps({"images": images, "annotations": entries(objects), "categories": categories}))
    return file


def ingest(store, folder, format_, objects):
    """As the dataset `d`, beside a `truth` with one object."""
    store.ingest(coco(folder / "truth.json", [PIXELS]))
    if format_ == "coco":
        return store.ingest(coco(folder / "d.json", objects))
    if format_ == "coco-results":
        (folder / "d.json").write_text(json.dumps(entries(objects)))
    else:
        colours = np.zeros((24, 32, 3), np.uint8)
        colours[MASK, 0] = 1
        Image.fromarray(colours).save(folder / "1.png")
        segments = [{"id": 1, "category_id": 1} | more for more in objects]
        annotation = {"image_id": 1, "file_name": "1.png", "segments_info": segments}
        (folder / "d.json").write_text(json.dumps({"annotations": [annotation]}))
    return store.ingest(folder / "d.json", like="truth")


def exported(store, folder, format_="coco"):
    store.select(dataset="d").export(folder / "out", format_, overwrite=True)
    [file] = (folder / "out").rglob("*.json")
    value = json.loads(file.read_text())
    if format_ == "coco-results":
        return value
    return value["annotations"] if format_ == "coco" else value["annotations"][0]["segments_info"]


def shapes(store, dataset="d"):
    rows = [row for row in rows_of(store) if row["dataset"] == dataset]
    return [[row[name] for name in ("x0", "y0", "x1", "y1", "area")] for row in rows]


@pytest.mark.parametrize("format_", ["coco", "coco-results"])
@pytest.mark.parametrize(
    "objects",
    [
        [SHARES],
        [SHARES] * 300,
        [{"bbox": BOX_SHARES}],
        [{"bbox": dict(zip("xywh", BOX_SHARES, strict=True)), "segmentation": OUTLINE_SHARES}],
        [{"segmentation": [OUTLINE_SHARES], "bbox": BOX}],
        [{"segmentation": [OUTLINE], "bbox": BOX_SHARES}, {"bbox": BOX_SHARES}],
        [{"segmentation": RLE, "bbox": BOX_SHARES}],
        [SHARES, {"segmentation": RLE, "bbox": BOX, "iscrowd": 1}],
    ],
)
def test_shares_of_the_image_are_scaled(store, tmp_path, format_, objects):
    assert counts(ingest(store, tmp_path, format_, objects))["reshaped"] == len(objects)
    assert shapes(store) == [[4, 6, 16, 18, 144]] * len(objects)
    assert [(entry["bbox"], entry["area"]) for entry in exported(store, tmp_path)] == [(BOX, 144)] * len(
        objects
    )


def test_whole_shares_and_keypoints_are_scaled_with_the_rest(store, tmp_path):
    ingest(store, tmp_path, "coco", [SHARES | {"keypoints": [0.5, 0.5, 2]}, {"bbox": [0, 0, 1, 1]}])
    assert shapes(store)[1] == [0, 0, 32, 24, 768]
    assert exported(store, tmp_path)[0]["keypoints"] == [16, 12, 2]


def test_a_panoptic_box_in_shares_gives_way_to_that_of_the_png(store, tmp_path):
    ingest(store, tmp_path, "coco-panoptic", [{"bbox": BOX_SHARES, "area": 0.1875}])
    assert [(entry["bbox"], entry["area"]) for entry in exported(store, tmp_path)] == [(BOX, 144)]


@pytest.mark.parametrize("other", [PIXELS, {"bbox": BOX}, {"segmentation": [OUTLINE]}, {"segmentation": RLE}])
def test_a_speck_in_a_file_of_pixels_stays_a_speck(store, tmp_path, other):
    assert "reshaped" not in counts(ingest(store, tmp_path, "coco", [SHARES, other]))
    drawn = tools.area(tools.frPyObjects([OUTLINE_SHARES], 24, 32))[0]
    assert [area for *_, area in shapes(store)] == [drawn, 144]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([PIXELS] * 700 + [SHARES] * 300, "300 of its objects, such as annotation 701"),
        ([PIXELS, SHARES, SHARES], "others have pixels"),
        ([{"bbox": [0.7, 0.5, 0.6, 0.4]}], "centres or corners"),
    ],
)
def test_shares_with_more_than_one_meaning_are_refused(store, tmp_path, objects, cause):
    with pytest.raises(DataError, match=rf"d\.json: .*{cause}.*multiply each x"):
        ingest(store, tmp_path, "coco", objects)


@pytest.mark.parametrize(
    ("turn", "box"),
    [
        ({"attributes": {"rotation": 90.0}}, [14, 4, 18, 20]),
        ({"rotation": -270, "segmentation": []}, [14, 4, 18, 20]),
        ({"rotation": "90", "bbox": [0.25, 10 / 24, 0.5, 4 / 24]}, [14, 4, 18, 20]),
        ({"rotation": 180}, [8, 10, 24, 14]),
    ],
)
def test_a_box_with_quarter_turns_is_a_box(store, tmp_path, turn, box):
    ingest(store, tmp_path, "coco", [{"bbox": [8, 10, 16, 4]} | turn])
    assert (rows_of(store)[-1]["kind"], shapes(store)) == ("box", [[*box, 64]])


@pytest.mark.parametrize("format_", ["coco", "coco-results"])
@pytest.mark.parametrize("angle", [30, 90, 300])
def test_a_turned_box_is_turned_once(store, tmp_path, format_, angle):
    ingest(store, tmp_path, format_, [{"bbox": [8, 10, 16, 4], "attributes": {"rotation": angle}}, PIXELS])
    corners = cv2.boxPoints(((16, 12), (16, 4), angle))
    expected = tools.decode(tools.frPyObjects([corners.ravel().tolist()], 24, 32))[..., 0]
    store.select(dataset="d").export(tmp_path / "again.json", "coco")
    loaded = COCO(tmp_path / "again.json")
    entry = loaded.dataset["annotations"][0]
    assert np.array_equal(loaded.annToMask(entry), expected)
    assert entry["bbox"] == pytest.approx([*corners.min(axis=0), *np.ptp(corners, axis=0)], abs=1e-4)
    assert (entry["attributes"], entry["arrowseg_rotation"]) == ({"rotation": 0}, angle)
    store.ingest(tmp_path / "again.json")
    assert shapes(store, "again") == shapes(store)
    assert shapes(store)[0][-1] == expected.sum()


def test_a_mask_with_a_rotation_is_turned_already(store, tmp_path):
    ingest(store, tmp_path, "coco", [{"segmentation": RLE, "bbox": BOX, "attributes": {"rotation": 30}}])
    assert shapes(store) == [[4, 6, 16, 18, 144]]


@pytest.mark.parametrize("format_", ["coco", "coco-results", "coco-panoptic"])
@pytest.mark.parametrize("score", [0.5, 1 / 3, "0.123456789012"])
def test_edits_win_over_what_the_source_said(store, tmp_path, format_, score):
    shape = {} if format_ == "coco-panoptic" else {"segmentation": [OUTLINE]}
    ingest(
        store, tmp_path, format_, [shape | {"score": score, "iscrowd": 1, "area": 9, "bbox": [1, 2, 3, 4]}]
    )
    assert float(exported(store, tmp_path, format_)[0]["score"]) == float(score)
    store.select(dataset="d").update(confidence=0.25, is_crowd=False, mask=rectangle(0, 0, 5, 2))
    [entry] = exported(store, tmp_path, format_)
    assert (entry["score"], entry["iscrowd"]) == (0.25, 0)
    assert (entry.get("area", 10), entry.get("bbox", [0, 0, 5, 2])) == (10, [0, 0, 5, 2])
    store.select(dataset="d").update(confidence=None)
    assert exported(store, tmp_path, format_)[0].get("score") == (1 if format_ == "coco-results" else None)


@pytest.mark.parametrize("format_", ["coco", "coco-results", "coco-panoptic"])
def test_a_score_outside_0_to_1_comes_back(store, tmp_path, format_):
    shape = {} if format_ == "coco-panoptic" else PIXELS
    assert counts(ingest(store, tmp_path, format_, [shape | {"score": -7.5}]))["score_out_of_range"] == 1
    assert exported(store, tmp_path, format_)[0]["score"] == -7.5


@pytest.mark.parametrize(("miss", "hit", "ap"), [(2 / 3, 1 / 3, 1), (7.5, 3.5, 0.5)])
def test_a_cleared_confidence_ranks_as_1_and_a_score_past_1_as_itself(store, tmp_path, miss, hit, ap):
    ingest(
        store, tmp_path, "coco-results", [{"bbox": BOX, "score": hit}, {"bbox": [20, 0, 4, 4], "score": miss}]
    )
    store.select("x0 = 4", dataset="d").update(confidence=None)
    assert store.evaluate("d", "truth", "ap").summary["AP"] == pytest.approx(ap)


def test_pycocotools_loads_results_of_which_one_has_lost_its_box(store, tmp_path):
    ingest(store, tmp_path, "coco-results", [{"segmentation": RLE, "bbox": BOX}] * 2)
    store.select("segment_id = 2", dataset="d").update(mask=rectangle(0, 0, 5, 2))
    assert counts(store.select(dataset="d").export(tmp_path / "out.json", "coco-results"))["made_scores"] == 2
    store.select(dataset="truth").export(tmp_path / "t.json", "coco")
    loaded = COCO(tmp_path / "t.json").loadRes(str(tmp_path / "out.json"))
    assert [entry["bbox"] for entry in loaded.anns.values()] == [BOX, [0, 0, 5, 2]]
