"""Stores to report on."""

import numpy as np
from PIL import Image

from arrowseg import Store
from tests.builders import rectangle

SIDE = 128


def square(x, y, side, frame=SIDE):
    return rectangle(x, y, x + side, y + side, frame, frame)


def dots(count, frame=SIDE):
    """A mask of this many pieces, of 9 pixels each."""
    return np.any([square(4 + 5 * (n % 20), 4 + 5 * (n // 20), 3, frame) for n in range(count)], axis=0)


def cells(folder, extra=(), *, label="cell", labels=(), photos=False):
    """Sound masks in `train` and `val`, and `extra` rows in the sample `odd`, whose ids are returned too."""
    store = Store.create(folder / "store")
    with store.write("cells", **({"images": folder} if photos else {})) as writer:
        writer.add_labels(list(labels))
        for number, name in enumerate([*"abcdefgh", "odd"]):
            if photos:
                noise = np.random.default_rng(number % 8).integers(0, 255, (8, 8, 3), np.uint8)
                Image.fromarray(noise).resize((SIDE, SIDE)).save(folder / f"{name}.png")
            split, image = "train" if number < 6 else "val", f"{name}.png" if photos else None
            writer.add_sample(name, width=SIDE, height=SIDE, splits=split, image=image)
            sound = [{"mask": square(x, 20 + number, 30 + number)} for x in (10, 70)]
            writer.add_annotations(
                [{"label": label} | row for row in (extra if name == "odd" else sound)], name
            )
    return store, ids_of(store.select(video_id="odd"))


def ids_of(selection):
    return selection.to_arrow(["annotation_id"])[0].to_pylist()


def mixed(folder):
    """Every kind of row and of sample, in datasets that share labels."""
    rng, store = np.random.default_rng(0), Store.create(folder / "store")

    def row(height, width):
        kind = rng.choice(["mask", "box", "marker", "raster"], p=[0.7, 0.2, 0.05, 0.05])
        x0, x1, y0, y1 = *np.sort(rng.uniform(0, width, 2)), *np.sort(rng.uniform(0, height, 2))
        pixels = rectangle(int(x0), int(y0), int(x1), int(y1), height, width) & (
            rng.random((height, width)) < 0.9
        )
        shape = {"mask": {"mask": pixels}, "box": {"box": [x0, y0, x1, y1]}, "marker": {}}
        return {
            "kind": str(kind),
            "label": str(rng.choice(["car", "bus", "grass", "background"])),
            "status": str(rng.choice(["unreviewed", "rejected"], p=[0.8, 0.2])),
            **shape.get(kind, {"mask": pixels * np.uint8(7)}),
        }

    for name, frame_count in (("stills", 1), ("clips", 4)):
        with store.write(name) as writer:
            writer.add_labels([{"label": "grass", "is_thing": False}, {"label": "unused"}])
            for number in range(14):
                height, width = [(24, 32), (9, 50), (40, 40)][number % 3]
                writer.add_sample(
                    f"s{number}",
                    width=width,
                    height=height,
                    frame_count=frame_count,
                    splits=[["train", "trainval"], ["val", "trainval"], [], ["test"]][number % 4],
                    labelled=number != 13,
                    bounds=(number, 40, number + 0.5, 41) if number % 2 else None,
                )
                for frame in range(0, frame_count if number < 12 else 0, 2):
                    rows = [row(height, width) for _ in range(rng.integers(6))]
                    writer.add_annotations(rows, f"s{number}", frame=frame)
    with store.write("maps", classes={"background": 0, "grass": 1, "void": 2}) as writer:
        for value in (1, 2):
            writer.add_sample(f"m{value}", width=32, height=24, splits="train")
            writer.add_label_map(f"m{value}", rectangle(2, 2, 9, 9) * np.uint8(value))
    return store
