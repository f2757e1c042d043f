"""Giving files of predictions the ids of the samples that they are of."""

from collections.abc import Callable

from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.common.interface import Item, Payload, Source
from arrowseg.formats.common.pairing import LABEL_WORD, PHOTO_WORD, RESULT_WORD
from arrowseg.formats.common.reading import blame
from arrowseg.formats.common.split_lists import SampleFinder
from arrowseg.model.extras import unpack_extra


def with_ids_of_like(
    items: list[Item[Payload]], source: Source, path_of: Callable[[Item[Payload]], str] | None = None
) -> list[Item[Payload]]:
    """Predictions are named after the photos, which the truth's ids need not be. `path_of` gives a file."""
    if source.like is None:
        return items
    strangers = {item.video_id for item in items}
    for batch in source.like_rows.batches("samples", ["video_id"]):
        strangers.difference_update(batch[0].to_pylist())
    if not strangers:
        return items
    index, ids = SampleFinder(_photos_of_like(source)), {}
    for item in items:
        if (own := item.video_id) in strangers:
            names = [path_of(item) if path_of else own, own]
            names += [word.sub("", own, count=1) for word in (PHOTO_WORD, LABEL_WORD, RESULT_WORD)]
            with blame(source.path):
                if found := next(filter(None, map(index.find, names)), None):
                    ids[own] = found
    message = "These files took the ids of the samples whose photos have their names."
    source.notices.add(Code.PAIRED_BY_PHOTO, message, *list(ids)[:5], count=len(ids))
    return [replace(item, video_id=ids.get(item.video_id, item.video_id)) for item in items]


def _photos_of_like(source: Source) -> dict[str, list[str]]:
    """A sample of several frames has none, since a file that is named after one frame is not of them all."""
    photos: dict[str, list[str]] = {}
    stills = set()
    for batch in source.like_rows.batches("samples", ["video_id", "frame_count", "extra"]):
        for video_id, frames, extra in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            name = unpack_extra("coco", extra).get("file_name")
            photos[video_id] = [name] if isinstance(name, str) else []
            stills.update([video_id] if frames == 1 else [])
    for batch in source.like_rows.batches("assets", ["video_id", "path"]):
        for video_id, path in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            photos[video_id] += [path] if video_id in stills else []
    return photos
