"""An output in a bucket. S3 has no rename, so its files are copied into place behind a marker."""

import os
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from arrowseg.diagnostics.errors import StoreError
from arrowseg.io.outputs.folder import name_clash
from arrowseg.io.outputs.output import FILES, RECEIPTS, Output, Piece
from arrowseg.io.outputs.workspaces import abandoned, claimed
from arrowseg.io.receipts import fingerprint
from arrowseg.io.volumes.addresses import UNFINISHED
from arrowseg.io.volumes.archives.packing import pack
from arrowseg.io.volumes.bucket import Bucket, bucket_errors
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location
from arrowseg.io.volumes.s3_client import bucket_and_key, list_pages

_REQUESTS_AT_ONCE = 10
# Stands in the workspace for an empty folder, which has no key. It is clutter, so no writer uses it.
_EMPTY_FOLDER = "._empty"
# A bucket has no locks, so another machine's workspace is dead only when nothing has come to it for so long.
_SILENCE_OF_THE_DEAD = timedelta(days=7)


class BucketOutput(Output):
    """Its workspace has a twin in this machine's temporary folder, which shows whether its owner lives.

    Other machines go by the marker in the workspace, which is there until its owner is known to have ended.
    """

    @property
    def _bucket(self) -> Bucket:
        assert isinstance(self.target.volume, Bucket)
        return self.target.volume

    @property
    def _twin_prefix(self) -> str:
        return f"arrowseg-output-{zlib.crc32(os.fsencode(self.target.address)):08x}"

    def recover(self) -> None:
        for twin in abandoned(tempfile.gettempdir(), self._twin_prefix):
            self._clear(twin)
        with suppress(OSError, StoreError):
            for workspace in self._workspaces():
                if self._is_silent(workspace):
                    self._end(workspace)

    def _workspaces(self) -> list[Location]:
        parent = self.target.parent
        with bucket_errors(f"list {parent}"):
            pages = list_pages(self._bucket.filesystem(), (parent / self._prefix).address, Delimiter="/")
            prefixes = [item["Prefix"] for page in pages for item in page.get("CommonPrefixes", ())]
        return [parent / prefix.split("/")[-2] for prefix in prefixes]

    def _is_silent(self, workspace: Location) -> bool:
        since = datetime.now(UTC) - _SILENCE_OF_THE_DEAD
        pages = list_pages(self._bucket.filesystem(), f"{workspace}/")
        return not any(item["LastModified"] > since for page in pages for item in page.get("Contents", ()))

    def clear_ended(self, spared: Collection[Location] = ()) -> None:
        with suppress(OSError, StoreError):
            for workspace in self._workspaces():
                if workspace not in spared and UNFINISHED not in workspace.names():
                    self._bucket.remove(workspace.address)

    def receipt_files(self) -> list[Location]:
        folders = [workspace / RECEIPTS for workspace in self._workspaces() if workspace != self.workspace]
        return [folder / name for folder in folders for name in folder.names()]

    def checksum(self, piece: Piece) -> str:
        return fingerprint(self._etags(piece.place))

    def _etags(self, place: Location) -> dict[str, str]:
        """S3's own checksum of each file of a piece, by its path there."""
        start = len(bucket_and_key(place.address)[1]) + 1
        with bucket_errors(f"list {place}"):
            pages = list_pages(self._bucket.filesystem(), f"{place}/")
            return {item["Key"][start:]: item["ETag"] for page in pages for item in page.get("Contents", ())}

    def adopt(self, place: Location, checksum: str) -> Location:
        own, etags = self._new_place(), self._etags(place)
        if fingerprint(etags) != checksum:
            raise OSError(f"{place} has changed")
        self._each(self._bucket.duplicate, {f"{own}/{name}": f"{place}/{name}" for name in etags})
        return own

    @contextmanager
    def _own_workspace(self) -> Iterator[None]:
        twin = self._twin()
        try:
            with claimed(twin):
                self._put((self.workspace / UNFINISHED).address)
                yield
        finally:
            self._clear(twin)

    def _twin(self) -> str:
        return f"{tempfile.gettempdir()}/{self._twin_prefix}{self.workspace.name}"

    def _clear(self, twin: str) -> None:
        name = os.path.basename(twin).removeprefix(self._twin_prefix)
        with suppress(OSError, StoreError):
            self._end(self.target.parent / name)
        with suppress(OSError):
            DISK.remove(twin)

    def _end(self, workspace: Location) -> None:
        """Remove all of a workspace but its receipts and their pieces."""
        kept = {RECEIPTS, *(workspace / RECEIPTS).names()}
        keys, start = self._bucket.keys_below(workspace.address), len(workspace.address) + 1
        self._bucket.remove_keys(key for key in keys if key[start:].partition("/")[0] not in kept)

    @contextmanager
    def _local_folder(self, place: Location) -> Iterator[str]:
        # A worker on another machine has no twin.
        twin = self._twin() if os.path.isdir(self._twin()) else None
        with tempfile.TemporaryDirectory(prefix="arrowseg-", dir=twin) as top:
            yield top
            uploads: dict[str, str] = {}
            for folder, subfolders, names in os.walk(top):
                if not subfolders and not names and folder != f"{top}/{FILES}":
                    names = [_EMPTY_FOLDER]
                    open(f"{folder}/{_EMPTY_FOLDER}", "x").close()
                uploads |= {f"{place}{folder[len(top) :]}/{name}": f"{folder}/{name}" for name in names}
            self._each(self._bucket.filesystem().put_file, uploads)

    def publish_folder(self, pieces: Sequence[tuple[Location, str]]) -> None:
        copies = self._copies(pieces)
        if self._archive:
            self._publish_archive(copies, self._archive)
        else:
            self._publish_files(copies)

    def _publish_archive(self, copies: Mapping[str, str], name: str) -> None:
        """Any machine may have written the pieces, so they are fetched. One upload replaces the target."""
        with tempfile.TemporaryDirectory(dir=self._twin()) as local:
            os.mkdir(joined := f"{local}/joined")
            paths = {joined + key.removeprefix(self.target.address): staged for key, staged in copies.items()}
            for path in paths:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            files = {path: staged for path, staged in paths.items() if not path.endswith("/")}
            self._each(self._bucket.filesystem().get_file, files)
            self._each(self._bucket.filesystem().put_file, {self.target.address: pack(joined, local, name)})
        self._bucket.remove_keys(self._bucket.keys_below(self.target.address))

    def _publish_files(self, copies: Mapping[str, str]) -> None:
        marker = (self.target / UNFINISHED).address
        self._put(marker)
        # The workspaces of an output to the top of a bucket lie inside it.
        old = [
            key
            for key in self._bucket.keys_below(self.target.address)
            if key != marker and not self.is_workspace(key)
        ]
        self._bucket.remove_keys([*old, self.target.address])
        try:
            self._each(self._copy, copies)
            self._bucket.remove_keys([marker])
        except BaseException:
            # If this fails too, the marker stays to say what the files are.
            with suppress(OSError):
                self._put(marker)
            with suppress(OSError):
                self._bucket.remove_keys(list(copies))
                self._bucket.remove_keys([marker])
            raise

    def _copies(self, pieces: Sequence[tuple[Location, str]]) -> dict[str, str]:
        """The key in the workspace of each key of the output, in the order of the pieces."""
        copies: dict[str, str] = {}
        for place, subfolder in pieces:
            top = (place / FILES).address
            for staged in self._bucket.keys_below(top):
                name = staged.removeprefix(top)
                is_folder = name.endswith(f"/{_EMPTY_FOLDER}")
                final = f"{self.target / subfolder}{name.removesuffix(_EMPTY_FOLDER) if is_folder else name}"
                if final in copies and not is_folder:
                    raise name_clash(final)
                copies[final] = staged
        # A folder needs a key of its own only if no piece has put anything in it.
        for key, following in pairwise(sorted(copies)):
            if key.endswith("/") and following.startswith(key):
                del copies[key]
        return copies

    def publish_file(self, file: Location) -> None:
        self._each(self._copy, {self.target.address: file.address})
        self._bucket.remove_keys(self._bucket.keys_below(self.target.address))

    def _put(self, address: str) -> None:
        bucket, key = bucket_and_key(address)
        with bucket_errors(f"write {self.target}"):
            self._bucket.filesystem().call_s3("put_object", Bucket=bucket, Key=key, Body=b"")

    def _copy(self, staged: str, final: str) -> None:
        if final.endswith("/"):
            self._put(final)
        else:
            self._bucket.duplicate(staged, final)

    def _each(self, transfer: Callable[[str, str], object], sources: Mapping[str, str]) -> None:
        """Call `transfer(source, destination)` for each destination. None is under way when this ends."""
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            with bucket_errors(f"write {self.target}"):
                for _ in pool.map(transfer, sources.values(), sources):
                    pass
        finally:
            pool.shutdown(cancel_futures=True)
