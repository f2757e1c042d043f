"""The Arrow schema of each table. `schema/tables.json` is held to these by a test."""

import numpy as np
import pyarrow as pa


def _required(name: str, type_: pa.DataType) -> pa.Field:
    return pa.field(name, type_, nullable=False)


VIDLABEL_ANNOTATIONS = pa.schema(
    [
        _required("annotation_id", pa.int64()),
        _required("video_id", pa.string()),
        _required("start_frame", pa.int32()),
        _required("end_frame", pa.int32()),
        _required("kind", pa.string()),
        _required("label", pa.string()),
        ("track_id", pa.int32()),
        ("x0", pa.float32()),
        ("y0", pa.float32()),
        ("x1", pa.float32()),
        ("y1", pa.float32()),
        ("mask", pa.large_binary()),
        ("mask_codec", pa.string()),
        ("view_id", pa.string()),
        _required("origin", pa.string()),
        ("tool", pa.string()),
        ("tool_version", pa.string()),
        ("author", pa.string()),
        ("confidence", pa.float32()),
        _required("status", pa.string()),
        ("extra", pa.string()),
    ]
)

ANNOTATIONS = pa.schema(
    [
        *VIDLABEL_ANNOTATIONS,
        _required("dataset", pa.string()),
        ("area", pa.int64()),
        _required("is_crowd", pa.bool_()),
        ("segment_id", pa.int64()),
    ]
)

SAMPLES = pa.schema(
    [
        _required("dataset", pa.string()),
        _required("video_id", pa.string()),
        _required("width", pa.int32()),
        _required("height", pa.int32()),
        _required("frame_count", pa.int32()),
        _required("labelled", pa.bool_()),
        ("tile_x", pa.int32()),
        ("tile_y", pa.int32()),
        ("zoom", pa.int32()),
        ("west", pa.float64()),
        ("south", pa.float64()),
        ("east", pa.float64()),
        ("north", pa.float64()),
        ("extra", pa.string()),
    ]
)

SPLITS = pa.schema(
    [
        _required("dataset", pa.string()),
        _required("video_id", pa.string()),
        _required("split", pa.string()),
    ]
)

ASSETS = pa.schema(
    [
        _required("dataset", pa.string()),
        _required("video_id", pa.string()),
        _required("frame", pa.int32()),
        ("capture", pa.string()),
        ("captured_on", pa.date32()),
        _required("band", pa.string()),
        _required("root_id", pa.int32()),
        _required("path", pa.string()),
        ("data", pa.large_binary()),
    ]
)

LABELS = pa.schema(
    [
        _required("dataset", pa.string()),
        _required("label", pa.string()),
        _required("label_id", pa.int64()),
        ("is_thing", pa.bool_()),
        ("color", pa.string()),
        ("original_id", pa.int64()),
        ("extra", pa.string()),
    ]
)

DATASETS = pa.schema(
    [
        _required("dataset", pa.string()),
        _required("format", pa.string()),
        _required("roots", pa.list_(pa.string())),
        _required("void_id", pa.int64()),
        ("extra", pa.string()),
    ]
)

SCHEMAS: dict[str, pa.Schema] = {
    "annotations": ANNOTATIONS,
    "samples": SAMPLES,
    "splits": SPLITS,
    "assets": ASSETS,
    "labels": LABELS,
    "datasets": DATASETS,
}

# The tables whose rows belong to a sample. A part holds one file of each.
SAMPLE_TABLES = ("samples", "annotations", "splits", "assets")

BLOB_COLUMNS = {"annotations": "mask", "assets": "data"}

KINDS = ("mask", "box", "marker", "raster")
ORIGINS = ("human", "model", "imported", "other")
REJECTED = "rejected"
STATUSES = ("unreviewed", "approved", REJECTED)
# In the metadata of a Parquet file of `datasets`: a JSON object from each dataset's name to its meaning.
MEANINGS_KEY = b"arrowseg.meanings"


def shortest(value: float) -> float:
    """The shortest decimal that gives the same float32, which is how the tables hold numbers."""
    return float(str(np.float32(value)))
