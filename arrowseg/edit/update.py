"""Giving selected rows new values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit, with_changes
from arrowseg.formats.kept_shapes import without_shape
from arrowseg.masks.codecs import DEFAULT_CODEC, MASK_CODECS, headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import BOX_COLUMNS, Span, annotations_batch, with_column
from arrowseg.model.records import Sample
from arrowseg.model.values import to_annotation
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.files import Staging, write_file
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import Flags, PartSelection, RowSet

COLUMNS = ("status", "is_crowd", "confidence", "track_id", "origin", "author", "mask", "box", "extra")
_NEVER_NULL = ("status", "is_crowd", "origin", "mask", "box")
# All that follows from a mask or a box.
_SHAPE = ("kind", "mask", "mask_codec", "area", *BOX_COLUMNS)


def update(engine: Engine, filter_: Filter, given: Mapping[str, Any]) -> Edit:
    _check_columns(given)
    selections = [selected for selected in select_parts(engine, filter_) if selected.annotations.count]
    values = _stored_values(given, selections)
    changed = [own for selected in selections if (own := _differing(selected, values)).annotations.count]

    def rewrite(staging: Staging, selected: PartSelection) -> Part:
        batches = with_changes(selected, partial(_updated, values))
        return msgspec.structs.replace(selected.part, annotations=write_file(staging, "annotations", batches))

    count = sum(selected.annotations.count for selected in changed)
    summary = f"set {', '.join(given)} of {counted(count, 'annotation')}"
    if list(given) == ["status"]:
        summary += f" to {given['status']}"
    return Edit("update", count, summary, changed, rewrite)


def _check_columns(given: Mapping[str, Any]) -> None:
    if "label" in given:
        raise UsageError("A label is changed with relabel, which also keeps the table of labels right.")
    if not given:
        raise UsageError(f"There is nothing to set. Give some of {', '.join(COLUMNS)}.")
    check_names("column to update", given, COLUMNS)
    if empty := [name for name in _NEVER_NULL if name in given and given[name] is None]:
        raise DataError(f"{empty[0]} cannot be None. Give it a value.")
    if "mask" in given and "box" in given:
        raise UsageError("A new mask brings its own box. Give a mask or a box.")


def _stored_values(given: Mapping[str, Any], selections: Sequence[PartSelection]) -> dict[str, pa.Scalar]:
    """Each column's new value, made and checked as for a new row."""
    row, sample, codec = {"label": "any", **given}, Sample("any", 1, 1), DEFAULT_CODEC
    names = [name for name in given if name not in ("mask", "box")]
    if "box" in given:
        _check_kinds(selections, "box", ("box",), "A mask's box follows from its pixels.")
        names += _SHAPE
    elif "mask" in given and selections:
        first = next(selections[0].batches("annotations", ["kind", "mask_codec"]))[:1].to_pylist()[0]
        row["kind"] = "raster" if first["kind"] == "raster" else "mask"
        kinds = ("raster",) if first["kind"] == "raster" else ("mask", "box")
        _check_kinds(selections, "mask", kinds, "Narrow the selection with kind=.")
        sample = _one_size(selections)
        codec = first["mask_codec"] if first["mask_codec"] in MASK_CODECS else codec
        names += _SHAPE
    else:
        row.pop("mask", None)
    rows = Annotations.of_rows([to_annotation(row, sample, codec, "The update")])
    batch = annotations_batch("", rows, [Span(sample.video_id, 0, 0, 1)], id_seed="")
    return {name: batch[name][0] for name in names}


def _check_kinds(selections: Sequence[PartSelection], what: str, kinds: Sequence[str], mend: str) -> None:
    for selected in selections:
        for batch in selected.batches("annotations", ["kind"]):
            if others := [kind for kind in batch["kind"].unique().to_pylist() if kind not in kinds]:
                raise DataError(f"The selection has a {others[0]} row, which cannot take this {what}. {mend}")


def _one_size(selections: Sequence[PartSelection]) -> Sample:
    sizes = set()
    for selected in selections:
        own = selected.columns("samples", ["width", "height"]).filter(selected.samples_with_rows())
        sizes |= set(zip(own["width"].to_pylist(), own["height"].to_pylist(), strict=True))
    if len(sizes) > 1:
        raise DataError(f"One mask cannot fit frames of {len(sizes)} sizes. Update one sample at a time.")
    return Sample("any", *sizes.pop())


def _differing(selected: PartSelection, values: Mapping[str, pa.Scalar]) -> PartSelection:
    """The selected rows that do not have these values already."""

    def differs(batch: pa.RecordBatch, name: str) -> pa.Array:
        column, value = batch[name], values[name]
        if not value.is_valid:
            return column.is_valid()
        if name == "mask" and values["kind"].as_py() == "mask":
            return pa.array(_has_other_pixels(column, pc.equal(batch["area"], values["area"]), value.as_py()))
        return pc.not_equal(column, value).fill_null(True)

    # A codec is only how the pixels are kept.
    names = [name for name in values if name != "mask_codec"]
    found = [
        reduce(pc.or_, (differs(batch, name) for name in names))
        for batch in selected.batches("annotations", names)
    ]
    flags = selected.annotations.flags()
    flags[np.flatnonzero(flags)] = pa.chunked_array(found).to_numpy()
    return replace(selected, annotations=RowSet.of(flags))


def _has_other_pixels(blobs: pa.Array, has_same_area: pa.Array, blob: bytes) -> Flags:
    flags = np.ones(len(blobs), bool)
    rows = np.flatnonzero(pc.and_kleene(blobs.is_valid(), has_same_area).fill_null(False))
    candidates, new = blobs.take(rows), Runs.decode([blob])
    for span in decodable_spans(headers(candidates).crop_pixels):
        old = Runs.decode(candidates[span])
        flags[rows[span]] = old.overlaps(new.take([0] * len(old))) != old.areas
    return flags


def _updated(values: Mapping[str, pa.Scalar], batch: pa.RecordBatch, flags: Flags) -> pa.RecordBatch:
    for name, value in values.items():
        batch = with_column(
            batch, name, pc.replace_with_mask(batch[name], flags, pa.repeat(value, int(flags.sum())))
        )
    if "area" in values:
        extras = pa.array(map(without_shape, batch["extra"].filter(flags).to_pylist()), pa.string())
        batch = with_column(batch, "extra", pc.replace_with_mask(batch["extra"], flags, extras))
    return batch
