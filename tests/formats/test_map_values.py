"""Every value and colour of a map ends as a class, as background or as declared void."""

import numpy as np
import pytest
import scipy.io
from PIL import Image

from arrowseg import DataError, Store
from tests.formats.downloads import blocks, class_map, ingest, query, samples, save

AREAS = "SELECT label, area FROM annotations WHERE label <> 'background' ORDER BY label"
MAP = blocks(0, 1, 2)
ONE, TWO = int((MAP == 1).sum()), int((MAP == 2).sum())
VOC = "data/SegmentationClass/a.png"
LAYOUTS = pytest.mark.parametrize("file", ["data/a.png", VOC])


def painted(*values):
    return np.array(values, np.uint8)[MAP]


@LAYOUTS
def test_white_is_the_one_named_class_also_in_an_append_and_in_predictions(tmp_path, file):
    save(tmp_path / file, painted(0, 255, 255))
    store, _ = ingest(tmp_path / "data", tmp_path, classes=["background", "crack"])
    (tmp_path / file).rename((tmp_path / file).with_name("b.png"))
    store.ingest(tmp_path / "data", mode="append")
    assert query(store, AREAS) == [("crack", ONE + TWO)] * 2
    for value in (1, 255):
        for name in "ab":
            save(tmp_path / f"model{value}/{name}.png", painted(0, value, value))
        store.ingest(tmp_path / f"model{value}", like="data")
        assert store.evaluate(f"model{value}", "data", "iou").summary["mIoU"] == 1


@LAYOUTS
def test_unnamed_white_is_a_class_unless_another_map_has_indices(tmp_path, file):
    save(tmp_path / file, painted(0, 255, 255))
    assert query(ingest(tmp_path / "data", tmp_path)[0], AREAS) == [("class_255", ONE + TWO)]
    with pytest.raises(DataError, match=r"black and white.*void=255"):
        ingest(tmp_path / "data", tmp_path, classes=["background", "crack", "rust"])
    save((tmp_path / file).with_name("b.png"), MAP)
    store, _ = ingest(tmp_path / "data", tmp_path, classes=["background", "crack", "rust"])
    assert query(store, AREAS) == [("crack", ONE), ("rust", TWO)]


def test_in_voc_a_named_0_and_a_named_255_are_classes(tmp_path):
    save(tmp_path / VOC, painted(0, 1, 255))
    store, _ = ingest(tmp_path / "data", tmp_path, classes={"sky": 0, "sea": 1, "ship": 255})
    assert query(store, AREAS) == [("sea", ONE), ("ship", TWO), ("sky", MAP.size - ONE - TWO)]


@pytest.mark.parametrize(("name", "rows"), [("sand", [("sand", TWO)]), ("ignored", [])])
def test_vocs_void_colour_is_void_unless_a_class_has_it(tmp_path, name, rows):
    save(tmp_path / "data/labelmap.txt", f"background:0,0,0::\nrock:9,0,0::\n{name}:224,224,192::")
    for pixels in (painted((0, 0, 0), (9, 0, 0), (224, 224, 192)), MAP):
        save(tmp_path / VOC, pixels)
        assert query(ingest(tmp_path / "data", tmp_path)[0], AREAS) == [("rock", ONE), *rows]


@LAYOUTS
def test_two_classes_of_one_colour_are_told_apart_by_a_palette_or_refused(tmp_path, file):
    save(tmp_path / "data/labelmap.txt", "background:0,0,0::\nleaf:0,9,0::\nstem:0,9,0::")
    save(tmp_path / file, MAP, bytes([0, 0, 0, 0, 9, 0, 0, 9, 0]))
    assert query(ingest(tmp_path / "data", tmp_path)[0], AREAS) == [("leaf", ONE), ("stem", TWO)]
    save(tmp_path / file, painted((0, 0, 0), (0, 9, 0), (0, 9, 0)))
    with pytest.raises(DataError, match="'leaf' and 'stem' share"):
        ingest(tmp_path / "data", tmp_path)


def test_a_palette_that_contradicts_the_classes_is_refused(tmp_path):
    save(tmp_path / "data/classes.csv", "id,name,r,g,b\n0,background,0,0,0\n1,leaf,0,9,0\n2,stem,9,0,0")
    save(tmp_path / "data/a.png", MAP, bytes([0, 0, 0, 9, 0, 0, 0, 9, 0]))
    with pytest.raises(DataError, match=r"value 1 the colour of 'stem'.*classes="):
        ingest(tmp_path / "data", tmp_path)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "1"])
def test_white_on_nothing_is_one_object_in_every_kind_of_png(tmp_path, mode):
    image = Image.fromarray(painted((255, 255, 255, 0), (255,) * 4, (255,) * 4))
    if mode == "P":
        image = Image.fromarray(painted(0, 1, 1))
        image.putpalette([255] * 6)
        image.info["transparency"] = 0
    elif mode in "L1":
        image = Image.fromarray(painted(0, 255, 255))
    (tmp_path / "data").mkdir()
    image.convert(mode).save(tmp_path / "data/a.png")
    store, _ = ingest(tmp_path / "data", tmp_path, classes={"background": "#000000", "leaf": "#ffffff"})
    assert query(store, AREAS) == [("leaf", ONE + TWO)]


def test_transparency_beside_an_opaque_background_needs_void(tmp_path):
    save(tmp_path / "data/a.png", painted((0, 0, 0, 255), (0, 9, 0, 255), (0, 9, 0, 0)))
    classes = {"background": (0, 0, 0), "leaf": (0, 9, 0)}
    with pytest.raises(DataError, match=r"transparent.*void="):
        ingest(tmp_path / "data", tmp_path, classes=classes)
    store, _ = ingest(tmp_path / "data", tmp_path, classes=classes, void=255)
    assert np.array_equal(class_map(store, "a"), painted(0, 1, 255))


def test_sbd_as_it_is_downloaded(tmp_path):
    root, objects = tmp_path / "data/benchmark_RELEASE/dataset", blocks(0, 0, 1, 2, 3, 3)
    classes = np.uint8([0, 15, 15, 8])[objects]
    for folder, variable, pixels in (("cls", "GTcls", classes), ("inst", "GTinst", objects)):
        (root / folder).mkdir(parents=True)
        scipy.io.savemat(root / folder / "a.mat", {variable: {"Segmentation": pixels}}, do_compression=True)
    save(root / "img/a.jpg")
    save(root / "train.txt", "a\n")
    store, said = ingest(tmp_path / "data", tmp_path)
    assert (samples(store), said) == ({"a": (["train"], True, 1)}, {})
    assert np.array_equal(class_map(store, "a"), classes)
    rows = query(store, "SELECT label, segment_id FROM annotations WHERE segment_id > 0")
    assert rows == [("person", 1), ("person", 2), ("cat", 3)]
    (root / "cls/a.mat").write_bytes((root / "cls/a.mat").read_bytes()[:150])
    with pytest.raises(DataError, match=r"a\.mat.*GTcls"):
        ingest(tmp_path / "data", tmp_path)


def test_vocs_own_maps_win_over_those_from_sbd(tmp_path):
    save(tmp_path / VOC, blocks(8))
    for name in "ab":
        save(tmp_path / f"data/SegmentationClassAug/{name}.png", blocks(12))
    save(tmp_path / "data/ImageSets/SegmentationAug/aug.txt", "/JPEGImages/b.jpg /SegmentationClassAug/b.png")
    store, _ = ingest(tmp_path / "data", tmp_path)
    assert query(store, "SELECT video_id, label FROM annotations") == [("a", "cat"), ("b", "dog")]
    assert query(store, "SELECT video_id, split FROM splits") == [("b", "aug")]


def test_label_studios_regions_are_rows_of_their_task(tmp_path):
    for name, pixels in (("Cat-0", painted(0, 255, 40)), ("sheep-dog-0", painted(0, 0, 200))):
        save(tmp_path / f"data/task-7-annotation-3-by-ann@lab.org-tag-{name}.png", pixels)
    rows = query(
        ingest(tmp_path / "data", tmp_path)[0], "SELECT video_id, author, label, area FROM annotations"
    )
    assert rows == [("task-7", "ann@lab.org", "Cat", ONE), ("task-7", "ann@lab.org", "sheep-dog", TWO)]


# Videos.

TRACKS = "SELECT video_id, track_id, area FROM annotations"


def test_255_in_videos_is_decided_for_the_whole_dataset(tmp_path):
    save(tmp_path / "data/Annotations/bear/0.png", painted(0, 255, 255), bytes(768))
    assert query(ingest(tmp_path / "data", tmp_path)[0], TRACKS) == [("bear", 1, ONE + TWO)]
    save(tmp_path / "data/Annotations/swan/0.png", painted(0, 1, 255), bytes(768))
    with pytest.raises(DataError, match="void=255"):
        ingest(tmp_path / "data", tmp_path)
    store = Store.create(tmp_path / "settled")
    assert "255 as void" in store.ingest(tmp_path / "data", void=255).notes[0]
    assert query(store, TRACKS) == [("swan", 1, ONE)]


@pytest.mark.parametrize(
    ("pixels", "tracks"),
    [(painted(0, 128, 255), [128, 255]), (painted((0, 0, 0), (128, 0, 0), (191, 0, 0)), [1, 9])],
    ids=["greys", "colours"],
)
def test_objects_may_be_greys_or_daviss_colours(tmp_path, pixels, tracks):
    save(tmp_path / "data/Annotations_unsupervised/480p/bear/0.png", pixels)
    rows = query(ingest(tmp_path / "data", tmp_path)[0], TRACKS)
    assert rows == [("bear", tracks[0], ONE), ("bear", tracks[1], TWO)]


def test_0_and_255_are_objects_if_they_have_categories(tmp_path):
    save(tmp_path / "data/Annotations/zoo/0.png", painted(0, 1, 255))
    save(tmp_path / "data/davis_semantics.json", {"zoo": {"0": "ape", "1": "bat", "255": "cow"}})
    rows = query(ingest(tmp_path / "data", tmp_path)[0], "SELECT track_id, label FROM annotations")
    assert rows == [(0, "ape"), (1, "bat"), (255, "cow")]


def test_each_years_lists_are_splits(tmp_path):
    lists = {"2016/val": "bear", "2017/val": "bear\nswan", "2019/test-dev": "cow"}
    lists["480p/val"] = "/JPEGImages/480p/swan/0.jpg /Annotations/480p/swan/0.png"
    for name, text in lists.items():
        save(tmp_path / f"data/ImageSets/{name}.txt", text)
    for video in ("bear", "swan"):
        save(tmp_path / f"data/Annotations/480p/{video}/0.png", MAP)
        save(tmp_path / f"data/JPEGImages/480p/{video}/0.jpg")
    save(tmp_path / "data/JPEGImages/480p/cow/0.jpg")
    for source in ("data", "data/Annotations/480p"):
        assert samples(ingest(tmp_path / source, tmp_path)[0]) == {
            "bear": (["val", "val_2016"], True, 1),
            "swan": (["val", "val_480p"], True, 1),
            "cow": (["test-dev"], False, 1),
        }


def test_a_video_whose_maps_lie_elsewhere_stops_the_ingest_but_other_versions_do_not(tmp_path):
    for folder in ("Annotations/480p", "Annotations/Full-Resolution", "Annotations_unsupervised/480p"):
        save(tmp_path / f"data/{folder}/bear/0.png", MAP)
    for folder in ("480p/bear", "Full-Resolution/bear", "480p/swan"):
        save(tmp_path / f"data/JPEGImages/{folder}/0.jpg")
    assert ingest(tmp_path / "data", tmp_path)[1] == {"other_versions": 2, "no_labels": 1}
    save(tmp_path / "data/later/swan/0.png", MAP)
    with pytest.raises(DataError, match=r"later/swan/0\.png holds labels"):
        ingest(tmp_path / "data", tmp_path)
