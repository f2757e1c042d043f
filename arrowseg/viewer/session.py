"""The one function that answers the page, whichever way its requests come."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from arrowseg.diagnostics.errors import ArrowsegError, ConflictError, UsageError
from arrowseg.evaluation import Evaluation
from arrowseg.query.engine import Engine
from arrowseg.query.locked import LockedEngine
from arrowseg.read.frame_index import NO_ROWS
from arrowseg.selection import Selection, choice_of, head_of
from arrowseg.storage import log
from arrowseg.viewer import details, messages, pictures
from arrowseg.viewer.calls import Call, apply, calls_of_picks, calls_of_query
from arrowseg.viewer.counts import counts
from arrowseg.viewer.library import FoundSample, Library
from arrowseg.viewer.listing import Listing
from arrowseg.viewer.mending import Mender
from arrowseg.viewer.messages import Item, Query, Reply, Rows, json_reply
from arrowseg.viewer.scope import Scope
from arrowseg.viewer.subject import Comparison, is_truth, subject_of

_BAD_REQUEST, _FORBIDDEN, _NOT_FOUND, _CONFLICT = 400, 403, 404, 409
_WRITING = ("mend", "undo")


class Session:
    """It follows the store that it was made from, so an edit on either side shows on the other."""

    def __init__(self, shown: Selection | Evaluation, *, edit: bool) -> None:
        self._subject = subject_of(shown, edit=edit)
        self._head = head_of(self._subject.selection(""))
        self._can_edit = edit
        self._mender = Mender(self._head)
        self._screen = messages.Screen()
        self._selection_of = lru_cache(maxsize=None)(lambda rows: self._subject.selection(rows))
        self._version_of = lru_cache(maxsize=2)(_open_version)
        self._scope_of = lru_cache(maxsize=5)(self._new_scope)
        self._listing = lru_cache(maxsize=2)(Listing)
        # Pictures are drawn side by side. All else takes turns, so that no work is done twice.
        self._lock = threading.RLock()
        self._requests: dict[str, tuple[type, Callable[[Any], Any]]] = {
            "about": (messages.Nothing, self._about),
            "versions": (messages.Nothing, self._versions),
            "refresh": (messages.Nothing, self._refresh),
            "rescore": (messages.Nothing, self._rescore),
            "counts": (messages.Screen, lambda screen: counts(self._scope(screen.query.rows), screen.query)),
            "screen": (messages.Screen, self._remember),
            "items": (messages.Items, self._items),
            "thumbnail": (messages.Thumbnail, self._thumbnail),
            "photo": (messages.Photo, self._photo),
            "sample": (messages.Inspection, self._inspect),
            "mend": (messages.Mend, self._mend),
            "undo": (messages.Undo, lambda undo: {"done": self._mender.undo(undo.version)}),
        }

    @property
    def selection(self) -> Selection:
        return apply(self._selection_of(self._screen.query.rows), _calls(self._screen))

    def check(self) -> None:
        """Raise now whatever is wrong with the store or the selection. It also opens the connection."""
        self._scope("").matching(Query())
        self._scope("").check(Query())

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
            with self._lock:
                return json_reply(handle(request))
        except (ArrowsegError, msgspec.MsgspecError, OSError) as error:
            return json_reply(
                {"error": str(error)}, _CONFLICT if isinstance(error, ConflictError) else _BAD_REQUEST
            )

    def _scope(self, rows: Rows) -> Scope:
        with self._lock:
            selection = self._selection_of(rows)
            # A sample with no truth may still have false positives to show.
            keep_empty = isinstance(self._subject, Comparison) and rows == ""
            return self._scope_of(selection, choice_of(selection).engine, keep_empty)

    def _new_scope(self, selection: Selection, engine: Engine, keep_empty: bool) -> Scope:
        return Scope(selection, *self._version_of(engine), keep_empty=keep_empty)

    def _about(self, _: object) -> dict[str, Any]:
        snapshot, subject = self._head.snapshot, self._subject
        return {
            "store": snapshot.backend.location,
            "version": snapshot.manifest.version,
            "canEdit": self._can_edit,
            "undoable": self._mender.undoable,
            "colors": list(self._colors().items()),
            "scores": subject.scores if isinstance(subject, Comparison) else None,
        }

    def _colors(self) -> dict[str, tuple[int, int, int]]:
        return self._scope("predictions").library.colors | self._scope("").library.colors

    def _versions(self, _: object) -> dict[str, Any]:
        backend = self._head.snapshot.backend
        newest = log.newest_version(backend)
        return {"newest": newest, "summary": log.read_commit(backend, newest).summary}

    def _refresh(self, _: object) -> None:
        self._head.refresh()

    def _rescore(self, _: object) -> None:
        if not isinstance(self._subject, Comparison):
            raise UsageError("This viewer shows no scores.")
        self._subject = Comparison(Evaluation(self._subject.scoring.again()))
        self._selection_of.cache_clear()

    def _remember(self, screen: messages.Screen) -> dict[str, str]:
        # `selection` will run this SQL with no lock, so it is kept only if the locked engine has run it.
        scope = self._scope(screen.query.rows)
        scope.check(screen.query)
        self._screen = screen
        return {"python": self._subject.python(screen.query.rows, _calls(screen))}

    def _items(self, request: messages.Items) -> dict[str, Any]:
        listing = self._listing(self._scope(request.query.rows), request.query, request.crops)
        return {"total": len(listing), "items": listing.items(request.start, request.count)}

    def _sides(self, query: Query, item: Item) -> list[tuple[Scope, Query, FoundSample | None]]:
        """The item's sample with the filter to apply: in a comparison, the truth's and then the model's."""
        scope = self._scope(query.rows)
        own = (scope, query, scope.library.get(item.dataset, item.sample))
        if not isinstance(self._subject, Comparison):
            return [own]
        scope = self._scope("predictions" if is_truth(query.rows) else "")
        dataset = self._subject.dataset(is_truth=not is_truth(query.rows))
        other = (scope, Query(), scope.library.find(dataset, item.sample))
        return [own, other] if is_truth(query.rows) else [other, own]

    def _with_photo(self, query: Query, item: Item) -> FoundSample:
        """The truth's sample, since predictions often have no images."""
        return next(sample for _, _, sample in self._sides(query, item) if sample)

    def _thumbnail(self, request: messages.Thumbnail) -> Reply:
        item, layers, box = request.item, [], None
        with self._lock:
            for scope, query, sample in self._sides(request.query, item):
                rows = NO_ROWS if sample is None else scope.rows(query, sample)
                rows = rows[details.on_frame(rows, item.frame)]
                if item.row is not None and query is request.query:
                    rows = rows[rows["annotation_id"] == int(item.row)]
                    box = next((box for box in rows["box"].tolist() if not np.isnan(box[0])), None)
                layers.append(pictures.Layer(sample, rows))
            sample, colors = self._with_photo(request.query, item), self._colors()
        return pictures.thumbnail(request, sample, layers, box, colors)

    def _photo(self, request: messages.Photo) -> Reply:
        with self._lock:
            sample = self._with_photo(request.query, request.item)
        return pictures.photo(request, sample)

    def _inspect(self, request: messages.Inspection) -> dict[str, Any]:
        item, layers = request.item, []
        described = details.describe_sample(self._with_photo(request.query, item), item.frame)
        for number, (scope, query, sample) in enumerate(self._sides(request.query, item)):
            rows = []
            if sample is not None:
                # In a comparison, a mistake makes sense only beside the rest of its side.
                matching = scope.matching(query)
                if query.rows in ("tp", "fp", "fn"):
                    matching = self._scope("predictions" if number else "").matching(Query())
                rows = details.describe_rows(sample, described["rowsFrame"], matching.flags(sample))
            dataset = item.dataset
            if isinstance(self._subject, Comparison):
                dataset = self._subject.dataset(is_truth=number == 0)
                outcomes = self._subject.outcomes(item.sample, is_truth=number == 0)
                rows = [row | {"match": outcomes.get(row["id"])} for row in rows]
            layers.append({"dataset": dataset, "rows": rows})
        return described | {"layers": layers}

    def _mend(self, request: messages.Mend) -> dict[str, str]:
        scope, ids = self._scope(request.query.rows), []
        for item in request.picked:
            if item.row is not None:
                ids.append(int(item.row))
            else:
                rows = scope.rows(request.query, scope.library.get(item.dataset, item.sample))
                ids += rows["annotation_id"].tolist()
        return {"done": self._mender.mend(request, ids)}


def _open_version(engine: Engine) -> tuple[Library, LockedEngine]:
    return Library(engine.snapshot), LockedEngine(engine.snapshot)


def _calls(screen: messages.Screen) -> list[Call]:
    return [*calls_of_query(screen.query), *calls_of_picks(screen.picked)]
