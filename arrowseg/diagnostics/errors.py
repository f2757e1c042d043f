"""Every error that arrowseg raises on purpose. Each message says what is wrong, where, and what to do."""

import difflib
import importlib
import reprlib
from collections.abc import Callable, Collection, Iterable
from types import ModuleType, UnionType
from typing import TypeVar

_Result = TypeVar("_Result")


class ArrowsegError(Exception):
    """The base of all of arrowseg's errors."""


class UsageError(ArrowsegError, ValueError):
    """A wrong call: an unknown name, a bad option or SQL that does not compile."""


class DataError(ArrowsegError, ValueError):
    """Input that is broken, ambiguous or past a limit, or data that a target format cannot hold."""


class StoreError(ArrowsegError, OSError):
    """A store or an output that is missing, damaged, too new or not writable."""


class ConflictError(StoreError):
    """Another writer changed the same data first. Nothing was committed."""


class MissingExtraError(ArrowsegError, ImportError):
    """An optional package is not installed."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest names that do."""
    names = sorted(set(known))
    if nearest := difflib.get_close_matches(str(name), names, n=3):
        hint = f"Did you mean {' or '.join(map(repr, nearest))}?"
    elif names:
        hint = f"Choose from {', '.join(map(repr, names[:12]))}{', ...' if len(names) > 12 else '.'}"
    else:
        hint = "There are none."
    return UsageError(f"There is no {what} {name!r}. {hint}")


def check_names(what: str, names: Iterable[object], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(what, unknown[0], known)


def check_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    """Refuse an argument of the wrong type. `wanted` completes "Give ..."."""
    if not isinstance(value, kind):
        raise UsageError(f"{name} is {reprlib.repr(value)}. Give {wanted}.")


def naming_the_row(attempt: Callable[[slice], _Result], count: int, name: Callable[[int], str]) -> _Result:
    """`attempt` on all `count` rows. If that fails, halves are tried until the first bad row can be named."""
    try:
        return attempt(slice(0, count))
    except DataError as error:
        low, high, cause = 0, count, error
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(slice(low, middle))
            low = middle
        except DataError as error:
            high, cause = middle, error
    try:
        attempt(slice(low, high))
    except DataError as error:
        raise DataError(f"{name(low)} {error}") from error
    raise cause


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, from arrowseg's {extra!r} extra. "
            f"Run: pip install {module.partition('.')[0]}"
        ) from error
