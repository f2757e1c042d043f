"""The log of manifests: `_log/<version>.json`, which are never deleted, so no number comes twice."""

import hashlib
import re
import uuid
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
import numpy as np

from arrowseg.diagnostics.errors import StoreError, UsageError
from arrowseg.diagnostics.reports import Version
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.storage import writers
from arrowseg.storage.manifest import FORMAT_VERSION, WRITER_VERSION, Commit, Manifest

_Decoded = TypeVar("_Decoded")


# A manifest ends with the SHA-256 of all its bytes before that key.
_CHECKSUM = re.compile(rb',"checksum":"(.{64})"}\s*\Z', re.DOTALL)
_CHECKSUM_ROOM = 100


class _Header(msgspec.Struct):
    format_version: int


class _CommitOnly(msgspec.Struct):
    commit: Commit


def manifest_path(version: int) -> str:
    return f"_log/{version:020d}.json"


def versions(home: Location) -> list[int]:
    with storage_errors(f"read the store at {home}"):
        names = (home / "_log").names()
    return sorted(int(name[:20]) for name in names if re.fullmatch(r"[0-9]{20}\.json", name))


def newest_version(home: Location) -> int:
    if found := versions(home):
        return found[-1]
    raise StoreError(
        f"There is no store at {home}: it has no _log folder with a manifest. "
        "Check the path, or make a store with `arrowseg ingest` or Store.create."
    )


def read_manifest(home: Location, version: int) -> Manifest:
    manifest = _read(home, version, Manifest)
    if manifest.version != version:
        raise _damaged(home, version, f"it says that it is version {manifest.version}")
    if manifest.oldest_version > version:
        raise StoreError(f"Version {version} of {home} has been vacuumed. Open a later one.")
    return manifest


def read_commit(home: Location, version: int) -> Commit:
    return _read(home, version, _CommitOnly).commit


def read_newest(home: Location) -> Manifest:
    return read_manifest(home, newest_version(home))


def read_kept(home: Location, version: int) -> Manifest:
    """A version that the user named, unless it never was or has been vacuumed."""
    newest = newest_version(home)
    if not isinstance(version, int | np.integer) or not 0 <= version <= newest:
        raise UsageError(f"There is no version {version!r}: {home} has versions 0 to {newest}.")
    try:
        oldest = read_manifest(home, newest).oldest_version
    except _DamagedManifestError:
        oldest = 0  # Naming an earlier version is how data is rescued from behind a damaged manifest.
    if version < oldest:
        raise StoreError(
            f"Version {version} of {home} has been vacuumed. The oldest that is kept is {oldest}."
        )
    return read_manifest(home, version)


def read_version(home: Location, version: int) -> Version:
    """The history's entry for a version that has just been made."""
    commit = read_commit(home, version)
    return Version(version, commit.time, commit.operation, commit.datasets, commit.summary, kept=True)


def history(home: Location, last: int) -> list[Version]:
    oldest = read_newest(home).oldest_version
    commits = (read_commit(home, version) for version in range(last + 1))
    return [
        Version(v, c.time, c.operation, c.datasets, c.summary, v >= oldest) for v, c in enumerate(commits)
    ]


def retired(home: Location, manifest: Manifest) -> dict[str, int]:
    """The manifest's `retired`. Where it has none, any dataset that was ever named may have lost samples."""
    if manifest.retired is not None:
        return manifest.retired
    commits = (read_commit(home, version) for version in range(manifest.version + 1))
    return {name: version for version, commit in enumerate(commits) for name in commit.datasets}


def publish(home: Location, manifest: Manifest) -> bool:
    return home.writable.publish(
        f"{home}/{manifest_path(manifest.version)}", _encode(manifest), f"{home}/_locks/publish"
    )


def shrink(home: Location, version: int) -> None:
    """Keep only the history of a version that has been vacuumed."""
    manifest = _read(home, version, Manifest)
    if manifest.datasets or manifest.tables:
        freed = msgspec.structs.replace(
            manifest, oldest_version=version + 1, datasets=(), tables=(), retired=None
        )
        home.writable.replace(f"{home}/{manifest_path(version)}", _encode(freed))


def _encode(manifest: Manifest) -> bytes:
    opened = msgspec.json.encode(manifest).removesuffix(b"}")
    return b'%s,"checksum":"%s"}\n' % (opened, hashlib.sha256(opened).hexdigest().encode())


def start(home: Location) -> bool:
    """Commit version 0 in a folder that holds nothing else. Return False if a store is there."""
    with storage_errors(f"create a store at {home}"):
        # Listed first, so that the files of a store that is being created beside us are not strangers.
        strangers = sorted(set(home.names()) - {"_log", "_locks"})
        if versions(home):
            return False
        if strangers:
            raise StoreError(
                f"{home} is not a store, and it holds other files ({strangers[0]}). "
                "Choose a new or empty folder."
            )
        commit = Commit(uuid.uuid4().hex, datetime.now(UTC), "create", (), "created the store")
        with writers.writing(home):
            try:
                publish(home, Manifest(FORMAT_VERSION, WRITER_VERSION, 0, 0, commit, (), retired={}))
            except OSError:
                if not versions(home):
                    raise
            (home / "_log").sync()
        # The answer to our own request may have been lost, so only the log says whose store this is.
        return read_commit(home, 0).id == commit.id


class _DamagedManifestError(StoreError):
    pass


def _damaged(home: Location, version: int, cause: object) -> StoreError:
    earlier = f", or read the version before it with version={version - 1}" if version else ""
    return _DamagedManifestError(
        f"The manifest {home / manifest_path(version)} is damaged: {cause}. "
        f"Restore it from a backup{earlier}."
    )


def _read(home: Location, version: int, type_: type[_Decoded]) -> _Decoded:
    with storage_errors(f"read version {version} of {home}"):
        data = home.writable.read_all(f"{home}/{manifest_path(version)}")
    try:
        found = msgspec.json.decode(data, type=_Header).format_version
        if found > FORMAT_VERSION:
            raise StoreError(
                f"{home} has format version {found}, and this arrowseg reads up to "
                f"{FORMAT_VERSION}. Upgrade arrowseg to open it."
            )
        stated = _CHECKSUM.search(data, max(len(data) - _CHECKSUM_ROOM, 0))
        if stated and hashlib.sha256(data[: stated.start()]).hexdigest().encode() != stated[1]:
            raise _damaged(home, version, "it does not match its checksum")
        return msgspec.json.decode(data, type=type_)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(home, version, error) from error
