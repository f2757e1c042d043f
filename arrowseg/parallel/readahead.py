"""Working ahead of a consumer on other cores, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from arrowseg.diagnostics.limits import core_count

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def ahead(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """`map`, with a few items under way on the other cores. `function` should release the GIL."""
    threads = min(max(core_count() - 1, 1), 3)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="arrowseg")
    pending: deque[tuple[_In, Future[_Out]]] = deque()
    items, process = iter(items), os.getpid()
    try:
        while os.getpid() == process:
            pending += [
                (item, pool.submit(function, item)) for item in islice(items, threads + 4 - len(pending))
            ]
            if not pending:
                return
            yield _first_result(function, pending)
        # This is a forked child, which has none of the threads that the futures wait for.
        yield from ahead(function, chain([item for item, _ in pending], items))
    finally:
        if os.getpid() == process:
            pool.shutdown(wait=False, cancel_futures=True)


def _first_result(function: Callable[[_In], _Out], pending: deque[tuple[_In, Future[_Out]]]) -> _Out:
    """Rather than wait, the consumer takes over the last items, which no thread has begun."""
    for index in reversed(range(len(pending))):
        item, future = pending[index]
        if not pending[0][1].done() and future.cancel():
            pending[index] = item, (future := Future())
            try:
                future.set_result(function(item))
            except Exception as error:
                future.set_exception(error)
    return pending.popleft()[1].result()
