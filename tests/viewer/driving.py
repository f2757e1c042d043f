"""Starting `arrowseg view` and a browser, for the tests and the benchmark."""

import base64
import io
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import Image

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# No name can be looked up, so the browser reaches nothing but the address that it is given.
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextmanager
def viewing(store, *arguments, environment=None):
    """The running command, and the first line that it printed."""
    command = [sys.executable, "-m", "arrowseg", "view", str(store), *arguments]
    command += [] if environment else ["--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | (environment or {})
    ) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


SETTLE = """async () => {
    const deadline = performance.now() + 30000;
    const has = (selector) => document.querySelector(`.arrowseg ${selector}`);
    for (let quietFrames = 0; quietFrames < 3; ) {
        if (performance.now() > deadline) throw new Error("The page is still loading.");
        await new Promise(requestAnimationFrame);
        quietFrames = has(".grid[aria-busy]") && !has('[aria-busy="true"]') ? quietFrames + 1 : 0;
    }
}"""


def settle(page):
    """Wait until nothing is loading, and the last change is drawn."""
    page.evaluate(SETTLE)


OPEN_A = "&in=truth&sample=a"


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def captions(page):
    settle(page)
    return page.locator(".tile .caption > :first-child .name").all_inner_texts()


class Stage:
    """Where the pixels of a fitted frame lie on a canvas."""

    def __init__(self, page, side=0, width=32, height=24):
        self.page, self.canvas = page, page.locator(".stage canvas").nth(side)
        self.box = box = self.canvas.bounding_box()
        scale = min((box["width"] - 24) / width, (box["height"] - 24) / height)
        self.xs = box["width"] / 2 + (np.arange(width) + 0.5 - width / 2) * scale
        self.ys = box["height"] / 2 + (np.arange(height) + 0.5 - height / 2) * scale

    def point(self, x, y):
        return self.box["x"] + self.xs[x], self.box["y"] + self.ys[y]

    def picture(self):
        settle(self.page)
        data = base64.b64decode(self.canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
        return np.asarray(Image.open(io.BytesIO(data)))[..., :3]

    def pixels(self):
        """The colour at the centre of each."""
        return self.picture()[np.ix_(self.ys.astype(int), self.xs.astype(int))]
