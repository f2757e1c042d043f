"""PNG folders that would be misread in silence, and folders of predictions."""

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store
from tests.builders import rows_of

DISC = Image.fromarray(np.uint8(255) * (np.hypot(*np.mgrid[-40:40, -40:40]) < 30))
NOISE = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def save(file, pixels, palette=None):
    image = Image.fromarray(np.asarray(pixels, getattr(pixels, "dtype", np.uint8)))
    if palette:
        image.putpalette(palette)
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)
    return file.parent


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        (NOISE, "photo"),
        (np.array(DISC.resize((67, 67), Image.Resampling.BILINEAR)), "soft edges"),
        (np.array([[7, 26000, 26001]], np.uint16), "ids of objects"),
    ],
)
def test_values_that_are_no_classes_are_refused_until_an_option_says_that_they_are(
    store, tmp_path, pixels, words
):
    source = save(tmp_path / "in/a.png", pixels)
    with pytest.raises(DataError, match=rf"a.png: .*{words}.*classes="):
        store.ingest(source)
    assert store.ingest(source, void=0).annotations == np.count_nonzero(np.unique(pixels))


def test_palettes_may_differ_only_in_colours_that_are_not_used(store, tmp_path):
    save(tmp_path / "in/a.png", [[0, 1]], [0, 0, 0, 255, 0, 0, 9, 9, 9])
    assert store.ingest(save(tmp_path / "in/b.png", [[1]], [0, 0, 0, 255, 0, 0])).annotations == 2
    with pytest.raises(DataError, match=r"c.png: its palette gives the value 1 another colour"):
        store.ingest(save(tmp_path / "in/c.png", [[1]], [0, 0, 0, 0, 255, 0]), mode="replace")
    store.ingest(
        tmp_path / "in", mode="replace", classes={"bg": "#000000", "red": "#ff0000", "green": "#00ff00"}
    )
    assert [row["label"] for row in rows_of(store)] == ["red", "red", "green"]


def test_a_refusal_names_its_cause_and_recommends_no_photos(store, tmp_path):
    with pytest.raises(DataError, match="true-colour"):
        store.ingest(save(tmp_path / "colour/a.png", [[[0, 255, 0], [9, 0, 0]]]))
    with pytest.raises(DataError, match="JPEG"):
        store.ingest(save(tmp_path / "jpeg/a.jpg", NOISE))
    save(tmp_path / "set/a_scans/a.png", NOISE)
    save(tmp_path / "set/b_truth/a.png", np.array(DISC))
    with pytest.raises(DataError, match="b_truth looks like png"):
        store.ingest(tmp_path / "set")


def test_with_like_an_option_wins_and_a_skipped_sample_stays_unlabelled(store, tmp_path):
    save(tmp_path / "truth/a.png", [[0, 1, 2]])
    store.ingest(save(tmp_path / "truth/b.png", [[0, 1, 2]]))
    (save(tmp_path / "model/a.png", [[0, 255, 2]]) / "b.png").write_text("broken")
    store.ingest(tmp_path / "model", like="truth", void=255, on_error="skip")
    frames = store.select(dataset="model").frames()
    assert (frames[0].label_map("label_id").tolist(), frames.unlabelled_count) == ([[0, 255, 2]], 1)


def test_predictions_for_rasters_are_rasters(store, tmp_path):
    with store.write("height") as writer:
        writer.add_sample("a", width=16, height=16)
        writer.add_annotations([{"label": "metres", "kind": "raster", "mask": NOISE}], "a")
    store.ingest(save(tmp_path / "model/a.png", NOISE.T), like="height")
    assert np.array_equal(store.select(dataset="model").frames()[0].raster("metres"), NOISE.T)
    assert len(rows_of(store)) == 2
