"""A day's review in Chromium: no decision is lost, and none reaches too far."""

import random
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from arrowseg import Store
from tests.builders import append
from tests.viewer.conftest import HOSTILE, agree, saved
from tests.viewer.driving import OPEN_A, press, settle, viewing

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
    agree(again, "which this page did not make")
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


def test_the_keyboard_mends_and_another_writer_holds_nothing_up(visit, store):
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
    page.keyboard.press("Delete")
    page.keyboard.press("Escape")
    expect(page.locator(".scores.behind")).to_contain_text("These are of version 3.")
    expect(page.get_by_title("truth / a", exact=True)).to_contain_text("0 FP, 0 FN")
    expect(page.locator(".scores")).not_to_have_class(re.compile("behind"))


def test_two_tabs_neither_shift_each_others_list_nor_undo_or_overwrite_unasked(visit, crowd):
    page = visit(crowd, "--edit", state="&status=unreviewed&crops=1&at=70&top=70")
    other = page.context.new_page()
    press(page, "v")
    page.keyboard.type("a" * 5)
    saved(page, crowd)
    # It pins a newer version, in which the list is five shorter, before this page has its second hundred.
    other.goto(page.url.partition("&")[0] + "&status=unreviewed&crops=1&at=105&top=105")
    settle(other)
    press(other, "v", "r")
    saved(other, crowd)
    press(page, "u")
    expect(page.locator(".report")).to_contain_text("nothing was undone")
    page.keyboard.type("a" * 36)
    expect(page.locator(".report")).to_contain_text("Another writer has changed 1 annotation")
    assert Store.open(crowd.path).select(status="rejected").count() == 1
    page.get_by_role("button", name="Save mine").click()
    assert saved(page, crowd) == ["unreviewed"] * 70 + ["approved"] * 41 + ["unreviewed"] * 149


def test_decisions_outlive_a_stopped_server_a_closed_tab_and_a_row_that_is_deleted(visit, store):
    page = visit(store, "--edit", "--dataset", "truth")
    press(page, "v")
    page.process.terminate()
    page.process.wait()
    page.keyboard.type("ra")
    port = str(urlsplit(page.url).port)
    expect(page.locator(".report")).to_contain_text(f"--port {port}")
    expect(page.locator(".unsaved")).to_have_text("2 decisions not saved")
    again = page.context.new_page()
    page.close()
    store.select(dataset="truth", label="dot").delete()
    with viewing(store.path, "--edit", "--port", port) as (_, url):
        again.goto(url)
        expect(again.locator(".left")).to_contain_text("left 2 decisions unsaved")
        again.get_by_role("button", name="Save them").click()
        expect(again.locator(".report")).to_contain_text("had removed 1 annotation")
        assert saved(again, store) == ["approved", "unreviewed"]
        assert again.evaluate("localStorage.length") == 0


def test_a_click_is_not_lost_to_a_save_that_ends_while_the_button_is_down(visit, store):
    page = visit(store, "--edit", "--dataset", "truth")
    press(page, "v")
    page.get_by_role("button", name="Reject", exact=True).hover()
    page.keyboard.press("a")
    page.mouse.down()
    saved(page, store)
    page.mouse.up()
    assert saved(page, store) == ["approved", "rejected", "unreviewed"]


def test_a_decision_that_can_never_be_saved_is_discarded_alone(visit, store):
    page = visit(store, "--edit", "--dataset", "truth")
    press(page, "v", "s")
    page.get_by_label("Split", exact=True).last.fill("a\u200bb")
    press(page, "Enter", "r")
    expect(page.locator(".report")).to_contain_text("cannot name a split")
    page.get_by_role("button", name="Discard").click()
    agree(page, "the 1 decision that")
    assert saved(page, store) == ["rejected", "unreviewed", "unreviewed"]
