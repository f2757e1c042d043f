"""Ctrl-C, forks and closed pipes, in real processes."""

import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest

from arrowseg import Store
from tests.builders import append, large_source, run

PAIRS = "annotations a, annotations b, range(100000000)"


def interrupted(arguments, is_under_way):
    with subprocess.Popen(
        [sys.executable, "-m", "tests.endless", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            while not is_under_way():
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            return process.wait(30), process.stderr.read().decode().strip()
        finally:
            process.kill()


@pytest.mark.parametrize("value", ["hash(a.area, b.area, range)", "mask_iou(a.mask, b.mask) + random()"])
def test_ctrl_c_stops_sql_and_its_functions_and_leaves_no_file(streets, tmp_path, value):
    query = f"SELECT sum({value}) FROM {PAIRS}"
    arguments = ("sql", streets[0].path, query, "-o", tmp_path / "out/a.csv")
    status = interrupted(arguments, lambda: any(tmp_path.glob("out/.arrowseg-*/*")) and not time.sleep(0.5))
    assert (status, list((tmp_path / "out").iterdir())) == ((130, "Interrupted."), [])


def test_ctrl_c_stops_an_ingest_and_leaves_only_finished_shards(tmp_path):
    arguments = ("ingest", tmp_path / "store", large_source(tmp_path / "source", 300), "--workers", 2)
    assert interrupted(arguments, lambda: any(tmp_path.glob("store/_data/unfinished/*"))) == (
        130,
        "Interrupted.",
    )
    assert any(tmp_path.glob("store/_data/samples/*"))
    assert run(*arguments[:3]).exit_code == 0
    store = Store.open(tmp_path / "store")
    assert (store.info().datasets[0].samples, store.vacuum(retain=timedelta(0)).files) == (301, ())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_stream_goes_on_in_a_forked_child(small_files, streets):
    expected = [mask.annotation_id for mask in streets[0].select().masks()]
    stream = streets[0].select().masks()
    first = next(stream).annotation_id
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            os._exit([first, *(mask.annotation_id for mask in stream)] != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert [first, *(mask.annotation_id for mask in stream)] == expected


def test_a_command_that_committed_succeeds_whatever_follows(streets, tmp_path):
    store, _ = streets
    append(store, "a")
    append(store, "b")
    min(tmp_path.glob("store/_log/*1.json")).write_text("{")
    assert run("drop", store.path, "boxes").exit_code == 0
    with open("/dev/full" if os.path.exists("/dev/full") else os.devnull, "w") as full:
        command = [
            sys.executable,
            "-m",
            "arrowseg",
            "ingest",
            store.path,
            tmp_path / "streets",
            "--name",
            "again",
        ]
        assert subprocess.run(command, stdout=full, check=False).returncode == 0
    assert [dataset.name for dataset in Store.open(store.path).info().datasets] == ["streets", "again"]
