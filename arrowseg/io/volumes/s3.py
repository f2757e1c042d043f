"""A store in an S3 bucket, reached with the usual AWS settings."""

import errno
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

from arrowseg.diagnostics.errors import StoreError, UsageError
from arrowseg.io.volumes import s3_client
from arrowseg.io.volumes.backend import Backend, StoredFile
from arrowseg.io.volumes.ranges import RangeStream
from arrowseg.io.volumes.s3_client import as_os_error

_PROBE = "_locks/conditional-put"
_RACE_TRIES = 8


class S3Backend(Backend):
    checks_itself = True

    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        if not self.location.startswith("s3://") or any(sign in location for sign in "*?["):
            raise UsageError(f"{location} is not an S3 store. Write s3://bucket/prefix, without *, ? or [.")
        self._probed = False
        self._settings = s3_client.current_settings()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker uses its own AWS settings: credentials never travel.
        return S3Backend, (self.location,)

    def filesystem(self) -> Any:
        return s3_client.filesystem(self._settings)

    def _list(self, folder: str, prefix: str) -> Iterator[dict[str, Any]]:
        start = f"{self.url(folder).rstrip('/')}/{prefix}"
        return s3_client.list_pages(self.filesystem(), start, Delimiter="/")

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
        with as_os_error():
            return bytes(self.filesystem().cat_file(self.url(path)))

    def read_range(self, path: str, start: int, length: int) -> bytes:
        return s3_client.read_range(self.filesystem(), self.url(path), start, length)

    def open(self, path: str) -> Any:
        size = s3_client.head(self.filesystem(), self.url(path))["ContentLength"]
        return RangeStream(partial(self.read_range, path), size)

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        return s3_client.upload(self.filesystem(), self.url(path))

    def replace(self, path: str, data: bytes) -> None:
        with as_os_error():
            self.filesystem().pipe_file(self.url(path), data)

    def publish(self, path: str, data: bytes) -> bool:
        bucket, key = s3_client.bucket_and_key(self.url(path))
        for attempt in range(_RACE_TRIES):
            try:
                with as_os_error():
                    self.filesystem().call_s3(
                        "put_object", Bucket=bucket, Key=key, Body=data, IfNoneMatch="*"
                    )
            except OSError as error:
                status = s3_client.http_status(error)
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
        with as_os_error(), suppress(FileNotFoundError):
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
