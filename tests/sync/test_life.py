"""Random chains of deliveries, edits and upkeep, held to a model of plain dicts after each sync."""

from datetime import timedelta
from itertools import count, product

import numpy as np
import pytest

from arrowseg import Store, masks
from tests.builders import effort
from tests.sync.sources import CELLS, Photos, Shape, Stored, Tiles, Videos, stored_rows, tables


class Life:
    """`objects` is the source now, `delivered` what it last gave, and `rows` what the store must have."""

    def __init__(self, folder, kind, seed):
        self.folder, self.kind, self.rng = folder / "source", kind, np.random.default_rng(seed)
        self.store, self.numbers = Store.create(folder / "store"), count(1)
        self.samples, self.objects, self.delivered, self.rows = [], {}, {}, {}
        self.stored_samples, self.deleted_samples = set(), set()
        self.conflicts, self.withdrawn, self.names = set(), set(), {}
        self.ids, self.used_ids, self.last = {}, set(), {}
        for _ in range(4):
            self.add_sample()
        self.kind.write(self.folder, self.samples, self.objects)
        self.store.ingest(self.folder, name="d", workers=1)
        self.follow(None)
        self.check_rows()

    def pick(self, choices):
        return sorted(choices)[self.rng.integers(len(choices))]

    def shape(self, cell):
        label = self.pick(self.kind.labels) if self.kind is Photos else self.kind.labels[cell]
        return Shape(label, *map(int, self.rng.integers(6, 8, 2)))

    def row_of(self, key, shape):
        return shape and Stored(self.names.get(shape.label, shape.label), shape.pixels(key[2]).tobytes())

    def add_sample(self):
        self.samples.append(name := self.kind.name(next(self.numbers)))
        for frame, cell in product(self.kind.frames, CELLS):
            if cell == 0 or self.rng.random() < 0.7:
                self.objects[name, frame, cell] = self.shape(cell)

    def change_objects(self):
        for _ in range(4):
            key = (self.pick(self.samples), self.pick(self.kind.frames), self.pick(CELLS))
            self.objects[key] = self.shape(key[2])
            if key[2] and self.rng.random() < 0.4:
                del self.objects[key]

    def edit(self, change):
        """`change` gets a selection of one row and that row, and returns what it has become."""
        for _ in range(2):
            key = self.pick(self.rows)
            before = self.rows.pop(key)
            if after := change(self.store.select(annotation_id=[self.ids[key]]), key, before):
                self.rows[key] = after
            if after != before:
                self.conflicts.discard(key)

    def review(self):
        def change(selection, key, row):
            selection.update(status="approved")
            return row._replace(status="approved")

        self.edit(change)

    def redraw(self):
        def change(selection, key, row):
            pixels = Shape("", 7, 7).pixels(key[2]) ^ Shape("", 1, 1).pixels(key[2])
            self.store.update({"annotation_id": [self.ids[key]], "mask": [masks.encode(pixels)]})
            return row._replace(pixels=pixels.tobytes())

        self.edit(change)

    def delete(self):
        self.edit(lambda selection, key, row: selection.delete() and None)

    def delete_sample(self):
        name = self.pick(self.stored_samples)
        self.store.select(video_id=name).delete()
        self.stored_samples.remove(name)
        self.deleted_samples.add(name)
        self.rows = {key: row for key, row in self.rows.items() if key[0] != name}
        self.conflicts = {key for key in self.conflicts if key[0] != name}

    def rename(self):
        first, new = self.pick(self.kind.labels), f"class{next(self.numbers)}"
        old, self.names[first] = self.names.get(first, first), new
        self.store.select().relabel({old: new})
        self.rows = {
            key: row._replace(label=new) if row.label == old else row for key, row in self.rows.items()
        }

    def compact(self):
        self.store.compact(codec=["edge_delta", "bitpack_zstd", None][self.rng.integers(3)])

    def vacuum(self):
        self.store.vacuum(retain=timedelta(0))
        self.store = Store.open(self.store.path)

    def restore(self):
        version = self.store.version
        self.store.drop("d")
        self.store.restore(version)

    def relocate(self):
        old, self.folder = self.folder, self.folder.with_name(f"source{next(self.numbers)}")
        self.store.relocate(old, old.rename(self.folder))

    def follow(self, prefer):
        """The design's table."""
        for key in self.delivered.keys() | self.objects.keys():
            old, new = (self.row_of(key, own.get(key)) for own in (self.delivered, self.objects))
            own = self.rows.get(key)
            if key[0] in self.deleted_samples:
                self.conflicts |= {(key[0],)} if new and new != old else set()
            elif key in self.withdrawn and own and new:
                # It is back, and is measured against what it was before it went.
                self.conflicts.discard(key)
                last = self.row_of(key, self.last[key])
                self.conflicts |= {key} if _disagree(last, own, new) else set()
            elif old == new:
                continue
            elif own == old and key not in self.conflicts:
                self.rows[key] = new
                self.ids.pop(key, None) if not (old and new) else None
            elif (own is None and new is None) or (own and new and own[:2] == new[:2]):
                self.conflicts.discard(key)
            elif not (own and new) or _disagree(old, own, new):
                self.conflicts.add(key)
            if old and not new and self.rows.get(key):
                self.withdrawn.add(key)
                self.last[key] = self.delivered[key]
        for key in self.conflicts if prefer == "source" else ():
            if len(key) == 1:
                self.deleted_samples.remove(key[0])
                self.rows |= {
                    at: self.row_of(at, shape) for at, shape in self.objects.items() if at[0] == key[0]
                }
            else:
                self.rows[key] = self.row_of(key, self.objects.get(key))
        self.rows = {key: row for key, row in self.rows.items() if row}
        self.withdrawn = {key for key in self.withdrawn if key in self.rows and key not in self.objects}
        self.ids = {key: id_ for key, id_ in self.ids.items() if key in self.rows or key in self.objects}
        self.conflicts = set() if prefer else self.conflicts
        self.delivered, self.stored_samples = dict(self.objects), set(self.samples) - self.deleted_samples

    def sync(self):
        prefer = [None, None, None, "store", "source"][self.rng.integers(5)]
        self.kind.write(self.folder, self.samples, self.objects, self.rng)
        new_samples = set(self.samples) - self.stored_samples - self.deleted_samples
        report = self.store.ingest(self.folder, name="d", mode="sync", prefer=prefer, workers=1)
        self.follow(prefer)
        self.check_rows()
        assert (report.added, report.missing) == (len(new_samples), 0)
        found = [(own.video_id, own.annotation_id) for own in report.conflicts]
        assert set(found) == {(key[0], self.ids.get(key)) for key in self.conflicts}
        again = self.store.ingest(self.folder, name="d", mode="sync", workers=1)
        assert (again.version, again.changed, again.conflicts) == (report.version, 0, report.conflicts)

    def check_rows(self):
        rows, ids = stored_rows(self.store)
        assert rows == self.rows
        for key, id_ in ids.items():
            assert id_ == self.ids[key] if key in self.ids else id_ not in self.used_ids
        self.ids |= ids
        self.used_ids.update(ids.values())
        frames = {(frame.video_id, frame.frame) for frame in self.store.select().frames()}
        assert frames == set(product(self.stored_samples, self.kind.frames))


def _disagree(old, own, new):
    """Whether the source changed the label or the pixels to other ones than the user has."""
    return any(before != after != mine for before, mine, after in zip(old[:2], own, new, strict=False))


SOURCE = (Life.add_sample, *[Life.change_objects] * 5)
UPKEEP = (Life.compact, Life.compact, Life.vacuum, Life.restore, Life.relocate)
EDITS = (Life.review, Life.review, Life.redraw, Life.delete, Life.delete_sample, Life.rename)


def live(life, steps):
    for step in (*life.rng.permutation([*steps, *[Life.sync] * 5]), Life.sync):
        step(life)
    assert life.store.validate(deep=True).ok


@pytest.mark.parametrize("seed", range(effort(1, 25)))
@pytest.mark.parametrize("kind", [Photos, Videos, Tiles])
def test_no_edit_is_lost_and_objects_keep_their_ids(tmp_path, small_files, kind, seed):
    live(Life(tmp_path, kind, seed), (*SOURCE, *UPKEEP, *EDITS))


@pytest.mark.parametrize("seed", range(effort(1, 10)))
@pytest.mark.parametrize("kind", [Photos, Videos, Tiles])
def test_without_edits_the_result_is_that_of_a_fresh_ingest(tmp_path, small_files, kind, seed):
    life = Life(tmp_path, kind, seed)
    live(life, (*SOURCE, *UPKEEP))
    life.store.ingest(life.folder, name="fresh", workers=1)
    assert tables(life.store) == tables(life.store, "fresh")
