"""A folder with a file of features for each sample, as SpaceNet has it.

A file speaks for all of its own sample and for no other, so one with no features is a negative.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from posixpath import splitext
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import blame
from arrowseg.formats.vector.discovery import Found, read_layer
from arrowseg.formats.vector.frames import Frame
from arrowseg.formats.vector.layer import Layer, Properties
from arrowseg.formats.vector.placing import Coverage, own_coverage
from arrowseg.io.volumes.location import Location

_WORD = re.compile(r"[^\W_]+")
_Words = tuple[str, ...]


class Placed(NamedTuple):
    # The features of many files are one layer, which is good only for its ids and properties.
    found: Found
    coverage: Coverage
    # Each feature's file, if there are many.
    origins: list[str]
    # Why a sample cannot be read, by its id.
    faults: dict[str, str]


def pair_files(folder: Location, names: Sequence[str], ids: Collection[str]) -> dict[str, str]:
    """Each sample's file, by their names less the words that tell the two apart, as `Geo` and `3band` do."""
    files = {name: _words(splitext(name)[0]) for name in names}
    samples = {video_id: _words(video_id) for video_id in ids}
    by_key: dict[_Words, list[str]] = {}
    for video_id, key in _less_own_words(samples, files).items():
        by_key.setdefault(key, []).append(video_id)
    pairs: dict[str, str] = {}
    for name, key in _less_own_words(files, samples).items():
        stem = splitext(name)[0]
        near = [stem] if stem in samples else by_key.get(key, []) if key else []
        if len(near) == 1 and pairs.setdefault(near[0], name) != name:
            raise DataError(
                f"{folder}: both {pairs[near[0]]} and {name} could label {near[0]!r}. Remove one."
            )
    return pairs


def _words(name: str) -> _Words:
    return tuple(_WORD.findall(normalize("NFC", name)))


def _less_own_words(ours: Mapping[str, _Words], theirs: Mapping[str, _Words]) -> dict[str, _Words]:
    """Without those that all of ours have and none of theirs. A number is what a tile is known by."""
    shared = set.intersection(*map(set, ours.values())) if ours else set()
    own = {word for word in shared.difference(*theirs.values()) if not word.isdigit()}
    return {name: tuple(word for word in words if word not in own) for name, words in ours.items()}


def read_tile_files(
    folder: Location, pairs: Mapping[str, str], frames: Sequence[Frame], notices: NoticeLog
) -> Placed:
    coverage, faults = Coverage({}, set(), [], []), {}
    ids, properties, origins = [np.empty(0, np.int64)], [], list[str]()
    for frame in frames:
        name = pairs[frame.video_id]
        try:
            file, _, layer = read_layer(folder / name, None, notices)
            with blame(file):
                drawing = own_coverage(layer, frame)
        except DataError as error:
            faults[frame.video_id] = str(error)
            continue
        coverage.labelled.add(frame.video_id)
        if drawing:
            coverage.drawings[frame.video_id] = drawing._replace(features=drawing.features + len(origins))
        ids.append(layer.ids)
        properties.append((layer.properties, len(layer.ids)))
        origins += [name] * len(layer.ids)
    if len(faults) == len(frames):
        raise DataError(faults[frames[0].video_id])
    joined = Layer(None, np.concatenate(ids), pa.chunked_array([], pa.binary()), _Joined(properties))
    return Placed(Found(folder, folder.name, joined), coverage, origins, faults)


class _Joined:
    """The properties of several layers, given with their lengths. Each may have columns of its own."""

    def __init__(self, parts: Sequence[tuple[Properties, int]]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *(length for _, length in parts)])

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for own, _ in self._parts for name in own.names()))

    def column(self, name: str) -> list[Any]:
        columns = (own.column(name) if name in own.names() else [None] * size for own, size in self._parts)
        return list(chain.from_iterable(columns))

    def rows(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        """`positions` go up."""
        pieces = np.split(np.array(positions), np.searchsorted(positions, self._starts[1:-1]))
        return [
            row
            for (own, _), start, piece in zip(self._parts, self._starts, pieces, strict=False)
            if len(piece)
            for row in own.rows((piece - start).tolist())
        ]
