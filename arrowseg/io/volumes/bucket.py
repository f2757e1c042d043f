"""Files in an S3 bucket, through s3fs."""

from __future__ import annotations

import errno
import io
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from http import HTTPStatus
from itertools import islice
from typing import Any, BinaryIO

from arrowseg.diagnostics.errors import StoreError
from arrowseg.diagnostics.limits import check_file_size
from arrowseg.io.volumes import s3_client
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import FolderEntry, Kind, Location, StoredFile, WritableVolume
from arrowseg.io.volumes.ranges import RangeStream

# A request for one name costs as much as a listing of a thousand, so a folder that is asked often is listed.
_QUESTIONS_BEFORE_LISTING = 8
_FOLDERS_REMEMBERED = 512
_READ_AHEAD_BYTES = 256 << 10
_FIRST_READ_BYTES = 16 << 20
_DELETES_AT_ONCE = 1000
_RACE_TRIES = 8


class Bucket(WritableVolume):
    """S3 as one job sees it. Listings are remembered, so a later job makes a new one."""

    checks_itself = True

    def __init__(self, job: str | None = None) -> None:
        self._job = job or uuid.uuid4().hex
        self._settings = s3_client.current_settings()
        self._listing = lru_cache(_FOLDERS_REMEMBERED)(self._kinds)
        self._questions: Counter[str] = Counter()
        self._honours_conditions = self._has_unlisted_files = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker uses its own AWS settings, so credentials never travel. Its shards share their listings.
        return _bucket_of_job, (self._job,)

    def filesystem(self) -> Any:
        return s3_client.filesystem(self._settings)

    def kind(self, address: str) -> Kind:
        try:
            return self._listed_kind(address)
        except FileNotFoundError:
            return Kind.MISSING
        except StoreError as error:
            if s3_client.error_code(error) != "AccessDenied" or not s3_client.bucket_and_key(address)[1]:
                raise
            return self._unlisted_kind(address, error)

    def _listed_kind(self, address: str) -> Kind:
        if not s3_client.bucket_and_key(address)[1]:
            if not self._has_unlisted_files:
                self._has_keys_below(address)
            return Kind.MISSING if self._has_unlisted_files else Kind.FOLDER
        folder, _, name = address.rpartition("/")
        if self._is_worth_listing(folder):
            return self._listing(folder).get(name, Kind.MISSING)
        if self._has_keys_below(address):
            return Kind.FOLDER
        self.size(address)
        return Kind.FILE

    def _unlisted_kind(self, address: str, refusal: StoreError) -> Kind:
        """One who may read and not list finds only files, and is told "forbidden" of a key that is absent."""
        try:
            self.size(address)
        except OSError as error:
            if not isinstance(error, FileNotFoundError) and not isinstance(error.__cause__, PermissionError):
                raise
            if not self._has_unlisted_files:
                raise refusal from None
            return Kind.MISSING
        self._has_unlisted_files = True
        return Kind.FILE

    def _is_worth_listing(self, folder: str) -> bool:
        if len(self._questions) > _FOLDERS_REMEMBERED:
            self._questions.clear()
        self._questions[folder] += 1
        return self._questions[folder] > _QUESTIONS_BEFORE_LISTING

    def _has_keys_below(self, address: str) -> bool:
        with bucket_errors(f"list {address}"):
            # S3 may answer with an empty page and a token for the next.
            pages = s3_client.list_pages(self.filesystem(), f"{address}/", MaxKeys=1)
            return any(page.get("Contents") for page in pages)

    def entries(self, address: str) -> Iterator[FolderEntry]:
        return (FolderEntry(name, kind is Kind.FOLDER) for name, kind in self._listing(address).items())

    def _kinds(self, folder: str) -> dict[str, Kind]:
        kinds = {name: Kind.FILE if item else Kind.FOLDER for name, item in self._list(folder)}
        self._questions[folder] = _QUESTIONS_BEFORE_LISTING
        return kinds

    def names(self, address: str) -> list[str]:
        return [name for name, _ in self._list(address)]

    def files(self, address: str, prefix: str) -> list[StoredFile]:
        items = self._list(address, prefix)
        return [StoredFile(name, i["Size"], i["LastModified"].timestamp()) for name, i in items if i]

    def _list(self, folder: str, prefix: str = "") -> list[tuple[str, dict[str, Any] | None]]:
        """The names directly in a folder, each file's with what S3 says of it."""
        found = []
        with bucket_errors(f"list {folder}", "the bucket does not exist"):
            for page in s3_client.list_pages(self.filesystem(), f"{folder}/{prefix}", Delimiter="/"):
                found += [(item["Key"], item) for item in page.get("Contents", ())]
                found += [(item["Prefix"][:-1], None) for item in page.get("CommonPrefixes", ())]
        # A key that ends in a slash only says that its folder exists.
        return [(name, item) for key, item in found if (name := key.rpartition("/")[2])]

    def keys_below(self, address: str) -> list[str]:
        """The address of every object below a folder, as it is now."""
        bucket, _ = s3_client.bucket_and_key(address)
        with bucket_errors(f"list {address}"):
            pages = s3_client.list_pages(self.filesystem(), f"{address}/")
            return [f"s3://{bucket}/{item['Key']}" for page in pages for item in page.get("Contents", ())]

    def _head(self, address: str) -> dict[str, Any]:
        with bucket_errors(f"read {address}"):
            return s3_client.head(self.filesystem(), address)

    def size(self, address: str) -> int:
        return int(self._head(address)["ContentLength"])

    def version(self, address: str) -> str:
        return str(self._head(address)["ETag"])

    def stamps(self, addresses: Sequence[str]) -> list[str]:
        try:
            return self._listed_stamps(addresses)
        except StoreError as error:
            if s3_client.error_code(error) != "AccessDenied":
                raise
        return [self.version(address) if self.kind(address) is Kind.FILE else "" for address in addresses]

    def _listed_stamps(self, addresses: Sequence[str]) -> list[str]:
        by_folder: dict[str, list[str]] = defaultdict(list)
        for address in addresses:
            by_folder[address.rpartition("/")[0]].append(address)
        found: dict[str, list[str]] = {address: [] for address in addresses}
        for folder, own in by_folder.items():
            bucket, _ = s3_client.bucket_and_key(folder)
            for prefix in [f"{folder}/"] if len(own) > _QUESTIONS_BEFORE_LISTING else own:
                with suppress(FileNotFoundError), bucket_errors(f"list {folder}"):
                    for page in s3_client.list_pages(self.filesystem(), prefix):
                        for item in page.get("Contents", ()):
                            name, _, below = f"s3://{bucket}/{item['Key']}"[len(folder) + 1 :].partition("/")
                            if (address := f"{folder}/{name}") in found and prefix in (address, f"{folder}/"):
                                found[address].append(f"{below}/{item['Size']} {item['ETag']}/")
        return ["".join(found[address]) for address in addresses]

    def open(self, address: str) -> BinaryIO:
        return io.BufferedReader(self.open_unbuffered(address), _READ_AHEAD_BYTES)

    def open_unbuffered(self, address: str) -> RangeStream:
        return RangeStream(partial(self.read_range, address), self.size(address))

    def read_all(self, address: str) -> bytes:
        with bucket_errors(f"read {address}"):
            return bytes(self.filesystem().cat_file(address))

    def read(self, address: str) -> bytes:
        # Most files are small, and then one request gives both their size and their bytes.
        start = self.read_range(address, 0, _FIRST_READ_BYTES)
        size = len(start) if len(start) < _FIRST_READ_BYTES else self.size(address)
        check_file_size(size)
        return start + self.read_range(address, len(start), size - len(start))

    def read_range(self, address: str, start: int, length: int) -> bytes:
        with bucket_errors(f"read {address}"):
            return s3_client.read_range(self.filesystem(), address, start, length)

    def parent(self, address: str) -> Location:
        is_top = not s3_client.bucket_and_key(address)[1]
        return Location(self, address) if is_top else super().parent(address)

    def create(self, address: str, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:
        return s3_client.upload(self.filesystem(), address)

    def publish(self, address: str, data: bytes, lock: str = "") -> bool:
        bucket, key = s3_client.bucket_and_key(address)
        for attempt in range(_RACE_TRIES):
            try:
                with s3_client.as_os_error():
                    self.filesystem().call_s3(
                        "put_object", Bucket=bucket, Key=key, Body=data, IfNoneMatch="*"
                    )
            except OSError as error:
                status = s3_client.http_status(error)
                if status == HTTPStatus.PRECONDITION_FAILED:
                    return False
                # A conflict says that another conditional PUT of this key is in flight, and may yet fail.
                if status != HTTPStatus.CONFLICT:
                    raise
                time.sleep(0.02 * 2**attempt)
            else:
                return True
        raise OSError(errno.EBUSY, f"S3 kept reporting another write to {address}")

    def check_publish(self, probe: str) -> None:
        """An endpoint that honours the condition creates the key `probe` at most once."""
        if not self._honours_conditions and self.publish(probe, b"") and self.publish(probe, b""):
            self.delete(probe)
            raise StoreError(
                f"The S3 endpoint of {probe} ignores If-None-Match, so two writers could overwrite "
                "each other's commits. It can be read; to write, use an endpoint with conditional PUT."
            )
        self._honours_conditions = True

    def replace(self, address: str, data: bytes) -> None:
        with s3_client.as_os_error():
            self.filesystem().pipe_file(address, data)

    def duplicate(self, address: str, new: str) -> None:
        with s3_client.as_os_error():
            self.filesystem().cp_file(address, new)

    def sync(self, address: str) -> None:
        """An object is durable once S3 has answered."""

    def lock(self, address: str, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[bool]:
        return nullcontext(False)

    def delete(self, address: str) -> None:
        with s3_client.as_os_error(), suppress(FileNotFoundError):
            self.filesystem().rm_file(address)

    def remove(self, address: str) -> None:
        with suppress(FileNotFoundError):
            self.remove_keys([address, *self.keys_below(address)])

    def remove_keys(self, addresses: Iterable[str]) -> None:
        """Delete exactly these objects, which are all in one bucket."""
        places = ((bucket, key) for bucket, key in map(s3_client.bucket_and_key, addresses) if key)
        while some := list(islice(places, _DELETES_AT_ONCE)):
            bucket, objects = some[0][0], [{"Key": key} for _, key in some]
            with bucket_errors(f"delete from s3://{bucket}"):
                answer = self.filesystem().call_s3(
                    "delete_objects", Bucket=bucket, Delete={"Objects": objects}
                )
                if failures := answer.get("Errors"):
                    raise OSError(f"{failures[0]['Key']}: {failures[0]['Message']}")


@lru_cache(maxsize=4)
def _bucket_of_job(job: str) -> Bucket:
    return Bucket(job)


@contextmanager
def bucket_errors(action: str, absent: str = "there is no such key or bucket") -> Iterator[None]:
    """A missing key is a fault of the data. Any other failure is a StoreError, and skips no sample."""
    missing = False
    with storage_errors(action), s3_client.as_os_error():
        try:
            yield
        except FileNotFoundError:
            missing = True
    if missing:
        raise FileNotFoundError(errno.ENOENT, absent)
