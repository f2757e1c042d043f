import json

import numpy as np
import pytest
from PIL import Image

from arrowseg.diagnostics.errors import DataError, UsageError
from tests.builders import counts
from tests.formats.satlas.folders import IDS, TCI, build, config, ingest, label_masks, query

ROWS = "SELECT kind, label, segment_id, area FROM annotations"


@pytest.fixture
def read(tmp_path):
    """Ingest one example of a task."""

    def read(task, files, **options):
        build(tmp_path / "root" / "labels" / task / "1_2", files)
        return ingest(tmp_path / "root", tmp_path / "store", **options)

    return read


def kept(store):
    return [
        extra and json.loads(extra)["satlas"] for (extra,) in query(store, "SELECT extra FROM annotations")
    ]


def test_class_ids_give_a_mask_per_class_present(read):
    store, report = read("land_cover", {"gt.png": IDS})
    names = {"water": 1, "developed": 2, "tree": 3}
    assert label_masks(store) == {name: (value == IDS).tolist() for name, value in names.items()}
    assert query(store, "SELECT label, segment_id FROM annotations") == list(names.items())
    assert query(store, "SELECT count(*), max(label_id) FROM labels") == [(11, 11)]
    assert not report.warnings


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "I;16"])
def test_other_png_forms_give_the_same_masks(tmp_path, mode):
    file = build(tmp_path / "flood" / "1_2", {"images": None}) / "gt.PNG"
    image = Image.fromarray(IDS % 3).convert(mode)
    if mode == "P":
        image.putpalette([9, 200, 7, 255, 0, 0, 0, 0, 255])
    image.save(file)
    store, _ = ingest(tmp_path / "flood", tmp_path / "store")
    assert label_masks(store) == {"background": (IDS == 1).tolist(), "flood": (IDS == 2).tolist()}


def test_a_bit_field_gives_overlapping_masks(read):
    store, _ = read("wildfire", {"gt.png": IDS})
    assert label_masks(store) == {"fire_retardant": (IDS & 1 > 0).tolist(), "burned": (IDS & 2 > 0).tolist()}
    assert query(store, "SELECT segment_id FROM annotations") == [(1,), (2,)]


@pytest.mark.parametrize("values", [IDS, IDS * np.uint16(20000), IDS * 0])
def test_regression_gives_one_exact_raster(read, values):
    store, _ = read("dem", {"gt.png": values})
    assert query(store, ROWS) == [("raster", "dem", None, np.count_nonzero(values))]
    assert np.array_equal(store.select().frames()[0].raster(), values)


def test_a_cloud_has_two_shadows_and_later_values_have_numbers(read):
    store, report = read("cloud", {"gt.png": np.array([[3, 4, 9]], np.uint8)})
    assert query(store, "SELECT label, label_id FROM labels WHERE label_id > 2 ORDER BY 2") == [
        ("shadow", 3),
        ("shadow#4", 4),
        ("class_9", 9),
    ]
    assert counts(report) == {"unnamed_class": 1}


def test_an_unknown_task_is_class_ids_with_a_warning_on_how_to_declare_it(read):
    store, report = read("ponds", {"gt.png": IDS})
    assert list(label_masks(store)) == ["class_1", "class_2", "class_3"]
    [warning] = report.warnings
    assert all(word in warning.message for word in ("ponds", "task_type", "classes", "config"))


@pytest.mark.parametrize("by", ["options", "config"])
@pytest.mark.parametrize(
    ("task_type", "classes", "rows"),
    [
        ("segment", ["invalid", "a", "b", "a"], [("a", 2), ("b", 2), ("a#3", 2)]),
        ("bin_segment", ["a", "b"], [("a", 4), ("b", 4)]),
        ("regress", None, [("ponds", 6)]),
    ],
)
def test_a_task_can_be_declared(read, tmp_path, by, task_type, classes, rows):
    build(tmp_path, {"train.txt": config("ponds", task_type, classes)})
    options = {"task_type": task_type, "classes": classes}
    store, report = read(
        "ponds", {"gt.png": IDS}, **(options if by == "options" else {"config": tmp_path / "train.txt"})
    )
    assert query(store, "SELECT label, area FROM annotations") == rows
    assert not report.warnings


def test_a_value_0_that_has_a_name_is_a_class(read):
    store, report = read("ponds", {"gt.png": IDS % 2}, classes=["pond", "lake"])
    [frame] = store.select().frames()
    assert (frame.labels, frame.label_map("label_id").tolist()) == (["pond", "lake"], (IDS % 2).tolist())
    assert counts(report) == {}


def test_options_go_to_the_one_unknown_task(read, tmp_path):
    build(tmp_path / "root/labels", {"solar_farm/1_2/gt.png": IDS % 2})
    store, _ = read("ponds", {"gt.png": IDS % 2}, classes=["background", "pond"])
    assert set(label_masks(store)) == {"pond", "solar_farm"}
    with pytest.raises(UsageError, match="lakes, ponds"):
        read("lakes", {"gt.png": IDS}, task_type="regress")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"task_type": "segments"}, "Did you mean 'segment'"), ({"classes": "ab"}, "list")],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(UsageError, match=message):
        read("ponds", {"gt.png": IDS}, **options)


@pytest.mark.parametrize("document", [config("ponds", "paint"), config("ponds", "segment", [1]), {}, b"{"])
def test_a_broken_config_is_named(read, tmp_path, document):
    build(tmp_path, {"train.txt": document})
    with pytest.raises(DataError, match=r"train\.txt"):
        read("ponds", {"gt.png": IDS}, config=tmp_path / "train.txt")


def test_a_task_s_own_config_must_describe_it(read, tmp_path):
    build(tmp_path / "root", {"configs/ponds.json": config("Ponds", "segment", ["background", "pond"])})
    with pytest.raises(DataError, match=r"ponds\.json describes .*'Ponds', and not 'ponds'"):
        read("ponds", {"gt.png": IDS})


def test_predictions_are_read_as_the_task_they_are_like(read, tmp_path):
    read("wildfire", {"gt.png": IDS})
    source = build(tmp_path / "guess", {"1_2/gt.png": np.full_like(IDS, 3)})
    store, _ = ingest(source, tmp_path / "store", like="wildfire")
    assert query(store, "SELECT label, area FROM annotations WHERE dataset = 'guess'") == [
        ("fire_retardant", 12),
        ("burned", 12),
    ]


def test_boxes_are_not_clipped_and_keep_their_properties(read):
    store, _ = read("point", {"gt.json": [[-12, 200, 28, 513.5, "a; 'b'"], [1, 2, 3, 4, "c", {"size": 90}]]})
    assert query(store, "SELECT kind, label, x0, y0, x1, y1 FROM annotations") == [
        ("box", "a; 'b'", -12, 200, 28, 513.5),
        ("box", "c", 1, 2, 3, 4),
    ]
    assert kept(store) == [None, {"properties": {"size": 90}}]


def test_polygons_and_lines_become_masks_and_keep_their_vertices(read):
    square, hole = [[1, 1], [10, 1], [10, 10], [1, 10]], [[3, 3], [4, 3], [4, 4], [3, 4], [3, 3]]
    entries = [
        ["x", [square, hole], "ring", {"k": 1}],
        ["x", [[[7, 7]]], "dot", {}],
        [3, [[[-9, -9], [-5, -9], [-5, -5]]], "outside", {}],
        ["y", [[-5, 2], [10**15, 2]], "road", {}],
    ]
    store, _ = read("polygon", {"gt.json": entries})
    assert [row[1::2] for row in query(store, ROWS)] == [
        ("ring", 96),
        ("dot", 1),
        ("outside", 0),
        ("road", 512),
    ]
    assert kept(store)[0] == {"id": "x", "rings": [square, hole], "properties": {"k": 1}}
    assert kept(store)[3]["points"] == entries[3][1]


@pytest.mark.parametrize(
    ("text", "options", "labels", "value"),
    [
        ("gas\n", {}, ["gas"], None),
        ("\ufeff\r\n gas, oil \r\n\r\n", {}, ["gas, oil"], None),
        ("90\n", {}, ["size"], 90),
        ("-1.5", {}, ["size"], -1.5),
        ("0, 2", {}, ["class_0", "class_2"], None),
        ("0,2,", {"classes": ["a", "b", "c"]}, ["a", "c"], None),
        ("1", {"classes": ["a", "b"]}, ["b"], None),
        ("1", {"classes": ["1", "2"]}, ["1"], None),
        ("1", {"classes": ["1", "2"], "task_type": "multi-label-classification"}, ["2"], None),
    ],
)
def test_text_gives_markers(read, text, options, labels, value):
    store, _ = read("size", {"gt.txt": text}, **options)
    assert query(store, "SELECT kind, label FROM annotations") == [("marker", label) for label in labels]
    assert kept(store)[0] == (value and {"value": value})


@pytest.mark.parametrize(
    ("files", "labelled"),
    [({"gt.json": []}, True), ({"gt.png": IDS * 0}, True), ({"gt.txt": "\n"}, True), ({}, False)],
)
def test_a_negative_differs_from_an_unlabelled_example(read, files, labelled):
    store, _ = read("solar_farm", files | {"images/a/tci.png": TCI})
    assert query(store, "SELECT labelled, width, height FROM samples") == [(labelled, 4, 3)]
    assert not query(store, ROWS)


def test_json_from_windows_reads_as_the_clean_file(read):
    store, _ = read("point", {"gt.json": '\ufeff\r\n[\r\n [1, 2, 3, 4, "é"] \r\n]\r\n'})
    assert query(store, ROWS) == [("box", "é", None, 4)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gt.json", b"[[1, 2", "truncated"),
        ("gt.json", {"boxes": []}, "Expected `array`"),
        ("gt.json", [[1, 2, 3, 4]], "entry 1"),
        ("gt.json", [[1, 2, 3, 4, "a", {}, 5]], "entry 1"),
        ("gt.json", [["1", 2, 3, 4, "a"]], "entry 1"),
        ("gt.json", [[1, 2, 3, 1e30, "a"]], "entry 1"),
        ("gt.json", [[1, 2, 3, 4, ""]], "entry 1"),
        ("gt.json", [[5, 2, 3, 4, "a"]], "ends before"),
        ("gt.json", [[1, 2, 3, float("nan"), "a"]], "malformed"),
        ("gt.json", [["i", [[1, 2], [3]], "a", {}]], "entry 1"),
        ("gt.json", [["i", [[[1, 2]], [3, 4]], "a", {}]], "entry 1"),
        ("gt.json", [["i", [[10**400, 2]], "a", {}]], "range"),
        ("gt.json", b'[[1, 2, 3, 4, "a", ' + b"[" * 200 + b"]" * 202, "nested"),
        ("gt.json", None, "ordinary file"),
        ("gt.txt", "gas\noil\n", "2 lines"),
        ("gt.txt", "gas".encode("utf-16"), "UTF-16"),
        ("gt.png", b"\x89PNG\r\n\x1a\n", "PNG"),
        ("gt.png", TCI, "colour"),
        ("gt.jpg", IDS, "JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_label_file_is_named_and_fails_alone(read, tmp_path, name, content, cause):
    build(tmp_path / "root/labels/point", {"3_4/gt.json": []})
    with pytest.raises(DataError, match=f"1_2/{name}.*{cause}"):
        read("point", {name: content})
    store, report = read("point", {}, on_error="skip")
    assert [skipped.video_id for skipped in report.skipped] == ["1_2"]
    assert query(store, "SELECT video_id FROM samples") == [("3_4",)]
