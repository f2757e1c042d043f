"""Each warning counts what a format cannot hold or a source lacks. These are the ones not met elsewhere."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from arrowseg import Store
from arrowseg.diagnostics.codes import Code
from tests.builders import counts, edit_metadata, rectangle, write_seamseg

MASK = {"label": "car", "mask": rectangle(1, 2, 5, 9)}
RASTER = {"label": "height", "kind": "raster", "mask": np.ones((24, 32), np.uint8)}
BOX = {"label": "car", "box": (0, 0, 4, 4)}
PLACE = {"bounds": (7.0, 48.0, 7.1, 48.1)}


def test_each_code_is_named_in_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*.py"))
    named = set(re.findall(r"""(?<=["'])\w+(?=["'])""", tests))
    assert [str(code) for code in Code if str(code) not in named] == []


@pytest.mark.parametrize(
    ("code", "format", "samples", "options"),
    [
        ("author_lost", "coco", [[MASK | {"author": "a script"}, MASK]], {}),
        ("origin_lost", "coco", [[MASK | {"origin": "human"}, MASK]], {}),
        ("status_lost", "coco", [[MASK | {"status": "approved"}, MASK]], {}),
        ("view_id_lost", "coco", [[MASK | {"view_id": "left"}, MASK]], {}),
        ("extra_lost", "coco", [[MASK | {"extra": {"mine": 1}}, MASK]], {}),
        ("confidence_lost", "png", [[MASK | {"confidence": 0.5}]], {}),
        ("marker_rows_lost", "coco", [[MASK, {"label": "night"}]], {}),
        ("raster_rows_lost", "coco", [[MASK, RASTER]], {}),
        ("span_lost", "satlas", [[{"label": "night", "start_frame": 0, "end_frame": 1}]], {"frame_count": 3}),
        ("no_rows", "geoparquet", [[MASK], []], PLACE),
        ("moved_to_extra", "vidlabel", [[BOX | {"is_crowd": True, "view_id": "not there"}, BOX]], {}),
        ("blank_raster", "satlas", [[RASTER], []], {}),
        ("task_label", "satlas", [[RASTER]], {}),
        ("one_png", "satlas", [[RASTER, MASK]], {}),
        ("frame_size", "satlas", [[RASTER], None], {}),
    ],
)
def test_an_export_counts_the_one_thing_that_it_cannot_hold(tmp_path, code, format, samples, options):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        for number, rows in enumerate(samples):
            writer.add_sample(f"s{number}", width=32, height=24, labelled=rows is not None, **options)
            if rows:
                writer.add_annotations(rows, f"s{number}")
    assert counts(store.select().export(tmp_path / "out", format, workers=1)).get(code) == 1


def test_geoparquet_counts_the_images_that_it_has_no_place_for(tmp_path):
    Image.new("RGB", (32, 24)).save(tmp_path / "a.png")
    store = Store.create(tmp_path / "store")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample("a", width=32, height=24, image="a.png", **PLACE)
        writer.add_annotations([MASK], "a")
    assert counts(store.select().export(tmp_path / "out", "geoparquet")) == {"images_lost": 1}


def test_seamseg_counts_the_unused_labels_that_it_leaves_out_to_fit(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_labels([{"label": f"l{number}"} for number in range(300)])
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([MASK], "a")
    assert counts(store.select(label="car").export(tmp_path / "out", "seamseg"))["unused_labels"] == 300


def test_vidlabel_counts_the_views_of_videos_that_are_left_out(streets, tmp_path):
    store, _ = streets
    store.select().export(tmp_path / "clips", "vidlabel")
    (tmp_path / "clips/views").mkdir(exist_ok=True)
    (tmp_path / "clips/views/left.json").write_text(json.dumps({"view_id": "left", "video_id": "0001"}))
    store.ingest(tmp_path / "clips")
    report = store.select(dataset="clips", video_id="0002").export(tmp_path / "out", "vidlabel")
    assert counts(report)["view_lost"] == 1


def repeat_a_line(folder):
    (folder / "lst/val.txt").write_text("0000\n0000\n")


def add_an_empty_split(folder):
    (folder / "lst/test.txt").write_text("")


def shorten_the_palette(folder):
    edit_metadata(folder, lambda metadata: metadata["meta"]["palette"].pop())


def name_category_255(folder):
    names = [f"c{number}" for number in range(256)]
    edit_metadata(folder, lambda m: m.update(meta={"categories": names, "num_stuff": 2, "num_thing": 254}))


def spread_a_segment_over_layers(folder):
    layer = np.zeros((24, 32), np.uint16)
    layer[0, 0] = np.asarray(Image.open(folder / "msk/0000.png")).max()
    Image.fromarray(layer).save(folder / "msk/0000.png.1", "PNG")


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("repeated_line", repeat_a_line),
        ("empty_split", add_an_empty_split),
        ("irregular_metadata", shorten_the_palette),
        ("too_many_categories", name_category_255),
        ("joined_layers", spread_a_segment_over_layers),
    ],
)
def test_an_ingest_counts_what_is_irregular_in_a_seamseg_folder(tmp_path, code, change):
    write_seamseg(tmp_path / "source", 3)
    change(tmp_path / "source")
    assert counts(Store.create(tmp_path / "store").ingest(tmp_path / "source")).get(code) == 1


def test_an_append_and_a_like_count_what_they_do_not_take_from_the_source(streets, tmp_path):
    store, _ = streets
    write_seamseg(tmp_path / "more", 1, first=9)
    edit_metadata(tmp_path / "more", lambda metadata: metadata["meta"].update(camera="rear"))
    assert (
        counts(store.ingest(tmp_path / "more", name="streets", mode="append"))["dataset_metadata_differs"]
        == 1
    )
    shutil.move(tmp_path / "more/lst/val.txt", tmp_path / "more/lst/test.txt")
    assert counts(store.ingest(tmp_path / "more", like="streets"))["like_differs"] == 1


def test_class_maps_pair_with_a_coco_truth_by_the_names_of_its_photos(tmp_path):
    truth = {
        "images": [{"id": 7, "file_name": "dawn.jpg", "width": 32, "height": 24}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "model").mkdir()
    Image.fromarray(MASK["mask"].astype(np.uint8)).save(tmp_path / "model/dawn.png")
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "truth.json")
    assert counts(store.ingest(tmp_path / "model", like="truth"))["paired_by_photo"] == 1
    assert store.sql("SELECT video_id, label FROM annotations").fetchall() == [("7", "car")]
