"""The one function that answers the page, whichever way its requests come."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from arrowseg.diagnostics.errors import ArrowsegError, ConflictError, UsageError
from arrowseg.evaluation import Evaluation
from arrowseg.selection import Selection, head_of
from arrowseg.storage import log
from arrowseg.viewer import details, messages, pictures
from arrowseg.viewer.calls import apply, calls_of_picks, calls_of_query
from arrowseg.viewer.counts import counts
from arrowseg.viewer.edits import Editor
from arrowseg.viewer.layers import Filterings, pictured
from arrowseg.viewer.listing import Listing
from arrowseg.viewer.messages import Query, Reply, json_reply
from arrowseg.viewer.reach import reach
from arrowseg.viewer.sql_process import SqlProcess
from arrowseg.viewer.viewed import OUTCOMES, Comparison, is_truth, python_from_store, viewed_of

_BAD_REQUEST, _FORBIDDEN, _NOT_FOUND, _CONFLICT = 400, 403, 404, 409
_WRITING = ("save", "undo")
# These are always of the screen that the person wants now.
_OF_THE_SCREEN = ("counts", "screen", "items", "sample", "reach")


class Session:
    """It shares the store that it was made from, and catches up with it when the page asks `about`."""

    def __init__(self, shown: Selection | Evaluation, *, edit: bool) -> None:
        self._process = SqlProcess()
        self._filterings = Filterings(viewed_of(shown, edit=edit), self._process)
        self._head = head_of(self._filterings.selection(""))
        self._can_edit = edit
        self._editor = Editor(self._head)
        # What the page shows, or why it shows nothing.
        self._screen: messages.Screen | ArrowsegError = messages.Screen()
        self._listing = lru_cache(maxsize=2)(Listing)
        # Pictures are drawn side by side. All else takes turns, so that no work is done twice.
        self._lock = threading.Lock()
        # Saving does not hold up looking.
        self._edit_lock = threading.Lock()
        self._requests: dict[str, tuple[type, Callable[[Any], Any]]] = {
            "about": (messages.Nothing, self._about),
            "versions": (messages.Nothing, self._versions),
            "refresh": (messages.Nothing, self._refresh),
            "rescore": (messages.Nothing, self._rescore),
            "counts": (messages.Screen, self._counts),
            "screen": (messages.Screen, self._remember),
            "items": (messages.Items, self._items),
            "thumbnail": (messages.Thumbnail, self._thumbnail),
            "photo": (messages.Photo, self._photo),
            "sample": (messages.Inspection, self._inspect),
            "reach": (messages.Reach, self._reach),
            "save": (messages.Save, lambda save: self._editor.save(save.decisions)),
            "undo": (messages.Undo, lambda undo: self._editor.undo(undo.version, undo.decisions)),
        }

    @property
    def selection(self) -> Selection:
        if isinstance(screen := self._screen, ArrowsegError):
            raise UsageError(f"The viewer shows no rows, because its filter is wrong: {screen}")
        return self._selection_of(screen)[0]

    def check(self) -> None:
        """Raise now whatever is wrong with the store or the selection. It also opens the connection."""
        self._filterings.of("").matching(Query())
        self._filterings.of("").check(Query())

    def answer(self, name: str, body: bytes) -> Reply:
        if name not in self._requests:
            return json_reply({"error": f"There is no request {name!r}."}, _NOT_FOUND)
        if name in _WRITING and not self._can_edit:
            return json_reply({"error": "This viewer only reads. Start it with --edit to mend."}, _FORBIDDEN)
        type_, handle = self._requests[name]
        try:
            request: Any = msgspec.json.decode(body, type=type_)
            if name in ("thumbnail", "photo"):
                reply: Reply = handle(request)
                return reply
            if name in _OF_THE_SCREEN:
                self._process.wanted = request.query
            with self._edit_lock if name in _WRITING else self._lock:
                return json_reply(handle(request))
        except (ArrowsegError, msgspec.MsgspecError, OSError) as error:
            return json_reply(
                {"error": str(error)}, _CONFLICT if isinstance(error, ConflictError) else _BAD_REQUEST
            )

    def _about(self, _: object) -> dict[str, Any]:
        viewed = self._filterings.viewed
        if self._filterings.is_behind:
            self._filterings = Filterings(viewed, self._process)
        snapshot = self._filterings.of("").index.snapshot
        names = [entry.name for entry in snapshot.manifest.datasets] if self._can_edit else []
        return {
            "store": snapshot.home.address,
            "version": snapshot.manifest.version,
            "canEdit": self._can_edit,
            "undoable": self._editor.state()["undoable"] if self._can_edit else None,
            "labels": [(name, [label.label for label in snapshot.dataset(name).labels]) for name in names],
            "colors": list(self._filterings.colors.items()),
            "scores": viewed.scores if isinstance(viewed, Comparison) else None,
        }

    def _versions(self, _: object) -> dict[str, Any]:
        home = self._head.snapshot.home
        newest = log.newest_version(home)
        return {"newest": newest, "summary": log.read_commit(home, newest).summary}

    def _refresh(self, _: object) -> None:
        self._head.refresh()

    def _rescore(self, _: object) -> None:
        if not isinstance(viewed := self._filterings.viewed, Comparison):
            raise UsageError("This viewer shows no scores.")
        self._filterings = Filterings(Comparison(Evaluation(viewed.scoring.again())), self._process)

    def _remember(self, screen: messages.Screen) -> dict[str, str]:
        try:
            # `selection` will run this SQL with no lock, so it is kept only if the locked engine takes it.
            self._filterings.of(screen.query.rows).check(screen.query)
        except ArrowsegError as error:
            self._screen = error
            raise
        self._screen = screen
        return {"python": self._selection_of(screen)[1]}

    def _selection_of(self, screen: messages.Screen) -> tuple[Selection, str]:
        """The selection, and its Python."""
        rows, picks, viewed = screen.query.rows, calls_of_picks(screen.picked), self._filterings.viewed
        if screen.picked and screen.picked[0].row is not None:
            # An open sample also has rows to pick that the screen leaves out.
            store = viewed.store_of(screen.picked[0].dataset, rows)
            return apply(store, picks), python_from_store(store, picks)
        calls = [*calls_of_query(screen.query), *picks]
        return apply(self._filterings.selection(rows), calls), viewed.python(rows, calls)

    def _counts(self, screen: messages.Screen) -> dict[str, Any]:
        return counts(self._filterings.of(screen.query.rows), screen.query)

    def _items(self, request: messages.Items) -> dict[str, Any]:
        listing = self._listing(self._filterings.of(request.query.rows), request.query, request.crops)
        items = listing.items(request.start, request.count)
        if isinstance(viewed := self._filterings.viewed, Comparison):
            mistakes = viewed.mistakes([item["sample"] for item in items])
            items = [item | {"mistakes": mistakes.get(item["sample"])} for item in items]
        return {"total": len(listing), "items": items}

    def _thumbnail(self, request: messages.Thumbnail) -> Reply:
        with self._lock:
            sides, colors = self._filterings.sides(request.query, request.item), self._filterings.colors
        return pictures.thumbnail(request, sides, colors)

    def _photo(self, request: messages.Photo) -> Reply:
        with self._lock:
            sides = self._filterings.sides(request.query, request.item)
        return pictures.photo(request, pictured(sides))

    def _inspect(self, request: messages.Inspection) -> dict[str, Any]:
        query, item, viewed = request.query, request.item, self._filterings.viewed
        if query.rows in OUTCOMES:
            # A mistake makes sense only beside the rest of its side.
            query = Query("" if is_truth(query.rows) else "predictions")
        outcomes = viewed.outcomes(item.sample) if isinstance(viewed, Comparison) else [{}]
        return details.describe(self._filterings.sides(query, item), item.frame, outcomes)

    def _reach(self, request: messages.Reach) -> dict[str, Any]:
        return reach(self._filterings.of(request.query.rows), self._head, request)
