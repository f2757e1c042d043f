import json
import time
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from arrowseg import Store
from arrowseg.viewer.session import Session
from tests.builders import rectangle
from tests.slow import only_in_ci
from tests.viewer.driving import CHROMIUM, chromium, press, settle, viewing

expect.set_options(timeout=20_000)

HOSTILE = """<img src=x onerror="document.title='ran'">'); --&#=%20"""
RING = rectangle(2, 2, 20, 20) & ~rectangle(6, 6, 10, 9)
DOT = rectangle(12, 12, 16, 15)
PHOTO = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


@pytest.fixture
def store(tmp_path):
    """`truth` has one sample of each sort. `model` hits the ring, misses the dot and invents a car."""
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    Image.fromarray(PHOTO[..., 0] // 4).save(tmp_path / "grey.png")
    store = Store.create(tmp_path / "store")
    with store.write("truth", images=tmp_path) as writer:
        writer.add_sample("a", width=32, height=24, image="a.png", splits=["train"])
        writer.add_annotations([{"label": "dot", "mask": DOT}, {"label": "ring", "mask": RING}], "a")
        writer.add_sample(HOSTILE, width=32, height=24, splits=[HOSTILE])
        writer.add_annotations(
            [{"label": HOSTILE, "mask": rectangle(0, 0, 5, 5), "author": HOSTILE}], HOSTILE
        )
        writer.add_sample("empty", width=32, height=24, splits=["train"])
        writer.add_annotations([], "empty")
    with store.write("model", like="truth") as writer:
        rows = [{"label": "ring", "mask": RING}, {"label": "dot", "mask": rectangle(25, 1, 31, 4)}]
        writer.add_annotations([row | {"confidence": 0.75} for row in rows], "a")
    with store.write("clips", images=tmp_path) as writer:
        images = [{"rgb": "a.png", "nir": "grey.png"}, {"rgb": "a.png"}, {"rgb": "a.png"}]
        writer.add_sample("clip", width=32, height=24, images=images)
        rows = [
            {"label": "ball", "mask": rectangle(0, 0, 4, 4), "start_frame": 0},
            {"label": "ball", "mask": rectangle(8, 8, 14, 14), "start_frame": 2},
            {"label": "goal", "box": (20, 2, 30, 12), "start_frame": 0},
            {"label": "sunny", "kind": "marker", "start_frame": 0, "end_frame": 2},
            {
                "label": "depth",
                "kind": "raster",
                "mask": PHOTO[..., 1].astype(np.uint16) * 9,
                "start_frame": 1,
            },
        ]
        writer.add_annotations(rows, "clip")
    return store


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


def saved(page, store, column="status", dataset="truth"):
    settle(page)
    expect(page.locator(".unsaved")).to_have_count(0)
    return Store.open(store.path).select(dataset=dataset).to_arrow()[column].to_pylist()


def agree(page, question):
    expect(page.locator(".question")).to_contain_text(question)
    press(page, "Enter")


class Client:
    """Asks a session as the page does."""

    def __init__(self, shown, edit=False, **more):
        self.session = Session(shown, edit=edit, **more)

    def raw(self, request, /, **body):
        while (reply := self.session.answer(request, json.dumps(body).encode())).status == 202:
            time.sleep(0.01)
        return reply

    def __call__(self, request, /, **body):
        reply = self.raw(request, **body)
        assert reply.status == 200, reply.content
        return json.loads(reply.content) if reply.media_type == "application/json" else reply.content

    def refusal(self, request, /, **body):
        reply = self.raw(request, **body)
        assert reply.status != 200
        return json.loads(reply.content)["error"]


@pytest.fixture(scope="module")
def browser():
    only_in_ci()
    if CHROMIUM is None:
        pytest.fail("The viewer's tests need Chromium on the PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens `arrowseg view`. The test fails if the page throws, breaks its CSP or asks another host."""
    faults = []
    with ExitStack() as stack:

        def visit(store, *arguments, state="", **options):
            process, url = stack.enter_context(viewing(store.path, *arguments))
            page = stack.enter_context(browser.new_context(**options)).new_page()
            page.set_default_timeout(20_000)
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on(
                "console", lambda message: "Security Policy" in message.text and faults.append(message.text)
            )
            page.on(
                "request", lambda own: own.url.startswith(url.partition("#")[0]) or faults.append(own.url)
            )
            page.goto(url + state)
            settle(page)
            page.process = process
            return page

        yield visit
    assert faults == []
