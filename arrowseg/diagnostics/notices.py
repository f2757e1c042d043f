"""Warnings, losses and findings, grouped by kind so that a million of them stay readable."""

from collections.abc import Iterable
from dataclasses import dataclass

_EXAMPLES = 5


@dataclass(frozen=True)
class Notice:
    """Something that happened `count` times. `code` is stable; `message` is for people."""

    code: str
    message: str
    count: int
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        examples = f" For example: {', '.join(self.examples)}" if self.examples else ""
        return f"{self.code} ({self.count:,}): {self.message}{examples}"


class Notes:
    """Collects notices. Messages with the same code and text are one group, so keep names in `example`."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], int] = {}
        self._examples: dict[tuple[str, str], list[str]] = {}

    def add(self, code: str, message: str, *examples: object, count: int = 1) -> None:
        if count:
            key = (code, message)
            self._counts[key] = self._counts.get(key, 0) + count
            kept = self._examples.setdefault(key, [])
            for example in examples:
                if len(kept) < _EXAMPLES and (text := printable(example)) not in kept:
                    kept.append(text)

    def extend(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self.add(notice.code, notice.message, *notice.examples, count=notice.count)

    def notices(self) -> tuple[Notice, ...]:
        return tuple(Notice(*key, count, tuple(self._examples[key])) for key, count in self._counts.items())


def printable(example: object) -> str:
    """Text without the surrogates of a file name that is not UTF-8, which cannot be printed or stored."""
    return str(example).encode(errors="backslashreplace").decode()
