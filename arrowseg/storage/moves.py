"""Where a dataset's image roots and sources are, once the user has moved a folder, a file or an archive."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from arrowseg.diagnostics.errors import ArrowsegError, DataError
from arrowseg.io.volumes.addresses import locate, names_compressed_tar, outer_file, plain_location
from arrowseg.io.volumes.archives.volume import SUFFIX
from arrowseg.io.volumes.location import Location
from arrowseg.storage.manifest import DatasetEntry


@dataclass(frozen=True)
class Move:
    old: Location
    new: Location

    def takes(self, address: str) -> bool:
        return plain_location(address).is_within(self.old)

    def apply(self, entry: DatasetEntry) -> DatasetEntry:
        roots = tuple(self._root(root) if self.takes(root) else root for root in entry.roots)
        # A root may be the source too, whose labels stay behind when only its images move.
        left = [root for root in entry.roots if self.takes(root) and _is_there(plain_location(root))]
        sources = [place for source in entry.sources for place in self._source(plain_location(source))]
        kept = dict.fromkeys([*left, *map(str, sources)])
        return msgspec.structs.replace(entry, roots=roots, sources=tuple(s for s in kept if s not in roots))

    def _root(self, root: str) -> str:
        steps = plain_location(root).relative_to(self.old)
        target = str(self.new / steps)
        # The root names the lone folder in an archive, and the user may well name that folder unpacked.
        if (
            locate(self.new.address).name == steps
            and SUFFIX.search(self.old.name)
            and not locate(target).is_folder()
        ):
            target = self.new.address
        # The images of a compressed tar are embedded or left out, so nothing will be looked for there.
        stays_compressed = names_compressed_tar(root) and names_compressed_tar(target)
        if not stays_compressed and not locate(target).is_folder():
            raise DataError(f"{target} is not a folder. Give the place that {self.old} has moved to.")
        return target

    def _source(self, source: Location) -> list[Location]:
        """One that was copied is in two places, and one that is found nowhere keeps its address."""
        found = next(filter(_is_there, self._guesses(source)), None)
        if found is None:
            return [source]
        return [source, found] if _is_there(source) else [found]

    def _guesses(self, source: Location) -> Iterator[Location]:
        old, new = self.old, self.new
        if source.is_within(old):
            steps = source.relative_to(old)
            yield new / steps
            lone, _, below = steps.partition("/")
            if SUFFIX.search(old.name) and new.name == lone:
                yield new / below
            return
        # The user named the images, but may have moved a folder above them, which holds the source too.
        while not source.is_within(old) and old.parent != old:
            old, new = old.parent, new.parent
        if source.is_within(old) and old != new and not _is_there(source):
            yield new / source.relative_to(old)


def _is_there(place: Location) -> bool:
    """A bucket that was left behind may well be out of reach."""
    try:
        return outer_file(place).exists()
    except (ArrowsegError, OSError):
        return False
