"""The satellite scenes that cover each tile, in time order."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from posixpath import splitext

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown, read_json
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Asset

SENSORS = ("sentinel2", "sentinel1", "landsat")
NAIP = "naip"

_UNKNOWN_TIME = datetime.min.replace(tzinfo=UTC)


def find_captures(root: Location, metadata: Location, notices: NoticeLog) -> dict[str, list[Asset]]:
    """The images of each tile, by its name `C_R`. Their paths are below `root`, which may be one sensor's."""
    file = metadata / "image_times.json"
    times = read_json(file, dict[str, datetime]) if file.exists() else {}
    scenes: dict[str, dict[str, list[tuple[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for sensor in [root] if root.name in SENSORS else [root / name for name in SENSORS]:
        for name in sensor.walk():
            stem, suffix = splitext(name)
            if stem.count("/") == 2 and suffix.lower() in IMAGE_SUFFIXES:
                scene, band, tile = stem.split("/")
                scenes[tile][scene].append((band, (sensor / name).relative_to(root)))
            else:
                note_unknown(notices, sensor / name)
    message = "NAIP images lie at zoom 17, and the samples at zoom 13, so they were left out."
    notices.add(Code.NAIP_IMAGES, message, count=sum(1 for _ in (root / NAIP).walk()))
    return {tile: _in_time_order(own, times) for tile, own in scenes.items()}


def _in_time_order(scenes: dict[str, list[tuple[str, str]]], times: dict[str, datetime]) -> list[Asset]:
    when = {scene: _time(scene, times) for scene in scenes}
    return [
        Asset(path, band, frame, scene, None if when[scene] == _UNKNOWN_TIME else when[scene].date())
        for frame, scene in enumerate(sorted(scenes, key=lambda scene: (when[scene], scene)))
        for band, path in scenes[scene]
    ]


def _time(scene: str, times: dict[str, datetime]) -> datetime:
    """From `image_times.json`, or in a download without that, from the scene's name."""
    time = times.get(scene)
    if time is None and (found := re.search(r"_((?:19|20)[0-9]{6}(?:T[0-9]{6})?)(?:_|$)", scene)):
        with suppress(ValueError):
            time = datetime.fromisoformat(found[1])
    if time is None:
        return _UNKNOWN_TIME
    return time if time.tzinfo else time.replace(tzinfo=UTC)
