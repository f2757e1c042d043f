"""Warnings, losses and findings, grouped by kind so that a million of them stay readable."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from arrowseg.diagnostics.codes import Code

_EXAMPLES = 5

# Each group's code, message, count and examples, and then each share's code, message and whole.
PlainNotices = tuple[list[tuple[str, str, int, list[str]]], list[tuple[str, str, int]]]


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
        self._wholes: dict[tuple[str, str], int] = {}

    def add(self, code: Code, message: str, *examples: object, count: int = 1) -> None:
        """Count something that happened `count` times. A count of 0 adds nothing."""
        if count:
            self._count((str(code), message), count, map(printable, examples[:_EXAMPLES]))

    def add_share(self, code: Code, message: str, *, count: int, whole: int) -> None:
        """Count some of a whole. In the end, `{share}` in the message becomes their percentage."""
        key = (str(code), message)
        self._wholes[key] = self._wholes.get(key, 0) + whole
        self.add(code, message, count=count)

    def merge(self, other: "NoticeLog") -> None:
        self.extend(Notice(*key, count, tuple(other._examples[key])) for key, count in other._counts.items())
        for key, whole in other._wholes.items():
            self._wholes[key] = self._wholes.get(key, 0) + whole

    def to_plain(self) -> PlainNotices:
        groups = [(*key, int(count), self._examples[key]) for key, count in self._counts.items()]
        return groups, [(*key, int(whole)) for key, whole in self._wholes.items()]

    @classmethod
    def from_plain(cls, plain: PlainNotices) -> "NoticeLog":
        log, (groups, shares) = cls(), plain
        for code, message, count, examples in groups:
            log._count((code, message), count, examples)
        log._wholes = {(code, message): whole for code, message, whole in shares}
        return log

    def extend(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._count((notice.code, notice.message), notice.count, notice.examples)

    def _count(self, key: tuple[str, str], count: int, examples: Iterable[str]) -> None:
        self._counts[key] = self._counts.get(key, 0) + count
        kept = self._examples.setdefault(key, [])
        if len(kept) < _EXAMPLES:
            kept[:] = list(dict.fromkeys([*kept, *examples]))[:_EXAMPLES]

    def count(self, code: Code) -> int:
        return sum(count for (text, _), count in self._counts.items() if text == str(code))

    def collected(self) -> tuple[Notice, ...]:
        return tuple(map(self._notice, self._counts))

    def _notice(self, key: tuple[str, str]) -> Notice:
        (code, message), count = key, self._counts[key]
        if key in self._wholes:
            message = message.format(share=f"{count / self._wholes[key]:.1%}")
        return Notice(code, message, count, tuple(self._examples[key]))


def warn(message: str) -> None:
    """For a call that returns no report. Unless logging is set up otherwise, this goes to standard error."""
    logging.getLogger("arrowseg").warning(message)


def printable(example: object) -> str:
    """Text without the surrogates of a file name that is not UTF-8, which cannot be printed or stored."""
    return str(example).encode(errors="backslashreplace").decode()
