"""Streams and training targets, beside the quickest ways to get them from RLE or from PNG."""

import random
from itertools import groupby
from operator import itemgetter

import numpy as np
import rlemasklib
from PIL import Image
from rlemasklib import RLEMask

from arrowseg import Store
from tests.benchmarks.peers import fingerprint
from tests.benchmarks.timing import agree, print_race, race

SIDE = 512


def reused_masks(load):
    """The peer's RLEs are in memory already, while ours are read from the store."""
    path = load.store().path
    rles = [
        {"size": [height, width], "counts": counts} for *_, height, width, counts in load.rle_rows
    ] * load.copies
    contenders = {
        "": lambda: fingerprint(mask.array for mask in Store.open(path).select().masks(reuse=True)),
        "rlemasklib": lambda: fingerprint(map(rlemasklib.decode, rles)),
    }
    print_race("`masks(reuse=True)`", load.folder.name, race(contenders))


def _crops(frames):
    """Each frame's place in a shuffled order, with a square of 0.4 to 0.9 times its shorter side."""
    rng, crops = random.Random(0), []
    for index, frame in enumerate(frames[index] for index in range(len(frames))):
        side = int(min(frame.width, frame.height) * rng.uniform(0.4, 0.9))
        crops.append((index, rng.randrange(frame.width - side), rng.randrange(frame.height - side), side))
    return rng.sample(crops, len(crops))


def patches(load):
    frames = load.store().select().frames()
    rles = [
        [RLEMask.from_dict({"size": [height, width], "counts": counts}) for *_, height, width, counts in rows]
        for _, rows in groupby(load.rle_rows, itemgetter(0))
    ]
    crops = _crops(frames)

    def ours(index, x, y, side):
        return frames[index].crop(x, y, x + side, y + side).resize(SIDE, SIDE).masks()

    def peer(index, x, y, side):
        return [
            mask.crop([x, y, side, side]).resize((SIDE, SIDE)).to_array() for mask in rles[index % len(rles)]
        ]

    # rlemasklib has its own rule for the pixels along an edge.
    same = np.mean([np.mean(ours(*crop) == peer(*crop)) for crop in crops[:20]])
    agree({"99.9% of the pixels": True, f"ours, with {same}": same > 0.999})
    contenders = {
        name: lambda run=run: sum(len(run(*crop)) for crop in crops)
        for name, run in (("", ours), ("rlemasklib", peer))
    }
    print_race("a frame's masks, cropped and resized", load.folder.name, race(contenders))


def cropped_class_maps(load):
    frames, folder = load.store().select().frames(), load.work / f"{load.folder.name}-classes"
    if not folder.exists():
        load.store().select().export(folder, "png")
    files, crops = [folder / f"{frame.video_id}.png" for frame in frames], _crops(frames)
    contenders = {
        "": lambda: fingerprint(
            frames[index].crop(x, y, x + SIDE, y + SIDE).label_map("label_id", 255) for index, x, y in inside
        ),
        "Pillow": lambda: fingerprint(
            np.asarray(Image.open(files[index]).crop((x, y, x + SIDE, y + SIDE))) for index, x, y in inside
        ),
    }
    inside = [(i, min(x, frames[i].width - SIDE), min(y, frames[i].height - SIDE)) for i, x, y, _ in crops]
    print_race("a cropped class map, shuffled", load.folder.name, race(contenders))
