"""Random frames with every kind of row, and their chips by NumPy."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from arrowseg import Store

LABELS = ["road", "car", "tree"]


def starts(side, size, overlap):
    found = [0]
    while found[-1] + size < side:
        found.append(min(found[-1] + size - overlap, side - size))
    return found


def windows(width, height, size, overlap=0):
    """Each chip's x0 and y0, and what cuts it out of an array."""
    corners = product(starts(height, size, overlap), starts(width, size, overlap))
    return [(x, y, np.s_[y : y + size, x : x + size]) for y, x in corners]


@dataclass
class Picture:
    video_id: str
    frame: int
    # What its chips are named after.
    stem: str
    photo: np.ndarray
    masks: list
    boxes: list
    raster: np.ndarray

    def windows(self, size, overlap=0):
        return windows(*self.raster.shape[::-1], size, overlap)

    def class_map(self):
        """The more confident wins, then the smaller, then the later."""
        painted = np.zeros(self.raster.shape, int)
        for row in sorted(self.masks, key=lambda row: (row["confidence"], -row["mask"].sum())):
            painted[row["mask"]] = LABELS.index(row["label"]) + 1
        return painted


def _mask(rng, height, width):
    y, x = np.ogrid[:height, :width]
    cx, cy, radius = rng.integers(width), rng.integers(height), rng.integers(2, 30)
    shapes = [
        np.hypot(x - cx, y - cy) < radius,
        np.hypot(x - cx, y - cy).round() == radius,
        (x == cx) & (y == cy),
        x - cx == y - cy,
        rng.random((height, width)) < rng.choice([0, 0.01, 0.5]),
    ]
    return shapes[rng.integers(len(shapes))]


def _box(rng, height, width):
    """Some are points or lines, and many lie on multiples of 8, where chips meet."""
    corners = np.sort(rng.integers(0, (width + 1, height + 1), (2, 2)), axis=0)
    corners = corners // 8 * 8 if rng.random() < 0.5 else corners
    corners[1] = np.where(rng.random(2) < 0.3, corners[0], corners[1])
    return tuple(corners.ravel().tolist())


def _picture(rng, video_id, frame, stem, width, height):
    masks = [
        {
            "label": str(rng.choice(LABELS)),
            "mask": _mask(rng, height, width),
            "confidence": rng.choice([0.5, 1]),
        }
        for _ in range(7)
    ]
    boxes = [{"label": "car", "box": _box(rng, height, width)} for _ in range(4)]
    photo, raster = (
        rng.integers(0, 256, (height, width, 3), np.uint8),
        rng.integers(0, 999, (height, width), np.uint16),
    )
    return Picture(video_id, frame, stem, photo, masks, boxes, raster)


def random_store(folder, seed, *, videos=False, codec="bitpack_zstd"):
    """Each frame also has a rejected mask over all of it, and each sample a marker."""
    rng, store, pictures = np.random.default_rng(seed), Store.create(folder / "store"), []
    labels = {label: number for number, label in enumerate([*LABELS, "sunny", "height"], 1)}
    with store.write("d", images=folder, classes=labels, codec=codec) as writer:
        for name, split, (width, height) in zip(
            "abc", ("train", "val", "train"), [*rng.integers(33, 90, (2, 2)).tolist(), (20, 40)], strict=True
        ):
            count = 3 if videos else 1
            own = [
                _picture(rng, name, at, f"{name}_{at:06}" if videos else name, width, height)
                for at in range(count)
            ]
            for picture in own:
                Image.fromarray(picture.photo).save(folder / f"{picture.stem}.png")
            files = [f"{picture.stem}.png" for picture in own]
            writer.add_sample(name, width=width, height=height, frame_count=count, splits=split, images=files)
            writer.add_annotations([{"label": "sunny", "start_frame": 0, "end_frame": count - 1}], name)
            for picture in own[::2]:
                rejected = {"label": "car", "mask": np.ones((height, width), bool), "status": "rejected"}
                raster = {"label": "height", "kind": "raster", "mask": picture.raster}
                writer.add_annotations(
                    [*picture.masks, rejected, raster, *picture.boxes], name, frame=picture.frame
                )
                pictures.append(picture)
    return store, pictures
