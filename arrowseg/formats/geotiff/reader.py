"""Reading a GeoTIFF of labels, or a folder of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import Classes
from arrowseg.formats.classmaps.layouts import PHOTO_FOLDERS, Layout, find_pairs, read_layout
from arrowseg.formats.classmaps.legend import IMAGES, SPLITS, read_declared
from arrowseg.formats.classmaps.map_reader import MapFiles
from arrowseg.formats.classmaps.rows import ClassRows, raster_label
from arrowseg.formats.classmaps.values import ValueKey, decide, with_review
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import note_unpaired, photos_by_stem, read_split_lists
from arrowseg.formats.common.reading import blame
from arrowseg.formats.geotiff.headers import (
    RASTER_TAG,
    SUFFIXES,
    TiffHeader,
    check_void,
    header_of,
    read_header,
    void_id_for,
)
from arrowseg.formats.geotiff.scenes import pair_by_ground
from arrowseg.geo.grids import GRID_KEY
from arrowseg.io.images.rasters import open_raster
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import NO_ANNOTATIONS
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Asset, Sample

_GLANCE = 200


def detect(path: Location) -> bool:
    if path.is_file():
        return path.suffix.lower() in SUFFIXES
    if find_pairs(path, SUFFIXES):
        return True
    entries = [entry for entry in path.entries(_GLANCE) if entry.name not in (IMAGES, SPLITS)]
    has_maps = any(name.lower().endswith(SUFFIXES) for name, _ in entries)
    return (
        has_maps and not any(entry.is_folder for entry in entries) and path.name.lower() not in PHOTO_FOLDERS
    )


def plan(
    source: Source,
    *,
    classes: Classes | None = None,
    void: int | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[MapFiles]]:
    path, void = source.path, check_void(void)
    if path.is_file():
        folder, name = path.parent, path.stem
        members = read_split_lists(splits, {path.stem: name, path.name: name}.get, source.notices)
        photo = photos_by_stem(images.walk()).get(name) if images and images != folder else None
        layout = Layout({name: MapFiles(path.name, photo, members.get(name, ()))}, images or folder)
    else:
        folder, name = path, path.name
        layout = read_layout(path, SUFFIXES, images, splits, source.notices, classes=classes, by_name=False)
    samples = _with_scenes(source, folder, layout, are_named=images is not None)
    first = _first_header(folder, samples)
    classes = layout.class_file if classes is None else classes
    dtype, nodata = (first.dtype, first.nodata) if first else ("", None)
    declared = read_declared(source, name, classes, None if void is None else void_id_for(void, dtype))
    stated = void
    if void is None and nodata is not None and not declared.follows:
        stated, declared = nodata, declared._replace(void=void_id_for(nodata, dtype))
    pixels = first.width * first.height if first else 0
    items = [Item(video_id, files, pixels) for video_id, files in samples.items()]
    extra = None if stated in (None, declared.void) else pack_extra(GRID_KEY, {"void": stated})
    amounts = raster_label(source) if classes is None else None

    def build(key: ValueKey) -> DatasetPlan[MapFiles]:
        read = _Reader(folder, layout.photos, ClassRows(key, declared.is_settled, amounts), void, stated)
        return DatasetPlan(name, items, read, "geotiff", layout.photos, extra=extra)

    return [with_review(declared, build, decide(declared, frozenset()))]


def _with_scenes(source: Source, folder: Location, layout: Layout, *, are_named: bool) -> dict[str, MapFiles]:
    samples = layout.samples
    maps = {video_id: folder / files.map for video_id, files in samples.items() if files.map}
    own = set(maps.values())
    names = [name for name in layout.photos.walk() if layout.photos / name not in own]
    if not are_named and layout.photos == folder:
        names = [name for name in names if not {*name.lower().split("/")[:-1]}.isdisjoint(PHOTO_FOLDERS)]
        names = names if source.path == folder else []
    if not names and not are_named:
        return samples
    photos = {video_id: files.photo for video_id, files in samples.items() if files.photo and not files.map}
    photos |= pair_by_ground(
        maps, {video_id: files.photo for video_id, files in samples.items()}, layout.photos, names
    )
    spare = set(photos_by_stem(names).values()) - set(photos.values())
    note_unpaired(samples, {*photos, *spare}, source.notices)
    return {
        video_id: MapFiles(files.map, photos.get(video_id), files.splits)
        for video_id, files in samples.items()
    }


def _first_header(folder: Location, samples: dict[str, MapFiles]) -> TiffHeader | None:
    for files in samples.values():
        if files.map:
            with suppress(DataError):
                return read_header(folder / files.map)
    return None


@dataclass(frozen=True)
class _Reader:
    maps: Location
    photos: Location
    rows_of: ClassRows
    # The user's void, which holds beside a file's nodata, and that of a file with neither.
    given_void: int | None
    usual_void: int | None

    def __call__(self, item: Item[MapFiles], context: ReadContext) -> Sample:
        files, rows = item.payload, NO_ANNOTATIONS
        if files.map is None:
            header = read_header(self.photos / (files.photo or ""))
        else:
            with blame(file := self.maps / files.map), open_raster(file.read(), "it") as raster:
                header = header_of(raster)
                rows_of = replace(
                    self.rows_of, raster_label=raster.tags().get(RASTER_TAG, self.rows_of.raster_label)
                )
                values, nodata = _values(raster), None
                if not rows_of.raster_label:
                    values, nodata = self._with_one_void(values, raster, header)
                elif values.min() < 0 or values.max() >= 2**16:
                    raise DataError(
                        "it has amounts outside 0 to 65,535, which a raster cannot hold. Rescale it."
                    )
                elif values.dtype != np.uint8:
                    values = values.astype(np.uint16)
                rows = rows_of(LabelMap.from_array(values), files, context, nodata)
        bounds = header.grid.bounds(header.width, header.height) if header.grid else None
        if bounds is None:
            message = (
                "These files have no coordinate system that is tied to the Earth, so they have no bounds."
            )
            context.notices.add(Code.NO_GEOREFERENCE, message, files.map or files.photo)
        return Sample(
            item.video_id,
            header.width,
            header.height,
            labelled=files.map is not None,
            extra=pack_extra(GRID_KEY, msgspec.structs.asdict(header.grid)) if header.grid else None,
            splits=files.splits,
            assets=[Asset(files.photo)] if files.photo else (),
            annotations=rows,
            **(bounds._asdict() if bounds else {}),
        )

    def _with_one_void(
        self, values: NDArray[Any], raster: Any, header: TiffHeader
    ) -> tuple[NDArray[Any], int | None]:
        """The values with all that is void made one number from 0, and that number if the file has a void."""
        voids = {header.nodata, self.given_void} - {None} or {self.usual_void} - {None}
        has_mask = any(flag.name == "per_dataset" for flag in raster.mask_flag_enums[0])
        if len(voids) <= 1 and not has_mask and values.dtype.kind == "u":
            return values, next(iter(voids), None)
        if has_mask and not voids and self.rows_of.key.meaning.has_void:
            voids = {self.rows_of.key.blank}
        is_void = np.isin(values, list(voids))  # type: ignore[arg-type]
        if has_mask:
            is_void |= raster.read_masks(1) == 0
        lowest, highest = (int(pick(values, where=~is_void, initial=0)) for pick in (np.min, np.max))
        if lowest < 0:
            raise DataError(
                f"it has the negative value {lowest}, which cannot be a class. "
                f"If it means no class, give void={lowest} (--void={lowest})."
            )
        if not voids and not has_mask:
            return values.astype(np.min_scalar_type(highest)), None
        spare = max(highest, self.rows_of.key.blank) + 1
        values = values.astype(np.min_scalar_type(spare))
        values[is_void] = spare
        return values, spare


def _values(raster: Any) -> NDArray[Any]:
    if raster.count != 1:
        raise DataError(
            f"it has {raster.count} bands, as an image does, and labels have one. "
            "Name the labels, with the images as images= (--images)."
        )
    if not raster.dtypes[0].startswith(("int", "uint")):
        raise DataError(
            f"it holds {raster.dtypes[0]} values, and labels are whole numbers. "
            "Convert it, as with `gdal_translate -ot Int16`."
        )
    return np.asarray(raster.read(1))
