"""Files in an S3 bucket, through s3fs."""

from __future__ import annotations

import errno
import io
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any, BinaryIO

from arrowseg.diagnostics.limits import check_file_size
from arrowseg.io.volumes import s3_client
from arrowseg.io.volumes.backend import storage_errors
from arrowseg.io.volumes.location import FolderEntry, Kind, Location, WritableVolume
from arrowseg.io.volumes.ranges import RangeStream

# A request for one name costs as much as a listing of a thousand, so a folder that is asked often is listed.
_QUESTIONS_BEFORE_LISTING = 8
_FOLDERS_REMEMBERED = 512
_READ_AHEAD_BYTES = 256 << 10
_FIRST_READ_BYTES = 16 << 20
_DELETES_AT_ONCE = 1000


class Bucket(WritableVolume):
    """S3 as one job sees it. Listings are remembered, so a later job makes a new one."""

    def __init__(self, job: str | None = None) -> None:
        self._job = job or uuid.uuid4().hex
        self._settings = s3_client.current_settings()
        self._listing = lru_cache(_FOLDERS_REMEMBERED)(self._list)
        self._questions: Counter[str] = Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker uses its own AWS settings, so credentials never travel. Its shards share their listings.
        return _bucket_of_job, (self._job,)

    @property
    def client(self) -> Any:
        return s3_client.filesystem(self._settings)

    def kind(self, address: str) -> Kind:
        try:
            if not s3_client.bucket_and_key(address)[1]:
                self._has_keys_below(address)
                return Kind.FOLDER
            folder, _, name = address.rpartition("/")
            if self._is_worth_listing(folder):
                return self._listing(folder).get(name, Kind.MISSING)
            if self._has_keys_below(address):
                return Kind.FOLDER
            self.size(address)
        except FileNotFoundError:
            return Kind.MISSING
        return Kind.FILE

    def _is_worth_listing(self, folder: str) -> bool:
        if len(self._questions) > _FOLDERS_REMEMBERED:
            self._questions.clear()
        self._questions[folder] += 1
        return self._questions[folder] > _QUESTIONS_BEFORE_LISTING

    def _has_keys_below(self, address: str) -> bool:
        with bucket_errors(f"list {address}"):
            return bool(next(s3_client.list_pages(self.client, f"{address}/", MaxKeys=1)).get("Contents"))

    def entries(self, address: str) -> Iterator[FolderEntry]:
        return (FolderEntry(name, kind is Kind.FOLDER) for name, kind in self._listing(address).items())

    def _list(self, folder: str) -> dict[str, Kind]:
        kinds = {}
        with bucket_errors(f"list {folder}"):
            for page in s3_client.list_pages(self.client, f"{folder}/", Delimiter="/"):
                for item in page.get("Contents", ()):
                    kinds[item["Key"].rpartition("/")[2]] = Kind.FILE
                for item in page.get("CommonPrefixes", ()):
                    kinds[item["Prefix"][:-1].rpartition("/")[2]] = Kind.FOLDER
        # A key that ends in a slash only says that its folder exists.
        kinds.pop("", None)
        self._questions[folder] = _QUESTIONS_BEFORE_LISTING
        return kinds

    def keys_below(self, address: str) -> list[str]:
        """The address of every object below a folder, as it is now."""
        bucket, _ = s3_client.bucket_and_key(address)
        with bucket_errors(f"list {address}"):
            pages = s3_client.list_pages(self.client, f"{address}/")
            return [f"s3://{bucket}/{item['Key']}" for page in pages for item in page.get("Contents", ())]

    def _head(self, address: str) -> dict[str, Any]:
        with bucket_errors(f"read {address}"):
            return s3_client.head(self.client, address)

    def size(self, address: str) -> int:
        return int(self._head(address)["ContentLength"])

    def version(self, address: str) -> str:
        return str(self._head(address)["ETag"])

    def open(self, address: str) -> BinaryIO:
        return io.BufferedReader(
            RangeStream(partial(self.read_range, address), self.size(address)), _READ_AHEAD_BYTES
        )

    def read(self, address: str) -> bytes:
        # Most files are small, and then one request gives both their size and their bytes.
        start = self.read_range(address, 0, _FIRST_READ_BYTES)
        size = len(start) if len(start) < _FIRST_READ_BYTES else self.size(address)
        check_file_size(size)
        return start + self.read_range(address, len(start), size - len(start))

    def read_range(self, address: str, start: int, length: int) -> bytes:
        with bucket_errors(f"read {address}"):
            return s3_client.read_range(self.client, address, start, length)

    def parent(self, address: str) -> Location:
        is_top = not s3_client.bucket_and_key(address)[1]
        return Location(self, address) if is_top else super().parent(address)

    def create(self, address: str) -> AbstractContextManager[BinaryIO]:
        return s3_client.upload(self.client, address)

    def remove(self, address: str) -> None:
        with suppress(FileNotFoundError):
            self.remove_keys([address, *self.keys_below(address)])

    def remove_keys(self, addresses: Iterable[str]) -> None:
        """Delete exactly these objects, which are all in one bucket."""
        places = ((bucket, key) for bucket, key in map(s3_client.bucket_and_key, addresses) if key)
        while some := list(islice(places, _DELETES_AT_ONCE)):
            bucket, objects = some[0][0], [{"Key": key} for _, key in some]
            with bucket_errors(f"delete from s3://{bucket}"):
                answer = self.client.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": objects})
                if failures := answer.get("Errors"):
                    raise OSError(f"{failures[0]['Key']}: {failures[0]['Message']}")


@lru_cache(maxsize=4)
def _bucket_of_job(job: str) -> Bucket:
    return Bucket(job)


@contextmanager
def bucket_errors(action: str) -> Iterator[None]:
    """A missing key is a fault of the data. Any other failure is a StoreError, and skips no sample."""
    missing = False
    with storage_errors(action), s3_client.as_os_error():
        try:
            yield
        except FileNotFoundError:
            missing = True
    if missing:
        raise FileNotFoundError(errno.ENOENT, "there is no such key or bucket")
