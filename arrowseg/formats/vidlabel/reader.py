"""Reading a vidlabel dataset."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.reading import blame, note_unknown, read_json
from arrowseg.formats.vidlabel import extra
from arrowseg.io.location import Location
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.masks.runs import Runs
from arrowseg.model.batches import annotation_records
from arrowseg.model.names import check_relative
from arrowseg.model.records import Annotation, Label, Sample
from arrowseg.model.rules import measure, tight_blob
from arrowseg.model.tables import ANNOTATIONS, VIDLABEL_ANNOTATIONS


class _Manifest(Struct):
    spec_version: str
    videos: list[str]


class _Vocab(Struct):
    labels: list[dict[str, Any]]


class _Video(Struct):
    video_id: str
    frame_count: int
    width: int
    height: int
    rotation: int | None = None


def detect(path: Location) -> bool:
    return (path / "manifest.json").is_file() and (path / "vocab.json").is_file()


def plan(source: Source) -> list[DatasetPlan[str]]:
    root, notices = source.path, source.notices
    manifest = read_json(root / "manifest.json", dict[str, Any])
    vocab = read_json(root / "vocab.json", dict[str, Any])
    with blame(root / "vocab.json"):
        labels = [_label(dict(entry)) for entry in msgspec.convert(vocab, _Vocab).labels]
        if len({label.label for label in labels}) < len(labels):
            raise DataError("two labels have one name. Rename one of them.")
    views = {}
    for entry in (root / "views").entries():
        if entry.name.endswith(".json"):
            views[entry.name.removesuffix(".json")] = read_json(root / "views" / entry.name)
        else:
            note_unknown(notices, root / "views" / entry.name)
    with blame(root / "manifest.json"):
        known = msgspec.convert(manifest, _Manifest)
        if not re.fullmatch(r"0\.[456](\..*)?", known.spec_version):
            raise DataError(f"its spec_version is {known.spec_version}. Save it with spec 0.4 to 0.6.")
        del manifest["videos"], vocab["labels"]
        stored, ours = extra.from_document({**manifest, "views": views, "vocab": vocab})
        void_id = msgspec.convert(ours.get("void_id", 0), int)
    listed = set(known.videos)
    for entry in (root / "videos").entries():
        if not (entry.is_folder and entry.name in listed):
            note_unknown(notices, root / "videos" / entry.name)
    for entry in root.entries():
        if entry.name not in ("manifest.json", "vocab.json", "videos", "views", "media"):
            note_unknown(notices, root / entry.name)
    items = [Item(_original_id(root, name), name) for name in known.videos]
    return [DatasetPlan(root.name, items, partial(_read, root), None, root, labels, max(void_id, 0), stored)]


def _label(entry: dict[str, Any]) -> Label:
    name = entry.pop("name", None)
    stored, ours = extra.from_document(entry)
    return msgspec.convert({**ours, "label": name, "extra": stored}, Label)


def _original_id(root: Location, name: str) -> str:
    """The id that an export had to change, which it marks with a hash at the end."""
    if not re.fullmatch(r"[\w.-]*-[0-9a-f]{12}", name):
        return name
    try:
        original = read_json(root / "videos" / name / "metadata.json")["extra"]["arrowseg"]["video_id"]
    except (DataError, KeyError, TypeError):
        return name  # If the file is broken, reading the sample says so.
    return original if isinstance(original, str) else name


def _read(root: Location, item: Item[str], context: ReadContext) -> Sample:
    folder = root / "videos" / check_relative(item.payload)
    document = read_json(folder / "metadata.json", dict[str, Any])
    with blame(folder / "metadata.json"):
        video = msgspec.convert(document, _Video)
        if video.video_id != item.payload:
            raise DataError(f"its video_id is {video.video_id!r}, unlike its folder's name. Make them agree.")
        size = (video.height, video.width) if video.rotation in (90, 270) else (video.width, video.height)
        for key in ("video_id", "frame_count", "width", "height"):
            del document[key]
        stored, ours = extra.from_document(document)
        ours |= {"video_id": item.video_id, "width": size[0], "height": size[1], "annotations": []}
        sample = msgspec.convert({**ours, "frame_count": video.frame_count, "extra": stored}, Sample)
        sample = replace(sample, assets=[replace(asset, root_id=0, data=None) for asset in sample.assets])
    file = folder / "annotations.parquet"
    for entry in folder.entries():
        if entry.name not in ("metadata.json", file.name):
            note_unknown(context.notices, folder / entry.name)
    if not file.exists():
        return replace(sample, labelled=False)
    with blame(file):
        rows = [_row(row, context.codec) for row in _stored_rows(file, video.video_id)]
    return replace(sample, annotations=rows, labelled=True)


def _stored_rows(file: Location, video_id: str) -> Iterator[Annotation]:
    data = file.read()
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        if differing := set(table.column_names) ^ set(VIDLABEL_ANNOTATIONS.names):
            raise DataError(
                f"it must have vidlabel's 21 columns. Add or remove {', '.join(sorted(differing))}."
            )
        table = table.select(VIDLABEL_ANNOTATIONS.names).cast(VIDLABEL_ANNOTATIONS)
        table.validate(full=True)
    except DataError:
        raise
    except (pa.ArrowException, ValueError, OSError) as error:
        raise DataError(f"it is not a vidlabel table ({error}). Write it again with vidlabel.") from error
    if strangers := set(table["video_id"].unique().to_pylist()) - {video_id}:
        raise DataError(f"it has rows of the video {strangers.pop()!r}. Move them to that video's folder.")
    for name in ("area", "is_crowd", "segment_id"):
        table = table.append_column(name, pa.nulls(len(table), ANNOTATIONS.field(name).type))
    for batch in table.to_batches():
        yield from annotation_records(batch)


def _row(row: Annotation, codec: str) -> Annotation:
    try:
        stored, ours = extra.from_vidlabel(row.extra)
        restored = msgspec.convert(
            {"kind": "", "label": "", "segment_id": row.annotation_id} | ours, Annotation
        )
        mask, area = row.mask, None
        if mask is not None:
            [(box, area)] = measure([mask])
            if row.mask_codec != DEFAULT_CODEC or row.box not in (None, box):
                raise DataError(f"its mask_codec or its box does not match its mask, whose box is {box}.")
            mask = tight_blob(mask, box) if codec == DEFAULT_CODEC else Runs.decode([mask]).encode(codec)[0]
    except (DataError, msgspec.DecodeError) as error:
        raise DataError(f"annotation {row.annotation_id}: {error} Correct that row.") from error
    return replace(
        row,
        mask=mask,
        area=area,
        extra=stored,
        segment_id=None if ours.get("no_segment_id") else restored.segment_id,
        is_crowd=restored.is_crowd,
        view_id=row.view_id or restored.view_id,
        annotation_id=None,
        mask_codec=None,
    )
