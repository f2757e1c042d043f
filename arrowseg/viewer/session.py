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
from arrowseg.viewer.background import Job, NotReadyError
from arrowseg.viewer.counts import counts
from arrowseg.viewer.edits import Editor
from arrowseg.viewer.layers import Filterings, pictured
from arrowseg.viewer.listing import Listing
from arrowseg.viewer.messages import Query, Reply, json_reply
from arrowseg.viewer.reach import reach
from arrowseg.viewer.screens import python_of_screen, rowless_tiles, selection_of, tiles
from arrowseg.viewer.sql_process import SqlProcess
from arrowseg.viewer.suspects import given_suspects
from arrowseg.viewer.viewed import Comparison, Plain

_NOT_READY, _BAD_REQUEST, _FORBIDDEN, _NOT_FOUND, _CONFLICT = 202, 400, 403, 404, 409
# These are always of the screen that the person wants now.
_OF_THE_SCREEN = ("counts", "screen", "python", "items", "sample", "reach")
_PAGES_KEPT = 8


class Session:
    """It shares the store that it was made from. Each page stays at one version until it asks `about`."""

    def __init__(self, shown: Selection | Evaluation, *, edit: bool, suspects: Any = None) -> None:
        self._process = SqlProcess()
        self._newest = Filterings(_viewed_of(shown, suspects, edit=edit), self._process)
        # The one that asked last is last.
        self._pages: dict[str, Filterings] = {}
        self._head = head_of(self._newest.selection(""))
        self._can_edit = edit
        self._editor = Editor(self._head)
        self._scoring: Job[Comparison] | None = None
        # What the last page to say so shows, or why it shows nothing.
        self._screen: tuple[Filterings, messages.Screen] | ArrowsegError = self._newest, messages.Screen()
        self._listing = lru_cache(maxsize=2)(Listing)
        # Pictures are drawn side by side. All else takes turns, so that no work is done twice.
        self._lock = threading.Lock()
        # Saving does not hold up looking.
        self._edit_lock = threading.Lock()
        self._requests: dict[str, tuple[type, Callable[[Any], Any]]] = {
            "about": (messages.Request, self._about),
            "versions": (messages.Request, self._versions),
            "refresh": (messages.Request, lambda _: self._head.refresh()),
            "rescore": (messages.Request, self._rescore),
            "look_again": (messages.Request, self._forget_findings),
            "lists": (messages.Lists, self._lists),
            "counts": (messages.Screen, self._counts),
            "screen": (messages.Screen, self._remember),
            "python": (messages.Screen, self._python),
            "items": (messages.Items, self._items),
            "thumbnail": (messages.Thumbnail, self._thumbnail),
            "photo": (messages.Photo, self._photo),
            "sample": (messages.Inspection, self._inspect),
            "reach": (messages.Reach, self._reach),
            "save": (messages.Save, self._editor.save),
        }

    @property
    def selection(self) -> Selection:
        if isinstance(screen := self._screen, ArrowsegError):
            raise UsageError(f"The viewer shows no rows, because its filter is wrong: {screen}")
        return selection_of(*screen)

    def check(self) -> None:
        """Raise now whatever is wrong with the store or the selection. It also opens the connection."""
        self._newest.of("").matching(Query())
        self._newest.of("").check(Query())

    def answer(self, name: str, body: bytes) -> Reply:
        if name not in self._requests:
            return json_reply({"error": f"There is no request {name!r}."}, _NOT_FOUND)
        if name == "save" and not self._can_edit:
            return json_reply({"error": "This viewer only reads. Start it with --edit to mend."}, _FORBIDDEN)
        type_, handle = self._requests[name]
        try:
            request: Any = msgspec.json.decode(body, type=type_)
            if name in ("thumbnail", "photo"):
                reply: Reply = handle(request)
                return reply
            if name in _OF_THE_SCREEN:
                # One that waits for its list comes again and again, and must not stop a newer query.
                self._pages.get(request.page, self._newest).lists.find(request.query.rows)
                self._process.wanted = request.query
            with self._edit_lock if name == "save" else self._lock:
                return json_reply(handle(request))
        except NotReadyError:
            return json_reply(None, _NOT_READY)
        except (ArrowsegError, msgspec.MsgspecError, OSError) as error:
            return json_reply(
                {"error": str(error)}, _CONFLICT if isinstance(error, ConflictError) else _BAD_REQUEST
            )

    def _shown(self, request: messages.Request) -> Filterings:
        if not request.page:
            return self._newest
        if request.page not in self._pages:
            raise UsageError("Too many other pages have been opened since this one was used. Reload it.")
        self._pages[request.page] = self._pages.pop(request.page)
        return self._pages[request.page]

    def _about(self, request: messages.Request) -> dict[str, Any]:
        if self._newest.is_behind:
            self._newest = Filterings(self._newest.viewed, self._process, self._newest.lists)
        others = [pair for pair in self._pages.items() if pair[0] != request.page]
        self._pages = dict([*others, (request.page, shown := self._newest)][-_PAGES_KEPT:])
        snapshot, viewed = shown.of("").index.snapshot, shown.viewed
        names = [entry.name for entry in snapshot.manifest.datasets] if self._can_edit else []
        return {
            "store": snapshot.home.address,
            "version": snapshot.manifest.version,
            "canEdit": self._can_edit,
            "undoable": self._editor.undoable() if self._can_edit else None,
            "labels": [(name, [label.label for label in snapshot.dataset(name).labels]) for name in names],
            "colors": list(shown.colors.items()),
            "scores": viewed.scores if isinstance(viewed, Comparison) else None,
            "groups": [
                name for name, job in shown.lists.jobs.items() if job.is_started or name != "findings"
            ],
            "start": "rows=suspects" if isinstance(viewed, Comparison) and viewed.starts_at_suspects else "",
        }

    def _versions(self, _: object) -> dict[str, Any]:
        home = self._head.snapshot.home
        newest = log.newest_version(home)
        return {"newest": newest, "summary": log.read_commit(home, newest).summary}

    def _rescore(self, _: object) -> None:
        """No page sees the new scores until it asks `about`."""
        viewed = self._newest.viewed
        if not isinstance(viewed, Comparison):
            raise UsageError("This viewer shows no scores.")
        if viewed.scoring.is_one_store and viewed.scoring.version == self._head.snapshot.manifest.version:
            return
        job = self._scoring = self._scoring or Job(viewed.scored_again)
        if not job.is_done():
            raise NotReadyError
        self._scoring = None
        self._newest = Filterings(job.result(), self._process, self._newest.lists)

    def _forget_findings(self, _: object) -> None:
        self._newest = Filterings(self._newest.viewed, self._process)

    def _lists(self, request: messages.Lists) -> list[dict[str, Any]]:
        return [
            {
                "rows": rows,
                "title": own.title,
                "about": own.about,
                "count": own.count,
                "doubt": own.doubt,
                "ofSamples": own.of_samples,
                "version": own.version,
            }
            for rows, own in self._shown(request).lists.group(request.group).items()
        ]

    def _remember(self, screen: messages.Screen) -> None:
        shown = self._shown(screen)
        try:
            # `selection` will run this SQL with no lock, so it is kept only if the locked engine takes it.
            shown.of(screen.query.rows).check(screen.query)
        except ArrowsegError as error:
            self._screen = error
            raise
        self._screen = shown, screen

    def _python(self, screen: messages.Screen) -> str:
        self._remember(screen)
        return python_of_screen(self._shown(screen), screen)

    def _counts(self, screen: messages.Screen) -> dict[str, Any]:
        shown, query = self._shown(screen), screen.query
        listed = shown.lists.find(query.rows)
        return counts(shown.of(query.rows), query) | {
            "list": listed and {"title": listed.title, "about": listed.about},
            "rowless": len(rowless_tiles(shown, query)),
        }

    def _items(self, request: messages.Items) -> dict[str, Any]:
        shown = self._shown(request)
        return tiles(
            shown, self._listing(shown.of(request.query.rows), request.query, request.crops), request
        )

    def _thumbnail(self, request: messages.Thumbnail) -> Reply:
        query, item = request.query, request.item
        with self._lock:
            shown = self._shown(request)
            sides = shown.sides(shown.surroundings(query, item) if item.conflict else query, item)
        return pictures.thumbnail(request, sides, shown.colors)

    def _photo(self, request: messages.Photo) -> Reply:
        with self._lock:
            sides = self._shown(request).sides(request.query, request.item)
        return pictures.photo(request, pictured(sides))

    def _inspect(self, request: messages.Inspection) -> dict[str, Any]:
        shown, item = self._shown(request), request.item
        outcomes = shown.viewed.outcomes(item.sample) if isinstance(shown.viewed, Comparison) else [{}]
        return details.describe(
            shown.sides(shown.surroundings(request.query, item), item), item.frame, outcomes
        )

    def _reach(self, request: messages.Reach) -> dict[str, Any]:
        return reach(self._shown(request).of(request.query.rows), self._head, request)


def _viewed_of(shown: Selection | Evaluation, suspects: Any, *, edit: bool) -> Plain | Comparison:
    if isinstance(shown, Selection):
        return Plain(shown)
    comparison = Comparison(shown, None if suspects is None else given_suspects(suspects, shown.suspects))
    if edit and not comparison.scoring.is_one_store:
        raise UsageError("The truth and the predictions are in two stores. To edit one, view it alone.")
    return comparison
