"""An evaluation's suspects, as a queue whose decisions mend the truth."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from arrowseg import Store, UsageError
from tests.builders import rectangle, rows_of
from tests.viewer.conftest import Client, saved
from tests.viewer.driving import Stage, press

LIST = {"query": {"rows": "suspects"}, "crops": True}
CAR, BUS, BLOT = (2, 2, 12, 10), (16, 8, 30, 20), (2, 16, 8, 22)
KINDS = {"s0": "missing", "s1": "label", "s2": "outline", "s3": "spurious"}


def shaped(label, box, kind):
    return {"label": label, **({"box": box} if kind == "box" else {"mask": rectangle(*box)})}


def planted(path, truth="mask", model="mask", **sample):
    """The model is right everywhere. The truth has one fault of each kind, as `KINDS` says."""
    store, sound = Store.create(path), [("car", CAR), ("bus", BUS)]
    faults = [
        sound[:1],
        [("car", CAR), ("car", BUS)],
        [("car", CAR), ("bus", (16, 8, 22, 20))],
        [*sound, ("car", BLOT)],
    ]
    frame = 1 if sample else None
    with store.write("truth") as writer:
        for number, objects in enumerate([*faults, *[sound] * 40]):
            writer.add_sample(f"s{number}", width=32, height=24, **sample)
            writer.add_annotations([shaped(*own, truth) for own in objects], f"s{number}", frame=frame)
    with store.write("model", like="truth") as writer:
        for number in range(44):
            made = {"confidence": 0.875, "tool": "net", "origin": "model"}
            writer.add_annotations([shaped(*own, model) | made for own in sound], f"s{number}", frame=frame)
    return store


@pytest.fixture
def store(tmp_path):
    return planted(tmp_path / "store")


def scored(store):
    return store.evaluate("model", "truth", "ap")


def verdicts(ask, action):
    items = ask("items", **LIST)["items"]
    return [{"action": action, "rows": [own["row"]], "suspect": own["case"]["suspect"]} for own in items]


def objects(store, video_id):
    rows = store.select("status != 'rejected'", dataset="truth", video_id=video_id).to_arrow().to_pylist()
    return [(row["label"], (row["x0"], row["y0"], row["x1"], row["y1"]), row["kind"]) for row in rows]


@pytest.mark.parametrize(("kind", "sample"), [("mask", {}), ("box", {}), ("mask", {"frame_count": 3})])
def test_accepting_every_kind_is_one_commit_that_mends_the_truth_just_once(tmp_path, kind, sample):
    store = planted(tmp_path / "store", kind, kind, **sample)
    ask, before, version = Client(result := scored(store), edit=True), rows_of(store), store.version
    decisions = verdicts(ask, "accept")
    assert [own["suspect"]["sample"] for own in decisions] == result.suspects["video_id"].to_pylist()
    assert {own["suspect"]["sample"]: own["suspect"]["kind"] for own in decisions} == KINDS
    assert "removed" not in ask("save", decisions=decisions * 2)["done"]
    # As after a restart, when the batch is not remembered.
    assert not Client(result, edit=True)("save", decisions=decisions)["isMade"]
    assert store.version == version + 1
    for video_id in KINDS:
        assert objects(store, video_id) == [("car", CAR, kind), ("bus", BUS, kind)]
    added = store.select(dataset="truth", video_id="s0", label="bus").to_arrow().to_pylist()[0]
    source = store.select(dataset="model", video_id="s0", label="bus").to_arrow().to_pylist()[0]
    assert (added["origin"], added["tool"], added["status"], added["confidence"]) == (
        "model",
        "net",
        "approved",
        None,
    )
    assert json.loads(added["extra"])["arrowseg"]["accepted_from"] == {
        "dataset": "model",
        "annotation_id": str(source["annotation_id"]),
        "confidence": 0.875,
    }
    assert store.validate(deep=True).ok
    assert scored(store).summary["AP"] == pytest.approx(1)
    ask("save", undoes=version + 1)
    assert rows_of(store) == before


def test_a_suspect_that_is_kept_changes_no_row_and_is_not_asked_about_again(store):
    ask, before = Client(scored(store), edit=True), rows_of(store)
    first, second, *rest = verdicts(ask, "keep")
    for decisions in ([first], [first, second]):
        assert ask("save", decisions=decisions)["done"] == "dismissed 1 suspect"
    assert rows_of(store) == before
    again = Client(scored(store))
    assert verdicts(again, "keep") == rest
    exec(again("python", query=LIST["query"]), names := {})
    assert names["selection"].to_arrow()["annotation_id"].to_pylist() == [int(own["rows"][0]) for own in rest]


def test_the_queue_stays_as_it_is_while_scores_are_worked_out_again(store):
    ask = Client(scored(store), edit=True)
    ask("about", page="p")
    queue = ask("items", page="p", **LIST)
    ask("save", decisions=verdicts(ask, "accept")[:1])
    ask("rescore")
    assert ask("items", page="p", **LIST) == queue
    ask("about", page="p")
    assert [own["row"] for own in ask("items", page="p", **LIST)["items"]] == [
        own["row"] for own in queue["items"][1:]
    ]


def test_a_prediction_or_a_sample_that_has_gone_is_counted_and_the_rest_is_saved(store):
    ask = Client(scored(store), edit=True)
    decisions = verdicts(ask, "accept")
    store.select(dataset="truth", video_id="s0").delete()
    store.select("area > 0", dataset="model", video_id="s2").delete()
    assert "removed 2 annotations" in ask("save", decisions=decisions)["done"]
    assert objects(store, "s1") == objects(store, "s3") == objects(store, "s4")


def test_a_box_is_never_offered_in_the_place_of_a_mask_and_a_box_stays_one(tmp_path):
    ask = Client(scored(planted(tmp_path / "masks", "mask", "box")))
    offers = {own["case"]["suspect"]["kind"]: own["case"]["accepts"] for own in ask("items", **LIST)["items"]}
    assert (offers["outline"], offers["missing"]) == (None, "adds the model's box to truth")
    ask = Client(scored(boxes := planted(tmp_path / "boxes", "box", "mask")), edit=True)
    ask("save", decisions=verdicts(ask, "accept"))
    assert objects(boxes, "s2") == objects(boxes, "s4")


def test_a_table_of_some_suspects_opens_in_its_own_order(store):
    result = scored(store)
    chosen = result.suspects.to_pandas().query("kind != 'label'").sort_values("video_id", ascending=False)
    ask = Client(result, suspects=chosen)
    assert ask("about")["start"] == "rows=suspects"
    assert [own["sample"] for own in ask("items", **LIST)["items"]] == ["s3", "s2", "s0"]
    exec(ask("python", query=LIST["query"]), names := {"suspects": chosen})
    assert names["selection"].to_arrow()["video_id"].to_pylist() == ["s3", "s2", "s0"]
    with pytest.raises(UsageError, match="no column truth_id"):
        Client(result, suspects=result.suspects.drop_columns("truth_id"))
    with pytest.raises(UsageError, match="3 of the given suspects"):
        Client(result, suspects=chosen.assign(kind="label"))


def test_the_suspects_of_two_stores_are_listed_by_kind(store):
    ask = Client(store.evaluate(Store.open(store.path).select(dataset="model"), "truth", "ap"))
    for video_id, kind in KINDS.items():
        query = {"rows": f"suspects:{kind}"}
        [item] = ask("items", query=query, crops=True)["items"]
        assert item["sample"] == video_id
        assert [own["dataset"] for own in ask("sample", query=query, item=item)["layers"]] == [
            "truth",
            "model",
        ]


def test_a_review_of_suspects_says_what_a_key_changes_and_mends_only_the_truth(visit, store):
    kinds, predictions = scored(store).suspects["kind"].to_pylist(), rows_of(store)[-88:]
    page = visit(
        store, "--edit", "--predictions", "model", "--truth", "truth", "--metric", "ap", state="&untagged=1"
    )
    page.get_by_role("button", name="Review Missing objects").click()
    case = page.get_by_role("note", name="To decide")
    expect(case).to_contain_text(
        "The truth may lack this bus.Yadds the model's mask to truth.Kkeeps truth as it is."
    )
    press(page, "0", "r")
    expect(page.locator(".report")).to_contain_text("nothing was changed")
    for side, drawn in enumerate([rectangle(*CAR), rectangle(*CAR) | rectangle(*BUS)]):
        pixels = Stage(page, side).pixels()
        assert np.array_equal((pixels != pixels[-1, 0]).any(axis=2), drawn)
    press(page, "Escape")
    page.get_by_role("button", name="Review Suspects").click()
    page.keyboard.type("y")
    press(page, "ArrowLeft", "k")
    expect(page.locator(".report")).to_contain_text("accepted already")
    page.keyboard.type("ykuu" + "".join("k" if kind == "spurious" else "y" for kind in kinds[:3]))
    expect(page.locator(".inspector header")).to_contain_text("4 of 4")
    saved(page, store)
    press(page, "k" if kinds[3] == "spurious" else "y")
    expect(page.get_by_role("region", name="Suspects")).to_have_text("SuspectsAll0Review")
    expect(page.get_by_role("row").filter(has_text="bus")).to_have_text("bus1.0004400")
    store.refresh()
    assert [len(objects(store, video_id)) for video_id in KINDS] == [2, 2, 2, 3]
    assert rows_of(store)[-88:] == predictions
