import json
from pathlib import Path

import numpy as np
import pytest

from arrowseg import DataError, Store, UsageError
from tests.builders import counts, files_of, rectangle, run

CAR = {"label": "car", "mask": rectangle(0, 0, 9, 9)}


def write(store, name, samples, **options):
    with store.write(name) as writer:
        for video_id, rows in samples.items():
            writer.add_sample(video_id, **{"width": 32, "height": 24, "labelled": rows is not None} | options)
            writer.add_annotations(rows or [], video_id)


@pytest.fixture
def store(tmp_path):
    store = Store.create(tmp_path / "store")
    write(store, "truth", {**{key: [CAR] for key in "abcd"}, "unknown": None})
    return store


def test_all_that_could_mislead_is_counted(store):
    rows = [
        CAR,
        CAR | {"label": "auto", "confidence": 0.5},
        {"label": "day"},
        {"label": "car", "box": (20, 0, 30, 9), "confidence": 0.1},
    ]
    write(store, "model", {"a": rows, "b": [], "c": None, "stranger": [CAR], "unknown": [CAR]})
    before = files_of(Path(store.path))
    result = store.evaluate("model", "truth")
    once = (
        "unlabelled",
        "not_in_truth",
        "other_kinds",
        "unpaired_labels",
        "no_predictions",
        "no_confidence",
        "boxes_as_masks",
    )
    assert counts(result) == dict.fromkeys(once, 1) | {"not_seen": 2}
    assert result.summary["AR100"] == 0.25
    assert files_of(Path(store.path)) == before


@pytest.mark.parametrize(
    ("samples", "options", "words"),
    [
        ({"a": []}, {"width": 64}, "32 x 24 in the truth, but 64 x 24"),
        ({"a.jpg": [CAR]}, {}, "like 'a'.*like 'a.jpg'"),
        ({"a": [CAR | {"label": "class_1"}]}, {}, "None of the predicted labels"),
        ({"a": [{"label": "car"}]}, {}, "are all marker"),
    ],
)
def test_a_score_that_would_mean_nothing_is_refused(store, samples, options, words):
    write(store, "model", samples, **options)
    with pytest.raises(DataError, match=words):
        store.evaluate("model", "truth")


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "map"},
        {"shape": "boxes"},
        {"uncovered": "void"},
        {"metric": "pq", "shape": "box"},
        {"metric": "points", "distance": 0},
    ],
)
def test_a_wrong_option_is_refused(store, options):
    with pytest.raises(UsageError):
        store.evaluate("truth", "truth", **options)


@pytest.mark.parametrize("metric", ["ap", "pq", "iou", "points"])
def test_nothing_on_either_side_is_undefined_or_0(store, metric):
    write(store, "none", {key: [] for key in "abcd"})
    assert set(store.evaluate("none", "none", metric).summary.values()) - {1} == {None}
    assert next(iter(store.evaluate("none", "truth", metric).summary.values())) == 0
    assert next(iter(store.evaluate("truth", "truth", metric).summary.values())) == pytest.approx(1)


def test_frames_of_a_video_pair_by_their_index(store):
    def on(*frames):
        return [CAR | {"start_frame": frame, "confidence": 1} for frame in frames]

    write(store, "dense", {"v": on(5, 0, 3)}, frame_count=9)
    write(store, "sparse", {"v": on(0, 5)}, frame_count=9, extra={"davis": {"labelled_frames": [0, 5, 8]}})
    write(store, "model", {"v": on(7, 0, 3, 8, 5)}, frame_count=9)
    dense, sparse = (store.evaluate("model", name) for name in ("dense", "sparse"))
    assert dense.matches["outcome"].to_pylist() == ["tp", "tp", "tp", "fp", "fp"]
    assert (counts(dense), counts(sparse)) == ({"frames_without_truth": 2}, {"unannotated": 2})
    assert sparse.matches.select(["frame", "outcome"]).to_pydict() == {
        "frame": [0, 5, 8],
        "outcome": ["tp", "tp", "fp"],
    }


@pytest.mark.parametrize("metric", ["ap", "iou"])
def test_a_notebook_shows_labels_as_text(store, metric):
    write(store, "odd", {"a": [CAR | {"label": "<script>"}]})
    html = store.evaluate("odd", "odd", metric)._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
    assert ("<polyline" if metric == "ap" else "<caption") in html


@pytest.mark.parametrize("crops", [False, True])
def test_a_sheet_draws_each_truth_beside_its_predictions(store, monkeypatch, crops):
    write(store, "model", {"a": [CAR], "b": [CAR], "c": [CAR, CAR], "d": [CAR]})
    worst = store.evaluate("model", "truth").worst(2)
    assert np.asarray(worst.show(compare="model", crops=crops)).std() > 0
    drawn = []
    monkeypatch.setattr("arrowseg.selection.draw_sheet", lambda views, **options: drawn.extend(views))
    worst.show(compare="model", crops=crops)
    assert [(*view.key[:2], len(view.rows)) for view in drawn] == [
        ("truth", "c", 1),
        ("model", "c", 2),
        ("truth", "a", 1),
        ("model", "a", 1),
    ]


def test_the_command_prints_the_table_or_json(demo):
    command = ("evaluate", demo / "store", "predictions", "--truth", "streets", "--split", "val")
    printed, report = run(*command), json.loads(run(*command, "--json").stdout)
    assert f"{100 * report['summary']['PQ_things']:.1f}" in printed.stdout
    assert (report["metric"], "overlaps" in printed.stderr) == ("pq", True)
