"""Writing a row for each 4-connected region of a class, in the mosaic of all samples."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.flattening import flatten
from arrowseg.formats.common.interface import LEFT_OUT, ExportJob, FinishContext, Rows
from arrowseg.formats.common.mosaic import FIRST_CLASS, Laid, MosaicWriter, lay_samples
from arrowseg.formats.geoparquet import pages
from arrowseg.formats.geoparquet.columns import CORNERS, with_geometry
from arrowseg.formats.geoparquet.degrees import Projection, wkb_size
from arrowseg.formats.geoparquet.joining import Joiner
from arrowseg.formats.geoparquet.parts import Records, Regions, trace
from arrowseg.geo.wrapping import import_shapely
from arrowseg.io.spill import Spill, new_spill
from arrowseg.model.records import Sample
from arrowseg.model.tables import LABELS
from arrowseg.parallel.readahead import ahead

_SCHEMA = with_geometry(
    [
        *map(LABELS.field, ("dataset", "label", "label_id")),
        *(pa.field("area", pa.int64()), pa.field("ground_area", pa.float64())),
    ]
)
# A region of more bytes than this is never in memory, and is a row group of its own.
_GROUP_BYTES = 8 * 2**20


class _Encoded(NamedTuple):
    table: Records
    bounds: NDArray[np.float64]
    # As a page holds them.
    geometries: bytes


class DissolvingWriter(MosaicWriter):
    holds = frozenset({"mask", "frames", "georeference"})
    shares_folder = True
    file_suffixes = (".parquet",)
    block_side = 1024

    @classmethod
    def check(cls, rows: Rows) -> None:
        import_shapely()

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, dissolve: bool) -> None:
        tiling = lay_samples(rows, for_shapes=True)
        super().__init__(job, rows, notices, tiling.frame)
        self.projection = Projection(tiling)

    def codes(self, sample: Sample, notices: NoticeLog) -> NDArray[Any]:
        rows = sample.annotations
        empty = sum(
            label != LEFT_OUT and area == 0 for label, area in zip(rows.label, rows.area, strict=True)
        )
        notices.add(Code.EMPTY_SHAPES, "Empty masks were left out.", sample.video_id, count=empty)
        codes = [self.class_codes[label] for label in rows.label]
        dtype = np.min_scalar_type(FIRST_CLASS + len(self.classes))
        return flatten(sample, rows, codes, notices, fill=self.fill(sample), dtype=dtype)

    def finish(self, results: Sequence[Laid], output: FinishContext) -> None:
        own = f"regions-{uuid.uuid5(uuid.NAMESPACE_OID, self.job.dataset.name).hex[:16]}.parquet"
        place, style = self.projection.place, self.projection.style
        with new_spill() as spill, output.folder.create(self.job.file or own) as out:
            blocks = ahead(partial(trace, place=place, style=style), self.blocks(output.spooled))
            regions = Joiner(spill, self.block_side, style).regions(blocks)
            file = pages.PageFile(out, _SCHEMA)
            for group in _grouped(ahead(self._encoded_if_small, regions)):
                with new_spill() as staged:
                    table, bounds, geometries = self._staged(group, staged)
                    file.write_group(
                        len(table), self._pages(table, bounds, staged) | {"geometry": geometries}
                    )
            file.close()

    def _encoded_if_small(self, regions: Regions) -> _Encoded | Regions:
        is_large = len(regions.table) == 1 and wkb_size(regions) > _GROUP_BYTES
        return regions if is_large else self._encoded(regions)

    def _encoded(self, regions: Regions) -> _Encoded:
        shapely, shapes = import_shapely(), self.projection.shapes(regions)
        wkbs = shapely.to_wkb(shapes).tolist()
        values = chain.from_iterable(zip(map(pages.length_prefix, map(len, wkbs)), wkbs, strict=True))
        return _Encoded(regions.table, shapely.bounds(shapes), b"".join(values))

    def _staged(
        self, group: Regions | list[_Encoded], spill: Spill
    ) -> tuple[Records, NDArray[np.float64], pages.Page]:
        """A row group's regions, their bounds, and their page of geometries."""
        if isinstance(group, Regions):
            size, bounds = self._checked_size(group), np.array([np.inf, np.inf, -np.inf, -np.inf])
            pieces = chain([pages.length_prefix(size)], self.projection.stream(group, bounds))
            page = pages.stream_page(spill, pieces)
            if not self.projection.meet_seams(bounds):
                return group.table, bounds[None], page
            group = [self._encoded(group)]
        tables, all_bounds, geometries = zip(*group, strict=True)
        return np.concatenate(tables), np.concatenate(all_bounds), pages.stream_page(spill, geometries)

    def _checked_size(self, region: Regions) -> int:
        if (size := wkb_size(region)) > pages.MOST_VALUE_BYTES:
            label = self.classes[region.table["code"][0] - FIRST_CLASS].label
            raise DataError(
                f"The outline of one region of {label!r} takes {size:,} bytes, and a value in Parquet has "
                f"room for {pages.MOST_VALUE_BYTES:,}. Leave that class out with label= (--label), "
                "or export one area at a time with bbox= (--bbox)."
            )
        return size

    def _pages(self, table: Records, bounds: NDArray[np.float64], spill: Spill) -> dict[str, pages.Page]:
        classes = table["code"] - FIRST_CLASS
        ids = np.array([label.label_id for label in self.classes], np.int64)
        numbers = {"label_id": ids[classes], "area": table["area"], "ground_area": table["ground_area"]}
        numbers |= {f"bbox.{corner}": own for corner, own in zip(CORNERS, bounds.T, strict=True)}
        names = np.array([_text(label.label) for label in self.classes], object)
        texts = {"dataset": _text(self.job.dataset.name) * len(table), "label": b"".join(names[classes])}
        return {
            **{name: pages.number_page(spill, own) for name, own in numbers.items()},
            **{name: pages.stream_page(spill, [own]) for name, own in texts.items()},
        }


def _text(text: str) -> bytes:
    return pages.length_prefix(len(data := text.encode())) + data


def _grouped(batches: Iterable[_Encoded | Regions]) -> Iterator[Regions | list[_Encoded]]:
    group, size = [], 0
    for batch in batches:
        if isinstance(batch, Regions):
            yield batch
            continue
        group.append(batch)
        if (size := size + len(batch.geometries)) > _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
