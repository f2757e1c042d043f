"""An old name, until its last callers have moved. Use `addresses.store_home`."""

from arrowseg.io.volumes.addresses import store_home as backend_for

__all__ = ["backend_for"]
