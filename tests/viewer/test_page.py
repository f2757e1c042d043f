"""The page, driven in Chromium as a person would."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from arrowseg import Store
from arrowseg.viewer.files import one_module
from tests.builders import rectangle
from tests.viewer.conftest import DOT, HOSTILE, PHOTO, RING, Client
from tests.viewer.driving import OPEN_A, Stage, captions, press, settle


def test_counts_sql_and_order_filter_the_grid_and_survive_reload_and_back(visit, store):
    page = visit(store, "--dataset", "truth", "--dataset", "clips")
    assert captions(page) == ["a", HOSTILE, "empty", "clip"]
    page.get_by_role("region", name="Dataset").get_by_role("button", name="truth 3").click()
    page.get_by_role("button", name="Objects").click()
    page.get_by_label("Order", exact=True).select_option(label="Largest first")
    assert captions(page) == ["ring", HOSTILE, "dot"]
    page.get_by_label("SQL condition").fill("area < 100")
    press(page, "Enter")
    assert captions(page) == [HOSTILE, "dot"]
    expect(page.locator(".summary")).to_contain_text("2 annotations in 2 samples")
    page.reload()
    assert captions(page) == [HOSTILE, "dot"]
    press(page, "p")
    expect(page.locator("pre")).to_contain_text("selection =")
    exec(page.locator("pre").inner_text(), names := {})
    assert names["selection"].to_arrow()["label"].to_pylist() == [HOSTILE, "dot"]
    press(page, "Escape")
    page.go_back()
    assert captions(page) == ["ring", HOSTILE, "dot"]
    expect(page.get_by_label("SQL condition")).to_have_value("")


@pytest.mark.parametrize("density", [1, 2])
def test_the_inspector_shows_exact_pixels(visit, store, density):
    page = visit(store, state=f"{OPEN_A}&untagged=1&look=none", device_scale_factor=density)
    stage = Stage(page)
    stage.xs, stage.ys = stage.xs * density, stage.ys * density
    assert np.array_equal(stage.pixels(), PHOTO)
    press(page, "o")
    assert np.array_equal((stage.pixels() != PHOTO).any(axis=2), RING | DOT)
    page.get_by_role("region", name="Labels drawn").get_by_role("button", name="ring").click()
    assert np.array_equal((stage.pixels() != PHOTO).any(axis=2), DOT)


def test_an_outline_lies_on_every_edge_between_a_masks_pixels_and_the_rest(visit, store):
    page = visit(store, state=f"{OPEN_A}&untagged=1&look=none&hide=dot")
    stage = Stage(page)
    plain = stage.picture()
    page.get_by_role("button", name="Outline").click()
    is_drawn = (stage.picture() != plain).any(axis=2)
    xs, ys = stage.xs.astype(int), stage.ys.astype(int)
    between_xs, between_ys = (((own[1:] + own[:-1]) / 2).round().astype(int) for own in (stage.xs, stage.ys))
    assert np.array_equal(is_drawn[np.ix_(ys, between_xs)], RING[:, 1:] != RING[:, :-1])
    assert np.array_equal(is_drawn[np.ix_(between_ys, xs)], RING[1:] != RING[:-1])


def test_hover_names_overlapping_masks_and_clicks_go_down_through_them(visit, store):
    page = visit(store, state=OPEN_A)
    stage, readout, row = Stage(page), page.locator(".readout"), page.get_by_role("region", name="Picked row")
    for x, y, names in [(13, 13, " · dot · ring"), (5, 6, " · ring"), (6, 6, "")]:
        page.mouse.move(*stage.point(x, y))
        expect(readout).to_have_text(f"x {x}, y {y}{names}")
    for id_ in store.select(dataset="truth", video_id="a").to_arrow()["annotation_id"].to_pylist():
        page.mouse.click(*stage.point(13, 13))
        expect(row).to_contain_text(str(id_))
    x, y = stage.point(13, 13)
    page.mouse.wheel(0, -300)
    expect(page.get_by_label("Fit")).to_have_text(re.compile(r"^[4-8]\d\d\d%"))
    page.mouse.down()
    page.mouse.move(x + 200, y + 50, steps=3)
    page.mouse.up()
    expect(readout).to_have_text("x 13, y 13 · dot · ring")


def test_the_second_half_of_a_double_click_does_nothing_to_the_sample_that_the_first_opened(visit, store):
    page = visit(store, state=OPEN_A)
    row, ring = page.get_by_role("region", name="Picked row"), Stage(page).point(5, 6)
    places = [ring]
    for part in (".inspector aside h3", ".inspector .entry", ".inspector .chips button"):
        box = page.locator(part).first.bounding_box()
        places.append((box["x"] + 15, box["y"] + box["height"] / 2))
    for place in places:
        press(page, "Escape")
        page.locator(".tile").first.click()
        settle(page)
        opened = page.url
        page.mouse.move(*place)
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        settle(page)
        assert (page.url, page.evaluate("getSelection().toString()")) == (opened, "")
    page.mouse.click(*ring)
    expect(row).to_contain_text("ring")
    row.get_by_text("annotation_id").dblclick()
    assert page.evaluate("getSelection().toString()").strip() == "annotation_id"


def test_a_reload_offers_another_writers_version_at_once(visit, store):
    page = visit(store)
    store.select(dataset="truth", label="dot").update(status="approved")
    page.add_init_script(
        "const wait = setTimeout; setTimeout = (then, ms) => (ms > 2000 ? 0 : wait(then, ms))"
    )
    page.reload()
    page.get_by_role("button", name="Show it").click()
    expect(page.locator(".browser")).to_contain_text(f"version {store.version}")


def test_a_long_dataset_name_does_not_hide_a_tiles_count(visit, store):
    store.select(dataset="truth").copy_to(name := "a-download-with-a-very-long-name-main")
    page = visit(store, "--dataset", name)
    tile, count = page.locator(".tile").first, page.locator(".tile").first.get_by_text("2 annotations")
    right = count.evaluate("""own => {
        const text = new Range();
        text.selectNodeContents(own);
        return text.getBoundingClientRect().right;
    }""")
    assert right <= tile.bounding_box()["x"] + tile.bounding_box()["width"]


def test_a_video_shows_each_frames_bands_boxes_markers_and_rasters(visit, store):
    page = visit(store, "--dataset", "clips", state="&untagged=1")
    press(page, "Enter")
    stage, rows = Stage(page), page.get_by_role("region", name="Annotations").locator(".name")
    expect(rows).to_have_text(["ball", "goal", "sunny"])
    expect(page.locator(".heading").first).to_have_text("sunny")
    assert np.array_equal(
        (stage.pixels() != PHOTO).any(axis=2), rectangle(0, 0, 4, 4) | rectangle(20, 2, 30, 12)
    )
    page.get_by_label("Band").select_option("nir")
    assert np.ptp(stage.pixels()[15:], axis=2).max() == 0
    page.get_by_label("Frame").fill("1")
    expect(rows).to_have_text(["sunny", "depth"])
    page.mouse.move(*stage.point(7, 3))
    expect(page.locator(".readout")).to_contain_text(f"depth = {int(PHOTO[3, 7, 1]) * 9}")
    assert np.corrcoef(stage.pixels()[..., 1].ravel(), PHOTO[..., 1].ravel())[0, 1] > 0.98
    press(page, ".")
    page.reload()
    expect(rows).to_have_text(["ball", "sunny"])


def test_a_frame_too_large_for_one_photo_is_exact_once_zoomed(visit, tmp_path):
    stripes = np.zeros((40, 9000, 3), np.uint8)
    stripes[:, 1::3] = 255
    Image.fromarray(stripes).save(tmp_path / "wide.png")
    store = Store.create(tmp_path / "wide")
    with store.write("wide", images=tmp_path) as writer:
        writer.add_sample("w", width=9000, height=40, image="wide.png")
    page = visit(store, state="&in=wide&sample=w")
    with page.expect_response(lambda response: '"step":1' in (response.request.post_data or "")):
        for _ in range(10):
            page.keyboard.press("+")
    page.wait_for_function(
        "() => { const c = document.querySelector('.stage canvas');"
        "const line = c.getContext('2d').getImageData(0, c.height / 2, c.width, 1).data;"
        "return line.filter(value => value == 255).length > 1.9 * c.width }"
    )


def test_a_comparison_leads_from_a_count_to_its_mistakes(visit, store):
    page = visit(store, "--predictions", "model", "--truth", "truth", "--metric", "ap", state="&untagged=1")
    expect(page.get_by_role("row").filter(has_text="ring")).to_have_text("ring1.000100")
    expect(page.locator(".tile").first).to_contain_text("1 FP, 1 FN")
    page.get_by_title("False positives of dot").click()
    assert captions(page) == ["dot 0.75"]
    page.locator(".tile").click()
    expect(page.get_by_role("region", name="Picked row")).to_contain_text("background")
    press(page, "0")
    false = rectangle(25, 1, 31, 4)
    assert np.array_equal((Stage(page, 0).pixels() != PHOTO).any(axis=2), RING | DOT)
    assert np.array_equal((Stage(page, 1).pixels() != PHOTO).any(axis=2), RING | false)
    press(page, "b")
    assert np.array_equal((Stage(page).pixels() != PHOTO).any(axis=2), RING | DOT | false)


def test_a_small_dark_window_holds_the_page(visit, store):
    page = visit(store, "--edit", color_scheme="dark", viewport={"width": 700, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 700
    assert np.asarray(Image.open(io.BytesIO(page.screenshot())))[..., :3].mean() < 90


def test_without_edit_there_is_nothing_to_mend_with(visit, store):
    page = visit(store)
    press(page, "Space", "a", "Delete", "u")
    expect(page.locator("footer")).to_contain_text("1 sample of truth pickedClearRead only")
    assert Store.open(store.path).version == store.version


def test_labels_and_ids_stay_text_and_a_sample_with_no_photo_shows_its_masks(visit, store):
    page = visit(store, "--edit")
    for facet in ("Label", "Split"):
        page.get_by_role("region", name=facet, exact=True).get_by_title(HOSTILE).click()
        assert captions(page) == [HOSTILE]
    page.locator(".tile").click()
    page.reload()
    settle(page)
    press(page, "l", "ArrowDown", "n")
    expect(page.get_by_role("region", name="Picked row").locator("dd", has_text=HOSTILE)).to_have_count(3)
    expect(page.locator(".note")).to_have_text("This frame has no photo.")
    pixels = Stage(page).pixels()
    assert np.array_equal((pixels != pixels[-1, -1]).any(axis=2), rectangle(0, 0, 5, 5))
    assert (page.locator("img").count(), page.title()) == (0, "arrowseg")


def test_empty_failed_and_stopped_states_say_what_is_going_on(visit, store):
    page = visit(store, state="&where=area+<+0")
    expect(page.locator(".grid .message")).to_contain_text("Nothing to show")
    press(page, "/")
    page.keyboard.type("aera > 1\n")
    expect(page.get_by_role("alert")).to_contain_text('"aera" not found')
    page.goto(page.url.replace("where=", "in=truth&sample=gone&x="))
    expect(page.locator(".note")).to_contain_text("has no sample 'gone'")
    url = page.url
    page.goto(url.partition("#")[0])
    expect(page.get_by_role("alert")).to_contain_text("with its token")
    page.goto(url)
    expect(page.locator(".inspector")).to_be_visible()
    page.process.terminate()
    expect(page.locator(".banner").last).to_contain_text("The viewer has stopped")


def test_a_long_grid_keeps_few_tiles_and_comes_back_to_its_place(visit, tmp_path):
    store = Store.create(tmp_path / "long")
    with store.write("long") as writer:
        writer.add_sample("s", width=8, height=8)
        writer.add_annotations([{"label": "x", "box": (0, 0, 1, 1)}] * 1500, "s")
    page = visit(store, state="&crops=1")
    page.locator(".scroller").evaluate("box => box.scrollTop = box.scrollHeight / 2")
    page.wait_for_url(re.compile(r"&at=7\d\d"))
    first = page.locator(".cursor").get_attribute("id").rpartition("-")[2]
    page.reload()
    settle(page)
    expect(page.locator(f".cursor[id$='-{first}']")).to_be_in_viewport()
    press(page, "End")
    expect(page.locator(".cursor[id$='-1499']")).to_be_in_viewport()
    assert page.locator(".tile").count() < 80


DECIDE_AND_CLEAR = """async () => {
    for (const key of ["Delete", "r"])
        document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    await new Promise((done) => setTimeout(done, 100));
    clear();
}"""


def test_the_notebooks_one_module_works_over_messages_and_saves_after_its_cell_is_cleared(browser, store):
    ask = Client(store.select(dataset="truth"), edit=True)

    def answer(name, body):
        reply = ask.session.answer(name, body.encode())
        return [reply.status, reply.media_type, list(reply.content)]

    with browser.new_context() as context:
        page = context.new_page()
        page.expose_function("kernel", answer)
        page.add_style_tag(content=store.view()._css)
        page.evaluate(
            """async (source) => {
                const widget = await import(`data:text/javascript,${encodeURIComponent(source)}`);
                let listener;
                const on = (_, own) => { listener = own }, off = () => { listener = () => {} };
                const send = async ({id, name, body}) => {
                    const [status, type, bytes] = await kernel(name, body);
                    listener({id, status, type}, [new DataView(Uint8Array.from(bytes).buffer)]);
                };
                window.clear = widget.default.render({model: {send, on, off}, el: document.body});
            }""",
            one_module("notebook.js"),
        )
        assert captions(page) == ["a", HOSTILE, "empty"]
        page.locator(".tick").nth(1).click()
        expect(page.locator("footer")).to_contain_text("1 sample of truth picked")
        page.evaluate("() => { document.onkeydown = () => { document.title = 'the notebook took a key' } }")
        press(page, "d")
        assert page.title() == ""
        settle(page)
        assert ask.session.selection.to_arrow()["label"].to_pylist() == [HOSTILE]
        # Two batches still wait when the cell's output is cleared.
        press(page, "v")
        page.evaluate(DECIDE_AND_CLEAR)
        expect(page.locator(".report")).to_contain_text("rejected 1 annotation")
    assert store.select(dataset="truth").to_arrow()["status"].to_pylist() == ["rejected", "unreviewed"]
