"""Linking the samples that have the same photo.

Every image is read once for a signature. Those with near signatures are read again for a strict check, so no
picture is kept. A view is an image as it is stored, or as its EXIF turns it: a copy may be of either.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, MissingExtraError
from arrowseg.io.images.thumbnails import Thumbnail
from arrowseg.leaks.likeness import CHECK_SIDE, SIGNATURE, SIGNATURE_SIDE, difference, signature
from arrowseg.leaks.links import Links, Reason
from arrowseg.leaks.neighbours import near_pairs
from arrowseg.leaks.reading import PartPhotos, ThumbnailReader
from arrowseg.leaks.samples import Numbers, Samples
from arrowseg.model.disjoint_sets import DisjointSets
from arrowseg.parallel.shards import SAMPLE_WORK, Runner
from arrowseg.read.frame_index import DatasetFacts
from arrowseg.storage.selections import RowSet

_VIEW = np.dtype(
    [
        ("part", np.int32),
        ("row", np.int32),
        ("frame", np.int32),
        ("is_turned", np.bool_),
        ("pixels", np.int64),
    ]
)
# The work of an image beside that of its pixels, and the work of a check.
_IMAGE_WORK, _CHECK_WORK = 4 * SAMPLE_WORK, 16 * SAMPLE_WORK
_THUMBNAILS_KEPT = 256
_EXAMPLES = 5
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
# Photos that differ by more are surely not the same.
_CLEARLY = 1.25


class Unchecked(NamedTuple):
    """How many samples had no photo to compare, or not all of theirs."""

    no_photo: int = 0
    unreadable: int = 0
    # What is wrong with the first few of those that are missing or unreadable.
    errors: tuple[str, ...] = ()
    # With only flat images, which are never a leak.
    flat: int = 0

    def plus(self, other: "Unchecked") -> "Unchecked":
        errors = (*self.errors, *other.errors)[:_EXAMPLES]
        counts = self.no_photo + other.no_photo, self.unreadable + other.unreadable
        return Unchecked(*counts, errors, self.flat + other.flat)


def link_photos(samples: Samples, links: Links, runner: Runner) -> Unchecked:
    looked_at = links.can_link()
    parts = _parts(samples, looked_at)
    views, signatures, unchecked = _sign_all(samples, parts, looked_at, runner)
    if len(views):
        owners = samples.starts[views["part"]] + views["row"]
        _, firsts, images = np.unique(signatures["digest"], return_index=True, return_inverse=True)
        # Frames of one video are not compared with each other, unless another sample has them too.
        families = owners[firsts]
        shared = images[owners != families[images]]
        families[shared] = len(samples) + shared
        signatures, checker = signatures[firsts], _Checker(parts, views[firsts], runner)
        _link(links, _same_photos(checker, signatures, families)[images], owners, views["frame"])
        unchecked = unchecked.plus(Unchecked(0, len(checker.errors), tuple(checker.errors.values())))
    return unchecked


def _parts(samples: Samples, looked_at: NDArray[np.bool_]) -> dict[int, PartPhotos]:
    snapshot, facts, parts = samples.snapshot, {}, {}
    for number, (part, span) in enumerate(samples.spans()):
        if part.part.assets and looked_at[span].any():
            if (name := part.dataset) not in facts:
                entry = snapshot.manifest.dataset(name)
                facts[name] = DatasetFacts.of(snapshot.home, entry, snapshot.dataset(name), None)
            no_rows = RowSet.of(np.zeros(part.annotations.size, bool))
            parts[number] = PartPhotos(replace(part, annotations=no_rows), facts[name])
    return parts


@dataclass(frozen=True)
class _Signing:
    part: int
    photos: PartPhotos
    rows: Numbers


_Signed = tuple[NDArray[Any], NDArray[Any], Unchecked]


def _sign_all(
    samples: Samples, parts: Mapping[int, PartPhotos], looked_at: NDArray[np.bool_], runner: Runner
) -> _Signed:
    rows, work = {}, {}
    for number, photos in parts.items():
        sizes = photos.selected.columns("samples", ["width", "height", "frame_count"]).columns
        width, height, frames = (own.to_numpy().astype(np.float64) for own in sizes)
        images = np.minimum(np.bincount(photos.selected.owners("assets"), minlength=len(width)), frames)
        rows[number] = np.flatnonzero(looked_at[slice(*samples.starts[number : number + 2])] & (images > 0))
        work[number] = ((width * height + _IMAGE_WORK) * images)[rows[number]]
    total = sum(float(own.sum()) for own in work.values())
    runner = runner.for_work(total)
    cutter = runner.cutter(total)
    shards = [_Signing(own, parts[own], rows[own][span]) for own in parts for span in cutter.cut(work[own])]
    counts = [len(shard.rows) for shard in shards]
    results = runner.run(_sign, shards, counts, "reading photos") if shards else []
    unchecked = Unchecked(no_photo=int(looked_at.sum()) - sum(counts))
    for *_, own in results:
        unchecked = unchecked.plus(own)
    views = np.concatenate([np.zeros(0, _VIEW), *(own[0] for own in results)])
    return views, np.concatenate([np.zeros(0, SIGNATURE), *(own[1] for own in results)]), unchecked


def _sign(shard: _Signing) -> _Signed:
    reader = ThumbnailReader({shard.part: shard.photos})
    views: list[tuple[int, ...]] = []
    signatures, unchecked = [], Unchecked()
    for row in shard.rows.tolist():
        errors, before = [], len(views)
        for frame in reader.frames(shard.part, row):
            try:
                stored = reader.read(shard.part, row, frame, SIGNATURE_SIDE)
            except (DataError, MissingExtraError) as error:
                errors.append(str(error))
                continue
            for is_turned in (False, True)[: 1 if stored.turn is None else 2]:
                if (found := signature(stored.upright() if is_turned else stored)) is not None:
                    views.append((shard.part, row, frame, is_turned, stored.size[0] * stored.size[1]))
                    signatures.append(found)
        if errors or len(views) == before:
            unchecked = unchecked.plus(Unchecked(0, 1, (errors[0],)) if errors else Unchecked(flat=1))
    return np.array(views, _VIEW), np.array(signatures, SIGNATURE), unchecked


def _same_photos(checker: "_Checker", signatures: NDArray[Any], families: Numbers) -> Numbers:
    """A number for each view, which its copies have too.

    Only a view's nearest few are checked, and those may all be copies that are closer than the rest. So the
    largest of each set that has grown stands for it in another round.
    """
    sets, roots = DisjointSets(len(families)), np.arange(len(families))
    among, is_asked = roots, np.ones(len(families), bool)
    by_size = np.argsort(-checker.views["pixels"], kind="stable")
    while is_asked.any():
        first, second = checker.copies(near_pairs(signatures, among, is_asked, families)).T
        sets.join(first, second)
        roots = sets.roots()
        among = np.sort(by_size[np.unique(roots[by_size], return_index=True)[1]])
        is_asked = np.isin(roots, roots[first])
    return roots


@dataclass(frozen=True)
class _Checking:
    parts: Mapping[int, PartPhotos]
    # Rows of two views.
    pairs: NDArray[Any]


class _Checker:
    """Checks each pair of views once."""

    def __init__(self, parts: Mapping[int, PartPhotos], views: NDArray[Any], runner: Runner) -> None:
        self.views = views
        # By part and row, the samples that could be read the first time, and not the second.
        self.errors: dict[tuple[int, int], str] = {}
        self._parts = parts
        self._runner = runner
        # The keys of the pairs that were checked, and of those that clearly differ.
        self._checked = self._unlike = np.zeros(0, np.int64)

    def copies(self, pairs: Numbers) -> Numbers:
        """A poor copy of a video's frame may pass for the next too. It goes with the likelier one."""
        if not len(pairs := pairs[~np.isin(self._keys(*pairs.T), self._checked)]):
            return pairs
        amounts, keys = self._differences(pairs), self._keys(*pairs.T)
        self._checked = np.append(self._checked, keys)
        self._unlike = np.append(self._unlike, keys[amounts > _CLEARLY])
        passed = pairs[np.argsort(amounts, kind="stable")[: np.count_nonzero(amounts <= 1)]]
        _, firsts, places = np.unique(passed.ravel(), return_index=True, return_inverse=True)
        others = passed[:, ::-1].ravel()
        is_refuted = np.isin(self._keys(others[firsts][places], others), self._unlike)
        return passed[~is_refuted.reshape(-1, 2).any(axis=1)]

    def _keys(self, a: Numbers, b: Numbers) -> Numbers:
        return np.asarray(np.minimum(a, b) * len(self.views) + np.maximum(a, b))

    def _differences(self, pairs: Numbers) -> NDArray[np.float64]:
        # Pairs that share photos come together, and in stored order, so that few are read twice.
        crowds = DisjointSets(len(self.views))
        stored = np.argsort(np.lexsort([self.views[name] for name in ("frame", "row", "part")]))[pairs]
        crowds.join(*stored.T)
        order = np.lexsort([stored.min(axis=1), crowds.find(stored[:, 0])])
        chosen = self.views[pairs[order]]
        work = chosen["pixels"].sum(axis=1) + _CHECK_WORK
        runner = self._runner.for_work(work.sum())
        pieces = [chosen[span] for span in runner.cutter(work.sum()).cut(work)]
        shards = [_Checking({at: self._parts[at] for at in np.unique(own["part"])}, own) for own in pieces]
        results = runner.run(_check, shards, list(map(len, pieces)), "comparing photos")
        for _, errors in results:
            self.errors |= errors
        return np.asarray(np.concatenate([amounts for amounts, _ in results])[np.argsort(order)])


def _check(shard: _Checking) -> tuple[NDArray[np.float64], dict[tuple[int, int], str]]:
    reader, errors = ThumbnailReader(shard.parts), {}

    @lru_cache(_THUMBNAILS_KEPT)
    def read(part: int, row: int, frame: int, is_turned: bool, pixels: int) -> Thumbnail | None:
        try:
            stored = reader.read(part, row, frame, CHECK_SIDE)
        except DataError as error:
            errors[part, row] = str(error)
            return None
        return stored.upright() if is_turned else stored

    pairs = ((read(*a), read(*b)) for a, b in shard.pairs.tolist())
    return np.array([difference(a, b) if a and b else np.inf for a, b in pairs]), errors


def _link(links: Links, photos: Numbers, owners: Numbers, frames: NDArray[np.int32]) -> None:
    """Link each sample of a photo to the first of each kind that has it."""
    kinds = links.kinds[owners]
    firsts = np.unique(photos * len(links.wanted) + kinds, return_index=True)[1]
    starts, stops = (photos[firsts].searchsorted(photos, side) for side in _SIDES)
    for step in range((stops - starts).max()):
        own = np.flatnonzero(starts + step < stops)
        other = firsts[starts[own] + step]
        is_wanted = links.wanted[kinds[own], kinds[other]] & (owners[own] != owners[other])
        own, other = own[is_wanted], other[is_wanted]
        links.add(Reason.PHOTO, owners[own], owners[other], frames[own], frames[other])
