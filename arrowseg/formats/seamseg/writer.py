"""Writing a seamseg folder."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import umsgpack
from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.output import spool_entries, write_document
from arrowseg.formats.coco.shapes import mask_shapes
from arrowseg.formats.common import flattening
from arrowseg.formats.common.interface import ExportJob, FinishContext, FormatWriter, Rows, WriteContext
from arrowseg.formats.common.names import check_listable, source_names
from arrowseg.formats.common.photos import check_openable, is_on_grid, photo_name, place_photo
from arrowseg.formats.common.pngs import write_png
from arrowseg.formats.common.spool import Spool
from arrowseg.formats.seamseg.metadata import FILE, NAME, VOID, from_json, write_meta
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import unpack_extra
from arrowseg.model.records import Label, Sample

_MAX_SEGMENTS = 2**16 - 1
# Each layer is a whole frame in memory and a file, so a number in `extra` must not ask for millions.
_MAX_KEPT_LAYER = 255
_LAYERS_MESSAGE = (
    "These images have several layers, which seamseg's instance model takes and its panoptic model does not. "
    "For one layer, export with flatten=True (--flatten)."
)


class SeamsegWriter(FormatWriter[int]):
    holds = frozenset({"mask", "splits", "images", "is_crowd"})
    extra_key = NAME

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, flatten: bool = False) -> None:
        super().__init__(job, rows, notices)
        self.flatten = flatten
        self.names = source_names(job.dataset.labels)
        stuff = job.dataset.stuff()
        labels = [replace(label, is_thing=label.label not in stuff) for label in job.dataset.labels]
        voids = {*job.dataset.meaning.void_labels}
        voids |= {own.label for own in labels if (own.label_id, self.names[own.label]) == (VOID, "void")}
        self.labels = _categories([label for label in labels if label.label not in voids], job, rows, notices)
        self.numbers = dict.fromkeys(voids, VOID)
        self.numbers |= {label.label: number for number, label in enumerate(self.labels)}
        self.things = {label.label for label in self.labels if label.is_thing}

    def write(self, shard: WriteContext) -> int:
        count = 0
        for sample in shard.samples():
            check_listable(sample.video_id, what="id")
            rows = _in_id_order(sample, shard.notices)
            runs, ids = rows.runs(), range(1, len(rows) + 1)
            if self.flatten:
                layers = [
                    flattening.flatten(sample, rows, ids, shard.notices, fill=0, dtype=np.uint16, runs=runs)
                ]
                runs = LabelMap.from_array(layers[0]).split(ids)
            else:
                layers = _layers(sample, rows, runs)
            shard.notices.add(Code.LAYERS, _LAYERS_MESSAGE, sample.video_id, count=len(layers) > 1)
            for number, layer in enumerate(layers):
                name = f"msk/{sample.video_id}.png" + (f".{number}" if number else "")
                write_png(shard.folder, name, layer)
            _place_photo(shard, sample)
            shard.spool.add(FILE, umsgpack.packb(self._entry(sample, rows)))
            if sample.splits:
                self._list(shard.spool, sample, rows, runs, shard.first_row)
            count += 1
        return count

    def finish(self, results: Sequence[int], output: FinishContext) -> None:
        output.folder.make_folder("msk")
        self._write_metadata(sum(results), output)
        things = [
            {"id": self.numbers[x.label], "name": self.names[x.label]}
            for x in self.labels
            if x.label in self.things
        ]
        output.write_lists("lst")
        for split in output.spooled.splits("lst"):
            write_document(output, f"coco/{split}.json", {"categories": things}, split)

    def _entry(self, sample: Sample, rows: Annotations) -> dict[Any, Any]:
        kept = from_json(unpack_extra(NAME, sample.extra))
        columns = {
            "id": kept["id"] if str(kept.get("id", "")) == sample.video_id else sample.video_id,
            "size": [sample.height, sample.width],
            "cat": [_void_entry(kept.get("cat"), VOID), *map(self.numbers.get, rows.label)],
            "iscrowd": [_void_entry(kept.get("iscrowd"), 0), *map(int, rows.is_crowd)],
        }
        return columns | kept | columns

    def _list(self, spool: Spool, sample: Sample, rows: Annotations, runs: Runs, first_row: int) -> None:
        """Add a sample to its splits' lists, and its things to their COCO files, as seamseg's scripts do."""
        if "\n" in sample.video_id or "\r" in sample.video_id:
            raise DataError(
                f"The id {sample.video_id!r} has a line break, so lst/ cannot list it. Leave it out."
            )
        for split in sample.splits:
            spool.add("lst", f"{sample.video_id}\n".encode(), split=check_listable(split, what="split"))
        image = {
            "id": sample.video_id,
            "file_name": _photo_name(sample),
            "width": sample.width,
            "height": sample.height,
        }
        columns = zip(itertools.count(first_row + 1), rows.label, rows.is_crowd, mask_shapes(runs))
        things = [
            shape
            | {
                "id": number,
                "image_id": sample.video_id,
                "category_id": self.numbers[label],
                "iscrowd": int(crowd),
            }
            for number, label, crowd, shape in columns
            if label in self.things and shape["area"]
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


def _photo_name(sample: Sample) -> str:
    """seamseg looks for `<id>.png` and `<id>.jpg`, and for nothing else."""
    is_jpeg = photo_name(sample).lower().endswith((".jpg", ".jpeg"))
    return sample.video_id + (".jpg" if is_jpeg else ".png")


def _place_photo(shard: WriteContext, sample: Sample) -> None:
    check_openable(shard, sample, most_bits=8)
    keeps_kind = photo_name(sample).lower().endswith((".jpg", ".jpeg", ".png"))
    place_photo(
        shard, sample, f"img/{_photo_name(sample)}", is_fit=lambda *seen: keeps_kind and is_on_grid(*seen)
    )


def _categories(labels: list[Label], job: ExportJob, rows: Rows, notices: NoticeLog) -> list[Label]:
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
    labels = sorted(labels, key=lambda label: (label.is_thing, label.label_id))
    moved = [f"{x.label}: {x.label_id} to {n}" for n, x in enumerate(labels) if x.label_id != n]
    message = "seamseg numbers its categories from 0, stuff first, so these labels have new ids."
    notices.add(Code.RENUMBERED_LABELS, message, *moved, count=len(moved))
    return labels


def _in_id_order(sample: Sample, notices: NoticeLog) -> Annotations:
    """The rows as segments 1 to N: by their own ids when those are 1 to N, else as they are stored."""
    rows = sample.annotations
    if len(rows) > _MAX_SEGMENTS:
        raise DataError(
            f"{sample.video_id!r} has {len(rows):,} masks, but seamseg holds at most {_MAX_SEGMENTS:,} "
            "segments in an image. Select fewer, or export to another format."
        )
    if set(rows.segment_id) == set(range(1, len(rows) + 1)):
        return rows.take(np.argsort(np.array(rows.segment_id)).tolist())
    changed = sum(own not in (None, number) for number, own in enumerate(rows.segment_id, 1))
    message = "seamseg numbers an image's segments from 1 without gaps, so these have new ids."
    notices.add(Code.RENUMBERED, message, sample.video_id, count=changed)
    return rows


def _layers(sample: Sample, rows: Annotations, runs: Runs) -> list[NDArray[np.uint16]]:
    """Each segment goes, whole, to the first layer with room for it, from the one that it came from."""
    size, firsts = (sample.height, sample.width), list(map(_kept_layer, rows.extra))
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


def _kept_layer(extra: str | None) -> int:
    layer = unpack_extra(NAME, extra).get("layer")
    return layer if type(layer) is int and 0 < layer <= _MAX_KEPT_LAYER else 0


def _void_entry(kept: Any, default: int) -> int:
    return kept[0] if type(kept) is list and kept and type(kept[0]) is int else default
