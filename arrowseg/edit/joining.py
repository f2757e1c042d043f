"""Samples of several datasets that have one id: they become one, or each gets an id of its own."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from itertools import count, filterfalse
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.edit.merged_labels import Origin
from arrowseg.formats.coverage import frame_list, own_void, with_frames, with_void
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import asset_records
from arrowseg.model.extras import extra_text
from arrowseg.model.names import prefixed
from arrowseg.model.records import Sample
from arrowseg.storage.selections import PartSelection


class Group(NamedTuple):
    """What becomes one sample of the copy."""

    video_id: str
    # Those that have it. It takes its place from the first.
    datasets: tuple[str, ...]


def find_groups(
    selections: Sequence[PartSelection], origins: Mapping[str, Origin], join: bool | None
) -> dict[tuple[str, str], Group]:
    """The group of each dataset and id, for the ids that several datasets have."""
    if len(origins) == 1:
        return {}
    counts = Counter(video_id for selected in selections for video_id in _video_ids(selected))
    owners = defaultdict(list)
    for selected in selections:
        for video_id in _video_ids(selected):
            if counts[video_id] > 1:
                owners[video_id].append(selected.dataset)

    classes = {
        name: set(own.classes.values()) - {own.dataset.meaning.background} for name, own in origins.items()
    }
    disjoint = {
        (one, other) for one in classes for other in classes if classes[one].isdisjoint(classes[other])
    }
    photos = _Photos(selections if join is None and disjoint else (), origins, owners)

    def can_join(video_id: str, group: Sequence[str], dataset: str) -> bool:
        if join is not None:
            return join
        return all((own, dataset) in disjoint for own in group) and photos.are_one(
            video_id, group[0], dataset
        )

    groups: dict[tuple[str, str], Group] = {}
    taken = counts.keys() - owners.keys()
    for video_id, datasets in owners.items():
        joined: list[list[str]] = []
        for dataset in datasets:
            if group := next((own for own in joined if can_join(video_id, own, dataset)), None):
                group.append(dataset)
            else:
                joined.append([dataset])
        for group in joined:
            new = video_id if len(joined) == 1 else prefixed(group[0], video_id)
            if new in taken:
                raise DataError(
                    f"Several datasets have the sample {video_id!r}, and its new id {new!r} is taken too. "
                    f"Leave one of them out, or first copy {group[0]!r} to another name."
                )
            taken.add(new)
            groups |= {(dataset, video_id): Group(new, tuple(group)) for dataset in group}
    return groups


def _video_ids(selected: PartSelection) -> list[str]:
    return [
        video_id for batch in selected.batches("samples", ["video_id"]) for video_id in batch[0].to_pylist()
    ]


class _Photos:
    """The images of the samples with some ids: each as its file, or as a digest if it is embedded."""

    def __init__(
        self, selections: Sequence[PartSelection], origins: Mapping[str, Origin], ids: Collection[str]
    ) -> None:
        self._images: dict[tuple[str, str], dict[tuple[int, str], Location | bytes]] = defaultdict(dict)
        for selected in selections:
            roots = ImageRoots(origins[selected.dataset].dataset.roots)
            for batch in selected.batches("assets"):
                for video_id, asset in zip(batch["video_id"].to_pylist(), asset_records(batch), strict=True):
                    if video_id in ids:
                        image = roots.file(asset) if asset.data is None else sha256(asset.data).digest()
                        self._images[selected.dataset, video_id][asset.frame, asset.band] = image

    def are_one(self, video_id: str, first: str, second: str) -> bool:
        ours, theirs = self._images[first, video_id], self._images[second, video_id]
        return (
            bool(ours)
            and ours.keys() == theirs.keys()
            and all(_is_same(ours[key], theirs[key]) for key in ours)
        )


def _is_same(first: Location | bytes, second: Location | bytes) -> bool:
    if isinstance(first, Location) and isinstance(second, Location):
        if first.address == second.address:
            return True
        if first.is_file() and second.is_file() and first.size() != second.size():
            return False
    digests = [_digest(image) for image in (first, second)]
    return digests[0] is not None and digests[0] == digests[1]


def _digest(image: Location | bytes) -> bytes | None:
    if isinstance(image, bytes):
        return image
    return sha256(image.read()).digest() if image.is_file() else None


def joined(samples: Sequence[Sample], datasets: Sequence[str], *, has_void: bool) -> Sample:
    """One sample with the rows, splits and frames of all. `has_void` is that of the new dataset."""
    first = samples[0]
    for dataset, other in zip(datasets, samples, strict=True):
        if _size(other) != _size(first):
            raise DataError(
                f"The sample {first.video_id!r} is {_size(first)} in {datasets[0]!r}, but {_size(other)} in "
                f"{dataset!r}, so they cannot be one. Give join=False (--no-join) to keep them apart."
            )
    rows = first.annotations
    for other in samples[1:]:
        rows = Annotations.concatenate([rows, _with_ids_apart(other.annotations, rows)])

    # Of two that have one key, the first is kept.
    document = {
        key: value for own in samples[::-1] for key, value in msgspec.json.decode(own.extra or "{}").items()
    }
    extra = extra_text(document) if document else None
    if first.frame_count > 1:
        frames = {frame for own in samples for frame in frame_list(own.extra).frames}
        extra = with_frames(extra, frames, set(rows.column("start_frame")), first.frame_count - 1)
    is_void = has_void and any(own_void(own.extra) is not False for own in samples)
    return replace(
        next((own for own in samples if own.west is not None), first),
        labelled=any(own.labelled for own in samples),
        extra=with_void(extra, is_void, in_dataset=has_void),
        splits=[split for own in samples for split in own.splits],
        assets=next((own.assets for own in samples if own.assets), ()),
        annotations=rows,
    )


def _size(sample: Sample) -> str:
    frames = f" with {sample.frame_count:,} frames" if sample.frame_count > 1 else ""
    return f"{sample.width} x {sample.height}{frames}"


def _with_ids_apart(rows: Annotations, earlier: Annotations) -> Annotations:
    """Each source numbers its own segments and tracks, so a number that both use is given anew."""
    columns = {}
    for name in ("segment_id", "track_id"):
        taken, own = set(earlier.column(name)) - {None}, set(rows.column(name)) - {None}
        free = filterfalse((taken | own).__contains__, count(1))
        new = dict(zip(sorted(taken & own), free, strict=False))
        columns[name] = [new.get(number, number) for number in rows.column(name)]
    return rows.replace(**columns)
