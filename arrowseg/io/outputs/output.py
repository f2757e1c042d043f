"""An output that appears complete or not at all, on a disk or in a bucket.

Its pieces are written to a hidden workspace beside it, by any process, and are then published together.
A piece that has a receipt stays there when its output fails, until another output to that target is made.
"""

import os
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from arrowseg.diagnostics.errors import StoreError
from arrowseg.io.outputs.folder import OutputFolder, name_clash
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location

FILES, SCRATCH = "files", "scratch"
# The folder of a workspace that has the receipts, each under the name of its piece.
RECEIPTS = "receipts"


@dataclass(frozen=True)
class Piece:
    """What one shard writes. When its block has ended, `place` holds `FILES` and `SCRATCH`."""

    folder: OutputFolder
    scratch: BinaryIO
    place: Location


class Output(ABC):
    """Use it in a `with` block of `open`, and call one of the two `publish` methods last. It pickles.

    With the name of an `archive`, a folder is published as one file of that kind.
    """

    def __init__(self, target: Location, archive: str | None) -> None:
        self.target = target
        self._archive = archive
        # Every output to this target has it, so a later one finds what a killed one left.
        self._prefix = f".arrowseg-{zlib.crc32(os.fsencode(target.name)):08x}-"
        self.workspace = target.parent / f"{self._prefix}{uuid.uuid4().hex}"

    @property
    def can_link(self) -> bool:
        return False

    @contextmanager
    def open(self) -> Iterator[None]:
        with self._errors(), self._own_workspace():
            yield
            self.drop_receipts()
        self.clear_ended()

    def drop_receipts(self) -> None:
        """No piece that has been written so far is to outlive this output."""
        with suppress(OSError, StoreError):
            self.target.writable.remove((self.workspace / RECEIPTS).address)

    def is_workspace(self, address: str) -> bool:
        """Whether an address is in the workspace of any output to this target."""
        return address.startswith((self.target.parent / self._prefix).address)

    @contextmanager
    def new_piece(self) -> Iterator[Piece]:
        """Each call gives a new place, so a shard may run twice."""
        place = self._new_place()
        with self._errors(), self._local_folder(place) as folder:
            os.mkdir(f"{folder}/{FILES}")
            with open(f"{folder}/{SCRATCH}", "xb") as scratch:
                yield Piece(OutputFolder(f"{folder}/{FILES}"), scratch, place)

    def _new_place(self) -> Location:
        return self.workspace / uuid.uuid4().hex

    @contextmanager
    def one_file(self) -> Iterator[str]:
        """The whole life of an output of one file. Write it at the local path that this gives."""
        with self.open():
            with self.new_piece() as piece:
                yield piece.folder.new_path("file")
            self.publish_file(piece.place / FILES / "file")

    @abstractmethod
    def publish_folder(self, pieces: Sequence[tuple[Location, str]]) -> None:
        """Join the files of these places, each in the subfolder given with it, and replace the target."""

    @abstractmethod
    def publish_file(self, file: Location) -> None:
        """Replace the target with one file of a piece."""

    @abstractmethod
    def recover(self) -> None:
        """Clear what killed outputs to this target have left, but for the pieces that have receipts."""

    @abstractmethod
    def clear_ended(self, spared: Collection[Location] = ()) -> None:
        """Remove the workspaces of the outputs to this target that are known to have ended."""

    @abstractmethod
    def receipt_files(self) -> list[Location]:
        """Those of every output to this target, whether it has ended or not."""

    @abstractmethod
    def checksum(self, piece: Piece) -> str:
        """Of a piece whose block has ended."""

    @abstractmethod
    def adopt(self, place: Location, checksum: str) -> Location:
        """A place of our own with the files of another output's piece. Raises OSError if they are unsound."""

    @abstractmethod
    def _own_workspace(self) -> AbstractContextManager[None]:
        """The workspace, until the block ends. It fails before any work if the target cannot be written."""

    @abstractmethod
    def _local_folder(self, place: Location) -> AbstractContextManager[str]:
        """An empty folder on this machine, whose files are at `place` when the block has ended."""

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with storage_errors(f"write {self.target}"):
            try:
                yield
            except FileExistsError as error:
                # Of a link's two names, the second is the one that is taken.
                name = str(error.filename2 or error.filename)
                if f"/{FILES}/" not in name:
                    raise
                raise name_clash(name) from error
