"""What a format provides: a reader that plans and reads samples, a writer that takes them, or both.

A format knows no store. Ingest and export cut its work into shards, which may run in other processes
and may run twice, so whatever reaches a shard must pickle, and a shard may only write to its own folders.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import pyarrow as pa
from msgspec import Struct

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.spool import Spool, Spooled
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.io.volumes.location import Location
from arrowseg.model.meaning import Meaning
from arrowseg.model.records import Asset, Dataset, Label, Sample
from arrowseg.model.tables import KINDS
from arrowseg.parallel.shards import SAMPLE_WORK

Payload = TypeVar("Payload")
Result = TypeVar("Result")

# Every name that `FormatWriter.holds` can have.
EVERYTHING = frozenset(
    {*KINDS, "rejected", "unlabelled", "frames", "splits", "georeference", "images", "extra"}
    | {"track_id", "view_id", "origin", "author", "confidence", "status", "is_crowd"}
)


# The label of the masks that a writer with `paints_left_out` gets for the classes that `label=` left out.
LEFT_OUT = ""


class Rows(Protocol):
    """Some rows of the store, in stored order."""

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows of `samples`, `annotations`, `splits` or `assets`, exactly as stored."""


@dataclass(frozen=True)
class Source:
    """What the user asked to ingest. `path` is a file or a folder that exists."""

    path: Location
    notices: NoticeLog
    # The dataset that `like=` names, and its rows.
    like: Dataset | None
    like_rows: Rows
    # Given a plan's name, the dataset that it is appended to or is like. Its labels keep their ids, and its
    # `void_id` is the value that makes no row.
    follows: Callable[[str], Dataset | None]
    # In a sync that names no dataset, those that were read from this source in this format.
    delivered: Sequence[str] = ()
    # Whether `on_error` lets a reader leave out, and count, a bad record that belongs to no one sample.
    skips: bool = False

    def labels_in_use(self, name: str) -> Sequence[Label]:
        return dataset.labels if (dataset := self.follows(name)) else ()


class Item(Struct, Generic[Payload], frozen=True):
    """A sample still to be read. `payload` is the reader's own; `pixels` roughly measures the work."""

    video_id: str
    payload: Payload
    pixels: int = 512 * 512

    @property
    def work(self) -> int:
        return self.pixels + SAMPLE_WORK


class Hints(tuple[str, ...]):
    """Files that a `read` looks into only to settle a doubt. Which they are is no part of any stamp."""


class Stamped(ABC):
    """A part of a `read` that holds more than its rows depend on, such as what it took from its dataset."""

    @abstractmethod
    def for_stamp(self) -> object:
        """All that they do depend on, so that a sync reads as the ingest before it did."""


Prepare = Callable[[Sequence[Item[Payload]], str], Sequence[Item[Payload]]]


@dataclass
class ReadContext:
    """What a reader is given in a shard."""

    codec: str
    notices: NoticeLog = field(default_factory=NoticeLog)
    # With `like=`, the sample being read as that dataset has it. Only the reader's annotations are used.
    like: Sample | None = None
    # Add the labels that only show up in the files. A row's label that nobody declares is registered bare.
    labels: dict[str, Label] = field(default_factory=dict)
    # For a plan that has a `review`, add the values that its maps have.
    values: set[int] = field(default_factory=set)
    # The reader's own, for what one sample of the shard can pass on to the next.
    memory: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DatasetPlan(Generic[Payload]):
    """One dataset of a source.

    `read` raises DataError, naming the file, for a sample that cannot be read. Ingest itself refuses
    repeated and unsafe ids, holds rows to `arrowseg.model.rules`, warns of images that are missing, embeds
    images, and writes `tool` into every row that has none.
    """

    name: str
    items: Sequence[Item[Payload]]
    read: Callable[[Item[Payload], ReadContext], Sample]
    # What made the rows, which is usually the format's name.
    tool: str | None
    # The folder that the paths of the samples' images are relative to.
    root: Location
    labels: Sequence[Label] = ()
    # The value of an unlabelled pixel. With None it is that of the dataset that `like=` names, or else 0.
    void_id: int | None = None
    extra: str | None = None
    # With `like=`, only a task is taken from here, and the rest from that dataset.
    meaning: Meaning = field(default_factory=Meaning)
    # Set by a source that only borrows the samples of `like=`. Its whole meaning then holds, and not what
    # those samples say of their void or of the classes that were looked for.
    speaks_for_itself: bool = False
    # With `like=`, whether a sample that the source does not mention is a negative, or else not labelled.
    lists_only_positives: bool = False
    # Set by a source that holds a dataset of a store. It keeps its format and roots, and its rows' ids too
    # unless it is given another name.
    original: Dataset | None = None
    # For work that is quicker on many samples at once. Given some items and the codec, it returns the items
    # that `read` gets in their place. It leaves every fault to `read`.
    prepare: Prepare[Payload] | None = None
    # Whether the reader has itself held its rows to the rules, by column, so that ingest need not again.
    checks_rows: bool = False
    # For a source whose meaning shows only in all of its files together. It gets the `values` that were read,
    # and whether those are of every file.
    review: "Callable[[Set[int], bool], Review] | None" = None
    # What the report says of how the source was understood.
    notes: Sequence[str] = ()
    # Every file that `read` opens or names for an item. A folder stands for all that is below it. Without
    # this, a sync reads each sample to see whether it has changed.
    inputs: Callable[[Item[Payload]], Iterable[Location | None]] | None = None


class Review(NamedTuple):
    plan: DatasetPlan[Any]
    # Whether it would give other rows than the plan before it.
    reads_otherwise: bool


class WriteContext(Rows, Protocol):
    """A run of the selected samples, and where to write them."""

    @property
    def index(self) -> int:
        """Unique in the whole export."""

    @property
    def first_row(self) -> int:
        """From this on, numbers are free for the rows of the sample that was last given.

        They do not depend on how the work was cut.
        """

    @property
    def places(self) -> Mapping[str | None, range]:
        """For a writer with a `shard_size`: its frames' places among those of each split, or of no split."""

    @property
    def folder(self) -> OutputFolder:
        """Files written here move to the same place in the output. No name may come twice."""

    @property
    def spool(self) -> Spool:
        """Takes the shard's pieces of the files that span shards, for `FormatWriter.finish` to join."""

    @property
    def notices(self) -> NoticeLog: ...

    def samples(self) -> Iterator[Sample]:
        """The samples, reduced to the kinds and frames that the writer holds. The rest is counted."""

    def framed_samples(self) -> Iterator[tuple[Sample, list[int]]]:
        """For a writer that holds "frames": those samples, each with the frames that `frames()` gives."""

    def image_bytes(self, asset: Asset) -> bytes | None:
        """An image to put inside another file. None if it is missing, which is counted, or not exported."""

    def image_file(self, asset: Asset) -> Location | None:
        """An image to look into, or None if it is missing or images are not exported.

        Reach images only through the shard, which notes their state for an export that is resumed.
        """

    def place_image(self, asset: Asset, name: str) -> bool:
        """Copy or link an image to `name` in `folder`, as the user chose. False if there is no file there."""


@dataclass(frozen=True)
class ExportJob:
    """The export of one dataset."""

    dataset: Dataset
    # Its labels, less those that `label=` leaves out.
    labels: Sequence[Label]
    # Set when the user named one file with one of the writer's `file_suffixes`. Write just that, so named.
    file: str | None
    # Whether a row filter applies, so that a sample may have rows that are not exported.
    filtered: bool
    # "copy", "link" or "none". `WriteContext.place_image` obeys it, so few writers need to look.
    images: str
    # All the rows of the dataset, selected or not, for what must not depend on the filter.
    everything: Rows
    # The value of a pixel with no mask in the label maps that `frames()` gives.
    fill: int
    # Whether the user asked that what nobody labelled be taken for a negative.
    unlabelled: bool
    # Whether the shard's samples are chips. The rows that a writer is made with are still the whole ones.
    has_chips: bool = False


@dataclass(frozen=True)
class FinishContext:
    """Where the files that span shards go, and what the shards spooled for them."""

    folder: OutputFolder
    spooled: Spooled
    notices: NoticeLog

    def write_lists(self, folder: str) -> None:
        """Join the lines that were spooled under a folder's name into its `<split>.txt` files."""
        for split in self.spooled.splits(folder):
            with self.folder.create(f"{folder}/{split}.txt") as stream:
                stream.writelines(self.spooled.read(folder, split=split))


class FormatWriter(ABC, Generic[Result]):
    """Writes one dataset. It is made and finished by the caller, and pickled to each shard.

    A subclass takes its options as keyword-only arguments of `__init__`, and may look at `rows` there.
    """

    # Which of EVERYTHING the format can hold; export counts whatever else the selection has. Without
    # "frames", each labelled frame of a video becomes a sample named `<video_id>_<frame>`.
    holds: ClassVar[frozenset[str]]
    # The key of `extra` that the writer writes back, when it does not hold the whole column.
    extra_key: ClassVar[str | None] = None
    # Whether several datasets go into one folder. Otherwise each gets a subfolder of its name.
    shares_folder: ClassVar[bool] = False
    file_suffixes: ClassVar[tuple[str, ...]] = ()
    # Whether it joins the samples into one map. There, one that a filter leaves with no row is no gap.
    joins_samples: ClassVar[bool] = False
    # False if it keeps only shapes, which chips would just break up.
    has_frames: ClassVar[bool] = True
    # Whether its samples also get masks labelled LEFT_OUT, where it would take those pixels for void.
    paints_left_out: ClassVar[bool] = False
    # Whether it decodes no mask, and is so quick that small shards would cost more than a stop would lose.
    copies_rows: ClassVar[bool] = False
    # How many frames each of its files has, if that is set. Export then cuts its work where files end.
    shard_size: int | None = None

    @classmethod
    def variant(cls, suffix: str, options: Mapping[str, Any]) -> "type[FormatWriter[Any]]":
        """The writer that does the job, for an output with this suffix in lower case."""
        return cls

    @classmethod
    def check(cls, rows: Rows) -> None:
        """Refuse, before any work, a selection that the format cannot take. `rows` spans its datasets."""

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        self.job = job

    def holds_for_job(self) -> frozenset[str]:
        """`holds`, with whatever else it can keep in this export."""
        return self.holds

    @abstractmethod
    def write(self, shard: WriteContext) -> Result:
        """Write a shard's files, and return a small description of them."""

    @abstractmethod
    def finish(self, results: Sequence[Result], output: FinishContext) -> None:
        """Write the files that span shards. `results` is in stored order, and may be empty."""


def kinds_of(rows: Rows) -> set[str]:
    return {kind for batch in rows.batches("annotations", ["kind"]) for kind in batch[0].unique().to_pylist()}
