import csv
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrowseg import Store, UsageError
from tests import planting
from tests.builders import rectangle, run

SIDE = 200
CLASSES = ("car", "bus", "dog")


def thing(label, x, y, side=30, shape="mask", **columns):
    box = (x, y, x + side, y + side)
    return {"label": label, shape: rectangle(*box, SIDE, SIDE) if shape == "mask" else box, **columns}


def write(store, name, samples, **options):
    with store.write(name, **options) as writer:
        for video_id, rows in samples.items():
            writer.add_sample(video_id, width=SIDE, height=SIDE, labelled=rows is not None)
            writer.add_annotations(rows or [], video_id)


def store_of(folder, cases, shape="mask", sound=10, **options):
    """Samples on which the sides agree, and `cases`, which have the truth and the predictions of others."""
    store = Store.create(folder / "store")
    for side, name in enumerate(("truth", "model")):
        samples = {
            f"sound{number}": [
                thing(label, 5 + 60 * place + side, 150, shape=shape, confidence=0.7 + number / sound / 4)
                for place, label in enumerate(CLASSES)
            ]
            for number in range(sound)
        }
        write(store, name, samples | {key: sides[side] for key, sides in cases.items()}, **options)
    return store


def kinds(result):
    return sorted((row["video_id"], row["kind"], row["label"]) for row in result.suspects.to_pylist())


def four_faults(shape):
    sure = {"shape": shape, "confidence": 0.95}
    twice = [thing("bus", 10, 10, **sure), thing("bus", 8, 10, shape=shape, confidence=0.94)]
    return {
        "missing": ([], twice),
        "label": ([thing("car", 10, 10, shape=shape)], twice),
        "outline": ([thing("bus", 26, 24, shape=shape)], twice),
        "spurious": ([thing("dog", 100, 10, shape=shape)], []),
    }


@pytest.mark.parametrize(
    ("metric", "shape"), [("ap", "mask"), ("ap", "box"), ("pq", "mask"), ("points", "box")]
)
def test_one_fault_gives_one_row(tmp_path, metric, shape):
    store = store_of(tmp_path, four_faults(shape), shape)
    result = store.evaluate("model", "truth", metric)
    names = {"missing": "bus", "label": "bus", "outline": "bus", "spurious": None}
    assert kinds(result) == sorted((kind, kind, label) for kind, label in names.items())
    query = (
        "SELECT dataset, video_id, first(annotation_id ORDER BY -confidence) FROM annotations GROUP BY 1, 2"
    )
    ids = {(side, video_id): id_ for side, video_id, id_ in store.sql(query).fetchall()}
    rows = result.suspects.to_pandas()
    assert rows["score"].is_monotonic_decreasing
    assert rows["score"].between(0, 1).all()
    for side, column in (("truth", "truth_id"), ("model", "prediction_id")):
        assert rows[column].fillna(0).tolist() == [ids.get((side, key), 0) for key in rows["video_id"]]


def test_suspects_are_of_the_version_that_was_scored_and_can_mend_it(tmp_path, monkeypatch):
    store = store_of(tmp_path, four_faults("mask"))
    with ThreadPoolExecutor(2) as executor:
        result = store.evaluate("model", "truth", executor=executor)
    expected = store.evaluate("model", "truth").suspects
    query = "SELECT truth_id AS annotation_id, label FROM suspects WHERE kind = 'label'"
    assert store.update(store.sql(query, tables={"suspects": expected})) == 1
    monkeypatch.setattr("arrowseg.scoring.shard._MOST_ROWS_IN_A_SHARD", 20)
    assert result.suspects.equals(expected)
    assert [row[1] for row in kinds(store.evaluate("model", "truth"))] == ["missing", "outline", "spurious"]


def test_what_is_unknown_or_the_models_own_fault_is_no_suspect(tmp_path):
    sure, car = {"confidence": 0.95}, thing("car", 10, 10)
    cases = {
        "crowd": ([thing("car", 0, 0, 100, is_crowd=True)], [car | sure]),
        "unseen": ([car], None),
        "unlabelled": (None, [car | sure]),
        "rejected truth": ([car | {"status": "rejected"}], []),
        "rejected prediction": ([], [car | sure | {"status": "rejected"}]),
        "stranger": ([], [thing("zebra", 10, 10, **sure)]),
        "faint": ([], [car | {"confidence": 0.2}]),
        "repeat": ([car], [car | sure, thing("car", 13, 10, confidence=0.99), thing("bus", 10, 10, **sure)]),
        "part": ([thing("car", 0, 0, 100)], [thing("car", 0, 0, 100, **sure), car | sure]),
    }
    result = store_of(tmp_path, cases).evaluate("model", "truth", "ap")
    assert kinds(result) == []
    assert result.suspects.schema.field("label").type == "string"


def test_a_faint_second_guess_does_not_confirm_a_label_and_a_twin_is_spurious(tmp_path):
    car = thing("car", 10, 10)
    cases = {
        "guess": ([car], [thing("bus", 10, 10, confidence=0.95), car | {"confidence": 0.06}]),
        "twin": ([car, car], [car | {"confidence": 0.9}]),
    }
    result = store_of(tmp_path, cases).evaluate("model", "truth")
    assert kinds(result) == [("guess", "label", "bus"), ("twin", "spurious", None)]


def test_rows_that_a_selection_leaves_out_are_not_taken_for_absent(tmp_path):
    cases = {
        "small": ([thing("car", 10, 10, 20)], [thing("car", 10, 10, 20, confidence=0.95)]),
        "faint": ([thing("car", 10, 10)], [thing("car", 10, 10, confidence=0.3)]),
        "bus": ([thing("bus", 10, 10)], [thing("car", 10, 10, confidence=0.95)]),
        "missing": ([], [thing("car", 10, 10, confidence=0.95)]),
    }
    store = store_of(tmp_path, cases)
    truth = store.select("area > 500", dataset="truth", label="car")
    result = store.evaluate(store.select("confidence > 0.5", dataset="model"), truth)
    assert kinds(result) == [("missing", "missing", "car")]
    assert kinds(store.evaluate("model", store.select("area < 0", dataset="truth", video_id="small"))) == []
    assert kinds(store.evaluate(store.select("area < 0", dataset="model"), "truth")) == []


@pytest.mark.parametrize("confidence", [0.95, None])
def test_a_models_habits_are_not_blamed_on_the_truth(tmp_path, confidence):
    sure = {"shape": "box", "confidence": confidence}
    truth = [thing("car", 10, 10, shape="box"), thing("cat", 100, 10, shape="box")]
    guesses = [thing("bus", 10, 10, **sure), thing("dog", 10, 80, **sure)]
    cases = {f"habit{number}": (truth, guesses) for number in range(25)}
    cases["label"] = ([thing("dog", 10, 10, shape="box")], [thing("car", 10, 10, **sure)])
    cases["missing"] = (
        [],
        [thing("car", 10, 10, **sure), thing("cat", 100, 10, **sure | {"confidence": 0.01})],
    )
    store = store_of(tmp_path, cases, "box", sound=40)
    if confidence is None:
        store.select("confidence > 0.5", dataset="model").update({"confidence": "NULL"})
    assert kinds(store.evaluate("model", "truth")) == [
        ("label", "label", "car"),
        ("missing", "missing", "car"),
    ]


def test_a_class_map_has_wrong_labels_but_no_outlines_and_nothing_is_missing_on_void(tmp_path):
    store = store_of(tmp_path, four_faults("mask"))
    found = [("label", "label", "bus"), ("missing", "missing", "bus"), ("spurious", "spurious", None)]
    assert kinds(store.evaluate("model", "truth", "iou")) == found
    for metric in ("iou", "pq"):
        assert found[1] not in kinds(store.evaluate("model", "truth", metric, uncovered="void"))


def test_nothing_is_missing_on_masks_of_void(tmp_path):
    store, car = Store.create(tmp_path / "store"), rectangle(0, 0, 30, 30, SIDE, SIDE).astype(np.uint8)
    maps = {"sound": car, "void": 2 * car, "missing": 0 * car}
    for name in ("truth", "model"):
        with store.write(name, classes=["background", "car", "void"]) as writer:
            for key, pixels in maps.items():
                writer.add_sample(key, width=SIDE, height=SIDE)
                writer.add_label_map(key, pixels if name == "truth" else car)
    assert kinds(store.evaluate("model", "truth")) == [("missing", "missing", "car")]


def test_a_pile_of_boxes_is_searched_in_bounded_memory(tmp_path):
    pile = [thing("car", number % 40 / 8, number // 40 / 8, shape="box") for number in range(1600)]
    result = store_of(tmp_path, {"pile": (pile, pile)}, "box").evaluate("model", "truth")
    tracemalloc.start()
    assert kinds(result) == []
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 48 * len(pile) ** 2


@pytest.mark.parametrize("metric", ["lvis", "ap"])
def test_only_classes_that_lvis_searched_for_can_be_missing(tmp_path, metric):
    lists = {1: ([], []), 2: ([2], []), 3: ([], []), 4: ([], [1])}
    images = [
        {"id": id_, "file_name": f"{id_}.jpg", "width": 99, "height": 99, "neg_category_ids": absent}
        | {"not_exhaustive_category_ids": partial}
        for id_, (absent, partial) in lists.items()
    ]
    here, there = {"bbox": [0, 0, 20, 20], "area": 400}, {"bbox": [50, 50, 20, 20]}
    rows = [{"id": id_, "image_id": id_, "category_id": 1, **here} for id_ in lists]
    results = [{"image_id": id_, "category_id": 1, "score": 0.9, **here} for id_ in lists]
    results += [
        {"image_id": id_, "category_id": 2 if id_ in (2, 3) else 1, "score": 0.9, **there} for id_ in lists
    ]
    classes = [{"id": id_, "name": name, "frequency": "f"} for id_, name in ((1, "car"), (2, "bus"))]
    store = planting.store_of(
        tmp_path, {"images": images, "annotations": rows, "categories": classes}, results
    )
    assert kinds(store.evaluate("model", "truth", metric)) == [
        ("1", "missing", "car"),
        ("2", "missing", "bus"),
    ]


def test_frames_that_one_side_never_saw_have_no_suspects(tmp_path):
    store, car, dog = Store.create(tmp_path / "store"), thing("car", 10, 10), thing("dog", 90, 90)
    sides = {"truth": dict.fromkeys(range(0, 60, 2), (car,)), "model": dict.fromkeys(range(57), (car,))}
    sides["model"][8] = (car, dog)
    sides["truth"][2] = sides["model"][2] = (car, dog)
    for name, frames in sides.items():
        with store.write(name) as writer:
            writer.add_sample("a", width=SIDE, height=SIDE, frame_count=60)
            writer.add_annotations(
                [row | {"start_frame": at} for at, rows in frames.items() for row in rows], "a"
            )
    [row] = store.evaluate("model", "truth").suspects.to_pylist()
    assert (row["kind"], row["frame"], row["label"]) == ("missing", 8, "dog")


def test_the_command_line_writes_them(tmp_path):
    store, file = store_of(tmp_path, four_faults("box"), "box"), tmp_path / "suspects.csv"
    command = ("evaluate", store.path, "model", "--truth", "truth", "--suspects", file)
    assert json.loads(run(*command, "--json").stdout)["metric"] == "ap"
    rows = store.evaluate("model", "truth").suspects.to_pylist()
    texts = [{key: "" if value is None else str(value) for key, value in row.items()} for row in rows]
    assert list(csv.DictReader(file.read_text().splitlines())) == texts
    assert "exists" in run(*command).stderr
    assert run(*command, "--overwrite").exit_code == 0


def test_rasters_have_none(tmp_path):
    store = Store.create(tmp_path / "store")
    write(
        store,
        "truth",
        {"a": [{"label": "height", "kind": "raster", "mask": np.ones((SIDE, SIDE), np.uint8)}]},
    )
    with pytest.raises(UsageError, match=r"worst\(\)"):
        _ = store.evaluate("truth", "truth").suspects


@pytest.mark.parametrize("model", ["even, fair", "detector, fair"])
def test_most_of_the_first_half_are_faults_that_were_planted_in_real_truth(corpus, tmp_path, model):
    document = json.loads((corpus / "coco-instances/instances_train2017.json").read_bytes())
    objects, firsts, recalls = planting.objects_of(document, "box"), [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth, planted = planting.plant(document, objects, rng)
        results = planting.predict(document, objects, planting.MODELS[model], rng)
        store = planting.store_of(tmp_path / str(seed), truth, results)
        flags = planting.found_faults(
            planting.claims_of(store, store.evaluate("model", "truth").suspects), planted
        )
        firsts += flags[: len(flags) // 2].tolist()
        recalls.append(flags.sum() / len(planted))
    assert np.mean(firsts) >= 0.8
    assert np.mean(recalls) >= 0.4
