import pickle

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pytest

from arrowseg import Store, StoreError, UsageError
from tests.builders import CATEGORIES, seamseg_store, write_seamseg


@pytest.fixture
def many(tmp_path, small_files):
    """A store of several parts, and each row as (video_id, segment, label, mask), from the source."""
    store, scenes = seamseg_store(tmp_path, 12)
    rows = [
        (key, segment, CATEGORIES[category], pixels == segment)
        for key, (pixels, categories) in scenes.items()
        for segment, category in enumerate(categories[1:], 1)
    ]
    return store, rows


@pytest.mark.parametrize(
    ("options", "keeps"),
    [
        ({}, lambda key, label, area: True),
        ({"label": "car"}, lambda key, label, area: label == "car"),
        (
            {"label": ["car", "sky"], "split": "val"},
            lambda key, label, area: label in "car sky" and int(key) % 3 == 0,
        ),
        ({"where": "area > ? -- large", "params": np.array([30])}, lambda key, label, area: area > 30),
        (
            {"where": "area > $n", "params": {"n": np.int64(30)}, "kind": "mask"},
            lambda key, label, area: area > 30,
        ),
        (
            {"where": "mask_area(mask) < 20 OR false", "split": "val"},
            lambda k, _, area: area < 20 and int(k) % 3 == 0,
        ),
        ({"video_id": ["0007", "0002", "none"]}, lambda key, label, area: key in ("0002", "0007")),
        ({"label": []}, lambda key, label, area: False),
    ],
)
def test_every_reader_of_a_selection_sees_the_same_rows_in_order(many, options, keeps):
    store, rows = many
    expected = [row for row in rows if keeps(row[0], row[2], row[3].sum())]
    selection = store.select(**options)
    assert selection.count() == len(expected)
    table = selection.to_arrow(["video_id", "segment_id", "label"])
    assert [tuple(row.values()) for row in table.to_pylist()] == [row[:3] for row in expected]
    for full, cropped, (*names, mask) in zip(
        selection.masks(), selection.masks(crop=True), expected, strict=True
    ):
        assert [full.video_id, full.segment_id, full.label] == names
        assert np.array_equal(full.array, mask)
        x0, y0, x1, y1 = cropped.box or (0, 0, 0, 0)
        assert np.array_equal(cropped.array, mask[y0:y1, x0:x1])
        assert cropped.array.sum() == mask.sum()
    planes = [plane for frame in selection.frames() for plane in frame.masks()]
    assert np.array_equal(planes, [row[3] for row in expected])


def test_where_narrows_and_leaves_the_first_selection_alone(many):
    store, rows = many
    large = store.select("area > ?", params=[10])
    assert large.where("area < ?", params=[40]).count() == sum(10 < row[3].sum() < 40 for row in rows)
    assert large.count() == sum(row[3].sum() > 10 for row in rows)


def test_arrays_belong_to_the_caller(many):
    store, rows = many
    kept = [mask.array for mask in store.select().masks()]
    kept[0][:] = True
    assert np.array_equal(kept[1:], [row[3] for row in rows[1:]])


def test_streams_and_relations_can_be_open_together_and_outlive_a_write(many):
    store, rows = many
    reader, stream = store.sql("SELECT label FROM annotations").to_arrow_reader(3), store.select().masks()
    first = next(stream)
    store.select().delete()
    assert (
        [first.label, *(mask.label for mask in stream)]
        == reader.read_all()[0].to_pylist()
        == [r[2] for r in rows]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "cars"}, "Did you mean 'car'"),
        ({"split": "vall"}, "Did you mean 'val'"),
        ({"dataset": "street"}, "Did you mean 'streets'"),
        ({"kind": "masks"}, "Did you mean 'mask'"),
        ({"where": "aera > 1"}, "aera"),
        ({"where": 7}, "not SQL text"),
        ({"where": "area > ?"}, "arameter"),
        ({"where": "true); DROP VIEW annotations; --"}, "not one SQL condition"),
    ],
)
def test_a_mistake_is_an_error_and_never_an_empty_result(streets, options, message):
    with pytest.raises(UsageError, match=message):
        streets[0].select(**options).count()


def test_other_libraries_take_a_selection(streets):
    cars = streets[0].select(label="car")
    ids = cars.to_arrow()["annotation_id"].to_pylist()
    assert ids
    for table in (pa.table(cars).to_pydict(), polars.DataFrame(cars), cars.to_polars(), cars.to_pandas()):
        assert list(table["annotation_id"]) == ids
    assert [row[0] for row in duckdb.connect().from_arrow(cars).fetchall()] == ids
    assert pickle.loads(pickle.dumps(cars)).count() == len(ids)


def test_an_empty_store_has_typed_tables(tmp_path):
    store = Store.create(tmp_path)
    for table in ("annotations", "samples", "splits", "assets", "labels", "datasets"):
        assert store.sql(f"SELECT count(dataset) FROM {table}").fetchall() == [(0,)]
    assert (store.select().count(), list(store.select().masks()), len(store.select().frames())) == (0, [], 0)


@pytest.mark.parametrize("name", ["dataset=x", "it's", "a*b[c]?", "é %20 #", "back\\slash"])
def test_a_stores_path_is_never_read_as_a_pattern(tmp_path, name):
    write_seamseg(tmp_path / "streets")
    store = Store.create(tmp_path / name / "store")
    count = store.ingest(tmp_path / "streets").annotations
    assert store.sql("SELECT dataset, count(*) FROM annotations GROUP BY ALL").fetchall() == [
        ("streets", count)
    ]
    assert len(list(store.select("area >= 0").masks())) == count


def test_sql_cannot_reach_the_network_or_change_a_table(streets):
    settings = (
        "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
    )
    assert streets[0].sql(settings).fetchall() == [(False, False)]
    with pytest.raises(UsageError):
        streets[0].sql("DELETE FROM annotations")


def test_create_and_open_check_the_folder(streets, tmp_path):
    with pytest.raises(StoreError, match="holds other files"):
        Store.create(tmp_path / "streets", exist_ok=True)
    with pytest.raises(StoreError, match="already a store"):
        Store.create(tmp_path / "store")
    with pytest.raises(StoreError, match="no store at"):
        Store.open(tmp_path / "nothing")
    assert Store.create(tmp_path / "store", exist_ok=True).version == 1


def test_chained_splits_choose_the_samples_that_are_in_both(tmp_path):
    store = Store.create(tmp_path)
    with store.write("leaky") as writer:
        for key, splits in (("a", ["train"]), ("b", ["train", "val"]), ("c", ["val"])):
            writer.add_sample(key, width=2, height=2, splits=splits)
    assert [frame.video_id for frame in store.select(split="train").where(split="val").frames()] == ["b"]
