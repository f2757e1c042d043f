"""Writing class maps and rasters as GeoTIFF."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.writer import ClassMapWriter
from arrowseg.formats.common.interface import LEFT_OUT, ExportJob, Rows, WriteContext
from arrowseg.formats.geotiff.headers import RASTER_TAG, check_void
from arrowseg.geo.grids import GRID_KEY, grid_of
from arrowseg.geo.places import Place
from arrowseg.io.images.rasters import geotiff_bytes
from arrowseg.masks.raster import decode_raster
from arrowseg.model.extras import unpack_extra
from arrowseg.model.palette import label_rgb
from arrowseg.model.records import Sample

_VALUES = range(2**31)


class GeoTiffWriter(ClassMapWriter):
    holds = frozenset({"mask", "raster", "splits", "images", "georeference"})
    extra_key = GRID_KEY

    @classmethod
    def check(cls, rows: Rows) -> None:
        import_extra("rasterio", extra="geo", purpose="GeoTIFF export")

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None = None) -> None:
        dataset, nodata = job.dataset, check_void(void)
        if nodata is None and dataset.meaning.has_void:
            nodata = unpack_extra(GRID_KEY, dataset.extra).get("void")
        void = nodata
        if nodata is not None and nodata < 0:
            # A negative void is painted as a value that no class has, and then replaced.
            void = min(
                max([dataset.void_id, *(label.label_id or 0 for label in dataset.labels)]) + 1, _VALUES[-1]
            )
        super().__init__(job, rows, notices, void=void, allowed=_VALUES)
        self.nodata = self.numbering.legend.void if nodata is None else nodata
        self.colours = self._colour_table()

    def _colour_table(self) -> dict[int, tuple[int, ...]]:
        """The source's own table, with each label's colour at the value that the label now has."""
        dataset, values = self.job.dataset, self.numbering.values
        kept = unpack_extra(GRID_KEY, dataset.extra).get("colours", [])
        table = {value: tuple(bytes.fromhex(colour[1:])) for value, colour in enumerate(kept)}
        if not table and not any(label.color for label in dataset.labels):
            return {}
        own = dict(table)
        if (blank := self.numbering.fill(Sample("", 1, 1))) != dataset.void_id and dataset.void_id in own:
            table[blank] = own[dataset.void_id]
        if values.get(LEFT_OUT, blank) != blank:
            table[values[LEFT_OUT]] = (0, 0, 0)
        for label in dataset.labels:
            if label.label in values and label.label not in dataset.meaning.void_labels:
                by_id = None if label.color else own.get(label.label_id or 0)
                table[values[label.label]] = by_id or label_rgb(label)
        return table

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
        if not rasters or any(label != LEFT_OUT for label in masks.label):
            pixels = self.class_map(sample, masks, shard.notices)
            shard.folder.write(
                f"{names.pop(0)}.tif",
                geotiff_bytes(self._with_nodata(pixels), {}, self.colours, nodata=self.nodata, **place),
            )
        for name, label, blob in zip(names, rasters.label, rasters.mask, strict=False):
            shard.folder.write(
                f"{name}.tif", geotiff_bytes(decode_raster(blob or b""), {RASTER_TAG: label}, None, **place)
            )

    def _with_nodata(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if self.nodata is None:
            return pixels
        if self.nodata >= 0:
            return pixels.astype(np.promote_types(pixels.dtype, np.min_scalar_type(self.nodata)), copy=False)
        highest = max(self.numbering.values.values(), default=0)
        signed = pixels.astype(np.int16 if max(highest, -self.nodata - 1) < 2**15 else np.int32)
        signed[pixels == self.numbering.legend.void] = self.nodata
        return signed
