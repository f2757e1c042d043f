"""Finding the label files that a reader passed over, and whose photos would so get no rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from posixpath import basename, dirname, splitext
from typing import Any, Protocol, runtime_checkable

from arrowseg.formats.common.interface import DatasetPlan, Item
from arrowseg.formats.common.pairing import LABEL_WORD, PHOTO_FOLDER, PHOTO_WORD, is_in_run, is_photo, key_of
from arrowseg.io.volumes.location import Location

# Every video has a frame `00000`, so among more namesakes than this only those of one folder are compared.
_MOST_NAMESAKES = 16


@runtime_checkable
class ReadsFiles(Protocol):
    """The `read` of a format that has a label file for each photo."""

    def files(self, item: Item[Any]) -> Iterable[tuple[Location | None, Location | None]]:
        """The label file and the photo of each of a sample's frames."""

    def is_label_file(self, file: Location) -> bool:
        """Whether any file is of the kind that this reads, and not of another task."""


def unread_labels(source: Location, plans: Sequence[DatasetPlan[Any]]) -> Iterator[tuple[str, str]]:
    """Each such file's name in the source, with the error that it is."""
    reads: list[object] = [plan.read for plan in plans]
    readers = [(plan, read) for plan, read in zip(plans, reads, strict=True) if isinstance(read, ReadsFiles)]
    if not readers or not source.is_folder():
        return
    pairs = [own for plan, read in readers for item in plan.items for own in read.files(item)]
    read_labels = {labels.address for labels, _ in pairs if labels}
    labelled = {photo.address for labels, photo in pairs if labels and photo}
    unread = [
        file for file in _files(source) if file.address not in read_labels and file.address not in labelled
    ]
    if not unread:
        return
    elsewhere = {
        plan.root
        for plan, _ in readers
        if not plan.root.is_within(source) and not source.is_within(plan.root)
    }
    others = [*unread, *(file for root in elsewhere for file in _files(root))]
    bare = {file.address: file for file in others if is_photo(file.address) and file.address not in labelled}
    namesakes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for photo in (*bare, *labelled) if bare else ():
        namesakes[_name(photo),].append(photo)
        namesakes[_name(photo), _folder(photo)].append(photo)
    # A video's maps at another resolution are another version of what was read.
    versions = {(_folder(own), _name(own)) for own in read_labels if "/" in key_of(f"{_folder(own)}/_").name}
    map_folders = {
        dirname(labels.address) for labels, photo in pairs if labels and photo and is_photo(labels.name)
    }
    map_folders -= set(map(dirname, labelled))
    is_label_file = readers[0][1].is_label_file
    for file in unread:
        name, folder = _name(file.address), _folder(file.address)
        photos = namesakes.get((name,), [])
        photos = photos if len(photos) <= _MOST_NAMESAKES else namesakes.get((name, folder), [])
        nearest = _nearest(file.address, [photo for photo in photos if photo != file.address])
        if not nearest or not labelled.isdisjoint(nearest) or (folder, name) in versions:
            continue
        if is_in_run(file.relative_to(source)) or _seems_photo(file, source):
            continue
        is_among_maps = is_photo(file.address) and dirname(file.address) in map_folders
        if is_among_maps or is_label_file(file):
            for own in sorted(map(bare.__getitem__, nearest), key=lambda own: not _seems_photo(own, source)):
                if _seems_photo(own, source) or not is_label_file(own):
                    yield file.relative_to(source), _fault(file, own, is_among_maps=is_among_maps)
                    break


def _files(folder: Location) -> Iterator[Location]:
    return (folder / name for name in folder.walk())


def _folder(address: str) -> str:
    return basename(dirname(address))


def _name(address: str) -> str:
    stem = splitext(basename(address))[0]
    return PHOTO_WORD.sub("", LABEL_WORD.sub("", splitext(stem)[0] if is_photo(stem) else stem))


def _nearest(address: str, photos: Sequence[str]) -> list[str]:
    """Those that share the most folders with a file."""
    steps = set(address.split("/")[:-1])
    shared = {photo: len(steps.intersection(photo.split("/")[:-1])) for photo in photos}
    return [photo for photo, count in shared.items() if count == max(shared.values())]


def _seems_photo(file: Location, source: Location) -> bool:
    """By its path alone, since a grey photo can pass for a class map."""
    *folders, name = (file.relative_to(source) if file.is_within(source) else file.address).split("/")
    stem = splitext(name)[0]
    is_named = PHOTO_WORD.search(stem) or any(map(PHOTO_FOLDER.fullmatch, folders))
    return is_photo(name) and bool(is_named) and not LABEL_WORD.search(stem)


def _fault(file: Location, photo: Location, *, is_among_maps: bool) -> str:
    cause, mend = (
        "the layout has no place for it",
        "Move it to the other label files, or ingest its folder alone",
    )
    if is_among_maps:
        cause, mend = (
            "it is another kind of file than the maps that are read",
            "Save all the maps as one kind",
        )
    return (
        f"{file} holds labels for {photo}, but {cause}, so that photo would get no rows. {mend}. "
        "To leave such files out, give on_error='skip' (--on-error skip)."
    )
