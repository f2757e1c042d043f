"""Edits from the page, undo, and other writers."""

import pytest

from arrowseg import Store, UsageError
from tests.builders import append, files_of, rows_of
from tests.viewer.conftest import HOSTILE, Client

A = {"dataset": "truth", "sample": "a"}


def mend(ask, action, picked=(A,), query=None, name=""):
    body = {"query": query or {}, "picked": picked, "action": action, "name": name}
    return ask("mend", version=ask("about")["version"], **body)


def test_nothing_changes_without_edit(store, tmp_path):
    before, ask = files_of(tmp_path), Client(store.select())
    for action in ("approve", "reject", "relabel", "delete", "split"):
        body = {"query": {}, "picked": [A], "action": action, "name": "x", "version": store.version}
        assert "--edit" in ask.refusal("mend", **body)
    assert "--edit" in ask.refusal("undo", version=store.version)
    assert files_of(tmp_path) == before


def test_each_edit_is_one_commit_on_the_matching_rows_and_is_undone_in_turn(store):
    ask, states = Client(store.select(), edit=True), []

    def state():
        return rows_of(store), rows_of(store, "splits"), rows_of(store, "labels")

    def own(column):
        return store.select(dataset="truth", video_id="a").to_arrow()[column].to_pylist()

    steps = [
        ("approve", "", lambda: own("status") == ["approved", "unreviewed"]),
        ("reject", "", lambda: own("status") == ["rejected", "unreviewed"]),
        ("relabel", HOSTILE, lambda: own("label") == [HOSTILE, "ring"]),
        ("split", "hard", lambda: store.select(split="hard").count() == 2),
        ("delete", "", lambda: own("label") == ["ring"]),
    ]
    for action, name, is_done in steps:
        states.append(state())
        before = store.version
        mend(ask, action, query={"where": "area < 20"}, name=name)
        assert Store.open(store.path).version == store.version == before + 1
        assert is_done()
    while states:
        ask("undo", version=store.version)
        assert state() == states.pop()
    assert "nothing to undo" in ask.refusal("undo", version=store.version)


def test_deleting_with_no_filter_keeps_the_sample_and_picking_nothing_changes_nothing(store):
    ask, samples = Client(store.select(), edit=True), rows_of(store, "samples")
    assert mend(ask, "delete", picked=[]) == {"done": "nothing had to change"}
    mend(ask, "delete")
    assert store.select(dataset="truth").count() == 1
    assert rows_of(store, "samples") == samples


def test_another_writers_commit_is_noticed_and_is_neither_overwritten_nor_undone(store):
    ask = Client(store.select(), edit=True)
    mend(ask, "approve")
    seen = store.version
    append(other := Store.open(store.path), "theirs")
    assert ask("versions")["newest"] == seen + 1
    assert "Another writer" in ask.refusal("mend", query={}, picked=[A], action="delete", version=seen)
    assert "Another writer" in ask.refusal("undo", version=seen)
    ask("refresh")
    assert "Another writer" in ask.refusal("mend", query={}, picked=[A], action="delete", version=seen)
    assert "nothing to undo" in ask.refusal("undo", version=seen + 1)
    mend(ask, "delete")
    ask("undo", version=store.version)
    assert ask("about")["undoable"] is None
    assert rows_of(store) == rows_of(other)


def test_scores_are_of_their_version_until_they_are_made_again(store):
    ask = Client(store.evaluate("model", "truth", "ap"), edit=True)
    [false] = ask("items", query={"rows": "fp"}, crops=True)["items"]
    mend(ask, "split", [false], {"rows": "fp"}, "hard")
    assert store.sql("SELECT dataset FROM splits WHERE split = 'hard'").fetchall() == [("truth",)]
    mend(ask, "delete", [false], {"rows": "fp"})
    assert ask("about")["scores"]["version"] == store.version - 2
    ask("rescore")
    scores = ask("about")["scores"]
    assert (scores["version"], sum(row["fp"] for row in scores["labels"])) == (store.version, 0)


def test_a_comparison_of_two_stores_cannot_be_edited(store):
    result = store.evaluate(Store.open(store.path).select(dataset="model"), "truth", "ap")
    assert len(Client(result)("sample", query={}, item=A)["layers"][1]["rows"]) == 2
    with pytest.raises(UsageError, match="two stores"):
        Client(result, edit=True)
