"""The satellite scenes that cover each tile, in time order."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from posixpath import splitext
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown, read_json
from arrowseg.formats.satlas_raw.aerial import Sheets, led_by
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Asset

SENSORS = ("sentinel2", "sentinel1", "landsat")
NAIP = "naip"
SMALL = "_small"

_UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)


def sensor_folder(root: Location, sensor: str) -> Location:
    """The small download unpacks under another name."""
    return root / sensor if (root / sensor).is_folder() else root / f"{sensor}{SMALL}"


def read_times(metadata: Location) -> dict[str, datetime]:
    file = metadata / "image_times.json"
    times = {}
    for scene, text in read_json(file, dict[str, str]).items() if file.exists() else ():
        if (time := _parsed(text)) is None:
            raise DataError(f"{file}: the time of {scene} is {text!r}. Give it as 2022-03-09T06:02:35+00:00.")
        times[scene] = time
    return times


def find_captures(
    root: Location, times: Mapping[str, datetime], notices: NoticeLog
) -> dict[str, list[Asset]]:
    """The images of each tile, by its name `C_R`. Their paths are below `root`, which may be one sensor's."""
    scenes: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    sheets, when = Sheets(), cache(lambda scene: times.get(scene) or _time_in_name(scene) or _UNKNOWN_TIME)
    for sensor in [root] if sensor_of(root) else [sensor_folder(root, name) for name in (*SENSORS, NAIP)]:
        for name in sensor.walk():
            (stem, suffix), path = splitext(name), (sensor / name).relative_to(root)
            is_image = stem.count("/") == 2 and suffix.lower() in IMAGE_SUFFIXES
            if is_image and sensor_of(sensor) != NAIP:
                scene, band, tile = stem.split("/")
                scenes[tile][scene].append((band, path))
            elif not (is_image and sheets.add(path)):
                note_unknown(notices, sensor / name)
    for tile, scene, band, path in sheets.images(lambda scene: _day(when(scene))):
        scenes[tile][scene].append((band, path))
    return {tile: _in_time_order(own, when) for tile, own in scenes.items()}


def sensor_of(folder: Location) -> str | None:
    name = folder.name.removesuffix(SMALL)
    return name if name in (*SENSORS, NAIP) else None


def with_event(assets: Sequence[Asset], metadata: Mapping[str, Any]) -> tuple[Sequence[Asset], int]:
    """A tile's images and the frame of an event. A scene that is not there gets a frame with no image."""
    name = metadata.get("ImageName")
    assets = led_by(assets, str(name))
    for asset in assets:
        if asset.capture == name:
            return assets, asset.frame
    time = _time_in_name(str(name)) or _parsed(str(metadata.get("Start")))
    earlier = [own for own in assets if time is None or (own.captured_on or date.min) <= time.date()]
    later = [replace(own, frame=own.frame + 1) for own in assets[len(earlier) :]]
    return earlier + later, earlier[-1].frame + 1 if earlier else 0


def _in_time_order(scenes: dict[str, list[tuple[str, str]]], when: Callable[[str], datetime]) -> list[Asset]:
    return [
        Asset(path, band, frame, scene, _day(when(scene)))
        for frame, scene in enumerate(sorted(scenes, key=lambda scene: (when(scene), scene)))
        for band, path in scenes[scene]
    ]


def _day(time: datetime) -> date | None:
    return None if time == _UNKNOWN_TIME else time.date()


def _time_in_name(scene: str) -> datetime | None:
    found = re.search(r"_((?:19|20)[0-9]{6}(?:T[0-9]{6})?)(?:_|$)", scene)
    return _parsed(found[1]) if found else None


def _parsed(text: str) -> datetime | None:
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None
