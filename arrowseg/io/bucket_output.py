"""An output in a bucket. S3 has no rename, so its files are copied into place behind a marker."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise

from arrowseg.io.addresses import UNFINISHED
from arrowseg.io.bucket import Bucket, bucket_errors
from arrowseg.io.location import Location
from arrowseg.io.output_folder import name_clash
from arrowseg.io.outputs import FILES, Output
from arrowseg.io.s3_client import bucket_and_key

_REQUESTS_AT_ONCE = 10
# Stands in the workspace for an empty folder, which has no key. It is clutter, so no writer uses it.
_EMPTY_FOLDER = "._empty"


class BucketOutput(Output):
    can_link = False

    @property
    def _bucket(self) -> Bucket:
        assert isinstance(self.target.volume, Bucket)
        return self.target.volume

    def _prepare(self) -> None:
        self._put((self.workspace / UNFINISHED).address)

    @contextmanager
    def _local_folder(self, place: Location) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="arrowseg-") as top:
            yield top
            uploads: dict[str, str] = {}
            for folder, subfolders, names in os.walk(top):
                if not subfolders and not names and folder != f"{top}/{FILES}":
                    names = [_EMPTY_FOLDER]
                    open(f"{folder}/{_EMPTY_FOLDER}", "x").close()
                uploads |= {f"{place}{folder[len(top) :]}/{name}": f"{folder}/{name}" for name in names}
            self._each(self._bucket.client.put_file, uploads)

    def publish_folder(self, pieces: Sequence[tuple[Location, str]]) -> None:
        copies = self._copies(pieces)
        marker = (self.target / UNFINISHED).address
        self._put(marker)
        old = [key for key in self._bucket.keys_below(self.target.address) if key != marker]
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
            self._bucket.client.call_s3("put_object", Bucket=bucket, Key=key, Body=b"")

    def _copy(self, staged: str, final: str) -> None:
        if final.endswith("/"):
            self._put(final)
        else:
            self._bucket.client.cp_file(staged, final)

    def _each(self, transfer: Callable[[str, str], object], sources: Mapping[str, str]) -> None:
        """Call `transfer(source, destination)` for each destination. None is under way when this ends."""
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        try:
            with bucket_errors(f"write {self.target}"):
                for _ in pool.map(transfer, sources.values(), sources):
                    pass
        finally:
            pool.shutdown(cancel_futures=True)
