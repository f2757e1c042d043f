"""Pairing each label raster with the images of its ground and its date."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from posixpath import splitext
from typing import Any, NamedTuple

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.geotiff.captures import Scene, as_captures
from arrowseg.formats.geotiff.headers import SUFFIXES, TiffHeader, read_header
from arrowseg.formats.geotiff.scene_names import dates_in, may_agree, sure_dates, words_in
from arrowseg.geo.alignment import UNTURNED, Footprint, Turn
from arrowseg.io.volumes.location import Location
from arrowseg.model.placements import Piece
from arrowseg.model.records import Asset

_OTHER_DATES = (
    "The images of these labels' ground are of other dates. "
    "To pair one all the same, give it its label's name."
)
_IN_PART = "These images cover only some of a label's ground, and were left out of its sample."
_WARP = "Warp one onto the other's grid, as `gdalwarp -r near -t_srs` does."
_OTHER_GRID = (
    "These images are turned against a label or have another coordinate system, so its sample lacks their "
    f"date. {_WARP}"
)
_DAMAGED = "These images cannot be read, so no label found them by its ground. Replace them."
_NOT_TIFF = (
    "Only TIFFs are paired by their ground, so these images serve no label. Convert them, as "
    "`gdal_translate -of COG` does."
)
_OTHER_SCENES = (".jp2", ".vrt", ".img")


class Images(NamedTuple):
    assets: Sequence[Asset] = ()
    # What lays the labels on them.
    turn: Turn = UNTURNED
    # Why a scene of that ground cannot serve, if no other does.
    fault: str | None = None


def pair_by_ground(
    labels: Mapping[str, Location],
    named: Mapping[str, str | None],
    photos: Location,
    names: list[str],
    notices: NoticeLog,
) -> dict[str, Images]:
    """Each label's images, among `names` below `photos`.

    `named` has the image of the same name. It alone is taken if it lies in the right place, or says no place.
    Then come the images of just the label's ground, and last the scenes that hold it.
    """
    index, found, same_ground = _Index(photos, names), {}, {}
    footprints: dict[str, Footprint] = {}
    for video_id, file in labels.items():
        header, name = _header(file) if index.scenes else None, named.get(video_id)
        label = header.footprint if header else None
        if name and not (label and name in index.scenes):
            found[video_id] = Images([Asset(name)])
        elif label and name and (own := _of_own_name(video_id, label, index.scenes[name])).assets:
            found[video_id] = own
        elif label:
            footprints[video_id] = label
            same_ground[video_id] = _most_alike(video_id, index.same_ground(label))

    # An image belongs to the labels whose names are most like its own. The others are of another capture.
    likeness: dict[str, int] = defaultdict(int)
    pairs = [(video_id, scene.name) for video_id, scenes in same_ground.items() for scene in scenes]
    for video_id, name in (*pairs, *((video_id, named[video_id] or "") for video_id in found)):
        likeness[name] = max(likeness[name], _shared_words(video_id, name))
    dates = sure_dates(labels)
    for video_id, label in footprints.items():
        own_ground = [
            scene
            for scene in same_ground[video_id]
            if _shared_words(video_id, scene.name) == likeness[scene.name]
        ]
        if own_ground:
            found[video_id] = _on_same_ground(video_id, label, own_ground)
        elif images := _in_scenes(video_id, dates[video_id], label, index, notices):
            found[video_id] = images
    if footprints or len(found) < len(labels):
        taken = set(named.values())
        others = [name for name in names if name.lower().endswith(_OTHER_SCENES)]
        for message, unread in ((_DAMAGED, index.damaged), (_NOT_TIFF, others)):
            unused = [name for name in unread if name not in taken]
            notices.add(Code.NO_IMAGE, message, *unused, count=len(unused))
    return found


def _of_own_name(video_id: str, label: Footprint, scene: Scene) -> Images:
    if label.turn_onto(scene.footprint) is not None:
        return _on_same_ground(video_id, label, [scene])
    return Images(as_captures(video_id, _pieces(label, [scene]), label.width, label.height).assets)


def _most_alike(video_id: str, scenes: Sequence[Scene]) -> list[Scene]:
    ours = dates_in(video_id)
    ranks = {
        scene: (bool(ours and theirs), _shared_words(video_id, scene.name))
        for scene in scenes
        if may_agree(ours, theirs := dates_in(scene.stem))
    }
    return [scene for scene, rank in ranks.items() if rank == max(ranks.values())]


def _on_same_ground(video_id: str, label: Footprint, scenes: Sequence[Scene]) -> Images:
    """The labels are turned onto the first. An image that is the only one is a plain photo."""
    turn = label.turn_onto(scenes[0].footprint) or UNTURNED
    label = label if turn == UNTURNED else label.turned(turn)
    pieces = _pieces(label, scenes[1:]) | {
        scene: Piece(scene.name, 0, 0, scene.footprint.width, scene.footprint.height)
        for scene in scenes
        if scene is scenes[0] or label.turn_onto(scene.footprint) == UNTURNED
    }
    assets = as_captures(video_id, pieces, label.width, label.height).assets
    return Images([Asset(assets[0].path)] if len(assets) == 1 else assets, turn)


def _in_scenes(
    video_id: str, date: str, label: Footprint, index: "_Index", notices: NoticeLog
) -> Images | None:
    same_ground = index.same_ground(label)
    others = [scene for scene in index.near(label) if scene not in same_ground]
    pieces = _pieces(label, others)
    timely = [scene for scene in pieces if date and scene.date and may_agree([date], [scene.date])]
    timely = timely or [scene for scene in pieces if not (date and scene.date)]
    assets, partial = as_captures(video_id, {own: pieces[own] for own in timely}, label.width, label.height)
    served = {scene.date for scene in timely} if assets else set()
    askew = [
        scene.name
        for scene in dict.fromkeys((*others, *index.in_other_systems(label)))
        if scene.date not in served and (not date or not scene.date or may_agree([date], [scene.date]))
        if label.window_in(scene.footprint) is None and scene.footprint.holds_centre_of(label)
    ]
    if askew and not assets:
        cause = "whose grid is turned or has another coordinate system"
        return Images(fault=f"it lies in the scene {askew[0]}, {cause}. {_WARP}")
    for message, names in ((_IN_PART, partial), (_OTHER_GRID, askew)):
        notices.add(Code.NO_IMAGE, message, *(f"{name} for {video_id}" for name in names), count=len(names))
    if not timely and (pieces or (same_ground and not _most_alike(video_id, same_ground))):
        notices.add(Code.NO_IMAGE, _OTHER_DATES, video_id)
    return Images(assets) if assets else None


def _pieces(label: Footprint, scenes: Iterable[Scene]) -> dict[Scene, Piece]:
    """Of those that have some of the tile, on a grid that runs along its own."""
    windows = ((scene, label.window_in(scene.footprint)) for scene in scenes)
    return {
        scene: Piece(scene.name, *window)
        for scene, window in windows
        if window and all(map(_overlaps, window[:2], window[2:], scene.shape[::-1]))
    }


def _overlaps(start: float, length: float, size: int) -> bool:
    return min(start, start + length) < size and max(start, start + length) > 0


def _shared_words(video_id: str, name: str) -> int:
    return len(set(words_in(video_id)).intersection(words_in(splitext(name)[0])))


def _header(file: Location) -> TiffHeader | None:
    with suppress(DataError):
        return read_header(file)
    return None


class _Index:
    """The scenes in a tree of their boxes. It ignores their systems, since one may have many names."""

    def __init__(self, photos: Location, names: Sequence[str]) -> None:
        headers = {name: _header(photos / name) for name in names if name.lower().endswith(SUFFIXES)}
        self.damaged = [name for name, own in headers.items() if own is None]
        dates = sure_dates([splitext(name)[0] for name in headers])
        self.scenes = {
            name: Scene(
                name,
                own.footprint,
                own.footprint.box(),
                own.bands,
                own.dtype,
                own.has_holes,
                dates[splitext(name)[0]],
            )
            for name, own in headers.items()
            if own and own.footprint
        }
        self._listed = list(self.scenes.values())

    def near(self, label: Footprint) -> list[Scene]:
        """Those that reach further in than its edge."""
        return [self._listed[number] for number in sorted(self._tree.query(_box(label.box(0.25))))]

    def same_ground(self, label: Footprint) -> list[Scene]:
        west, south, east, north = label.box(-1)
        return [
            scene
            for scene in self.near(label)
            if west <= scene.box[0]
            and south <= scene.box[1]
            and scene.box[2] <= east
            and scene.box[3] <= north
            if label.turn_onto(scene.footprint) is not None
        ]

    def in_other_systems(self, label: Footprint) -> Iterator[Scene]:
        if self._systems - {label.grid.crs, None} and (box := _in_degrees(label)):
            yield from (self._listed[number] for number in sorted(self._tree_in_degrees.query(box)))

    @cached_property
    def _systems(self) -> set[str | None]:
        return {scene.footprint.grid.crs for scene in self._listed}

    @cached_property
    def _tree(self) -> Any:
        return _shapely().STRtree([_box(scene.box) for scene in self._listed])

    @cached_property
    def _tree_in_degrees(self) -> Any:
        return _shapely().STRtree([_in_degrees(scene.footprint) for scene in self._listed])


def _shapely() -> Any:
    return import_extra("shapely", extra="geo", purpose="Pairing labels with scenes")


def _box(sides: Sequence[float]) -> Any:
    return _shapely().box(*sides)


def _in_degrees(footprint: Footprint) -> Any:
    bounds = footprint.grid.bounds(footprint.width, footprint.height) if footprint.grid.crs else None
    return _box(bounds) if bounds else None
