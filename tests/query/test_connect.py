"""`Store.connect`: a connection of the caller's own."""

import gc

import duckdb
import pandas as pd
import pytest

from arrowseg import Store
from tests.builders import append

AREAS = "SELECT sum(mask_area(mask_fill_holes(mask))) FROM annotations"


@pytest.fixture
def store(tmp_path):
    store = Store.create(tmp_path / "store")
    append(store, "a")
    return store


def test_it_has_the_tables_and_functions_and_stays_on_its_version(store):
    store.save_table("mine", {"n": [3]})
    connection = store.connect()
    append(store, "b")
    assert connection.sql(AREAS).fetchall() == connection.cursor().sql(AREAS).fetchall() == [(28,)]
    assert store.connect().sql(f"{AREAS}, mine WHERE n = 3").fetchall() == [(56,)]


def test_what_is_made_in_it_lasts_and_reaches_nothing_else(store):
    connection = store.connect()
    connection.create_function("twice", lambda n: 2 * n, ["BIGINT"], "BIGINT")
    connection.execute("CREATE MACRO rim(m) AS twice(mask_perimeter(m)); CREATE TABLE rims AS SELECT 1")
    assert connection.sql("SELECT rim(mask) FROM annotations, rims").fetchall() == [(44,)]
    with pytest.raises(duckdb.CatalogException):
        store.connect().sql("FROM rims")
    with pytest.raises(duckdb.Error):
        connection.execute("DELETE FROM annotations")
    connection.execute("DROP VIEW annotations").close()
    assert store.sql(AREAS).fetchall() == [(28,)]


def test_it_sees_the_callers_data_frames(store):
    losses = pd.DataFrame({"video_id": ["a"], "loss": [0.5]})
    query = "SELECT loss FROM annotations JOIN losses USING (video_id)"
    assert store.connect().cursor().sql(query).fetchall() == [(losses["loss"][0],)]


def test_a_cursor_outlives_its_connection_and_its_store(store):
    cursor = Store.open(store.path).connect().cursor()
    gc.collect()
    assert cursor.sql(AREAS).fetchall() == [(28,)]
