"""`add_annotations` with a table."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import ndimage

from arrowseg import DataError, Store, UsageError, masks
from tests.builders import rectangle, rows_of


def without_ids(store, dataset):
    return store.select(dataset=dataset).to_arrow().drop_columns(["annotation_id", "dataset"]).to_pylist()


def test_the_rows_of_a_query_join_their_samples(store, monkeypatch):
    monkeypatch.setattr("arrowseg.query.tables.GROUP_ROWS", 7)
    bar = {"bar": {"blob": [masks.encode(rectangle(15, 0, 16, 24))]}}
    store.select(tables=bar).update({"mask": "mask_difference(mask, (FROM bar))"})
    before = rows_of(store)
    pieces = "SELECT * REPLACE (unnest(mask_components(mask)) AS mask, 'piece' AS label) FROM annotations"
    with store.write("streets", mode="update") as writer:
        writer.add_annotations(store.sql(f"{pieces} ORDER BY annotation_id"))
    expected = []
    for row in before:
        parts, count = ndimage.label(masks.decode(row["mask"]), np.ones((3, 3)))
        expected += [
            (row["video_id"], (parts == n).tobytes(), (parts == n).sum()) for n in range(1, count + 1)
        ]
    after = rows_of(store)
    found = [
        (r["video_id"], masks.decode(r["mask"]).tobytes(), r["area"]) for r in after if r["label"] == "piece"
    ]
    assert sorted(found) == sorted(expected)
    assert len(found) > len(before)
    assert [row for row in after if row["label"] != "piece"] == before
    assert store.validate(deep=True).ok


def test_a_table_gives_the_rows_that_its_dicts_do(store):
    blob = masks.encode(rectangle(1, 2, 30, 20))
    rows = [
        {
            "video_id": "0003",
            "label": 2,
            "mask": blob,
            "box": [0, 0, 31, 21],
            "confidence": 0.9,
            "status": None,
        },
        {"video_id": "0001", "label": 3, "mask": None, "box": [0, 0.5, 3, 4], "status": "approved"},
        {"video_id": "0003", "label": 2},
    ]
    with store.write("dicts", like="streets") as writer:
        for row in rows:
            writer.add_annotations([row], row["video_id"])
    with store.write("table", like="streets") as writer:
        writer.add_annotations(pa.Table.from_pylist(rows))
    with store.write("one", like="streets") as writer:
        writer.add_annotations(pa.Table.from_pylist(rows[::2]).drop_columns("video_id"), "0003")
        writer.add_annotations(
            {"video_id": ["0001"], "label": [3], "box": [[0, 0.5, 3, 4]], "status": ["approved"]}
        )
    assert without_ids(store, "table") == without_ids(store, "one") == without_ids(store, "dicts")
    assert [row["kind"] for row in without_ids(store, "table")] == ["box", "mask", "marker"]
    labelled = store.sql("SELECT video_id FROM samples WHERE dataset = 'table' AND labelled").fetchall()
    assert labelled == [("0001",), ("0003",)]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"mask": masks.encode(np.ones((3, 3), bool))}, "Row 9 .*wrong_frame_size"),
        ({"mask": b"junk"}, "Row 9 .*bad_blob"),
        ({"label": None}, "Row 9 .*missing_value"),
        ({"video_id": None}, "Row 9 .*no video_id"),
        ({"video_id": "nowhere"}, "no sample 'nowhere'"),
        ({"start_frame": 4}, "Row 9 .*bad_frame_range"),
        ({"extra": "{"}, "Row 9 .*bad_extra"),
    ],
)
def test_a_table_with_a_bad_row_adds_nothing(store, monkeypatch, bad, words):
    monkeypatch.setattr("arrowseg.query.tables.GROUP_ROWS", 4)
    good = {"label": "new", "mask": masks.encode(rectangle(0, 0, 2, 2)), "start_frame": 0, "extra": "{}"}
    rows = [good | {"video_id": f"{n:04d}"} for n in range(11)]
    rows[9] |= bad
    with store.write("model", like="streets", partial=True) as writer:
        with pytest.raises((DataError, UsageError), match=words):
            writer.add_annotations(pa.Table.from_pylist(rows))
        writer.add_annotations([], "0011")
    assert store.sql("SELECT video_id FROM samples WHERE dataset = 'model'").fetchall() == [("0011",)]
    assert store.select(dataset="model").count() == 0


def test_a_table_for_videos_must_name_its_frames(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("clips") as writer:
        writer.add_sample("7", width=32, height=24, frame_count=9)
        writer.add_annotations({"video_id": [7, 7], "label": ["a", "a"], "start_frame": [1, 2]})
    with store.write("clips", mode="update") as writer:
        for given in ({"video_id": ["7"], "label": ["b"]}, {"label": ["b"]}, [{"label": "b"}]):
            with pytest.raises(UsageError, match=r"which frame|video_id"):
                writer.add_annotations(given)
        writer.add_annotations({"video_id": ["7"], "label": ["b"]}, frame=5)
    assert [(row["start_frame"], row["label"]) for row in rows_of(store)] == [(1, "a"), (2, "a"), (5, "b")]
    assert [frame.frame for frame in store.select().frames()] == [1, 2, 5]
