"""SQL typed at a terminal, with history and completion."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from arrowseg.diagnostics.errors import ArrowsegError
from arrowseg.io.volumes.addresses import plain_location
from arrowseg.query.session import SessionEngine
from arrowseg.query.statements import split_statements
from arrowseg.query.tables import quoted

HISTORY_FILE = "~/.arrowseg_history"

_GREETING = (
    "End a statement with ; to run it. Tab completes, SHOW TABLES lists the tables, and Ctrl-D leaves."
)
_LEAVING = re.compile(r"\s*\.?(exit|quit)\s*;?\s*", re.IGNORECASE)
_WORD = re.compile(r"\w*")


def run_prompt(engine: SessionEngine, run: Callable[[str], None]) -> None:
    """An error or Ctrl-C ends the statements that were entered together, and not the prompt."""
    names = _Names(engine)
    session: PromptSession[str] = PromptSession(
        "arrowseg> ",
        multiline=True,
        prompt_continuation="     ...> ",
        key_bindings=_keys(),
        history=_History(str(plain_location(HISTORY_FILE))),
        completer=names,
        complete_while_typing=False,
    )
    click.echo(_GREETING)
    while True:
        try:
            if _LEAVING.fullmatch(text := session.prompt()):
                return
            names.forget()
            for statement in split_statements(text)[0]:
                run(statement)
        except EOFError:
            return
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
        except ArrowsegError as error:
            click.echo(f"Error: {error}", err=True)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def run_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if _LEAVING.fullmatch(buffer.text) or not split_statements(buffer.text)[1]:
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    return keys


class _Names(Completer):
    def __init__(self, engine: SessionEngine) -> None:
        self._engine = engine
        self._names: dict[str, str] = {}

    def forget(self) -> None:
        """A statement may make a table or a macro."""
        self._names = {}

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        with suppress(ArrowsegError):  # In a transaction that has failed, nothing can be looked up.
            self._names = self._names or self._engine.names()
        start = _WORD.findall(document.current_line_before_cursor[::-1])[0][::-1].lower()
        for name, kind in self._names.items():
            if name.lower().startswith(start):
                is_plain = kind == "keyword" or (name.isidentifier() and name.isascii())
                yield Completion(name if is_plain else quoted(name), -len(start), display_meta=kind)


class _History(FileHistory):
    """A home folder that cannot be written must not stop a query. Secrets are kept out of the file."""

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError):
            yield from super().load_history_strings()

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            if "secret" not in string.lower():
                super().store_string(string)
