"""The conflicts of a sync, as a list whose decisions settle them."""

import pytest
from playwright.sync_api import expect

from arrowseg import Store
from tests.builders import rows_of
from tests.sync.sources import Photos, Shape
from tests.viewer.conftest import Client, saved
from tests.viewer.driving import captions, press

LIST = {"query": {"rows": "conflicts"}, "crops": True}
FIRST, SECOND = Photos.labels[:2]


@pytest.fixture
def sync(tmp_path):
    return lambda **options: Store.open(tmp_path / "store").ingest(
        tmp_path / "source", name="truth", mode="sync", **options
    )


@pytest.fixture
def store(tmp_path, sync):
    """Each of the samples 1 to 6 has another conflict, and 7 has none."""
    store, objects = Store.create(tmp_path / "store"), {(str(n), 0, 0): Shape(FIRST) for n in range(1, 8)}
    Photos.write(tmp_path / "source", list("1234567"), objects)
    sync()
    store.refresh()
    store.select(video_id=["1", "2", "6"]).update(status="approved")
    store.select("area > 0", video_id="3").delete()
    store.select(video_id="4").move_to_split("test")
    store.select(video_id="5").delete()
    objects |= {(name, 0, 0): Shape(SECOND, 7, 5) for name in "135"}
    del objects["2", 0, 0]
    Photos.write(tmp_path / "source", list("123457"), objects, splits={"4": "val"})
    assert len(sync(prune=True).conflicts) == 6
    store.refresh()
    return store


def test_each_conflict_is_listed_with_the_reason_that_the_sync_gave(store, sync):
    ask = Client(store.select())
    items, reported = ask("items", **LIST)["items"], sync().conflicts
    assert [item["sample"] for item in items] == list("123456")
    for item, conflict in zip(items, reported, strict=True):
        assert item["case"]["text"].lower().startswith(conflict.reason)
    assert [item.get("row") for item in items] == [str(own.annotation_id) for own in reported[:2]] + [
        None
    ] * 4
    assert (
        items[0]["case"]["theirs"]
        == items[2]["case"]["theirs"]
        == {"label": SECOND, "box": [0, 0, 7, 5], "frame": 0}
    )
    assert "Yours: test. The source's: val." in items[3]["case"]["text"]
    assert [item["sample"] for item in ask("items", start=3, count=2, **LIST)["items"]] == ["4", "5"]
    exec(ask("python", query=LIST["query"]), names := {})
    assert names["selection"].to_arrow()["video_id"].to_pylist() == ["1", "2"]
    narrowed = Client(store.select(video_id=["2", "3", "7"]))("items", **LIST)["items"]
    assert [item["sample"] for item in narrowed] == ["2", "3", "5"]


def test_keeping_each_is_what_prefer_store_does_to_all_and_can_be_undone(store, sync):
    ask, before = Client(store.select(), edit=True), rows_of(store)
    decisions = [
        {"action": "keep", "settles": [item["case"]["key"]]} for item in ask("items", **LIST)["items"]
    ]
    answer = ask("save", decisions=decisions)
    assert answer["done"] == "settled 6 conflicts"
    assert not ask("save", decisions=decisions)["isMade"]
    for options in ({"prune": True}, {"prefer": "source", "prune": True}):
        report = sync(**options)
        assert (report.conflicts, report.version) == ((), answer["version"])
    assert rows_of(store) == before
    ask("save", undoes=answer["version"])
    assert len(sync().conflicts) == 6


def test_a_review_settles_conflicts_also_by_approving_what_is_approved(visit, store, sync):
    page = visit(store, "--edit")
    page.get_by_role("button", name="Review Sync conflicts").click()
    case = page.get_by_role("note", name="To decide")
    expect(case).to_contain_text("The source changed this object, and you edited it.")
    page.keyboard.type("ar")
    expect(case).to_contain_text("and you deleted it")
    press(page, "r")
    expect(page.locator(".report")).to_contain_text("nothing was changed")
    press(page, "k", "ArrowRight")
    saved(page, store)
    page.reload()
    expect(case).to_contain_text("The source changed this sample, and you deleted it.")
    press(page, "k", "Escape")
    assert saved(page, store)[:2] == ["approved", "rejected"]
    expect(page.get_by_role("region", name="Conflicts")).to_contain_text("Sync conflicts2")
    assert captions(page) == ["4", "6"]
    assert [conflict.video_id for conflict in sync().conflicts] == ["4", "6"]
