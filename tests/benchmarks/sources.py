"""Ingest of each kind of source, beside the quickest plain script that decodes it."""

import shutil

import numpy as np
from PIL import Image
from rlemasklib import RLEMask

from arrowseg import Store
from tests.benchmarks.timing import agree, one_core, print_race, race

# Cityscapes's ids of the scored classes.
STUFF, THINGS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23), (24, 25, 26, 27, 28, 31, 32, 33)


def ingested(load, source, **options):
    shutil.rmtree(load.work / "fresh", ignore_errors=True)
    return Store.create(load.work / "fresh").ingest(source, **options).annotations


def stored_areas(load):
    return Store.open(load.work / "fresh").select().to_arrow(["area"])[0].to_pylist()


def cityscapes_folder(load):
    """The large corpus at Cityscapes's size, with its kind of values and its 16-bit files."""
    root = load.work / f"cityscapes-x{load.copies}"
    city = root / "gtFine/train/city"
    if not city.exists():
        city.mkdir(parents=True)
        values = np.array([*STUFF, *(1000 * THINGS[number % 8] + number for number in range(245))], np.uint16)
        for number, file in enumerate(sorted((load.source / "msk").iterdir())):
            segments = np.asarray(Image.open(file).resize((2048, 1024), Image.Resampling.NEAREST))
            names = [
                city / f"city_{copy:03}_{number:03}_gtFine_instanceIds.png" for copy in range(load.copies)
            ]
            Image.fromarray(values[segments]).save(names[0])
            for name in names[1:]:
                name.hardlink_to(names[0])
    return root


def cityscapes(load):
    root, areas = cityscapes_folder(load), []
    files = sorted(root.rglob("*.png"))

    def peer():
        areas.clear()
        for file in files:
            # rlemasklib splits only maps of 8 bits, so each value gets a small number first.
            pixels = np.asarray(Image.open(file))
            numbers = np.zeros(2**16, np.uint8)
            numbers[pixels[:, 0]] = numbers[pixels[:, 1:][pixels[:, 1:] != pixels[:, :-1]]] = 1
            found = RLEMask.from_label_map(np.cumsum(numbers, dtype=np.uint8).take(pixels))
            areas.extend(found[value].area() for value in sorted(found))
        return len(areas)

    with one_core():
        seconds = race({"": lambda: ingested(load, root, workers=1), "Pillow + rlemasklib": peer})
    agree({"ours": stored_areas(load), "peer": areas})
    print_race("ingest Cityscapes, one core", root.name, seconds)
