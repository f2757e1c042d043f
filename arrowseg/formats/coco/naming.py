"""The ids and file names that export gives to images and annotations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.discovery import INSTANCES
from arrowseg.formats.coco.documents import id_text
from arrowseg.formats.coco.image_entries import stays_inside
from arrowseg.formats.common.interface import Batches, SelectedRows
from arrowseg.formats.common.photos import photo_name
from arrowseg.formats.common.writing import photo
from arrowseg.model.extras import unpack_extra
from arrowseg.model.records import Sample

# In a sample's `extra`: the other keys of its panoptic annotation.
ANNOTATION = "$annotation"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class ImageNames:
    single_file: bool
    integers: bool
    # False when two images of one output file had the same id in their sources.
    source_ids: bool
    # The samples whose file would overwrite that of an earlier one.
    displaced: frozenset[str]

    def describe(self, sample: Sample, notices: NoticeLog) -> dict[str, Any]:
        """The sample's entry in `images`."""
        kept = unpack_extra(KEY, sample.extra)
        kept.pop(ANNOTATION, None)
        image_id = _source_id(sample.video_id, kept) if self.source_ids else None
        if image_id is None:
            image_id = int(sample.video_id) if self.integers else sample.video_id
        name, asset = kept.get("file_name"), photo(sample)
        if asset and not self.single_file:
            name = self.file_name(sample, name, photo_name(sample), notices)
        elif type(name) is not str:
            name = photo_name(sample)
            name = asset.path if asset and not asset.path.endswith(name) else name
        return kept | {"id": image_id, "file_name": name, "width": sample.width, "height": sample.height}

    def file_name(self, sample: Sample, wanted: Any, default: str, notices: NoticeLog) -> str:
        """The name for a file that export writes: the source's own, where that is safe."""
        name = wanted if stays_inside(wanted) else default
        if sample.video_id in self.displaced:
            name = f"{sample.video_id}/{name}"
        if wanted not in (None, name):
            message = "File names that were taken, or that led out of the folder, were changed."
            notices.add(Code.RENAMED_FILES, message, wanted)
        return str(name)


def name_images(rows: SelectedRows, notices: NoticeLog, *, single_file: bool) -> ImageNames:
    splits: dict[str, tuple[str, ...]] = {}
    if not single_file:
        for video_id, split in _records(rows, "splits", "video_id", "split"):
            splits[video_id] = (*splits.get(video_id, ()), split)
    # Truth and predictions must agree on the type of an id, however each was filtered.
    everything = _records(rows.whole(), "samples", "video_id", "frame_count")
    integers = all(frames == 1 and _INTEGER.fullmatch(video_id) for video_id, frames in everything)
    clashes, displaced = [], set()
    # Hashes take a fraction of the memory of the names, and a false match only renames a file.
    taken: set[int] = set()
    for video_id, extra in _records(rows, "samples", "video_id", "extra"):
        kept = unpack_extra(KEY, extra)
        source_id = _source_id(video_id, kept)
        png = kept[ANNOTATION].get("file_name") if type(kept.get(ANNOTATION)) is dict else None
        claims = {
            "id": video_id if source_id is None else source_id,
            "photo": kept.get("file_name"),
            "png": png,
        }
        for what, claim in claims.items():
            if claim is not None:
                keys = {hash((what, split, str(claim))) for split in splits.get(video_id, (None,))}
                if taken.isdisjoint(keys):
                    taken |= keys
                elif what == "id":
                    clashes.append(video_id)
                elif not single_file:
                    displaced.add(video_id)
    message = "Images of one file had the same id in their sources, so each image's id is its video_id."
    notices.add(Code.RENUMBERED_IMAGES, message, *clashes[:5], count=len(clashes))
    return ImageNames(single_file, integers, not clashes, frozenset(displaced))


def last_annotation_id(rows: SelectedRows, notices: NoticeLog, *, single_file: bool) -> int | None:
    """The highest of the ids that go back as they came, or None when all must be made anew."""
    found = [np.zeros(0, np.int64)]
    for batch in rows.batches("annotations", ["tool", "segment_id"]):
        found.append(batch["segment_id"].filter(pc.equal(batch["tool"], INSTANCES)).drop_null().to_numpy())
    ids = np.concatenate(found)
    repeats = len(ids) - len(np.unique(ids))
    # Ids that repeat within a source file are its own affair; joining files must not add to them.
    if repeats and single_file and len(set(_records(rows, "splits", "split"))) > 1:
        message = "The splits repeat each other's annotation ids, so all were numbered from 1."
        notices.add(Code.RENUMBERED_ANNOTATIONS, message, count=len(ids))
        return None
    return int(ids.max(initial=0))


def _source_id(video_id: str, kept: dict[str, Any]) -> Any:
    text = id_text(kept.get("id"))
    return kept["id"] if text and (video_id == text or video_id.endswith(f"_{text}")) else None


def _records(rows: Batches, table: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    for batch in rows.batches(table, columns):
        yield from zip(*(batch[column].to_pylist() for column in columns), strict=True)
