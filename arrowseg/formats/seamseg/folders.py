"""The files of a seamseg folder, by image id.

This runs before any worker starts, so each folder is listed once and no file is looked at alone.
"""

from collections.abc import Collection

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.gaps import note_unpaired
from arrowseg.formats.common.pairing import photos_by_stem
from arrowseg.formats.common.reading import note_unknown
from arrowseg.formats.common.split_lists import SampleFinder, read_split_lists
from arrowseg.formats.seamseg.metadata import FILE
from arrowseg.io.volumes.location import Location


def note_strangers(root: Location, notices: NoticeLog) -> None:
    for entry in root.entries():
        if entry.name not in (FILE, "msk", "img", "lst", "coco"):
            note_unknown(notices, entry.name)


def find_masks(root: Location, ids: Collection[str], notices: NoticeLog) -> dict[str, tuple[str, ...]]:
    """Each id's files in `msk/`, from the first layer up to the first gap."""
    masks: dict[str, tuple[str, ...]] = {}
    layers = []
    for name in (root / "msk").walk():
        stem, _, suffix = name.rpartition(".")
        if suffix.lower() == "png":
            if stem not in ids:
                notices.add(
                    Code.UNLISTED_MASK, f"Masks that {FILE} does not list were left out.", f"msk/{name}"
                )
                continue
            if stem in masks:
                note_unknown(notices, f"msk/{masks[stem][0]}")
            masks[stem] = (name,)
        elif suffix.isdecimal() and stem.lower().endswith(".png"):
            layers.append((int(suffix), stem[:-4], name))
        else:
            note_unknown(notices, f"msk/{name}")
    for number, stem, name in sorted(layers):
        if stem in masks and len(masks[stem]) == number:
            masks[stem] += (name,)
        else:
            notices.add(
                Code.STRAY_LAYER, "Mask layers after a gap in their numbers were left out.", f"msk/{name}"
            )
    return masks


def find_images(root: Location, ids: Collection[str], notices: NoticeLog) -> dict[str, str]:
    """The suffix of each id's file in `img/`."""
    names = list((root / "img").walk())
    photos = {stem: name for stem, name in photos_by_stem(names).items() if stem in ids}
    for name in sorted({*names} - {*photos.values()}):
        note_unknown(notices, f"img/{name}")
    note_unpaired(ids if photos else (), photos, notices)
    return {stem: name[len(stem) + 1 :] for stem, name in photos.items()}


def find_splits(root: Location, ids: Collection[str], notices: NoticeLog) -> dict[str, tuple[str, ...]]:
    """The splits of each id. Lines are stripped, so look a stripped id up."""
    index = SampleFinder(dict.fromkeys(map(str.strip, ids), ()))
    return {own: tuple(splits) for own, splits in read_split_lists([root / "lst"], index, notices).items()}
