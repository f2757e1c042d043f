"""COCO's `licenses` and `videos`, where those of several files become one.

A dataset's `extra` has the lists, and the `extra` of its samples and rows has ids that point into them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from arrowseg.formats.image_ids import id_text
from arrowseg.model.extras import extra_text, pack_extra, unpack_extra
from arrowseg.model.records import Dataset, Sample

# The dataset's `extra` has the first file's other keys, and under this one those of files that differ.
BY_SPLIT = "$splits"

_KEY = "coco"
# Each list, and the key that points into it. A video may have a licence, so those are numbered first.
_POINTERS = {"licenses": "license", "videos": "video_id"}

Head = dict[str, Any]
# For each key that points, the ids that change, as text. None is for one that would point at a stranger's.
_Changes = dict[str, dict[str, int | None]]


@dataclass(frozen=True)
class Renumbering:
    """What changes in one dataset: in the file of each split that has its own, and with None in the first."""

    by_split: Mapping[str | None, _Changes]

    def of_sample(self, sample: Sample) -> Sample:
        changes = self.by_split.get(sample.splits[0] if sample.splits else "", self.by_split[None])
        if not any(changes.values()):
            return sample
        rows = sample.annotations.replace(extra=[_in_extra(own, changes) for own in sample.annotations.extra])
        return replace(sample, extra=_in_extra(sample.extra, changes), annotations=rows)


def heads_of(extra: str | None) -> dict[str | None, Head]:
    """The other keys of a dataset's files: of the first under None, and of those that differ by split."""
    first = unpack_extra(_KEY, extra)
    others = first.pop(BY_SPLIT, None)
    by_split = others.items() if type(others) is dict else ()
    return {None: first} | {split: head for split, head in by_split if type(head) is dict}


def merged_extra(datasets: Sequence[Dataset]) -> tuple[str | None, list[Renumbering]]:
    """The `extra` of a copy of the datasets. Beside the lists, it has the keys on which they agree."""
    if len({dataset.extra for dataset in datasets}) == 1:
        return datasets[0].extra, [Renumbering({None: {}})] * len(datasets)
    # Predictions have the samples of their truth, but not its lists.
    kin = {own.meaning.family: own.extra for own in datasets[::-1] if unpack_extra(_KEY, own.extra)}
    files = [heads_of(own.extra or kin.get(own.meaning.family)) for own in datasets]
    lists, renumberings = merged_lists(files)
    first, *others = [head for heads in files for head in heads.values() if head] or [{}]
    agreed = {key: value for key, value in first.items() if all(own.get(key) == value for own in others)}
    return pack_extra(_KEY, agreed | lists), renumberings


def merged_lists(datasets: Sequence[Mapping[str | None, Head]]) -> tuple[Head, list[Renumbering]]:
    """Each list with the entries of all the `heads_of` some datasets."""
    changes: list[dict[str | None, _Changes]] = [{split: {} for split in heads} for heads in datasets]
    files = [(heads[key], own[key]) for heads, own in zip(datasets, changes, strict=True) for key in heads]
    lists = {name: _merged(name, files) for name in _POINTERS}
    return {name: entries for name, entries in lists.items() if entries}, list(map(Renumbering, changes))


def _merged(name: str, files: Sequence[tuple[Head, _Changes]]) -> list[Any]:
    """An entry keeps its id unless an earlier file has another under it. Each file's changes are noted."""
    lists: list[list[Any]] = [head[name] if type(head.get(name)) is list else [] for head, _ in files]
    used = {_id_of(entry) for entries in lists for entry in entries}
    free = (number for number in count(1) if str(number) not in used)
    merged: dict[bytes, Any] = {}
    taken: set[str] = set()
    for entries, (_, changes) in zip(lists, files, strict=True):
        new: dict[str, int | None] = {}
        for entry in (_changed(own, changes) if type(own) is dict else own for own in entries):
            key, own_id = msgspec.json.encode(entry, order="sorted"), _id_of(entry)
            if key not in merged:
                merged[key] = entry | {"id": next(free)} if own_id in taken else entry
            if own_id and _id_of(merged[key]) != own_id:
                new[own_id] = merged[key]["id"]
        taken.update(filter(None, map(_id_of, entries)))
        changes[_POINTERS[name]] = new
    ids = set(filter(None, map(_id_of, merged.values())))
    for entries, (_, changes) in zip(lists, files, strict=True):
        changes[_POINTERS[name]] |= dict.fromkeys(ids.difference(map(_id_of, entries)))
    return list(merged.values())


def _id_of(entry: object) -> str | None:
    return id_text(entry.get("id")) if isinstance(entry, dict) else None


def _changed(entry: dict[str, Any], changes: _Changes) -> dict[str, Any]:
    new = {key: ids[own] for key, ids in changes.items() if (own := id_text(entry.get(key)) or "") in ids}
    return {key: value for key, value in (entry | new).items() if key not in new or value is not None}


def _in_extra(extra: str | None, changes: _Changes) -> str | None:
    if extra is None or not any(f'"{key}"' in extra for key in changes):
        return extra
    kept = unpack_extra(_KEY, extra)
    changed = _changed(kept, changes)
    return extra if changed == kept else extra_text(msgspec.json.decode(extra) | {_KEY: changed})
