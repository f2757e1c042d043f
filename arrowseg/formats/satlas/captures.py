"""An example's images: a folder per capture, and in it a file per band."""

import re
from collections.abc import Sequence
from datetime import date
from posixpath import splitext

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Asset

_DEFAULT_SIZE = (512, 512)
_DATE = re.compile(r"(?<![0-9])([0-9]{4})-([0-9]{2})(?:-([0-9]{2}))?(?![0-9])")


def read_captures(root: Location, example: str, notices: NoticeLog) -> list[Asset]:
    """The images of the folder `example` below `root`: undated captures, dated ones, then the anchor."""
    captures = []
    images = root / example / "images"
    for name, is_folder in images.entries():
        if is_folder and (bands := _bands(images / name, notices)):
            day = _capture_date(name)
            captures.append(((name.startswith("anchor_"), day or date.min), name, day, bands))
        else:
            note_unknown(notices, images / name)
    captures.sort(key=lambda capture: capture[:2])
    return [
        Asset(f"{example}/images/{capture}/{file}", band, frame, capture, day)
        for frame, (_, capture, day, bands) in enumerate(captures)
        for band, file in bands.items()
    ]


def frame_size(colour_images: Sequence[Location]) -> tuple[int, int]:
    """The width and height of an example without `gt.png`, given its `tci` files in frame order."""
    for file in reversed(colour_images):
        if file.is_file():
            return image_size(file).stored
    return _DEFAULT_SIZE


def _bands(capture: Location, notices: NoticeLog) -> dict[str, str]:
    images = []
    for name, is_folder in capture.entries():
        band, suffix = splitext(name)
        if suffix.lower() in IMAGE_SUFFIXES and not is_folder:
            images.append((band, IMAGE_SUFFIXES.index(suffix.lower()), name))
        else:
            note_unknown(notices, capture / name)
    bands: dict[str, str] = {}
    for band, _, file in sorted(images):
        if bands.setdefault(band, file) != file:
            note_unknown(notices, capture / file)
    return bands


def _capture_date(name: str) -> date | None:
    match = _DATE.search(name)
    try:
        return date(*map(int, match.groups(default="1"))) if match else None
    except ValueError:
        return None
