"""A day's review in Chromium: no decision is lost, none reaches too far, and the screen stays true."""

import random
import re

import pytest
from playwright.sync_api import expect

from arrowseg import Store
from tests.builders import append, rectangle
from tests.viewer.conftest import HOSTILE, PHOTO
from tests.viewer.driving import OPEN_A, Stage, captions, press, settle

# Every answer is late. Of three saves one never arrives, and one arrives but its answer is lost.
UNSTEADY = """() => {
    const real = window.fetch;
    let saves = 0;
    window.fetch = async (url, options) => {
        const fate = url === "api/save" ? saves++ % 3 : 2;
        await new Promise((done) => setTimeout(done, url === "api/save" ? 300 : 20));
        if (fate === 0) throw new TypeError("down");
        const response = await real(url, options);
        if (fate === 1) throw new TypeError("down");
        return response;
    };
}"""
WOULD_WARN = "() => !dispatchEvent(new Event('beforeunload', {cancelable: true}))"


def saved(page, store, column="status", dataset="truth"):
    settle(page)
    expect(page.locator(".unsaved")).to_have_count(0)
    return Store.open(store.path).select(dataset=dataset).to_arrow()[column].to_pylist()


def agree(page, question):
    expect(page.locator(".question")).to_contain_text(question)
    press(page, "Enter")


@pytest.fixture
def crowd(tmp_path):
    """260 objects of 30 labels, on 13 samples."""
    store = Store.create(tmp_path / "crowd")
    with store.write("truth") as writer:
        for sample in range(13):
            writer.add_sample(f"s{sample}", width=32, height=24)
            rows = [{"label": f"l{(sample + n) % 30}", "mask": rectangle(n, 0, n + 9, 9)} for n in range(20)]
            writer.add_annotations(rows, f"s{sample}")
    return store


def test_200_decisions_at_full_speed_all_arrive_through_a_slow_and_failing_server(visit, crowd):
    page = visit(crowd, "--edit", state="&status=unreviewed")
    page.evaluate(UNSTEADY)
    keys = random.Random(0).choices("ar", k=200)
    page.keyboard.type(f"v{''.join(keys)}")
    expect(page.locator(".inspector header")).to_contain_text("201 of 260")
    expect(page.locator(".report")).to_contain_text("Saving failed")
    assert page.evaluate(WOULD_WARN)
    wanted = [{"a": "approved", "r": "rejected"}[key] for key in keys]
    assert saved(page, crowd) == wanted + ["unreviewed"] * 60
    assert Store.open(crowd.path).version < 10
    assert not page.evaluate(WOULD_WARN)


def test_undo_takes_back_one_decision_and_returns_to_it_also_when_it_was_saved_with_others(visit, store):
    page = visit(store, "--edit", "--dataset", "truth")
    page.keyboard.type("vrauuar")
    assert saved(page, store) == ["approved", "rejected", "unreviewed"]
    press(page, "u")
    expect(page.get_by_role("region", name="Picked row")).to_contain_text("ring")
    assert saved(page, store) == ["approved", "unreviewed", "unreviewed"]
    page.keyboard.type("aa")
    assert saved(page, store) == ["approved"] * 3
    expect(page.locator(".inspector")).to_be_hidden()

    again = visit(store, "--edit", "--dataset", "truth")
    press(again, "u")
    agree(again, "not made in this run")
    expect(again.locator(".report")).to_contain_text("undid")
    assert saved(again, store) == ["approved", "unreviewed", "unreviewed"]


def test_undo_of_a_decision_that_changed_nothing_leaves_the_one_before(visit, store):
    store.select(dataset="truth", label="ring").update(status="approved")
    page = visit(store, "--edit", "--dataset", "truth")
    for key in "vra":
        press(page, key)
        saved(page, store)
    expect(page.locator(".report")).to_contain_text("nothing had to change")
    press(page, "u")
    expect(page.get_by_role("region", name="Picked row")).to_contain_text("ring")
    assert saved(page, store) == ["rejected", "approved", "unreviewed"]
    press(page, "u")
    expect(page.locator(".report")).to_contain_text("undid")
    assert saved(page, store) == ["unreviewed", "approved", "unreviewed"]


@pytest.mark.parametrize("decided", [120, 121], ids=["open one stays", "open one leaves"])
def test_a_review_skips_nothing_when_its_address_is_opened_on_a_shorter_list(visit, crowd, decided):
    page = visit(crowd, "--edit", state="&status=unreviewed&crops=1&at=120&top=120")
    press(page, "v")
    expect(page.locator(".inspector header")).to_contain_text("121 of 260")
    page.wait_for_url(re.compile("review"))
    crowd.select().limit(decided).update(status="approved")
    again = visit(crowd, "--edit", state=page.url[page.url.index("&") :])
    press(again, "a", "r")
    assert saved(again, crowd) == ["approved"] * 121 + ["rejected"] + ["unreviewed"] * 138


def test_the_keyboard_mends_and_another_writer_only_delays_a_decision(visit, store):
    page = visit(store, "--edit", "--dataset", "truth", viewport={"width": 700, "height": 600})
    press(page, "c", "Space", "ArrowRight", "Space", "r")
    expect(page.locator(".badge.rejected")).to_have_count(2)
    assert saved(page, store) == ["rejected", "rejected", "unreviewed"]
    press(page, "Enter", "n")
    page.keyboard.type("ball\n")
    expect(page.locator(".report")).to_contain_text("is a new label in truth")
    press(page, "Enter")
    assert saved(page, store, "label") == ["dot", "ball", HOSTILE]
    press(page, "Delete", "Delete")
    assert saved(page, store, "label") == ["dot", HOSTILE]
    press(page, "u")
    expect(page.locator(".report")).to_contain_text("undid")
    assert saved(page, store, "label") == ["dot", "ball", HOSTILE]
    append(Store.open(store.path), "theirs")
    press(page, "a")
    expect(page.locator(".report")).to_contain_text("Another writer")
    page.get_by_role("button", name="Show it").click()
    assert saved(page, store) == ["rejected", "approved", "unreviewed"]
    assert page.evaluate("document.documentElement.scrollWidth") == 700


def test_a_stray_key_changes_nothing_and_a_whole_sample_is_a_counted_act(visit, store):
    page = visit(store, "--edit", "--predictions", "model", "--truth", "truth", state=f"{OPEN_A}&hide=ring")
    press(page, "r", "Delete")
    expect(page.locator(".report")).to_contain_text("Nothing is picked")
    press(page, "R")
    agree(page, "reject 1 annotation of truth (the truth)")
    assert saved(page, store) == ["rejected", "unreviewed", "unreviewed"]
    page.get_by_role("region", name="Labels drawn").get_by_role("button", name="ring").click()
    press(page, "A")
    agree(page, "1 rejected annotation will stay rejected")
    assert saved(page, store) == ["rejected", "approved", "unreviewed"]
    assert saved(page, store, dataset="model") == ["unreviewed"] * 2
    page.get_by_role("region", name="Annotations").get_by_role("button", name="dot 0.75").click()
    expect(page.locator(".subject")).to_contain_text("of model (the predictions)")
    press(page, "Delete")
    expect(page.locator(".scores")).to_have_class(re.compile("behind"))
    press(page, "Escape")
    expect(page.get_by_title("truth / a", exact=True)).to_contain_text("0 FP, 0 FN")
    expect(page.locator(".scores")).not_to_have_class(re.compile("behind"))


def test_typed_sql_and_counts_say_what_is_applied(visit, crowd):
    page = visit(crowd, state="&where=area+>+0")
    box, labels = page.get_by_label("SQL condition"), page.get_by_role("region", name="Label", exact=True)
    box.press("Escape")
    expect(box).to_have_value("area > 0")
    labels.get_by_role("button", name="and 10 more").click()
    expect(labels.locator(".entry")).to_have_count(30)
    box.fill("aera > 1")
    labels.get_by_title("l29").click()
    expect(box).to_have_value("aera > 1")
    expect(box).to_have_attribute("title", "Not applied yet. Press Enter.")
    box.press("Enter")
    expect(labels.locator(".entry")).to_have_text(["l29"])
    page.get_by_role("button", name="Clear filters").click()
    assert len(captions(page)) == 13
    press(page, "Enter")
    expect(page.locator(".inspector")).to_be_visible()


def test_reload_keeps_the_picks_the_scroll_and_the_zoom(visit, crowd):
    page = visit(crowd, state="&crops=1")
    expect(page.locator("footer")).to_contain_text("--edit")
    press(page, "PageDown", "PageDown", "ArrowUp", "Space")
    page.wait_for_url(re.compile("&top="))
    top = page.locator(".scroller").evaluate("box => box.scrollTop")
    page.reload()
    expect(page.locator(".tile[aria-selected=true]")).to_be_in_viewport()
    assert page.locator(".scroller").evaluate("box => box.scrollTop") == pytest.approx(top, abs=100)
    press(page, "Enter", "ArrowDown", "+")
    page.wait_for_url(re.compile("&view="))
    shown = page.get_by_label("Fit").inner_text(), page.get_by_role("region", name="Picked row").inner_text()
    page.reload()
    expect(page.get_by_label("Fit")).to_have_text(shown[0])
    assert page.get_by_role("region", name="Picked row").inner_text() == shown[1]


def test_the_corner_follows_keys_and_names_everything(visit, store, crowd):
    page = visit(store, state="&in=clips&sample=clip")
    press(page, "]")
    expect(page.get_by_label("Band")).to_have_value("nir")
    page.get_by_label("Band").focus()
    page.mouse.move(*Stage(page).point(7, 3))
    press(page, ".")
    expect(page.locator(".readout")).to_contain_text(f"depth = {int(PHOTO[3, 7, 1]) * 9}")
    page = visit(crowd, state="&in=truth&sample=s0" + "".join(f"&hide=l{n}" for n in range(10, 20)))
    page.mouse.move(*Stage(page).point(8, 3))
    expect(page.locator(".readout")).to_have_text(re.compile(r"^x 8, y 3( · l\d){9}$"))
    expect(page.get_by_role("region", name="Annotations")).to_contain_text("10 annotations, 10 hidden")


def test_a_picked_track_is_followed_and_scores_sort_and_bounds_are_exact(visit, store):
    with store.write("tracks") as writer:
        writer.add_sample("v", width=32, height=24, frame_count=3, bounds=(7.5146484375, 48, 8, 49))
        for frame, tracks in enumerate([(1, 2), (1,), (2, 1)]):
            rows = [
                {"label": "car", "mask": rectangle(9 * n, 0, 9 * n + 5, 5), "track_id": n} for n in tracks
            ]
            writer.add_annotations(rows, "v", frame=frame)
    page = visit(store, state="&in=tracks&sample=v&untagged=1")
    pixels = Stage(page).pixels()
    assert (pixels[2, 11] != pixels[2, 20]).any()
    press(page, "ArrowUp", ".", ".")
    expect(page.locator(".rows [aria-pressed=true] .name")).to_have_text("car #2")
    expect(page.get_by_role("region", name="Sample")).to_contain_text("7.5146484375")
    page = visit(store, "--predictions", "model", "--truth", "truth", "--metric", "ap")
    for _ in range(2):
        page.locator("[name='sort AP']").click()
    expect(page.get_by_role("row").nth(2)).to_contain_text("ring")
