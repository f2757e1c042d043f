"""The page in a notebook. Its requests travel as the widget's messages, so it needs no port."""

from typing import TYPE_CHECKING, Any

from arrowseg.diagnostics.errors import import_extra
from arrowseg.evaluation import Evaluation
from arrowseg.selection import Selection
from arrowseg.viewer.files import one_module, page_files
from arrowseg.viewer.messages import json_reply
from arrowseg.viewer.session import Session

if TYPE_CHECKING:
    import anywidget
else:
    anywidget = import_extra("anywidget", extra="notebook", purpose="view()")

_SERVER_ERROR = 500


class Widget(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = one_module("notebook.js")
    _css = page_files()["style.css"][0]

    def __init__(self, shown: Selection | Evaluation, *, edit: bool, suspects: Any) -> None:
        self._session = Session(shown, edit=edit, suspects=suspects)
        self._session.check()
        super().__init__()
        self.on_msg(self._answer)

    def __repr__(self) -> str:
        return "<Viewer: it shows in a running notebook. Elsewhere, run `arrowseg view`.>"

    @property
    def selection(self) -> Selection:
        return self._session.selection

    def _answer(self, _: object, message: dict[str, Any], buffers: object) -> None:
        reply = json_reply(
            {"error": "The kernel failed to answer. The notebook's log says why."}, _SERVER_ERROR
        )
        try:
            reply = self._session.answer(message["name"], message["body"].encode())
        finally:
            self.send(
                {"id": message["id"], "status": reply.status, "type": reply.media_type}, [reply.content]
            )
