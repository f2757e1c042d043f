"""Finished shards that outlive their run, so that a job which was stopped goes on where it was.

A shard that has written its files leaves a receipt, which says what it was and holds its result. A later run
adopts the shard: it links or copies the files under names of its own, and checks them. So no two runs ever
share a name, and whatever happens to a receipt or its files, the worst result is that a shard is done again.

A receipt is MessagePack that is decoded to known types, since others may write where it lies.
"""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from arrowseg.diagnostics import release
from arrowseg.diagnostics.errors import ArrowsegError
from arrowseg.diagnostics.notices import NoticeLog, PlainNotices
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.parallel.shards import Runner

_Shard = TypeVar("_Shard")
_Result = TypeVar("_Result")

_CHECKSUM_BYTES = 4


class Heading(msgspec.Struct, frozen=True):
    """What a shard is. Two shards with one heading give the same result."""

    # The `job_fingerprint` of all that the job's shards share.
    job: str
    # Where its samples start, and how many they are.
    first: str
    count: int
    # What else sets it apart.
    stamp: str


class _Body(msgspec.Struct):
    title: str
    heading: Heading
    result: msgspec.Raw


class Receipt(NamedTuple):
    file: Location
    # What the user would call the job.
    title: str
    heading: Heading
    encoded: bytes

    def result(self, kind: Any) -> Any:
        """Raises ValueError if it is not of that type."""
        return msgspec.msgpack.decode(self.encoded, type=kind, dec_hook=_from_plain)


class Keeper(ABC, Generic[_Shard, _Result]):
    """How one operation does a shard and adopts one. It pickles."""

    title: str

    @abstractmethod
    def do(self, shard: _Shard) -> _Result: ...

    @abstractmethod
    def adopt(self, shard: _Shard, receipt: Receipt) -> _Result:
        """The receipt's result, with files that are this run's own. It fails if those are not sound."""

    @abstractmethod
    def receipt_file(self, result: _Result) -> Location:
        """A name that is free."""


@dataclass(frozen=True)
class Task(Generic[_Shard]):
    shard: _Shard
    samples: int
    # Without one, the shard is not kept.
    heading: Heading | None
    kept: Receipt | None = None


def fingerprint(*values: object) -> str:
    """The same for values that print alike, in any process."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def job_fingerprint(*values: object) -> str:
    """Another release may do the same job in another way."""
    return fingerprint(release.VERSION, values)


def read_receipts(files: Iterable[Location]) -> Iterator[Receipt]:
    """Those that are whole."""
    for file in files:
        with suppress(OSError, ValueError, ArrowsegError):
            data = file.read()
            if data[:_CHECKSUM_BYTES] == _checksum(data[_CHECKSUM_BYTES:]):
                body = msgspec.msgpack.decode(data[_CHECKSUM_BYTES:], type=_Body)
                yield Receipt(file, body.title, body.heading, bytes(body.result))


def run_tasks(
    runner: Runner, keeper: Keeper[_Shard, _Result], tasks: Sequence[Task[_Shard]], operation: str
) -> list[_Result]:
    """The results, in order. Kept shards come last, so a run that is stopped again has not copied them."""
    order = sorted(range(len(tasks)), key=lambda number: tasks[number].kept is not None)
    ordered = [tasks[number] for number in order]
    title = f"{operation} (resumed)" if any(task.kept for task in tasks) else operation
    results = runner.run(partial(_run, keeper), ordered, [task.samples for task in ordered], title)
    by_number = dict(zip(order, results, strict=False))
    return [by_number[number] for number in range(len(tasks))]


def _run(keeper: Keeper[_Shard, _Result], task: Task[_Shard]) -> _Result:
    if task.kept:
        try:
            return keeper.adopt(task.shard, task.kept)
        except (OSError, ValueError, ArrowsegError):
            with suppress(OSError):
                task.kept.file.delete()
    result = keeper.do(task.shard)
    if task.heading:
        _write(keeper.receipt_file(result), keeper.title, task.heading, result)
    return result


def _write(file: Location, title: str, heading: Heading, result: object) -> None:
    try:
        encoded = msgspec.Raw(msgspec.msgpack.encode(result, enc_hook=_to_plain))
        data = msgspec.msgpack.encode(_Body(title, heading, encoded))
    except (ValueError, OverflowError):
        return  # It holds text that is not UTF-8, or a number past 64 bits.
    with storage_errors(f"write {file}"), file.create() as stream:
        stream.write(_checksum(data) + data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _to_plain(value: object) -> object:
    if isinstance(value, slice):
        return value.start, value.stop
    if isinstance(value, NoticeLog):
        return value.to_plain()
    raise TypeError(f"A shard's result must be plain data, and {type(value).__name__} is not.")


def _from_plain(kind: Any, value: Any) -> object:
    if kind is slice:
        return slice(*msgspec.convert(value, tuple[int, int]))
    if kind is NoticeLog:
        return NoticeLog.from_plain(msgspec.convert(value, PlainNotices))
    if getattr(kind, "__origin__", kind) is Counter:
        return Counter(msgspec.convert(value, dict[Any, int]))
    raise TypeError(f"{kind} is not plain data")
