"""Ingest and export on a real Dask scheduler with two worker processes, all on loopback."""

import json
import os
import signal
import threading
import time

import distributed
import pytest

from arrowseg import DataError, Store
from tests.builders import TABLES, files_of, large_source, rows_of, run, write_seamseg
from tests.io.places import objects, placed
from tests.resuming.stops import without_receipt


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, worker_dashboard_address="127.0.0.1:0", **options
    ) as started:
        yield started


def same_rows(store, source, tmp_path):
    local = Store.create(tmp_path / "local")
    local.ingest(source, workers=1)
    assert store.validate(deep=True).ok
    return all(rows_of(store, table) == rows_of(local, table) for table in TABLES)


def test_the_command_line_ingests_and_exports_on_a_cluster(cluster, tmp_path):
    write_seamseg(tmp_path / "streets", 9)
    where = ("--scheduler", cluster.scheduler_address)
    assert run("ingest", tmp_path / "store", tmp_path / "streets", *where).exit_code == 0
    assert same_rows(Store.open(tmp_path / "store"), tmp_path / "streets", tmp_path)
    for name, options in (("far.json", where), ("near.json", ())):
        assert run("export", tmp_path / "store", tmp_path / name, "--format", "coco", *options).exit_code == 0
    assert json.loads((tmp_path / "far.json").read_text()) == json.loads((tmp_path / "near.json").read_text())
    assert cluster.scheduler.n_tasks == 4


def test_a_bad_file_on_a_worker_is_the_same_plain_error(cluster, tmp_path):
    write_seamseg(tmp_path / "streets")
    (tmp_path / "streets/msk/0002.png").write_text("broken")
    result = run("ingest", tmp_path / "store", tmp_path / "streets", "--scheduler", cluster.scheduler_address)
    assert (result.exit_code, "0002.png: it is not a PNG" in result.stderr) == (1, True)
    assert without_receipt(tmp_path / "store") == []


def test_a_worker_that_is_killed_midway_changes_no_row(cluster, tmp_path):
    source, store = large_source(tmp_path / "source", 8000), Store.create(tmp_path / "store")
    with distributed.Client(cluster, set_as_default=False) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_once_both_write():
            while len(list(tmp_path.glob("store/_data/annotations/*"))) < 2:
                time.sleep(0.005)
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_once_both_write, daemon=True).start()
        store.ingest(source, executor=client.get_executor(pure=False), workers=2)
        assert victim not in client.run(os.getpid).values()
    assert same_rows(store, source, tmp_path)
    assert len(list(tmp_path.glob("store/_data/*/*"))) == len(list(store._snapshot.manifest.all_files()))


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "bucket", "bucket tar.gz"])
def test_a_cluster_reads_archives_and_buckets_and_writes_to_a_bucket(
    cluster, tmp_path, request, bucket, kind
):
    write_seamseg(tmp_path / "streets", 9)
    source = placed(kind, tmp_path / "streets", request)
    store = Store.create(f"{bucket}/store" if "bucket" in kind else tmp_path / "store")
    with distributed.Client(cluster, set_as_default=False) as client:
        # Credentials never travel with a job, so each worker needs the loopback settings of its own.
        settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        client.run(lambda: os.environ.update(settings))
        where = {"executor": client.get_executor(pure=False), "workers": 2}
        store.ingest(source, **where)
        store.select().export(f"{bucket}/out", "seamseg", **where)
    assert same_rows(store, tmp_path / "streets", tmp_path)
    assert (store._snapshot.home / "_data/scratch").names() == []
    store.select().export(tmp_path / "out", "seamseg")
    assert objects(f"{bucket}/out/") == {str(name): data for name, data in files_of(tmp_path / "out").items()}


def test_a_failed_job_leaves_only_finished_shards_even_when_others_end_later(cluster, tmp_path):
    source, store = large_source(tmp_path / "source", 6000), Store.create(tmp_path / "store")
    (source / "msk/x1500.png").unlink()
    with distributed.Client(cluster, set_as_default=False) as client:
        with pytest.raises(DataError, match="x1500"):
            store.ingest(source, executor=client.get_executor(pure=False), workers=2)
        # Each worker has one thread, so this runs after whatever was still running there.
        client.gather([client.submit(abs, 0, workers=[address], pure=False) for address in client.nthreads()])
    assert without_receipt(tmp_path / "store") == []
