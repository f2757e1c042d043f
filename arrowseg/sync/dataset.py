"""The sync of one dataset that exists: what must be read, and what becomes of its parts and its records."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from arrowseg.diagnostics.errors import UsageError
from arrowseg.diagnostics.reports import Conflict
from arrowseg.formats.catalog import READINGS
from arrowseg.ingest.plan import Ingestion, Target
from arrowseg.model.records import Asset, Dataset, Label, Sample
from arrowseg.storage import deliveries
from arrowseg.storage.additions import video_ids
from arrowseg.storage.deliveries import (
    DISPUTES,
    Dispute,
    RecordWriter,
    Remembered,
    part_key,
    whole_samples,
)
from arrowseg.storage.files import read_batches
from arrowseg.storage.labels import following_source, numbered, with_labels
from arrowseg.storage.manifest import DatasetEntry, Part
from arrowseg.storage.marks import Marked, Record, count_edits, label_sum, marked_samples
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.sink import SampleSink
from arrowseg.sync.conflicts import ABOUT_MISSING, Cause, about_sample, as_conflict, open_disputes
from arrowseg.sync.merge import Merged, Rules, is_as_delivered, merge
from arrowseg.sync.names import Translation, synced_labels
from arrowseg.sync.parts import Replacements, differing_tables, without_samples
from arrowseg.sync.seen import keep_stamps, latest_stamps

# In place of the number of a stored part: samples that the user has deleted, and those that are new.
_DELETED, _NEW = -1, -2


class DatasetSync:
    """Make it before the ingestion reads, since it leaves the target only the samples that must be read."""

    def __init__(self, job: Ingestion, target: Target, entry: DatasetEntry) -> None:
        self.changed: set[str] = set()
        self.missing: list[str] = []
        self.pruned: set[str] = set()
        self._job, self._target, self._entry = job, target, entry
        self._staging, self._home = job.transaction.staging, job.transaction.home
        self._remembered = Remembered(self._home, entry)
        self._delivery = self._remembered.delivery
        self._parts: list[Part | None] = list(entry.parts)
        # Parts of samples that the user had deleted, and the source has won back.
        self._revived: list[Part] = []
        self._new_records = RecordWriter(self._staging)
        self._disputes = open_disputes(self._remembered)
        self._were_open = self._all_disputes()
        if job.request.prefer == "store":
            self._disputes = {}
        self._stamps = latest_stamps(self._home, entry)
        self._listed = {item.video_id for item in target.plan.items}
        self._choose_samples()

    def finish(self) -> DatasetEntry | None:
        """Once the samples are read: the dataset after the sync, or None if that is as it was."""
        addition, base = self._target.addition, self._job.transaction.base
        stored, before = base.dataset(self._entry.name), deliveries.delivered_dataset(self._home, self._entry)
        source_labels = following_source(before.labels, addition.labels)
        after = replace(stored, labels=synced_labels(stored, before, source_labels))
        source = replace(before, labels=_with_ids(source_labels, after))
        rules = Rules(
            self._job.request.prefer, set(map(label_sum, after.stuff())), stored.meaning.videos, after.labels
        )
        fresh = self._translated(addition.parts, Translation(source, after, self._delivery.renamed))
        with self._new_records:
            addition.parts = [new for part in fresh if (new := self._take_in(part, rules))]
            self._prune()
        return self._entry_after(stored, after, source, is_source_changed=source != before)

    def keep_stamps(self) -> None:
        """For a dataset that stays as it was."""
        if (stamps := self._job.stamps(self._target)).items() - self._stamps.items():
            keep_stamps(self._home, self._entry, stamps)

    def conflicts(self) -> list[Conflict]:
        return [as_conflict(self._entry.name, own) for own in self._all_disputes()]

    def _all_disputes(self) -> list[Dispute]:
        return [own for video_id in sorted(self._disputes) for own in self._disputes[video_id]]

    def _choose_samples(self) -> None:
        target, request, remembered = self._target, self._job.request, self._remembered
        old, new = self._stamps, self._job.stamps(target)

        def must_read(key: str) -> bool:
            disputes = self._disputes.get(key, ())
            if any(request.prefer == "source" or own.cause in ABOUT_MISSING for own in disputes):
                return True
            return (
                key not in new
                or old.get(key) != new[key]
                or not (key in remembered.stored or key in remembered.recorded)
            )

        last = (len(self._parts), 0)
        wanted = [item for item in target.items if must_read(item.video_id)]
        target.items = sorted(wanted, key=lambda item: remembered.stored.get(item.video_id, last))
        absent = [
            key for key in remembered.stored if key not in self._listed and not remembered.is_users_own(key)
        ]
        self.missing = absent
        if request.like is not None:
            self._choose_samples_of_like(request.like, absent)

    def _choose_samples_of_like(self, like: str, absent: Sequence[str]) -> None:
        """A sample of `like` that the source lacks is a negative or unlabelled, so pruning empties it."""
        target, remembered = self._target, self._remembered
        parts = self._job.transaction.base.manifest.dataset(like).parts
        unlisted = set(video_ids(self._home, parts).to_pylist()) - self._listed
        labelled = {
            row["video_id"]
            for file in self._entry.files("samples")
            for batch in read_batches(self._home, file, ["video_id", "labelled"])
            for row in batch.filter(batch["labelled"]).to_pylist()
        }
        if target.plan.lists_only_positives:
            self.missing = [key for key in absent if key not in unlisted]
        else:
            self.missing = [key for key in absent if key not in unlisted or key in labelled]
        kept = () if self._job.request.prune else self.missing
        target.wanted = unlisted.difference(kept) | {item.video_id for item in target.items}
        self._listed |= unlisted.intersection(remembered.stored)

    def _translated(self, parts: Sequence[Part], translation: Translation) -> Sequence[Part]:
        if not translation.is_needed:
            return parts
        with self._sink() as sink:
            for part in parts:
                for sample in self._whole(part).records():
                    sink.add(translation.of(sample))
        return sink.parts

    def _sink(self) -> SampleSink:
        return SampleSink(self._staging, self._entry.name, self._target.addition.id_seed)

    def _whole(self, part: Part) -> PartSelection:
        return PartSelection.everything(self._home, self._entry.name, part)

    def _take_in(self, fresh: Part, rules: Rules) -> Part | None:
        """Merge the samples that the dataset knows, and return the part without them."""
        ids = self._whole(fresh).columns("samples", ["video_id"])[0].to_pylist()
        skipped, known = self._job.skipped_ids(self._target), []
        for number, rows in self._runs(ids):
            if number != _NEW:
                known += [ids[row] for row in rows]
                # With like=, a sample that was skipped comes as one that is not labelled.
                if sound := [row for row in rows if ids[row] not in skipped]:
                    theirs = marked_samples(whole_samples(self._home, self._entry.name, fresh, sound))
                    keys = [ids[row] for row in sound]
                    if number == _DELETED:
                        self._merge_deleted(keys, theirs, rules)
                    else:
                        self._merge_stored(number, keys, theirs, rules)
        return without_samples(self._staging, self._whole(fresh), known) if known else fresh

    def _runs(self, ids: Sequence[str]) -> Iterator[tuple[int, list[int]]]:
        """Positions of samples that lie in one stored part in the same order, with that part's number."""
        runs: dict[int, list[int]] = {}
        for position, key in enumerate(ids):
            number, row = self._place(key)
            if number in runs and row < self._place(ids[runs[number][-1]])[1]:
                yield number, runs.pop(number)
            runs.setdefault(number, []).append(position)
        yield from runs.items()

    def _place(self, key: str) -> tuple[int, int]:
        remembered = self._remembered
        return remembered.stored.get(key) or (_DELETED if key in remembered.recorded else _NEW, 0)

    def _merge_stored(self, number: int, keys: Sequence[str], fresh: Iterable[Marked], rules: Rules) -> None:
        part, is_unedited = self._parts[number], self._remembered.is_unedited[number]
        assert part is not None
        records = {} if is_unedited else self._remembered.records(keys)
        selected = whole_samples(self._home, self._entry.name, part, (self._place(key)[1] for key in keys))
        replacements = Replacements(self._entry.name)
        for key, mine, theirs in zip(keys, marked_samples(selected), fresh, strict=True):
            base = mine.record if is_unedited else records.get(key)
            if base is None and self._remembered.is_users_own(key):
                base = Record(key, b"", [], labelled=False, frame_count=mine.record.frame_count, extra=0)
            if mine.sample.assets and not theirs.sample.assets:
                self._check_images_were_sought(mine.sample)
            theirs = theirs._replace(sample=self._with_stored_images(mine.sample, theirs.sample))
            if self._is_unchanged(base, mine, theirs):
                continue
            merged = merge(base, mine, theirs, self._disputes.get(key, []), rules)
            self._note(merged, None if is_unedited else records.get(key), is_recorded=not is_unedited)
            assert merged.sample is not None
            if tables := differing_tables(mine.sample, merged.sample):
                replacements.add(merged.sample, tables)
                if tables != ["assets"] or _images(mine.sample) != _images(merged.sample):
                    self.changed.add(key)
        self._parts[number] = replacements.applied(self._staging, self._whole(part))

    def _is_unchanged(self, base: Record | None, mine: Marked, theirs: Marked) -> bool:
        if base is None or mine.sample.video_id in self._disputes or not is_as_delivered(base, theirs.record):
            return False
        own = mine.sample
        return own == replace(
            theirs.sample,
            labelled=own.labelled,
            extra=own.extra,
            splits=own.splits,
            annotations=own.annotations,
        )

    def _check_images_were_sought(self, mine: Sample) -> None:
        """A source with no images at all says nothing of a folder that this sync was not told of."""
        target, root = self._target, self._entry.roots[mine.assets[0].root_id]
        takes_images = any(own.name == "images" for own in READINGS[target.source.format].options)
        is_told = self._job.request.options.get("images") is not None or root in target.addition.dataset.roots
        if takes_images and not is_told and not any(part.assets for part in target.addition.parts):
            raise UsageError(
                f"This sync would leave the sample {mine.video_id!r} of {self._entry.name!r} without its "
                f"images, which are from {root}. Give images= (--images) or like= (--like) as you did at "
                "first. To drop them, give an empty folder as images=."
            )

    def _with_stored_images(self, mine: Sample, theirs: Sample) -> Sample:
        """An embedded image stays as it is, unless the source has other bytes for it, or `embed` says no."""
        embedded = {asset.path: asset for asset in mine.assets if asset.data is not None}
        if not embedded or self._target.embed is False:
            return theirs
        assets = [
            replace(new, root_id=old.root_id, data=old.data)
            if (old := embedded.get(new.path)) and new.data in (None, old.data)
            else new
            for new in theirs.assets
        ]
        return replace(theirs, assets=assets)

    def _merge_deleted(self, keys: Sequence[str], fresh: Iterable[Marked], rules: Rules) -> None:
        records = self._remembered.records(keys)
        with self._sink() as sink:
            for key, theirs in zip(keys, fresh, strict=True):
                merged = merge(records[key], None, theirs, self._disputes.get(key, []), rules)
                self._note(merged, records[key], is_recorded=True)
                if merged.sample:
                    sink.add(merged.sample)
                    self.changed.add(key)
        self._revived += sink.parts

    def _note(self, merged: Merged, before: Record | None, *, is_recorded: bool) -> None:
        key = merged.record.video_id
        self._disputes[key] = merged.disputes
        if merged.is_changed:
            self.changed.add(key)
        if is_recorded and merged.record != before:
            self._new_records.add(merged.record)

    def _prune(self) -> None:
        request, skipped = self._job.request, self._job.skipped_ids(self._target)
        self.missing = [key for key in self.missing if key not in skipped]
        for key in self._disputes.keys() - self._listed - self._remembered.stored.keys():
            del self._disputes[key]  # Both sides have now removed the sample.
        gone = [key for key in self.missing if key not in self._listed]
        disputed = {
            key for key in gone if any(own.cause in ABOUT_MISSING for own in self._disputes.get(key, ()))
        }
        if request.prefer == "source":
            self.pruned |= disputed
        for base, stored in self._remembered.compared(set(gone) - disputed if request.prune else ()):
            key = stored.sample.video_id
            if base and base.is_withdrawn:
                continue
            if request.prefer == "source" or (
                base and not count_edits(base, stored) and not self._disputes.get(key)
            ):
                self.pruned.add(key)
                continue
            self._new_records.add(replace(base or stored.record, is_withdrawn=True))
            cause = Cause.MISSING_SAMPLE if base else Cause.UNKNOWN_SAMPLE
            self._disputes[key] = (
                [] if request.prefer else [*self._disputes.get(key, ()), about_sample(stored, cause)]
            )
        for number, keys in groupby(sorted(self.pruned, key=self._place), lambda key: self._place(key)[0]):
            part = self._parts[number]
            assert part is not None
            self._parts[number] = without_samples(self._staging, self._whole(part), list(keys))
        self._disputes = {key: own for key, own in self._disputes.items() if key not in self.pruned}

    def _entry_after(
        self, stored: Dataset, after: Dataset, source: Dataset, *, is_source_changed: bool
    ) -> DatasetEntry | None:
        entry, addition, staging = self._entry, self._target.addition, self._staging
        extra = addition.dataset.extra if addition.dataset.format == entry.format else entry.extra
        parts, disputes = (*filter(None, self._parts), *self._revived), self._all_disputes()
        is_same = (parts, extra, after, disputes) == (entry.parts, entry.extra, stored, self._were_open)
        if is_same and not (addition.parts or self._new_records.video_ids or is_source_changed):
            return None
        kept = (
            part for part, is_kept in zip(self._parts, self._remembered.is_unedited, strict=True) if is_kept
        )
        delivery = replace(
            self._delivery,
            unedited=tuple(map(part_key, filter(None, kept))),
            records=(
                *self._remembered.records_without(staging, [*self._new_records.video_ids, *self.pruned]),
                *self._new_records.files,
            ),
            stamps=(),
            conflicts=deliveries.write_batches(staging, DISPUTES, deliveries.as_batches(DISPUTES, disputes)),
        )
        entry = with_labels(staging, replace(entry, parts=parts, extra=extra), after.labels, stored.meaning)
        if source == after:
            delivery = replace(delivery, labels=(), meaning=None)
        elif is_source_changed or delivery.meaning is None:
            delivery = deliveries.with_delivered_labels(staging, delivery, source)
        addition.labels = []
        self._job.remember(self._target)
        return addition.onto(self._job.transaction, replace(entry, delivery=delivery))


def _images(sample: Sample) -> list[Asset]:
    """Wherever their root is."""
    return [replace(asset, root_id=0) for asset in sample.assets]


def _with_ids(labels: Sequence[Label], stored: Dataset) -> tuple[Label, ...]:
    """A label that the source does not number has the dataset's id, unless the source uses that."""
    taken = {label.label_id for label in labels}
    ids = {label.label: label.label_id for label in stored.labels if label.label_id not in taken}
    own = [
        replace(label, label_id=ids.get(label.label)) if label.label_id is None else label for label in labels
    ]
    return numbered(own, stored.void_id)
