"""Keeping what was last decoded, in bounded memory."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

_SPARE_BYTES = 64 << 20
_MOST_BYTES = 512 << 20
# What an entry is taken to cost beside its data.
_ENTRY_BYTES = 1 << 10

_Value = TypeVar("_Value")


class _Entry(NamedTuple):
    value: Any
    size: int
    user: Hashable


class Recent:
    """What the latest user has used stays up to `_MOST_BYTES`, and what others have up to `_SPARE_BYTES`.

    The newest value stays whatever its size. There is no lock that a fork could leave held, so threads may
    decode a thing twice.
    """

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._size = 0

    def get(self, key: Hashable, user: Hashable) -> Any:
        """None if it is not kept."""
        if (entry := self._pop(key)) is None:
            return None
        self._add(key, entry._replace(user=user))
        return entry.value

    def put(self, key: Hashable, user: Hashable, value: Any, size: int) -> None:
        self._make_room(user, size + _ENTRY_BYTES)
        self._add(key, _Entry(value, size + _ENTRY_BYTES, user))

    def value(
        self, key: Hashable, user: Hashable, make: Callable[[], _Value], size: Callable[[_Value], int]
    ) -> _Value:
        """What is kept, or else what `make` gives, which must not be None."""
        found: _Value | None = self.get(key, user)
        if found is None:
            self._make_room(user, 0)  # So that a large old value and its successor are not held at once.
            found = make()
            self.put(key, user, found, size(found))
        return found

    def _make_room(self, user: Hashable, size: int) -> None:
        with suppress(StopIteration, RuntimeError):  # It is empty, or another thread is at it.
            while self._size + size > _SPARE_BYTES:
                key, oldest = next(iter(self._entries.items()))
                if oldest.user == user and self._size + size <= _MOST_BYTES:
                    return
                self._pop(key)

    def _add(self, key: Hashable, entry: _Entry) -> None:
        if self._entries.setdefault(key, entry) is entry:
            self._size += entry.size

    def _pop(self, key: Hashable) -> _Entry | None:
        if (entry := self._entries.pop(key, None)) is not None:
            self._size -= entry.size
        return entry
