"""WebDataset: tar files in which a frame's photo, label map and JSON share a key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.common.interface import WriteContext
from arrowseg.formats.common.photos import look_at, photo
from arrowseg.formats.shards.records import Record
from arrowseg.formats.shards.writer import AddRecord, ShardsWriter
from arrowseg.io.volumes.archives.packing import tar_writer
from arrowseg.model.records import Sample

# A key ends at its first dot, and a name in double underscores is passed over. Slashes are kept for frames.
_UNFIT = re.compile(r"[%./\\]|\A_(?=_)")


class WebDatasetWriter(ShardsWriter):
    suffix = ".tar"
    # The loader takes a path as a URL, and expands its braces and variables.
    split_name = re.compile(r"[\w-]+([. ][\w-]+)*")

    def check_frame(self, shard: WriteContext, still: Sample) -> None:
        id_ = still.video_id
        if _key(id_) != id_:
            message = "A key cannot have dots or slashes, so these frames' are escaped. The JSON has the id."
            shard.notices.add(Code.RENAMED, message, f"{id_} to {_key(id_)}")
        if (asset := photo(still)) and shard.image_file(asset) and look_at(shard, asset) is None:
            message = "Pillow cannot open these images, so webdataset needs a decoder of yours for them."
            shard.notices.add(Code.UNFIT_IMAGES, message, id_)

    @contextmanager
    def open_file(self, stream: BinaryIO) -> Iterator[AddRecord]:
        def add(record: Record) -> None:
            key = _key(record.facts.video_id)
            if not record.is_whole_sample:
                key = f"{key}/{record.facts.frame:06d}"
            members = [
                (record.suffix, record.photo),
                (".label.png", record.label_map),
                (".json", msgspec.json.encode(record.facts)),
            ]
            for suffix, data in members:
                if data is not None:
                    add_member(key + suffix, data)

        with tar_writer(stream) as add_member:
            yield add


def _key(video_id: str) -> str:
    """`urllib.parse.unquote` undoes it, so no two ids have one key."""
    return _UNFIT.sub(lambda sign: f"%{ord(sign[0]):02X}", video_id)
