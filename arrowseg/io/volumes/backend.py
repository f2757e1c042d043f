"""The few things that a store needs from a disk or an object store."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, BinaryIO

from arrowseg.diagnostics.errors import ArrowsegError, StoreError


@dataclass(frozen=True)
class StoredFile:
    """A file in a listing. `path` is relative to the store, and `modified` is in POSIX seconds."""

    path: str
    size: int
    modified: float


class Backend(ABC):
    """Paths are relative to `location`. Failures are OSErrors. A backend pickles, and survives a fork."""

    location: str
    # Whether the storage itself finds damage to a file.
    checks_itself = False

    def url(self, path: str) -> str:
        return f"{self.location}/{path}"

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The files and folders directly in a folder, or none if it is missing."""

    @abstractmethod
    def files(self, folder: str, prefix: str = "") -> list[StoredFile]:
        """The files directly in a folder whose names start with `prefix`."""

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def read_range(self, path: str, start: int, length: int) -> bytes: ...

    @abstractmethod
    def open(self, path: str) -> Any:
        """A seekable file that pyarrow can read."""

    @abstractmethod
    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        """A new file under a unique name. Its bytes are durable when the block ends."""

    @abstractmethod
    def publish(self, path: str, data: bytes) -> bool:
        """Create a file whole and at once, unless it exists. Return whether this call created it."""

    @abstractmethod
    def replace(self, path: str, data: bytes) -> None:
        """Give a file other bytes, in one step. At no time is its name free."""

    def stamp(self, path: str) -> object:
        """A value that changes if a file does, or None if that cannot be told. S3 checks its own objects."""
        return ()

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file, if it exists."""

    def sync(self, folder: str) -> None:  # noqa: B027
        """Make the names in a folder durable."""

    def writing(self) -> AbstractContextManager[object]:
        """Held for the whole of a write. It fails early if the store cannot be written safely."""
        return nullcontext()

    def has_writers(self) -> bool:
        """Whether a write is known to be under way."""
        return False

    def alone(self) -> AbstractContextManager[bool]:
        """Keeps all writers out for a while, and gives whether that was possible."""
        return nullcontext(False)

    def filesystem(self) -> Any:
        """The fsspec filesystem that DuckDB needs to read `url`s, if it needs one."""
        return None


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
