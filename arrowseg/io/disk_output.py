"""An output on a disk, which one rename publishes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from arrowseg.io.location import Location
from arrowseg.io.output_folder import name_clash
from arrowseg.io.outputs import FILES, Output


class DiskOutput(Output):
    can_link = True

    def _prepare(self) -> None:
        os.makedirs(self.workspace.address)

    @contextmanager
    def _local_folder(self, place: Location) -> Iterator[str]:
        os.mkdir(place.address)
        yield place.address

    def publish_folder(self, pieces: Sequence[tuple[Location, str]]) -> None:
        joined = self.workspace / "joined"
        for place, subfolder in pieces:
            os.makedirs((joined / subfolder).address, exist_ok=True)
            _move_into((place / FILES).address, (joined / subfolder).address)
        self._replace_target(joined.address)

    def publish_file(self, file: Location) -> None:
        self._replace_target(file.address)

    def _replace_target(self, new: str) -> None:
        target, old = self.target.address, (self.workspace / "old").address
        try:
            if _must_step_aside(target, new):
                os.rename(target, old)
            os.replace(new, target)
        finally:
            if os.path.exists(old) and not os.path.exists(target):
                os.rename(old, target)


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
