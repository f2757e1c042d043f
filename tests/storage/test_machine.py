"""Any sequence of operations, held to a model of plain lists."""

import shutil
import tempfile
from collections import Counter
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from arrowseg import Store, StoreError, masks
from tests.builders import CATEGORIES, effort, rectangle, write_seamseg

NAMES = st.sampled_from(["a", "b"])
STATUSES = ["unreviewed", "rejected"]
STUFF = CATEGORIES[:2]
MASKS = st.integers(1, 20).map(lambda side: rectangle(0, 0, side, side))
has_data = precondition(lambda self: any(self.model.values()))


class Row(NamedTuple):
    # Which row it is, whatever happens to it. Two rows never share one.
    identity: int
    label: str
    pixels: bytes
    status: str = "unreviewed"


class Sample(NamedTuple):
    splits: frozenset
    rows: list


class Machine(RuleBasedStateMachine):
    """The model maps each dataset to its samples in order. `tables` are the user's."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = Store.create(self.folder / "store")
        self.model, self.tables, self.versions, self.oldest = {}, {}, {0: ({}, {})}, 0
        self.numbers, self.next_id, self.meanings, self.ids = count(), 0, {}, {}

    def teardown(self):
        shutil.rmtree(self.folder)

    def change(self, name, samples):
        self.model = self.model | {name: samples}

    def edit(self, name, keys, change):
        self.change(name, self.model[name] | {key: change(self.model[name][key]) for key in keys})

    def edit_rows(self, name, keys, label, change):
        def changed(sample):
            rows = [change(row) if row.label == label else row for row in sample.rows]
            return sample._replace(rows=list(filter(None, rows)))

        self.edit(name, keys, changed)

    def chosen(self, data):
        name = data.draw(st.sampled_from([name for name, samples in self.model.items() if samples]))
        return name, data.draw(st.lists(st.sampled_from(list(self.model[name])), min_size=1, unique=True))

    def rows(self, name, keys, label):
        return self.store.select("label = ?", params=[label], dataset=name, video_id=keys)

    @initialize()
    def start(self):
        self.ingest("a", "append", 3, "bitpack_zstd")

    @rule(
        name=NAMES,
        mode=st.sampled_from(["append", "replace"]),
        size=st.integers(1, 3),
        codec=st.sampled_from(["bitpack_zstd", "edge_delta"]),
    )
    def ingest(self, name, mode, size, codec):
        source = self.folder / str(self.next_id)
        scenes = write_seamseg(source, size, first=self.next_id)
        self.next_id += size
        self.store.ingest(source, name=name, mode=mode, codec=codec)
        samples = {
            key: Sample(
                frozenset(["train" if int(key) % 3 else "val"]),
                [
                    Row(next(self.numbers), CATEGORIES[c], (pixels == n).tobytes())
                    for n, c in enumerate(kinds[1:], 1)
                ],
            )
            for key, (pixels, kinds) in scenes.items()
        }
        self.change(name, (self.model.get(name, {}) if mode == "append" else {}) | samples)

    @has_data
    @rule(data=st.data(), old=st.sampled_from(CATEGORIES[2:]), new=st.sampled_from(["car", "other"]))
    def relabel(self, data, old, new):
        name, keys = self.chosen(data)
        self.rows(name, keys, old).relabel(new)
        self.edit_rows(name, keys, old, lambda row: row._replace(label=new))

    @has_data
    @rule(data=st.data(), label=st.sampled_from(CATEGORIES), added=st.lists(MASKS, max_size=2))
    def delete_rows_and_add_others(self, data, label, added):
        name, keys = self.chosen(data)
        self.rows(name, keys, label).delete()
        self.edit_rows(name, keys, label, lambda row: None)
        self.the_store_is_the_model()
        with self.store.write(name, mode="update") as writer:
            for key in keys:
                writer.add_annotations([{"label": "car", "mask": mask} for mask in added], key)
        self.edit(
            name,
            keys,
            lambda s: s._replace(rows=s.rows + [Row(next(self.numbers), "car", m.tobytes()) for m in added]),
        )

    @has_data
    @rule(data=st.data(), label=st.sampled_from(CATEGORIES), mask=st.none() | MASKS)
    def update(self, data, label, mask):
        name, keys = self.chosen(data)
        self.rows(name, keys, label).update(**{"status": "rejected"} if mask is None else {"mask": mask})
        new = {"status": "rejected"} if mask is None else {"pixels": mask.tobytes()}
        self.edit_rows(name, keys, label, lambda row: row._replace(**new))

    @has_data
    @rule(data=st.data(), label=st.sampled_from(CATEGORIES), cut=MASKS)
    def update_by_sql(self, data, label, cut):
        name, keys = self.chosen(data)
        rows = self.rows(name, keys, label).where(tables={"cut": {"blob": [masks.encode(cut)]}})
        rows.update({"mask": "mask_difference(mask, (FROM cut))"})
        left = ~cut.ravel()
        self.edit_rows(
            name,
            keys,
            label,
            lambda row: row._replace(pixels=(np.frombuffer(row.pixels, bool) & left).tobytes()),
        )

    @has_data
    @rule(data=st.data(), label=st.sampled_from(["car", "other"]), mask=MASKS)
    def update_from_a_table_and_add_one(self, data, label, mask):
        name, keys = self.chosen(data)
        firsts = [self.ids[row.identity] for key in keys for row in self.model[name][key].rows[:1]]
        new = {"label": label, "mask": masks.encode(mask)}
        self.store.update({"annotation_id": firsts} | {key: [own] * len(firsts) for key, own in new.items()})
        changed = {"label": label, "pixels": mask.tobytes()}
        self.edit(
            name, keys, lambda s: s._replace(rows=[r._replace(**changed) for r in s.rows[:1]] + s.rows[1:])
        )
        self.the_store_is_the_model()
        with self.store.write(name, mode="update") as writer:
            writer.add_annotations({"video_id": keys} | {key: [own] * len(keys) for key, own in new.items()})
        self.edit(name, keys, lambda s: s._replace(rows=[*s.rows, Row(next(self.numbers), **changed)]))
        self.the_store_is_the_model()
        self.store.select(dataset=name, video_id=keys).duplicates(iou=1).delete()

        def without_copies(sample):
            last = {row[1:]: row for row in sample.rows}
            kept = [r for r in sample.rows if r is last[r[1:]] or r.status == "rejected" or not any(r.pixels)]
            return sample._replace(rows=kept)

        self.edit(name, keys, without_copies)

    @has_data
    @rule(data=st.data(), color=st.sampled_from(["#000000", "#ffffff"]))
    def update_labels(self, data, color):
        name, _ = self.chosen(data)
        query = "SELECT label, label_id, color FROM labels WHERE dataset = ?"
        names, ids, _ = zip(*self.store.sql(query, [name]).fetchall(), strict=True)
        table = {"label": names, "label_id": [1000 + id_ for id_ in ids[::-1]], "color": [color] * len(names)}
        assert self.store.update_labels(name, table) == len(names)
        assert self.store.sql(query, [name]).fetchall() == list(zip(*table.values(), strict=True))

    @has_data
    @rule(data=st.data(), split=st.sampled_from(["train", "new"]), keep=st.booleans())
    def move_between_splits(self, data, split, keep):
        name, keys = self.chosen(data)
        selection = self.store.select(dataset=name, video_id=keys)
        assert selection.add_to_split(split) == sum(split not in self.model[name][key].splits for key in keys)
        self.edit(name, keys, lambda sample: sample._replace(splits=sample.splits | {split}))
        if not keep:
            self.the_store_is_the_model()
            assert selection.remove_from_split(split) == len(keys)
            self.edit(name, keys, lambda sample: sample._replace(splits=sample.splits - {split}))

    @has_data
    @rule()
    def copy_everything(self):
        name, uses = f"copy{next(self.numbers)}", Counter(key for own in self.model.values() for key in own)
        if not self.model.keys() <= {"a", "b"}:
            return
        self.store.select().copy_to(name, classes={"sky": "road", "person": None}, join=False)

        def copied(sample):
            rows = [row._replace(identity=next(self.numbers)) for row in sample.rows if row.label != "person"]
            for status in {row.status for row in rows if row.label in STUFF}:
                stuff = [row for row in rows if row.label in STUFF and row.status == status]
                pixels = np.any([np.frombuffer(row.pixels, bool) for row in stuff], axis=0).tobytes()
                whole = Row(stuff[0].identity, "road", pixels, status)
                rows = [whole if row is stuff[0] else row for row in rows if row not in stuff[1:]]
            return Sample(sample.splits, rows)

        sources = [(source, key, sample) for source, own in self.model.items() for key, sample in own.items()]
        self.change(
            name, {f"{source}_{key}" if uses[key] > 1 else key: copied(s) for source, key, s in sources}
        )

    @rule(name=st.sampled_from(["t", "u"]), values=st.lists(st.integers(0, 9), max_size=2))
    def save_or_drop_a_table(self, name, values):
        if name in self.tables and not values:
            self.store.drop_table(name)
            self.tables = {other: rows for other, rows in self.tables.items() if other != name}
        else:
            self.store.save_table(name, {"x": values})
            self.tables = self.tables | {name: values}

    @has_data
    @rule(data=st.data())
    def delete_samples(self, data):
        name, keys = self.chosen(data)
        self.store.select(dataset=name, video_id=keys).delete()
        self.change(name, {key: rows for key, rows in self.model[name].items() if key not in keys})

    @has_data
    @rule(data=st.data())
    def drop(self, data):
        name, _ = self.chosen(data)
        self.store.drop(name)
        self.model = {other: samples for other, samples in self.model.items() if other != name}

    @rule(data=st.data())
    def compare_and_restore(self, data):
        version = data.draw(st.sampled_from(list(self.versions)))
        if version < self.oldest:
            with pytest.raises(StoreError, match="vacuumed"):
                self.store.restore(version)
            return
        old, new = self.by_id(self.versions[version][0]), self.by_id(self.model)
        changes = (
            dict.fromkeys(new, "added")
            | dict.fromkeys(old, "removed")
            | dict.fromkeys(old.keys() & new, "changed")
        )
        found = {row["annotation_id"]: row["change"] for row in self.store.diff(version).to_pylist()}
        assert found == {key: change for key, change in changes.items() if old.get(key) != new.get(key)}
        self.store.restore(version)
        self.model, self.tables = self.versions[version]

    @rule(codec=st.sampled_from([None, "bitpack_zstd", "edge_delta"]))
    def compact(self, codec):
        self.store.compact(codec=codec)

    @rule(days=st.sampled_from([0, 7]))
    def vacuum(self, days):
        version = self.store.version
        if self.store.vacuum(retain=timedelta(days), dry_run=False).files:
            assert days == 0
            self.oldest = version

    def by_id(self, model):
        return {
            self.ids[row.identity]: row[1:] for own in model.values() for s in own.values() for row in s.rows
        }

    @invariant()
    def the_store_is_the_model(self):
        assert self.versions.setdefault(self.store.version, (self.model, self.tables)) == (
            self.model,
            self.tables,
        )
        fresh = Store.open(self.store.path)
        samples = [(name, key, sample) for name, own in self.model.items() for key, sample in own.items()]
        statuses = dict(fresh.sql("SELECT annotation_id, status FROM annotations").fetchall())
        for frame, (name, key, sample) in zip(
            fresh.select(status=STATUSES).frames(keep_empty=True), samples, strict=True
        ):
            assert (frame.dataset, frame.video_id) == (name, key)
            stored = zip(frame.annotation_ids.tolist(), frame.labels, frame.masks(), strict=True)
            for row, (annotation_id, label, mask) in zip(sample.rows, stored, strict=True):
                assert row[1:] == (label, bytes(mask), statuses[annotation_id])
                # A row keeps its id, and that id never means another row.
                assert self.ids.setdefault(row.identity, annotation_id) == annotation_id
                assert self.meanings.setdefault(annotation_id, row.identity) == row.identity
        assert sorted(fresh.sql("FROM splits").fetchall()) == sorted(
            (n, k, x) for n, k, s in samples for x in s.splits
        )
        assert {
            name: [x for (x,) in fresh.sql(f"FROM {name}").fetchall()] for name in fresh.info().tables
        } == self.tables
        report = fresh.validate(deep=True)
        assert (report.findings, report.warnings) == ((), ())


TestMachine = Machine.TestCase
TestMachine.settings = settings(phases=[Phase.generate], max_examples=effort(3, 8), stateful_step_count=16)
