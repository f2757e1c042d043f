"""The version that a store and its selections are on."""

from collections.abc import Callable
from typing import Any

from arrowseg.query.engine import Engine
from arrowseg.storage import log
from arrowseg.storage.snapshot import Snapshot


class Head:
    """`open_viewer` comes from the store, since the viewer is made of selections and so lies above them."""

    def __init__(self, snapshot: Snapshot, open_viewer: Callable[..., Any]) -> None:
        self.engine = Engine(snapshot)
        self.open_viewer = open_viewer

    @property
    def snapshot(self) -> Snapshot:
        return self.engine.snapshot

    def refresh(self) -> None:
        home = self.snapshot.home
        self.move(Snapshot(home, log.read_newest(home)))

    def move(self, snapshot: Snapshot) -> None:
        """Go on to a later version. Of two threads that commit, the earlier may arrive last."""
        if snapshot.manifest.version > self.snapshot.manifest.version:
            self.engine = Engine(snapshot)
