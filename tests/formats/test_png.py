import json

import numpy as np
import pytest
from PIL import Image

from arrowseg import Store
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.png.reader import detect
from arrowseg.io.volumes.addresses import locate
from tests.builders import counts
from tests.formats.satlas.folders import IDS, TCI, build, contents, ingest, label_masks, pixels, query


@pytest.fixture
def read(tmp_path):
    return lambda files, **options: ingest(build(tmp_path / "maps", files), tmp_path / "store", **options)


def test_a_name_is_for_the_value_of_its_position(read):
    store, report = read({"007 l'été.PNG": IDS, ".DS_Store": ""}, classes=["background", "a", "b", "a"])
    expected = {"a": (IDS == 1).tolist(), "b": (IDS == 2).tolist(), "a#3": (IDS == 3).tolist()}
    assert label_masks(store, dataset="maps", video_id="007 l'été") == expected
    assert not report.warnings


def test_void_frees_value_0_for_a_class(read):
    values = np.where(IDS > 1, 255, IDS)
    store, report = read({"a.png": values}, classes=["sky", "road"], void=255)
    assert label_masks(store) == {"sky": (IDS == 0).tolist(), "road": (IDS == 1).tolist()}
    assert np.array_equal(store.select().frames()[0].label_map(by="label_id"), values)
    assert not report.warnings


def test_unnamed_values_are_counted_and_a_named_0_is_a_class(read):
    store, report = read({"a.png": IDS * np.uint16(1000), "notes.txt": ""}, classes=["sky"])
    assert list(label_masks(store)) == ["sky", "class_1000", "class_2000", "class_3000"]
    assert counts(report) == {"unnamed_class": 3, "unknown_file": 1}


def test_a_palette_png_gives_its_indices(tmp_path, read):
    image = Image.fromarray(IDS % 2).convert("P")
    image.putpalette([200, 0, 0, 0, 200, 0])
    image.save(build(tmp_path, {"maps": None}) / "maps/a.png")
    assert label_masks(read({})[0]) == {"class_1": (IDS % 2 == 1).tolist()}


def test_images_and_splits_may_be_elsewhere(tmp_path, read):
    build(
        tmp_path, {"photos/x/a.JPG": TCI, "photos/c.jpg": TCI, "val.txt": "\ufeffx/a \r\n\r\nb.png\r\nb\r\nc"}
    )
    options = {"format": "png", "images": tmp_path / "photos", "splits": tmp_path / "val.txt"}
    store, report = read({"x/a.png": IDS * 0, "b.png": IDS * 0}, **options)
    assert query(store, "SELECT video_id, split FROM splits ORDER BY ALL") == [("b", "val"), ("x/a", "val")]
    assert np.array_equal(
        store.select(video_id="x/a").frames()[0].image(), pixels(tmp_path / "photos/x/a.JPG")
    )
    assert counts(report) == {"no_labels": 1, "no_image": 1, "unknown_id": 1}


def test_photos_may_lie_among_the_maps(tmp_path, read):
    store, report = read({"a.png": IDS * 0, "a.jpg": TCI}, images=tmp_path / "maps", void=0)
    assert query(store, "SELECT path FROM assets") == [("a.jpg",)]
    assert not report.warnings


def test_predictions_take_classes_void_and_splits_from_like(tmp_path, read):
    read({"a.png": IDS, "splits/val.txt": "a"}, classes=["sky", "a", "b"], void=3)
    store, report = ingest(
        build(tmp_path / "guess", {"a.png": IDS // 3 * 3}), tmp_path / "store", like="maps"
    )
    assert label_masks(store, dataset="guess", split="val") == {"sky": (IDS != 3).tolist()}
    assert not report.warnings


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": TCI}, r"a\.png.*colour"),
        ({"a.png": b"\x89PNG"}, r"a\.png"),
        ({"a.jpg": IDS}, "JPEG"),
        ({"a.png": IDS, "a.PNG": IDS}, "both"),
        ({"a.png": IDS, "classes.json": [1]}, r"classes\.json"),
        ({"classes.json": {"void": 0, "classes": [{"id": 1, "name": "a"}] * 2}}, "same id"),
    ],
)
def test_broken_folders_are_refused(read, files, message):
    with pytest.raises(DataError, match=message):
        read(files, format="png")


def test_a_broken_map_fails_alone(read):
    store, report = read({"a.png": b"\x89PNG", "b.png": IDS}, on_error="skip")
    assert [skipped.video_id for skipped in report.skipped] == ["a"]
    assert query(store, "SELECT video_id FROM samples") == [("b",)]


@pytest.mark.parametrize("options", [{"void": -1}, {"void": "255"}, {"classes": []}, {"images": "nowhere"}])
def test_wrong_options_are_refused(read, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        read({"a.png": IDS}, **options)


@pytest.mark.parametrize(
    ("files", "below"),
    [
        ({"masks/a.png": IDS}, ""),
        ({"preview.png": IDS, "masks/a.png": IDS}, ""),
        ({"a.png": TCI}, ""),
        ({"a.png": IDS, "b.csv": "", "c.pdf": ""}, ""),
        ({"gt.png": IDS}, ""),
        ({"b05.png": IDS, "tci.png": TCI}, ""),
        ({"metadata.bin": "", "msk/a.png": IDS}, "msk"),
        ({"a.png": IDS}, "a.png"),
        ({}, ""),
    ],
)
def test_other_folders_are_not_claimed(tmp_path, files, below):
    assert not detect(locate(build(tmp_path, files) / below))


def test_export_gives_the_same_files_and_reads_back_with_names(tmp_path, read):
    files = {"a.png": IDS, "x/b.png": IDS * np.uint16(300), "images/a.jpg": TCI, "splits/val.txt": "a\nx/b\n"}
    store, _ = read(files, format="png", classes=["sky", "a", "a"], void=3)
    report = store.select().export(tmp_path / "out", format="png", workers=1)
    written = contents(tmp_path / "out")
    assert written.pop("classes.json")["void"] == 3
    assert written == contents(tmp_path / "maps")
    assert not report.warnings
    again, _ = ingest(tmp_path / "out", tmp_path / "again", name="maps")
    for sql in ("FROM annotations", "FROM labels ORDER BY ALL", "SELECT void_id FROM datasets"):
        assert query(again, sql) == query(store, sql)


def test_a_class_on_the_void_value_moves_and_overlaps_are_counted(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("own") as writer:
        writer.add_labels([{"label": "a", "label_id": 0}, {"label": "b", "label_id": 255, "is_thing": True}])
        writer.add_sample("s", width=4, height=3)
        masks = [("a", IDS > 0), ("b", IDS == 2), ("b", IDS == 3)]
        writer.add_annotations(
            [{"kind": "mask", "label": n, "mask": m, "origin": "imported"} for n, m in masks], "s"
        )
    report = store.select().export(tmp_path / "out", format="png", void=255, workers=1)
    assert np.array_equal(pixels(tmp_path / "out/s.png"), np.choose(IDS, [255, 0, 1, 1]))
    legend = json.loads((tmp_path / "out/classes.json").read_text())
    assert legend["classes"] == [{"id": 0, "name": "a"}, {"id": 1, "name": "b", "is_thing": True}]
    assert counts(report) == {"renumbered_labels": 1, "merged_masks": 1, "covered_pixels": 4}


def test_an_empty_selection_reads_back(tmp_path, read):
    read({"a.png": IDS})[0].select("area > 99").export(tmp_path / "out", format="png", workers=1)
    again, _ = ingest(tmp_path / "out", tmp_path / "again")
    assert query(again, "SELECT count(*), (SELECT count(*) FROM samples) FROM labels") == [(3, 0)]
