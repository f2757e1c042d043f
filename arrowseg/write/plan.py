"""`Store.write`: opening a `Writer`, and committing what it has collected."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.diagnostics.errors import UsageError, check_names, check_type
from arrowseg.formats.coverage import frame_list, with_frames
from arrowseg.io.volumes.addresses import Locator, PathLike
from arrowseg.io.volumes.location import Location
from arrowseg.masks.codecs import check_codec
from arrowseg.model.class_ids import fill_of, to_class_ids
from arrowseg.model.meaning import Meaning, Task, is_background_name, is_void_name
from arrowseg.model.records import Dataset, Sample
from arrowseg.model.values import to_label
from arrowseg.read.frame_rows import frames_by_sample
from arrowseg.read.like import like_dataset, like_samples, like_selections
from arrowseg.storage.additions import WRITE_MODES, Addition, commit_additions
from arrowseg.storage.labels import class_map_fill
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.sink import SampleSink
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction
from arrowseg.write.insertion import with_new_rows
from arrowseg.write.intake import Intake
from arrowseg.write.labels import WrittenLabels
from arrowseg.write.spool import SIZE_COLUMNS, Owner, WriteSpool, new_spool
from arrowseg.write.stored_samples import StoredSamples
from arrowseg.write.writer import Writer

# A dataset's `void_id` is never negative, so this stands in for a void that is.
_VOID_OF_NEGATIVES = 255


@dataclass(frozen=True)
class WriteRequest:
    """The arguments of `Store.write`."""

    name: str
    mode: str
    like: str | None
    codec: str
    images: PathLike | None
    partial: bool
    void: int | None
    classes: object


@contextmanager
def write(base: Snapshot, request: WriteRequest, on_commit: Callable[[Snapshot], None]) -> Iterator[Writer]:
    _check(request)
    folder = None if request.images is None else Locator(None).source(request.images)
    classes = None if request.classes is None else to_class_ids(request.classes)
    addition = Addition(base, _dataset(base, request, folder, classes), request.mode, WRITE_MODES)
    if request.like is not None:
        addition.sources += base.manifest.dataset(request.like).sources
    like = (
        [] if request.like is None else like_selections(base, request.like, addition, partial=request.partial)
    )
    parts = addition.existing.parts if addition.existing else ()
    whole = partial(PartSelection.everything, base.home, request.name)
    with Transaction(base, "write") as transaction, new_spool() as spool:
        for selected in like:
            _register(spool, Owner.LIKE, selected)
        stored = StoredSamples(
            parts, addition.existing_ids(), lambda part: _register(spool, Owner.DATASET, whole(part))
        )
        labels = WrittenLabels(addition, classes, cache(lambda: _blanks(base, request, addition, classes)))
        intake = Intake(addition, labels, spool, stored, is_partial=request.partial)
        try:
            yield Writer(intake, request.codec, folder)
        finally:
            intake.end()

        if request.mode == "update":
            for selected in _named(list(map(whole, parts)), spool):
                addition.rewritten[selected.part] = with_new_rows(transaction.staging, selected, spool)
        root_ids = [addition.roots.index(root) for root in addition.dataset.roots]
        has_videos = False
        with SampleSink(transaction.staging, request.name, addition.id_seed) as sink:
            for selected in _named(like, spool) if request.partial else like:
                for sample, labelled_frames in like_samples(selected, root_ids):
                    _drain(spool, replace(sample, labelled=False), labelled_frames, sink)
            for sample in spool.own_samples():
                has_videos |= _drain(spool, sample, [], sink) > 1
        addition.parts = sink.parts
        _settle_meaning(
            addition,
            is_like=request.like is not None,
            has_videos=has_videos,
            has_only_class_maps=intake.has_only_class_maps,
        )
        on_commit(commit_additions(transaction, [addition]))


def _register(spool: WriteSpool, owner: Owner, selected: PartSelection) -> None:
    frames = frames_by_sample(dataclasses.replace(selected, keeps_frames=True))
    spool.register(owner, selected.batches("samples", SIZE_COLUMNS), frames)


def _check(request: WriteRequest) -> None:
    check_codec(request.codec)
    check_type("void", request.void, Integral | None, "a whole number")
    if request.void is not None and not -(2**31) <= request.void < 2**32:
        raise UsageError(f"void is {request.void}. Give a pixel value that fits 32 bits.")
    if request.partial and request.like is None:
        raise UsageError("partial=True takes over some samples of another dataset. Name it with like=.")
    if request.mode == "update" and request.like is not None:
        raise UsageError("mode='update' adds rows to the dataset's own samples. Leave out like=.")


def _dataset(
    base: Snapshot, request: WriteRequest, images: Location | None, classes: Mapping[str, int] | None
) -> Dataset:
    dataset = Dataset(request.name, "arrowseg", meaning=Meaning(has_void=request.void is not None))
    if request.like is not None:
        model = base.dataset(request.like)
        dataset = like_dataset(replace(dataset, void_id=model.void_id), model)
        check_names("label", classes or (), base.class_names() if classes else ())
    elif classes and (request.mode == "replace" or not base.manifest.find(request.name)):
        # A new dataset takes them as its own ids, unless classes share one.
        is_distinct = len(set(classes.values())) == len(classes)
        labels = [
            to_label({"label": name, "label_id": id_ if is_distinct else None})
            for name, id_ in classes.items()
        ]
        meaning = replace(dataset.meaning, background=next(filter(is_background_name, classes), None))
        dataset = replace(dataset, void_id=fill_of(classes, meaning), labels=tuple(labels), meaning=meaning)
    if request.void is not None and request.void >= 0:
        dataset = replace(dataset, void_id=int(request.void))
    elif request.void is not None and request.like is None:
        dataset = replace(dataset, void_id=_VOID_OF_NEGATIVES)
    return dataset if images is None else replace(dataset, roots=(*dataset.roots, images.address))


def _blanks(
    base: Snapshot, request: WriteRequest, addition: Addition, classes: Mapping[str, int] | None
) -> set[int]:
    """The values of a class map that make no row: the write's `void`, and the fill of `Frame.label_map`."""
    given = set() if request.void is None else {int(request.void)}
    name = request.like or (addition.existing and addition.existing.name)
    if classes is not None:
        return given | {fill_of(classes, addition.meaning)}
    if not name:
        return given or {0}
    model = base.dataset(name)
    fill = class_map_fill(base.home, base.manifest.dataset(name), model)
    is_class = any(label.label_id == fill for label in model.labels)
    return given if given and is_class else given | {fill}


def _settle_meaning(
    addition: Addition, *, is_like: bool, has_videos: bool, has_only_class_maps: bool
) -> None:
    """What only the rows could show."""
    meaning = replace(addition.meaning, videos=addition.meaning.videos or has_videos)
    if has_only_class_maps and not addition.existing:
        voids = [own.label for own in addition.labels if is_void_name(own.label) and not own.is_thing]
        if not is_like:
            meaning = replace(meaning, stuff_by_default=True, void_labels=tuple(voids))
        meaning = replace(meaning, task=Task.SEMANTIC)
    addition.meaning = meaning


def _named(selections: Sequence[PartSelection], spool: WriteSpool) -> Iterator[PartSelection]:
    """Only the samples that the writer was given rows for, or an empty list of them."""
    named: pa.Array = spool.named()
    for selected in selections:
        flags = pc.is_in(selected.columns("samples", ["video_id"])[0], named).to_numpy()
        if flags.any():
            yield selected.narrowed(flags, selected.owners("annotations"))


def _drain(spool: WriteSpool, sample: Sample, like_frames: Sequence[int], sink: SampleSink) -> int:
    """Add a sample with the rows that wait for it. Returns how many of its frames the write has labelled."""
    written = spool.frames(sample.video_id)
    if written is None:
        sink.add(sample)
        return 0
    frames = written.named | written.with_rows
    # A sample that was added as not labelled stays so until it gets a row or a frame.
    sample = replace(sample, labelled=sample.labelled or bool(frames or like_frames))
    if sample.frame_count > 1:
        last, is_complete = sample.frame_count - 1, bool(written.named)
        labelled = (frames or like_frames) if like_frames else frames.union(frame_list(sample.extra).frames)
        extra = with_frames(sample.extra, labelled, written.with_rows, last, is_complete=is_complete)
        sample = replace(sample, extra=extra)
    sink.add(sample, spool.rows(sample.video_id))
    return len(frames)
