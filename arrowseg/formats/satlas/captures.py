"""An example's images: a folder per capture, and in it a file per band."""

import os
import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, is_folder, list_folder, note_unknown
from arrowseg.io.images import image_size
from arrowseg.model.records import Asset

_DEFAULT_SIZE = (512, 512)
_DATE = re.compile(r"(?<![0-9])([0-9]{4})-([0-9]{2})(?:-([0-9]{2}))?(?![0-9])")


def read_captures(root: Path, example: str, notices: NoticeLog) -> list[Asset]:
    """The images of the folder `example` below `root`: undated captures, dated ones, then the anchor."""
    captures = []
    for entry in list_folder(root / example / "images"):
        if is_folder(entry) and (bands := _bands(entry.path, notices)):
            day = _capture_date(entry.name)
            captures.append(((entry.name.startswith("anchor_"), day or date.min), entry.name, day, bands))
        else:
            note_unknown(notices, entry.path)
    captures.sort(key=lambda capture: capture[:2])
    return [
        Asset(f"{example}/images/{capture}/{file}", band, frame, capture, day)
        for frame, (_, capture, day, bands) in enumerate(captures)
        for band, file in bands.items()
    ]


def frame_size(colour_images: Sequence[Path]) -> tuple[int, int]:
    """The width and height of an example without `gt.png`, given its `tci` files in frame order."""
    present = (file for file in reversed(colour_images) if os.path.isfile(file))
    return next(map(image_size, present), _DEFAULT_SIZE)


def _bands(capture: str, notices: NoticeLog) -> dict[str, str]:
    images = []
    for entry in list_folder(capture):
        band, suffix = os.path.splitext(entry.name)
        if suffix.lower() in IMAGE_SUFFIXES and not is_folder(entry):
            images.append((band, IMAGE_SUFFIXES.index(suffix.lower()), entry.name))
        else:
            note_unknown(notices, entry.path)
    bands: dict[str, str] = {}
    for band, _, file in sorted(images):
        if bands.setdefault(band, file) != file:
            note_unknown(notices, f"{capture}/{file}")
    return bands


def _capture_date(name: str) -> date | None:
    match = _DATE.search(name)
    try:
        return date(*map(int, match.groups(default="1"))) if match else None
    except ValueError:
        return None
