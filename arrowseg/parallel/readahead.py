"""Working ahead of a consumer on other cores, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Masks are decoded together up to this many crop pixels, which bounds their runs even if they are noise.
SPAN_PIXELS = 1 << 25


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ahead(function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
    """`map`, with a few items under way on the other cores. `function` should release the GIL."""
    threads = min(max(core_count() - 1, 1), 3)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="arrowseg")
    pending: deque[tuple[_In, Future[_Out]]] = deque()
    try:
        for item in items:
            pending.append((item, pool.submit(function, item)))
            if len(pending) > threads + 3:
                yield _first_result(function, pending)
        while pending:
            yield _first_result(function, pending)
    finally:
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


def decodable_spans(pixels: NDArray[Any]) -> Iterator[slice]:
    """Cut masks with crops of these sizes into spans that can be decoded together."""
    totals = np.cumsum(pixels)
    start = 0
    while start < len(pixels):
        before = totals[start - 1] if start else 0
        stop = max(int(np.searchsorted(totals, before + SPAN_PIXELS, "right")), start + 1)
        yield slice(start, stop)
        start = stop
