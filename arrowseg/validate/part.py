"""One shard of a validation: the rows of one part."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.blame import results_or_errors
from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import Notice, NoticeLog
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.volumes.location import Location
from arrowseg.masks.codecs import headers
from arrowseg.masks.spans import decodable_spans
from arrowseg.model import batches, rules
from arrowseg.model.annotations import Annotation, Box
from arrowseg.model.names import check_relative
from arrowseg.model.placements import image_files
from arrowseg.model.records import Asset, Sample
from arrowseg.storage.manifest import File, Part
from arrowseg.validate.files import FileChecker
from arrowseg.validate.findings import find


@dataclass(frozen=True)
class PartCheck:
    home: Location
    dataset: str
    roots: tuple[str, ...]
    # None if the labels table cannot be read, which is reported once and not for every row.
    labels: frozenset[str] | None
    part: Part
    deep: bool


@dataclass(frozen=True)
class PartFindings:
    findings: tuple[Notice, ...]
    warnings: tuple[Notice, ...]
    unreadable: set[File]


def check_part(task: PartCheck) -> PartFindings:
    checker = _PartChecker(task)
    checker.check_samples()
    checker.check_splits()
    checker.check_assets()
    checker.check_annotations()
    return PartFindings(checker.notices.collected(), checker.warnings.collected(), checker.files.unreadable)


class _PartChecker:
    def __init__(self, task: PartCheck) -> None:
        self.task = task
        self.notices = NoticeLog()
        self.warnings = NoticeLog()
        self.files = FileChecker(task.home, task.dataset, self.notices, deep=task.deep)
        self.roots = ImageRoots(task.roots)
        self.root_is_there: dict[int, bool] = {}
        self.samples: dict[str, tuple[int, Sample]] = {}

    def check_samples(self) -> None:
        for batch in self.files.batches("samples", self.task.part.samples):
            for sample in batches.sample_records(batch):
                self.samples.setdefault(sample.video_id, (len(self.samples), sample))
                if code := rules.sample_fault(sample):
                    self._find(code, sample.video_id)

    def check_splits(self) -> None:
        seen = set()
        for sample, split in self._rows("splits", lambda batch: batch["split"].to_pylist()):
            if not split or (sample.video_id, split) in seen:
                self._find("duplicate_split" if split else "missing_value", sample.video_id)
            seen.add((sample.video_id, split))

    def check_assets(self) -> None:
        asset: Asset
        for sample, asset in self._rows("assets", batches.asset_records):
            try:
                image_files(check_relative(asset.path))
            except DataError:
                self._find("bad_path", sample.video_id)
                continue
            if not 0 <= asset.frame < sample.frame_count:
                self._find("bad_frame_range", sample.video_id)
            if not 0 <= asset.root_id < len(self.task.roots):
                self._find("unknown_root", sample.video_id)
            elif asset.data is None:
                self._check_image(asset)

    def _check_image(self, asset: Asset) -> None:
        # The quick check looks only for the root, since a stat for each image can take hours.
        if asset.root_id not in self.root_is_there:
            self.root_is_there[asset.root_id] = self._has_root(asset.root_id)
        message = "Referenced images are not there. If they have moved, mend the store with relocate."
        root = self.task.roots[asset.root_id]
        if not self.root_is_there[asset.root_id]:
            self.warnings.add(Code.MISSING_IMAGE, message, f"{root}/{asset.path}" if self.task.deep else root)
        elif self.task.deep and not (file := self.roots.file(asset)).is_file():
            self.warnings.add(Code.MISSING_IMAGE, message, file)

    def _has_root(self, root_id: int) -> bool:
        try:
            return self.roots.root(root_id).is_folder()
        except DataError:  # The archive that held it is damaged.
            return False

    def check_annotations(self) -> None:
        part, labels = self.task.part, self.task.labels
        counts: Counter[str] = Counter()
        highest = 0
        row: Annotation
        for sample, (row, header, measured) in self._rows("annotations", self._with_blob_facts):
            counts[sample.video_id] += 1
            highest = max(highest, row.segment_id or 0)
            code = rules.row_fault(row, sample) or _stored_fault(row, sample, header, measured)
            for fault in (
                code,
                labels is not None and row.label not in labels and "unknown_label",
                not sample.labelled and "rows_on_unlabelled",
            ):
                if fault:
                    self._find(fault, f"{sample.video_id} annotation {row.annotation_id}")
        if highest > part.max_segment_id or max(counts.values(), default=0) > part.max_sample_rows:
            find(self.notices, "wrong_bounds", part.samples.path)

    def _rows(self, table: str, convert: Any) -> Iterator[tuple[Sample, Any]]:
        """A table's rows with their samples. Those without one, or out of order, are findings."""
        last = 0
        for batch in self.files.batches(table, self.task.part.file(table)):
            for video_id, row in zip(batch["video_id"].to_pylist(), convert(batch), strict=True):
                if video_id in self.samples:
                    position, sample = self.samples[video_id]
                    if position < last:
                        self._find("out_of_order", video_id)
                    last = position
                    yield sample, row
                elif self.task.part.samples not in self.files.unreadable:
                    self._find("unknown_sample", video_id)

    def _with_blob_facts(self, batch: pa.RecordBatch) -> Iterator[tuple[Annotation, Any, Any]]:
        rows = list(batches.annotation_columns(batch).rows())
        blobs = {number: row.mask for number, row in enumerate(rows) if row.mask is not None}
        found = dict(zip(blobs, _each(lambda some: headers(some).each(), list(blobs.values())), strict=True))
        measured: dict[int, Any] = {}
        sound = [number for number, header in found.items() if header] if self.task.deep else []
        for span in decodable_spans(np.array([found[number].crop_pixels for number in sound])):
            results = _each(rules.measure, [blobs[number] for number in sound[span]])
            for number, result in zip(sound[span], results, strict=True):
                measured[number] = result
                found[number] = found[number] if result else None
        return ((row, found.get(number), measured.get(number)) for number, row in enumerate(rows))

    def _find(self, code: str, what: str) -> None:
        find(self.notices, code, f"{self.task.dataset}/{what}")


def _each(function: Any, blobs: Sequence[bytes]) -> list[Any]:
    """`function` of the blobs as a batch, with None for each blob that it refuses."""
    return [None if isinstance(found, DataError) else found for found in results_or_errors(function, blobs)]


def _stored_fault(row: Annotation, sample: Sample, header: Any, measured: Any) -> str | None:
    """A row against what it was worked out from: its corners, its blob's header, or its pixels."""
    if row.mask is None:
        if row.mask_codec is not None:
            return "bad_codec"
        return None if row.area == rules.box_area(row.box) else "wrong_area"
    if header is None:
        return "bad_blob"
    if row.mask_codec is None:
        return "bad_codec"
    if code := rules.header_fault(row, sample, header):
        return code
    if row.box != _as_stored(header.crop_box):
        return "wrong_box"
    if measured and row.box != _as_stored(measured[0]):
        return "wrong_box"
    possible = row.area is not None and 0 <= row.area <= header.crop_pixels
    return None if possible and (not measured or row.area == measured[1]) else "wrong_area"


def _as_stored(box: Box | None) -> Box | None:
    """float32 holds whole numbers exactly only up to 2^24."""
    if box is None or max(box) <= 2**24:
        return box
    x0, y0, x1, y1 = np.array(box, np.float32).tolist()
    return x0, y0, x1, y1
