"""Hugging Face's `datasets`: Parquet files with the images inside, and a card that lists the splits."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from arrowseg.formats.common.interface import WriteContext
from arrowseg.formats.common.photos import check_openable
from arrowseg.formats.shards.records import Record
from arrowseg.formats.shards.writer import CARD, AddRecord, ShardsWriter
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.model.records import Sample

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_OBJECT = pa.struct(
    [
        ("annotation_id", pa.int64()),
        ("label", pa.string()),
        ("label_id", pa.int32()),
        ("box", pa.list_(pa.float32())),
        ("area", pa.int64()),
        ("is_crowd", pa.bool_()),
        ("track_id", pa.int32()),
        ("confidence", pa.float32()),
        ("rle", pa.struct([("size", pa.list_(pa.int32())), ("counts", pa.string())])),
    ]
)
# `datasets` works out the other features from their types, in the way of its own version.
_FEATURES = {"image": {"_type": "Image"}, "label_map": {"_type": "Image"}}
_SCHEMA = pa.schema(
    [
        ("video_id", pa.string()),
        ("frame", pa.int32()),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("image", _IMAGE),
        ("label_map", _IMAGE),
        ("has_void", pa.bool_()),
        ("objects", pa.list_(_OBJECT)),
    ],
    metadata={"huggingface": json.dumps({"info": {"features": _FEATURES}})},
)
# The images are compressed already. A column that is not named here is left as it is.
_OPTIONS = {
    "compression": {"objects.list.element.rle.counts": "snappy"},
    "use_dictionary": ["objects.list.element.label"],
    "write_statistics": ["video_id"],
    # A page can end only after a batch, which would else hold a whole row group's photos.
    "write_batch_size": 8,
}
# A row group is read whole. The rows are as many as `datasets` itself puts in one of images.
_GROUP_ROWS = 100
_GROUP_BYTES = 16 * 2**20
_OBJECT_BYTES = 512
_ABOUT = """
Each row is a labelled frame.

| column | holds |
|---|---|
| `video_id`, `frame` | the sample's id, and the frame's index in it |
| `width`, `height` | its size in pixels |
| `image` | the photo, or null |
| `label_map` | each pixel's label id, as `classes.json` lists them. A pixel with no mask is {fill} |
| `has_void` | whether such a pixel is unknown. If not, it is background |
| `objects` | each mask and box, with its `label`, its `box` as x0, y0, x1, y1, and its `rle` as in COCO |

| split | frames |
|---|--:|
"""


class HuggingFaceWriter(ShardsWriter):
    suffix = ".parquet"
    # `all` stands for the union of the splits.
    split_name = re.compile(r"(?!all\Z)\w+(\.\w+)*", re.IGNORECASE)

    def check_frame(self, shard: WriteContext, still: Sample) -> None:
        check_openable(shard, still, most_bits=16)

    @contextmanager
    def open_file(self, stream: BinaryIO) -> Iterator[AddRecord]:
        with pq.ParquetWriter(stream, _SCHEMA, **_OPTIONS) as file:
            groups = _RowGroups(file)
            yield groups.add
            groups.flush()

    def describe(self, frames: Mapping[str, int], folder: OutputFolder) -> None:
        super().describe(frames, folder)
        files = [{"split": split, "path": f"{split}/*{self.suffix}"} for split in frames]
        head = {
            "pretty_name": self.job.dataset.name,
            "task_categories": ["image-segmentation"],
            "configs": [{"config_name": "default", "data_files": files}],
        }
        splits = "".join(f"| `{split}` | {count:,} |\n" for split, count in frames.items())
        about = _ABOUT.format(fill=self.numbering.fill)
        folder.write(CARD, f"---\n{yaml.safe_dump(head, sort_keys=False)}---\n{about}{splits}".encode())


class _RowGroups:
    def __init__(self, file: pq.ParquetWriter) -> None:
        self._file = file
        self._rows: list[dict[str, Any]] = []
        self._bytes = 0

    def add(self, record: Record) -> None:
        images = {"image": record.photo, "label_map": record.label_map}
        row = {name: None if data is None else {"bytes": data} for name, data in images.items()}
        self._rows.append(row | msgspec.to_builtins(record.facts))
        self._bytes += len(record.photo or b"") + len(record.label_map)
        self._bytes += sum(
            _OBJECT_BYTES + len(own.rle.counts if own.rle else "") for own in record.facts.objects
        )
        if len(self._rows) == _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        # An empty row group stops `datasets`.
        if self._rows:
            self._file.write_table(pa.Table.from_pylist(self._rows, _SCHEMA))
        self._rows, self._bytes = [], 0
