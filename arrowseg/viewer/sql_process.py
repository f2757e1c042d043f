"""Runs the page's SQL in a process of its own, which can be stopped and whose memory is capped.

DuckDB's own limit leaves out lists and strings, and it cannot be interrupted inside one function.
"""

import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, wait
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa

from arrowseg.diagnostics.errors import ArrowsegError, UsageError
from arrowseg.parallel.workers import new_pool
from arrowseg.query.locked import ELSEWHERE, MEMORY_LIMIT, LockedEngine
from arrowseg.storage.snapshot import Snapshot
from arrowseg.viewer.messages import Query

TIME_LIMIT_SECONDS = 20.0
# DuckDB's limit, and as much again for what it does not count.
_PROCESS_BYTES = 2 << 30
_POLL_SECONDS = 0.05

_Result = TypeVar("_Result")
_engines: list[LockedEngine] = []


class SqlProcess:
    """One thread at a time may `run`. Any may set `wanted`, which stops the SQL of other queries."""

    def __init__(self) -> None:
        self.wanted = Query()
        self._pool: Any = None

    def run(self, work: Callable[..., _Result], snapshot: Snapshot, query: Query, *more: Any) -> _Result:
        """`work(engine, *more)`, with a locked engine, for the SQL of `query`."""
        self._check_wanted(query)
        self._pool = self._pool or new_pool(1)
        deadline = time.monotonic() + TIME_LIMIT_SECONDS
        future = self._pool.submit(_run, work, snapshot, *more)
        try:
            while not wait([future], _POLL_SECONDS).done:
                self._check_wanted(query)
                if time.monotonic() > deadline:
                    raise _past_limit(f"was stopped after {TIME_LIMIT_SECONDS:g} seconds")
        except BaseException:
            self._stop()
            raise
        try:
            result: _Result = future.result()
        except (BrokenExecutor, MemoryError) as error:
            self._stop()
            raise _past_limit(f"needs more than {MEMORY_LIMIT} of memory") from error
        except RecursionError as error:
            raise _past_limit("is nested too deeply") from error
        except ArrowsegError as error:
            raise UsageError(_explained(str(error), f"{query.where} {query.order}")) from error
        return result

    def _check_wanted(self, query: Query) -> None:
        if query.where != self.wanted.where or query.order not in ("", self.wanted.order):
            raise UsageError("A newer query has taken the place of this one.")

    def _stop(self) -> None:
        self._pool.shutdown(kill_workers=True)
        self._pool = None


def _past_limit(cause: str) -> UsageError:
    return UsageError(f"This SQL {cause}, which is past the viewer's limits. {ELSEWHERE}")


def _explained(message: str, sql: str) -> str:
    """DuckDB's words, unless they mislead about a usual slip."""
    match re.findall(r'column "(.*?)" not found', message):
        case ["split"]:
            return (
                "A sample may be in several splits, so `split` is no column. Click one under Split, or "
                "write: (dataset, video_id) IN (SELECT dataset, video_id FROM splits WHERE split = 'val')"
            )
        case [name] if f'"{name}"' in sql:
            return f"There is no column {name}. Text goes in single quotes, as in '{name}'."
    return message


def _run(work: Callable[..., _Result], snapshot: Snapshot, *arguments: Any) -> _Result:
    _cap_memory()
    if not _engines or _engines[0].snapshot.manifest.commit != snapshot.manifest.commit:
        _engines[:] = [LockedEngine(snapshot)]
    return work(_engines[0], *arguments)


@cache
def _cap_memory() -> None:
    # Arrow's own allocator reserves a gigabyte that it never touches, and the cap would count that.
    pa.set_memory_pool(pa.system_memory_pool())
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > _PROCESS_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (_PROCESS_BYTES, hard))
