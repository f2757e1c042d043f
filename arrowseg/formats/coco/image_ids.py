"""From a COCO image id back to a sample's `video_id`."""

from collections.abc import Iterator
from typing import Any

from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.common.interface import Rows
from arrowseg.formats.image_ids import id_text, made_image_id, source_image_id
from arrowseg.model.extras import unpack_extra

# In an image's entry: the `video_id` that its id was made from.
OWN_NAME = "arrowseg_id"


def values(rows: Rows, table: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    for batch in rows.batches(table, columns):
        yield from zip(*(batch[column].to_pylist() for column in columns), strict=True)


def samples_by_image_id(rows: Rows) -> dict[str, str]:
    """The `video_id` that each id stands for, by any rule that export follows, unless there are several."""
    by_name: dict[str, str] = {}
    others: dict[str, str | None] = {}
    for video_id, frames, extra in values(rows, "samples", "video_id", "frame_count", "extra"):
        by_name[video_id] = video_id
        if (made_id := str(made_image_id(video_id, frames))) != video_id:
            for key in filter(None, {made_id, id_text(source_image_id(video_id, unpack_extra(KEY, extra)))}):
                others[key] = None if key in others else video_id
    return {key: video_id for key, video_id in others.items() if video_id} | by_name
