import numpy as np
import pytest

from arrowseg import DataError
from tests.formats.downloads import (
    VOC_CLASSES,
    VOC_OBJECTS,
    blocks,
    class_map,
    davis,
    ingest,
    query,
    samples,
    save,
    voc,
)


@pytest.mark.parametrize("as_colours", [False, True])
def test_voc_has_a_row_for_each_pair_of_object_and_class(tmp_path, as_colours):
    store, said = ingest(voc(tmp_path / "data", as_colours=as_colours), tmp_path)
    assert (samples(store), said) == (
        {"2007_01": (["train", "trainval"], True, 1), "2007_02": (["trainval"], True, 1)},
        {},
    )
    assert np.array_equal(class_map(store, "2007_01"), VOC_CLASSES)
    pairs = [("background", 0, 0), ("cat", 8, 0), ("person", 15, 1), ("cat", 8, 2), ("person", 15, 2)]
    expected = {(name, ((own == VOC_CLASSES) & (id_ == VOC_OBJECTS)).tobytes()) for name, own, id_ in pairs}
    assert {
        (mask.label, mask.array.tobytes()) for mask in store.select(video_id="2007_01").masks()
    } == expected
    assert query(store, "SELECT label FROM labels WHERE NOT is_thing") == [("background",)]
    assert len(np.unique(store.select().frames()[0].label_map())) == 6


def test_cvats_colours_are_read_by_its_label_map(tmp_path):
    colours = np.array([(0, 0, 0), (200, 10, 90), (1, 2, 3)], np.uint8)
    save(tmp_path / "data/SegmentationClass/a.png", colours[blocks(0, 1)])
    save(
        tmp_path / "data/labelmap.txt",
        "# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\ncup:200,10,90::",
    )
    assert query(ingest(tmp_path / "data", tmp_path)[0], "SELECT label, area FROM annotations") == [
        ("background", 94),
        ("cup", 98),
    ]
    save(tmp_path / "data/SegmentationClass/b.png", colours[blocks(0, 2)])
    with pytest.raises(DataError, match=r"b\.png: it has the colour \(1, 2, 3\)"):
        ingest(tmp_path / "data", tmp_path)


def test_a_davis_sequence_is_one_video_whose_values_are_tracks(tmp_path):
    store, said = ingest(davis(tmp_path / "data"), tmp_path)
    assert (samples(store), said) == ({"bear": (["val"], True, 3)}, {})
    rows = query(store, "SELECT start_frame, track_id, label FROM annotations")
    assert rows == [(frame, track, "object") for frame, track in ((0, 1), (1, 1), (1, 2), (2, 1), (2, 3))]
    assert np.array_equal(store.select().frames()[2].label_map(), blocks(0, 1, 3, 0))


def test_youtube_vos_has_categories_and_every_fifth_frame(tmp_path):
    for frame in (0, 5):
        save(tmp_path / f"data/train/Annotations/0a1b/{frame:05}.png", blocks(0, 1, 2), bytes(768))
        save(tmp_path / f"data/train/JPEGImages/0a1b/{frame:05}.jpg")
    objects = {"1": {"category": "ape", "frames": []}, "2": {"category": "person"}}
    save(tmp_path / "data/train/meta.json", {"videos": {"0a1b": {"objects": objects}}})
    store, _ = ingest(tmp_path / "data", tmp_path)
    assert [(frame.frame, frame.labels) for frame in store.select(split="train").frames()] == [
        (frame, ["ape", "person"]) for frame in (0, 5)
    ]


def test_grey_maps_of_0_and_255_have_one_object(tmp_path):
    save(tmp_path / "data/Annotations/480p/bear/00000.png", blocks(0, 255))
    store, said = ingest(tmp_path / "data", tmp_path)
    assert (query(store, "SELECT track_id, area FROM annotations"), said["binary_maps"]) == ([(1, 98)], 1)
