import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pycocotools import mask as coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from arrowseg import Store
from tests.builders import rectangle

SIDE = 120


def scored(folder, truth, results, **options):
    folder.mkdir(exist_ok=True)
    for name, document in (("truth", truth), ("results", results)):
        (folder / f"{name}.json").write_text(json.dumps(document))
    store = Store.create(folder / "store")
    store.ingest(folder / "truth.json", name="truth")
    store.ingest(folder / "results.json", "coco-results", name="model", like="truth")
    return store, store.evaluate("model", "truth", **options)


def numbers(result):
    return {key: -1 if value is None else value for key, value in result.summary.items()}


def test_the_corpus_gives_the_published_numbers(corpus, tmp_path):
    expected = json.loads((corpus / "evaluation/expected.json").read_text())
    store = Store.create(tmp_path / "store")
    store.ingest(corpus / "coco-results/instances_val2014_100.json", name="truth")
    store.ingest(
        corpus / "coco-results/instances_val2014_fakesegm100_results.json", name="masks", like="truth"
    )
    store.ingest(corpus / "evaluation/instances_val2014_fakebbox100_results.json", name="boxes", like="truth")
    for key, name, shape in (
        ("coco-results, masks", "masks", None),
        ("coco-results, boxes", "masks", "box"),
        ("fakebbox, boxes", "boxes", None),
    ):
        assert store.evaluate(name, "truth", shape=shape).summary == pytest.approx(expected[key], abs=1e-12)
    for name, case in json.loads((corpus / "evaluation/edge-cases.json").read_text()).items():
        _, result = scored(tmp_path / name, case["truth"], case["results"])
        assert numbers(result) == pytest.approx(case["expected"], abs=1e-12), name


def random_case(seed):
    """Coarse rectangles and few scores, so that IoUs, areas and scores tie. Some masks are empty."""
    rng = np.random.default_rng(seed)

    def shape(near=None):
        corners = (
            rng.integers(0, 4, 4) * [8, 8, 32, 32] if near is None else near + rng.integers(-1, 2, 4) * 4
        )
        x, y, width, height = np.maximum(corners, 0).tolist()
        rle = coco.encode(np.asfortranarray(rectangle(x, y, x + width, y + height, SIDE, SIDE), np.uint8))
        box = [x + round(rng.uniform(0, 1), 2) * (seed % 2), y, width, height + rng.random() * (seed % 2)]
        return {"segmentation": rle | {"counts": rle["counts"].decode()}, "bbox": box}, corners

    images, annotations, results = [30, 4, 100, 7], [], []
    for image in images[1:]:
        for _ in range(rng.integers(1, 9)):
            (entry, corners), key = shape(), {"image_id": image, "category_id": int(rng.integers(1, 3))}
            area = float(coco.area(entry["segmentation"]) * rng.choice([1, 1, 0.9]))
            annotations.append(
                entry | key | {"id": len(annotations) + 1, "area": area, "iscrowd": int(rng.random() < 0.2)}
            )
            for _ in range(rng.choice([0, 1, 2, 3, 110], p=[0.2, 0.4, 0.2, 0.17, 0.03])):
                wrong = {"category_id": int(rng.integers(1, 4))} if rng.random() < 0.2 else {}
                results.append(
                    shape(corners)[0] | key | wrong | {"score": rng.choice([0.3, 0.7, 0.7 + 1e-9, 0.9, 4.0])}
                )
    results.append(shape()[0] | {"image_id": 30, "category_id": 1, "score": 0.7})
    if seed % 3 == 0:
        results = [{key: value for key, value in entry.items() if key != "bbox"} for entry in results]
    truth = {
        "info": {},
        "images": [{"id": image, "width": SIDE, "height": SIDE} for image in images],
        "categories": [{"id": number, "name": f"c{number}"} for number in (1, 2, 3)],
        "annotations": annotations,
    }
    return truth, results


@pytest.mark.parametrize("seed", range(16))
def test_random_cases_agree_with_pycocotools(tmp_path, capsys, seed):
    truth, results = random_case(seed)
    store, _ = scored(tmp_path, truth, results)
    for shape, kind in (("mask", "segm"), ("box", "bbox")):
        reference = COCO(tmp_path / "truth.json")
        peer = COCOeval(reference, reference.loadRes(str(tmp_path / "results.json")), kind)
        peer.evaluate()
        peer.accumulate()
        capsys.readouterr()
        peer.summarize()
        result = store.evaluate("model", "truth", shape=shape)
        assert list(numbers(result).values()) == pytest.approx(peer.stats.tolist(), abs=1e-12)
        # A last digit may round either way.
        assert re.sub(r"\d\n", "", f"{result.summary}\n") == re.sub(r"\d\n", "", capsys.readouterr().out)
        images = [image for image in peer.evalImgs if image and image["aRng"] == [0, 1e10]]
        taken = np.concatenate([image["dtMatches"][0][image["dtIgnore"][0] == 0] for image in images])
        missed = [
            id_
            for i in images
            for id_, by, skip in zip(i["gtIds"], i["gtMatches"][0], i["gtIgnore"], strict=True)
            if not by and not skip
        ]
        assert (result.true_positives.count(), result.false_positives.count()) == (
            (taken > 0).sum(),
            (taken == 0).sum(),
        )
        assert sorted(result.false_negatives.to_arrow()["segment_id"].to_pylist()) == sorted(missed)
        assert len(result.matches) == len(results) + len(missed)


def test_an_extra_of_the_users_own_hides_no_other_rows_area(tmp_path):
    store = Store.create(tmp_path)
    extras = [{"coco": {"area": 5000}}, {"coco": "mine"}, None]
    for name, count in (("truth", 3), ("model", 1)):
        with store.write(name) as writer:
            writer.add_sample("a", width=99, height=99)
            rows = [{"label": "x", "box": (9 * n, 0, 9 * n + 5, 5), "extra": extras[n]} for n in range(count)]
            writer.add_annotations(rows, "a")
    summary = store.evaluate("model", "truth").summary
    assert (summary["ARs"], summary["ARm"]) == (0, 1)


def test_the_result_depends_on_neither_the_shards_nor_the_stored_order(tmp_path, monkeypatch, small_files):
    store, whole = scored(tmp_path, *random_case(1))
    for video_id in ("7", "100", "30", "4"):
        rows = (
            store.select(dataset="model", video_id=video_id)
            .to_arrow()
            .drop_columns("annotation_id")
            .to_pylist()
        )
        with store.write("shuffled", like="truth", mode="append", partial=True) as writer:
            writer.add_annotations(rows, video_id)
    assert store.evaluate("shuffled", "truth").matches.drop_columns(
        "prediction_id"
    ) == whole.matches.drop_columns("prediction_id")
    monkeypatch.setattr("arrowseg.scoring.shard._MOST_ROWS_IN_A_SHARD", 3)
    with ThreadPoolExecutor(2) as pool:
        for options in ({"workers": 2}, {"executor": pool}):
            cut = store.evaluate("model", "truth", **options)
            assert (cut.to_dict(), cut.matches, cut.samples) == (
                whole.to_dict(),
                whole.matches,
                whole.samples,
            )


def test_each_false_positive_has_its_reason(tmp_path):
    store = Store.create(tmp_path)
    with store.write("truth") as writer:
        writer.add_labels(["car", "bus"])
        writer.add_sample("easy", width=99, height=99)
        writer.add_sample("a", width=99, height=99)
        writer.add_annotations(
            [{"label": "car", "box": (0, 0, 10, 10)}, {"label": "bus", "box": (50, 50, 60, 60)}], "a"
        )
    boxes = {
        None: (0, 0, 10, 10),
        "duplicate": (0, 0, 10, 9),
        "location": (0, 0, 10, 3),
        "label": (50, 50, 60, 58),
        "both": (50, 50, 60, 53),
        "background": (80, 80, 90, 90),
    }
    with store.write("model", like="truth") as writer:
        writer.add_annotations(
            [{"label": "car", "box": box, "confidence": 0.5} for box in boxes.values()], "a"
        )
    result = store.evaluate("model", "truth")
    found = result.matches.to_pydict()
    assert (found["reason"], found["outcome"]) == ([*boxes, None], ["tp", *["fp"] * 5, "fn"])
    assert found["iou"] == [1, 0.9, 0.3, 0.8, 0.3, None, None]
    assert {(row["truth"], row["prediction"]): row["count"] for row in result.confusion.to_pylist()} == {
        ("car", "car"): 1,
        ("bus", "car"): 1,
        (None, "car"): 4,
        ("bus", None): 1,
    }
    assert [frame.video_id for frame in result.worst(5).frames()] == ["a", "easy"]
    store.save_table("matches", result.matches)
    assert (
        store.select("annotation_id IN (SELECT prediction_id FROM matches WHERE reason = 'label')").count()
        == 1
    )


def test_lvis_asks_each_image_only_about_its_own_classes(tmp_path):
    def entry(image, category, x, **more):
        return {"image_id": image, "category_id": category, "bbox": [x, 0, 10, 10], **more}

    lists = {1: ([], []), 2: ([1], [2]), 3: ([], [])}
    truth = {
        "images": [
            {
                "id": key,
                "width": 99,
                "height": 99,
                "neg_category_ids": absent,
                "not_exhaustive_category_ids": partly,
            }
            for key, (absent, partly) in lists.items()
        ],
        "categories": [{"id": 1, "name": "a", "frequency": "r"}, {"id": 2, "name": "b", "frequency": "f"}],
        "annotations": [
            entry(1, 1, 0, id=1, area=100),
            entry(2, 2, 0, id=2, area=100),
            entry(3, 2, 0, id=3, area=100),
        ],
    }
    # Class a: one false positive where it is known to be absent, and then a hit. Class b: a hit, and a truth
    # whose
    # hit is the 301st of its image.
    results = [
        entry(2, 1, 50, score=0.9),
        entry(1, 1, 0, score=0.5),
        entry(2, 2, 50, score=0.9),
        entry(2, 2, 0, score=0.5),
    ]
    results += [*[entry(3, 1, 50, score=0.9)] * 300, entry(3, 2, 0, score=0.1)]
    _, result = scored(tmp_path, truth, results)
    assert result.metric == "lvis"
    assert [result.summary[key] for key in ("APr", "APc", "APf", "AR300")] == pytest.approx(
        [0.5, None, 51 / 101, 0.75]
    )


def test_a_truth_that_a_condition_narrows_is_warned_of(demo):
    store = Store.open(demo / "store")
    cars = store.select(dataset="streets", label="car", split="train")

    def left_out(truth):
        return [
            own.count
            for own in store.evaluate("predictions", truth, "ap").warnings
            if own.code == "narrowed_truth"
        ]

    assert left_out(cars) == []
    assert left_out(cars.where("area > 5000")) == [cars.where("area <= 5000").count()]
