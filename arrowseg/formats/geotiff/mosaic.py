"""Writing all samples as one Cloud Optimized GeoTIFF, of classes or of one raster's amounts."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError, import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_masks import class_map
from arrowseg.formats.classmaps.numbering import number_classes
from arrowseg.formats.common.interface import LEFT_OUT, ExportJob, FinishContext, Rows
from arrowseg.formats.common.mosaic import UNKNOWN, Block, Laid, MosaicWriter, lay_samples
from arrowseg.formats.geotiff.categories import attribute_table
from arrowseg.formats.geotiff.headers import LEGEND_TAG, RASTER_TAG, SUFFIXES
from arrowseg.formats.geotiff.pixel_values import VALUES, choose_void, colour_table, with_nodata
from arrowseg.io.images import cogs
from arrowseg.io.images.rasters import geotiff_bytes
from arrowseg.masks.raster import decode_raster
from arrowseg.model.class_ids import free_fill
from arrowseg.model.records import Sample

# The code of the amount 0.
_FIRST_AMOUNT = UNKNOWN + 1


class _Band(NamedTuple):
    # The value of each code.
    values: NDArray[Any]
    nodata: int | None
    tags: Mapping[str, str]
    colours: Mapping[int, Sequence[int]]
    # Items for GDAL's metadata that rasterio cannot write.
    metadata: str = ""


class CogWriter(MosaicWriter):
    holds = frozenset({"mask", "raster", "frames", "georeference"})
    file_suffixes = SUFFIXES
    block_side = cogs.BLOCK

    @classmethod
    def check(cls, rows: Rows) -> None:
        import_extra("rasterio", extra="geo", purpose="GeoTIFF export")

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None = None) -> None:
        tiling = lay_samples(rows, for_shapes=False)
        if np.prod(cogs.count_blocks(*tiling.frame[1:])) > cogs.MOST_BLOCKS:
            raise tiling.too_large(f"{cogs.MOST_BLOCKS:,} blocks of {cogs.BLOCK} x {cogs.BLOCK} in a mosaic")
        super().__init__(job, rows, notices, tiling.frame)
        if not self.frame.grid.crs:
            message = "These samples have no coordinate system, so their mosaic has none."
            notices.add(Code.NO_GEOREFERENCE, message, *tiling.names, count=len(tiling.names))
        self.has_gaps = tiling.has_gaps()
        self.raster = _raster_label(rows)
        if self.raster is None:
            void, self.nodata = choose_void(job.dataset, void)
            self.numbering = number_classes(job, rows, notices, void=void, allowed=VALUES)
        elif void is not None:
            raise UsageError(f"void is a value of class maps, and {self.raster!r} is a raster. Leave it out.")

    def codes(self, sample: Sample, notices: NoticeLog) -> NDArray[Any]:
        if self.raster is None:
            return class_map(sample, sample.annotations, self.class_codes, notices, fill=self.fill(sample))
        blobs = sample.annotations.of_kind("raster").mask
        if len(blobs) > 1:
            raise DataError(
                f"The sample {sample.video_id!r} has {len(blobs)} rasters of {self.raster!r}, and a mosaic "
                "has room for one. Select one with a condition, or export to a folder."
            )
        if not blobs:
            return np.full((sample.height, sample.width), UNKNOWN, np.uint8)
        amounts = decode_raster(blobs[0] or b"")
        return np.asarray(
            amounts.astype(np.min_scalar_type(int(amounts.max()) + _FIRST_AMOUNT)) + _FIRST_AMOUNT
        )

    def finish(self, results: Sequence[Laid], output: FinishContext) -> None:
        has_gaps = self.has_gaps or any(laid.has_unknown for laid in results)
        if self.raster is None:
            band = self._classes(has_gaps=has_gaps)
        else:
            band = _amounts(self.raster, max(laid.highest_code for laid in results), has_gaps=has_gaps)
        grid, width, height = self.frame
        blank = np.full((cogs.BLOCK, cogs.BLOCK), band.values[UNKNOWN])
        place = {"crs": grid.crs, "transform": grid.transform}
        model = geotiff_bytes(blank[:1, :1], band.tags, band.colours, nodata=band.nodata, **place)
        paint = partial(_paint, band.values)
        blocks = (((own.row, own.column), partial(paint, own)) for own in self.blocks(output.spooled))
        with output.folder.create(self.job.file or "") as out:
            cogs.write_cog(out, model, (width, height), blocks, blank, band.metadata)

    def _classes(self, *, has_gaps: bool) -> _Band:
        legend, by_label = self.numbering.legend, self.numbering.values
        if legend.void is None and has_gaps:
            legend = msgspec.structs.replace(legend, void=free_fill(by_label.values()))
        void = legend.void or 0
        # With `void=`, a pixel with no mask is written as void, though it wins its place as background does.
        is_void = self.numbering.has_void and not self.job.dataset.meaning.has_void
        background = by_label.get(LEFT_OUT, void)
        values = [void, void if is_void else background, background]
        values += [by_label[label.label] for label in self.classes]
        nodata = legend.void if self.nodata is None else self.nodata
        table = with_nodata(np.array(values, np.min_scalar_type(max(values))), self.numbering, nodata)
        colours = colour_table(self.job.dataset, self.numbering)
        names = {own.id: own.name for own in legend.classes}
        tags = {LEGEND_TAG: msgspec.json.encode(legend).decode()}
        return _Band(table, nodata, tags, colours, attribute_table(names, colours) if names else "")


def _amounts(label: str, highest_code: int, *, has_gaps: bool) -> _Band:
    """Nodata is the highest value of a type in which no amount is that."""
    amounts = np.arange(highest_code + 1) - _FIRST_AMOUNT
    dtype = np.min_scalar_type(max(int(amounts[-1]) + has_gaps, 0))
    nodata = int(np.iinfo(dtype).max) if has_gaps else None
    amounts[UNKNOWN] = nodata or 0
    return _Band(amounts.astype(dtype), nodata, {RASTER_TAG: label}, {})


def _paint(values: NDArray[Any], block: Block) -> NDArray[Any]:
    return values.take(block.codes())


def _raster_label(rows: Rows) -> str | None:
    """None for a map of classes."""
    rasters, has_masks = set(), False
    for batch in rows.batches("annotations", ["kind", "label"]):
        for row in pa.table(batch).group_by(["kind", "label"]).aggregate([]).to_pylist():
            has_masks |= row["kind"] == "mask"
            rasters |= {row["label"]} if row["kind"] == "raster" else set()
    if len(rasters) + has_masks > 1:
        held = ", ".join([*["masks"] * has_masks, *(f"the raster {label!r}" for label in sorted(rasters))])
        raise DataError(
            f"A mosaic has one band, and the selection has {held}. "
            "Choose with kind= (--kind) or label= (--label), or export to a folder."
        )
    return min(rasters, default=None)
