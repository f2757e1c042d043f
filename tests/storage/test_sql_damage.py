"""SQL checks the files that it reads, by whatever route it reaches them, and no others."""

import gc

import duckdb
import numpy as np
import pytest

from arrowseg import Store, StoreError
from arrowseg.query.references import blobs_read, filter_blobs_read
from tests.builders import seamseg_store


def damaged(store, folder, part):
    [file] = folder.glob("*.parquet")
    data = bytearray(file.read_bytes())
    data[data.index(part) + len(part) - 1] ^= 1
    file.write_bytes(data)
    return Store.open(store.path), file.name


@pytest.fixture(scope="module")
def bad_masks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("arrowseg.storage.checksums._WORTH_SKIPPING", 1)
        store = seamseg_store(folder)[0]
        yield damaged(store, folder / "store/_data/annotations", store.select().to_arrow()["mask"][0].as_py())


@pytest.fixture(scope="module")
def bad_numbers(tmp_path_factory):
    folder, values = tmp_path_factory.mktemp("numbers"), np.random.default_rng(0).integers(0, 2**62, 500)
    store = seamseg_store(folder)[0]
    store.save_table("it's", {"n": values})
    return damaged(store, folder / "store/_data/tables", values[250].tobytes())


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(n) FROM {}",
        "SELECT 1; SELECT count(*) FROM main.{}",
        "PIVOT {} ON n % 2 USING count(*)",
        "FROM query_table('\"it''s\"')",
        "CREATE TEMP MACRO f() AS TABLE FROM {}; FROM f()",
        "SUMMARIZE {}",
    ],
)
def test_a_damaged_table_is_an_error_by_any_route(bad_numbers, query):
    store, file = bad_numbers
    with pytest.raises(StoreError, match=f"{file} cannot be read: it does not match its checksum"):
        store.sql(query.format('"IT\'S"'))


def test_other_tables_still_answer_until_a_chained_query_reaches_the_damage(bad_numbers):
    store, file = bad_numbers
    samples = store.sql("FROM samples")
    assert len(samples.fetchall()) == 6
    with pytest.raises(duckdb.Error, match=file):
        samples.query("s", 'FROM s, "it\'s"').fetchall()


@pytest.mark.parametrize(
    "query",
    [
        "FROM annotations",
        "SELECT MASK FROM Annotations",
        "SELECT a FROM annotations a",
        "SELECT a.mask.octet_length() FROM annotations a",
        "SELECT #12 FROM annotations",
        "SELECT COLUMNS('^m') FROM annotations",
        "SELECT count(*) FROM annotations a JOIN annotations b USING (mask)",
        "SELECT count(*) FROM annotations a NATURAL JOIN annotations b",
        "SELECT l FROM annotations t(a, b, c, d, e, f, g, h, i, j, k, l)",
        "SELECT (SELECT octet_length(mask)) FROM annotations",
        "FROM query_table('annot' || 'ations')",
        "FROM query('FROM annotations')",
        "CREATE TEMP VIEW v AS FROM annotations; FROM v",
        "CREATE TEMP TABLE t AS FROM annotations; SELECT 1",
        "PIVOT annotations ON label USING max(mask) GROUP BY video_id",
        "SUMMARIZE annotations",
    ],
)
def test_a_damaged_blob_is_an_error_wherever_it_may_be_read(bad_masks, query):
    store, file = bad_masks
    with pytest.raises(StoreError, match=file):
        store.sql(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*), sum(2 * area) FROM annotations a WHERE a.kind = 'mask'",
        "SELECT * EXCLUDE (mask) FROM annotations",
        "FROM samples WHERE video_id IN (SELECT video_id FROM annotations)",
        "DESCRIBE annotations",
        "PIVOT annotations ON label USING count(*) GROUP BY video_id",
    ],
)
def test_blobs_are_not_hashed_for_a_query_that_reads_none(bad_masks, query):
    assert bad_masks[0].sql(query).fetchall()


def test_blobs_that_only_a_chained_query_reads_are_checked_and_never_saved(bad_masks):
    store, file = bad_masks
    chained = store.sql("FROM samples").query("s", "SELECT mask FROM annotations")
    with pytest.raises(duckdb.Error, match=file):
        chained.fetchall()
    with pytest.raises(StoreError, match=file):
        store.save_table("masks", chained)
    assert Store.open(store.path).version == 1


def test_sound_blobs_come_through_a_chained_query_unchanged(streets):
    store = streets[0]
    chained = store.sql("SELECT 1").query("s", "SELECT mask FROM annotations")
    assert [blob for (blob,) in chained.fetchall()] == store.select().to_arrow()["mask"].to_pylist()


def test_a_relation_and_its_reader_outlive_their_store(tmp_path):
    store = Store.create(tmp_path / "it's a store")
    with store.write("a") as writer:
        writer.add_sample("s", width=2, height=2)
        writer.add_annotations([{"label": "x", "mask": np.ones((2, 2), bool)}], "s")
    query = "SELECT mask_area(mask) FROM annotations"
    relation = store.sql("SELECT 1").query("s", query)
    del store
    gc.collect()
    assert relation.fetchall() == [(4,)]
    reader = Store.open(tmp_path / "it's a store").sql("SELECT 1").query("s", query).to_arrow_reader()
    gc.collect()
    assert reader.read_all()[0].to_pylist() == [4]


def test_the_blobs_of_a_filter_and_of_a_very_deep_query():
    with duckdb.connect() as cursor:
        assert filter_blobs_read(cursor, "annotations", ["kind = 'mask' -- mask"], "ORDER BY area") == set()
        assert filter_blobs_read(cursor, "annotations", [], "ORDER BY mask_area(mask)") == {"annotations"}
        assert filter_blobs_read(cursor, "annotations", ["EXISTS (FROM assets)"]) == {"assets"}
        assert blobs_read(cursor, f"SELECT mask, {'1 + ' * 400} 1 FROM annotations") == {"annotations"}
