"""Writing each split as numbered files of `shard_size` frames, whatever their kind.

A file's frames follow from their places in the split, and so not from how the work was cut. A worker writes
the files whose frames are all its own. It spools the other frames, already encoded, and `finish` joins those.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from numbers import Integral
from typing import BinaryIO, ClassVar

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.legend import CLASSES
from arrowseg.formats.common.interface import ExportJob, FinishContext, FormatWriter, Rows, WriteContext
from arrowseg.formats.common.photos import photo
from arrowseg.formats.common.stills import stills
from arrowseg.formats.shards.numbering import Numbering, number_labels
from arrowseg.formats.shards.records import Record, frame_record
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.model.records import Sample

CARD = "README.md"
# How many frames a shard gave to each split. None stands for no split.
Written = list[tuple[str | None, int]]
AddRecord = Callable[[Record], None]

_SHARD_SIZE = 1000
_LENGTH_BYTES = 8
_JOINING_THREADS = 4


class ShardsWriter(FormatWriter[Written]):
    holds = frozenset({"mask", "box", "frames", "splits", "images", "track_id", "confidence", "is_crowd"})
    shard_size: int
    suffix: ClassVar[str]
    # The names that the format's loaders take for a split.
    split_name: ClassVar[re.Pattern[str]]

    def __init__(
        self, job: ExportJob, rows: Rows, notices: NoticeLog, *, shard_size: int = _SHARD_SIZE
    ) -> None:
        super().__init__(job, rows, notices)
        if isinstance(shard_size, bool) or not isinstance(shard_size, Integral) or shard_size < 1:
            raise UsageError(f"shard_size is {shard_size!r}. Give a whole number of frames, from 1.")
        self.shard_size = int(shard_size)
        self.numbering: Numbering = number_labels(job, rows, notices)
        self.folders: dict[str | None, str] = _split_folders(job.everything, self.split_name)

    @abstractmethod
    def open_file(self, stream: BinaryIO) -> AbstractContextManager[AddRecord]:
        """Start a file. The same records must always give the same bytes."""

    @abstractmethod
    def check_frame(self, shard: WriteContext, still: Sample) -> None:
        """Refuse or count what the format's loaders cannot take of a frame."""

    def describe(self, frames: Mapping[str, int], folder: OutputFolder) -> None:
        """Write the files beside the splits. `frames` counts those of each split's folder."""
        folder.write(CLASSES, msgspec.json.format(msgspec.json.encode(self.numbering.legend)) + b"\n")

    def write(self, shard: WriteContext) -> Written:
        with ExitStack() as stack:
            files = {split: stack.enter_context(ExitStack()) for split in shard.places}
            places = {split: iter(own) for split, own in shard.places.items()}
            adders: dict[str | None, AddRecord] = {}
            for splits, record in self._records(shard):
                for split in splits or [None]:
                    number, place = divmod(next(places[split]), self.shard_size)
                    first, own = number * self.shard_size, shard.places[split]
                    if first not in own or first + self.shard_size > own.stop:
                        shard.spool.add(self._name(split, number), _packed(record))
                        continue
                    if not place:
                        file = self._file(shard.folder, self._name(split, number))
                        adders[split] = files[split].enter_context(file)
                    adders[split](record)
                    if place == self.shard_size - 1:
                        files[split].close()
        return [(split, len(own)) for split, own in shard.places.items()]

    def finish(self, results: Sequence[Written], output: FinishContext) -> None:
        frames = Counter[str | None]()
        for written in results:
            frames.update(dict(written))

        def join(name: str) -> None:
            with self._file(output.folder, name) as add:
                for record in _unpacked(output.spooled.read(name)):
                    add(record)

        with ThreadPoolExecutor(_JOINING_THREADS) as threads:
            list(threads.map(join, output.spooled.sections()))
        for split, folder in self.folders.items():
            if split in frames and split not in (None, folder):
                message = "The format's loaders cannot use these names of splits, so they were changed."
                output.notices.add(Code.RENAMED, message, f"{split} to {folder}")
        self.describe({name: frames[s] for s, name in self.folders.items() if s in frames}, output.folder)

    def _name(self, split: str | None, number: int) -> str:
        return f"{self.folders[split]}/{number:06d}{self.suffix}"

    @contextmanager
    def _file(self, folder: OutputFolder, name: str) -> Iterator[AddRecord]:
        with folder.create(name) as stream, self.open_file(stream) as add:
            yield add

    def _records(self, shard: WriteContext) -> Iterator[tuple[Sequence[str | None], Record]]:
        job = self.job
        for sample, frames in shard.framed_samples():
            if job.images != "none":
                message = "The format has only labelled frames, so the images of other frames were left out."
                wanted = set(frames)
                others = sum(asset.frame not in wanted for asset in sample.assets)
                shard.notices.add(Code.EXTRA_IMAGES, message, sample.video_id, count=others)
            last = sample.frame_count - 1
            for frame, still in zip(frames, stills(sample, frames), strict=True):
                if job.images != "none" and photo(still) is None:
                    message = "These samples have frames with no photo, which were written without one."
                    shard.notices.add(Code.NO_IMAGE, message, sample.video_id)
                self.check_frame(shard, still)
                is_whole = frame == last and not (last and job.dataset.meaning.videos)
                yield sample.splits, frame_record(shard, job, self.numbering, still, frame, is_whole=is_whole)


def _split_folders(everything: Rows, allowed: re.Pattern[str]) -> dict[str | None, str]:
    """A name of its own for each of the dataset's splits, and for the samples that are in none."""
    batches = everything.batches("splits", ["split"])
    splits = sorted({split for batch in batches for split in batch[0].unique().to_pylist()})
    folders: dict[str | None, str] = {}
    # Some disks fold case.
    taken = {CLASSES.casefold(), CARD.casefold()}

    def take(split: str | None, stem: str) -> None:
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        folders[split] = next(name for name in names if name.casefold() not in taken)
        taken.add(folders[split].casefold())

    # Splits that can keep their names choose first.
    for split in sorted(splits, key=lambda split: not allowed.fullmatch(split)):
        plain = split if allowed.fullmatch(split) else re.sub(r"\W", "_", split)
        take(split, plain if allowed.fullmatch(plain) else f"{plain}_")
    take(None, "unsplit" if splits else "train")
    return folders


def _packed(record: Record) -> bytes:
    data = msgspec.msgpack.encode(record)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _unpacked(blocks: Iterable[bytes]) -> Iterator[Record]:
    for whole in blocks:
        block = memoryview(whole)
        while block:
            end = _LENGTH_BYTES + int.from_bytes(block[:_LENGTH_BYTES])
            yield msgspec.msgpack.decode(block[_LENGTH_BYTES:end], type=Record)
            block = block[end:]
