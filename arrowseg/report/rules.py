"""Which rows each finding has. A rule would rather miss a doubtful case than flag a sound one.

Each gives a table of `annotation_id`, `sample` and `class`, as in the census, the plainest case first.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.report.census import Census, Role

# With fewer masks, nothing is usual for a class.
FEWEST_MASKS = 5
# A speck is this many times under its class's lower quartile, both in pixels and as a share of its frame.
SPECK_RATIO = 30
# It is also tiny by itself: a far car is no speck, however near the others are.
SPECK_PIXELS, SPECK_FRAME_PARTS = 16, 10_000
# A fragmented mask has this many times the pieces of its class's upper quartile. Stuff is seen through
# leaves and fences, so it takes far more.
THING_RATIO, STUFF_RATIO, STUFF_PIECES = 8, 25, 100

_CASE = "annotation_id, sample, class"
# A crowd is many objects, so it is neither judged nor usual.
_JUDGED = (
    "FROM chosen_rows JOIN classes USING (class) WHERE is_mask AND is_object AND NOT is_crowd AND area > 0"
)


def duplicates(census: Census, ids: NDArray[np.int64]) -> pa.Table:
    return census.sql(
        f"""SELECT {_CASE} FROM chosen_rows WHERE annotation_id IN (FROM repeats)
        ORDER BY area DESC, annotation_id""",
        repeats=pa.table({"id": ids}),
    )


def specks(census: Census) -> pa.Table:
    """With the `area`, and the class's median as `usual`. What the frame's edge cuts may be of any size."""
    return census.sql(
        f"""WITH judged AS NOT MATERIALIZED (
            SELECT {_CASE}, area, at_edge, area / (width::BIGINT * height) AS share
            FROM ({_JUDGED}) JOIN chosen_samples USING (sample)
        ), norms AS (
            SELECT class, quantile_disc(area, [0.25, 0.5]) AS areas, quantile_disc(share, 0.25) AS low_share
            FROM judged GROUP BY class HAVING count(*) >= {FEWEST_MASKS}
        )
        SELECT {_CASE}, area, areas[2] AS usual FROM judged JOIN norms USING (class)
        WHERE NOT at_edge AND area * {SPECK_RATIO} <= areas[1] AND share * {SPECK_RATIO} <= low_share
            AND (area <= {SPECK_PIXELS} OR share * {SPECK_FRAME_PARTS} <= 1)
        ORDER BY area, usual DESC, annotation_id"""
    )


def fragments(census: Census, pieces: NDArray[np.int32]) -> pa.Table:
    """With the `pieces`, and the class's median as `usual`."""
    return census.sql(
        f"""WITH judged AS NOT MATERIALIZED ({_JUDGED}), norms AS (
            SELECT class, quantile_disc(pieces, [0.5, 0.75]) AS counts
            FROM judged GROUP BY class HAVING count(*) >= {FEWEST_MASKS}
        )
        SELECT {_CASE}, pieces, counts[1] AS usual FROM judged JOIN norms USING (class)
        WHERE pieces >= CASE role WHEN '{Role.STUFF}' THEN greatest({STUFF_RATIO} * counts[2], {STUFF_PIECES})
            ELSE {THING_RATIO} * counts[2] END
        ORDER BY pieces / usual DESC, annotation_id""",
        chosen_rows=census.rows.append_column("pieces", [pieces]),
    )


def empty(census: Census) -> pa.Table:
    return census.sql(f"SELECT {_CASE} FROM chosen_rows WHERE is_mask AND area = 0 ORDER BY annotation_id")


def rare(census: Census) -> pa.Table:
    """The commonest of the classes comes first, since its absence is the least likely to be chance."""
    return census.sql(
        f"""SELECT {_CASE} FROM chosen_rows JOIN lacks USING (class)
        ORDER BY objects DESC, class, is_crowd, area DESC, annotation_id""",
        lacks=lacking_splits(census).select(["class", "objects"]),
    )


def lacking_splits(census: Census) -> pa.Table:
    """Each rare `class`, with its `objects`, and the `splits` with labelled samples that lack it."""
    return census.sql(
        """WITH labelled AS (
            SELECT DISTINCT dataset, split FROM members JOIN chosen_samples USING (sample) WHERE frames > 0
        ), present AS (SELECT DISTINCT class, split FROM chosen_rows JOIN members USING (sample)),
        totals AS (SELECT class, count(*) AS objects FROM chosen_rows GROUP BY class)
        SELECT class, objects, list(split ORDER BY split) AS splits
        FROM classes JOIN totals USING (class) JOIN labelled USING (dataset)
            ANTI JOIN present USING (class, split)
        WHERE is_object GROUP BY ALL ORDER BY objects DESC, class"""
    )


def judged_classes(census: Census) -> tuple[int, int]:
    """How many classes have enough masks for `specks` and `fragments`, and how many have some but too few."""
    counts = census.sql(f"SELECT count(*) FROM ({_JUDGED}) GROUP BY class")[0].to_numpy()
    return int((counts >= FEWEST_MASKS).sum()), int((counts < FEWEST_MASKS).sum())
