"""Random chains of what happens to a dataset, held to a model of plain lists after each step."""

from itertools import count

import numpy as np
import pytest

from arrowseg import Store
from tests.builders import effort
from tests.meaning.sources import SOURCES, label_map, tiles

EVERY_STATUS = ["unreviewed", "approved", "rejected"]


class Life:
    """`model` is {dataset: {video_id: {frame: rows}}}. Each step returns what it may do to the ids."""

    def __init__(self, folder, source, seed):
        self.folder, self.source, self.rng = folder, source, np.random.default_rng(seed)
        self.store, self.model, self.numbers = Store.create(folder / "store"), {}, count(1)
        self.classes = {name: id_ for id_, name in enumerate([*SOURCES[source], "other"], 1)}
        self.objects, self.gone = {}, set()

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def deliver(self, name, numbers, mode):
        folder = self.folder / f"source{next(self.numbers)}"
        self.model[name] = self.source(folder, numbers, self.rng)
        self.store.ingest(folder, name=name, mode=mode, workers=1)

    def some_rows(self):
        """A selection of one label in two samples, and a function that changes those rows in the model."""
        name = self.pick(self.model)
        samples = {key: self.model[name][key] for key in (self.pick(self.model[name]) for _ in range(2))}
        frames = [rows for sample in samples.values() for rows in sample.values()]
        label = self.pick([row.label for rows in frames for row in rows] or ["other"])

        def change(**fields):
            for rows in frames:
                rows[:] = [row._replace(**fields) if row.label == label else row for row in rows]

        return self.store.select("label = ?", params=[label], dataset=name, video_id=list(samples)), change

    def ingest(self):
        first = 10 * next(self.numbers)
        self.deliver(f"d{first}", [first, first + 1, first + 2], "create")
        return "adds"

    def replace(self):
        name = self.pick([name for name in self.model if name.startswith("d")])
        first = int(name[1:])
        self.deliver(name, [first, first + 1, first + 2], "replace")
        assert not self.ids(name).keys() & self.objects.keys()
        return "replaces"

    def review(self):
        (rows, change), status = self.some_rows(), self.pick(["rejected", "rejected", "approved"])
        rows.update(status=status)
        change(status=status)
        return "keeps"

    def relabel(self):
        (rows, change), label = self.some_rows(), self.pick(self.classes)
        rows.relabel(label)
        change(label=label)
        return "unites" if self.source is tiles else "keeps"

    def merge(self):
        name, sources = f"m{next(self.numbers)}", [name for name in self.model if name.startswith("d")][-2:]
        self.store.select(dataset=sources).copy_to(name)
        self.model[name] = {
            key: {frame: list(rows) for frame, rows in sample.items()}
            for source in sources
            for key, sample in self.model[source].items()
        }
        return "adds"

    def compact(self):
        self.store.compact(codec=self.pick([None, "edge_delta", "bitpack_zstd"]))
        return "keeps"

    def reopen(self):
        self.store = Store.open(self.store.path)
        return "keeps"

    def ids(self, dataset=None):
        masks = self.store.select(dataset=dataset, status=EVERY_STATUS).masks()
        return {m.annotation_id: ((m.dataset, m.video_id, m.frame), m.array) for m in masks}

    def check_ids(self, effect):
        old, new = self.objects, self.ids()
        assert not new.keys() & self.gone
        assert effect in ("adds", "replaces") or new.keys() <= old.keys()
        assert effect in ("unites", "replaces") or new.keys() >= old.keys()
        for id_ in old.keys() & new.keys():
            (place, pixels), (new_place, new_pixels) = old[id_], new[id_]
            assert place == new_place
            assert (new_pixels >= pixels if effect == "unites" else new_pixels == pixels).all()
        self.objects, self.gone = new, self.gone | (old.keys() - new.keys())

    def check_frames_and_scores(self, name):
        frames = {(key, n): rows for key, sample in self.model[name].items() for n, rows in sample.items()}
        kept = {key: [row for row in rows if row.status != "rejected"] for key, rows in frames.items()}
        known = {label for (label,) in self.store.sql("SELECT label FROM labels").fetchall()}
        classes = {label: id_ for label, id_ in self.classes.items() if label in known}
        found = {(f.video_id, f.frame): f for f in self.store.select(dataset=name).frames(classes=classes)}
        assert {key: set(f.labels) for key, f in found.items()} == {
            key: {row.label for row in rows} for key, rows in kept.items()
        }
        truth = np.array([label_map(rows, self.classes) for rows in kept.values()])
        assert np.array_equal([found[key].label_map(by="label_id") for key in kept], truth)
        if not truth.any():
            return

        # The rejected rows come back as predictions, which are false on background and ignored on void.
        guess = np.array([label_map(rows, self.classes) for rows in frames.values()])
        scored = truth > 0 if self.source is tiles else np.ones(truth.shape, bool)
        result = self.store.evaluate(
            self.store.select(dataset=name, status=EVERY_STATUS), name, "iou", workers=1
        )
        assert result.summary["accuracy"] == pytest.approx((truth == guess)[scored].mean())
        ious = {row["label"]: row["IoU"] for row in result.labels.to_pylist()}
        for label, id_ in self.classes.items():
            if union := ((truth == id_) | (guess == id_))[scored].sum():
                assert ious[label] == pytest.approx(((truth == id_) & (guess == id_)).sum() / union)


STEPS = (Life.ingest, Life.replace, Life.merge, Life.compact, Life.reopen, *(Life.review, Life.relabel) * 3)


@pytest.mark.parametrize("seed", range(effort(1, 25)))
@pytest.mark.parametrize("source", SOURCES)
def test_label_maps_negatives_scores_and_ids_stay_right(tmp_path, source, seed):
    life = Life(tmp_path, source, seed)
    for step in (Life.ingest, *life.rng.permutation(STEPS)):
        life.check_ids(step(life))
        for name in life.model:
            life.check_frames_and_scores(name)
    assert life.store.validate(deep=True).ok
