"""Any sequence of operations, held to a model of plain lists."""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from arrowseg import Store, StoreError
from tests.builders import CATEGORIES, write_seamseg

NAMES = st.sampled_from(["a", "b"])
has_data = precondition(lambda self: any(self.model.values()))


class Machine(RuleBasedStateMachine):
    """The model maps each dataset to its samples in order, and each sample to its (label, pixels)."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = Store.create(self.folder / "store")
        self.model, self.versions, self.oldest, self.next_id = {}, {0: {}}, 0, 0

    def teardown(self):
        shutil.rmtree(self.folder)

    def change(self, name, samples):
        self.model = self.model | {name: samples}

    @initialize()
    def start(self):
        self.ingest("a", "append", 3, "bitpack_zstd")

    @rule(
        name=NAMES,
        mode=st.sampled_from(["append", "replace"]),
        count=st.integers(1, 3),
        codec=st.sampled_from(["bitpack_zstd", "edge_delta"]),
    )
    def ingest(self, name, mode, count, codec):
        source = self.folder / str(self.next_id)
        scenes = write_seamseg(source, count, first=self.next_id)
        self.next_id += count
        self.store.ingest(source, name=name, mode=mode, codec=codec)
        samples = {
            key: [(CATEGORIES[c], (pixels == n).tobytes()) for n, c in enumerate(categories[1:], 1)]
            for key, (pixels, categories) in scenes.items()
        }
        self.change(name, (self.model.get(name, {}) if mode == "append" else {}) | samples)

    def chosen(self, data):
        name = data.draw(st.sampled_from([name for name, samples in self.model.items() if samples]))
        return name, data.draw(st.lists(st.sampled_from(list(self.model[name])), min_size=1))

    @has_data
    @rule(data=st.data(), old=st.sampled_from(CATEGORIES), new=st.sampled_from(["car", "other", None]))
    def relabel_or_delete_rows(self, data, old, new):
        name, keys = self.chosen(data)
        selection = self.store.select(dataset=name, video_id=keys, label=old)
        selection.relabel(new) if new else selection.delete()
        edited = {
            key: [
                (new if label == old else label, pixels)
                for label, pixels in self.model[name][key]
                if new or label != old
            ]
            for key in keys
        }
        self.change(name, self.model[name] | edited)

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
    def restore(self, data):
        version = data.draw(st.sampled_from(list(self.versions)))
        if version < self.oldest:
            with pytest.raises(StoreError, match="vacuumed"):
                self.store.restore(version)
        else:
            assert self.read(Store.open(self.store.path, version)) == self.listed(self.versions[version])
            self.store.restore(version)
            self.model = self.versions[version]

    @rule(codec=st.sampled_from([None, "bitpack_zstd", "edge_delta"]))
    def compact(self, codec):
        ids = self.store.select().to_arrow(["annotation_id"])
        self.store.compact(codec=codec)
        assert self.store.select().to_arrow(["annotation_id"]) == ids

    @rule(days=st.sampled_from([0, 7]))
    def vacuum(self, days):
        version = self.store.version
        if self.store.vacuum(retain=timedelta(days), dry_run=False).files:
            assert days == 0
            self.oldest = version

    def read(self, store):
        found = {dataset.name: [] for dataset in store.info().datasets}
        for frame in store.select().frames():
            found[frame.dataset].append(
                (frame.video_id, list(zip(frame.labels, map(bytes, frame.masks()), strict=True)))
            )
        return found

    def listed(self, model):
        return {name: list(samples.items()) for name, samples in model.items()}

    @invariant()
    def the_store_is_the_model(self):
        assert self.versions.setdefault(self.store.version, self.model) == self.model
        fresh = Store.open(self.store.path)
        assert self.read(fresh) == self.listed(self.model)
        report = fresh.validate(deep=True)
        assert (report.findings, report.warnings) == ((), ())


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=8, stateful_step_count=14)
