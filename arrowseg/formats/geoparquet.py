"""GeoParquet: boxes and the exact outlines of masks, in longitude and latitude."""

import json
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import FinishContext, FormatWriter, SelectedRows, WriteContext
from arrowseg.formats.common.outlines import level_edges
from arrowseg.io.output_folder import OutputFolder
from arrowseg.masks.geo import latitude, longitude
from arrowseg.masks.runs import Runs
from arrowseg.model.records import Annotation, Sample
from arrowseg.model.tables import ANNOTATIONS

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_BBOX = pa.struct([(corner, pa.float64()) for corner in _CORNERS])
_COLUMNS = [field for field in ANNOTATIONS if field.name not in ("mask", "mask_codec")]
_BOX_COLUMNS = ("x0", "y0", "x1", "y1")
# With no `crs`, coordinates are WGS 84 longitude and latitude. Meridians and parallels are straight
# lines there, so a pixel's edges need no points between its corners.
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {
        "geometry": {
            "encoding": "WKB",
            "geometry_types": ["MultiPolygon"],
            "orientation": "counterclockwise",
            "covering": {"bbox": {corner: ["bbox", corner] for corner in _CORNERS}},
        }
    },
}
_SCHEMA = pa.schema(
    [*_COLUMNS, ("splits", pa.list_(pa.string())), ("bbox", _BBOX), ("geometry", pa.binary())],
    metadata={"geo": json.dumps(_GEO)},
)
_GROUP_ROWS = 16_384
_GROUP_BYTES = 16 * 2**20


class GeoParquetWriter(FormatWriter[None]):
    holds = frozenset(
        {"mask", "box", "frames", "splits", "georeference", "track_id", "view_id"}
        | {"origin", "author", "confidence", "status", "is_crowd", "extra"}
    )
    shares_folder = True
    file_suffix = ".parquet"

    @classmethod
    def check(cls, rows: SelectedRows) -> None:
        _shapely()
        batches = [(batch.num_rows, batch["west"].null_count) for batch in rows.batches("samples", ["west"])]
        if any(samples for samples, _ in batches) and all(samples == lacking for samples, lacking in batches):
            raise DataError(
                "None of the selected samples has a georeference, which GeoParquet needs. "
                "Select samples whose bounds are not null, or export as parquet."
            )

    def write(self, shard: WriteContext) -> None:
        groups = (pa.RecordBatch.from_pylist(group, _SCHEMA) for group in self._groups(shard))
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

    def _groups(self, shard: WriteContext) -> Iterator[list[dict[str, Any]]]:
        group: list[dict[str, Any]] = []
        size = 0
        for sample in shard.samples():
            for feature in _features(sample, self.job.dataset.name, shard.notices):
                group.append(feature)
                size += len(feature["geometry"]) + len(feature["extra"] or "")
                if len(group) == _GROUP_ROWS or size > _GROUP_BYTES:
                    yield group
                    group, size = [], 0
        if group:
            yield group


def _write(folder: OutputFolder, name: str, groups: Iterable[pa.RecordBatch]) -> None:
    with folder.create(name) as sink, pq.ParquetWriter(sink, _SCHEMA, compression="zstd") as writer:
        for group in groups:
            writer.write_batch(group)


def _features(sample: Sample, dataset: str, notices: NoticeLog) -> Iterator[dict[str, Any]]:
    west, south, east, north = sample.west, sample.south, sample.east, sample.north
    if west is None or south is None or east is None or north is None:
        notices.add(Code.NO_GEOREFERENCE, "Samples without a georeference were left out.", sample.video_id)
        return
    if not sample.annotations:
        notices.add(
            Code.NO_ROWS, "The file has a row per shape, so samples without one do not show.", sample.video_id
        )

    def to_degrees(points: NDArray[np.float64]) -> NDArray[np.float64]:
        x = longitude(points[:, 0], width=sample.width, west=west, east=east)
        # Far outside the frame the Mercator formula overflows, to the right answer: a pole.
        with np.errstate(over="ignore"):
            return np.column_stack(
                [x, latitude(points[:, 1], height=sample.height, north=north, south=south)]
            )

    shapely = _shapely()
    for row in sample.annotations:
        shape = shapely.orient_polygons(shapely.transform(shapely.multipolygons(_polygons(row)), to_degrees))
        if not shape.area:
            notices.add(
                Code.EMPTY_SHAPES, "Empty masks and boxes without area were left out.", sample.video_id
            )
            continue
        yield {
            **{field.name: getattr(row, field.name, None) for field in _COLUMNS},
            **dict(zip(_BOX_COLUMNS, row.box or (), strict=False)),
            "dataset": dataset,
            "video_id": sample.video_id,
            "splits": sample.splits,
            "bbox": shape.bounds,
            "geometry": shape.wkb,
        }


def _polygons(row: Annotation) -> Any:
    """A row's polygons, in pixels."""
    shapely = _shapely()
    if row.mask is None:
        return [shapely.box(*row.box or (0, 0, 0, 0))]
    runs = Runs.decode([row.mask])
    if not runs.areas[0]:
        return [shapely.Polygon()]
    crop, corner = runs.crop(0), runs.boxes[0, :2]
    edges = np.concatenate([level_edges(crop), level_edges(crop.T)[..., ::-1]]) + corner
    # The edges cut the plane into faces, each of them wholly inside the mask or wholly outside.
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges)))
    x, y = (shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.int64) - corner).T
    return faces[crop[y, x]]


def _shapely() -> ModuleType:
    return import_extra("shapely", extra="geo", purpose="GeoParquet export")
