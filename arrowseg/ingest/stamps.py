"""Stamps: numbers that change when what a sample is read from does, and that take no file to be opened.

A sample that is read again gives the same rows if both its own stamp and the shared one are as they were.
Take them before the reading, so that a change in between shows the next time.
"""

import io
import pickle
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from arrowseg.formats.common.interface import DatasetPlan, Hints, Item, Stamped
from arrowseg.io.volumes.location import Location, Volume
from arrowseg.storage.marks import digest


def shared_stamp(plan: DatasetPlan[Any], *settings: object) -> int:
    """Of all that a plan took from shared files and options to read its samples with, and of `settings`.

    What a shared file says of one sample alone, such as its split, is in that sample's stamp.
    """
    return digest(_described(plan.root, (plan.read, plan.tool, plan.lists_only_positives, settings)))


def item_stamps(plan: DatasetPlan[Any], items: Sequence[Item[Any]]) -> list[int | None]:
    """Of each item's payload and files. They are None if the reader does not say which those are."""
    if plan.inputs is None:
        return [None] * len(items)
    inputs = [list(filter(None, plan.inputs(item))) for item in items]
    addresses: dict[Volume, dict[str, None]] = defaultdict(dict)
    for places in inputs:
        for place in places:
            addresses[place.volume][place.address] = None
    states: dict[str, str] = {}
    for volume, own in addresses.items():
        states.update(zip(own, volume.stamps(list(own)), strict=True))
    encode = _encoder(plan.root)
    return [
        digest(encode((item.video_id, item.payload, [states[place.address] for place in places])))
        for item, places in zip(items, inputs, strict=True)
    ]


def _encoder(root: Location) -> Callable[[object], bytes]:
    quick = msgspec.msgpack.Encoder(enc_hook=partial(_described, root), order="deterministic")

    def encode(value: object) -> bytes:
        try:
            return quick.encode(value)
        except (TypeError, ValueError, OverflowError):  # Such as a name that is not UTF-8.
            return _described(root, value)

    return encode


def _described(root: Location, value: object) -> bytes:
    """Bytes that are the same for equal values, in any process and wherever the source has moved."""
    stream = io.BytesIO()
    _Describer(stream, root).dump(value)
    return stream.getvalue()


class _Describer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, root: Location) -> None:
        super().__init__(stream, protocol=5)
        # With no memo, the bytes do not tell one object that comes twice from two that are equal.
        self.fast = True
        self._root = root

    def persistent_id(self, value: object) -> object:
        if isinstance(value, Location):
            return value.relative_to(self._root) if value.is_within(self._root) else value.address
        if isinstance(value, Stamped):
            return _described(self._root, value.for_stamp())
        if isinstance(value, set | frozenset):
            return sorted(_described(self._root, member) for member in value)
        return "hints" if isinstance(value, Hints) else None
