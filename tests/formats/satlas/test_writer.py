import json

import numpy as np
import pytest
import skimage.draw

from arrowseg import Store
from arrowseg.diagnostics.errors import DataError
from tests.builders import counts
from tests.formats.satlas.folders import IDS, TCI, build, config, contents, ingest, label_masks, pixels, query

SQUARE = [[[0, 0], [2.5, 0], [2.5, 2], [0, 2]]]


@pytest.fixture
def export(tmp_path):
    """Export a selection, and ingest what was written."""

    def export(selection, **options):
        report = selection.export(tmp_path / "out", format="satlas", workers=1, **options)
        again, second = ingest(tmp_path / "out", tmp_path / "again")
        return again, counts(report), counts(second)

    return export


@pytest.fixture
def load(tmp_path):
    return lambda files, **options: ingest(build(tmp_path / "root", files), tmp_path / "store", **options)[0]


def written(folder, rows, labels=(), video_id="a", **sample):
    store = Store.create(folder / "store")
    with store.write("own") as writer:
        writer.add_labels(labels)
        writer.add_sample(video_id, width=4, height=3, **sample)
        writer.add_annotations(rows, video_id)
    return store


def mask(label, array, **columns):
    return {"kind": "mask", "label": label, "mask": array, "origin": "imported", **columns}


def test_every_form_comes_back_as_it_was(tmp_path, load, export):
    files = {
        "labels/cloud/1_2/gt.png": IDS + 3,
        "labels/cloud/1_2/images/anchor_2020-01-02/tci.JPG": TCI,
        "labels/cloud/1_2/images/x/virtual:overlap_tci_0.png": TCI,
        "labels/cloud/007 l'été;[*%/images/x/tci.png": TCI,
        "labels/cloud/bare": None,
        "labels/dem/1_2/gt.png": IDS * np.uint16(999),
        "labels/ponds/1_2/gt.png": IDS * np.uint16(999),
        "labels/wildfire/1_2/gt.png": IDS * 5,
        "labels/mixed/1_2/gt.json": [
            [0.1, -2, 1 / 3, 16777217, "a", None],
            ["i", SQUARE, "b"],
            [7, [], "c", {}],
        ],
        "labels/mixed/1_2/gt.png": IDS * 0,
        "labels/mixed/1_3/gt.json": [],
        "lowres/size/1_2/gt.txt": "1.50\n",
        "lowres/size/1_3/gt.txt": "7\n",
        "lowres/size/1_4/gt.txt": "3,1\n",
        "lowres/size/1_5/gt.txt": "3,\n",
        "lowres/size/1_6/gt.txt": "large\n",
        "lowres/size/1_7/gt.txt": "\n",
        "splits/cloud_val.json": ["bare", "1_2"],
        "splits/mixed_train.json": [[1, 3], [9, 9], [1, 2]],
        "splits/mixed_test.json": [],
        "splits/lowres_size_val.json": [[1, 4]],
    }
    _, lost, _ = export(load(files).select())
    assert contents(tmp_path / "out") == contents(tmp_path / "root")
    assert not lost


@pytest.mark.parametrize(
    ("task_type", "classes", "label_file"),
    [
        ("segment", ["background", "a", "b", "a"], {"gt.png": IDS}),
        ("bin_segment", ["a", "b", "unused"], {"gt.png": IDS}),
        ("regress", None, {"gt.png": IDS}),
        ("detect", ["background", "unused", "a"], {"gt.json": [[1, 2, 3, 4, "a"]]}),
        ("multi-label-classification", ["a", "b"], {"gt.txt": "1\n"}),
    ],
)
def test_a_declared_task_is_written_with_its_config(tmp_path, load, export, task_type, classes, label_file):
    build(tmp_path, {"config.json": config("ponds", task_type, classes)})
    files = {f"labels/ponds/1_2/{name}": content for name, content in label_file.items()}
    store = load(files, config=tmp_path / "config.json")
    again, lost, warned = export(store.select())
    for table in ("annotations", "labels"):
        assert query(again, f"FROM {table}") == query(store, f"FROM {table}")
    assert contents(tmp_path / "out/labels") == contents(tmp_path / "root/labels")
    assert not lost
    assert not warned


def test_a_subset_lists_only_its_own_examples(tmp_path, load, export):
    files = {f"labels/point/{name}/gt.json": [] for name in ("1_2", "1_3")}
    store = load(files | {"splits/point_val.json": [[1, 3], [1, 2], [9, 9]]})
    export(store.select(video_id="1_3"))
    assert json.loads((tmp_path / "out/splits/point_val.json").read_text()) == [[1, 3]]


def test_an_empty_selection_is_an_empty_task(load, export):
    again, _, _ = export(load({"labels/flood/1_2/gt.png": IDS % 3}).select("area > 99"))
    assert query(again, "SELECT dataset, (SELECT count(*) FROM samples) FROM datasets") == [("flood", 0)]


@pytest.mark.parametrize(
    ("file", "content", "old"),
    [
        ("land_cover/1_2/gt.png", IDS, "tree"),
        ("wildfire/1_2/gt.png", IDS, "burned"),
        ("polygon/1_2/gt.json", [["i", SQUARE, "silo", {}], [1, 2, 3, 4, "silo"]], "silo"),
        ("size/1_2/gt.txt", "90", "size"),
        ("size/1_2/gt.txt", "1,2", "class_2"),
    ],
)
def test_a_new_label_wins_over_the_source(load, export, file, content, old):
    store = load({f"labels/{file}": content})
    store.select().relabel({old: "new"})
    again, _, _ = export(store.select())
    sql = "SELECT kind, label, mask FROM annotations ORDER BY ALL"
    assert query(again, sql) == query(store, sql)


def test_values_beside_named_indexes_are_refused(load, export):
    store = load({"labels/size/1_2/gt.txt": "1,2", "labels/size/1_3/gt.txt": "1"})
    store.select().relabel({"class_2": "new"})
    with pytest.raises(DataError, match="both values and numbered classes"):
        export(store.select())


def test_a_renamed_dataset_keeps_its_classes(load, export):
    store = load({"labels/wildfire/1_2/gt.png": IDS}, name="truth")
    assert label_masks(export(store.select())[0], dataset="truth") == label_masks(store)


@pytest.mark.parametrize("kept", [{"rings": SQUARE}, {"rings": [["x"]]}, {"points": 3}])
def test_the_mask_wins_over_vertices_that_do_not_draw_it(tmp_path, export, kept):
    store = written(tmp_path, [mask("a", IDS == 3, extra=json.dumps({"satlas": kept}))])
    assert label_masks(export(store.select())[0]) == {"a": (IDS == 3).tolist()}


def test_foreign_masks_become_a_class_map_with_their_names(tmp_path, export):
    labels = [{"label": "road", "label_id": 0, "color": "#102030"}, {"label": "car", "label_id": 300}]
    rows = [mask("road", IDS >= 0), mask("car", IDS == 1), mask("car", IDS == 2), mask("car", IDS == 9)]
    again, lost, warned = export(written(tmp_path, rows, labels, "a/b", splits=["val"]).select())
    cars = np.isin(IDS, [1, 2])
    assert np.array_equal(pixels(tmp_path / "out/labels/own/a%2Fb/gt.png"), np.where(cars, 300, 1))
    assert label_masks(again, split="val") == {"road": (~cars).tolist(), "car": cars.tolist()}
    assert query(again, "SELECT color FROM labels WHERE label = 'road'") == [("#102030",)]
    assert lost == {
        "renamed": 1,
        "renumbered_labels": 1,
        "merged_masks": 1,
        "empty_shapes": 1,
        "covered_pixels": 4,
        "chip_sizes": 1,
    }
    assert not warned


@pytest.mark.parametrize("markers", [[], ["day"], ["day", "12"], ["12"], ["1,2"], [" two\nlines"]])
@pytest.mark.parametrize("box", [[], [{"kind": "box", "label": "car", "box": (0.1, 1, 2, 9)}]])
def test_foreign_boxes_and_markers_keep_their_labels_and_frame(tmp_path, export, markers, box):
    rows = [*box, *({"kind": "marker", "label": label} for label in markers)]
    store = written(tmp_path, [row | {"origin": "imported"} for row in rows])
    again, _, warned = export(store.select())
    for sql in ("SELECT kind, label, x0, y1 FROM annotations", "SELECT width, height, labelled FROM samples"):
        assert query(again, sql) == query(store, sql)
    assert not warned


def test_a_video_gives_an_example_per_frame_with_rows(tmp_path, export):
    rows = [mask("a", IDS == 1, start_frame=2), mask("a", IDS == 2, start_frame=9)]
    again, lost, _ = export(written(tmp_path, rows, frame_count=10).select())
    assert label_masks(again, video_id="a_000002") == {"a": (IDS == 1).tolist()}
    assert label_masks(again, video_id="a_000009") == {"a": (IDS == 2).tolist()}
    assert lost == {"video_split": 1, "chip_sizes": 1}


def test_a_name_that_passes_for_a_tile_is_reported(tmp_path, export):
    assert export(written(tmp_path, [], video_id="12_34").select())[1] == {
        "georeference_lost": 1,
        "chip_sizes": 1,
    }


def test_photos_become_the_tci_band(tmp_path, export):
    source = build(tmp_path / "maps", {"a.png": IDS, "images/a.jpg": TCI})
    store, _ = ingest(source, tmp_path / "store")
    again, _, _ = export(store.select())
    assert query(again, "SELECT band FROM assets") == [("tci",)]
    assert np.array_equal(again.select().frames()[0].image(), pixels(source / "images/a.jpg"))


def test_vector_classes_have_satlas_numbers_unless_the_dataset_has_its_own(tmp_path):
    (tmp_path / "in/polygon/1_1").mkdir(parents=True)
    (tmp_path / "in/polygon/1_1/gt.json").write_text(
        json.dumps([[1, SQUARE, name, {}] for name in ("silo", "dam")])
    )
    store = Store.create(tmp_path / "store")
    with store.write("older") as writer:
        writer.add_labels(["silo"])
    store.ingest(tmp_path / "in")
    store.ingest(tmp_path / "in", name="older", mode="append")
    frames = [store.select(dataset=name).frames()[0] for name in ("older", "polygon")]
    assert [frame.label_ids.tolist() for frame in frames] == [[1, 3], [20, 3]]


def test_a_polygon_that_was_stored_with_its_outline_is_exported_as_its_vertices(tmp_path):
    ring, pixels = np.array([[10, 14], [17, 10], [21, 17], [14, 21]]), np.zeros((32, 32), bool)
    pixels[skimage.draw.polygon(*ring.T[::-1])] = pixels[skimage.draw.line(14, 10, 10, 17)] = True
    store = Store.create(tmp_path / "store")
    with store.write("polygon") as writer:
        writer.add_sample("a", width=32, height=32)
        extra = {"satlas": {"id": 1, "rings": [ring.tolist()]}}
        writer.add_annotations([{"label": "silo", "mask": pixels, "tool": "satlas", "extra": extra}], "a")
    assert counts(store.select().export(tmp_path / "out", "satlas"))["outlined_polygons"] == 1
    assert json.loads((tmp_path / "out/labels/polygon/a/gt.json").read_text()) == [
        [1, [ring.tolist()], "silo"]
    ]
