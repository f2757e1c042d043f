"""`current/<table>/*.parquet`: the newest version's files, for engines that do not read the log."""

import fcntl
import os
import shutil
import uuid
from pathlib import Path

import pyarrow.parquet as pq

from arrowseg.io.local import NO_LINKS, LocalBackend
from arrowseg.model.tables import SCHEMAS
from arrowseg.storage import log
from arrowseg.storage.manifest import FILE_TABLES, Manifest
from arrowseg.storage.snapshot import Snapshot

# Holds the rows of `datasets`, and gives a table with no files its columns.
_OWN_FILE = "table.parquet"


def update_current(backend: LocalBackend) -> None:
    """Point `current` at the newest version. On a disk without symlinks there is no `current`."""
    root = Path(backend.location)
    # The log is read under the lock, so a slow writer cannot put back an older version.
    with backend.lock("current", fcntl.LOCK_EX):
        manifest = log.read_newest(backend)
        folder = root / "_current" / f"{manifest.version}-{uuid.uuid4().hex[:8]}"
        folder.mkdir(parents=True)
        link = folder.with_suffix(".link")
        try:
            link.symlink_to(folder.relative_to(root))
        except OSError as error:
            if error.errno not in NO_LINKS:
                raise
            _remove(root / "current")  # A copy made on another disk would go stale.
            _remove(folder.parent)
            return
        _fill(folder, Snapshot(backend, manifest))
        if not (root / "current").is_symlink():
            _remove(root / "current")
        link.replace(root / "current")
        for other in folder.parent.iterdir():
            if other != folder:
                _remove(other)


def is_behind(backend: LocalBackend, manifest: Manifest) -> bool:
    """Whether `current`, a link or a copy of one, shows anything but this version."""
    link = backend.url("current")
    if os.path.islink(link) and not os.readlink(link).startswith(f"_current/{manifest.version}-"):
        return True
    return any(
        set(backend.names(f"current/{table}"))
        != ({os.path.basename(file.path) for file in manifest.files(table)} or {_OWN_FILE})
        for table in FILE_TABLES
    )


def _fill(folder: Path, snapshot: Snapshot) -> None:
    for table, schema in SCHEMAS.items():
        (folder / table).mkdir()
        files = snapshot.manifest.files(table) if table in FILE_TABLES else []
        for file in files:
            os.symlink(f"../../../{file.path}", f"{folder}/{table}/{os.path.basename(file.path)}")
        if not files:
            rows = schema.empty_table() if table in FILE_TABLES else snapshot.datasets_table()
            with (folder / table / _OWN_FILE).open("wb") as sink:
                pq.write_table(rows, sink)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
