"""Pairing label files with photos and split lists by name, and reporting what a partial download lacks."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from posixpath import splitext

from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import Item, Payload, Source
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown, read_lines
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import unpack_extra

SPLIT_FOLDER = re.compile(r"(train|val|test)\w*", re.IGNORECASE)

_PAPERWORK = re.compile(r"readme|licen[sc]e", re.IGNORECASE)


def files_by_stem(
    folder: Location, suffixes: Sequence[str], notices: NoticeLog, *, quiet: Sequence[str] = ()
) -> dict[str, str]:
    """The label files below a folder, by their paths less the suffix. Others are counted, unless `quiet`."""
    files: dict[str, str] = {}
    for name in folder.walk():
        stem, suffix = splitext(name)
        if suffix.lower() not in suffixes:
            if suffix.lower() not in quiet:
                note_stranger(notices, folder / name)
        elif files.setdefault(stem, name) != name:
            raise DataError(f"{folder} has both {files[stem]} and {name}. Remove one.")
    return files


def photos_by_stem(names: Iterable[str]) -> dict[str, str]:
    """The photos among these paths. Of two with one stem, the first in `IMAGE_SUFFIXES` is taken."""
    ranked = [
        (IMAGE_SUFFIXES.index(suffix), name)
        for name in names
        if (suffix := splitext(name)[1].lower()) in IMAGE_SUFFIXES
    ]
    return {splitext(name)[0]: name for _, name in sorted(ranked, reverse=True)}


def note_stranger(notices: NoticeLog, file: Location) -> None:
    """Count a file that is not read. A download's README and licence are no loss."""
    if not _PAPERWORK.match(file.name):
        note_unknown(notices, file)


def note_other_entries(folder: Location, known: Collection[str], notices: NoticeLog) -> None:
    for entry in folder.entries():
        if entry.name not in known:
            note_stranger(notices, folder / entry.name)


def note_unpaired(ids: Collection[str], photos: Collection[str], notices: NoticeLog) -> None:
    """Count the samples with no photo, and the photos with no sample."""
    lacking = [video_id for video_id in ids if video_id not in photos]
    message = (
        "These samples have no photo. If the photos are elsewhere, name their folder or archive with images=."
    )
    notices.add(Code.NO_IMAGE, message, *lacking[:5], count=len(lacking))
    spare = sorted(video_id for video_id in photos if video_id not in ids)
    notices.add(
        Code.NO_LABELS, "These photos have no label file, and were left out.", *spare[:5], count=len(spare)
    )


def with_ids_of_like(items: list[Item[Payload]], source: Source) -> list[Item[Payload]]:
    """Predictions are named after the photos, while a COCO truth has numbers for ids."""
    if source.like is None:
        return items
    strangers = {item.video_id for item in items}
    for batch in source.like_rows.batches("samples", ["video_id"]):
        strangers.difference_update(batch[0].to_pylist())
    if not strangers:
        return items
    found = defaultdict(list)
    for batch in source.like_rows.batches("samples", ["video_id", "extra"]):
        for video_id, extra in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            name = unpack_extra("coco", extra).get("file_name")
            if isinstance(name, str) and (stem := PurePosixPath(name.replace("\\", "/")).stem) in strangers:
                found[stem].append(video_id)
    ids = {stem: own[0] for stem, own in found.items() if len(own) == 1}
    message = "These files took the ids of the samples whose photos have their names."
    source.notices.add(Code.PAIRED_BY_PHOTO, message, *list(ids)[:5], count=len(ids))
    return [replace(item, video_id=ids.get(item.video_id, item.video_id)) for item in items]


def note_unlabelled(ids: Sequence[str], notices: NoticeLog) -> None:
    message = "These photos have no labels, as in a test split. They became samples that are not labelled."
    notices.add(Code.NO_ANNOTATIONS, message, *ids[:5], count=len(ids))


def read_split_lists(
    places: Iterable[Location], id_of: Callable[[str], str | None], notices: NoticeLog
) -> dict[str, list[str]]:
    """Each id's splits, from files `<split>.txt` or folders of them. `id_of` reads a line."""
    splits: dict[str, list[str]] = defaultdict(list)
    for place in dict.fromkeys(places):
        is_file = place.is_file()
        for name in [place.name] if is_file else place.walk():
            split, suffix = splitext(name)
            if not is_file and suffix.lower() != ".txt":
                note_unknown(notices, place / name)
                continue
            for line in read_lines(place if is_file else place / name):
                if (video_id := id_of(line)) is None:
                    notices.add(
                        Code.UNKNOWN_ID, "Listed ids that the source lacks were left out.", f"{name}: {line}"
                    )
                elif split not in splits[video_id]:
                    splits[video_id].append(split)
    return splits


def ids_in_splits(keys: Collection[tuple[str, str]], notices: NoticeLog) -> Mapping[tuple[str, str], str]:
    """The `video_id` of each split folder and name. If a name comes twice, ids start with the split."""
    names = [name for _, name in keys]
    if len(set(names)) == len(names):
        return {key: key[1] for key in keys}
    notices.add(Code.PREFIXED_IDS, "Two splits use one name, so each video_id starts with its split.")
    return {(split, name): f"{split}_{name}" if split else name for split, name in keys}
