"""Cityscapes and Mapillary Vistas."""

import shutil

import numpy as np
import pytest
import umsgpack
from cityscapesscripts.helpers.labels import labels as official
from PIL import Image

from arrowseg import DataError, UsageError
from tests.formats.downloads import (
    CITY,
    VISTAS,
    VISTAS_NAMES,
    blocks,
    cityscapes,
    class_map,
    ingest,
    query,
    samples,
    save,
    vistas,
)
from tests.io.places import pack

ULM, BONN, KIEL = (f"{city}_000000_000019" for city in ("ulm", "bonn", "kiel"))
IDS = np.where(CITY < 1000, CITY, CITY // 1000)
TRAIN_IDS = np.array([label.trainId for label in official[:34]], np.uint8)[IDS]


@pytest.mark.parametrize("all_classes", [False, True])
def test_the_class_table_equals_that_of_cityscapesscripts(tmp_path, all_classes):
    store, _ = ingest(cityscapes(tmp_path / "data"), tmp_path, all_classes=all_classes)
    expected = [
        (
            own.name,
            own.id if all_classes else own.trainId,
            own.hasInstances,
            f"#{bytes(own.color).hex()}",
            own.id,
        )
        for own in official[:34]
        if all_classes or own.trainId != 255
    ]
    assert query(store, "SELECT label, label_id, is_thing, color, original_id FROM labels") == expected
    assert np.array_equal(class_map(store, ULM), IDS if all_classes else TRAIN_IDS)


def test_cityscapes_gives_segments_splits_and_photos(tmp_path):
    store, said = ingest(cityscapes(tmp_path / "data"), tmp_path)
    assert samples(store) == {ULM: (["train"], True, 1), BONN: (["val"], True, 1), KIEL: (["test"], False, 1)}
    assert said == {"no_annotations": 1, "unscored_classes": 6}
    rows = query(store, f"SELECT label, segment_id, is_crowd FROM annotations WHERE video_id = '{ULM}'")
    assert rows == [
        ("road", 7, False),
        ("sky", 23, False),
        ("person", 24, True),
        ("car", 26000, False),
        ("car", 26001, False),
    ]


def test_exported_as_seamseg_it_gives_the_targets_of_seamsegs_converter(tmp_path):
    """That numbers the scored values in order from 1, and calls one under 1,000 a crowd if it can have
    objects.
    """
    store, _ = ingest(cityscapes(tmp_path / "data"), tmp_path)
    store.select(split="train").export(tmp_path / "out", "seamseg")
    metadata = umsgpack.unpackb((tmp_path / "out/metadata.bin").read_bytes())
    [image] = metadata["images"]
    segments = np.array(Image.open(tmp_path / f"out/msk/{ULM}.png"))
    scored = np.unique(CITY[TRAIN_IDS != 255]).tolist()
    assert np.array_equal(segments, sum((value == CITY) * number for number, value in enumerate(scored, 1)))
    assert np.array_equal(np.array(image["cat"])[segments], TRAIN_IDS)
    assert np.array_equal(np.array(image["iscrowd"], bool)[segments], CITY == 24)
    assert (metadata["meta"]["num_stuff"], metadata["meta"]["num_thing"]) == (11, 8)


@pytest.mark.parametrize(("kind", "pixels"), [("labelIds", IDS), ("labelTrainIds", TRAIN_IDS)])
def test_class_maps_give_class_masks_and_a_flat_folder_of_them_stays_png(tmp_path, kind, pixels):
    root = cityscapes(tmp_path / "data", kind, pixels.astype(np.uint8))
    assert np.array_equal(class_map(ingest(root, tmp_path)[0], ULM), TRAIN_IDS)
    save(tmp_path / f"flat/{ULM}_gtFine_{kind}.png", pixels.astype(np.uint8))
    store, said = ingest(tmp_path / "flat", tmp_path)
    assert (query(store, "SELECT format FROM datasets"), said["other_format"]) == ([("png",)], 1)


@pytest.mark.parametrize("part", ["gtFine", "gtFine/train", "gtFine/train/ulm"])
def test_a_part_of_cityscapes_finds_its_split_and_photos(tmp_path, part):
    store, _ = ingest(cityscapes(tmp_path / "data") / part, tmp_path)
    assert samples(store)[ULM] == (["train"], True, 1)


def test_cityscapes_in_two_zips_or_with_no_photos(tmp_path):
    root = cityscapes(tmp_path / "data")
    labels, photos = (
        pack(root / name, tmp_path / f"{name}_trainval.zip") for name in ("gtFine", "leftImg8bit")
    )
    store, said = ingest(labels, tmp_path)
    assert (said["no_image"], samples(store)[BONN]) == (3, (["val"], True, 0))
    store, _ = ingest(labels, tmp_path, images=photos)
    assert store.select().frames()[0].image()[0, 0].tolist() == [90, 20, 200]
    with pytest.raises(DataError, match="photos and no labels"):
        ingest(photos, tmp_path)


def test_a_value_that_is_no_class_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"instanceIds\.png: it has the value 40001"):
        ingest(cityscapes(tmp_path / "data", pixels=blocks(7, 40001, dtype=np.uint16)), tmp_path)


@pytest.mark.parametrize("versions", [("",), ("v1.2", "v2.0")])
def test_vistas_takes_its_newest_version(tmp_path, versions):
    store, said = ingest(vistas(tmp_path / "data", versions), tmp_path)
    assert samples(store) == {
        "-a_B": (["training"], True, 1),
        "_c": (["validation"], True, 1),
        "t": (["testing"], False, 1),
    }
    assert np.array_equal(class_map(store, "_c"), np.where(VISTAS < 768, VISTAS // 256, 255))
    road, car, group, _ = VISTAS_NAMES
    rows = query(store, "SELECT label, is_crowd FROM annotations WHERE video_id = '_c'")
    assert rows == [(road, False), *[(car, False)] * 3, (group, True)]
    assert said.get("other_versions", 0) == len(versions) - 1


def test_an_older_version_and_one_split_of_vistas(tmp_path):
    root = vistas(tmp_path / "data", ("v1.2", "v2.0"))
    shutil.rmtree(root / "validation/images")
    store, said = ingest(root / "validation", tmp_path, vistas_version="1.2")
    assert (samples(store), said) == ({"_c": (["validation"], True, 0)}, {"no_image": 1})
    assert np.array_equal(class_map(store, "_c"), VISTAS % 512 // 256)
    with pytest.raises(UsageError, match=r"v2\.0"):
        ingest(root, tmp_path, vistas_version="v2.1")


def test_vistas_panoptic_folder_is_read_as_coco_panoptic(tmp_path):
    save(tmp_path / "panoptic/a.png", np.dstack([blocks(0, 5), blocks(0), blocks(0)]))
    segments = {"image_id": "a", "file_name": "a.png", "segments_info": [{"id": 5, "category_id": 1}]}
    image = {"id": "a", "file_name": "a.jpg", "width": 16, "height": 12}
    categories = [{"id": 1, "name": "car", "isthing": 1}]
    save(
        tmp_path / "panoptic/panoptic_2020.json",
        {"images": [image], "annotations": [segments], "categories": categories},
    )
    for source in (tmp_path / "panoptic", tmp_path / "panoptic/panoptic_2020.json"):
        assert query(ingest(source, tmp_path)[0], "SELECT label, area FROM annotations") == [("car", 98)]
