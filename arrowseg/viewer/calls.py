"""A screen as calls on a selection. The same calls are run, and are printed as its Python."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from arrowseg.query.calls import Call, calls_of_filter, choose, python_of
from arrowseg.query.filters import Filter
from arrowseg.query.tables import OWN_PREFIX
from arrowseg.selection import Selection
from arrowseg.viewer.messages import GridItem, Query

_MOST_SPELLED_IDS = 100_000


class Python(NamedTuple):
    """Code that gives a selection: statements, and then an expression with calls on it."""

    opening: str
    start: str
    calls: Sequence[Call] = ()

    def then(self, *calls: Call) -> "Python":
        return self._replace(calls=[*self.calls, *calls])

    def __str__(self) -> str:
        return f"{self.opening}\n{python_of(self.start, self.calls)}"


def apply(selection: Selection, calls: Sequence[Call]) -> Selection:
    for call in calls:
        selection = getattr(selection, call.method)(*call.arguments, **call.keywords)
    return selection


def calls_with_ids(filter_: Filter) -> list[Call] | None:
    """Also for a filter that holds a list of ids, as a finding does: those are written out."""
    tables = filter_.tables
    if (
        not all(name.startswith(OWN_PREFIX) for name in tables)
        or sum(map(len, tables.values())) > _MOST_SPELLED_IDS
    ):
        return None
    calls = calls_of_filter(_without_tables(filter_))
    if calls is None or not tables:
        return calls

    def renamed(text: str) -> str:
        """Names with the prefix are the library's own."""
        for name in tables:
            text = text.replace(name, f"listed_{name.removeprefix(OWN_PREFIX)}")
        return text

    listed = Call("where", (), {"tables": {renamed(name): rows.to_pydict() for name, rows in tables.items()}})
    return [
        listed,
        *(
            replace(
                call, arguments=tuple(renamed(own) if isinstance(own, str) else own for own in call.arguments)
            )
            for call in calls
        ),
    ]


def _without_tables(filter_: Filter) -> Filter:
    source = filter_.source and replace(filter_.source, among=_without_tables(filter_.source.among))
    return replace(filter_, tables={}, source=source)


def calls_of_query(query: Query) -> list[Call]:
    # The dataset comes last, since a label or a split that it lacks would be refused after it.
    calls = [
        choose(name, names)
        for name in ("label", "split", "dataset", "status")
        if (names := getattr(query, name))
    ]
    if query.where:
        calls.append(Call("where", (query.where,)))
    if query.order:
        calls.append(Call("order_by", (query.order,)))
    return calls


def calls_of_picks(picked: Sequence[GridItem]) -> list[Call]:
    if rows := [int(item.row) for item in picked if item.row is not None]:
        return [Call("where", (f"annotation_id IN ({', '.join(map(str, rows))})",))]
    datasets = list(dict.fromkeys(item.dataset for item in picked))
    if len(datasets) > 1:
        pairs = ", ".join(f"({_literal(item.dataset)}, {_literal(item.sample)})" for item in picked)
        return [Call("where", (f"(dataset, video_id) IN ({pairs})",))]
    return (
        [choose("dataset", datasets), choose("video_id", [item.sample for item in picked])] if picked else []
    )


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
