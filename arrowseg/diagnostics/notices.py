"""Warnings, losses and findings, grouped by kind so that a million of them stay readable."""

from collections.abc import Iterable
from dataclasses import dataclass

from arrowseg.diagnostics.codes import Code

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


class NoticeLog:
    """Collects notices. Messages with the same code and text are one group, so keep names in `example`."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], int] = {}
        self._examples: dict[tuple[str, str], list[str]] = {}

    def add(self, code: Code, message: str, *examples: object, count: int = 1) -> None:
        """Count something that happened `count` times. A count of 0 adds nothing."""
        if count:
            self.extend([Notice(str(code), message, count, tuple(map(printable, examples[:_EXAMPLES])))])

    def extend(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            key = (notice.code, notice.message)
            self._counts[key] = self._counts.get(key, 0) + notice.count
            kept = self._examples.setdefault(key, [])
            for example in notice.examples:
                if len(kept) < _EXAMPLES and example not in kept:
                    kept.append(example)

    def count(self, code: Code) -> int:
        return sum(count for (text, _), count in self._counts.items() if text == str(code))

    def collected(self) -> tuple[Notice, ...]:
        return tuple(Notice(*key, count, tuple(self._examples[key])) for key, count in self._counts.items())


def printable(example: object) -> str:
    """Text without the surrogates of a file name that is not UTF-8, which cannot be printed or stored."""
    return str(example).encode(errors="backslashreplace").decode()
