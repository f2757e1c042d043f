"""Small Satlas folders, and short ways to ingest and look at them."""

import json

import numpy as np
from PIL import Image

from arrowseg import Store

IDS = np.array([[0, 1, 1, 0], [2, 2, 0, 3], [0, 0, 0, 3]], np.uint8)
TCI = np.arange(36, dtype=np.uint8).reshape(3, 4, 3)


def build(folder, files):
    """Arrays become images, bytes and text are written as they are, None is a folder, the rest is JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir()
        elif isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        elif isinstance(content, bytes | str):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path.write_text(json.dumps(content))
    return folder


def ingest(source, where, **options):
    store = Store.create(where, exist_ok=True)
    return store, store.ingest(source, workers=1, **options)


def query(store, sql):
    return [tuple(row.values()) for row in store.sql(sql).to_arrow_table().to_pylist()]


def pixels(file):
    with Image.open(file) as image:
        return np.array(image)


def label_masks(store, **filters):
    return {mask.label: mask.array.tolist() for mask in store.select(**filters).masks()}


def contents(folder):
    """What each file means: its pixels, its JSON value or its text."""
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_dir():
            found[name] = None
        elif path.suffix == ".json":
            found[name] = json.loads(path.read_bytes())
        elif path.suffix == ".png" and "images/" not in name:
            found[name] = pixels(path).tolist()
        else:
            found[name] = path.read_bytes()
    return found


def config(name, task_type, categories=None):
    task = {"type": task_type} | ({} if categories is None else {"categories": categories})
    return {"BatchSize": 8, "Tasks": [{"Name": "point"}, {"Name": name, "Task": task, "Metric": "f1"}]}
