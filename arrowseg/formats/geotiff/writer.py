"""Writing class maps and rasters as GeoTIFF."""

from collections.abc import Mapping
from typing import Any

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.writer import ClassMapWriter
from arrowseg.formats.common.interface import ExportJob, FormatWriter, Rows, WriteContext
from arrowseg.formats.geotiff.headers import RASTER_TAG
from arrowseg.formats.geotiff.mosaic import CogWriter
from arrowseg.formats.geotiff.pixel_values import VALUES, choose_void, colour_table, has_colours, with_nodata
from arrowseg.geo.grids import GRID_KEY, grid_of
from arrowseg.geo.places import Place
from arrowseg.io.images.rasters import geotiff_bytes
from arrowseg.masks.raster import decode_raster
from arrowseg.model.records import Sample


class GeoTiffWriter(ClassMapWriter):
    holds = frozenset({"mask", "raster", "splits", "images", "georeference"})
    extra_key = GRID_KEY

    @classmethod
    def check(cls, rows: Rows) -> None:
        import_extra("rasterio", extra="geo", purpose="GeoTIFF export")

    @classmethod
    def variant(cls, suffix: str, options: Mapping[str, Any]) -> type[FormatWriter[Any]]:
        return CogWriter if suffix in CogWriter.file_suffixes else cls

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None = None) -> None:
        void, nodata = choose_void(job.dataset, void)
        super().__init__(job, rows, notices, void=void, allowed=VALUES)
        self.nodata = self.numbering.legend.void if nodata is None else nodata
        self.colours = colour_table(job.dataset, self.numbering) if has_colours(job.dataset) else {}

    def write_map(self, shard: WriteContext, sample: Sample) -> None:
        masks, rasters = sample.annotations.of_kind("mask"), sample.annotations.of_kind("raster")
        grid = ground.grid() if (ground := Place.of(sample)) else grid_of(sample.extra)
        place = {"crs": grid.crs, "transform": grid.transform} if grid else {}
        if ground is None:
            shard.notices.add(
                Code.NO_GEOREFERENCE,
                "These samples have no place on the map, so their files have none.",
                sample.video_id,
            )
        names = [
            sample.video_id,
            *(f"{sample.video_id}.raster{number + 1}" for number in range(len(rasters))),
        ]
        if not rasters or any(label.label in masks.label for label in self.job.labels):
            pixels = self.class_map(sample, masks, shard.notices)
            shard.folder.write(
                f"{names.pop(0)}.tif",
                geotiff_bytes(
                    with_nodata(pixels, self.numbering, self.nodata),
                    {},
                    self.colours,
                    nodata=self.nodata,
                    **place,
                ),
            )
        for name, label, blob in zip(names, rasters.label, rasters.mask, strict=False):
            shard.folder.write(
                f"{name}.tif", geotiff_bytes(decode_raster(blob or b""), {RASTER_TAG: label}, None, **place)
            )
