"""A stamp changes when a sample's files do, and only then."""

import os
import shutil
from functools import partial

import pytest

from arrowseg.formats.common.interface import DatasetPlan, Item
from arrowseg.ingest.stamps import item_stamps, shared_stamp
from arrowseg.io.volumes.addresses import Locator
from arrowseg.io.volumes.scratch import Scratch

NAMES = [f"n{number}" for number in range(12)]


def write(folder):
    for name in NAMES:
        (folder / name / "deep").mkdir(parents=True)
        (folder / name / "deep/a.txt").write_text("old")
        (folder / f"{name}.txt").write_text("old")
    return folder


def planned(root, read=print, payload=None, names=NAMES):
    items = [Item(name, payload) for name in names]
    return DatasetPlan(
        "d",
        items,
        read,
        None,
        root,
        inputs=lambda item: [root / item.video_id, root / f"{item.video_id}.txt"],
    )


def stamps(source, **options):
    with Scratch(None) as scratch:
        plan = planned(Locator(scratch).source(source), **options)
        return item_stamps(plan, plan.items)


def differing(old, new):
    return [name for name, one, other in zip(NAMES, old, new, strict=True) if one != other]


def change(folder):
    """Neither the size nor the time of the last write shows the first of these."""
    before = (folder / "n1.txt").stat()
    (folder / "n1.txt").write_text("new")
    os.utime(folder / "n1.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "n2/deep/a.txt").write_text("new")
    (folder / "n3/deep/b.txt").write_text("")
    (folder / "n4.txt").unlink()
    return ["n1", "n2", "n3", "n4"]


def test_on_a_disk_and_after_a_move(tmp_path):
    old = stamps(write(tmp_path / "source"))
    (tmp_path / "source/n5/.DS_Store").write_text("")
    changed = change(tmp_path / "source")
    assert differing(old, stamps((tmp_path / "source").rename(tmp_path / "moved"))) == changed


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_in_an_archive_that_is_packed_again(tmp_path, kind):
    pack = partial(shutil.make_archive, tmp_path / "packed", kind, write(tmp_path / "source"))
    old = stamps(archive := pack())
    assert stamps(archive) == old
    changed = change(tmp_path / "source")
    assert differing(old, stamps(pack())) == (changed if kind == "zip" else NAMES)


def test_in_a_bucket(tmp_path, bucket):
    import s3fs

    files, folder = s3fs.S3FileSystem(skip_instance_cache=True), write(tmp_path / "source")
    files.put(str(folder), f"{bucket}/source", recursive=True)
    old = stamps(f"{bucket}/source")
    assert stamps(f"{bucket}/source", names=["n1", "n10"]) == [old[1], old[10]]
    changed = change(folder)
    files.rm(f"{bucket}/source", recursive=True)
    files.put(str(folder), f"{bucket}/source", recursive=True)
    assert differing(old, stamps(f"{bucket}/source")) == changed


def test_payloads_count_and_a_silent_reader_gives_no_stamp(tmp_path):
    source = write(tmp_path / "source")
    assert stamps(source, payload={"a", "\udcff"}) == stamps(source, payload={"\udcff", "a"})
    assert differing(stamps(source, payload="train"), stamps(source, payload="val")) == NAMES
    plan = DatasetPlan("d", [Item("a", None)], print, None, Locator(None).source(source))
    assert item_stamps(plan, plan.items) == [None]


def test_the_shared_stamp_follows_what_the_reader_knows_and_not_where_it_is(tmp_path):
    def stamp(name, classes, *settings):
        (tmp_path / name).mkdir(exist_ok=True)
        root = Locator(None).source(tmp_path / name)
        return shared_stamp(planned(root, partial(print, root / "maps", classes)), *settings)

    assert stamp("a", {1: "car"}) == stamp("b", {1: "car"})
    assert len({stamp("a", {1: "car"}), stamp("a", {1: "bus"}), stamp("a", {1: "car"}, "embed")}) == 3
