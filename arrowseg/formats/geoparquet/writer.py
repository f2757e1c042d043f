"""Writing boxes and the exact outlines of masks, in longitude and latitude."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import ExportJob, FinishContext, FormatWriter, Rows, WriteContext
from arrowseg.formats.geoparquet.columns import with_geometry
from arrowseg.formats.geoparquet.dissolve import DissolvingWriter
from arrowseg.geo.places import Place
from arrowseg.geo.wrapping import import_shapely, in_degrees
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.masks.places import multipolygons
from arrowseg.model.annotations import DEFAULTS, Annotations
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.records import Sample
from arrowseg.model.tables import ANNOTATIONS

_COLUMNS = [field for field in ANNOTATIONS if field.name not in ("mask", "mask_codec")]
_SCHEMA = with_geometry([*_COLUMNS, pa.field("splits", pa.list_(pa.string()))])
_GROUP_ROWS = 16_384
_GROUP_BYTES = 16 * 2**20
# A folder of such a name would pass for a file that no GIS can open.
_OTHER_FORMATS = (".fgb", ".geojson", ".gpkg", ".kml", ".shp")


class GeoParquetWriter(FormatWriter[None]):
    holds = frozenset(
        {"mask", "box", "frames", "splits", "georeference", "track_id", "view_id"}
        | {"origin", "author", "confidence", "status", "is_crowd", "extra"}
    )
    shares_folder = True
    has_frames = False
    file_suffixes = (".parquet",)

    @classmethod
    def variant(cls, suffix: str, options: Mapping[str, Any]) -> type[FormatWriter[Any]]:
        if suffix in _OTHER_FORMATS:
            raise UsageError(
                f"geoparquet writes no {suffix} file. Give a name that ends in .parquet, which QGIS opens "
                "and GeoPandas can save in another format."
            )
        return DissolvingWriter if options.get("dissolve") else cls

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, dissolve: bool = False) -> None:
        super().__init__(job, rows, notices)

    @classmethod
    def check(cls, rows: Rows) -> None:
        import_shapely()
        batches = [(batch.num_rows, batch["west"].null_count) for batch in rows.batches("samples", ["west"])]
        if any(samples for samples, _ in batches) and all(samples == lacking for samples, lacking in batches):
            raise DataError(
                "None of the selected samples has a georeference, which GeoParquet needs. "
                "Select samples whose bounds are not null, or export as parquet."
            )

    def write(self, shard: WriteContext) -> None:
        groups = self._groups(shard)
        if not self.job.file:
            _write(shard.folder, f"part-{shard.index:05}.parquet", groups)
            return
        for group in groups:
            shard.spool.add("groups", group.serialize().to_pybytes())

    def finish(self, results: Sequence[None], output: FinishContext) -> None:
        if self.job.file:
            messages = chain.from_iterable(
                map(pa.ipc.MessageReader.open_stream, output.spooled.read("groups"))
            )
            _write(output.folder, self.job.file, (pa.ipc.read_record_batch(m, _SCHEMA) for m in messages))
        elif not results:
            # A dataset with no rows still gets a file, which gives its columns.
            _write(
                output.folder,
                f"empty-{uuid.uuid5(uuid.NAMESPACE_OID, self.job.dataset.name).hex[:16]}.parquet",
                [],
            )

    def _groups(self, shard: WriteContext) -> Iterator[pa.RecordBatch]:
        group: dict[str, list[Any]] = defaultdict(list)
        size = 0
        for sample in shard.samples():
            features = _features(sample, self.job.dataset.name, shard.notices)
            for name, values in features.items():
                group[name] += values
            size += sum(map(len, filter(None, (*features.get("geometry", ()), *features.get("extra", ())))))
            if len(group["geometry"]) >= _GROUP_ROWS or size > _GROUP_BYTES:
                yield pa.RecordBatch.from_pydict(group, _SCHEMA)
                group, size = defaultdict(list), 0
        if group["geometry"]:
            yield pa.RecordBatch.from_pydict(group, _SCHEMA)


def _write(folder: OutputFolder, name: str, groups: Iterable[pa.RecordBatch]) -> None:
    with folder.create(name) as sink, pq.ParquetWriter(sink, _SCHEMA, compression="zstd") as writer:
        for group in groups:
            writer.write_batch(group)


def _features(sample: Sample, dataset: str, notices: NoticeLog) -> dict[str, Sequence[Any]]:
    """The file's columns for one sample."""
    if (place := Place.of(sample)) is None:
        notices.add(Code.NO_GEOREFERENCE, "Samples without a georeference were left out.", sample.video_id)
        return {}
    if not sample.annotations:
        notices.add(
            Code.NO_ROWS, "The file has a row per shape, so samples without one do not show.", sample.video_id
        )
        return {}

    shapely = import_shapely()
    try:
        shapes = in_degrees(_multipolygons(sample.annotations), place, sample.annotations.has_mask)
    except DataError as error:
        raise DataError(f"The sample {sample.video_id!r} {error}") from error
    has_area = shapely.area(shapes) > 0
    message = "Empty masks and boxes without area were left out."
    notices.add(Code.EMPTY_SHAPES, message, sample.video_id, count=int((~has_area).sum()))
    rows, shapes = sample.annotations.where(has_area), shapes[has_area]
    corners = np.array(rows.box).reshape(-1, 4).T.tolist()
    return {
        **{field.name: rows.column(field.name) for field in _COLUMNS if field.name in DEFAULTS},
        **dict(zip(BOX_COLUMNS, corners, strict=True)),
        "dataset": [dataset] * len(rows),
        "video_id": [sample.video_id] * len(rows),
        "splits": [sample.splits] * len(rows),
        "bbox": list(map(tuple, shapely.bounds(shapes).tolist())),
        "geometry": shapely.to_wkb(shapes).tolist(),
    }


def _multipolygons(rows: Annotations) -> NDArray[Any]:
    """Each row's shape, in pixels."""
    shapely, is_mask = import_shapely(), np.array(rows.has_mask)
    shapes = np.empty(len(rows), object)
    if is_mask.any():
        shapes[is_mask] = multipolygons(rows.runs())
    if not is_mask.all():
        boxes = shapely.box(*np.array(rows.of_kind("box").box).T)
        shapes[~is_mask] = shapely.multipolygons(boxes[:, None])
    return shapes
