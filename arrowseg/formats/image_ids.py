"""The id by which COCO's files and evaluators know a sample, whatever format it came from."""

import hashlib
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.model.extras import unpack_extra
from arrowseg.model.names import frame_name

_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
# As many as a double holds, since JavaScript and NumPy's arrays of results keep ids in doubles.
_ID_BITS = 53


def id_text(image_id: object) -> str | None:
    if type(image_id) is float and image_id.is_integer():
        image_id = int(image_id)
    return str(image_id) if type(image_id) in (int, str) else None


def made_image_id(video_id: str, frame_count: int) -> int:
    """A number that depends on the name alone, so that exports of truth and of predictions agree.

    A video that is exported whole has rows on its last frame only, so it gets the id of that frame.
    """
    if frame_count > 1:
        video_id = frame_name(video_id, frame_count - 1)
    if _NUMBER.fullmatch(video_id):
        return int(video_id)
    digest = hashlib.blake2b(video_id.encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> (64 - _ID_BITS)


def source_image_id(video_id: str, kept: dict[str, Any]) -> Any:
    """The id that the sample had in a COCO file, if it came from one."""
    text = id_text(kept.get("id"))
    if not text or not (video_id == text or video_id.endswith(f"_{text}")):
        return None
    return text if type(kept["id"]) is str else int(text)


def image_ids(samples: pa.Table) -> list[int | str]:
    """The id by which COCO's evaluators order each of some rows of `samples`."""
    extras, ids = samples["extra"], []
    may_be_text = pc.match_substring_regex(extras, r'"id":\s*"').fill_null(False).to_pylist()
    columns = (samples[name].to_pylist() for name in ("video_id", "frame_count"))
    for row, (video_id, frames) in enumerate(zip(*columns, strict=True)):
        own = None
        if may_be_text[row] or not video_id.isdecimal():
            own = source_image_id(video_id, unpack_extra("coco", extras[row].as_py()))
        ids.append(made_image_id(video_id, frames) if own is None else own)
    return ids
