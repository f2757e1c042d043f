"""Reading one label raster as a sample."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import colour_value
from arrowseg.formats.classmaps.map_reader import MOST_USUAL_VALUES, MapFiles
from arrowseg.formats.classmaps.rows import ClassRows
from arrowseg.formats.common.interface import Item, ReadContext, Stamped
from arrowseg.formats.common.reading import blame
from arrowseg.formats.geotiff.bands import Band, by_colours, colour_table, read_band
from arrowseg.formats.geotiff.categories import read_categories, read_legend
from arrowseg.formats.geotiff.headers import (
    LEGEND_TAG,
    RASTER_TAG,
    SUFFIXES,
    TiffHeader,
    header_of,
    read_header,
)
from arrowseg.formats.geotiff.nodata import AS_NODATA
from arrowseg.formats.geotiff.scenes import Images
from arrowseg.geo.alignment import UNTURNED, Turn
from arrowseg.io.images.files import image_size
from arrowseg.io.images.rasters import METADATA_ENDING, find_sidecars, open_raster, open_tiff_header
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import NO_ANNOTATIONS, Annotations
from arrowseg.model.placed import on_grid
from arrowseg.model.placements import image_files
from arrowseg.model.records import Label, Sample

_GREY = 0x010101
# How many pixels from its middle a file is looked at, since a scene may be huge.
_GLANCE = 256
_MOST_AMOUNT = 2**16 - 1


class Tile(NamedTuple):
    files: MapFiles
    images: Images


@dataclass(frozen=True)
class TileReader(Stamped):
    maps: Location
    photos: Location
    rows_of: ClassRows
    # The user's void, which holds beside a file's nodata.
    given_void: int | None
    # The classes' values by their colours, and whether the classes have no other numbers than their places.
    colours: Mapping[int, int]
    by_palette: bool
    # The names that the dataset took from a file's metadata. None if its classes come from elsewhere.
    categories: Mapping[int, str] | None
    # A void that the dataset being appended to took from nodata, and that may be a class in other files.
    earlier_nodata: int | None

    def __call__(self, item: Item[Tile], context: ReadContext) -> Sample:
        (files, (assets, turn, fault)), rows = item.payload, NO_ANNOTATIONS
        if files.map is None:
            photo = self.photos / (files.photo or "")
            is_tiff = photo.suffix.lower() in SUFFIXES
            header = read_header(photo) if is_tiff else TiffHeader(*image_size(photo).upright, None, None, "")
        else:
            with blame(file := self.maps / files.map):
                if fault:
                    raise DataError(fault)
                sidecars = find_sidecars(file)
                names = read_categories(sidecars[METADATA_ENDING]) if METADATA_ENDING in sidecars else {}
                with open_raster(file.read(), "it", sidecars=sidecars) as raster:
                    header = header_of(raster, file)
                    if not names and (legend := read_legend(raster)):
                        names = {own.id: own.name for own in legend.classes}
                    rows = self._rows(raster, header.nodata, item.payload, context)
                self._check_names(names, rows)
        sample = Sample(
            item.video_id,
            *turn.of_size(header.width, header.height),
            frame_count=assets[-1].frame + 1 if assets else 1,
            labelled=files.map is not None,
            splits=files.splits,
            assets=assets,
            annotations=rows,
        )
        if footprint := header.footprint:
            sample = on_grid(sample, (footprint if turn == UNTURNED else footprint.turned(turn)).grid)
        if sample.west is None and context.like is None:
            message = (
                "These files have no coordinate system that is tied to the Earth, so they have no bounds."
            )
            context.notices.add(Code.NO_GEOREFERENCE, message, files.map or files.photo)
        return sample

    def for_stamp(self) -> object:
        """`categories` and `earlier_nodata` only refuse files."""
        return (
            self.maps,
            self.photos,
            self.rows_of,
            self.given_void,
            self.colours,
            bool(self.colours) and self.by_palette,
        )

    def files(self, item: Item[Tile]) -> list[tuple[Location | None, Location | None]]:
        files, images = item.payload
        others = (self.photos / path for asset in images.assets for path in image_files(asset.path))
        return [files.located(self.maps, self.photos), *((None, file) for file in others)]

    def is_label_file(self, file: Location) -> bool:
        """Whether it is a TIFF with one band of a few ids, unlike a scene or a map of heights."""
        if file.suffix.lower() in SUFFIXES:
            with suppress(DataError), blame(file), open_tiff_header(file) as raster:
                if raster.count == 1:
                    middle = [
                        (max(side // 2 - _GLANCE, 0), min(side // 2 + _GLANCE, side)) for side in raster.shape
                    ]
                    values = np.unique(raster.read(1, window=tuple(middle), masked=True).compressed())
                    return len(values) <= MOST_USUAL_VALUES and bool((values.real % 1 == 0).all())
        return False

    def _rows(self, raster: Any, nodata: int | None, tile: Tile, context: ReadContext) -> Annotations:
        band, table, turn = read_band(raster), colour_table(raster), tile.images.turn
        if label := raster.tags().get(RASTER_TAG, self.rows_of.raster_label):
            pixels = LabelMap.from_array(turn.of_pixels(_amounts(band, nodata, self.given_void)))
            return replace(self.rows_of, raster_label=label)(pixels, tile.files, context)
        has_nodata = raster.nodata is not None or band.hidden is not None
        if (coloured := self._by_colour(band, nodata, table, is_rgb=raster.count >= 3)) is not None:
            band, nodata, table = coloured, None, []
        if nodata is not None:
            context.values.add(AS_NODATA + nodata)
        pixels, void = self._with_one_void(band, nodata, turn, context, has_nodata=has_nodata)
        rows = self.rows_of(pixels, tile.files, context, void)
        # A mosaic's table also has colours for the classes that have none of their own.
        table = [] if LEGEND_TAG in raster.tags() else table
        for name, value in zip(rows.label, rows.segment_id, strict=True):
            if table and value is not None:
                own = self.rows_of.key.labels.get(value) or Label(name, value)
                colour = own.color or (table[value] if value < len(table) else "#000000")
                context.labels[name] = msgspec.structs.replace(own, color=colour)
        return rows

    def _by_colour(self, band: Band, nodata: int | None, table: list[str], *, is_rgb: bool) -> Band | None:
        """The classes of a map whose colours tell them, and not its numbers."""
        if band.is_colour:
            return by_colours(band, band.values, self.colours)
        if not self.colours or band.values.dtype != np.uint8 or not (is_rgb or (table and self.by_palette)):
            return None
        palette = [grey * _GREY for grey in range(256)] if is_rgb else list(map(colour_value, table))
        colours = np.array([*palette, *[0] * 256], np.uint32)[band.values]
        try:
            return by_colours(band.hiding({nodata} - {None}), colours, self.colours)  # type: ignore[arg-type]
        except DataError:
            if self.by_palette:
                raise
            return None

    def _with_one_void(
        self, band: Band, nodata: int | None, turn: Turn, context: ReadContext, *, has_nodata: bool
    ) -> tuple[LabelMap, int | None]:
        """The map with all that is void made one value, and that value if the file has a void."""
        key = self.rows_of.key
        voids = {void for void in (nodata, self.given_void) if void is not None}
        values, spare = band.values, None
        if band.hidden is not None or values.dtype.kind != "u" or values.itemsize > 4:
            values, spare = band.hiding(voids).whole(None)
        pixels = LabelMap.from_array(turn.of_pixels(values))
        if not voids and not has_nodata:
            return pixels, None
        present = pixels.values()
        voids = voids if spare is None else {spare}
        if key.meaning.has_void and key.blank in present and key.blank not in voids:
            if key.blank == self.earlier_nodata and nodata is not None:
                raise DataError(
                    f"its nodata is {nodata}, so its value {key.blank} may be a class, but in the "
                    f"dataset that is void. If it is void here too, give void={key.blank} (--void). If not, "
                    "ingest all the files again with mode='replace' (--replace)."
                )
            context.values.add(key.blank)
            voids.add(key.blank)
        found = voids.intersection(present)
        void = min(found, default=max(present[-1], key.blank) + 1)
        if len(found) > 1:
            pixels = pixels.renumber({value: void if value in found else value for value in present})
        return pixels, void

    def _check_names(self, names: Mapping[int, str], rows: Annotations) -> None:
        if self.categories is None:
            return
        for value in names.keys() & set(rows.segment_id):
            if names[value] != (other := self.categories.get(value)):
                raise DataError(
                    f"its metadata names the value {value} {names[value]!r}, and another file's "
                    f"{other!r}. Give the right names as classes= (--classes), or ingest each file alone."
                )


def _amounts(band: Band, *voids: int | None) -> Any:
    """A raster of amounts has 0 where it has no value."""
    if band.is_colour:
        raise DataError("it has 3 bands, and a raster of amounts has one. Keep that band alone.")
    band = band.hiding([void for void in voids if void is not None])
    shown = band.values[~band.hidden]  # type: ignore[operator]
    is_wrong = (shown < 0) | (shown > _MOST_AMOUNT) | (np.floor(shown) != shown)
    if is_wrong.any():
        value = shown[is_wrong][0]
        fault = "negative value" if value < 0 else "value" if value > _MOST_AMOUNT else "fraction"
        raise DataError(
            f"it has the {fault} {value:g}, and a raster holds whole amounts from 0 to {_MOST_AMOUNT:,}. "
            "Rescale it, as `gdal_translate -ot UInt16 -scale` does. If that value means no data, give it as "
            "void= (--void)."
        )
    return band.whole(0)[0].astype(np.uint8 if band.values.dtype == np.uint8 else np.uint16)
