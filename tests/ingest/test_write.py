import json

import numpy as np
import pyarrow as pa
import pytest

from arrowseg import DataError, Store, StoreError, UsageError, masks
from tests.builders import files_of, rectangle, rows_of

MASK = rectangle(3, 4, 9, 10)


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def test_vidlabels_worked_example(store):
    m = np.zeros((240, 320), bool)
    m[100:140, 150:190] = True
    with store.write("demo") as w:
        w.add_labels(["car"])
        w.add_sample("clip", width=320, height=240, frame_count=100, splits=["val"])
        w.add_annotations(
            [{"kind": "mask", "label": "car", "start_frame": 10, "mask": m, "origin": "human"}], "clip"
        )
    [row] = store.select().to_arrow().to_pylist()
    assert (row["mask_codec"], row["x0"], row["y0"], row["x1"], row["y1"]) == (
        "bitpack_zstd",
        150,
        100,
        190,
        140,
    )
    assert (row["start_frame"], row["end_frame"], row["area"], row["status"]) == (10, 10, 1600, "unreviewed")
    assert np.array_equal(masks.decode(row["mask"]), m)
    assert store.validate(deep=True).ok


def test_every_kind_is_stored_with_what_follows_from_it(store):
    values = np.arange(24 * 32, dtype=np.uint16).reshape(24, 32)
    with store.write("all", codec="edge_delta") as w:
        w.add_sample("a", width=32, height=24, frame_count=5)
        rows = [
            {
                "label": "m",
                "mask": masks.to_coco_rle(MASK),
                "confidence": np.float32(0.5),
                "extra": {"x": {"n": 1}},
            },
            {"label": "m", "mask": np.zeros((24, 32), bool)},
            {"label": "b", "box": np.array([-2, 1, 40.5, 3])},
            {"label": "t", "start_frame": 1, "end_frame": 3},
            {"label": "r", "kind": "raster", "mask": values},
        ]
        w.add_annotations(rows, "a")
    query = "SELECT kind, start_frame, end_frame, x0, x1, area, mask_codec FROM annotations"
    assert store.sql(query).fetchall() == [
        ("mask", 4, 4, 3, 9, 36, "edge_delta"),
        ("mask", 4, 4, None, None, 0, "edge_delta"),
        ("box", 4, 4, -2, 40.5, 85, None),
        ("marker", 1, 3, None, None, None, None),
        ("raster", 4, 4, 0, 32, 767, "raster_zstd"),
    ]
    assert json.loads(rows_of(store)[0]["extra"]) == {"x": {"n": 1}}
    assert store.validate(deep=True).ok


def test_rows_that_arrive_in_any_order_are_stored_by_sample(store, small_files):
    with store.write("mixed") as w:
        for name in "abc":
            w.add_sample(name, width=32, height=24)
        for number in range(30):
            w.add_annotations({"label": "x", "mask": MASK, "track_id": number}, "cab"[number % 3])
    assert [row["track_id"] for row in rows_of(store)] == [
        *range(1, 30, 3),
        *range(2, 30, 3),
        *range(0, 30, 3),
    ]
    assert store.validate(deep=True).ok


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"label": ""}, "missing_value"),
        ({"kind": "blob"}, "bad_kind"),
        ({"origin": "robot"}, "bad_origin"),
        ({"status": "fine"}, "bad_status"),
        ({"confidence": 1.5}, "bad_confidence"),
        ({"confidence": float("nan")}, "bad_confidence"),
        ({"track_id": 2**31}, "bad_number"),
        ({"start_frame": 3}, "bad_frame_range"),
        ({"start_frame": 0, "end_frame": 1}, "bad_frame_range"),
        ({"kind": "box"}, "bad_geometry"),
        ({"mask": None, "box": (5, 0, 1, 1)}, "bad_box"),
        ({"mask": None, "box": (0, 0, float("inf"), 1)}, "bad_box"),
        ({"extra": "[1]"}, "bad_extra"),
        ({"mask": b"\x01junk"}, "bad_blob"),
        ({"mask_codec": "edge_delta"}, "bad_codec"),
        ({"mask": MASK.T}, "wrong_frame_size"),
        ({"x0": 0, "y0": 0, "x1": 9, "y1": 10}, "wrong_box"),
        ({"area": 5}, "wrong_area"),
        ({"mask": MASK * 0.7}, "threshold"),
        ({"mask": MASK * np.arange(32)}, "several values"),
        ({"label": 7}, "the label id 7"),
        ({"label": 7.5}, "Expected `str`"),
        ({"lable": "x"}, "Did you mean 'label'"),
    ],
)
def test_a_row_that_validate_would_find_is_refused_and_adds_nothing(store, change, cause):
    good = {"label": "good", "mask": MASK}
    with store.write("d") as w:
        w.add_sample("a", width=32, height=24, frame_count=3)
        with pytest.raises((DataError, UsageError), match=cause):
            w.add_annotations([*[good] * 300, good | change], "a")
    assert rows_of(store) == rows_of(store, "labels") == []


def test_samples_must_be_new_and_rows_need_one(store):
    with store.write("d") as w:
        w.add_sample("a", width=1, height=1)
    with store.write("d", mode="append") as w:
        with pytest.raises(DataError, match="already has"):
            w.add_sample("a", width=1, height=1)
        with pytest.raises(UsageError, match="no sample 'a'"):
            w.add_annotations([{"label": "x"}], "a")
        with pytest.raises(DataError, match="bad_size"):
            w.add_sample("b", width=0, height=1)
    with pytest.raises(UsageError, match="has ended"):
        w.add_sample("c", width=1, height=1)
    with pytest.raises(StoreError, match="already has a dataset"), store.write("d"):
        pass


def test_an_exception_commits_nothing(store, tmp_path):
    def fail():
        with store.write("d") as w:
            w.add_sample("a", width=32, height=24)
            raise KeyError

    before = files_of(tmp_path / "store")
    with pytest.raises(KeyError):
        fail()
    assert files_of(tmp_path / "store") == before


def test_labels_take_attributes_and_the_next_free_ids(store):
    with store.write("d") as w:
        w.add_labels([{"label": "car", "label_id": 7, "is_thing": True, "color": "#00008E"}, "bus"])
        w.add_sample("a", width=1, height=1)
        w.add_annotations([{"label": "tram"}], "a")
    found = store.sql("SELECT label, label_id, is_thing, color FROM labels").fetchall()
    assert found == [("car", 7, True, "#00008e"), ("bus", 8, None, None), ("tram", 9, None, None)]


def test_like_takes_over_samples_splits_labels_and_images(streets):
    store, _ = streets
    with store.write("guess", like="streets") as w:
        w.add_annotations([{"label": "car", "mask": MASK, "origin": "model"}], "0003")
        for video_id in streets[1]:
            w.add_annotations([], video_id)
    for table in ("samples", "splits", "labels", "assets"):
        truth, guess = (
            f"SELECT * EXCLUDE dataset FROM {table} WHERE dataset = '{n}'" for n in ("streets", "guess")
        )
        assert store.sql(guess).fetchall() == store.sql(truth).fetchall() != []
    assert store.select(dataset="guess", split="val").count() == 1
    assert store.select(dataset="guess").frames()[3].image().shape == (24, 32, 3)


def test_the_columns_are_vidlabels_and_then_ours(store):
    schema = store.select().to_arrow().schema
    assert " ".join(schema.names) == (
        "annotation_id video_id start_frame end_frame kind label track_id x0 y0 x1 y1 mask mask_codec "
        "view_id origin tool tool_version author confidence status extra dataset area is_crowd segment_id"
    )
    assert (schema.field("mask").type, schema.field("x0").type) == (pa.large_binary(), pa.float32())
    assert store.sql("FROM annotations").columns == schema.names


def test_rows_of_a_table_can_be_written_again(streets):
    store, _ = streets
    rows = store.select(video_id="0001").to_arrow().to_pylist()
    with store.write("copy", like="streets") as w:
        w.add_annotations(rows, "0001")
    new = {"dataset": None, "annotation_id": None}
    assert [row | new for row in store.select(dataset="copy").to_arrow().to_pylist()] == [
        row | new for row in rows
    ]
