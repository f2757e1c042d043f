"""Void and background, when rows change their labels."""

import numpy as np
import pytest
from PIL import Image

from arrowseg import Store

VOID = 255
NAMES = ["road", "cat", "unknown", "dog", "bird"]
# No pixel is a bird.
PIXELS = [0, 1, 2, 3, VOID]


def class_maps(folder, pixels, **options):
    (folder / "maps").mkdir()
    for name in "ab":
        Image.fromarray(np.array([pixels], np.uint8)).save(folder / "maps" / f"{name}.png")
    store = Store.create(folder / "store")
    store.ingest(folder / "maps", name="truth", workers=1, **options)
    return store


def painted(store, dataset="truth"):
    """The label of each pixel of the first sample, or None where a loss would ignore it."""
    names = dict(store.sql("SELECT label_id, label FROM labels WHERE dataset = ?", [dataset]).fetchall())
    values = store.select(dataset=dataset).frames()[0].label_map(by="label_id")[0]
    return [None if value == VOID else names[value] for value in values.tolist()]


def scored(store, dataset="truth"):
    return set(store.evaluate(dataset, dataset, workers=1).labels["label"].to_pylist())


@pytest.fixture
def maps(tmp_path):
    return class_maps(tmp_path, PIXELS, classes=NAMES, void=VOID)


@pytest.mark.parametrize("name", ["unknown", "ignore"])
@pytest.mark.parametrize("way", ["class", "rows", "sql", "copy"])
def test_rows_that_get_a_void_name_are_void(maps, way, name):
    dogs = maps.select(label="dog")
    if way == "copy":
        maps.select().copy_to("copy", classes={"dog": name})
    elif way == "sql":
        dogs.update({"label": f"'{name}'"})
    else:
        (dogs if way == "class" else dogs.where(video_id="a")).relabel(name)
    dataset = "copy" if way == "copy" else "truth"
    assert painted(maps, dataset) == ["road", "cat", None, None, None]
    assert name not in scored(maps, dataset)


@pytest.mark.parametrize("name", ["cat", "bird", "fox"])
def test_the_last_void_rows_can_be_given_a_class_and_go_back(maps, name):
    rows = maps.select(annotation_id=maps.select(label="unknown").to_arrow(["annotation_id"]))
    rows.relabel(name)
    assert painted(maps) == ["road", "cat", name, "dog", None]
    maps.select(label="dog", video_id="a").relabel("unknown")
    assert painted(maps) == ["road", "cat", name, None, None]


def test_a_renamed_void_stays_void_unless_it_joins_a_class(maps):
    maps.select().relabel({"unknown": "dontcare"})
    assert painted(maps) == ["road", "cat", None, "dog", None]
    maps.select().relabel({"dontcare": "bird"})
    assert painted(maps) == ["road", "cat", "bird", "dog", None]


def test_a_class_can_become_the_unnamed_background(tmp_path):
    store = class_maps(tmp_path, [0, 1, 2])
    store.select().relabel({"class_2": "background"})
    assert store.select().frames()[0].label_map(by="label_id").tolist() == [[0, 1, 0]]


def test_a_class_that_the_background_joins_is_still_a_class(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("truth", classes={"background": 0, "cat": 1}) as writer:
        writer.add_sample("a", width=3, height=1)
        masks = np.eye(3, dtype=bool)[:, None]
        writer.add_annotations(
            [{"label": "cat", "mask": masks[0]}, {"label": "background", "mask": masks[1]}], "a"
        )
    store.select().relabel({"background": "cat"})
    assert store.select().frames()[0].label_map(by="label_id").tolist() == [[1, 1, 0]]


def test_an_object_named_unknown_is_a_class(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("truth") as writer:
        writer.add_sample("a", width=2, height=1)
        writer.add_annotations([{"label": "cat", "mask": np.array([[True, False]])}], "a")
    store.select().relabel("unknown")
    assert store.evaluate("truth", "truth", "iou", workers=1).labels["label"].to_pylist() == ["unknown"]
