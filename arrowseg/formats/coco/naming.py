"""The ids and file names that export gives to images and annotations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.discovery import INSTANCES
from arrowseg.formats.coco.image_entries import stays_inside
from arrowseg.formats.coco.image_ids import OWN_NAME, made_image_id, source_image_id, values
from arrowseg.formats.common.interface import Rows
from arrowseg.formats.common.photos import photo_name
from arrowseg.formats.common.writing import photo
from arrowseg.model.extras import unpack_extra
from arrowseg.model.records import Sample

# In a sample's `extra`: the other keys of its panoptic annotation.
ANNOTATION = "$annotation"


@dataclass(frozen=True)
class ImageNames:
    single_file: bool
    # False when two images of one output file had the same id in their sources.
    source_ids: bool
    # The samples whose file would overwrite that of an earlier one.
    displaced: frozenset[str]

    def describe(self, sample: Sample, notices: NoticeLog) -> dict[str, Any]:
        """The sample's entry in `images`."""
        kept = unpack_extra(KEY, sample.extra)
        kept.pop(ANNOTATION, None)
        image_id = source_image_id(sample.video_id, kept) if self.source_ids else None
        if image_id is None:
            image_id = made_image_id(sample.video_id, sample.frame_count)
            if str(image_id) != sample.video_id:
                kept[OWN_NAME] = sample.video_id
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


def name_images(rows: Rows, notices: NoticeLog, *, single_file: bool) -> ImageNames:
    splits: dict[str, tuple[str, ...]] = {}
    if not single_file:
        for video_id, split in values(rows, "splits", "video_id", "split"):
            splits[video_id] = (*splits.get(video_id, ()), split)
    clashes, displaced = [], set()
    # Hashes take a fraction of the memory of the names, and a false match only renames a file.
    taken: set[int] = set()
    for video_id, frames, extra in values(rows, "samples", "video_id", "frame_count", "extra"):
        kept = unpack_extra(KEY, extra)
        source_id = source_image_id(video_id, kept)
        png = kept[ANNOTATION].get("file_name") if type(kept.get(ANNOTATION)) is dict else None
        claims = {
            "id": made_image_id(video_id, frames) if source_id is None else source_id,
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
    if clashes:
        _check_made_ids(rows)
    message = (
        "Images of one file had the same id in their sources, so each image's id is made from its video_id."
    )
    notices.add(Code.RENUMBERED_IMAGES, message, *clashes[:5], count=len(clashes))
    return ImageNames(single_file, not clashes, frozenset(displaced))


def _check_made_ids(rows: Rows) -> None:
    owners: dict[int, str] = {}
    for video_id, frames in values(rows, "samples", "video_id", "frame_count"):
        if (other := owners.setdefault(made_image_id(video_id, frames), video_id)) != video_id:
            raise DataError(
                f"The samples {other!r} and {video_id!r} would have one image id. Export them apart."
            )


@dataclass(frozen=True)
class AnnotationIds:
    """Rows from COCO keep their own ids, unless an earlier row of the same file has taken it."""

    # Every id that is made is higher than this.
    highest: int
    # The `annotation_id`s of the rows that cannot keep theirs, in order.
    repeats: NDArray[np.int64]

    def are_repeats(self, annotation_ids: Sequence[int | None]) -> list[bool]:
        wanted = np.array(annotation_ids, np.int64)
        found: list[bool] = (
            self.repeats.searchsorted(wanted, "right") > self.repeats.searchsorted(wanted)
        ).tolist()
        return found


def number_annotations(rows: Rows, *, single_file: bool) -> AnnotationIds:
    columns = ["video_id", "segment_id", "annotation_id"]
    batches = [
        batch.select(columns).filter(pc.equal(batch["tool"], INSTANCES)).drop_null()
        for batch in rows.batches("annotations", [*columns, "tool"])
    ]
    if not sum(map(len, batches)):
        return AnnotationIds(0, np.zeros(0, np.int64))
    own = pa.Table.from_batches(batches)
    files = [own]
    if not single_file:
        members: dict[str, list[str]] = defaultdict(list)
        for video_id, split in values(rows, "splits", "video_id", "split"):
            members[split].append(video_id)
        in_split = [pc.is_in(own["video_id"], pa.array(ids)).to_numpy() for ids in members.values()]
        in_none = ~np.logical_or.reduce([np.zeros(len(own), bool), *in_split])
        files = [own.filter(flags) for flags in (*in_split, in_none)]
    repeats = [
        np.delete(
            file["annotation_id"].to_numpy(), np.unique(file["segment_id"].to_numpy(), return_index=True)[1]
        )
        for file in files
    ]
    return AnnotationIds(max(pc.max(own["segment_id"]).as_py(), 0), np.unique(np.concatenate(repeats)))
