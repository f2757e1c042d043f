"""Ctrl-C for SQL. While DuckDB works Python handles no signal, so a thread must stop it."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

_RETRY_SECONDS = 0.05
_STOP = b"\0"


class Watch(threading.Thread):
    def __init__(self, signals: socket.socket) -> None:
        super().__init__(name="arrowseg-interrupts", daemon=True)
        self.cursors: list[duckdb.DuckDBPyConnection] = []
        self.is_interrupted = False
        self._signals = signals

    def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                if (number := self._signals.recv(1)) in (_STOP, b""):
                    return
                self.is_interrupted |= number[0] == signal.SIGINT
            if self.is_interrupted:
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
def interruptible() -> Iterator[None]:
    """After Ctrl-C the block ends in KeyboardInterrupt, whatever DuckDB or a SQL function made of it. A block
    inside another shares the outer one's watch."""
    is_main = threading.current_thread() is threading.main_thread()
    takes_signals = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if getattr(_this_thread, "watch", None) or not takes_signals:
        yield
        return
    signals, wakeup = socket.socketpair()
    with signals, wakeup:
        wakeup.setblocking(False)
        current = Watch(signals)
        current.start()
        earlier = signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        try:
            _this_thread.watch = current
            yield
        except Exception:
            if not current.is_interrupted:
                raise
            raise KeyboardInterrupt from None
        finally:
            _this_thread.watch = None
            signal.set_wakeup_fd(earlier)
            wakeup.send(_STOP)
            current.join()
