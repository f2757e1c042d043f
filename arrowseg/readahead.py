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
    """`map`, with a few items under way on threads. `function` should release the GIL."""
    threads = min(core_count(), 3)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="arrowseg")
    pending: deque[Future[_Out]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def decodable_spans(pixels: NDArray[Any]) -> Iterator[slice]:
    """Cut masks with crops of these sizes into spans that can be decoded together."""
    totals = np.cumsum(pixels)
    start = 0
    while start < len(pixels):
        before = totals[start - 1] if start else 0
        stop = max(int(np.searchsorted(totals, before + SPAN_PIXELS, "right")), start + 1)
        yield slice(start, stop)
        start = stop
