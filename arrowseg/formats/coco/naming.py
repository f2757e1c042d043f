"""The ids and file names that export gives to images. They depend on the dataset, not on the selection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from posixpath import normpath, splitext
from typing import Any

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.image_entries import stays_inside
from arrowseg.formats.coco.image_ids import OWN_NAME, values
from arrowseg.formats.common.interface import ExportJob, Rows
from arrowseg.formats.common.photos import photo, photo_name
from arrowseg.formats.image_ids import made_image_id, source_image_id
from arrowseg.model.extras import unpack_extra
from arrowseg.model.placements import placement_of
from arrowseg.model.records import Sample

# In a sample's `extra`: the other keys of its panoptic annotation.
ANNOTATION = "$annotation"

# The splits of a sample in an output that has none.
_ONE_FILE = (None,)

_RENUMBERED = (
    "The sources' image ids repeat or mix numbers with text, so each image's id is made from its video_id."
)


@dataclass(frozen=True)
class ImageNames:
    # Whether the output has a photo, and a panoptic PNG, for each sample.
    with_photos: bool
    with_pngs: bool
    # Whether the sources' ids serve: they are of one type, and none comes twice in an output file.
    source_ids: bool
    # The samples whose file has the name of an earlier one.
    displaced: frozenset[str]
    # The paths of photos that would not tell them from others, in an output that only names them.
    shared_paths: frozenset[str]

    def describe(self, sample: Sample, notices: NoticeLog) -> dict[str, Any]:
        """The sample's entry in `images`."""
        kept = unpack_extra(KEY, sample.extra)
        kept.pop(ANNOTATION, None)
        image_id = source_id = source_image_id(sample.video_id, kept)
        if source_id is None or not self.source_ids:
            image_id = made_image_id(sample.video_id, sample.frame_count)
            notices.add(
                Code.RENUMBERED, _RENUMBERED, sample.video_id, count=source_id not in (None, image_id)
            )
            if str(image_id) != sample.video_id:
                kept[OWN_NAME] = sample.video_id
        name, asset = kept.get("file_name"), photo(sample)
        if (asset and self.with_photos) or self.with_pngs or sample.video_id in self.displaced:
            name = self._safe_name(sample, name, photo_name(sample), notices)
        elif type(name) is not str:
            name = photo_name(sample)
            path = asset.path if asset and not placement_of(asset.path) else name
            if not path.endswith(name) and path not in self.shared_paths:
                name = path
        return kept | {"id": image_id, "file_name": name, "width": sample.width, "height": sample.height}

    def png_name(self, sample: Sample, wanted: Any, photo_file: str, notices: NoticeLog) -> str:
        """The source's own name, or else the photo's stem, by which detectron2 finds the photo."""
        name = f"{splitext(photo_file)[0]}.png"
        if stays_inside(wanted):
            return self._safe_name(sample, wanted, name, notices)
        _note_renamed(wanted, name, notices)
        return name

    def _safe_name(self, sample: Sample, wanted: Any, default: str, notices: NoticeLog) -> str:
        name = wanted if stays_inside(wanted) else default
        if sample.video_id in self.displaced:
            name = f"{sample.video_id}/{name}"
        _note_renamed(wanted, name, notices)
        return str(name)


def _note_renamed(wanted: Any, name: str, notices: NoticeLog) -> None:
    message = "File names that were taken, or that led out of the folder, were changed."
    notices.add(Code.RENAMED, message, wanted, count=wanted not in (None, name))


class _Claims:
    """What is taken in each split. Hashes need little memory, and a false match only renames a file."""

    def __init__(self) -> None:
        self._taken: set[int] = set()

    def has(self, what: str, value: object, splits: Sequence[str | None]) -> bool:
        return any(hash((what, split, str(value))) in self._taken for split in splits)

    def take(self, what: str, value: object, splits: Sequence[str | None]) -> bool:
        """False if it was taken already."""
        was_free = not self.has(what, value, splits)
        self._taken.update(hash((what, split, str(value))) for split in splits)
        return was_free


def name_images(job: ExportJob, selected: Rows, *, with_photos: bool, with_pngs: bool) -> ImageNames:
    splits: dict[str, tuple[str, ...]] = {}
    if job.file is None:
        for video_id, split in values(job.everything, "splits", "video_id", "split"):
            splits[video_id] = (*splits.get(video_id, ()), split)
    claims, id_types, are_distinct, displaced = _Claims(), set(), True, set()
    for video_id, frames, extra in values(job.everything, "samples", "video_id", "frame_count", "extra"):
        kept, own = unpack_extra(KEY, extra), splits.get(video_id, _ONE_FILE)
        source_id = source_image_id(video_id, kept)
        image_id = made_image_id(video_id, frames) if source_id is None else source_id
        id_types.add(type(image_id))
        are_distinct &= claims.take("id", image_id, own)
        if with_photos and not _claim_files(
            claims, video_id, kept, own, with_png=with_pngs, keeps_names=bool(job.file)
        ):
            displaced.add(video_id)
    source_ids = are_distinct and len(id_types) <= 1
    if not source_ids:
        _check_made_ids(selected)
    shared = _shared_paths(claims, job.everything) if with_photos and job.file else ()
    return ImageNames(
        with_photos and not job.file, with_pngs, source_ids, frozenset(displaced), frozenset(shared)
    )


def _shared_paths(claims: _Claims, rows: Rows) -> Iterator[str]:
    for [path] in values(rows, "assets", "path"):
        is_own = claims.has("photo", path, _ONE_FILE) or claims.has("made stem", splitext(path)[0], _ONE_FILE)
        if not claims.take("path", path, _ONE_FILE) or is_own:
            yield path


def _claim_files(
    claims: _Claims,
    video_id: str,
    kept: dict[str, Any],
    splits: Sequence[str | None],
    *,
    with_png: bool,
    keeps_names: bool,
) -> bool:
    """Whether the names of a sample's files were free."""
    if stays_inside(kept.get("file_name")):
        name = normpath(kept["file_name"])
        stem = splitext(name)[0]
        is_free = claims.take("photo", name, splits) and not claims.has("made stem", stem, splits)
        claims.take("own stem", stem, splits)
    else:
        # The photo is named after the sample. Its suffix is not known here, so it needs the whole stem.
        stem = video_id
        is_free = not claims.has("own stem", stem, splits)
        claims.take("made stem", stem, splits)
        # One .json file keeps a name that leads out of its folder.
        if keeps_names and type(kept.get("file_name")) is str:
            is_free = claims.take("photo", kept["file_name"], splits)
    if with_png:
        png = kept[ANNOTATION].get("file_name") if type(kept.get(ANNOTATION)) is dict else None
        is_free &= claims.take("png", normpath(str(png)) if stays_inside(png) else f"{stem}.png", splits)
    return is_free


def _check_made_ids(rows: Rows) -> None:
    owners: dict[int, str] = {}
    for video_id, frames in values(rows, "samples", "video_id", "frame_count"):
        if (other := owners.setdefault(made_image_id(video_id, frames), video_id)) != video_id:
            raise DataError(
                f"The samples {other!r} and {video_id!r} would have one image id. Export them apart."
            )
