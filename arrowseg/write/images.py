"""The images of a sample that is written from Python."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset
from arrowseg.model.values import to_record

_COLUMNS = ("path", "band", "frame", "capture", "captured_on")


def to_assets(images: Any, frame_count: int, root_id: int) -> list[Asset]:
    """A list has an entry for each frame from 0. A single entry is for the last frame."""
    is_list = isinstance(images, Sequence) and not isinstance(images, str)
    entries = enumerate(images) if is_list else [(frame_count - 1, images)]
    assets = []
    for frame, entry in entries:
        for columns in _columns(entry):
            check_names("image attribute", columns, _COLUMNS)
            if not isinstance(path := columns["path"], str | os.PathLike):
                raise UsageError(
                    f"The image {path!r} is no path. Give one below the write's `images` folder."
                )
            values = {"frame": frame, **columns, "path": check_relative(os.fspath(path), what="image")}
            assets.append(to_record(Asset, values | {"root_id": root_id}, f"The image {os.fspath(path)!r}"))
    if len({(asset.frame, asset.band) for asset in assets}) < len(assets) or any(a.frame < 0 for a in assets):
        raise DataError("Two images have the same frame and band, or a frame is negative. Correct them.")
    return sorted(assets, key=lambda asset: asset.frame)


def _columns(entry: Any) -> list[Mapping[str, Any]]:
    """An entry is a path, a dict from bands to paths, a dict of the columns of `assets`, or None."""
    if entry is None:
        return []
    if not isinstance(entry, Mapping):
        return [{"path": entry}]
    return [entry] if "path" in entry else [{"band": band, "path": path} for band, path in entry.items()]
