"""Writing a seamseg folder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import umsgpack
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.objects import mask_shapes
from arrowseg.formats.coco.output import spool_entries, write_document
from arrowseg.formats.common.interface import (
    ExportJob,
    FinishContext,
    FormatWriter,
    SelectedRows,
    WriteContext,
)
from arrowseg.formats.common.photos import photo_name, place_photo
from arrowseg.formats.common.spool import Spool
from arrowseg.formats.common.writing import check_listable, decode_masks, source_names, write_png
from arrowseg.formats.seamseg.metadata import FILE, NAME, VOID, from_json, write_meta
from arrowseg.masks.runs import Runs
from arrowseg.model.extras import unpack_extra
from arrowseg.model.records import Annotation, Label, Sample

_MAX_SEGMENTS = 2**16 - 1
# Each layer is a whole frame in memory and a file, so a number in `extra` must not ask for millions.
_MAX_KEPT_LAYER = 255


class SeamsegWriter(FormatWriter[int]):
    holds = frozenset({"mask", "splits", "images", "is_crowd"})
    extra_key = NAME

    def __init__(self, job: ExportJob, rows: SelectedRows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self.names = source_names(job.dataset.labels)
        void = [x for x in job.dataset.labels if x.label_id == VOID and self.names[x.label] == "void"]
        self.labels = _categories([x for x in job.dataset.labels if x not in void], job, rows, notices)
        self.numbers = {x.label: VOID for x in void} | {x.label: n for n, x in enumerate(self.labels)}
        self.things = {label.label for label in self.labels if label.is_thing is not False}

    def write(self, shard: WriteContext) -> int:
        count, first_row = 0, shard.first_row
        for sample in shard.samples():
            check_listable(sample.video_id, what="id")
            rows = _in_id_order(sample, shard.notices)
            runs = decode_masks(rows)
            for number, layer in enumerate(_layers(sample, rows, runs)):
                name = f"msk/{sample.video_id}.png" + (f".{number}" if number else "")
                write_png(shard.folder, name, layer)
            place_photo(shard, sample, f"img/{photo_name(sample)}")
            shard.spool.add(FILE, umsgpack.packb(self._entry(sample, rows)))
            if sample.splits:
                self._list(shard.spool, sample, rows, runs, first_row)
            count, first_row = count + 1, first_row + len(rows)
        return count

    def finish(self, results: Sequence[int], output: FinishContext) -> None:
        output.folder.make_folder("msk")
        self._write_metadata(sum(results), output)
        things = [
            {"id": self.numbers[x.label], "name": self.names[x.label]}
            for x in self.labels
            if x.label in self.things
        ]
        for split in output.spooled.splits("lst"):
            with output.folder.create(f"lst/{split}.txt") as stream:
                stream.writelines(output.spooled.read("lst", split=split))
            write_document(output, f"coco/{split}.json", {"categories": things}, split)

    def _entry(self, sample: Sample, rows: Sequence[Annotation]) -> dict[Any, Any]:
        kept = from_json(unpack_extra(NAME, sample.extra))
        columns = {
            "id": kept["id"] if str(kept.get("id", "")) == sample.video_id else sample.video_id,
            "size": [sample.height, sample.width],
            "cat": [_void_entry(kept.get("cat"), VOID), *(self.numbers[row.label] for row in rows)],
            "iscrowd": [_void_entry(kept.get("iscrowd"), 0), *(int(row.is_crowd) for row in rows)],
        }
        return columns | kept | columns

    def _list(
        self, spool: Spool, sample: Sample, rows: Sequence[Annotation], runs: Runs, first_row: int
    ) -> None:
        """Add a sample to its splits' lists, and its things to their COCO files, as seamseg's scripts do."""
        if "\n" in sample.video_id or "\r" in sample.video_id:
            raise DataError(
                f"The id {sample.video_id!r} has a line break, so lst/ cannot list it. Leave it out."
            )
        for split in sample.splits:
            spool.add("lst", f"{sample.video_id}\n".encode(), split=check_listable(split, what="split"))
        image = {
            "id": sample.video_id,
            "file_name": photo_name(sample),
            "width": sample.width,
            "height": sample.height,
        }
        things = [
            shape
            | {
                "id": number,
                "image_id": sample.video_id,
                "category_id": self.numbers[row.label],
                "iscrowd": int(row.is_crowd),
            }
            for number, (row, shape) in enumerate(zip(rows, mask_shapes(runs), strict=True), first_row + 1)
            if row.label in self.things and shape["area"]
        ]
        spool_entries(spool, "images", sample.splits, [image])
        spool_entries(spool, "annotations", sample.splits, things)

    def _write_metadata(self, count: int, output: FinishContext) -> None:
        kept = unpack_extra(NAME, self.job.dataset.extra)
        meta = write_meta(self.labels, kept["meta"] if type(kept.get("meta")) is dict else {})
        others = {key: value for key, value in from_json(kept).items() if key not in ("meta", "images")}
        # The images come last, so their list can be opened (0xdd, then its length) in place of an empty one.
        head = umsgpack.packb({"meta": meta, **others, "images": []})[:-1] + b"\xdd" + count.to_bytes(4)
        with output.folder.create(FILE) as stream:
            stream.write(head)
            stream.writelines(output.spooled.read(FILE))


def _categories(labels: list[Label], job: ExportJob, rows: SelectedRows, notices: NoticeLog) -> list[Label]:
    """The labels in seamseg's order: stuff, then things."""
    if len(labels) > VOID and job.filtered:
        used = {
            name
            for batch in rows.batches("annotations", ["label"])
            for name in batch["label"].unique().to_pylist()
        }
        unused = [label.label for label in labels if label.label not in used]
        message = f"seamseg holds {VOID} categories, so those with no selected row were left out."
        notices.add(Code.UNUSED_LABELS, message, *unused, count=len(unused))
        labels = [label for label in labels if label.label in used]
    if len(labels) > VOID:
        raise DataError(
            f"{job.dataset.name!r} has {len(labels):,} labels, but seamseg holds at most {VOID} categories. "
            "Select fewer with `label`, or export to another format."
        )
    labels = sorted(labels, key=lambda label: (label.is_thing is not False, label.label_id))
    moved = [f"{x.label}: {x.label_id} to {n}" for n, x in enumerate(labels) if x.label_id != n]
    message = "seamseg numbers its categories from 0, stuff first, so these labels have new ids."
    notices.add(Code.RENUMBERED_LABELS, message, *moved, count=len(moved))
    return labels


def _in_id_order(sample: Sample, notices: NoticeLog) -> Sequence[Annotation]:
    """The rows as segments 1 to N: by their own ids when those are 1 to N, else as they are stored."""
    rows = sample.annotations
    if len(rows) > _MAX_SEGMENTS:
        raise DataError(
            f"{sample.video_id!r} has {len(rows):,} masks, but seamseg holds at most {_MAX_SEGMENTS:,} "
            "segments in an image. Select fewer, or export to another format."
        )
    if {row.segment_id for row in rows} == set(range(1, len(rows) + 1)):
        return sorted(rows, key=lambda row: row.segment_id or 0)
    changed = sum(row.segment_id not in (None, number) for number, row in enumerate(rows, 1))
    message = "seamseg numbers an image's segments from 1 without gaps, so these have new ids."
    notices.add(Code.RENUMBERED_SEGMENTS, message, sample.video_id, count=changed)
    return rows


def _layers(sample: Sample, rows: Sequence[Annotation], runs: Runs) -> list[NDArray[np.uint16]]:
    """Each segment goes, whole, to the first layer with room for it, from the one that it came from."""
    size, firsts = (sample.height, sample.width), [_kept_layer(row) for row in rows]
    if not any(firsts):
        flat = runs.label_map(range(len(rows)), range(1, len(rows) + 1), *size, fill=0, dtype=np.uint16)
        if np.count_nonzero(flat) == runs.areas.sum():
            return [flat]
    layers = [np.zeros(size, np.uint16) for _ in range(max(firsts) + 1)]
    for index, (first, (x0, y0, x1, y1)) in enumerate(zip(firsts, runs.boxes.tolist(), strict=True)):
        crop = runs.crop(index)
        layer = next((x for x in layers[first:] if not x[y0:y1, x0:x1][crop].any()), None)
        if layer is None:
            layers.append(layer := np.zeros(size, np.uint16))
        layer[y0:y1, x0:x1][crop] = index + 1
    return layers


def _kept_layer(row: Annotation) -> int:
    layer = unpack_extra(NAME, row.extra).get("layer")
    return layer if type(layer) is int and 0 < layer <= _MAX_KEPT_LAYER else 0


def _void_entry(kept: Any, default: int) -> int:
    return kept[0] if type(kept) is list and kept and type(kept[0]) is int else default
