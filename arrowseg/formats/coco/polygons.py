"""COCO's rule for which pixels a polygon covers, which only pycocotools defines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrowseg.diagnostics.errors import DataError, import_extra

# pycocotools takes 80 bytes for each pixel of an outline, wherever it lies, and does not check them.
MAX_OUTLINE = 2**22


def outline_length(polygon: Sequence[float]) -> float:
    """Pixels along a polygon and from the origin to it, counted as pycocotools steps through them."""
    points = np.reshape([0.0, 0.0, *polygon, *polygon[:2]], (-1, 2)).clip(-(2**62), 2**62)
    return float(np.abs(np.diff(points, axis=0)).max(axis=1).sum())


def polygons_to_rle(polygons: Sequence[Sequence[float]], height: int, width: int) -> dict[str, Any]:
    """The union of polygons of three or more points, as `COCO.annToRLE` gives it."""
    for polygon in polygons:
        # The cheap bound settles all but giants. Both tests are written so that NaN fails them.
        if not 2 * sum(map(abs, polygon)) <= MAX_OUTLINE and not outline_length(polygon) <= MAX_OUTLINE:
            raise DataError(
                f"a polygon's outline is past the limit of {MAX_OUTLINE:,} pixels. Correct its coordinates."
            )
    tools = import_extra("pycocotools.mask", extra="coco", purpose="Rasterising polygons")
    merged = tools.merge(tools.frPyObjects(list(polygons), height, width))
    return {"size": [height, width], "counts": merged["counts"].decode()}
