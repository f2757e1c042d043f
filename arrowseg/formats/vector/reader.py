"""Reading a layer of features onto the samples of another dataset, or onto scenes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_lists import Classes, read_classes
from arrowseg.formats.common.gaps import note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, Source
from arrowseg.formats.common.reading import blame
from arrowseg.formats.vector.discovery import (
    has_features,
    has_only_features,
    is_vector_file,
    layer_files,
    read_layer,
)
from arrowseg.formats.vector.frames import Frame, folder_of, frames_of_like, frames_of_scenes, note_strangers
from arrowseg.formats.vector.labels import NO_LABEL, Labelling, label_features, meaning_of
from arrowseg.formats.vector.layer import Layer
from arrowseg.formats.vector.placing import Coverage, coverage_of
from arrowseg.formats.vector.samples import BrokenShare, Share, ShareReader, prepare
from arrowseg.formats.vector.tile_files import Placed, pair_files, read_tile_files
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extras

_KEY = "vector"
_OTHER_SUFFIXES = (".fgb", ".geojsonl", ".geojsons", ".gml", ".kml", ".kmz", ".topojson")
# A row costs about as much as this many pixels, beside those of its box.
_ROW_WORK = 1 << 12
_ROWS_AT_ONCE = 1 << 14


def detect(path: Location) -> bool:
    return is_vector_file(path) if path.is_file() else has_only_features(path)


def detect_with(path: Location, options: Mapping[str, Any]) -> bool:
    return has_features(path, among_labels=bool(options.get("label_column") or options.get("layer")))


def doubt(path: Location) -> str | None:
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix in _OTHER_SUFFIXES:
        return "Its features can be read once it is a GeoPackage, which `ogr2ogr out.gpkg FILE` makes."
    if suffix == ".parquet" and not detect(path):
        return "It lacks GeoParquet's metadata, or is damaged. Write it with GeoPandas's to_parquet."
    return None


def plan(
    source: Source,
    *,
    label_column: str | None = None,
    layer: str | None = None,
    images: Location | None = None,
    classes: Classes | None = None,
) -> list[DatasetPlan[Share]]:
    check_type("label_column", label_column, str | None, "the name of a column")
    check_type("layer", layer, str | None, "the name of a layer")
    if (images is None) == (source.like is None):
        raise UsageError(
            f"{source.path} holds features on a map, which need samples to be drawn on. Give either like= "
            "(--like) with a dataset of tiles, or images= (--images) with a GeoTIFF or a folder of them."
        )
    named = [] if classes is None else read_classes(classes).labels
    frames, (found, coverage, origins, faults) = _placed(source, layer, images)
    with blame(found.file):
        labelling = label_features(found, label_column, named, source.follows(found.name), source.like)
        is_drawn = np.zeros(len(found.layer.ids), np.bool_)
        for drawing in coverage.drawings.values():
            is_drawn[drawing.features] = True
        items = _items(frames, coverage, found.layer, labelling, _extras(found.layer, is_drawn), faults)
    _note_gaps(source.notices, [frame for frame in frames if frame.video_id not in faults], coverage)
    _note_features(source.notices, found.layer, origins, labelling, is_drawn, coverage.broken)
    meaning, fill = meaning_of(set(labelling.names), source.like)
    read = ShareReader(folder_of(images) if images else found.file.parent)
    return [
        DatasetPlan(
            found.name,
            items,
            read,
            _KEY,
            read.root,
            labelling.labels,
            fill,
            meaning=meaning,
            speaks_for_itself=True,
            prepare=prepare,
            checks_rows=True,
            notes=labelling.notes,
            inputs=read.inputs,
        )
    ]


def _placed(source: Source, layer: str | None, images: Location | None) -> tuple[list[Frame], Placed]:
    """The frames that the source speaks of, and its features on them."""
    path, notices = source.path, source.notices
    frames = frames_of_scenes(images) if images else frames_of_like(source.like_rows)
    names = layer_files(path) if layer is None and path.is_folder() else []
    pairs = pair_files(path, names, [frame.video_id for frame in frames]) if len(names) > 1 else {}
    if not pairs:
        found = read_layer(path, layer, notices)
        if images:
            note_strangers(images, frames, [found.file], notices)
        with blame(found.file):
            return frames, Placed(found, coverage_of(found.layer, frames, skips=source.skips), [], {})
    spare = sorted(set(names).difference(pairs.values()))
    message = "These files are named after no sample, and were left out."
    notices.add(Code.UNKNOWN_FILE, message, *spare[:5], count=len(spare))
    if images:
        note_strangers(images, frames, [path / name for name in names], notices)
        note_unpaired(pairs, {frame.video_id for frame in frames}, notices)
    frames = [frame for frame in frames if frame.video_id in pairs]
    return frames, read_tile_files(path, pairs, frames, notices)


def _extras(layer: Layer, is_drawn: NDArray[np.bool_]) -> NDArray[Any]:
    extras, places = np.empty(len(is_drawn), object), np.flatnonzero(is_drawn).tolist()
    for start in range(0, len(places), _ROWS_AT_ONCE):
        some = places[start : start + _ROWS_AT_ONCE]
        extras[some] = pack_extras(_KEY, layer.properties.rows(some))
    return extras


def _items(
    frames: Sequence[Frame],
    coverage: Coverage,
    layer: Layer,
    labelling: Labelling,
    extras: NDArray[Any],
    faults: Mapping[str, str],
) -> list[Item[Share]]:
    items, names = [], np.array(labelling.names, object)
    for frame in frames:
        share, work = Share(frame, frame.video_id in coverage.labelled), 0
        if frame.video_id in faults:
            share = BrokenShare(frame, False, fault=faults[frame.video_id])
        elif drawing := coverage.drawings.get(frame.video_id):
            columns = (own[drawing.features].tolist() for own in (names, layer.ids, extras))
            share = Share(frame, True, drawing.points, drawing.paths, *columns)
            work = drawing.pixels + _ROW_WORK * len(drawing.features)
        items.append(Item(frame.video_id, share, work))
    return items


def _note_gaps(notices: NoticeLog, frames: Sequence[Frame], coverage: Coverage) -> None:
    message = "These samples have no place on the map, so they are not labelled."
    notices.add(Code.NO_GEOREFERENCE, message, *coverage.unplaced[:5], count=len(coverage.unplaced))
    settled = coverage.labelled.union(coverage.unplaced)
    outside = [frame.video_id for frame in frames if frame.video_id not in settled]
    message = "These samples lie outside the extent of the features, so they are not labelled."
    notices.add(Code.NO_ANNOTATIONS, message, *outside[:5], count=len(outside))


def _note_features(
    notices: NoticeLog,
    layer: Layer,
    origins: Sequence[str],
    labelling: Labelling,
    is_drawn: NDArray[np.bool_],
    broken: Sequence[int],
) -> None:
    def note(code: Code, message: str, places: Any) -> None:
        some = (f"feature {layer.ids[at]}" + (f" of {origins[at]}" if origins else "") for at in places[:5])
        notices.add(code, message, *some, count=len(places))

    note(Code.BROKEN_FEATURES, "These features' geometries cannot be read, and were left out.", broken)
    note(
        Code.EMPTY_SHAPES,
        "These features cover no pixel of any sample, and have no row.",
        np.setdiff1d(np.flatnonzero(~is_drawn), broken),
    )
    message = f"These features have no label, so they got {NO_LABEL!r}, which is void."
    note(Code.UNNAMED_CLASS, message, [place for place in labelling.nameless if is_drawn[place]])
