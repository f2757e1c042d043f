"""A screen as calls on a selection. The same calls are run, and are printed as its Python."""

from collections.abc import Sequence

from arrowseg.query.calls import Call, choose
from arrowseg.selection import Selection
from arrowseg.viewer.messages import GridItem, Query


def apply(selection: Selection, calls: Sequence[Call]) -> Selection:
    for call in calls:
        selection = getattr(selection, call.method)(*call.arguments, **call.keywords)
    return selection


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
