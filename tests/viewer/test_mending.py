"""Edits from the page, undo, and other writers."""

from unittest.mock import Mock

import pytest

from arrowseg import Store, UsageError
from tests.builders import append, files_of, rows_of
from tests.viewer.conftest import DOT, HOSTILE, Client

A = {"dataset": "truth", "sample": "a"}


def decide(ask, action, picked=(A,), query=None, name=""):
    """As the page does for whole samples."""
    rows = ask("reach", query=query or {}, picked=picked, action=action)["rows"]
    return ask("save", decisions=[{"action": action, "rows": rows, "samples": picked, "name": name}])


def undo(ask, **more):
    return ask("save", undoes=ask("about")["undoable"]["version"], **more)


def own(store, column):
    return store.select(dataset="truth", video_id="a").to_arrow()[column].to_pylist()


def test_nothing_changes_without_edit(store, tmp_path):
    before, ask = files_of(tmp_path), Client(store.select())
    for action in ("approve", "reject", "relabel", "delete", "split", "move", "accept", "keep"):
        decision = {"action": action, "rows": list(map(str, own(store, "annotation_id"))), "name": "x"}
        assert "--edit" in ask.refusal("save", decisions=[decision | {"samples": [A]}])
    assert "--edit" in ask.refusal("save", undoes=store.version)
    assert files_of(tmp_path) == before


def test_each_edit_is_one_commit_on_the_matching_rows_and_is_undone_in_turn_after_a_restart(store):
    ask, states = Client(store.select(), edit=True), []

    def state():
        return rows_of(store), rows_of(store, "splits"), rows_of(store, "labels")

    steps = [
        ("approve", "", lambda: own(store, "status") == ["approved", "unreviewed"]),
        ("reject", "", lambda: own(store, "status") == ["rejected", "unreviewed"]),
        ("relabel", HOSTILE, lambda: own(store, "label") == [HOSTILE, "ring"]),
        ("split", "hard", lambda: store.select(split="hard").count() == 2),
        ("move", "val", lambda: store.select(dataset="truth", split="train").count() == 0),
        ("delete", "", lambda: own(store, "label") == ["ring"]),
    ]
    for action, name, is_done in steps:
        states.append(state())
        before = store.version
        assert decide(ask, action, query={"where": "area < 20"}, name=name)["isMade"]
        assert Store.open(store.path).version == store.version == before + 1
        assert is_done()
    while states:
        ask = Client(store.select(), edit=True)
        undo(ask)
        assert state() == states.pop()
    assert ask("about")["undoable"] is None


def test_a_batch_is_one_commit_in_which_the_later_decision_wins_and_it_may_come_twice(store):
    ask, before = Client(store.select(), edit=True), store.version
    dot, ring = map(str, own(store, "annotation_id"))
    decisions = [{"action": "reject", "rows": [dot, ring, "7"]}, {"action": "approve", "rows": [ring]}]
    assert "removed 1 annotation" in ask("save", decisions=decisions)["done"]
    ask("save", decisions=decisions)
    assert (own(store, "status"), store.version) == (["rejected", "approved"], before + 1)
    undo(ask, decisions=decisions[:1])
    assert own(store, "status") == ["rejected", "rejected"]
    assert "saved alone" in ask.refusal("save", decisions=[*decisions, {"action": "delete", "rows": [dot]}])
    assert "64 bits" in ask.refusal("save", decisions=[{"action": "delete", "rows": ["9" * 19]}])


def test_approving_a_sample_spares_what_was_just_rejected_and_the_screen_stays_put(store):
    ask, query = Client(store.select(), edit=True), {"status": ["unreviewed"], "dataset": ["truth"]}
    dot, ring = map(str, own(store, "annotation_id"))
    ask("save", decisions=[{"action": "reject", "rows": [dot]}])
    assert ask("reach", query=query, picked=[A], action="approve") == {
        "rows": [ring],
        "datasets": ["truth"],
        "spared": 1,
    }
    assert len(ask("reach", query=query, picked=[], action="reject")["rows"]) == 3
    assert ask("items", query=query, crops=True)["total"] == 3
    ask("about")
    assert ask("items", query=query, crops=True)["total"] == 2


def test_deleting_a_samples_rows_keeps_the_sample(store):
    ask, samples = Client(store.select(), edit=True), rows_of(store, "samples")
    assert ask("save", decisions=[{"action": "delete", "rows": []}])["done"] == "nothing had to change"
    decide(ask, "delete")
    assert store.select(dataset="truth").count() == 1
    assert rows_of(store, "samples") == samples


def test_another_writer_holds_up_only_a_decision_on_a_row_that_it_has_changed(store):
    ask, seen = Client(store.select(), edit=True), store.version
    dot, ring = ({"action": "approve", "rows": [str(id_)]} for id_ in own(store, "annotation_id"))
    other = Store.open(store.path)
    other.select(dataset="truth", label="ring").update(mask=DOT)
    append(other, "theirs")
    assert ask("versions")["newest"] == seen + 2
    assert ask("save", decisions=[dot], seen=seen, page="p")["version"] == seen + 3
    assert ask("save", decisions=[dot | {"action": "reject"}], seen=seen, page="p")["isMade"]
    assert "changed 1 annotation" in ask.refusal("save", decisions=[ring], seen=seen, page="p")
    assert "changed 1 annotation" in ask.refusal("save", decisions=[dot], seen=seen + 2, page="another tab")
    assert own(store, "status") == ["rejected", "unreviewed"]
    ask("save", decisions=[ring], seen=None)
    assert (own(store, "status"), own(store, "area")) == (["rejected", "approved"], [DOT.sum()] * 2)


def test_an_undo_never_takes_another_writers_commit_with_it(store):
    ask = Client(store.select(), edit=True)
    seen = decide(ask, "approve")["version"]
    append(other := Store.open(store.path), "theirs")
    assert ask("save", undoes=seen)["isRefused"]
    decide(ask, "delete")
    undo(ask)
    assert ask("about")["undoable"] is None
    assert rows_of(store) == rows_of(other)


def test_a_batch_whose_answer_was_lost_is_not_made_again_over_a_later_one(store):
    ask, rows = Client(store.select(), edit=True), list(map(str, own(store, "annotation_id")))
    first = {"id": "first", "decisions": [{"action": "approve", "rows": rows}]}
    answer = ask("save", **first)
    later = ask("save", decisions=[{"action": "reject", "rows": rows}])
    assert (ask("save", **first), own(store, "status")) == (answer, ["rejected"] * 2)
    for _ in range(2):
        assert "undid" in ask("save", id="undo", undoes=later["version"])["done"]
    assert own(store, "status") == ["approved"] * 2


def test_an_undo_that_fails_halfway_still_saves_the_decisions_that_stay(store, monkeypatch):
    ask = Client(store.select(), edit=True)
    decisions = [{"action": "reject", "rows": [str(id_)]} for id_ in own(store, "annotation_id")]
    batch = {"id": "undo", "undoes": ask("save", decisions=decisions)["version"], "decisions": decisions[:1]}
    with monkeypatch.context() as patch:
        patch.setattr("arrowseg.viewer.edits.commit", Mock(side_effect=OSError("The disk is full.")))
        assert "full" in ask.refusal("save", **batch)
    ask("save", **batch)
    assert own(store, "status") == ["rejected", "unreviewed"]


def test_each_page_stays_at_its_own_version(store):
    ask, body = Client(store.select(), edit=True), {"query": {"status": ["unreviewed"]}, "crops": True}
    ask("about", page="first")
    decide(ask, "approve")
    ask("about", page="second")
    count = store.select().count()
    assert [ask("items", page=page, **body)["total"] for page in ("first", "second")] == [count, count - 2]
    for page in range(8):
        ask("about", page=str(page))
    assert "Reload" in ask.refusal("items", page="first")


def test_scores_are_of_their_version_until_they_are_made_again(store):
    ask = Client(store.evaluate("model", "truth", "ap"), edit=True)
    [false] = ask("items", query={"rows": "fp"}, crops=True)["items"]
    decide(ask, "delete", [false], {"rows": "fp"})
    assert ask("about")["scores"]["version"] == store.version - 1
    ask("rescore")
    scores = ask("about")["scores"]
    assert (scores["version"], sum(row["fp"] for row in scores["labels"])) == (store.version, 0)


def test_a_comparison_of_two_stores_cannot_be_edited(store):
    result = store.evaluate(Store.open(store.path).select(dataset="model"), "truth", "ap")
    assert len(Client(result)("sample", query={}, item=A)["layers"][1]["rows"]) == 2
    with pytest.raises(UsageError, match="two stores"):
        Client(result, edit=True)


def test_a_mask_that_is_relabelled_as_stuff_can_still_be_decided_on_by_itself(store):
    store.update_labels("truth", [{"label": "ring", "is_thing": False}])
    ask, (dot, _), areas = Client(store.select(), edit=True), own(store, "annotation_id"), own(store, "area")
    for action in ("relabel", "reject"):
        ask("save", decisions=[{"action": action, "rows": [str(dot)], "name": "ring"}])
    assert own(store, "label") == ["ring", "ring"]
    assert (own(store, "status"), own(store, "area")) == (["rejected", "unreviewed"], areas)
