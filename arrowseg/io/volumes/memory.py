"""A volume of one file, whose bytes are in memory."""

import io
from abc import abstractmethod
from collections.abc import Iterator
from typing import BinaryIO

from arrowseg.io.volumes.location import FolderEntry, Volume


class OneFile(Volume):
    @abstractmethod
    def read(self, address: str) -> bytes: ...

    def entries(self, address: str) -> Iterator[FolderEntry]:
        return iter(())

    def size(self, address: str) -> int:
        return len(self.read(address))

    def open(self, address: str) -> BinaryIO:
        return io.BytesIO(self.read(address))
