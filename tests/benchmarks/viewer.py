"""The viewer at a million annotations, in a real browser that shares the cores with it."""

import time

import psutil

from tests.benchmarks.timing import print_row
from tests.viewer.driving import chromium, settle, viewing

SCROLL_SCREENS, REPORT_EVERY = 200, 50


def viewer(load):
    store = load.store()
    size = f"{store.select().count():,} masks"

    def timed(step, act):
        start = time.perf_counter()
        act()
        settle(page)
        assert page.locator(".tile canvas").count() >= 12
        print_row(f"viewer: {step}", size, f"{time.perf_counter() - start:.2f} s", "", "", "")

    def sql(condition):
        page.get_by_label("SQL condition").fill(condition)
        page.keyboard.press("Enter")

    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        started = time.perf_counter()
        with viewing(store.path) as (server, url):
            print_row(
                "viewer: printing its address", size, f"{time.perf_counter() - started:.2f} s", "", "", ""
            )
            timed("first screen", lambda: page.goto(url))
            timed("a click on a label", page.get_by_title("person", exact=True).click)
            timed("a SQL condition", lambda: sql("area > 2000 AND NOT is_crowd"))
            timed("no filter again", page.get_by_role("button", name="Clear filters").click)
            timed("objects", page.get_by_role("button", name="Objects").click)
            timed(
                "objects by area", lambda: page.get_by_label("Order", exact=True).select_option("area DESC")
            )
            timed("samples by area", page.get_by_role("button", name="Samples").click)
            timed("opening one", page.locator(".tile").first.click)
            page.goto(f"{url}&crops=1")
            settle(page)
            _scroll(page, psutil.Process(server.pid), size)


def _scroll(page, server, size):
    """Through the whole list in even jumps, with every thumbnail drawn at each."""
    for screen in range(1, SCROLL_SCREENS + 1):
        page.locator(".scroller").evaluate(
            "(box, share) => box.scrollTop = share * (box.scrollHeight - box.clientHeight)",
            screen / SCROLL_SCREENS,
        )
        settle(page)
        if screen % REPORT_EVERY == 0:
            renderers = [
                own for own in psutil.Process().children(True) if "--type=renderer" in " ".join(own.cmdline())
            ]
            page_bytes = max(own.memory_info().rss for own in renderers)
            memory = f"server {server.memory_info().rss / 1e6:.0f} MB, page {page_bytes / 1e6:.0f} MB"
            print_row(f"viewer: after {screen} screens", size, memory, "", "", "")
