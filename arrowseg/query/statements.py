"""Which statements `Store.sql` runs. SQL changes no store, so what it makes lasts for one call."""

from enum import Enum, auto
from itertools import pairwise

import duckdb

from arrowseg.diagnostics.errors import UsageError


class _Role(Enum):
    # It gives rows, or writes a file.
    RESULT = auto()
    # It serves the statements after it.
    SETTING = auto()
    TEMPORARY = auto()
    ATTACHMENT = auto()
    # It is meant to last, or changes what is there.
    DEFINITION = auto()
    CHANGE = auto()
    REMOVAL = auto()
    BRACKET = auto()


_ROLES = {
    **dict.fromkeys(("set", "reset", "use", "load", "prepare"), _Role.SETTING),
    **dict.fromkeys(("insert", "update", "delete", "truncate", "merge", "alter", "comment"), _Role.CHANGE),
    **dict.fromkeys(("create", "import"), _Role.DEFINITION),
    **dict.fromkeys(("begin", "start", "commit", "end", "rollback", "abort", "detach"), _Role.BRACKET),
    "attach": _Role.ATTACHMENT,
    "drop": _Role.REMOVAL,
}
_CHANGING_TYPES = ("INSERT", "UPDATE", "DELETE", "MERGE_INTO")
_MEND = (
    "Keep a table with store.save_table, or lend one to a query with tables=. Change rows through "
    "store.select. A TEMP table, view or macro, a SET or a LOAD serves a query that follows it in the same "
    "text."
)


def is_query(statements: list[duckdb.Statement]) -> bool:
    """Whether they only read, so that they leave nothing behind on their connection."""
    return all(
        statement.type.name == "SELECT"
        or (statement.type.name in ("MULTI", "COPY") and _role(statement) is _Role.RESULT)
        for statement in statements
    )


def refuse_lost_work(statements: list[duckdb.Statement], *, more_follow: bool = False) -> None:
    """Refuse a text that would seem to make or change something, and have it vanish."""
    roles = [_role(statement) for statement in statements]
    # Another database is the user's own, and keeps what is written to it.
    attaches = _Role.ATTACHMENT in roles[:-1]
    unused = None if _Role.RESULT in roles else statements[-1]
    for statement, role in zip(statements, roles, strict=True):
        writes = role in (_Role.DEFINITION, _Role.CHANGE, _Role.REMOVAL)
        if role is _Role.RESULT or (writes and attaches):
            unused = None
        elif writes and (role is _Role.DEFINITION or _Role.TEMPORARY not in roles):
            raise _would_be_lost(statement)
        elif role not in (_Role.REMOVAL, _Role.BRACKET):
            unused = statement
    if unused is not None and not more_follow:
        raise _would_be_lost(unused)


def gives_rows(statement: duckdb.Statement) -> bool:
    """Whether it has more to show than DuckDB's "Success" or a count of changes."""
    return _role(statement) is _Role.RESULT or "returning" in _words(statement)


def places_to_write(statements: list[duckdb.Statement]) -> list[duckdb.Statement]:
    """Those that give later statements something that they may change."""
    return [own for own in statements if _role(own) in (_Role.TEMPORARY, _Role.ATTACHMENT)]


def split_statements(text: str) -> tuple[list[str], str]:
    """The statements that a ; ends, and the start of the next, which is empty if there are only comments."""
    data, start, is_begun = text.encode(), 0, False
    ended: list[str] = []
    # The added ; is no token if a quote or a comment is still open.
    for at, kind in duckdb.tokenize(text + "\n;"):
        if at > len(data) and not is_begun:
            return ended, ""
        if kind == duckdb.token_type.operator and data[at : at + 1] == b";":
            ended += [data[start:at].decode()] * is_begun
            start, is_begun = at + 1, False
        else:
            is_begun |= kind != duckdb.token_type.comment
    return ended, data[start:].decode()


def defines_sql(statement: duckdb.Statement) -> bool:
    """Whether it makes a view or a macro, which is read only when a later statement is."""
    words = _words(statement)
    return words[0] == "create" and not {"view", "macro", "function"}.isdisjoint(words[:6])


def _role(statement: duckdb.Statement) -> _Role:
    words, type_ = _words(statement), statement.type.name
    if words[0] == "create":
        manner = words[3] if words[1] == "or" else words[1]
        if manner == "persistent":
            return _Role.RESULT
        return _Role.TEMPORARY if manner in ("temp", "temporary", "local", "secret") else _Role.DEFINITION
    if type_ in _CHANGING_TYPES or (type_ == "COPY" and "to" not in words):
        return _Role.CHANGE
    if type_ in ("SET", "COPY_DATABASE"):
        return _Role.SETTING if type_ == "SET" else _Role.CHANGE
    return _ROLES.get(words[0], _Role.RESULT)


def _words(statement: duckdb.Statement) -> list[str]:
    """Its tokens in lower case, without the comments."""
    text = statement.query.encode()
    tokens = [*duckdb.tokenize(statement.query), (len(text), None)]
    return [
        text[start:stop].decode().strip().lower()
        for (start, kind), (stop, _) in pairwise(tokens)
        if kind != duckdb.token_type.comment and text[start:stop].strip() != b";"
    ]


def _would_be_lost(statement: duckdb.Statement) -> UsageError:
    text = " ".join(statement.query.split())
    shown = text if len(text) <= 60 else f"{text[:60]}..."
    return UsageError(f"SQL cannot change a store, so the work of `{shown}` would be lost. {_MEND}")
