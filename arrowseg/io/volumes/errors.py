"""Failures of a disk or a network, as errors that say what to do."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from arrowseg.diagnostics.errors import ArrowsegError, StoreError

_MENDS = {
    errno.ENOSPC: "Free some space and run it again.",
    errno.EDQUOT: "Free some space and run it again.",
    errno.EROFS: "It is read-only: work on a copy, or mount it for writing.",
    errno.EACCES: "Check its permissions: a read-only store can be queried, but not changed.",
    errno.EPERM: "Check its permissions: a read-only store can be queried, but not changed.",
}
_S3_REFUSED = (
    "Check that your credentials are current and allow this. "
    "For a public bucket, set AWS_NO_SIGN_REQUEST=yes."
)


@contextmanager
def storage_errors(action: str) -> Iterator[None]:
    """Turn a failure of the disk or the network into a StoreError that starts "Cannot <action>"."""
    try:
        yield
    except ArrowsegError:
        raise
    except OSError as error:
        mend = _MENDS.get(error.errno or 0, "Check the path and the storage, and run it again.")
        if isinstance(error, PermissionError) and error.errno is None:
            mend = _S3_REFUSED
        raise StoreError(f"Cannot {action}: {error}. {mend}") from error
