"""A store in an S3 bucket, reached with the usual AWS settings."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, BinaryIO

from arrowseg.diagnostics.errors import StoreError, UsageError, import_extra
from arrowseg.io.backend import Backend, StoredFile

_PROBE = "_locks/conditional-put"
_RACE_TRIES = 8


class S3Backend(Backend):
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        if not self.location.startswith("s3://") or any(sign in location for sign in "*?["):
            raise UsageError(f"{location} is not an S3 store. Write s3://bucket/prefix, without *, ? or [.")
        self._probed = False
        self._settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker uses its own AWS settings: credentials never travel.
        return S3Backend, (self.location,)

    def filesystem(self) -> Any:
        return _filesystem(os.getpid(), self._settings)

    def _list(self, folder: str, prefix: str) -> Iterator[dict[str, Any]]:
        bucket, _, key = self.url(folder).removeprefix("s3://").partition("/")
        start = f"{key.rstrip('/')}/{prefix}".lstrip("/")
        more: dict[str, str] = {}
        while True:
            with _as_os_error():
                page = self.filesystem().call_s3(
                    "list_objects_v2", Bucket=bucket, Prefix=start, Delimiter="/", **more
                )
            yield page
            if not page.get("IsTruncated"):
                return
            more = {"ContinuationToken": page["NextContinuationToken"]}

    def names(self, folder: str) -> list[str]:
        keys = []
        for page in self._list(folder, ""):
            keys += [item["Key"] for item in page.get("Contents", ())]
            keys += [item["Prefix"].rstrip("/") for item in page.get("CommonPrefixes", ())]
        return [name for key in keys if (name := key.rpartition("/")[2])]

    def files(self, folder: str, prefix: str = "") -> list[StoredFile]:
        return [
            StoredFile(
                f"{folder}/{item['Key'].rpartition('/')[2]}", item["Size"], item["LastModified"].timestamp()
            )
            for page in self._list(folder, prefix)
            for item in page.get("Contents", ())
        ]

    def read(self, path: str) -> bytes:
        with _as_os_error():
            return bytes(self.filesystem().cat_file(self.url(path)))

    def read_range(self, path: str, start: int, length: int) -> bytes:
        with _as_os_error():
            return bytes(self.filesystem().cat_file(self.url(path), start=start, end=start + length))

    def open(self, path: str) -> Any:
        with _as_os_error():
            return self.filesystem().open(self.url(path), "rb")

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        with _as_os_error(), self.filesystem().open(self.url(path), "wb", block_size=16 << 20) as file:
            yield file

    def publish(self, path: str, data: bytes) -> bool:
        bucket, _, key = self.url(path).removeprefix("s3://").partition("/")
        for attempt in range(_RACE_TRIES):
            try:
                with _as_os_error():
                    self.filesystem().call_s3(
                        "put_object", Bucket=bucket, Key=key, Body=data, IfNoneMatch="*"
                    )
            except OSError as error:
                status = _http_status(error)
                if status == 412:
                    return False
                # 409 says that another conditional PUT of this key is in flight, and may yet fail.
                if status != 409:
                    raise
                time.sleep(0.02 * 2**attempt)
            else:
                return True
        raise OSError(errno.EBUSY, f"S3 kept reporting another write to {self.url(path)}")

    def delete(self, path: str) -> None:
        with _as_os_error(), suppress(FileNotFoundError):
            self.filesystem().rm_file(self.url(path))

    @contextmanager
    def writing(self) -> Iterator[None]:
        # An endpoint that honours the condition creates one key at most once.
        if not self._probed and self.publish(_PROBE, b"") and self.publish(_PROBE, b""):
            self.delete(_PROBE)
            raise StoreError(
                f"The S3 endpoint of {self.location} ignores If-None-Match, so two writers could overwrite "
                "each other's commits. It can be read; to write, use an endpoint with conditional PUT."
            )
        self._probed = True
        yield


@cache
def _filesystem(pid: int, settings: tuple[tuple[str, str], ...]) -> Any:
    """One client for each process and each set of AWS variables. A client does not survive a fork."""
    s3fs = import_extra("s3fs", extra="s3", purpose="A store on S3")
    # The default read-ahead cache fetches megabytes around every column that a query touches.
    return s3fs.S3FileSystem(default_cache_type="none", use_listings_cache=False, skip_instance_cache=True)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """s3fs translates S3's answers to OSErrors, but not missing credentials or a dead endpoint."""
    exceptions = import_extra("s3fs", extra="s3", purpose="A store on S3").core.botocore.exceptions
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise OSError(f"{error} (see AWS_ENDPOINT_URL, AWS_PROFILE and your credentials)") from error


def _http_status(error: OSError) -> int | None:
    response = getattr(error.__cause__, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status
