"""The viewer at a million annotations, in a real browser that shares the cores with it.

Run it at the usual priority. Chromium resets its own, so a negative `nice` lets the server starve the page.
"""

import json
import os
import subprocess
import time
from contextlib import closing

import numpy as np
import psutil
from PIL import Image

from arrowseg import Store
from tests.benchmarks.data import repeat_folder
from tests.benchmarks.timing import print_row
from tests.viewer.driving import CHROMIUM, FLAGS, SETTLE, viewing

SCROLL_SCREENS, REPORT_EVERY = 300, 50
BROWSER_START_SECONDS, FIRST_LOOK_SECONDS = 5, 1


def store_with_photos(load):
    """The corpus has none, so each is its label map in colours, with noise to give it a photo's size."""
    folder, rng = load.work / f"{load.folder.name}-photos", np.random.default_rng(0)
    store = Store.create(f"{folder}-store", exist_ok=True)
    if not store.version:
        (repeat_folder(load.source, folder, load.copies) / "img").mkdir()
        for mask in (load.source / "msk").iterdir():
            pixels = rng.integers(30, 220, (2**16, 3))[np.asarray(Image.open(mask))]
            photo = (pixels + rng.normal(0, 10, pixels.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(photo).save(first := folder / f"img/0_{mask.stem}.jpg", quality=90)
            for copy in range(1, load.copies):
                os.link(first, folder / f"img/{copy}_{mask.stem}.jpg")
        store.ingest(folder)
    return store


class Tab:
    """Chromium over its own protocol. Playwright would make the page keep every response, for its records."""

    def __init__(self, profile):
        # The protocol's pipes are the files 3 and 4.
        flags = [
            *FLAGS,
            "--headless",
            "--no-sandbox",
            "--window-size=1440,1040",
            f"--user-data-dir={profile}",
        ]
        command = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null 2>&1',
            "-",
            CHROMIUM,
            "--remote-debugging-pipe",
            *flags,
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode()
        )
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while True:
            message = json.loads(b"".join(iter(lambda: self.process.stdout.read(1), b"\0")))
            if "id" in message:
                return message["result"]

    def run(self, code):
        """Returns how many thumbnails are drawn once the page is quiet again."""
        script = f"""(async () => {{
            const $ = (selector) => document.querySelector(selector);
            {code};
            await ({SETTLE})();
            return document.querySelectorAll(".tile canvas:not([width='0'])").length;
        }})()"""
        return self.call("Runtime.evaluate", expression=script, awaitPromise=True)["result"]["value"]

    def page_bytes(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        return max(own.memory_info().rss for own in children if "--type=renderer" in " ".join(own.cmdline()))

    def close(self):
        self.process.terminate()
        self.process.communicate()


STEPS = {
    "a click on a label": "$('[name=person]').click()",
    "a SQL condition": "$('.sql').value = 'area > 2000'; $('.sql').onkeydown({key: 'Enter'})",
    "no filter again": "$('[name=\"Clear filters\"]').click()",
    "samples by area": "$('select').value = 'area DESC'; $('select').onchange()",
    "objects by area": "$('[name=Objects]').click()",
    "objects as stored": "$('select').value = ''; $('select').onchange()",
    "opening one": "$('.tile').click()",
    "back to the grid": "$('.inspector button').click()",
}

DECISIONS, KEYS_A_SECOND = 100, 4
# It runs from the time that the browser gives a key, to the start of the frame after the one in which the
# next object was drawn on its photo. The page draws its list of rows in that same frame.
WATCH_KEYS = """
    const picked = () => $(".inspector[aria-busy=false] .rows [aria-pressed=true]")?.name;
    document.addEventListener("keydown", ({timeStamp}) => {
        const decided = picked();
        window.shown = new Promise((done) => {
            const drawing = new MutationObserver(async () => {
                if ([decided, undefined].includes(picked())) return;
                drawing.disconnect();
                await new Promise(requestAnimationFrame);
                done({decided, note: $(".note").textContent, milliseconds: performance.now() - timeStamp});
            });
            drawing.observe($(".rows"), {childList: true});
        });
    }, {capture: true})"""


def review(store, tab):
    """The times of a review that has another sample for each object, and how many commits it made."""
    version, steps = store.version, []
    with viewing(store.path, "--edit") as (_, url):
        tab.call("Page.navigate", url=f"{url}&crops=1&order=hash(annotation_id)")
        tab.run("")
        tab.run(f"$('[name=Review]').click(); {WATCH_KEYS}")
        due = time.perf_counter() + FIRST_LOOK_SECONDS
        for _ in range(DECISIONS):
            time.sleep(max(due - time.perf_counter(), 0))
            due = time.perf_counter() + 1 / KEYS_A_SECOND
            tab.call("Input.dispatchKeyEvent", type="keyDown", key="r", text="r")
            answer = tab.call("Runtime.evaluate", expression="shown", awaitPromise=True, returnByValue=True)
            steps.append(answer["result"]["value"])
        tab.run("while ($('.unsaved')) await new Promise(requestAnimationFrame)")
    store.refresh()
    rejected, commits = (
        store.select(status="rejected").to_arrow(["annotation_id"])[0],
        store.version - version,
    )
    store.restore(version)
    assert sorted(rejected.to_pylist()) == sorted(int(step["decided"]) for step in steps)
    assert not any(step["note"] for step in steps), "A photo was missing."
    return [step["milliseconds"] for step in steps], commits


def viewer(load):
    store = store_with_photos(load)

    def report(step, figure):
        print_row(f"viewer: {step}", f"{rows:,} masks", figure, "", "", "")

    def timed(step, code, start):
        thumbnails = tab.run(code)
        assert thumbnails >= 12
        report(step, f"{time.perf_counter() - start:.2f} s for {thumbnails} thumbnails")

    rows = store.select().count()
    with closing(Tab(load.work / "chromium")) as tab:
        time.sleep(BROWSER_START_SECONDS)
        times, commits = review(store, tab)
        median, slow, worst = np.percentile(times, [50, 95, 100])
        report(
            f"key to next object ({DECISIONS} keys, {KEYS_A_SECOND} a second, {commits} commits)",
            f"median {median:.0f} ms, 95th percentile {slow:.0f} ms, worst {worst:.0f} ms",
        )
        start = time.perf_counter()
        with viewing(store.path) as (server, url):
            report("printing its address", f"{time.perf_counter() - start:.2f} s")
            start = time.perf_counter()
            tab.call("Page.navigate", url=url)
            timed("first screen", "", start)
            for step, code in STEPS.items():
                timed(step, code, time.perf_counter())
            # Through the whole list in even jumps, with every thumbnail drawn at each.
            for screen in range(1, SCROLL_SCREENS + 1):
                tab.run(f"$('.scroller').scrollTop = $('.scroller').scrollHeight * {screen / SCROLL_SCREENS}")
                if screen % REPORT_EVERY == 0:
                    server_bytes = psutil.Process(server.pid).memory_info().rss
                    memory = f"server {server_bytes / 1e6:.0f} MB, page {tab.page_bytes() / 1e6:.0f} MB"
                    report(f"after {screen} screens", memory)
