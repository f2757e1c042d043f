"""Class maps beside their photos, lists of classes, and colour maps."""

import shutil

import numpy as np
import pytest

from arrowseg import DataError, Store
from tests.builders import run
from tests.formats.downloads import ade20k, blocks, ingest, query, roboflow, samples, save

AREAS = "SELECT label, area FROM annotations"
COLOURS = np.array([(0, 0, 0), (128, 64, 128), (0, 0, 142)], np.uint8)


def test_ade20k_gives_names_splits_photos_and_unlabelled_tests(tmp_path):
    save(ade20k(tmp_path / "data") / "images/testing/t.jpg")
    store, said = ingest(tmp_path / "data", tmp_path)
    assert samples(store) == {
        "ADE_training": (["training"], True, 1),
        "ADE_validation": (["validation"], True, 1),
        "t": (["testing"], False, 1),
    }
    assert (query(store, AREAS)[:2], said) == (
        [("wall", 60), ("building, edifice", 62)],
        {"no_annotations": 1},
    )
    shutil.rmtree(tmp_path / "data/images")
    assert ingest(tmp_path / "data", tmp_path)[1] == {"no_image": 2}


@pytest.mark.parametrize("part", ["", "valid"])
def test_roboflow_gives_names_and_photos(tmp_path, part):
    store, said = ingest(roboflow(tmp_path / "data") / part, tmp_path)
    assert (samples(store)["valid_jpg.rf.1"][1:], query(store, AREAS)[0], said) == (
        (True, 1),
        ("road", 98),
        {},
    )


@pytest.mark.parametrize(
    ("map_", "photo", "splits"),
    [
        ("masks/a.png", "images/a.jpg", []),
        ("labels/a_mask.png", "images/a.png", []),
        ("val/Masks/a.png", "val/Images/a.jpg", ["val"]),
        ("ann_dir/val/a.png", "img_dir/val/a.jpg", ["val"]),
    ],
)
def test_maps_pair_with_the_photos_beside_them(tmp_path, map_, photo, splits):
    save(tmp_path / "data" / map_, blocks(0, 1))
    save(tmp_path / "data" / photo)
    store, said = ingest(tmp_path / "data", tmp_path, classes=["background", "road"])
    assert (samples(store), query(store, AREAS), said) == ({"a": (splits, True, 1)}, [("road", 98)], {})


def test_two_folders_of_maps_are_an_error_that_names_both(tmp_path):
    for name in ("masks/a.png", "labels/a.png", "images/a.png"):
        save(tmp_path / "data" / name, blocks(0, 1))
    with pytest.raises(DataError, match=r"both .*labels and .*masks"):
        ingest(tmp_path / "data", tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "\ufeffbackground\r\nroad \r\n\r\ncar"),
        ("c.txt", "2 car\n1 road"),
        ("c.csv", "My classes;\nID;Name\n1;road\n2.0;car\n;"),
        ("c.csv", 'name,id\n"road",1\ncar,2'),
        ("c.json", '["background", "road", "car"]'),
        ("c.json", '{"id2label": {"1": "road", "2": "car"}}'),
        ("c.json", '{"road": 1, "car": 2, "ignore": 0}'),
    ],
)
def test_classes_may_name_a_file(tmp_path, name, text):
    save(tmp_path / "data/a.png", blocks(0, 1, 2))
    result = run("ingest", tmp_path / "store", tmp_path / "data", "--classes", save(tmp_path / name, text))
    assert (query(Store.open(tmp_path / "store"), AREAS), result.stderr) == ([("road", 60), ("car", 62)], "")


def test_a_list_that_gives_0_to_a_class_loses_no_pixels(tmp_path):
    save(tmp_path / "data/a.png", blocks(0, 1, 255))
    store, said = ingest(tmp_path / "data", tmp_path, classes={"sky": 0, "road": 1})
    assert (query(store, AREAS), said) == ([("sky", 70), ("road", 60)], {})


@pytest.mark.parametrize("as_palette", [False, True])
def test_colour_maps_are_read_by_their_classes_colours(tmp_path, as_palette):
    content = (blocks(2, 1, 0), COLOURS[::-1].tobytes()) if as_palette else (COLOURS[blocks(0, 1, 2)],)
    save(tmp_path / "data/a.png", *content)
    file = save(tmp_path / "c.csv", "name,r,g,b\nunlabeled,0,0,0\nroad,128,64,128\ncar,0,0,142")
    assert query(ingest(tmp_path / "data", tmp_path, classes=file)[0], AREAS) == [("road", 60), ("car", 62)]
    with pytest.raises(DataError, match=r"a\.png: it has the colour \(0, 0, 142\)"):
        ingest(tmp_path / "data", tmp_path, classes={"void": (0, 0, 0), "road": "#804080"})


@pytest.mark.parametrize(("name", "words"), [("a.png", "colour"), ("a.jpg", "JPEG")])
def test_colour_and_jpeg_maps_are_otherwise_refused_by_that_cause(tmp_path, name, words):
    save(tmp_path / "data/masks" / name, COLOURS[blocks(0, 1, 2)])
    save(tmp_path / "data/images/a.jpg")
    for source in (tmp_path / "data", tmp_path / "data/masks"):
        with pytest.raises(DataError, match=words):
            ingest(source, tmp_path)
