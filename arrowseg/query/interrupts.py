"""Ctrl-C and time limits for SQL. While DuckDB works Python handles no signal, so a thread must stop it."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

_RETRY_SECONDS = 0.05
_STOP = b"\0"


class Watch(threading.Thread):
    def __init__(self, signals: socket.socket) -> None:
        super().__init__(name="arrowseg-interrupts", daemon=True)
        self.cursors: list[duckdb.DuckDBPyConnection] = []
        self.is_interrupted = self.has_run_out = False
        self._signals = signals

    def run(self) -> None:
        while True:
            try:
                if (number := self._signals.recv(1)) in (_STOP, b""):
                    return
                self.is_interrupted |= number[0] == signal.SIGINT
            except TimeoutError:
                self.has_run_out = not self.is_interrupted
            if self.is_interrupted or self.has_run_out:
                # A query that has not begun yet forgets an interrupt, so it is told again and again.
                self._signals.settimeout(_RETRY_SECONDS)
                for cursor in self.cursors:
                    cursor.interrupt()


_this_thread = threading.local()


def watch(cursor: duckdb.DuckDBPyConnection) -> None:
    """Let this cursor's queries be stopped, until the enclosing `interruptible` block ends."""
    if current := getattr(_this_thread, "watch", None):
        current.cursors.append(cursor)


@contextmanager
def interruptible(seconds: float | None = None) -> Iterator[Watch | None]:
    """After Ctrl-C the block ends in KeyboardInterrupt, whatever DuckDB or a SQL function made of it. After
    `seconds` its queries fail. A block inside another shares the outer one's watch."""
    is_main = threading.current_thread() is threading.main_thread()
    takes_signals = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if (outer := getattr(_this_thread, "watch", None)) or not (takes_signals or seconds):
        yield outer
        return
    signals, wakeup = socket.socketpair()
    with signals, wakeup:
        wakeup.setblocking(False)
        signals.settimeout(seconds)
        current = Watch(signals)
        current.start()
        earlier = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False) if takes_signals else None
        try:
            _this_thread.watch = current
            yield current
        except Exception:
            if not current.is_interrupted:
                raise
            raise KeyboardInterrupt from None
        finally:
            _this_thread.watch = None
            if earlier is not None:
                signal.set_wakeup_fd(earlier)
            wakeup.send(_STOP)
            current.join()
