"""Each rule of a sync, on a few objects."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from arrowseg import ConflictError, DataError, Store, UsageError
from arrowseg.storage.transaction import Transaction
from tests.builders import append, counts, edit_metadata, run, write_seamseg
from tests.sync.sources import Photos, Shape, Tiles, Videos, picture, put, stored_rows

A, B, C = ("1", 0, 0), ("1", 0, 1), ("2", 0, 0)
OBJECTS = {A: Shape("car"), B: Shape("bus"), C: Shape("car")}
LARGER = Shape("car", 7, 7)


class Deliveries:
    def __init__(self, folder, kind=Photos, samples=("1", "2"), objects=OBJECTS, **options):
        self.folder, self.kind, self.samples = folder / "source", kind, samples
        self.store = Store.create(folder / "store")
        assert self.deliver(objects, **options).added == len(samples)
        self.ids = stored_rows(self.store)[1]

    def sync(self, **options):
        report = self.store.ingest(self.folder, name="d", mode="sync", workers=1, **options)
        assert self.store.validate(deep=True).ok
        return report

    def deliver(self, objects=OBJECTS, samples=None, splits=None, **options):
        self.kind.write(self.folder, samples or self.samples, objects, **{"splits": splits} if splits else {})
        return self.sync(**options)

    def row(self, key):
        return self.store.select(annotation_id=[self.ids[key]])

    def rows(self):
        found = stored_rows(self.store)[0]
        return {key: (row.label, sum(row.pixels), row.status) for key, row in found.items()}

    def splits(self):
        return sorted(self.store.sql("SELECT video_id, split FROM splits").fetchall())

    def forget(self):
        """As if an earlier release had ingested it."""
        base = self.store._snapshot
        with Transaction(base, "ingest") as transaction:
            entry = replace(base.manifest.dataset("d"), delivery=None)
            transaction.commit(["d"], lambda newest: {"d": entry}, "")
        self.store.refresh()


@pytest.fixture
def d(tmp_path):
    return Deliveries(tmp_path)


def listed(report):
    return [(conflict.video_id, conflict.annotation_id) for conflict in report.conflicts]


def test_a_dry_run_reports_the_same_and_leaves_nothing(d):
    d.row(A).update(status="approved")
    files = set(Path(d.store.path).rglob("*.parquet"))
    objects = {A: LARGER, B: Shape("van"), ("3", 0, 0): LARGER}
    dry = d.deliver(objects, ["1", "3"], dry_run=True, prune=True)
    assert (dry.version, set(Path(d.store.path).rglob("*.parquet"))) == (2, files)
    for report in (dry, d.sync(prune=True)):
        assert (report.added, report.changed, report.missing) == (1, 1, 1)
        assert listed(report) == [("1", d.ids[A])]
    assert not d.store.ingest(d.folder, name="other", dry_run=True).is_committed
    assert d.store.version == 3


@pytest.mark.parametrize(
    ("prefer", "expected"), [("store", ("car", 36, "approved")), ("source", ("car", 49, "unreviewed"))]
)
def test_prefer_settles_a_stored_conflict_when_the_source_is_unchanged(d, prefer, expected):
    d.row(A).update(status="approved")
    d.deliver(OBJECTS | {A: LARGER})
    assert listed(d.sync()) == [("1", d.ids[A])]
    assert (d.sync(prefer=prefer).conflicts, d.store.version) == ((), 4)
    assert (d.sync(prefer="source").conflicts, d.store.version) == ((), 4)
    assert (d.rows()[A], stored_rows(d.store)[1]) == (expected, d.ids)


def test_only_an_edit_of_its_own_row_settles_a_conflict(d):
    d.row(A).update(status="approved")
    d.deliver(OBJECTS | {A: LARGER})
    d.row(B).update(status="approved")
    d.store.select().relabel({"car": "auto"})
    d.store.compact(codec="edge_delta")
    assert listed(d.sync()) == [("1", d.ids[A])]
    d.row(A).update(author="ann")
    assert d.sync(prefer="source").conflicts == ()
    assert d.rows()[A] == ("auto", 36, "approved")


def test_there_is_no_conflict_where_both_agree(d):
    d.row(A).relabel("van")
    d.row(A).update(status="approved")
    d.row(B).delete()
    d.row(C).update(status="rejected")
    assert d.deliver({A: Shape("van")}).conflicts == ()
    assert d.rows() == {A: ("van", 36, "approved"), C: ("car", 36, "rejected")}


@pytest.mark.parametrize("by_condition", [False, True])
def test_the_source_comes_under_the_users_name_for_a_class(d, by_condition):
    (d.store.select("label = 'car'") if by_condition else d.store.select(label="car")).relabel("auto")
    assert d.deliver(OBJECTS | {A: LARGER, ("2", 0, 1): LARGER}).conflicts == ()
    assert [d.rows()[key][:2] for key in (A, C, ("2", 0, 1))] == [("auto", 49), ("auto", 36), ("auto", 49)]


def test_correcting_the_only_row_of_a_class_renames_no_class(d):
    d.row(B).relabel("tram")
    assert listed(d.deliver(OBJECTS | {B: Shape("bus", 7), ("2", 0, 1): Shape("bus")})) == [("1", d.ids[B])]
    assert (d.rows()[B][0], d.rows()["2", 0, 1][0]) == ("tram", "bus")


@pytest.mark.parametrize("is_reviewed", [False, True])
def test_merged_classes_of_stuff_come_as_one_mask(tmp_path, is_reviewed):
    objects = {("1_7", 1, 0): Shape("water"), ("1_7", 1, 2): Shape("tree"), ("2_7", 1, 1): Shape("developed")}
    d = Deliveries(tmp_path, Tiles, ["1_7", "2_7"], objects)
    if is_reviewed:
        d.row(("2_7", 1, 1)).update(status="approved")
    d.store.select().relabel({"water": "nature", "tree": "nature"})
    assert d.deliver(objects | {("1_7", 1, 2): Shape("tree", 7, 7)}).conflicts == ()
    rows = d.store.sql("SELECT annotation_id, label, area FROM annotations WHERE video_id = '1_7'")
    assert rows.fetchall() == [(d.ids["1_7", 1, 0], "nature", 36 + 49)]


def test_splits_follow_the_table_too(tmp_path):
    d = Deliveries(tmp_path, samples=["1", "2", "3", "4"])
    d.store.select(video_id=["1", "2"]).move_to_split("test")
    d.store.select(video_id="4").move_to_split("val")
    report = d.deliver(splits={"2": "val", "3": "val", "4": "val"})
    assert listed(report) == listed(d.sync()) == [("2", None)]
    assert d.splits() == [("1", "test"), ("2", "test"), ("3", "val"), ("4", "val")]
    d.sync(prefer="source")
    assert d.splits() == [("1", "test"), ("2", "val"), ("3", "val"), ("4", "val")]


def test_rows_and_samples_that_the_user_added_stay(d):
    with d.store.write("d", mode="update") as writer:
        writer.add_annotations([{"label": "van", "mask": Shape("").pixels(cell)} for cell in (1, 2)], "2")
    append(d.store, "own", "d", "van")
    report = d.deliver({A: LARGER, ("2", 0, 1): Shape("van")}, prefer="source", prune=True)
    assert (report.missing, set(d.rows())) == (0, {A, ("2", 0, 1), ("2", 0, 2), ("own", 0, 0)})


@pytest.mark.parametrize(("prefer", "left"), [("store", {"1", "2"}), ("source", {"1"})])
def test_a_missing_sample_stays_until_it_is_pruned_and_an_edited_one_is_a_conflict(tmp_path, prefer, left):
    d = Deliveries(tmp_path, samples=["1", "2", "3"])
    d.row(C).update(status="approved")
    report = d.deliver({A: OBJECTS[A], B: OBJECTS[B]}, ["1"])
    assert (report.missing, report.conflicts, report.version) == (2, (), 2)
    assert "The source lacks 2, 3." in report.notes
    assert listed(d.sync(prune=True)) == listed(d.sync()) == [("2", None)]
    assert (d.sync(prune=True).missing, d.store.version) == (1, 3)
    assert d.sync(prefer=prefer).conflicts == d.sync(prune=True).conflicts == ()
    assert {name for (name,) in d.store.sql("SELECT video_id FROM samples").fetchall()} == left
    assert d.deliver().conflicts == ()
    assert (stored_rows(d.store)[1][C] == d.ids[C]) == (prefer == "store")


def test_a_sample_that_is_skipped_as_bad_is_not_missing(tmp_path):
    objects = {("1_7", 1, 0): Shape("water"), ("2_7", 1, 0): Shape("water")}
    d = Deliveries(tmp_path, Tiles, ["1_7", "2_7"], objects)
    (d.folder / "labels/land_cover/2_7/gt.png").write_bytes(b"cut")
    with pytest.raises(DataError, match=r"gt\.png"):
        d.sync(prune=True)
    report = d.sync(prune=True, on_error="skip")
    assert (len(report.skipped), report.missing, report.version, len(d.rows())) == (1, 0, 1, 2)
    assert d.deliver(objects | {("2_7", 1, 0): Shape("water", 7)}).changed == 1


def test_an_append_that_finds_nothing_new_makes_no_version(d):
    report = d.store.ingest(d.folder, name="d", mode="append", on_error="skip")
    assert (report.version, d.store.version, len(report.skipped)) == (1, 1, 2)
    assert "Nothing is new" in str(report)


def test_a_replace_counts_the_edits_that_it_drops(d):
    def dropped():
        return counts(d.store.ingest(d.folder, name="d", mode="replace", dry_run=True)).get("edits_dropped")

    d.store.compact(codec="edge_delta")
    assert dropped() is None
    d.row(A).update(status="approved")
    d.row(B).delete()
    d.store.select(video_id="2").move_to_split("val")
    d.store.compact(codec="bitpack_zstd")
    assert dropped() == 3
    d.forget()
    assert dropped() == 1


def test_rows_follow_a_tile_to_its_new_last_capture(tmp_path):
    d = Deliveries(tmp_path, Tiles, ["1_7"], {("1_7", 1, 0): Shape("water"), ("1_7", 1, 2): Shape("tree")})
    d.row(("1_7", 1, 0)).update(status="approved")
    put(d.folder / "labels/land_cover/1_7/images/c-2022-01/tci.png", picture())
    report = d.sync()
    assert (report.changed, report.conflicts) == (1, ())
    assert stored_rows(d.store)[1] == {(name, 2, cell): id_ for (name, _, cell), id_ in d.ids.items()}
    assert d.rows()["1_7", 2, 0] == ("water", 36, "approved")


def test_rows_follow_their_frame_when_a_video_gains_one_before_it(tmp_path):
    d = Deliveries(tmp_path, Videos, ["v"], {("v", 0, 0): Shape("car"), ("v", 1, 0): LARGER})
    for file in list(d.folder.glob("*/v/*")):
        file.rename(file.with_stem("bc"[int(file.stem)]))
    d.sync()
    d.row(("v", 0, 0)).update(status="approved")
    for file in list(d.folder.glob("*/v/c.*")):
        shutil.copy(file, file.with_stem("a"))
    assert d.sync().conflicts == ()
    assert [own[1:] for _, own in sorted(d.rows().items())] == [
        (49, "unreviewed"),
        (36, "approved"),
        (49, "unreviewed"),
    ]
    assert stored_rows(d.store)[1]["v", 2, 0] == d.ids["v", 1, 0]


def test_a_sample_of_another_size_waits_for_the_edits_that_do_not_fit(tmp_path):
    objects = {("1_7", 1, 0): Shape("water"), ("2_7", 1, 0): Shape("water")}
    d = Deliveries(tmp_path, Tiles, ["1_7", "2_7"], objects)
    d.row(("1_7", 1, 0)).update(status="approved")
    for file in d.folder.rglob("gt.png"):
        file.write_bytes(picture(np.ones((32, 32), np.uint8)))
    assert listed(d.sync()) == listed(d.sync()) == [("1_7", None)]
    assert list(d.rows().values()) == [("water", 36, "approved"), ("water", 1024, "unreviewed")]
    d.sync(prefer="source")
    assert list(d.rows().values()) == [("water", 1024, "unreviewed")] * 2


def test_with_no_record_a_difference_within_a_sample_is_a_conflict(tmp_path):
    d = Deliveries(tmp_path, samples=["1", "2", "4"])
    d.forget()
    d.row(B).update(status="approved")
    before = d.rows()
    objects = {A: LARGER, B: OBJECTS[B], ("2", 0, 1): LARGER, ("3", 0, 0): LARGER}
    report = d.deliver(objects, ["1", "2", "3"], prune=True)
    assert (report.added, report.changed, report.missing) == (1, 2, 1)
    expected = [("1", d.ids[A]), ("2", None), ("2", d.ids[C]), ("4", None)]
    assert listed(report) == listed(d.sync()) == expected
    assert d.rows() == before | {("3", 0, 0): ("car", 49, "unreviewed")}
    d.sync(prefer="source")
    assert d.rows() == dict.fromkeys(objects, ("car", 49, "unreviewed")) | {B: before[B]}


@pytest.mark.parametrize("kept", ["format-1", "format-2"])
def test_a_dataset_of_a_released_store_syncs(tmp_path, kept):
    store = Store.open(shutil.copytree(Path(__file__).parents[1] / "stores" / kept, tmp_path / "store"))
    selection, source = {"dataset": "solar_farm"}, tmp_path / "source"
    store.select(**selection).export(source, "satlas")
    [before] = store.select(**selection).masks()
    assert store.ingest(source, mode="sync").conflicts == ()
    assert not store.ingest(source, mode="sync").is_committed
    [file] = source.rglob("gt.png")
    file.write_bytes(picture(np.roll(before.array, 1).astype(np.uint8)))
    assert store.ingest(source, mode="sync").conflicts == ()
    [after] = store.select(**selection).masks()
    assert (after.annotation_id, after.array.tolist()) == (
        before.annotation_id,
        np.roll(before.array, 1).tolist(),
    )
    assert store.validate(deep=True).ok


def test_predictions_sync_like_their_truth(tmp_path):
    objects = {(name, 1, 0): Shape("water") for name in ("1_7", "2_7", "3_7")}
    d, guess = Deliveries(tmp_path, Tiles, ["1_7", "2_7", "3_7"], objects), tmp_path / "guess"

    def sync(samples, **options):
        Tiles.write(guess, samples, objects)
        report = d.store.ingest(guess, name="guess", like="d", mode="sync", **options)
        labelled = d.store.sql("SELECT video_id FROM samples WHERE dataset = 'guess' AND labelled")
        return report.is_committed, report.changed, report.missing, [name for (name,) in labelled.fetchall()]

    assert sync(["1_7"]) == (True, 0, 0, ["1_7"])
    assert sync(["1_7"]) == (False, 0, 0, ["1_7"])
    assert sync(["2_7"]) == (True, 1, 1, ["1_7", "2_7"])
    assert sync(["2_7"], prune=True) == (True, 1, 1, ["2_7"])
    assert sync(["2_7"], prune=True) == (False, 0, 0, ["2_7"])


def test_a_label_keeps_its_id_and_what_the_user_said_of_it(tmp_path):
    store, source = Store.create(tmp_path / "store"), tmp_path / "streets"
    write_seamseg(source)
    store.ingest(source)
    store.select().relabel({"car": "auto"})
    store.update_labels("streets", [{"label": "road", "color": "#000001", "label_id": 40}])

    def change(document):
        meta = document["meta"]
        meta.update(palette=[[9, 9, 9]] * 5, categories=[*meta["categories"], "bus"], num_thing=3)
        meta["original_ids"].append(28)

    edit_metadata(source, change)
    assert store.ingest(source, mode="sync").conflicts == ()
    labels = {name: own for name, *own in store.sql("SELECT label, label_id, color FROM labels").fetchall()}
    assert [labels[name] for name in ("road", "sky", "bus")] == [
        [40, "#000001"],
        [1, "#090909"],
        [41, "#090909"],
    ]
    assert not store.ingest(source, mode="sync").is_committed


def test_embedded_photos_follow_the_source_and_stay_embedded(tmp_path):
    d = Deliveries(tmp_path, embed=True)
    put(d.folder / "images/2.png", grey := picture(np.full((16, 16), 9, np.uint8)))
    assert d.sync().changed == 1
    assert d.store.sql("SELECT data FROM assets").fetchall() == [(picture(),), (grey,)]


def test_a_delivery_in_another_folder_brings_its_own_photos(d, tmp_path):
    d.row(A).update(status="approved")
    shutil.rmtree(d.folder)
    d.folder = tmp_path / "second"
    report = d.deliver(OBJECTS | {C: LARGER})
    assert (report.changed, report.conflicts, d.store.validate(deep=True).warnings) == (1, (), ())


def test_a_delivery_in_another_folder_may_lack_a_photo(d, tmp_path):
    d.folder = shutil.copytree(d.folder, tmp_path / "second")
    (d.folder / "images/2.png").unlink()
    d.sync()
    assert d.store.sql("SELECT count(*) FROM assets").fetchall() == [(1,)]


def test_a_sync_does_not_overwrite_an_edit_that_it_has_not_seen(d):
    Store.open(d.store.path).select(annotation_id=[d.ids[A]]).update(status="approved")
    with pytest.raises(ConflictError):
        d.deliver(OBJECTS | {A: LARGER})


def test_validate_knows_the_records(d):
    d.row(A).update(status="approved")
    [file] = (own for own in Path(d.store.path).glob("_data/deliveries/*") if b"train" in own.read_bytes())
    file.write_bytes(file.read_bytes().replace(b"train", b"brain"))
    assert [finding.code for finding in d.store.validate().findings] == ["wrong_hash"]
    file.unlink()
    assert [finding.code for finding in d.store.validate().findings] == ["missing_file"]


def test_the_command_line(d, tmp_path):
    d.row(A).update(status="approved")
    Photos.write(d.folder, d.samples, OBJECTS | {A: LARGER})
    command = ("ingest", d.store.path, d.folder, "--name", "d", "--sync")
    [conflict] = json.loads(run(*command, "--json", "--dry-run").stdout)["conflicts"]
    assert [conflict[key] for key in ("dataset", "video_id", "annotation_id")] == ["d", "1", d.ids[A]]
    assert "1 conflict" in run(*command).stderr
    assert "1 changed" in run(*command, "--prefer", "source", "--prune").stdout
    assert run("ingest", tmp_path / "new", d.folder, "--dry-run").exit_code == 0
    assert not (tmp_path / "new").exists()
    assert run(*command, "--append").exit_code == run(*command[:-1], "--prune").exit_code == 2
    for wrong in ({"mode": "append", "prune": True}, {"mode": "sync", "prefer": "mine"}):
        with pytest.raises(UsageError, match="prefer"):
            d.store.ingest(d.folder, name="d", **wrong)


def test_the_report_says_how_many_samples_were_pruned(tmp_path):
    source = Deliveries(tmp_path)
    assert "prune" not in source.deliver(samples=["1"]).summary().lower()
    assert "Would prune 1 missing sample." in source.sync(prune=True, dry_run=True).summary()
    assert "Pruned 1 missing sample." in source.sync(prune=True).summary()
