"""What a screen comes to: its tiles, its selection, and the Python for that."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from arrowseg.selection import Selection
from arrowseg.viewer.calls import apply, calls_of_picks, calls_of_query
from arrowseg.viewer.layers import Filterings
from arrowseg.viewer.listing import Listing
from arrowseg.viewer.messages import Items, Query, Screen
from arrowseg.viewer.viewed import Comparison, python_of_store
from arrowseg.viewer.worklist import Tile


def tiles(shown: Filterings, listing: Listing, request: Items) -> dict[str, Any]:
    """Cases with no row come last."""
    items, rowless = listing.items(request.start, request.count), rowless_tiles(shown, request.query)
    listed = shown.lists.find(request.query.rows)
    if listed and request.crops != listed.of_samples:
        items = [item | {"case": case} for item, case in zip(items, listed.cases(items), strict=True)]
    if isinstance(shown.viewed, Comparison):
        mistakes = shown.viewed.mistakes([item["sample"] for item in items])
        items = [item | {"mistakes": mistakes.get(item["sample"])} for item in items]
    items += rowless[max(request.start - len(listing), 0) :][: request.count - len(items)]
    return {"total": len(listing) + len(rowless), "items": items}


def rowless_tiles(shown: Filterings, query: Query) -> Sequence[Tile]:
    """They pass no filter but one of datasets."""
    listed = shown.lists.find(query.rows)
    if listed is None or replace(query, dataset=(), order="") != Query(query.rows):
        return ()
    return [tile for tile in listed.rowless if not query.dataset or tile["dataset"] in query.dataset]


def selection_of(shown: Filterings, screen: Screen) -> Selection:
    picks = calls_of_picks(screen.picked)
    if store := _store_of_picks(shown, screen):
        return apply(store, picks)
    return apply(shown.selection(screen.query.rows), [*calls_of_query(screen.query), *picks])


def python_of_screen(shown: Filterings, screen: Screen) -> str:
    picks, listed = calls_of_picks(screen.picked), shown.lists.find(screen.query.rows)
    if store := _store_of_picks(shown, screen):
        return str(python_of_store(store).then(*picks))
    start = listed.python if listed else shown.viewed.python(screen.query.rows)
    return str(start.then(*calls_of_query(screen.query), *picks))


def _store_of_picks(shown: Filterings, screen: Screen) -> Selection | None:
    """Picks are taken from the whole store if they may be of rows that the screen leaves out."""
    first = screen.picked[0] if screen.picked else None
    if first is None or (first.row is None and first.conflict is None):
        return None
    return shown.viewed.store_of(first.dataset, screen.query.rows)
