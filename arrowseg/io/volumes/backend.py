"""Old names, until their last callers have moved. Use `Location` and `errors.storage_errors`."""

from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location as Backend

__all__ = ["Backend", "storage_errors"]
