"""In Chromium, the screen says only what is true, and keeps its keys and its place."""

import re
import sys

import pytest
from playwright.sync_api import expect

from tests.builders import rectangle
from tests.viewer.conftest import HOSTILE, PHOTO
from tests.viewer.driving import Stage, captions, press, settle
from tests.viewer.test_guards import ENDLESS


def test_typed_sql_and_counts_say_what_is_applied(visit, crowd):
    page = visit(crowd, state="&where=area+>+0")
    box, labels = page.get_by_label("SQL condition"), page.get_by_role("region", name="Label", exact=True)
    box.press("Escape")
    expect(box).to_have_value("area > 0")
    labels.get_by_role("button", name="and 10 more").click()
    expect(labels.locator(".entry")).to_have_count(30)
    search = page.get_by_label("Find a label")
    search.fill("l2")
    search.press("Escape")
    expect(search).to_have_value("l2")
    expect(labels.locator(".entry")).to_have_count(11)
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


def test_reload_and_back_keep_the_picks_the_scroll_and_the_zoom(visit, crowd):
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
    press(page, "Escape", "c")
    page.go_back()
    expect(page.locator(".tile[aria-selected=true]")).to_be_in_viewport()
    assert page.locator(".scroller").evaluate("box => box.scrollTop") == pytest.approx(top, abs=100)
    page.go_back()
    expect(page.get_by_label("Fit")).to_have_text(shown[0])


def test_the_corner_follows_keys_and_names_everything(visit, store, crowd):
    page = visit(store, state="&in=clips&sample=clip")
    press(page, "]")
    expect(page.get_by_label("Band")).to_have_value("nir")
    page.get_by_label("Band").focus()
    page.mouse.move(*Stage(page).point(7, 3))
    press(page, ".")
    expect(page.locator(".readout")).to_contain_text(f"depth = {int(PHOTO[3, 7, 1]) * 9}")
    page.get_by_label("Frame").focus()
    press(page, "+")
    expect(page.locator(".readout")).to_have_text(f"x 10, y 6 · depth = {int(PHOTO[6, 10, 1]) * 9}")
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


def test_empty_samples_take_their_place_in_an_order_and_in_the_python_of_picks(visit, store):
    page = visit(store, "--dataset", "truth", "--dataset", "clips")
    order = page.get_by_label("Order", exact=True)
    order.select_option(label="By id")
    assert captions(page) == [HOSTILE, "a", "clip", "empty"]
    order.select_option(label="Fewest annotations")
    assert captions(page) == ["empty", HOSTILE, "a", "clip"]
    for place in (0, 3):
        page.locator(".tick").nth(place).click()
    press(page, "p")
    expect(page.locator("pre")).to_contain_text("selection =")
    exec(page.locator("pre").inner_text(), names := {})
    assert {frame.video_id for frame in names["selection"].frames()} == {"empty", "clip"}


def test_a_long_list_of_rows_opens_and_keys_outlive_the_button_that_had_them(visit, crowd):
    with crowd.write("truth", mode="update") as writer:
        writer.add_annotations([{"label": "l0", "box": (0, 0, 1, 1)}] * 330, "s0")
    page = visit(crowd, state="&in=truth&sample=s0")
    rows = page.get_by_role("region", name="Annotations")
    rows.get_by_role("button", name="and 150 more").click()
    expect(rows.locator(".entry")).to_have_count(350)
    rows.locator(".entry").first.click()
    press(page, "ArrowRight", "ArrowRight")
    expect(page.locator(".inspector .title b")).to_have_text("s2")
    page.goto(page.url + "".join(f"&hide=l{n}" for n in range(30)))
    expect(rows.locator("h3")).to_have_text("0 annotations, 20 hidden")


def test_sql_that_is_slow_greedy_or_carelessly_typed_gets_a_true_answer(visit, store):
    page = visit(store, state="&crops=1")
    statuses = set()
    page.on("response", lambda response: statuses.add(response.status))
    box, message = page.get_by_label("SQL condition"), page.locator(".grid .message")

    def run(sql):
        box.fill(sql)
        box.press("Enter")

    with page.expect_request(lambda request: "range" in (request.post_data or "")):
        run(ENDLESS)
    run(" WHERE area > 100;")
    # The old query would take 20 seconds to stop by itself.
    expect(page.locator(".summary")).to_contain_text("3 annotations", timeout=15_000)
    answers = {"split = 'val'": "Click one under Split", 'label = "ring"': "as in 'ring'"}
    if sys.platform == "linux":  # Only there is its memory capped.
        answers["len(range(area * 0 + 400000000)) > 0"] = "more than 1GB"
    for sql, answer in answers.items():
        run(sql)
        expect(message).to_contain_text(answer)
    run("+".join(["area"] * 400) + " > 0")
    settle(page)
    start = page.url.partition("&")[0]
    page.goto(f"{start}&crops=1&order=unnest([1,2])")
    expect(message).to_contain_text("one value for each row")
    page.goto(f"{start}&in=truth&sample=a&row={'9' * 19}")
    expect(page.locator(".subject")).to_have_text("Pick an annotation")
    page.goto(f"{start}&picks=truth/a/{'9' * 19}")
    press(page, "p")
    expect(page.locator("pre")).to_contain_text("64 bits")
    assert max(statuses) < 500
