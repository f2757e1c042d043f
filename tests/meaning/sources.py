"""Random photos, videos and tiles in their own formats, and the same as plain lists."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from tests.builders import rectangle

HEIGHT = WIDTH = 16
THINGS, LAND = ["car", "bus", "van"], ["water", "developed", "tree"]


class Row(NamedTuple):
    label: str
    pixels: np.ndarray
    status: str = "unreviewed"


def _shapes(rng):
    """Up to three rectangles, which often overlap. One frame in four has none."""
    corners = rng.integers(0, 9, (rng.integers(0, 4), 2))
    return [rectangle(x, y, *(rng.integers(2, 8, 2) + np.array([x, y])), HEIGHT, WIDTH) for x, y in corners]


def _map(rng):
    values = np.zeros((HEIGHT, WIDTH), np.uint8)
    for shape in _shapes(rng):
        values[shape] = rng.integers(1, 4)
    return values


def _rows(values, names):
    return [Row(name, values == value) for value, name in enumerate(names, 1) if (values == value).any()]


def _save(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def photos(folder, numbers, rng):
    """COCO instances. Like its siblings, it returns {video_id: {frame: rows}}."""
    samples = {n: [Row(str(rng.choice(THINGS)), shape) for shape in _shapes(rng)] for n in numbers}
    samples[numbers[0]].append(Row("car", rectangle(3, 3, 9, 9, HEIGHT, WIDTH)))
    annotations = []
    for number, rows in samples.items():
        _save(folder / f"images/{number}.png", Image.new("RGB", (WIDTH, HEIGHT), (number % 256, 0, 0)))
        for row in rows:
            rle = coco.encode(np.asfortranarray(row.pixels, np.uint8))
            annotations.append(
                {
                    "id": 10 * numbers[0] + len(annotations),
                    "image_id": number,
                    "category_id": THINGS.index(row.label) + 1,
                    "segmentation": rle | {"counts": rle["counts"].decode()},
                }
            )
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT} for n in numbers],
        "categories": [{"id": number, "name": name} for number, name in enumerate(THINGS, 1)],
        "annotations": annotations,
    }
    (folder / "instances_train.json").write_text(json.dumps(document))
    return {str(number): {0: rows} for number, rows in samples.items()}


def videos(folder, numbers, rng):
    """YouTube-VOS, which labels every other frame here."""
    samples = {f"v{number}": {} for number in numbers}
    for name, frames in samples.items():
        for frame in (0, 2, 4):
            values = _map(rng)
            values[0, :3] = (1, 2, 3) if frame == 2 else values[0, :3]
            image = Image.fromarray(values)
            image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
            _save(folder / f"Annotations/{name}/{frame:05d}.png", image)
            _save(folder / f"JPEGImages/{name}/{frame:05d}.jpg", Image.new("RGB", (WIDTH, HEIGHT)))
            frames[frame] = _rows(values, THINGS)
    objects = {"objects": {str(track): {"category": name} for track, name in enumerate(THINGS, 1)}}
    (folder / "meta.json").write_text(json.dumps({"videos": dict.fromkeys(samples, objects)}))
    return samples


def tiles(folder, numbers, rng):
    """Satlas's land cover, with two captures. Its 0 is void."""
    samples = {}
    for number in numbers:
        example, values = folder / f"labels/land_cover/{number}_7", _map(rng)
        values[0, 0] = number == numbers[0]
        _save(example / "gt.png", Image.fromarray(values))
        for capture in ("a-2020-01", "b-2021-01"):
            _save(example / f"images/{capture}/tci.png", Image.new("RGB", (WIDTH, HEIGHT)))
        samples[example.name] = {1: _rows(values, LAND)}
    return samples


SOURCES = {photos: THINGS, videos: THINGS, tiles: LAND}


def label_map(rows, classes):
    """By the rule for overlaps: with no confidences the smaller mask wins, and then the later."""
    values = np.zeros((HEIGHT, WIDTH), int)
    for row in sorted(rows, key=lambda row: -row.pixels.sum()):
        values[row.pixels] = classes[row.label]
    return values
