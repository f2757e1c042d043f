"""Edits, orders and copies at a million rows, and writing a model's maps."""

import shutil
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from arrowseg import Store
from tests.benchmarks.sources import ingested
from tests.benchmarks.timing import measure_step, print_race, print_row, race

STEPS = {
    "update one row": "assert store.select(f'annotation_id = {ROW}').update(status='rejected') == 1",
    "`diff` of that": "assert len(store.diff(1, 2)) == 1",
    "`order_by`, `limit(20)`": "assert len(store.select().order_by('area DESC').limit(20).to_arrow()) == 20",
    "`order_by`, every crop": "for _ in store.select().order_by('area DESC').masks(crop=True): pass",
    "`order_by`, `frames()`": "store.select().order_by('area DESC').frames()",
    "`duplicates`": "store.select().duplicates(iou=0.5)",
    "`copy_to`": "store.select().copy_to('copy', classes={'car': 'vehicle'})",
}
_GROWN = "mask_dilate(mask, 1)"
_ALL = f"SELECT annotation_id, {_GROWN} AS mask FROM annotations"
_SOME = "SELECT annotation_id, 'me' AS author FROM annotations ORDER BY annotation_id LIMIT 1000"
UPDATES = {
    "update every mask by SQL": f"assert store.select().update({{'mask': {_GROWN!r}}}) > COUNT * 0.99",
    "update every mask from a query": f"assert store.update(store.sql({_ALL!r})) > COUNT * 0.99",
    "update 1,000 scattered rows from a table": f"assert store.update(store.sql({_SOME!r}).df()) == 1000",
}


def curation(load):
    """One worker writes the largest parts, which are the slowest to edit."""
    ingested(load, load.folder, workers=1)
    store = Store.open(load.work / "fresh")
    [(row, count)] = store.sql("SELECT min(annotation_id), count(*) FROM annotations").fetchall()
    setup = f"store, ROW = Store.open({store.path!r}), {row}"
    for step, code in STEPS.items():
        print_row(step, f"{count:,} masks", measure_step(setup, code), "", "", "")


def updates(load):
    """Each starts from version 1 of the largest parts, and must be one commit in under 600 MB."""
    ingested(load, load.folder, workers=1)
    store = Store.open(load.work / "fresh")
    count = store.select().count()
    for step, code in UPDATES.items():
        before, version = set(Path(store.path).glob("_data/*/*")), store.version
        cost = measure_step(f"store, COUNT = Store.open({store.path!r}), {count}", code)
        store.refresh()
        # A part's first edit also records its rows for a later sync, which rewrites no table.
        written = set(Path(store.path).glob("_data/*/*")) - before
        written = {file for file in written if file.parent.name != "deliveries"}
        parts = len(list(Path(store.path).glob("current/annotations/*")))
        if store.version != version + 1 or len(written) > parts:
            raise SystemExit(
                f"{step} made version {store.version}, and {len(written)} files for {parts} parts"
            )
        print_row(step, f"{count:,} masks", cost, "", "", f"{len(written)} of {parts} files")
        store.restore(1)


def many_labels(load):
    """Ten times the labels may cost 13 times the time."""

    def seconds(count):
        shutil.rmtree(load.work / "labels", ignore_errors=True)
        store = Store.create(load.work / "labels")
        with store.write("a") as writer:
            writer.add_sample("s", width=9, height=9)
            writer.add_annotations([{"label": f"c{n}", "box": (0, 0, 1, 1)} for n in range(count)], "s")
        times = []
        for old, new in pairwise("cdef"):
            start = time.perf_counter()
            assert store.select().relabel({f"{old}{n}": f"{new}{n}" for n in range(count)}) == count
            times.append(time.perf_counter() - start)
        return median(times)

    few, many = seconds(1200), seconds(12_000)
    print_row(
        "`relabel`",
        "12,000 labels",
        f"{many:.3f} s",
        "1,200 labels",
        f"{few:.3f} s",
        f"{many / few:.1f} times",
    )


def label_map_writes(load):
    folder, names = load.work / f"{load.folder.name}-classes", load.metadata["meta"]["categories"]
    if not folder.exists():
        load.store().select().export(folder, "png")
    files = sorted(folder.glob("*.png"))
    distinct = {file.stem.partition("_")[2]: file for file in files}
    for dtype in ("uint8", "int64"):
        maps = {key: np.asarray(Image.open(file)).astype(dtype) for key, file in distinct.items()}

        def written(maps=maps):
            shutil.rmtree(load.work / "written", ignore_errors=True)
            store = Store.create(load.work / "written")
            with store.write("model", void=255) as writer:
                writer.add_labels(names)
                for file in files:
                    pixels = maps[file.stem.partition("_")[2]]
                    writer.add_sample(file.stem, width=pixels.shape[1], height=pixels.shape[0])
                    writer.add_label_map(file.stem, pixels)
            return int(store.history()[-1].summary.split()[-2].replace(",", ""))

        seconds = race(
            {
                "": written,
                "ingest of the PNGs, one worker": lambda: ingested(load, folder, workers=1),
                "the same, by default": lambda: ingested(load, folder),
            }
        )
        print_race(f"`add_label_map`, {dtype}", load.folder.name, seconds)
