"""`Store.write`: a dataset from Python values."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing, contextmanager
from itertools import chain, count
from typing import Any

import msgspec

from arrowseg.diagnostics.errors import DataError, StoreError, UsageError, check_type
from arrowseg.diagnostics.limits import MAX_WRITTEN_BLOB_BYTES
from arrowseg.diagnostics.notices import warn
from arrowseg.ingest.like import like_dataset, like_samples, like_selections
from arrowseg.ingest.values import to_annotation, to_label, to_record
from arrowseg.io.addresses import Locator
from arrowseg.io.location import Location
from arrowseg.masks.codecs import check_codec
from arrowseg.model.annotations import Annotation, Annotations
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Dataset, Label, Sample
from arrowseg.model.rules import check_sample
from arrowseg.query.filters import as_names
from arrowseg.storage.additions import Addition, commit_additions
from arrowseg.storage.labels import merge_labels
from arrowseg.storage.sink import SampleSink
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction

_CHUNK_ROWS = 256
_CHUNK_BYTES = 8 << 20

_encode = msgspec.msgpack.Encoder().encode
_decode_sample = msgspec.msgpack.Decoder(Sample).decode
_decode_rows = msgspec.msgpack.Decoder(list[Annotation]).decode


class Writer:
    """Collects one dataset's labels, samples and annotations. A call that raises has added nothing."""

    def __init__(
        self, addition: Addition, spool: sqlite3.Connection, codec: str, images: Location | None
    ) -> None:
        self._addition = addition
        self._spool: sqlite3.Connection | None = spool
        self._codec = codec
        self._images = images
        self._warned: set[str] = set()
        self._existing_labels = addition.existing_labels()
        self._names = {label.label for label in addition.labels}

    def add_labels(self, labels: Iterable[str | Mapping[str, Any]]) -> None:
        """Register labels: names, or dicts of `label` and any of `label_id`, `is_thing`, `color`,
        `original_id` and `extra`."""
        self._open_spool()
        check_type("labels", labels, Iterable, "a list of names or of dicts")
        new = [to_label(label) for label in ([labels] if isinstance(labels, str | Mapping) else labels)]
        name = self._addition.dataset.name
        merged = merge_labels(name, self._addition.labels, new)
        merge_labels(name, self._existing_labels, merged)
        self._addition.labels = merged
        self._names.update(label.label for label in new)

    def add_sample(
        self,
        video_id: str,
        *,
        width: int,
        height: int,
        frame_count: int = 1,
        splits: str | Sequence[str] = (),
        labelled: bool = True,
        image: str | os.PathLike[str] | None = None,
        bounds: Sequence[float] | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a photo or a video.

        `image` is the picture of its last frame, relative to the write's `images` folder. `bounds` is
        (west, south, east, north) in degrees, for a frame that is in Web Mercator.
        """
        check_type("bounds", bounds, Sized | None, "(west, south, east, north)")
        check_type("image", image, str | os.PathLike | None, "a path")
        if bounds is not None and len(bounds) != 4:
            raise UsageError(f"bounds is {bounds!r}. Give (west, south, east, north).")
        values = {"video_id": _one_id(video_id), "width": width, "height": height, "frame_count": frame_count}
        values |= {"splits": as_names("splits", splits), "labelled": labelled, "extra": extra}
        values |= dict(
            zip(("west", "south", "east", "north"), () if bounds is None else bounds, strict=False)
        )
        sample = to_record(Sample, values, f"The sample {video_id!r}")
        check_sample(sample)
        if image is not None:
            if self._images is None:
                raise UsageError(
                    "image= is relative to a folder of images. Name it with store.write(images=...)."
                )
            path = check_relative(os.fspath(image), what="image")
            if not (self._images / path).is_file():
                self._warn_once(
                    "image", f"{self._images / path} does not exist. Its path is kept, as are any others."
                )
            root_id = self._addition.roots.index(self._images.address)
            asset = Asset(path, frame=sample.frame_count - 1, root_id=root_id)
            sample = msgspec.structs.replace(sample, assets=[asset])
        try:
            self._open_spool().execute(
                "INSERT INTO samples VALUES (?, 'ours', ?)", (sample.video_id, _encode(sample))
            )
        except sqlite3.IntegrityError:
            raise DataError(
                f"The dataset {self._addition.dataset.name!r} already has the sample {sample.video_id!r}. "
                "Give it another id."
            ) from None

    def add_annotations(self, annotations: Iterable[Mapping[str, Any]], video_id: str) -> None:
        """Add rows to a sample of this write. A row is a dict of columns, with `box` for the four corners.

        `mask` is a boolean array, a COCO RLE dict or a blob; for `kind="raster"`, a uint8 or uint16 array.
        """
        check_type("annotations", annotations, Iterable, "a list of dicts")
        spool = self._open_spool()
        video_id = _one_id(video_id)
        query = "SELECT record FROM samples WHERE video_id = ? AND owner != 'existing'"
        if (found := spool.execute(query, (video_id,)).fetchone()) is None:
            raise UsageError(
                f"This write has no sample {video_id!r}. Add it with add_sample, "
                "or take over another dataset's samples with like=."
            )
        sample = _decode_sample(found[0])
        rows = (
            self._row(given, sample, f"Annotation {number} for the sample {video_id!r}")
            for number, given in zip(
                count(), [annotations] if isinstance(annotations, Mapping) else annotations
            )
        )
        used: dict[str, None] = {}
        with spool:
            spool.execute("BEGIN")
            for chunk in _chunks(rows):
                spool.execute("INSERT INTO chunks VALUES (?, ?)", (video_id, _encode(chunk)))
                used |= dict.fromkeys(row.label for row in chunk)
        self._addition.labels += [Label(name) for name in used if name not in self._names]
        self._names.update(used)

    def _row(self, given: Mapping[str, Any], sample: Sample, what: str) -> Annotation:
        row = to_annotation(given, sample, self._codec, what)
        if len(row.mask or "") + len(row.extra or "") > MAX_WRITTEN_BLOB_BYTES:
            raise DataError(
                f"{what} is past the limit of {MAX_WRITTEN_BLOB_BYTES:,} bytes. Cut it into tiles."
            )
        if given.get("annotation_id") is not None:
            message = (
                "A row's annotation_id is not kept, as each new row gets its own. Put yours in segment_id."
            )
            self._warn_once("annotation_id", message)
        return row

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)

    def _open_spool(self) -> sqlite3.Connection:
        if self._spool is None:
            raise UsageError("This write has ended. Start another with `with store.write(...)`.")
        return self._spool


@contextmanager
def write(
    base: Snapshot,
    on_commit: Callable[[Snapshot], None],
    name: str,
    *,
    mode: str,
    like: str | None,
    codec: str,
    images: str | os.PathLike[str] | None,
) -> Iterator[Writer]:
    check_codec(codec)
    dataset = Dataset(name, "arrowseg")
    if like is not None:
        model = base.dataset(like)
        dataset = like_dataset(Dataset(name, "arrowseg", void_id=model.void_id), model)
    folder = None if images is None else Locator(None).source(images)
    if folder is not None:
        dataset = msgspec.structs.replace(dataset, roots=(*dataset.roots, folder.address))
    addition = Addition(base, dataset, mode)
    root_ids = [addition.roots.index(root) for root in dataset.roots]
    selections = [] if like is None else like_selections(base, like, addition)

    def taken_over() -> Iterator[Sample]:
        return chain.from_iterable(like_samples(selected, root_ids) for selected in selections)

    with Transaction(base, "write") as transaction, _new_spool() as spool:
        with spool:
            spool.execute("BEGIN")
            existing = (key for chunk in addition.existing_ids().chunks for key in chunk.to_pylist())
            spool.executemany("INSERT INTO samples VALUES (?, 'existing', NULL)", zip(existing))
            sizes = (Sample(s.video_id, s.width, s.height, s.frame_count) for s in taken_over())
            spool.executemany(
                "INSERT INTO samples VALUES (?, 'like', ?)", ((s.video_id, _encode(s)) for s in sizes)
            )
        writer = Writer(addition, spool, codec, folder)
        try:
            yield writer
        finally:
            writer._spool = None
        ours = spool.execute("SELECT record FROM samples WHERE owner = 'ours' ORDER BY rowid")
        with SampleSink(transaction.staging, name) as sink:
            for sample in chain(taken_over(), (_decode_sample(record) for (record,) in ours)):
                _drain(spool, sample, sink)
        addition.parts = sink.parts
        on_commit(commit_additions(transaction, [addition]))


@contextmanager
def _new_spool() -> Iterator[sqlite3.Connection]:
    """A temporary database on disk. Rows arrive in any order, and must leave it sample by sample."""
    with closing(sqlite3.connect("", isolation_level=None, check_same_thread=False)) as spool:
        try:
            spool.executescript(
                "PRAGMA journal_mode = MEMORY;"
                "CREATE TABLE samples (video_id TEXT UNIQUE, owner TEXT, record BLOB);"
                "CREATE TABLE chunks (video_id TEXT, records BLOB);"
                "CREATE INDEX by_sample ON chunks (video_id);"
            )
            yield spool
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            raise StoreError(
                f"Cannot hold this write's rows in a temporary file: {error}. Nothing was committed. "
                "Free some space, or set TMPDIR to a larger disk."
            ) from error


def _chunks(rows: Iterable[Annotation]) -> Iterator[list[Annotation]]:
    chunk: list[Annotation] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += len(row.mask or "") + len(row.extra or "")
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _drain(spool: sqlite3.Connection, sample: Sample, sink: SampleSink) -> None:
    found = spool.execute("SELECT records FROM chunks WHERE video_id = ? ORDER BY rowid", (sample.video_id,))
    if first := found.fetchone():
        chunks = (Annotations.of_rows(_decode_rows(records)) for (records,) in chain([first], found))
        sink.add(msgspec.structs.replace(sample, labelled=True), chunks)
    else:
        sink.add(sample)


def _one_id(video_id: Any) -> str:
    return as_names("video_id", [video_id])[0]
