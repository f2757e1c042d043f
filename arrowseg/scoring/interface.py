"""What a metric is given, and what it gives. Each metric is a module with `KINDS`, `score` and `finish`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import own_voids
from arrowseg.model.records import Label

Numbers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
# What a metric keeps of some frames. The arrays of all frames are joined, in order, for `finish`.
Tally = dict[str, NDArray[Any]]

# Stands for no label, no row or no sample.
NONE = -1
# Stands for the class of a pixel that is not scored.
VOID = -2


class PixelClasses(NamedTuple):
    """What the masks of each label count as, for the metrics that give each pixel one class."""

    # For each label: the number of a class, VOID, or NONE for a background that is no class.
    counts_as: Numbers
    # The labels that the truth's `label=` leaves out. Their masks lie under all others.
    is_left_out: Flags
    # The class of the truth's background, and that of a pixel with no prediction. Each may be NONE.
    background: int
    unpredicted: int


@dataclass(frozen=True)
class ScoreSettings:
    metric: str
    shape: str
    uncovered: str
    # Whether the user gave `uncovered`, which then holds for samples that say otherwise too.
    is_uncovered_given: bool
    distance: float
    # The truth's labels, and then those that only the predictions have. A label's number is its place here.
    labels: Sequence[Label]
    # The truth's labels by their ids.
    truth_names: Mapping[int | None, str]
    is_stuff: Flags
    pixels: PixelClasses
    # Whether a pixel may have several classes, as in Satlas's bit fields.
    classes_overlap: bool
    # Whether a prediction's size is that of its box, as pycocotools decides from the first result.
    sizes_from_boxes: bool

    @cached_property
    def names(self) -> pa.Array:
        return pa.array([label.label for label in self.labels], pa.string())


@dataclass(frozen=True)
class ChunkRows:
    """The rows of the truth or of the predictions in some frames, frame by frame and then as stored."""

    rows: pa.RecordBatch
    # Each row's frame, as its place in the chunk, and the number of its label.
    frame: Numbers
    label: Numbers

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def ids(self) -> Numbers:
        return np.asarray(self.rows["annotation_id"])

    @cached_property
    def is_crowd(self) -> Flags:
        return np.asarray(self.rows["is_crowd"])

    @cached_property
    def is_box(self) -> Flags:
        return np.asarray(pc.equal(self.rows["kind"], "box"))

    @cached_property
    def areas(self) -> Numbers:
        return np.asarray(self.rows["area"])

    @cached_property
    def boxes(self) -> Floats:
        """(N, 4) corners, which are zeros for an empty mask."""
        return np.column_stack([self.rows[name].fill_null(0) for name in ("x0", "y0", "x1", "y1")]).astype(
            np.float64
        )


@dataclass(frozen=True)
class Chunk:
    """Frames whose masks can be decoded together."""

    truth: ChunkRows
    predicted: ChunkRows
    # For each frame: the number of its sample among all that are scored, its index, and its row of `samples`.
    samples: Numbers
    frames: Numbers
    sample_rows: pa.Table

    def has_void(self, settings: ScoreSettings) -> Flags:
        """For each frame, whether a pixel that no truth covers is void."""
        flags = np.full(len(self.frames), settings.uncovered == "void")
        if not settings.is_uncovered_given:
            for frame, has_void in own_voids(self.sample_rows["extra"]).items():
                flags[frame] = has_void
        return flags

    def role(self, side: ChunkRows) -> str:
        return "truth" if side is self.truth else "predictions"

    def example_ids(self, frames: Numbers) -> list[str]:
        return list(self.sample_rows["video_id"].take(np.unique(frames)[:5]).to_pylist())


@dataclass(frozen=True)
class Scores:
    summary: dict[str, float | None]
    # The summary as people know it from the benchmark.
    table: str
    labels: pa.Table
    samples: pa.Table
    # How bad each sample is.
    badness: NDArray[Any]
    confusion: pa.Table
    # Records of `matches.MATCH`.
    matches: NDArray[np.void]
    # For each label with truth, its precision at IoU 0.5 over recalls from 0 to 1.
    curves: Mapping[str, Floats] = field(default_factory=dict)


class Metric(Protocol):
    # The kinds of row that it scores.
    KINDS: tuple[str, ...]

    def score(self, chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally: ...

    def finish(self, tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores: ...
