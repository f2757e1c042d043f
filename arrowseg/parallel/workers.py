"""Local worker processes. Each imports this module as it starts, so it loads little."""

import os
import signal
import sys
import threading
import time
from typing import Any

# No shard multiplies matrices, and the threads that NumPy would start for that spin on every core.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


def new_pool(count: int) -> Any:
    # Unlike multiprocessing, loky neither forks a threaded process nor runs the user's script again.
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(),), env=_ENVIRONMENT)


class _NoPandas:
    """pyarrow imports pandas if it can, which would double the time that a worker takes to start."""

    def find_spec(self, name: str, *details: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("arrowseg's workers do not load pandas", name=name)


def _start(parent: int) -> None:
    # Ctrl-C reaches the whole process group. The parent handles it, and stops its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.meta_path.insert(0, _NoPandas())
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
