import json
from datetime import timedelta

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from arrowseg import DataError, Store, StoreError, UsageError
from tests.builders import append, run

LOSS = {"video_id": ["a", "b"], 'my "loss"; --': [0.5, None]}


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_table_is_versioned_like_everything_else(tmp_path, request, place):
    store = Store.create(
        tmp_path / "store" if place == "disk" else f"{request.getfixturevalue('bucket')}/store"
    )
    append(store, "a")
    store.save_table("loss", pd.DataFrame(LOSS))
    assert store.select("video_id IN (SELECT video_id FROM loss)").count() == 1
    store.save_table("loss", store.sql("FROM loss WHERE video_id = 'b'"))
    assert (store.info().tables, store.history()[-1].summary) == ({"loss": 1}, "saved 'loss' with 1 row")
    store.drop_table("loss")
    assert store.info().tables == {}
    store.restore(2)
    assert len(store.vacuum(retain=timedelta(0), dry_run=False).files) == 1
    assert Store.open(store.path).sql("FROM loss").to_arrow_table().to_pydict() == LOSS
    assert store.validate(deep=True).ok
    assert "loss (table): 2 rows" in run("info", store.path).stdout


@pytest.mark.parametrize(
    ("name", "folder"),
    [('a"; DROP VIEW samples; --', None), ("../ü/x", "..%2Fü%2Fx"), ("..", "%2E%2E"), ("result", None)],
)
def test_names_stay_text(tmp_path, name, folder):
    store = Store.create(tmp_path / "store")
    store.save_table(name, pl.DataFrame(LOSS))
    query = 'FROM "{}"'.format(name.replace('"', '""'))
    assert store.sql(query).to_arrow_table().to_pydict() == LOSS
    assert duckdb.read_parquet(f"{store.path}/current/{folder or name}/*.parquet").columns == list(LOSS)
    assert len(json.loads(run("sql", store.path, query, "--output", "json").stdout)) == 2
    assert store.validate().warnings == ()


def test_a_table_with_no_rows_keeps_its_columns(tmp_path):
    store = Store.create(tmp_path)
    store.save_table("none", pa.table(LOSS)[:0])
    assert store.sql("FROM none").columns == list(LOSS)


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [
        ("Annotations", LOSS, "the store's own"),
        ("LOSS", LOSS, "cannot be told from"),
        ("", LOSS, "cannot name"),
        ("x" * 300, LOSS, "Shorten"),
        ("t", {"a": [1], "A": [2]}, "several columns"),
        ("t", {}, "at least one column"),
        ("t", pd.DataFrame({"a": [1, "x"]}), "cannot be read as a table"),
        ("t", {"a": [{}]}, "cannot be stored"),
        ("t", "loss.csv", "Give an Arrow table"),
    ],
)
def test_a_bad_table_is_refused_and_leaves_nothing(tmp_path, name, rows, words):
    store = Store.create(tmp_path)
    store.save_table("loss", LOSS)
    with pytest.raises((UsageError, DataError), match=words):
        store.save_table(name, rows)
    assert len(list(tmp_path.glob("_data/*/*"))) == 1


def test_damage_to_a_table_is_found_and_never_read_by_a_filter(tmp_path):
    store = Store.create(tmp_path)
    append(store, "a")
    store.save_table("loss", LOSS)
    [file] = tmp_path.glob("_data/tables/*")
    data = bytearray(file.read_bytes())
    data[30] ^= 1
    file.write_bytes(data)
    assert [finding.code for finding in store.validate().findings] == ["wrong_hash"]
    with pytest.raises(StoreError, match="checksum"):
        store.select("video_id IN (SELECT video_id FROM loss)").count()
    store.drop_table("loss")
    assert store.validate().ok
