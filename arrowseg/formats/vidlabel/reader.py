"""Reading a vidlabel dataset."""

import re
from collections import defaultdict
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from arrowseg.diagnostics.blame import results_or_errors
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.reading import blame, note_unknown, read_json
from arrowseg.formats.common.stored_rows import measure, open_table, typed
from arrowseg.formats.vidlabel import extra
from arrowseg.io.volumes.location import Location
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import annotation_columns
from arrowseg.model.meaning import Meaning
from arrowseg.model.names import check_relative
from arrowseg.model.records import Label, Sample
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
        meaning = Meaning(has_void=any(label.is_thing is False for label in labels), videos=True)
        if "meaning" in ours:
            meaning = msgspec.convert(ours["meaning"], Meaning)
    listed = set(known.videos)
    for entry in (root / "videos").entries():
        if not (entry.is_folder and entry.name in listed):
            note_unknown(notices, root / "videos" / entry.name)
    for entry in root.entries():
        if entry.name not in ("manifest.json", "vocab.json", "videos", "views", "media"):
            note_unknown(notices, root / entry.name)
    items = [Item(_original_id(root, name), name) for name in known.videos]
    return [
        DatasetPlan(
            root.name,
            items,
            partial(_read, root),
            None,
            root,
            labels,
            max(void_id, 0),
            stored,
            meaning,
            inputs=lambda item: _inputs(root, item.payload),
        )
    ]


def _inputs(root: Location, name: str) -> list[Location]:
    """A name that leads elsewhere is refused when its sample is read."""
    return [] if ".." in name.split("/") else [root / "videos" / name, root / "media" / name]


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
        for key in ("video_id", "width", "height"):
            del document[key]
        # A frame_count of 0 says that the length is unknown. It stays in `extra`, to be written back.
        if video.frame_count:
            del document["frame_count"]
        stored, ours = extra.from_document(document)
        ours |= {"video_id": item.video_id, "width": size[0], "height": size[1]}
        ours.pop("annotations", None)
        sample = msgspec.convert({**ours, "frame_count": video.frame_count or 1, "extra": stored}, Sample)
        sample = replace(sample, assets=[replace(asset, root_id=0, data=None) for asset in sample.assets])
    file = folder / "annotations.parquet"
    for entry in folder.entries():
        if entry.name not in ("metadata.json", file.name):
            note_unknown(context.notices, folder / entry.name)
    if not file.exists():
        return replace(sample, labelled=False)
    with blame(file):
        rows = _restored(_stored_rows(file, video.video_id), context.codec)
    frame_count = video.frame_count or max([0, *filter(None, rows.end_frame)]) + 1
    return replace(sample, annotations=rows, labelled=True, frame_count=frame_count)


def _stored_rows(file: Location, video_id: str) -> Annotations:
    with open_table(pa.BufferReader(file.read()), VIDLABEL_ANNOTATIONS, "vidlabel") as parquet:
        table = typed(parquet.read(use_threads=False), VIDLABEL_ANNOTATIONS)
    if strangers := set(table["video_id"].unique().to_pylist()) - {video_id}:
        raise DataError(f"it has rows of the video {strangers.pop()!r}. Move them to that video's folder.")
    for name in ("area", "is_crowd", "segment_id"):
        table = table.append_column(name, pa.nulls(len(table), ANNOTATIONS.field(name).type))
    return Annotations.concatenate(list(map(annotation_columns, table.to_batches())))


class _Ours(Struct):
    """What an export put in a row's `extra`, as vidlabel has no column for it or forbids it."""

    segment_id: int | None = None
    no_segment_id: bool = False
    is_crowd: bool = False
    view_id: str | None = None
    track_id: int | None = None
    origin: str | None = None


def _restored(rows: Annotations, codec: str) -> Annotations:
    columns: dict[str, list[Any]] = defaultdict(list)
    for number, theirs, view_id, track_id, origin in zip(
        rows.annotation_id, rows.extra, rows.view_id, rows.track_id, rows.origin, strict=True
    ):
        try:
            stored, values = extra.from_vidlabel(theirs)
            ours = msgspec.convert({"segment_id": number} | values, _Ours)
        except (DataError, msgspec.DecodeError) as error:
            raise DataError(f"annotation {number}: {error} Correct that row.") from error
        columns["extra"].append(stored)
        columns["segment_id"].append(None if ours.no_segment_id else ours.segment_id)
        columns["is_crowd"].append(ours.is_crowd)
        columns["view_id"].append(view_id or ours.view_id)
        columns["track_id"].append(ours.track_id if track_id is None else track_id)
        columns["origin"].append(ours.origin if ours.origin and origin == "other" else origin)
    measured = iter(_measured(rows.where(rows.has_mask), codec))
    for has_mask in rows.has_mask:
        blob, area = next(measured) if has_mask else (None, None)
        columns["mask"].append(blob)
        columns["area"].append(area)
    return rows.replace(**columns, annotation_id=[None] * len(rows), mask_codec=[None] * len(rows))


def _measured(rows: Annotations, codec: str) -> list[tuple[bytes, int]]:
    """Each mask as it is stored, with its area."""
    blobs, stored = [blob for blob in rows.mask if blob is not None], []
    results = results_or_errors(lambda some: measure(some, codec), blobs)
    for number, named, given, found in zip(
        rows.annotation_id, rows.mask_codec, rows.box, results, strict=True
    ):
        if isinstance(found, DataError):
            raise DataError(f"annotation {number}: {found} Correct that row.") from found
        blob, area, box = found
        if named != DEFAULT_CODEC or given not in (None, box):
            raise DataError(
                f"annotation {number}: its mask_codec or its box does not match its mask, whose box "
                f"is {box}. Correct that row."
            )
        stored.append((blob, area))
    return stored
