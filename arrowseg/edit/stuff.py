"""Making one mask of the masks of one stuff class in a frame."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict, replace

from arrowseg.formats.kept_shapes import without_shape
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.model.annotations import DEFAULTS, Annotation, Annotations
from arrowseg.model.batches import annotation_columns
from arrowseg.storage.changes import NumberedRows
from arrowseg.storage.files import projected, read_batches
from arrowseg.storage.selections import PartSelection

# Masks are united only if they agree in all of these.
_GROUP_COLUMNS = ("label", "start_frame", "status", "is_crowd")
# A mask that is made of several has one of these only if they all do.
_SHARED = ("track_id", "view_id", "origin", "tool", "tool_version", "author", "confidence")
_UNITED = projected("annotations", ["mask", "area", "extra", *_SHARED])
_GROUPS_IN_A_BATCH = 256


def with_stuff_united(rows: Annotations, stuff: Collection[str]) -> Annotations:
    """For the rows of one sample."""
    groups = defaultdict(list)
    for position, (kind, *key) in enumerate(zip(rows.kind, *map(rows.column, _GROUP_COLUMNS), strict=True)):
        if kind == "mask" and key[0] in stuff:
            groups[tuple(key)].append(position)
    several = [group for group in groups.values() if len(group) > 1]
    if not several:
        return rows
    each = dict(enumerate(rows.rows()))
    for first, *others in several:
        each[first] = _united([each[first], *map(each.pop, others)])
    return Annotations.of_rows(list(each.values()))


def meeting_stuff(
    selected: PartSelection, labels: pa.ChunkedArray, stuff: Collection[str]
) -> list[list[int]]:
    """The rows of each frame and stuff class in which these new labels bring different classes together."""
    rows = selected.columns("annotations", ["video_id", "kind", *_GROUP_COLUMNS])
    rows = rows.rename_columns({"label": "was"}).append_column("label", labels)
    rows = rows.append_column("row", pa.array(np.arange(len(rows))))
    rows = rows.filter((pc.field("kind") == "mask") & pc.field("label").isin(list(stuff)))
    groups = rows.group_by(["video_id", *_GROUP_COLUMNS], use_threads=False).aggregate(
        [("was", "count_distinct"), ("row", "list")]
    )
    return sorted(groups.filter(pc.field("was_count_distinct") > 1)["row_list"].to_pylist())


def united_groups(selected: PartSelection, groups: Sequence[Sequence[int]]) -> Iterator[NumberedRows]:
    """The new values of each group's first row."""
    grouped = np.zeros(selected.annotations.size, bool)
    grouped[list(chain.from_iterable(groups))] = True
    batches = read_batches(selected.home, selected.part.annotations, keep=grouped)
    rows = chain.from_iterable(annotation_columns(batch).rows() for batch in batches)
    stored, waiting = zip(np.flatnonzero(grouped).tolist(), rows, strict=True), dict[int, Annotation]()
    for start in range(0, len(groups), _GROUPS_IN_A_BATCH):
        own, values = groups[start : start + _GROUPS_IN_A_BATCH], []
        for group in own:
            while group[-1] not in waiting:
                waiting.update([next(stored)])
            values.append(asdict(_united(list(map(waiting.pop, group)))))
        yield NumberedRows(np.array([group[0] for group in own]), pa.RecordBatch.from_pylist(values, _UNITED))


def _united(rows: Sequence[Annotation]) -> Annotation:
    """The first row, with the pixels of all."""
    columns, first = Annotations.of_rows(rows), rows[0]
    runs = columns.runs().unite([len(rows)])
    return replace(
        first,
        mask=runs.encode(first.mask_codec or DEFAULT_CODEC)[0],
        area=int(runs.areas[0]),
        extra=without_shape(first.extra),
        **{name: DEFAULTS[name] for name in _SHARED if len(set(columns.column(name))) > 1},
    )
