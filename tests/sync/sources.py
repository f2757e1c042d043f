"""Sources that are written from plain values, and can be written again after a change.

Objects are {(video_id, frame, cell): Shape}. Each has its own quarter of the frame, which tells which is
which. Only the files whose bytes change are written again.
"""

import io
import json
import shutil
from typing import NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from tests.builders import rectangle
from tests.meaning.sources import HEIGHT, LAND, THINGS, WIDTH

CELLS = range(3)
EVERY_STATUS = ["unreviewed", "approved", "rejected"]


class Shape(NamedTuple):
    label: str
    width: int = 6
    height: int = 6

    def pixels(self, cell):
        x, y = 8 * (cell % 2), 8 * (cell // 2)
        return rectangle(x, y, x + self.width, y + self.height, HEIGHT, WIDTH)


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_bytes() != data:
        path.write_bytes(data)


def picture(values=None, format_="PNG", *, has_palette=False):
    image = Image.new("RGB", (WIDTH, HEIGHT)) if values is None else Image.fromarray(values)
    if has_palette:
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
    image.save(data := io.BytesIO(), format_)
    return data.getvalue()


def _map(objects, *place):
    values = np.zeros((HEIGHT, WIDTH), np.uint8)
    for cell in CELLS:
        if shape := objects.get((*place, cell)):
            values[shape.pixels(cell)] = cell + 1
    return values


def _keep_only(folder, names):
    for own in folder.iterdir():
        if own.name not in names:
            shutil.rmtree(own)


class Photos:
    """COCO instances, which are numbered and ordered anew whenever there is an `rng`."""

    frames, labels, name = (0,), THINGS, "{}".format

    @staticmethod
    def write(folder, samples, objects, rng=None, splits=None):
        keys = list(objects) if rng is None else [list(objects)[at] for at in rng.permutation(len(objects))]
        for file in folder.glob("*.json"):
            file.unlink()
        for split in {(splits or {}).get(name, "train") for name in samples}:
            names = [name for name in samples if (splits or {}).get(name, "train") == split]
            annotations = []
            for number, key in enumerate(keys, 1):
                rle = coco.encode(np.asfortranarray(objects[key].pixels(key[2]), np.uint8))
                entry = {
                    "id": number,
                    "image_id": int(key[0]),
                    "category_id": THINGS.index(objects[key].label) + 1,
                    "segmentation": rle | {"counts": rle["counts"].decode()},
                }
                annotations += [entry] if key[0] in names else []
            document = {
                "images": [
                    {"id": int(n), "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT} for n in names
                ],
                "categories": [{"id": number, "name": name} for number, name in enumerate(THINGS, 1)],
                "annotations": annotations,
            }
            put(folder / f"instances_{split}.json", json.dumps(document).encode())
        for name in samples:
            put(folder / f"images/{name}.png", picture())


class Videos:
    """YouTube-VOS. A cell is a track, which has one label."""

    frames, labels, name = (0, 1), THINGS, "v{}".format

    @staticmethod
    def write(folder, samples, objects, rng=None):
        for name in samples:
            for frame in Videos.frames:
                values = _map(objects, name, frame)
                put(folder / f"Annotations/{name}/{frame:05d}.png", picture(values, has_palette=True))
                put(folder / f"JPEGImages/{name}/{frame:05d}.jpg", picture(None, "JPEG"))
        _keep_only(folder / "Annotations", samples)
        _keep_only(folder / "JPEGImages", samples)
        tracks = {"objects": {str(track): {"category": name} for track, name in enumerate(THINGS, 1)}}
        put(folder / "meta.json", json.dumps({"videos": dict.fromkeys(samples, tracks)}).encode())


class Tiles:
    """Satlas's land cover, with two captures. A cell is a class."""

    frames, labels, name = (1,), LAND, "{}_7".format

    @staticmethod
    def write(folder, samples, objects, rng=None):
        for name in samples:
            put(folder / f"labels/land_cover/{name}/gt.png", picture(_map(objects, name, 1)))
            for capture in ("a-2020-01", "b-2021-01"):
                put(folder / f"labels/land_cover/{name}/images/{capture}/tci.png", picture())
        _keep_only(folder / "labels/land_cover", samples)


class Stored(NamedTuple):
    label: str
    pixels: bytes
    status: str = "unreviewed"


def stored_rows(store, dataset="d"):
    """The rows by their keys, and their ids."""
    rows, ids = {}, {}
    for mask in store.select(dataset=dataset, status=EVERY_STATUS).masks():
        key = (mask.video_id, mask.frame, mask.box[0] // 8 + 2 * (mask.box[1] // 8))
        assert key not in rows, "a second row lies beside the first"
        rows[key], ids[key] = Stored(mask.label, mask.array.tobytes(), mask.status), mask.annotation_id
    return rows, ids


def tables(store, dataset="d"):
    """All that a dataset has, apart from ids and order."""
    columns = {
        "annotations": "* EXCLUDE (annotation_id, dataset, mask, mask_codec), mask_to_rle(mask)",
        **dict.fromkeys(("samples", "splits", "assets", "labels"), "* EXCLUDE (dataset)"),
    }
    query = "SELECT {} FROM {} WHERE dataset = '" + dataset + "' ORDER BY ALL"
    return {table: store.sql(query.format(own, table)).fetchall() for table, own in columns.items()}
