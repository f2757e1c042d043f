"""An output on a disk, which one rename publishes."""

import ctypes
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from arrowseg.io.outputs.folder import name_clash
from arrowseg.io.outputs.output import FILES, RECEIPTS, Output, Piece
from arrowseg.io.outputs.trees import link_tree, tree_checksum
from arrowseg.io.outputs.workspaces import LOCK, abandoned, claimed, own_folders
from arrowseg.io.volumes.archives.packing import pack
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location

# In a workspace: the whole of the earlier output, while it is out of its place.
_ASIDE = "old"
# Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP, and Linux's AT_FDCWD.
_EXCHANGE, _WORKING_FOLDER = 2, -100


class DiskOutput(Output):
    @property
    def can_link(self) -> bool:
        return self._archive is None

    def recover(self) -> None:
        for folder in abandoned(self.target.parent.address, self._prefix):
            self._clear(folder)

    def clear_ended(self, spared: Collection[Location] = ()) -> None:
        for folder in abandoned(self.target.parent.address, self._prefix):
            if Location(DISK, folder) not in spared:
                with suppress(OSError):
                    DISK.remove(f"{folder}/{RECEIPTS}")
                self._clear(folder)

    def receipt_files(self) -> list[Location]:
        workspaces = own_folders(self.target.parent.address, self._prefix)
        folders = [Location(DISK, workspace) / RECEIPTS for workspace in workspaces]
        return [folder / name for folder in folders for name in folder.names()]

    def checksum(self, piece: Piece) -> str:
        return tree_checksum(piece.place.address, piece.folder.checksums)

    def adopt(self, place: Location, checksum: str) -> Location:
        os.mkdir((own := self._new_place()).address)
        link_tree(place.address, own.address)
        if tree_checksum(own.address, {}) != checksum:
            raise OSError(f"{place} has changed")
        return own

    @contextmanager
    def _own_workspace(self) -> Iterator[None]:
        try:
            with claimed(self.workspace.address):
                yield
        finally:
            # After the lock is closed, since a network disk keeps a file that is open.
            self._clear(self.workspace.address)

    def _clear(self, workspace: str) -> None:
        """If the earlier output cannot be put back, the workspace stays, since it has the only copy."""
        with suppress(OSError):
            if os.path.lexists(aside := f"{workspace}/{_ASIDE}"):
                # Once it is being deleted, it must never be put back.
                os.rename(aside, f"{workspace}/replaced" if self.target.exists() else self.target.address)
            if kept := DISK.names(f"{workspace}/{RECEIPTS}"):
                for name in set(os.listdir(workspace)) - {*kept, RECEIPTS, LOCK}:
                    DISK.remove(f"{workspace}/{name}")
            else:
                DISK.remove(workspace)

    @contextmanager
    def _local_folder(self, place: Location) -> Iterator[str]:
        os.mkdir(place.address)
        yield place.address

    def publish_folder(self, pieces: Sequence[tuple[Location, str]]) -> None:
        joined = self.workspace / "joined"
        for place, subfolder in pieces:
            os.makedirs((joined / subfolder).address, exist_ok=True)
            _move_into(self._spendable(place), (joined / subfolder).address)
        self._replace_target(
            pack(joined.address, self.workspace.address, self._archive) if self._archive else joined.address
        )

    def _spendable(self, place: Location) -> str:
        """A piece's files, to be moved. Packing takes long, so a piece that has a receipt outlasts that."""
        files, receipt = (place / FILES).address, self.workspace / RECEIPTS / place.name
        if self._archive and receipt.exists():
            os.mkdir(twin := self._new_place().address)
            link_tree(files, twin)
            return twin
        receipt.delete()
        return files

    def publish_file(self, file: Location) -> None:
        self._replace_target(file.address)

    def _replace_target(self, new: str) -> None:
        target = self.target.address
        if _must_step_aside(target, new):
            if _exchange(new, target):
                return
            os.rename(target, (self.workspace / _ASIDE).address)
        os.replace(new, target)


def _exchange(first: str, second: str) -> bool:
    """Swap two names in one step, and return whether this system and this disk could."""
    library, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    try:
        if sys.platform == "darwin":
            return bool(library.renamex_np(one, other, _EXCHANGE) == 0)
        return bool(library.renameat2(_WORKING_FOLDER, one, _WORKING_FOLDER, other, _EXCHANGE) == 0)
    except AttributeError:
        return False


def _must_step_aside(target: str, new: str) -> bool:
    """One rename replaces a file with a file, or an empty folder with a folder."""
    if os.path.isdir(target):
        return not os.path.isdir(new) or bool(os.listdir(target))
    return os.path.exists(target) and os.path.isdir(new)


def _move_into(source: str, target: str) -> None:
    """Move a folder's contents into another, never over a file that is there."""
    for entry in list(os.scandir(source)):
        destination = os.path.join(target, entry.name)
        if not os.path.lexists(destination):
            os.rename(entry, destination)
        elif entry.is_dir(follow_symlinks=False) and os.path.isdir(destination):
            _move_into(entry.path, destination)
        else:
            raise name_clash(destination)
