"""A process that is killed while it replaces an output."""

import itertools
import os
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from arrowseg import StoreError
from arrowseg.io.outputs.targets import find_target, output_to
from tests.builders import files_of, run
from tests.io.places import objects

# Replaces the output with a folder of two files, and is killed before the given change to the disk.
KILLED = """
import itertools, os, signal, sys
from arrowseg.io.outputs import disk as disk_output
from arrowseg.io.outputs.targets import find_target, output_to

out, fatal, can_swap = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
calls = itertools.count()

def mortal(function):
    def call(*arguments, **options):
        if next(calls) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)
    return call

output = output_to(find_target(out))
with output.open():
    with output.new_piece() as piece:
        piece.folder.write("a", b"new")
        piece.folder.write("b", b"new")
    if fatal < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    disk_output._exchange = mortal(disk_output._exchange if can_swap else lambda *names: False)
    os.rename, os.replace, os.unlink = map(mortal, (os.rename, os.replace, os.unlink))
    output.publish_folder([(piece.place, "")])
"""
OLD, NEW = ({Path("a"): text, Path("b"): text} for text in (b"old", b"new"))


def is_killed(out, fatal=-1, can_swap=True):
    code = subprocess.run([sys.executable, "-c", KILLED, *map(str, (out, fatal, can_swap))]).returncode
    assert code in (0, -signal.SIGKILL)
    return bool(code)


@pytest.mark.parametrize("can_swap", [True, False])
def test_a_kill_at_any_step_leaves_a_whole_output_and_the_next_export_clears_up(streets, tmp_path, can_swap):
    outcomes = []
    for fatal in itertools.count(2):
        (out := tmp_path / f"{fatal}/out").mkdir(parents=True)
        for name, data in OLD.items():
            (out / name).write_bytes(data)
        if not is_killed(out, fatal, can_swap):
            break
        outcomes.append(files_of(out))
        with pytest.raises(StoreError, match="exists"):
            streets[0].select().export(out, "png")
        assert files_of(out) == (outcomes[-1] or OLD)
        assert os.listdir(out.parent) == ["out"]
    assert [files for files, _ in itertools.groupby(outcomes)] == ([OLD, NEW] if can_swap else [OLD, {}, NEW])


def test_the_old_output_is_kept_aside_while_it_cannot_be_put_back(streets, tmp_path, monkeypatch):
    everything, out, rename = streets[0].select(), tmp_path / "exports/out", os.rename
    everything.export(out, "png")
    before = files_of(out)

    def failing(source, target):
        if target == str(out):
            raise OSError("the disk has gone")
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr("arrowseg.io.outputs.disk._exchange", lambda *names: False)
        patch.setattr(os, "rename", failing)
        patch.setattr(os, "replace", failing)
        with pytest.raises(StoreError, match="has gone"):
            everything.export(out, "coco", overwrite=True)
    with pytest.raises(StoreError, match="exists"):
        everything.export(out, "coco")
    assert (files_of(out), os.listdir(out.parent)) == (before, ["out"])


@pytest.mark.parametrize(("name", "command"), [("a.csv", ("sql", "FROM samples")), ("a.png", ("show",))])
def test_sql_and_show_clear_up_too(streets, tmp_path, name, command):
    assert is_killed(tmp_path / "outputs" / name)
    assert run(command[0], streets[0].path, *command[1:], "-o", tmp_path / "outputs" / name).exit_code == 0
    assert os.listdir(tmp_path / "outputs") == [name]


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_dead_workspace_goes_and_a_live_one_stays(streets, tmp_path, request, place):
    folder = tmp_path / "outputs" if place == "disk" else request.getfixturevalue("bucket")
    live = output_to(find_target(out := f"{folder}/out"))
    with live.open():
        with live.new_piece() as piece:
            piece.folder.write("a", b"live")
        assert is_killed(out)
        streets[0].select().export(out, "coco", images="none")
        live.publish_folder([(piece.place, "")])
    found = files_of(folder) if place == "disk" else objects(f"{folder}/")
    assert {str(name): data for name, data in found.items()} == {"out/a": b"live"}


def test_another_machines_workspace_goes_only_after_a_long_silence(streets, tmp_path, bucket, monkeypatch):
    out = f"{bucket}/x/a.json"
    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path))
        assert is_killed(out)
    streets[0].select().export(out, "coco")
    assert objects(f"{bucket}/x/.arrowseg-")
    monkeypatch.setattr("arrowseg.io.outputs.bucket._SILENCE_OF_THE_DEAD", timedelta(0))
    streets[0].select().export(out, "coco", overwrite=True)
    assert list(objects(f"{bucket}/")) == ["x/a.json"]


def test_an_export_may_fill_a_whole_bucket(streets, tmp_path, bucket):
    for out in (tmp_path / "out", bucket):
        streets[0].select().export(out, "coco", images="none")
    assert objects(f"{bucket}/") == {str(name): data for name, data in files_of(tmp_path / "out").items()}
