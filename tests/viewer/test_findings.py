"""The report's findings on the page."""

import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from arrowseg import Store
from tests.builders import rectangle
from tests.viewer.conftest import Client, saved
from tests.viewer.driving import captions, press


@pytest.fixture
def store(tmp_path):
    """s1 and s4 have a speck, s2 has its car twice, and s7 of val has the photo of s0 of train."""
    store, rng = Store.create(tmp_path / "store"), np.random.default_rng(0)
    with store.write("truth", images=tmp_path) as writer:
        for number in range(10):
            noise = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
            noise.resize((128, 96), Image.Resampling.BICUBIC).save(tmp_path / f"{number}.png")
            photo, splits = f"{0 if number == 7 else number}.png", ["train" if number < 6 else "val"]
            writer.add_sample(f"s{number}", width=128, height=96, image=photo, splits=splits)
            boxes = [(10, 10, 60, 50)] * (1 + (number == 2)) + [(80, 80, 81, 81)] * (number in (1, 4))
            writer.add_annotations(
                [{"label": "car", "mask": rectangle(*box, 96, 128)} for box in boxes], f"s{number}"
            )
    return store


def ids(selection):
    return sorted(selection.to_arrow()["annotation_id"].to_pylist())


def test_each_finding_has_the_reports_rows_and_python_that_gives_them(store):
    viewed = store.select("video_id != 's4'")
    ask, findings = Client(viewed), viewed.report().findings
    counts = {own["rows"]: own["count"] for own in ask("lists", group="findings") if own["count"]}
    assert counts == {"findings:leaks": 2, "findings:duplicates": 1, "findings:specks": 1}
    for name in ("leaks", "specks", "empty"):
        # From the page's own list, and from the finding's view().
        for client, rows in ((ask, f"findings:{name}"), (Client(findings[name]), "")):
            exec(client("python", query={"rows": rows}), names := {})
            items = client("items", query={"rows": rows}, crops=True)["items"]
            assert (
                sorted(int(item["row"]) for item in items) == ids(names["selection"]) == ids(findings[name])
            )
    assert findings["specks"].view().selection.count() == 1


def test_a_finding_that_could_not_be_checked_says_so(store, tmp_path):
    (tmp_path / "0.png").unlink()
    leaks = Client(store.select())("lists", group="findings")[0]
    assert (leaks["title"], leaks["count"], leaks["doubt"]) == ("Leaks", 0, "not all checked")


def test_browsing_and_saving_go_on_while_findings_are_worked_out(store, monkeypatch):
    monkeypatch.setattr("arrowseg.viewer.lists.finding_lists", lambda _: may_end.wait(60) and {})
    may_end, ask = threading.Event(), Client(store.select(), edit=True)
    assert "findings" not in ask("about")["groups"]
    assert ask.session.answer("lists", b'{"group": "findings"}').status == 202
    [item] = ask("items", crops=True, count=1)["items"]
    assert ask("save", decisions=[{"action": "reject", "rows": [item["row"]]}])["isMade"]
    assert ask.session.answer("lists", b'{"group": "findings"}').status == 202
    may_end.set()
    assert ask("lists", group="findings") == []


def test_one_click_reviews_a_finding_and_leaks_are_mended_by_sample(visit, store):
    page = visit(store, "--edit")
    findings = page.get_by_role("region", name="Findings")
    findings.get_by_role("button", name="Look for faults").click()
    expect(findings.locator(".entry")).to_have_text(["Leaks2", "Duplicates1", "Specks2"])
    findings.get_by_role("button", name="Review Specks").click()
    expect(page.get_by_role("note", name="To decide")).to_contain_text("1 pixel, where 2,000 is usual")
    expect(page.get_by_role("region", name="Annotations")).to_contain_text("2 annotations")
    page.keyboard.type("rr")
    saved(page, store)
    findings.get_by_role("button", name="Leaks 2").click()
    assert captions(page) == ["s0", "s7"]
    expect(page.locator(".tile").last).to_contain_text("leak 1, in val")
    page.locator(".tile").last.click()
    expect(page.get_by_role("note", name="To decide")).to_contain_text(
        "same photo as s0 of truth, which is in train"
    )
    press(page, "m")
    page.keyboard.type("train\n")
    expect(page.locator(".inspector header")).to_contain_text("moved to train")
    assert saved(page, store).count("rejected") == 2
    press(page, "Escape")
    findings.get_by_role("button", name="Look again").click()
    expect(findings.locator(".entry")).to_have_text(["Leaks0", "Duplicates1"])
