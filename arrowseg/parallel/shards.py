"""Cutting a job into shards, and running them here, on local workers or on any executor."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from arrowseg.diagnostics.errors import ArrowsegError, UsageError
from arrowseg.diagnostics.limits import core_count
from arrowseg.parallel.workers import new_pool

_Shard = TypeVar("_Shard")
_Result = TypeVar("_Result")

_Todo = deque[tuple[int, Any]]
_Finished = Callable[[int, Any], None]

# Work is measured in pixels. The smallest shard repays its files, and the largest takes seconds.
_WORK_FOR_WORKERS = 1 << 29
_LEAST_WORK = 1 << 28
_MOST_WORK = 1 << 31
# The last shards of a job shrink to this.
_LAST_WORK = 1 << 26
# How many shards an executor is given at once: for each of its workers, or in all if their number is unknown.
_IN_FLIGHT_EACH, _IN_FLIGHT = 2, 1024

# Handling a sample at all costs about as much as this many pixels.
SAMPLE_WORK = 1 << 16


@dataclass(frozen=True)
class Runner:
    """Where shards run. With an executor, `workers` says how many it has, so that each gets work."""

    workers: int | None = None
    executor: futures.Executor | None = None
    progress: bool | None = None
    # Set by `for_work`.
    is_brief: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and (not isinstance(self.workers, int) or self.workers < 1):
            raise UsageError(f"workers is {self.workers!r}. Give a whole number from 1, or leave it out.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise UsageError(
                f"executor is {self.executor!r}. Give a concurrent.futures.Executor, or leave it out."
            )

    @property
    def _width(self) -> int:
        return self.workers or core_count()

    def for_work(self, total: float) -> "Runner":
        """Unless the user chose, a job that is over before workers would have started stays here."""
        is_small = self.workers is None and self.executor is None and total < _WORK_FOR_WORKERS
        return replace(self, workers=1, is_brief=True) if is_small else self

    def cutter(self, total: float, *, most: float = _MOST_WORK, resumes: bool = False) -> "Cutter":
        """For a job of this much work in all. If it `resumes`, even one worker takes it in steps."""
        count, width = math.ceil(total / most), self._width
        in_steps = width > 1 or (resumes and total >= _WORK_FOR_WORKERS and not self.is_brief)
        if in_steps:
            count = max(count, min(16 * width, int(total // _LEAST_WORK)))
            count = math.ceil(count / width) * width
        return Cutter(max(total / max(count, 1), 1), 2 * width if in_steps else 0, total)

    def run(
        self,
        function: Callable[[_Shard], _Result],
        shards: Sequence[_Shard],
        sizes: Sequence[int],
        title: str,
    ) -> list[_Result]:
        """The results, in order. `sizes` counts each shard's samples, for the progress bar."""
        from arrowseg.parallel.progress import Bar  # Imported late, so that workers start without it.

        results: dict[int, _Result] = {}
        with Bar(title, sum(sizes), self.progress) as bar:

            def finished(number: int, result: _Result) -> None:
                results[number] = result
                bar.update(sizes[number])

            todo = deque(enumerate(shards))
            try:
                if self.executor is not None:
                    in_flight = _IN_FLIGHT_EACH * self.workers if self.workers else _IN_FLIGHT
                    _on_executor(self.executor, in_flight, function, todo, finished)
                elif (helpers := min(self._width, len(shards)) - 1) > 0:
                    _with_helpers(helpers, function, todo, finished)
                else:
                    _drain(function, todo, finished)
            except futures.BrokenExecutor as error:
                raise ArrowsegError(
                    "A worker process died, perhaps for lack of memory. Nothing was changed. "
                    "Run it again with fewer workers."
                ) from error
        return [results[number] for number in range(len(shards))]


@dataclass
class Cutter:
    """Cuts one job into shards, in the order in which they will run.

    They are large, since each leaves files that every later read must open. Towards the end they shrink, so
    that the workers finish together, and a job that is stopped there loses little.
    """

    usual: float
    # A shard takes at most one part in so many of the work that is `left` to cut. With 0, none shrinks.
    steps: int = 0
    left: float = 0
    last: float = _LAST_WORK

    def cut(self, work: ArrayLike) -> list[slice]:
        """The shards of the job's next items, which have these amounts of work."""
        amounts = np.asarray(work, np.float64)
        totals = np.cumsum(amounts)
        middles = totals - amounts / 2
        spans, start, done = [], 0, 0.0
        while start < len(totals):
            rest = totals[-1] - done
            count = round(rest / self._next_size())
            stop = int(middles.searchsorted(done + rest / count)) if count > 1 else len(totals)
            stop = max(stop, start + 1)
            spans.append(slice(start, stop))
            self.left -= totals[stop - 1] - done
            start, done = stop, totals[stop - 1]
        return spans

    def with_finer_end(self) -> "Cutter":
        """For shards that leave no files of their own in a store. A stop loses one shard of each worker."""
        return (
            replace(self, last=self.last / 2) if self.steps > 2 and self.left >= _WORK_FOR_WORKERS else self
        )

    def _next_size(self) -> float:
        if not self.steps:
            return self.usual
        return min(self.usual, max(self.left / self.steps, self.last))


def _drain(function: Callable[[Any], Any], todo: _Todo, finished: _Finished) -> None:
    """Run shards from a queue that threads may share. A failure empties it, which stops the others."""
    try:
        while True:
            try:
                number, shard = todo.popleft()
            except IndexError:
                return
            finished(number, function(shard))
    finally:
        todo.clear()


def _with_helpers(count: int, function: Callable[[Any], Any], todo: _Todo, finished: _Finished) -> None:
    """This process is one of the workers, and so is at work while the others start.

    On a failure no shard is left writing, so that the caller can clean up after them.
    """
    pool = new_pool(count)

    def remotely(shard: Any) -> Any:
        return pool.submit(function, shard).result()

    with futures.ThreadPoolExecutor(count) as feeders:
        try:
            helping = [feeders.submit(_drain, remotely, todo, finished) for _ in range(count)]
            _drain(function, todo, finished)
            for helper in futures.as_completed(helping):
                helper.result()
        finally:
            todo.clear()
            pool.shutdown(kill_workers=True)


def _on_executor(
    executor: futures.Executor,
    in_flight: int,
    function: Callable[[Any], Any],
    todo: _Todo,
    finished: _Finished,
) -> None:
    running: dict[futures.Future[Any], int] = {}
    try:
        while running or todo:
            while todo and len(running) < in_flight:
                number, shard = todo.popleft()
                running[executor.submit(function, shard)] = number
            done, _ = futures.wait(running, return_when=futures.FIRST_COMPLETED)
            for future in sorted(done, key=running.__getitem__):
                finished(running.pop(future), future.result())
    except KeyboardInterrupt:
        for future in running:
            future.cancel()
        raise
    except BaseException:
        # The caller cleans up after the shards, so none may still be writing. Only the standard library's
        # pools can say whether one has started: Dask's futures claim to be cancelled while they run on.
        can_tell = isinstance(executor, futures.ThreadPoolExecutor | futures.ProcessPoolExecutor)
        futures.wait([future for future in running if not (can_tell and future.cancel())])
        raise
