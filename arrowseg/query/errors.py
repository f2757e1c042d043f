"""DuckDB's errors as ours."""

from collections.abc import Mapping

import duckdb

from arrowseg.diagnostics.errors import ArrowsegError, DataError, StoreError, UsageError
from arrowseg.query.params import Params
from arrowseg.query.views import FORKED
from arrowseg.storage.snapshot import Snapshot

_WRONG_CALLS = duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException


def translated(error: Exception, snapshot: Snapshot) -> ArrowsegError:
    """DuckDB gives a type and a text. One type covers a damaged file, a view's refusal and a function's
    fault, so those alone are told by a path or a message of ours in the text."""
    message = str(error).partition("\n\nAt:\n")[0].strip()  # A Python function's traceback follows.
    if isinstance(error, _WRONG_CALLS):
        hint = "\nSplits are a table: choose them with split= (--split), or join `splits`."
        return UsageError(message + hint * ('column "split" not found' in message))
    if FORKED in message:
        return UsageError(FORKED)
    snapshot.check_files()
    if isinstance(error, duckdb.IOException | OSError) or "_data/" in str(error):
        return StoreError(f"{message}\nIf the store is damaged, `arrowseg validate --deep` names the file.")
    return DataError(message)


def check_params(cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> None:
    wanted = {name.lower() for name in cursor.extract_statements(query)[-1].named_parameters}
    given = {
        str(name).lower() for name in (params if isinstance(params, Mapping) else range(1, len(params) + 1))
    }
    if wanted != given:
        ours, theirs = (
            ", ".join(f"${name}" for name in sorted(names)) or "none" for names in (wanted, given)
        )
        raise UsageError(f"The SQL's parameters are {ours}, but params has {theirs}. Give a value for each.")
