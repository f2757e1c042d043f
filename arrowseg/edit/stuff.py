"""Making one mask of the masks of one stuff class in a frame."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from arrowseg.formats.kept_shapes import without_shape
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.model.annotations import DEFAULTS, Annotation, Annotations

# Masks are united only if they agree in all of these.
GROUP_COLUMNS = ("label", "start_frame", "status", "is_crowd")
# A mask that is made of several has one of these only if they all do.
_SHARED = ("track_id", "view_id", "origin", "tool", "tool_version", "author", "confidence")


def with_stuff_united(rows: Annotations, stuff: Collection[str]) -> Annotations:
    """For the rows of one sample."""
    groups = defaultdict(list)
    for position, (kind, *key) in enumerate(zip(rows.kind, *map(rows.column, GROUP_COLUMNS), strict=True)):
        if kind == "mask" and key[0] in stuff:
            groups[tuple(key)].append(position)
    several = [group for group in groups.values() if len(group) > 1]
    if not several:
        return rows
    each = dict(enumerate(rows.rows()))
    for first, *others in several:
        each[first] = united([each[first], *map(each.pop, others)])
    return Annotations.of_rows(list(each.values()))


def united(rows: Sequence[Annotation]) -> Annotation:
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
