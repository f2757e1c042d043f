import errno
import os
import shutil
from datetime import timedelta

import duckdb
import polars
import pyarrow.dataset
import pytest

from arrowseg import Store
from arrowseg.model.tables import SCHEMAS
from tests.builders import append, counts


def assert_current(path):
    store = Store.open(path)
    for table, schema in SCHEMAS.items():
        expected = sorted(map(repr, store.sql(f"FROM {table}").to_arrow_table().to_pylist()))
        pattern = f"{path}/current/{table}/*.parquet"
        for found in (
            duckdb.connect().read_parquet(pattern).to_arrow_table(),
            polars.read_parquet(pattern).to_arrow(),
            pyarrow.dataset.dataset(f"{path}/current/{table}").to_table(),
        ):
            assert (found.column_names, sorted(map(repr, found.to_pylist()))) == (schema.names, expected)
    assert store.validate().warnings == ()


def test_other_engines_see_exactly_the_newest_version(streets, tmp_path):
    store, _ = streets
    stale = Store.open(store.path)
    store.select(label="car").delete()
    assert_current(store.path)
    append(stale, "late")
    assert_current(store.path)
    stale.restore(0)
    assert_current(store.path)


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_copy_stands_alone_and_follows_its_own_writes(streets, tmp_path, symlinks):
    copy = shutil.copytree(tmp_path / "store", tmp_path / "copy", symlinks=symlinks)
    shutil.rmtree(tmp_path / "store")
    assert_current(copy)
    Store.open(copy).select(split="val").delete()
    assert_current(copy)


def refuse(code):
    def call(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return call


def test_validate_says_when_current_is_behind_and_the_next_write_mends_it(streets, monkeypatch):
    store, _ = streets
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse(errno.EIO))
        patch.setattr("pathlib.Path.replace", refuse(errno.EIO))
        append(store, "a")
    assert counts(store.validate()) == {"current_is_behind": 1}
    append(store, "b")
    assert_current(store.path)


def test_a_disk_without_links_holds_a_working_store(tmp_path, monkeypatch):
    for name in ("symlink", "link"):
        monkeypatch.setattr(os, name, refuse(errno.EPERM))
    first, second = Store.create(tmp_path), Store.open(tmp_path)
    append(first, "a")
    append(second, "b")
    assert [mask.video_id for mask in Store.open(tmp_path).select().masks()] == ["a", "b"]
    assert second.validate(deep=True).ok
    assert not os.path.lexists(tmp_path / "current")


def test_a_large_current_is_mended_from_its_spare_and_leaves_no_dangling_link(tmp_path, monkeypatch):
    monkeypatch.setattr("arrowseg.io.volumes.links._WORTH_A_SPARE", 1)
    store, made, symlink = Store.create(tmp_path), [], os.symlink
    for number in range(8):
        append(store, str(number))
    monkeypatch.setattr(os, "symlink", lambda *paths: (made.append(paths), symlink(*paths)))
    append(store, "last")
    assert len(made) == 5  # `current` itself, and the two files of each of the last two appends.
    assert_current(tmp_path)
    store.save_table("notes", pyarrow.table({"a": [1]}))
    store.compact()
    store.drop_table("notes")
    assert not (tmp_path / "current/notes").exists()
    store.vacuum(retain=timedelta(0), dry_run=False)
    assert_current(tmp_path)
    assert all(path.exists() for path in tmp_path.rglob("*"))
