"""The progress bar of a job."""

import sys
import threading
from typing import Self

from tqdm import tqdm

EDIT_DELAY_SECONDS = 1.0


class Bar(tqdm):  # type: ignore[type-arg]
    """Only this process draws it. tqdm's own lock is a semaphore, which Ctrl-C would leave behind."""

    def __init__(
        self, title: str, count: int | None, shown: bool | None, unit: str = "samples", delay: float = 0
    ) -> None:
        if shown is None:
            shown = sys.stderr.isatty() or "ipykernel" in sys.modules
        super().__init__(
            total=count, desc=title, unit=f" {unit}", disable=not shown, leave=False, delay=delay
        )

    @classmethod
    def of_rows(cls, title: str, count: int | None) -> Self:
        """For an edit, which is mostly over too soon to need one."""
        return cls(title, count, None, "rows", EDIT_DELAY_SECONDS)


Bar.set_lock(threading.RLock())
