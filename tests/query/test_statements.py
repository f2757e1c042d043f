"""SQL keeps what it makes for one call, or refuses it."""

import os
import signal

import duckdb
import pyarrow.parquet as pq
import pytest

from arrowseg import DataError, UsageError
from tests.builders import run, seamseg_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = seamseg_store(tmp_path_factory.mktemp("statements"))[0]
    store.save_table("loss", {"loss": [3.5]})
    return store


@pytest.mark.parametrize(
    "text",
    [
        "CREATE TABLE t AS FROM samples",
        "/* é */ create or replace view v AS FROM samples; FROM v",
        "CREATE MACRO f(x) AS x",
        "CREATE TYPE mood AS ENUM ('ok')",
        "CREATE TABLE t AS PIVOT annotations ON label USING count(*)",
        "CREATE TEMP TABLE t AS FROM samples",
        "SELECT 1; CREATE TEMP MACRO f(x) AS x;",
        "INSERT INTO loss VALUES (1)",
        "WITH x AS (SELECT 1) DELETE FROM arrowseg.datasets; SELECT 1",
        "COPY loss FROM 'loss.csv'",
        "DROP VIEW loss",
        "ALTER VIEW loss RENAME TO other",
        "SET default_order = 'desc'",
        "PRAGMA threads = 1",
        "SET VARIABLE x = 1",
        "ATTACH ':memory:' AS other",
        "PREPARE p AS SELECT 1",
        "BEGIN",
    ],
)
def test_a_statement_whose_work_would_vanish_is_refused(store, text):
    with pytest.raises(UsageError, match=r"save_table.*tables="):
        store.sql(text)
    assert store.sql("FROM loss").fetchall() == [(3.5,)]


def test_the_command_refuses_it_too(store):
    result = run("sql", store.path, "CREATE TABLE t AS FROM samples")
    assert (result.exit_code, "save_table" in result.stderr) == (2, True)


def test_temporary_things_and_settings_serve_their_own_call_alone(store):
    relation = store.sql(
        "SET default_order = 'desc'; CREATE TEMP TABLE t AS FROM lent; INSERT INTO t VALUES (2);"
        "CREATE OR REPLACE TEMP MACRO twice(x) AS 2 * x; SELECT twice(n) + ? FROM t ORDER BY n",
        [1],
        tables={"lent": {"n": [1]}},
    )
    assert store.sql("FROM range(2) ORDER BY 1").fetchall() == [(0,), (1,)]
    assert relation.fetchall() == [(5,), (3,)]
    with pytest.raises(UsageError, match="twice"):
        store.sql("SELECT twice(1)")


def test_files_and_attached_databases_keep_what_is_written(store, tmp_path):
    store.sql(f"COPY loss TO '{tmp_path}/a.parquet'")
    store.sql(f"CREATE TEMP TABLE t AS FROM loss; COPY t TO '{tmp_path}/b.parquet'; DROP TABLE t")
    store.sql(f"ATTACH '{tmp_path}/own.db' AS own; CREATE TABLE own.t AS FROM loss; DETACH own")
    assert [pq.read_table(tmp_path / f"{name}.parquet").to_pydict() for name in "ab"] == [{"loss": [3.5]}] * 2
    with duckdb.connect(tmp_path / "own.db") as own:
        assert own.sql("FROM t").fetchall() == [(3.5,)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_relation_from_before_a_fork_is_an_error_and_a_new_one_works(store):
    query = "SELECT video_id FROM samples"
    relation, lent = store.sql(query).limit(2), store.sql("FROM t", tables={"t": {"n": [1]}})
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            with pytest.raises(duckdb.Error, match="forked"):
                relation.fetchall()
            with pytest.raises(DataError, match="forked"):
                store.select(video_id=relation)
            with pytest.raises(UsageError, match="forked"):
                store.save_table("ids", relation)
            os._exit((len(store.sql(query).fetchall()), lent.fetchall()) != (6, [(1,)]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert relation.fetchall() == [("0000",), ("0001",)]
