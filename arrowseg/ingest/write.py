"""`Store.write`: opening a `Writer`, and committing what it has collected."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from numbers import Integral

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.ingest.insertion import with_new_rows
from arrowseg.ingest.like import like_dataset, like_samples, like_selections
from arrowseg.ingest.spool import SIZE_COLUMNS, Owner, WriteSpool, new_spool
from arrowseg.ingest.writer import Writer
from arrowseg.ingest.written_labels import WrittenLabels
from arrowseg.io.addresses import Locator, PathLike
from arrowseg.io.location import Location
from arrowseg.masks.codecs import check_codec
from arrowseg.model.records import Dataset, Sample
from arrowseg.storage.additions import WRITE_MODES, Addition, commit_additions
from arrowseg.storage.labels import class_map_void
from arrowseg.storage.selections import PartSelection, SelectedParts
from arrowseg.storage.sink import SampleSink
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction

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


@contextmanager
def write(base: Snapshot, request: WriteRequest, on_commit: Callable[[Snapshot], None]) -> Iterator[Writer]:
    _check(request)
    folder = None if request.images is None else Locator(None).source(request.images)
    addition = Addition(base, _dataset(base, request, folder), request.mode, WRITE_MODES)
    like = (
        [] if request.like is None else like_selections(base, request.like, addition, partial=request.partial)
    )
    stored = (
        SelectedParts.everything(base.backend, addition.existing) if addition.existing else SelectedParts([])
    )
    with Transaction(base, "write") as transaction, new_spool() as spool:
        spool.register(Owner.DATASET, stored.batches("samples", SIZE_COLUMNS))
        spool.register(Owner.LIKE, SelectedParts(like).batches("samples", SIZE_COLUMNS))
        labels = WrittenLabels(addition, lambda: _void(base, request, addition))
        writer = Writer(addition, labels, spool, request.codec, folder, is_partial=request.partial)
        try:
            yield writer
        finally:
            writer._end()
        if request.mode == "update":
            for selected in _named(stored.selections, spool):
                addition.rewritten[selected.part] = with_new_rows(transaction.staging, selected, spool.rows)
        root_ids = [addition.roots.index(root) for root in addition.dataset.roots]
        with SampleSink(transaction.staging, request.name) as sink:
            for selected in _named(like, spool) if request.partial else like:
                for sample in like_samples(selected, root_ids):
                    _drain(spool, replace(sample, labelled=True) if request.partial else sample, sink)
            for sample in spool.own_samples():
                _drain(spool, sample, sink)
        addition.parts = sink.parts
        on_commit(commit_additions(transaction, [addition]))


def _check(request: WriteRequest) -> None:
    check_codec(request.codec)
    check_type("void", request.void, Integral | None, "a whole number")
    if request.void is not None and not -(2**31) <= request.void < 2**32:
        raise UsageError(f"void is {request.void}. Give a pixel value that fits 32 bits.")
    if request.partial and request.like is None:
        raise UsageError("partial=True takes over some samples of another dataset. Name it with like=.")
    if request.mode == "update" and request.like is not None:
        raise UsageError("mode='update' adds rows to the dataset's own samples. Leave out like=.")


def _dataset(base: Snapshot, request: WriteRequest, images: Location | None) -> Dataset:
    dataset = Dataset(request.name, "arrowseg")
    if request.like is not None:
        model = base.dataset(request.like)
        dataset = like_dataset(replace(dataset, void_id=model.void_id), model)
    if request.void is not None and request.void >= 0:
        dataset = replace(dataset, void_id=int(request.void))
    elif request.void is not None and request.like is None:
        dataset = replace(dataset, void_id=_VOID_OF_NEGATIVES)
    return dataset if images is None else replace(dataset, roots=(*dataset.roots, images.address))


def _void(base: Snapshot, request: WriteRequest, addition: Addition) -> int:
    """The value in a class map that makes no row. By default, it is what `Frame.label_map` fills with."""
    if request.void is not None:
        return int(request.void)
    model = request.like or (addition.existing and addition.existing.name)
    return class_map_void(base.backend, base.manifest.dataset(model), base.dataset(model)) if model else 0


def _named(selections: Sequence[PartSelection], spool: WriteSpool) -> Iterator[PartSelection]:
    """Only the samples that the writer was given rows for, or an empty list of them."""
    named: pa.Array = spool.named()
    for selected in selections:
        flags = pc.is_in(selected.columns("samples", ["video_id"])[0], named).to_numpy()
        if flags.any():
            yield selected.narrowed(flags, selected.owners("annotations"))


def _drain(spool: WriteSpool, sample: Sample, sink: SampleSink) -> None:
    chunks = spool.rows(sample.video_id)
    if first := next(chunks, None):
        sink.add(replace(sample, labelled=True), chain([first], chunks))
    else:
        sink.add(sample)
