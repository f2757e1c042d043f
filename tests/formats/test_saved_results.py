"""A model's maps, as the benchmarks of Cityscapes and DAVIS take them."""

import numpy as np
import pytest
from cityscapesscripts.helpers.labels import name2label

from arrowseg import DataError
from tests.formats.downloads import blocks, cityscapes, ingest, query, save

BONN = "bonn_000000_000019"
STREET = ["road", "sky", "car"]


def predicted(store, columns="label"):
    return query(store, f"SELECT {columns} FROM annotations WHERE dataset = 'model' ORDER BY ALL")


def street(field, names=STREET):
    return np.uint8([getattr(name2label[name], field) for name in names])[blocks(*range(len(names)))]


@pytest.fixture
def truth(tmp_path):
    return ingest(cityscapes(tmp_path / "truth"), tmp_path)[0]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        (f"{BONN}_leftImg8bit.png", street("trainId")),
        (f"val/bonn/{BONN}_my_net.png", street("id", [*STREET, "ego vehicle", "caravan"])),
        (f"{BONN}.png", street("color", [*STREET, "unlabeled"])),
    ],
    ids=["train ids", "own ids", "colours"],
)
def test_street_maps_need_only_like(truth, tmp_path, name, pixels):
    save(tmp_path / "model" / name, pixels)
    truth.ingest(tmp_path / "model", like="truth")
    assert predicted(truth, "video_id, label") == [(BONN, label) for label in sorted(STREET)]


def test_values_that_fit_both_numberings_need_classes(truth, tmp_path):
    save(tmp_path / f"model/{BONN}.png", blocks(7, 8))
    with pytest.raises(DataError, match=r"two ways to number.*classes="):
        truth.ingest(tmp_path / "model", like="truth")
    truth.ingest(tmp_path / "model", like="truth", classes={"road": 7, "puddle": 8})
    frame = truth.select(dataset="model").frames()[0]
    assert (frame.labels, frame.label_map("label_id")[-1, 0]) == (
        ["road", "puddle"],
        name2label["road"].trainId,
    )


def test_train_ids_are_not_taken_for_the_ids_of_all_classes(tmp_path):
    store, _ = ingest(cityscapes(tmp_path / "truth"), tmp_path, all_classes=True)
    save(tmp_path / f"model/{BONN}.png", street("trainId"))
    with pytest.raises(DataError, match="classes="):
        store.ingest(tmp_path / "model", like="truth")
    store.ingest(
        tmp_path / "model", like="truth", classes={name: name2label[name].trainId for name in STREET}
    )
    assert predicted(store) == [(label,) for label in sorted(STREET)]


def test_street_objects_are_read_from_their_lists(truth, tmp_path):
    car = blocks(0, 255)
    save(tmp_path / "model/masks/0.png", car)
    listed = save(tmp_path / f"model/{BONN}_pred.txt", "masks/0.png 26 0.75\nmasks/0.png 29 0.5\n")
    report = truth.ingest(tmp_path / "model", like="truth")
    assert predicted(truth, "video_id, label, confidence, area") == [
        (BONN, "car", 0.75, np.count_nonzero(car))
    ]
    assert "unscored_classes" in [warning.code for warning in report.warnings]
    for line, words in (("masks/0.png 13 0.5", "not train ids"), ("../0.png 26 0.5", r"\.\./0\.png")):
        save(listed, line)
        with pytest.raises(DataError, match=words):
            truth.ingest(tmp_path / "model", like="truth", mode="replace")


@pytest.mark.parametrize("stems", [["00000", "00005", "00010"], ["f8", "f9", "f10"]])
def test_a_folder_for_each_video_needs_only_like(tmp_path, stems):
    for stem in stems:
        save(tmp_path / f"truth/Annotations/zoo/{stem}.png", blocks(0, 1, 2))
        save(tmp_path / f"truth/JPEGImages/zoo/{stem}.jpg")
    save(tmp_path / "truth/davis_semantics.json", {"zoo": {"1": "ape", "2": "bat"}})
    store, _ = ingest(tmp_path / "truth", tmp_path)
    save(tmp_path / f"model/zoo/{stems[1]}.png", blocks(0, 2))
    assert not store.ingest(tmp_path / "model", like="truth").warnings
    second = store.select(dataset="truth").frames()[1].frame
    assert predicted(store, "start_frame, track_id, label") == [(second, 2, "bat")]
    save(tmp_path / "model/zoo/00099.png", blocks(0, 2))
    with pytest.raises(DataError, match=r"\.png is none of the \d+ frames"):
        store.ingest(tmp_path / "model", like="truth", mode="replace")


def test_stills_in_folders_are_not_taken_for_videos(tmp_path):
    for name in ("truth", "model"):
        save(tmp_path / f"{name}/north/1.png", blocks(0, 1))
    store, _ = ingest(tmp_path / "truth", tmp_path, format="png")
    store.ingest(tmp_path / "model", like="truth")
    assert predicted(store, "video_id, label") == [("north/1", "class_1")]
