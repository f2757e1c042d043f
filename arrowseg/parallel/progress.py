"""The progress bar of a job."""

import sys
import threading

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    """Only this process draws it. tqdm's own lock is a semaphore, which Ctrl-C would leave behind."""

    def __init__(self, title: str, samples: int, shown: bool | None) -> None:
        if shown is None:
            shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        super().__init__(total=samples, desc=title, unit=" samples", disable=not shown, leave=False)


Bar.set_lock(threading.RLock())
