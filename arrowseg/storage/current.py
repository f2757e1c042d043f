"""`current/<table>/*.parquet`: the newest version's files, for engines that do not read the log."""

import io
from posixpath import basename

import pyarrow.parquet as pq

from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.links import replace_linked_folder, tag_of
from arrowseg.io.volumes.location import Location
from arrowseg.model.names import folder_name
from arrowseg.model.tables import SCHEMAS
from arrowseg.storage import log
from arrowseg.storage.manifest import FILE_TABLES, File, Manifest
from arrowseg.storage.snapshot import Snapshot

# Holds the rows of `datasets`, and gives a table with no files its columns.
_OWN_FILE = "table.parquet"


def update_current(home: Location) -> None:
    """Point `current` at the newest version. On a disk without symlinks there is no `current`."""
    # The log is read under the lock, so a slow writer cannot put back an older version.
    with DISK.lock(f"{home}/_locks/current"):
        manifest = log.read_newest(home)
        links = {
            folder: {file.path.rpartition("/")[2]: file.path for file in files}
            for folder, files in _folders(manifest).items()
        }
        own = {table: SCHEMAS[table].empty_table() for table in FILE_TABLES if not manifest.files(table)}
        own["datasets"] = Snapshot(home, manifest).datasets_table()
        files = {}
        for table, rows in own.items():
            pq.write_table(rows, sink := io.BytesIO())
            files[f"{table}/{_OWN_FILE}"] = sink.getvalue()
        replace_linked_folder(home.address, "current", str(manifest.version), links | {"datasets": {}}, files)


def is_behind(home: Location, manifest: Manifest) -> bool:
    """Whether `current`, a link or a copy of one, shows anything but this version."""
    return tag_of(home.address, "current") not in (None, str(manifest.version)) or any(
        set((home / f"current/{folder}").names()) != ({basename(file.path) for file in files} or {_OWN_FILE})
        for folder, files in _folders(manifest).items()
    )


def _folders(manifest: Manifest) -> dict[str, list[File]]:
    ours = {table: manifest.files(table) for table in FILE_TABLES}
    return ours | {folder_name(entry.name): [entry.file] for entry in manifest.tables}


def lost_manifest(home: Location) -> str | None:
    """`current` can only fall behind the log. If it is ahead, the manifest of its version has been lost."""
    shown = tag_of(home.address, "current") if home.volume is DISK else None
    if shown and shown.isdecimal() and int(shown) > log.newest_version(home):
        return log.manifest_path(int(shown))
    return None
