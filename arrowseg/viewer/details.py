"""All that the page needs to inspect one frame: the sample's columns, its images, and each row's runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.io.images.files import band_rank
from arrowseg.masks.raster import decode_raster
from arrowseg.masks.runs import Runs
from arrowseg.storage.files import read_batches
from arrowseg.viewer.layers import Layer, pictured
from arrowseg.viewer.sample_index import FoundSample

# The page gets a raster's values whole, so that it can say each one.
_LARGEST_RASTER = 2**25
_LARGEST_EXACT = 2**53


def describe(sides: list[Layer], frame: int, outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    """`outcomes` has, for each side, what became of its rows in an evaluation."""
    described, layers = _describe_sample(pictured(sides), frame), []
    for side, own in zip(sides, outcomes, strict=True):
        rows = _describe_rows(side.sample, described["rowsFrame"], side.matches) if side.sample else []
        layers.append(
            {"dataset": side.dataset, "rows": [row | {"match": own.get(row["id"])} for row in rows]}
        )
    return described | {"layers": layers}


def _describe_sample(sample: FoundSample, frame: int) -> dict[str, Any]:
    records = sample.tables.records(sample.row_numbers)
    assets = [asset for asset, _ in sample.tables.index.assets(sample.number)]
    labelled_frames = np.unique(records["start_frame"]).tolist()
    # A tile's labels describe the place, so they are also drawn on its other captures.
    is_other_capture = any(asset.capture for asset in assets) and not len(sample.rows_on(frame))
    owners, splits = sample.tables.splits
    own = sorted((asset for asset in assets if asset.frame == frame), key=lambda asset: band_rank(asset.band))
    return {
        "columns": _read_rows(sample, "samples", np.array([sample.number]))[0],
        "splits": splits.filter(owners == sample.number).to_pylist(),
        "frame": frame,
        "rowsFrame": labelled_frames[-1] if is_other_capture and labelled_frames else frame,
        "images": [
            {"band": asset.band, "capture": asset.capture, "date": asset.captured_on} for asset in own
        ],
    }


def _describe_rows(sample: FoundSample, frame: int, matches: NDArray[np.bool_]) -> list[dict[str, Any]]:
    """`matches` says which of all the sample's rows pass the page's filter."""
    is_shown = sample.rows_on(frame)
    found = _read_rows(sample, "annotations", sample.row_numbers[is_shown])
    blobs = [columns.pop("mask") for columns in found]
    runs = Runs.decode([blob for blob, own in zip(blobs, found, strict=True) if own["kind"] == "mask"])
    rows, masks_seen = [], 0
    for columns, blob, is_match in zip(found, blobs, matches[is_shown].tolist(), strict=True):
        row = {"id": str(columns["annotation_id"]), "columns": columns, "matches": is_match}
        if columns["kind"] == "mask":
            row["runs"] = runs.of_mask(masks_seen).astype("<i4").tobytes()
            masks_seen += 1
        elif columns["kind"] == "raster" and sample.size[0] * sample.size[1] <= _LARGEST_RASTER:
            row["values"] = decode_raster(blob).astype("<u2").tobytes()
        rows.append(row)
    return rows


def _read_rows(sample: FoundSample, table: str, numbers: NDArray[np.int64]) -> list[dict[str, Any]]:
    whole = sample.tables.whole
    keep = np.zeros(whole.part.rows(table), bool)
    keep[numbers] = True
    batches = read_batches(whole.home, whole.part.file(table), keep=keep)
    return [
        {name: _exact(value) for name, value in row.items()} for batch in batches for row in batch.to_pylist()
    ]


def _exact(value: Any) -> Any:
    """A whole number that JavaScript would round is sent as text."""
    return str(value) if isinstance(value, int) and abs(value) >= _LARGEST_EXACT else value
