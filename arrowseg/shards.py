"""Cutting a job into shards, and running them here, on local workers or on any executor."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from arrowseg.errors import ArrowsegError, UsageError
from arrowseg.readahead import core_count

_Shard = TypeVar("_Shard")
_Result = TypeVar("_Result")

# Work is measured in pixels. The smallest shard repays starting a worker; the largest takes seconds.
_LEAST_WORK = 1 << 28
_MOST_WORK = 1 << 31
_IN_FLIGHT = 1024

# No shard multiplies matrices, and the threads that NumPy would start for that spin on every core.
_WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}

# Handling a sample at all costs about as much as this many pixels.
SAMPLE_WORK = 1 << 16


@dataclass(frozen=True)
class Runner:
    """Where shards run. With an executor, `workers` says how many it has, so that each gets work."""

    workers: int | None = None
    executor: futures.Executor | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and (not isinstance(self.workers, int) or self.workers < 1):
            raise UsageError(f"workers is {self.workers!r}. Give a whole number from 1, or leave it out.")

    @property
    def _width(self) -> int:
        return self.workers or core_count()

    def for_work(self, total: float) -> "Runner":
        """Unless the user chose, a job that is over before workers would have started stays here."""
        is_small = self.workers is None and self.executor is None and total < 2 * _LEAST_WORK
        return replace(self, workers=1) if is_small else self

    def shard_work(self, total: float) -> float:
        """How much of a job's total work each shard should get."""
        count = math.ceil(total / _MOST_WORK)
        if self._width > 1:
            count = max(count, min(4 * self._width, int(total // _LEAST_WORK)))
            count = math.ceil(count / self._width) * self._width
        return max(total / max(count, 1), 1)

    def run(
        self,
        function: Callable[[_Shard], _Result],
        shards: Sequence[_Shard],
        sizes: Sequence[int],
        title: str,
    ) -> list[_Result]:
        """The results, in order. `sizes` counts each shard's samples, for the progress bar."""
        shown = self.progress
        if shown is None:
            shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        results: dict[int, _Result] = {}
        with tqdm(total=sum(sizes), desc=title, unit=" samples", disable=not shown, leave=False) as bar:
            if self.executor is None and min(self._width, len(shards)) <= 1:
                for number, shard in enumerate(shards):
                    results[number] = function(shard)
                    bar.update(sizes[number])
            else:
                with self._pool(len(shards)) as (executor, running):
                    for number, result in _completed(executor, running, function, shards):
                        results[number] = result
                        bar.update(sizes[number])
        return [results[number] for number in range(len(shards))]

    @contextmanager
    def _pool(self, shards: int) -> Iterator[tuple[futures.Executor, dict[futures.Future[Any], int]]]:
        """When the block fails, no shard is left writing, so that the caller can clean up after them."""
        running: dict[futures.Future[Any], int] = {}
        if self.executor is not None:
            try:
                yield self.executor, running
            except BaseException as error:
                started = [future for future in running if not future.cancel()]
                if not isinstance(error, KeyboardInterrupt):
                    futures.wait(started)
                raise
            return
        # Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again.
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(
            min(self._width, shards),
            initializer=_start_worker,
            initargs=(os.getpid(),),
            env=_WORKER_ENVIRONMENT,
        )
        try:
            yield pool, running
        finally:
            pool.shutdown(kill_workers=True)


def cut(work: ArrayLike, each: float) -> list[slice]:
    """Cut items with these amounts of work into runs of about `each`."""
    totals = np.cumsum(work, dtype=np.float64)
    if not len(totals):
        return []
    count = max(round(totals[-1] / each), 1)
    middles = totals - np.asarray(work, np.float64) / 2
    edges = np.searchsorted(
        middles, np.arange(1, min(count, len(totals))) * totals[-1] / min(count, len(totals))
    )
    return [slice(start, stop) for start, stop in pairwise([0, *edges.tolist(), len(totals)]) if start < stop]


def _completed(
    executor: futures.Executor,
    running: dict[futures.Future[Any], int],
    function: Callable[[_Shard], _Result],
    shards: Sequence[_Shard],
) -> Iterator[tuple[int, _Result]]:
    submitted = 0
    try:
        while running or submitted < len(shards):
            while submitted < len(shards) and len(running) < _IN_FLIGHT:
                running[executor.submit(function, shards[submitted])] = submitted
                submitted += 1
            done, _ = futures.wait(running, return_when=futures.FIRST_COMPLETED)
            for future in sorted(done, key=running.__getitem__):
                yield running.pop(future), future.result()
    except futures.BrokenExecutor as error:
        raise ArrowsegError(
            "A worker process died, perhaps for lack of memory. Nothing was changed. "
            "Run it again with fewer workers."
        ) from error


class _NoPandas:
    """pyarrow imports pandas if it can, which would double the time that a worker takes to start."""

    def find_spec(self, name: str, *details: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("arrowseg's workers do not load pandas", name=name)


def _start_worker(parent: int) -> None:
    # Ctrl-C reaches the whole process group. The parent handles it, and stops its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.meta_path.insert(0, _NoPandas())
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
