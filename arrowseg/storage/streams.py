"""Opening a data file's bytes."""

from typing import Any

import pyarrow as pa

from arrowseg.io.volumes.location import Location
from arrowseg.storage.manifest import File

# pyarrow fetches this much for a footer anyway, and on S3 would then ask for each column again.
_READ_WHOLE = 64 << 10


def open_file(home: Location, file: File) -> Any:
    address = f"{home}/{file.path}"
    if file.bytes <= _READ_WHOLE:
        return pa.BufferReader(home.writable.read_all(address))
    return home.writable.open_unbuffered(address)
