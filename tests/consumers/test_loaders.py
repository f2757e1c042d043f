"""The packages `webdataset` and `datasets` open the exports. Each test skips without its package."""

import io

import numpy as np
import pytest
from PIL import Image

from arrowseg import Store
from tests.builders import rectangle
from tests.formats.shards import assert_as_frames, mixed_store

# webdataset leaves its files for the collector to close.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def from_webdataset(out, split):
    webdataset = pytest.importorskip("webdataset")
    files = sorted(map(str, (out / split).glob("*.tar")))
    loader = webdataset.WebDataset(files, shardshuffle=False).decode(
        webdataset.handle_extension("label.png", lambda data: Image.open(io.BytesIO(data))), "pil"
    )
    return [own["json"] | {"label_map": own["label.png"], "image": own.get("png")} for own in loader]


def from_datasets(out, split, **options):
    datasets = pytest.importorskip("datasets")
    return list(datasets.load_dataset(str(out), cache_dir=str(out.parent / "cache"), **options)[split])


def streamed(out, split):
    return from_datasets(out, split, streaming=True)


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))


def assert_loaded(found, frames):
    for own in found:
        own["label_map"].save(stream := io.BytesIO(), "PNG")
        own["label_map"] = stream.getvalue()
    assert_as_frames(found, frames)


each_loader = pytest.mark.parametrize(
    ("name", "load"),
    [("webdataset", from_webdataset), ("huggingface", from_datasets), ("huggingface", streamed)],
)


@each_loader
def test_each_split_opens_with_the_maps_and_objects_that_frames_gives(tmp_path, name, load):
    store = mixed_store(tmp_path)
    store.select().export(tmp_path / "out", name, shard_size=4)
    for split in ("train", "val"):
        assert_loaded(load(tmp_path / "out", split), store.select(split=split).frames())


@each_loader
def test_photos_and_void_come_through(streets, tmp_path, name, load):
    streets[0].select().export(tmp_path / "out", name)
    found, frames = load(tmp_path / "out", "val"), streets[0].select(split="val").frames()
    assert_loaded(found, frames)
    assert all(np.array_equal(own["image"], frame.image()) for own, frame in zip(found, frames, strict=True))


@each_loader
def test_odd_ids_and_splits_and_16_bit_maps_open(tmp_path, name, load):
    store = Store.create(tmp_path / "store")
    splits = {
        "all": "all" if name == "webdataset" else "all_",
        "a:{b}": "a__b_",
        "2017": "2017",
        "no": "no",
        "__é": "__é",
    }
    with store.write("it's: {odd}") as writer:
        writer.add_labels([{"label": "far", "label_id": 40_000}])
        for id_ in ["a.1", "a.2", "__a__", "__a__/b", ".c", "d.e/f.g", "é" * 200]:
            writer.add_sample(id_, width=32, height=24, splits=list(splits))
            writer.add_annotations([{"label": "far", "mask": rectangle(1, 2, 5, 9)}], id_)
    store.select().export(tmp_path / "out", name)
    for folder in splits.values():
        assert_loaded(load(tmp_path / "out", folder), store.select().frames())
