"""Which backend serves a store's path."""

import os
import re

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.io.volumes.backend import Backend
from arrowseg.io.volumes.local import LocalBackend
from arrowseg.io.volumes.s3 import S3Backend


def backend_for(path: str | os.PathLike[str]) -> Backend:
    check_type("The store's path", path, str | os.PathLike, "a local folder or s3://bucket/prefix")
    location = os.fspath(path)
    # pathlib turns s3://bucket into s3:/bucket, which must not become a local folder.
    if location.startswith("s3:/"):
        return S3Backend(location)
    if not location or re.match(r"[a-z][a-z0-9+]+://", location):
        raise UsageError(f"{location!r} is not a store's path. Give a local folder or s3://bucket/prefix.")
    return LocalBackend(location)
