"""Slow work, done beside the page's other requests. The page asks again until it is there."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

_Result = TypeVar("_Result")


class NotReadyError(Exception):
    pass


class Job(Generic[_Result]):
    """It starts when it is first asked about. No request waits, since a notebook answers one by one."""

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._work = work
        self._future: Future[_Result] = Future()
        self._starting = threading.Lock()

    @property
    def is_started(self) -> bool:
        return self._starting.locked()

    def is_done(self) -> bool:
        if self._starting.acquire(blocking=False):
            # It only reads, so Ctrl-C need not wait for it.
            threading.Thread(target=self._run, daemon=True).start()
        return self._future.done()

    def result(self) -> _Result:
        if not self.is_done():
            raise NotReadyError
        return self._future.result()

    def _run(self) -> None:
        try:
            self._future.set_result(self._work())
        except Exception as error:
            self._future.set_exception(error)
