"""An output that appears complete or not at all, on a disk or in a bucket.

Its pieces are written to a hidden workspace beside it, by any process, and are then published together.
"""

import os
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from arrowseg.io.outputs.folder import OutputFolder, name_clash
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location

FILES, SCRATCH = "files", "scratch"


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

    @contextmanager
    def new_piece(self) -> Iterator[Piece]:
        """Each call gives a new place, so a shard may run twice."""
        place = self.workspace / uuid.uuid4().hex
        with self._errors(), self._local_folder(place) as folder:
            os.mkdir(f"{folder}/{FILES}")
            with open(f"{folder}/{SCRATCH}", "xb") as scratch:
                yield Piece(OutputFolder(f"{folder}/{FILES}"), scratch, place)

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
        """Clear what killed outputs to this target have left, as far as that can be done."""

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
