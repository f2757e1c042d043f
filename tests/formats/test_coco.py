import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as tools
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from arrowseg import DataError, Store, UsageError
from arrowseg.formats.coco import objects
from arrowseg.masks.shapes import draw_coco_objects
from tests.builders import counts, rectangle, rows_of

TRIANGLE = [2.5, 3, 20.2, 4, 9, 18.7]
STRING_RLE = {
    "size": [24, 32],
    "counts": tools.encode(np.asfortranarray(rectangle(3, 4, 9, 20), np.uint8))["counts"].decode(),
}


def document():
    objects = [
        {
            "id": 4,
            "segmentation": [TRIANGLE, [25, 1, 30, 1, 30, 9]],
            "iscrowd": 1,
            "area": 1.5,
            "bbox": [1, 2, 3, 4],
        },
        {
            "id": 5,
            "segmentation": STRING_RLE,
            "iscrowd": 0,
            "area": 96,
            "bbox": [3, 4, 6, 16],
            "note": {"a": [1]},
        },
        {
            "id": 6,
            "segmentation": {"size": [24, 32], "counts": [30, 8, 730]},
            "iscrowd": 0,
            "area": 8,
            "bbox": [1, 6, 1, 8],
        },
        {"id": 9, "bbox": [-1.25, 2, 3.1, 4], "area": 12.4, "iscrowd": 0},
    ]
    return {
        "info": {"year": 2026},
        "licenses": [],
        "images": [{"id": key, "file_name": f"{key}.jpg", "width": 32, "height": 24} for key in (0, 7)],
        "categories": [{"id": 0, "name": "cat", "supercategory": "pet"}, {"id": 90, "name": "cat"}],
        "annotations": [
            entry | {"image_id": 0, "category_id": n % 2 * 90} for n, entry in enumerate(objects)
        ],
    }


def with_its_box_outlined(value):
    right = -1.25 + 3.1
    value["annotations"][-1] |= {
        "segmentation": [[-1.25, 2, right, 2, right, 6, -1.25, 6]],
        "arrowseg_box": True,
    }
    return value


def save(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value))
    return file


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def exported(store, tmp_path, format_="coco", **filters):
    store.select(**filters).export(tmp_path / "out.json", format_, overwrite=True)
    return json.loads((tmp_path / "out.json").read_text())


def test_every_form_has_pycocotools_pixels_and_comes_back_unchanged(store, tmp_path):
    truth = COCO(save(tmp_path / "truth.json", document()))
    store.ingest(tmp_path / "truth.json")
    for mask, entry in zip(store.select().masks(), document()["annotations"][:3], strict=True):
        assert np.array_equal(mask.array, truth.annToMask(entry))
    found = [(row["kind"], row["label"], row["is_crowd"]) for row in rows_of(store)]
    assert found == [
        ("mask", "cat", True),
        ("mask", "cat#90", False),
        ("mask", "cat", False),
        ("box", "cat#90", False),
    ]
    store.compact(codec="edge_delta")
    assert exported(store, tmp_path) == with_its_box_outlined(document())


def test_what_the_source_lacked_is_computed(store, tmp_path):
    bare = {key: document()[key] for key in ("images", "categories")}
    bare["annotations"] = [{"image_id": 7, "category_id": 0, "segmentation": STRING_RLE}]
    store.ingest(save(tmp_path / "bare.json", bare))
    [entry] = exported(store, tmp_path)["annotations"]
    assert (entry["id"], entry["area"], entry["bbox"], entry["iscrowd"]) == (1, 96, [3, 4, 6, 16], 0)


def test_a_new_label_wins_over_the_source(store, tmp_path):
    store.ingest(save(tmp_path / "truth.json", document()))
    store.select(label="cat").relabel("lion")
    out = exported(store, tmp_path)
    assert (out["categories"][-1]["name"], [e["category_id"] for e in out["annotations"]]) == (
        "lion",
        [91, 90] * 2,
    )


def test_a_short_polygon_is_skipped_and_the_rest_kept(store, tmp_path):
    value = document()
    value["annotations"][0]["segmentation"] = [[1, 1, 5, 5], TRIANGLE]
    assert counts(store.ingest(save(tmp_path / "truth.json", value)))["short_polygon"] == 1
    assert rows_of(store)[0]["area"] == tools.area(tools.frPyObjects([TRIANGLE], 24, 32))[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"segmentation": {"size": [24, 32], "counts": [1, 2]}}, "do not sum"),
        ({"segmentation": {"size": [32, 24], "counts": [768]}}, "has the size"),
        ({"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "past the limit"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "odd count"),
        ({"category_id": 3}, "not among the categories"),
        ({"bbox": [1, 1, -2, 2]}, "is not .x, y, width, height."),
        ({"bbox": None}, "neither"),
    ],
)
def test_a_broken_annotation_is_named_and_its_image_fails_alone(store, tmp_path, change, cause):
    value = document()
    value["annotations"][3].update(change)
    with pytest.raises(DataError, match=f"truth.json, image 0, annotation 9: .*{cause}"):
        store.ingest(save(tmp_path / "truth.json", value))
    assert store.ingest(tmp_path / "truth.json", on_error="skip").samples == 1


def test_splits_that_reuse_ids_and_file_names_overwrite_nothing(store, tmp_path):
    for shade, split in enumerate(("train", "val")):
        value = document()
        value["images"], value["annotations"] = value["images"][:1], value["annotations"][shade:]
        save(tmp_path / f"source/annotations/instances_{split}.json", value)
        (tmp_path / "source" / split).mkdir()
        Image.new("L", (32, 24), 200 * shade).save(tmp_path / "source" / split / "0.jpg")
    assert counts(store.ingest(tmp_path / "source")) == {"prefixed_ids": 1}
    store.select().export(tmp_path / "out", "coco")
    for split in ("train", "val"):
        name = f"annotations/instances_{split}.json"
        assert json.loads((tmp_path / "out" / name).read_text()) == with_its_box_outlined(
            json.loads((tmp_path / "source" / name).read_text())
        )
        assert (tmp_path / f"out/images/{split}/0.jpg").read_bytes() == (
            tmp_path / f"source/{split}/0.jpg"
        ).read_bytes()


def test_results_take_their_samples_from_like_and_keep_their_scores(store, tmp_path):
    results = [
        {"image_id": 7, "category_id": 90, "segmentation": STRING_RLE, "score": s} for s in (0.1, 1 / 3)
    ]
    store.ingest(save(tmp_path / "truth.json", document()))
    with pytest.raises(UsageError, match="like"):
        store.ingest(save(tmp_path / "guess.json", results))
    store.ingest(tmp_path / "guess.json", like="truth")
    assert store.sql("SELECT DISTINCT origin FROM annotations WHERE confidence > 0").fetchall() == [
        ("model",)
    ]
    assert exported(store, tmp_path, "coco-results", dataset="guess") == results


def test_smaller_masks_win_in_a_panoptic_png_and_the_covered_pixels_are_counted(store, tmp_path):
    first, second = rectangle(0, 0, 10, 10), rectangle(5, 5, 20, 20)
    with store.write("overlap") as writer:
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations(
            [{"label": "x", "mask": m, "segment_id": n} for m, n in ((first, 70000), (second, 3))], "a"
        )
    assert counts(store.select().export(tmp_path / "out", "coco-panoptic")) == {"covered_pixels": 25}
    ids = np.array(Image.open(tmp_path / "out/annotations/panoptic/a.png")) @ (1, 256, 256**2)
    assert np.array_equal(ids, np.where(first, 70000, second * 3))


def by_id(value):
    return {
        key: sorted(value[key], key=lambda e: str(e.get("id", e.get("image_id"))))
        for key in ("images", "annotations", "categories")
    }


def test_the_instances_corpus_has_pycocotools_masks_and_survives_export(corpus, store, tmp_path):
    [file] = (corpus / "coco-instances").rglob("*.json")
    store.ingest(corpus / "coco-instances")
    truth = COCO(file)
    for mask in store.select().masks():
        assert np.array_equal(mask.array, truth.annToMask(truth.anns[mask.segment_id]))
    assert by_id(exported(store, tmp_path)) == by_id(json.loads(file.read_text()))


def panoptic_folder(folder):
    ids = np.zeros((24, 32), np.uint32)
    ids[:10], ids[12:20, 4:9] = 7, 0x123456
    (folder / "panoptic").mkdir(parents=True)
    Image.fromarray(ids.view(np.uint8).reshape(24, 32, 4)[..., :3]).save(folder / "panoptic/3.png")
    segments = [
        {"id": 7, "category_id": 184, "iscrowd": 0, "bbox": [0, 0, 32, 10], "area": 320},
        {"id": 0x123456, "category_id": 1, "iscrowd": 1, "bbox": [4, 12, 5, 8], "area": 40},
    ]
    value = {
        "images": [{"id": 3, "file_name": "3.jpg", "width": 32, "height": 24}],
        "annotations": [{"image_id": 3, "file_name": "3.png", "segments_info": segments}],
        "categories": [
            {"id": 1, "name": "person", "isthing": 1, "color": [220, 20, 60]},
            {"id": 184, "name": "sky", "isthing": 0, "color": [70, 130, 180]},
        ],
    }
    (folder / "panoptic.json").write_text(json.dumps(value))
    return folder


@pytest.mark.parametrize("is_real", [False, True])
def test_a_panoptic_source_survives_export(request, store, tmp_path, is_real):
    given = (
        request.getfixturevalue("corpus") / "coco-panoptic" if is_real else panoptic_folder(tmp_path / "in")
    )
    store.ingest(given)
    store.select().export(tmp_path / "out", "coco-panoptic")
    source, out = (
        (
            by_id(json.loads(next(folder.rglob("*.json")).read_text())),
            {file.name: Image.open(file).convert("RGB").tobytes() for file in folder.rglob("*.png")},
        )
        for folder in (given, tmp_path / "out")
    )
    assert source == out


def test_the_results_corpus_keeps_its_ap_and_its_ious(corpus, store, tmp_path):
    truth_file, results_file = sorted((corpus / "coco-results").glob("*.json"))
    store.ingest(truth_file, name="truth")
    store.ingest(results_file, name="guess", like="truth")
    store.select(dataset="truth").export(tmp_path / "truth.json", "coco")
    results = exported(store, tmp_path, "coco-results", dataset="guess")
    truth = COCO(tmp_path / "truth.json")
    evaluation = COCOeval(truth, truth.loadRes(str(tmp_path / "out.json")), "segm")
    for step in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        step()
    assert round(evaluation.stats[0], 6) == 0.319545

    source = COCO(truth_file)
    expected = [
        tools.iou([result["segmentation"]], [source.annToRLE(entry)], [0])[0, 0]
        for result in json.loads(results_file.read_text())
        for entry in source.imgToAnns[result["image_id"]]
    ]
    pairs = (
        "annotations g JOIN annotations t USING (video_id) WHERE g.dataset = 'guess' AND t.dataset = 'truth'"
    )
    assert [
        iou for (iou,) in store.sql(f"SELECT mask_iou(g.mask, t.mask) FROM {pairs} ORDER BY 1").fetchall()
    ] == sorted(expected)
    assert len(results) == 734


def test_results_on_a_test_set_count_as_labelled(store, tmp_path):
    store.ingest(save(tmp_path / "truth.json", {key: document()[key] for key in ("images", "categories")}))
    results = [{"image_id": 0, "category_id": 0, "segmentation": STRING_RLE, "score": 0.5}]
    store.ingest(save(tmp_path / "guess.json", results), like="truth")
    assert (len(store.select().frames()), store.validate().ok) == (2, True)


def test_the_type_of_an_image_id_does_not_depend_on_the_selection(store, tmp_path):
    with store.write("mixed") as writer:
        for key in ("1", "a"):
            writer.add_sample(key, width=2, height=2)
    assert exported(store, tmp_path, video_id="1")["images"][0]["id"] == 1


def test_json_that_does_not_parse_is_quoted_with_its_line(store, tmp_path):
    (tmp_path / "truth.json").write_text('{"images": [],\n"info": None}')
    with pytest.raises(DataError, match="on line 2 at 'None}'"):
        store.ingest(tmp_path / "truth.json")


def test_a_name_that_ends_like_ours_is_not_shortened(store, tmp_path):
    value = document()
    value["categories"][1]["name"] = "tank #90"
    store.ingest(save(tmp_path / "truth.json", value))
    assert exported(store, tmp_path) == with_its_box_outlined(value)


def test_nothing_in_a_folder_is_passed_over_in_silence(store, tmp_path):
    value = document()
    value["annotations"][0]["segmentation"] = [[5.1, 5.1, 5.3, 5.1, 5.3, 5.3]]
    for name in ("train", "holdout"):
        save(tmp_path / "source" / name / "_annotations.coco.json", value)
    save(tmp_path / "source/instances_test.json", {"images": [{"id": 7, "width": 2, "height": 2}]})
    assert {"other_coco_file", "no_annotations", "empty_segments"} <= counts(
        store.ingest(tmp_path / "source")
    ).keys()
    (tmp_path / "source/instances_val.json").touch()
    with pytest.raises(DataError, match=r"instances_val\.json: Input data was truncated"):
        store.ingest(tmp_path / "source", mode="replace")


def polygons_document(rng):
    """Usual objects among all the kinds that need parsing, on images of several sizes."""
    images = [{"id": key, "width": 30 + key, "height": 50 - key} for key in range(20)]
    annotations = []
    for number in range(300):
        polygons = rng.uniform(-5, 50, (rng.integers(1, 3), 8)).round(rng.choice([0, 2, 15])).tolist()
        unusual = [
            {"segmentation": []},
            {"segmentation": [*polygons, [1, 2]]},
            {"segmentation": [[1e-7, 0, 9, 0, 9, 9]]},
            {"segmentation": [[0, 0, 0.5, 0, 0.5, 0.5]]},
            {"segmentation": [[1, 1, 5, 1, 5, 4, 1, 4]], "area": 12, "bbox": [1, 1, 4.0, 3]},
            {"iscrowd": 1},
            {"attributes": {"note": "a b\u2028", "rotation": 30}},
            {"segmentation": [], "attributes": {"rotation": 30}},
            {"iscrowd": 1.0, "bbox": {"x": 1, "y": 2, "w": 3, "h": 4}},
        ]
        entry = {"segmentation": polygons, "area": 7.5, "bbox": [1, 2, 3, 4], "id": number, "category_id": 1}
        entry["image_id"] = int(rng.integers(19))
        annotations.append(entry | (unusual[number % 20] if number % 20 < len(unusual) else {}))
    return {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "a"}]}


@pytest.mark.parametrize("indent", [None, "\t"])
@pytest.mark.parametrize("like", [None, "truth"])
def test_objects_drawn_from_text_together_equal_those_parsed_image_by_image(
    tmp_path, monkeypatch, indent, like
):
    source, value = tmp_path / "a.json", polygons_document(np.random.default_rng(0))
    truth = save(tmp_path / "truth.json", value | {"images": value["images"][::-1]})
    source.write_text(json.dumps(value | {"images": value["images"][:19]}, indent=indent), newline="\r\n")
    monkeypatch.setattr("arrowseg.ingest.shard._WORK_PREPARED_TOGETHER", 500_000)
    results = []
    for name in ("together", "one by one"):
        store = Store.create(tmp_path / name)
        store.ingest(truth)
        report = store.ingest(source, like=like)
        results.append((rows_of(store), report.warnings))
        assert store.validate().ok
        monkeypatch.setattr(objects.ObjectReader, "prepare", lambda _, items, codec: items)
        monkeypatch.setattr(
            objects, "draw_coco_objects", lambda own, sizes: draw_coco_objects(own, sizes * 0)
        )
    assert results[0] == results[1]
    assert len(results[0][0]) == 600
