"""Sync of folders of many small samples, beside a full ingest of them."""

import io
import shutil
import sys
import time
from contextlib import contextmanager

import numpy as np
import umsgpack
from PIL import Image

from arrowseg import Store
from tests.benchmarks.timing import agree, print_race

SIDE, CLASSES = 64, ["road", "sky", "car", "person"]
_opened: list[set[str]] = []


def _png(pixels):
    Image.fromarray(pixels).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def _corners(seed):
    return np.random.default_rng(seed).integers(0, SIDE - 20, (len(CLASSES), 2))


def _map(seed):
    pixels = np.zeros((SIDE, SIDE), np.uint8)
    for value, (x, y) in enumerate(_corners(seed), 1):
        pixels[y : y + 20, x : x + 20] = value
    return _png(pixels)


def _lines(seed):
    shapes = ((corner + np.array([[0, 0], [20, 0], [20, 20], [3, 17]])) / SIDE for corner in _corners(seed))
    return "".join(f"{n} {' '.join(map(str, own.ravel()))}\n" for n, own in enumerate(shapes)).encode()


def _seamseg_metadata(names):
    images = [
        {"id": name, "size": [SIDE, SIDE], "cat": [255, 0, 1, 2, 3], "iscrowd": [0] * 5} for name in names
    ]
    meta = {"categories": CLASSES, "num_stuff": 2, "num_thing": 2}
    return {"metadata.bin": umsgpack.packb({"images": images, "meta": meta})}


# For each format: a sample's label file, its photo, what makes the labels, and the shared files.
LAYOUTS = {
    "seamseg": ("msk/{}.png", "img/{}.png", _map, _seamseg_metadata),
    "Satlas": ("land_cover/{}/gt.png", "land_cover/{}/images/a-2020-01/tci.png", _map, lambda names: {}),
    "YOLO": (
        "labels/train/{}.txt",
        "images/train/{}.png",
        _lines,
        lambda names: {"data.yaml": f"train: images/train\nnames: {CLASSES}\n".encode()},
    ),
}


def write_folder(folder, format_, count):
    """Returns the label files."""
    labels, photos, make, shared = LAYOUTS[format_]
    names = [f"{number % 1000}_{number // 1000}" for number in range(count)]
    some, photo = [make(seed) for seed in range(min(count, 101))], _png(np.zeros((SIDE, SIDE, 3), np.uint8))
    files = shared(names) | {photos.format(name): photo for name in names}
    files |= {labels.format(name): some[number % len(some)] for number, name in enumerate(names)}
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return [folder / labels.format(name) for name in names]


def change(files, format_, seed):
    for number, file in enumerate(files):
        file.write_bytes(LAYOUTS[format_][2]([seed, number, 1]))


def _audit(event, arguments):
    if event == "open":
        for found in _opened:
            found.add(str(arguments[0]))


sys.addaudithook(_audit)


@contextmanager
def opened_files():
    """Gives the set of the files that this process opens in the block."""
    _opened.append(found := set())
    try:
        yield found
    finally:
        _opened.pop()


def _timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def sync_of(work, format_, count, rounds=3):
    folder, path = work / f"delivery-{format_}", work / "synced"
    shutil.rmtree(folder, ignore_errors=True)
    files, times = write_folder(folder, format_, count), []
    labels, some = set(map(str, files)), files[::100]
    for round_ in range(rounds):
        shutil.rmtree(path, ignore_errors=True)
        store = Store.create(path)
        full, _ = _timed(lambda: store.ingest(folder))  # noqa: B023
        with opened_files() as opened:
            nothing, report = _timed(lambda: store.ingest(folder, mode="sync"))  # noqa: B023
        agree({"no file and no version": (set(), 1), "ours": (opened & labels, report.version)})
        change(some, format_, round_)
        with opened_files() as opened:
            changed, report = _timed(lambda: store.ingest(folder, mode="sync"))  # noqa: B023
        agree({"the changed": (set(map(str, some)), len(some)), "ours": (opened & labels, report.changed)})
        times.append((full, nothing, changed))
    full, nothing, changed = np.median(times, axis=0)
    for work_, seconds in (("sync, nothing changed", nothing), ("sync, 1% changed", changed)):
        print_race(work_, f"{format_}, {count:,} samples", {"": seconds, "our full ingest": full})


def syncs(load):
    for format_ in LAYOUTS:
        sync_of(load.work, format_, load.copies)
