import hashlib
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from arrowseg import Store, UsageError
from tests.builders import CATEGORIES, rectangle, rows_of, seamseg_store


@pytest.fixture
def store(tmp_path, small_files):
    return seamseg_store(tmp_path, 20)[0]


def ids(selection):
    return selection.to_arrow(["annotation_id"])[0].to_pylist()


def samples(selection, **options):
    return [frame.video_id for frame in selection.frames(**options)]


def test_a_condition_sees_its_sample_and_its_label(store):
    wanted = [r for r in rows_of(store) if r["label"] in CATEGORIES[2:] and r["area"] < 0.05 * 32 * 24]
    chosen = store.select("is_thing AND area < ? * width * height", params=[0.05])
    assert ids(chosen) == [row["annotation_id"] for row in wanted] != []
    assert chosen.count() == len(wanted)
    everything = "extra IS NULL AND samples.width = 32 AND labels.label = label AND annotations.area >= 0"
    assert store.select(everything).count() == len(rows_of(store))
    with pytest.raises(UsageError, match="widht"):
        store.select("widht > 3").count()


@pytest.mark.parametrize(
    ("bbox", "expected"),
    [
        ((7, 47, 8.5, 49), ["alps"]),
        ((9, 49, 10, 50), ["alps"]),
        ((9.1, 47, 10, 49), []),
        ((-179.5, -18, -179, -16), ["fiji"]),
        ((170, -90, -170, 90), ["fiji"]),
        ((-180, -90, 180, 90), ["alps", "fiji"]),
    ],
)
def test_a_bbox_chooses_the_samples_that_touch_it(tmp_path, bbox, expected):
    store = Store.create(tmp_path)
    with store.write("tiles") as writer:
        for name, bounds in {"alps": (8, 48, 9, 49), "fiji": (179, -18, 181, -17), "nowhere": None}.items():
            writer.add_sample(name, width=4, height=4, bounds=bounds)
            writer.add_annotations([{"label": "x"}], name)
    assert (samples(store.select(bbox=bbox)), store.select(bbox=bbox).count()) == (expected, len(expected))


def test_ids_and_tables_come_from_any_frame_library(store):
    columns = {"video_id": ["0003", "0007"], "loss": [0.9, 0.1]}
    frames = [
        pa.table(columns),
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        pd.DataFrame(columns).set_index("video_id"),
    ]
    for given in [
        *frames,
        *(frame["video_id"] for frame in frames[:3]),
        store.sql("SELECT unnest(['0003', '0007'])"),
    ]:
        assert samples(store.select(video_id=given)) == ["0003", "0007"]
    for given in [*frames, columns]:
        tables = {'my "loss"': given}
        assert store.sql(
            'SELECT max(loss) FROM samples JOIN "my ""loss""" USING (video_id)', tables=tables
        ).fetchall() == [(0.9,)]
        assert samples(
            store.select('video_id IN (SELECT video_id FROM "my ""loss""" WHERE loss > 0.5)', tables=tables)
        ) == ["0003"]
    with pytest.raises(UsageError, match="does not exist"):
        store.sql('FROM "my ""loss"""')
    with pytest.raises(UsageError, match="the store's own"):
        store.sql("FROM samples", tables={"Samples": columns})
    with pytest.raises(UsageError, match="Give one column"):
        store.select(video_id=pa.table({"a": [1], "b": [2]}))


def test_a_draw_depends_on_the_ids_and_the_seed_alone(store):
    cars = store.select(label="car")

    def key(video_id):
        return hashlib.blake2b(f"7\0{video_id}".encode(), digest_size=8).digest()[::-1]

    expected = sorted(sorted(samples(cars), key=key)[:4])
    drawn = cars.sample(4, seed=7)
    assert samples(drawn) == samples(drawn, keep_empty=True) == expected != samples(cars.sample(4))
    assert ids(drawn) == ids(cars.where(video_id=expected))
    assert drawn.count() == len(ids(drawn))
    store.compact()
    assert samples(pickle.loads(pickle.dumps(drawn))) == expected
    assert len(samples(store.select().sample(fraction=0.25))) == 5
    assert ids(cars.sample(1000)) == ids(cars)
    assert samples(drawn.where(video_id=samples(cars)[:5])) == sorted({*expected} & {*samples(cars)[:5]})


@pytest.mark.parametrize("sort_bytes", [700, 1 << 20])
def test_rows_masks_and_frames_keep_the_order(store, monkeypatch, sort_bytes):
    monkeypatch.setattr("arrowseg.read.order.SORT_BYTES", sort_bytes)
    rows = sorted(
        (row for row in rows_of(store) if row["label"] != "sky"), key=lambda row: -(row["area"] // 10)
    )
    ordered = store.select("label != 'sky'").order_by("area // 10 DESC, width")
    assert ordered.to_arrow().to_pylist() == rows
    assert [(m.annotation_id, m.array.sum()) for m in ordered.masks()] == [
        (r["annotation_id"], r["area"]) for r in rows
    ]
    in_order = list(dict.fromkeys(row["video_id"] for row in rows))
    assert samples(ordered) == in_order
    assert [frame.video_id for frame in pickle.loads(pickle.dumps(ordered.frames()))[::-1]] == in_order[::-1]
    assert ordered.limit(7).to_arrow().to_pylist() == rows[:7]
    assert ids(ordered.limit(7).where(label="car")) == [
        r["annotation_id"] for r in rows[:7] if r["label"] == "car"
    ]
    assert ids(ordered.limit(7).order_by("annotation_id")) == sorted(row["annotation_id"] for row in rows[:7])
    assert (ordered.limit(0).count(), ordered.limit(10**6).count()) == (0, len(rows))
    assert ids(store.select().limit(13)) == ids(store.select())[:13]


@pytest.mark.parametrize("crops", [False, True])
def test_a_sheet_keeps_the_order(store, monkeypatch, crops):
    drawn = []
    monkeypatch.setattr("arrowseg.selection.draw_sheet", lambda views, **options: drawn.extend(views))
    store.select().order_by("area DESC").show(limit=5, crops=crops)
    largest = [row["video_id"] for row in sorted(rows_of(store), key=lambda row: -row["area"])]
    assert [view.sample.video_id for view in drawn] == (largest if crops else list(dict.fromkeys(largest)))[
        :5
    ]


def test_a_videos_frames_follow_their_first_rows(tmp_path):
    store = Store.create(tmp_path)
    with store.write("clips") as writer:
        writer.add_sample("empty", width=32, height=24)
        writer.add_sample("a", width=32, height=24, frame_count=9)
        sides = {2: 3, 5: 9, 7: 6}
        writer.add_annotations(
            [{"label": "x", "start_frame": f, "mask": rectangle(0, 0, s, s)} for f, s in sides.items()], "a"
        )
    frames = store.select().order_by("area DESC").frames()
    assert [(frame.video_id, frame.frame) for frame in frames] == [("a", 5), ("a", 7), ("a", 2), ("empty", 0)]


def test_a_limit_deletes_rows_and_a_draw_deletes_samples(store):
    assert store.select().order_by("area").limit(3).delete() == 3
    assert len(rows_of(store, "samples")) == 20
    store.select().sample(3).delete()
    assert len(rows_of(store, "samples")) == 17


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: rows.sample(),
        lambda rows: rows.sample(2, fraction=0.5),
        lambda rows: rows.sample(0.5),
        lambda rows: rows.sample(fraction=np.nan),
        lambda rows: rows.limit(-1),
        lambda rows: rows.order_by("area LIMIT 3"),
        lambda rows: rows.order_by("1; SELECT 1 ORDER BY 1"),
        lambda rows: rows.order_by("aera").to_arrow(),
        lambda rows: rows.where(bbox=(0, 50, 1, 40)),
        lambda rows: rows.where(tables={"t": [1, 2]}),
    ],
)
def test_a_wrong_choice_is_a_usage_error(streets, call):
    with pytest.raises(UsageError):
        call(streets[0].select())
