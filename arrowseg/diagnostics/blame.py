"""Saying which file, or which item of a batch, an error is about."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from arrowseg.diagnostics.errors import DataError, StoreError
from arrowseg.diagnostics.limits import MAX_NESTING

_Result = TypeVar("_Result")


@contextmanager
def blame(file: object, unreadable: str = ": it cannot be read ({}). Restore it.") -> Iterator[None]:
    """Turn whatever goes wrong with a file into a DataError that starts with its name. Do not nest it.

    `unreadable` follows the name of a file that cannot be read at all, and takes the cause.
    """
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{file}: it is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except msgspec.ValidationError as error:
        raise DataError(f"{file}: {error}. Correct that value.") from error
    except msgspec.DecodeError as error:
        raise DataError(f"{file}: {error}. Correct the file, or restore it from its source.") from error
    except RecursionError as error:
        raise DataError(f"{file}: it is nested more than {MAX_NESTING} levels deep. Flatten it.") from error
    except StoreError:
        raise
    except OSError as error:
        raise DataError(f"{file}{unreadable.format(error.strerror or error)}") from error


def results_or_errors(function: Callable[[Any], Iterable[_Result]], items: Any) -> list[_Result | DataError]:
    """`function` of a batch, with an error in place of the result of each item that it refuses."""
    try:
        return list(function(items))
    except DataError as error:
        if not (half := len(items) // 2):
            return [error]
    return results_or_errors(function, items[:half]) + results_or_errors(function, items[half:])
