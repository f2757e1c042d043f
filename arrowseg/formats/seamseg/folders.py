"""The files of a seamseg folder, by image id.

This runs before any worker starts, so each folder is listed once and no file is looked at alone.
"""

from collections.abc import Collection

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown, read_lines
from arrowseg.formats.seamseg.metadata import FILE
from arrowseg.io.volumes.location import Location

_RANK = {suffix[1:]: rank for rank, suffix in enumerate(IMAGE_SUFFIXES)}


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
    suffixes: dict[str, str] = {}
    for name in (root / "img").walk():
        stem, _, suffix = name.rpartition(".")
        if stem not in ids or suffix.lower() not in _RANK:
            note_unknown(notices, f"img/{name}")
        elif stem in suffixes:
            suffixes[stem], other = sorted((suffix, suffixes[stem]), key=lambda found: _RANK[found.lower()])
            note_unknown(notices, f"img/{stem}.{other}")
        else:
            suffixes[stem] = suffix
    if suffixes and len(suffixes) < len(ids):
        lacking = [video_id for video_id in ids if video_id not in suffixes]
        notices.add(Code.NO_IMAGE, "These samples have no file in img/.", *lacking[:5], count=len(lacking))
    return suffixes


def find_splits(root: Location, ids: Collection[str], notices: NoticeLog) -> dict[str, tuple[str, ...]]:
    """The splits of each id. Lines are stripped, so look a stripped id up."""
    known = set(map(str.strip, ids))
    splits: dict[str, tuple[str, ...]] = {}
    for name in (root / "lst").walk():
        split, _, suffix = name.rpartition(".")
        if suffix.lower() != "txt" or not split:
            note_unknown(notices, f"lst/{name}")
            continue
        lines = read_lines(root / "lst" / name)
        listed = dict.fromkeys(lines)
        repeats = len(lines) - len(listed)
        notices.add(Code.REPEATED_LINE, "Ids that a split repeats count once.", f"lst/{name}", count=repeats)
        if not lines:
            notices.add(Code.EMPTY_SPLIT, "Splits that list no image were left out.", f"lst/{name}")
        alone = (split,)
        for line in listed:
            if line not in known:
                notices.add(
                    Code.UNKNOWN_ID, f"Listed ids that {FILE} lacks were left out.", f"lst/{name}: {line}"
                )
            else:
                splits[line] = splits[line] + alone if line in splits else alone
    return splits
