"""The table behind each chart. A sample counts in each of its splits, and under null if it has none."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.masks.runs import GRID
from arrowseg.report.census import Census

# Pairs grow with the square of the classes in a frame, so only this many of the commonest are paired.
PAIRED_CLASSES = 2000

_COUNTS = "count(*) AS objects, sum(area)::BIGINT AS pixels"
_OBJECTS = "(FROM chosen_rows WHERE class IN (SELECT class FROM classes WHERE is_object))"
_BY_FRAME = f"(SELECT sample, frame, count(*) AS objects FROM {_OBJECTS} GROUP BY ALL)"
# Each sample, with its objects, and its labelled frames that have none.
_BY_SAMPLE = f"""(
    SELECT * REPLACE (coalesce(objects, 0) AS objects), frames - coalesce(filled, 0) AS negatives
    FROM chosen_samples LEFT JOIN (
        SELECT sample, sum(objects)::BIGINT AS objects, count(*) AS filled FROM {_BY_FRAME} GROUP BY sample
    ) USING (sample)
)"""
_SAMPLE_COUNTS = """count(*) AS samples, count(*) FILTER (frames = 0) AS unlabelled,
    sum(frames)::BIGINT AS frames, sum(negatives)::BIGINT AS negatives, sum(objects)::BIGINT AS objects"""

_QUERIES = {
    "datasets": f"SELECT dataset, {_SAMPLE_COUNTS} FROM {_BY_SAMPLE} GROUP BY dataset ORDER BY dataset",
    "splits": f"""
        SELECT dataset, split, {_SAMPLE_COUNTS} FROM {_BY_SAMPLE} LEFT JOIN members USING (sample)
        GROUP BY dataset, split ORDER BY dataset, split""",
    "labels": f"""
        SELECT dataset, label, split, objects, pixels FROM classes JOIN (
            SELECT class, split, {_COUNTS} FROM chosen_rows LEFT JOIN members USING (sample) GROUP BY ALL
        ) USING (class) ORDER BY dataset, label, split""",
    "label_totals": f"""
        SELECT dataset, label, role, coalesce(objects, 0) AS objects, coalesce(pixels, 0) AS pixels
        FROM classes LEFT JOIN (SELECT class, {_COUNTS} FROM chosen_rows GROUP BY class) USING (class)
        ORDER BY objects DESC, pixels DESC, dataset, label""",
    # By powers of two. The half keeps a logarithm from falling just short of a whole number.
    "object_sizes": f"""
        SELECT dataset, label, 1::BIGINT << octave AS min_area, (2::BIGINT << octave) - 1 AS max_area, objects
        FROM classes JOIN (
            SELECT class, floor(log2(area + 0.5))::INT AS octave, count(*) AS objects FROM {_OBJECTS}
            WHERE (is_mask OR is_box) AND area > 0 GROUP BY ALL
        ) USING (class) ORDER BY dataset, label, min_area""",
    "objects_per_frame": f"""
        SELECT dataset, objects, count(*) AS frames FROM {_BY_FRAME} JOIN chosen_samples USING (sample)
        GROUP BY ALL
        UNION ALL
        SELECT dataset, 0, sum(negatives)::BIGINT FROM {_BY_SAMPLE} WHERE negatives > 0 GROUP BY dataset
        ORDER BY dataset, objects""",
    "pairs": f"""
        WITH seen AS MATERIALIZED (
            SELECT DISTINCT sample, frame, class FROM chosen_rows WHERE class IN (
                SELECT class FROM {_OBJECTS} GROUP BY class
                ORDER BY count(*) DESC, class LIMIT {PAIRED_CLASSES}
            )
        ), counts AS (
            SELECT a.class AS one, b.class AS another, count(*) AS frames
            FROM seen a JOIN seen b USING (sample, frame) WHERE a.class <= b.class GROUP BY ALL
        )
        SELECT a.dataset, least(a.label, b.label) AS label, greatest(a.label, b.label) AS other, frames
        FROM counts JOIN classes a ON a.class = one JOIN classes b ON b.class = another ORDER BY 1, 2, 3""",
    "frame_sizes": """
        SELECT dataset, width, height, count(*) AS samples FROM chosen_samples
        GROUP BY ALL ORDER BY samples DESC, dataset, width, height""",
    "tiles": f"""
        SELECT dataset, video_id, west, south, east, north, coalesce(splits, []) AS splits, objects
        FROM {_BY_SAMPLE} LEFT JOIN (
            SELECT sample, list(split ORDER BY split) AS splits FROM members GROUP BY sample
        ) USING (sample) WHERE west IS NOT NULL ORDER BY sample""",
}


def count_tables(census: Census, cells: NDArray[np.int64]) -> dict[str, pa.Table]:
    """`cells` has the grid of each class."""
    return {name: census.sql(query) for name, query in _QUERIES.items()} | {
        "positions": _positions(census, cells)
    }


def _positions(census: Census, cells: NDArray[np.int64]) -> pa.Table:
    has_pixels = cells.any(axis=(1, 2))
    lines = pa.FixedSizeListArray.from_arrays(pa.array(cells[has_pixels].ravel()), GRID)
    labels = census.classes.select(["dataset", "label"]).filter(pa.array(has_pixels))
    return labels.append_column("pixels", pa.FixedSizeListArray.from_arrays(lines, GRID))
