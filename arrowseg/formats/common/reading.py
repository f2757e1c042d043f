"""Reading a source's folders and files, with errors that name the file."""

import codecs
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import MAX_NESTING, check_file_size
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.records import Label

# In order of preference, where one image has several.
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp")

_CLUTTER = {".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints", "__macosx"}


@contextmanager
def blame(file: Path | str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a DataError that starts with its name. Do not nest it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{file}: it is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except msgspec.ValidationError as error:
        raise DataError(f"{file}: {error}. Correct that value.") from error
    except msgspec.DecodeError as error:
        raise DataError(f"{file}: {error}. Correct the file, or restore it from its source.") from error
    except RecursionError as error:
        raise DataError(f"{file}: it is nested more than {MAX_NESTING} levels deep. Flatten it.") from error
    except OSError as error:
        raise DataError(f"{file}: it cannot be read ({error.strerror}). Restore it.") from error


def list_folder(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries in name order, without the clutter that desktops leave. None if it is missing."""
    if not os.path.isdir(folder):
        return []
    with blame(folder), os.scandir(folder) as entries:
        kept = [e for e in entries if not is_clutter(e.name)]
    return sorted(kept, key=lambda entry: entry.name)


def is_clutter(name: str) -> bool:
    return name.lower() in _CLUTTER or name.startswith("._")


def walk_files(folder: Path | str, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """The relative path of every file below a folder. Links are followed, but not round a loop."""
    real = os.path.realpath(folder)
    if real not in _above:
        for entry in list_folder(folder):
            if is_folder(entry):
                yield from (f"{entry.name}/{name}" for name in walk_files(entry.path, _above | {real}))
            else:
                yield entry.name


def is_folder(entry: os.DirEntry[str]) -> bool:
    # DirEntry.is_dir raises on a link that points at itself; os.path.isdir does not.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def note_unknown(notices: NoticeLog, file: Path | str) -> None:
    notices.add(Code.UNKNOWN_FILE, "Files that the format does not use were left out.", file)


def file_bytes(file: Path | str) -> bytes:
    """A label or metadata file, whole. Call it inside `blame`."""
    status = os.stat(file)
    if not stat.S_ISREG(status.st_mode):
        raise DataError("it is not an ordinary file. Replace it with one.")
    check_file_size(status.st_size)
    with open(file, "rb", buffering=0) as stream:
        return stream.readall()


def read_lines(file: Path | str) -> list[str]:
    """The lines of a text file that are not blank, stripped."""
    with blame(file):
        lines = _utf8(file_bytes(file)).decode().replace("\r", "\n").split("\n")
    return [stripped for line in lines if (stripped := line.strip())]


def read_json(file: Path | str, type_: Any = Any) -> Any:
    """A JSON file, checked against a type. Parts typed `msgspec.Raw` are left for a shard to parse."""
    with blame(file):
        data = _utf8(file_bytes(file))
        try:
            return msgspec.json.decode(data, type=type_)
        except msgspec.DecodeError as error:
            if place := re.search(r"\(byte (\d+)\)$", str(error)):
                line, near = data.count(b"\n", 0, int(place[1])) + 1, data[int(place[1]) :][:20]
                error.args = (f"{error}, on line {line} at {near.decode(errors='replace')!r}",)
            raise


def read_label_map(file: Path | str) -> LabelMap:
    with blame(file):
        return LabelMap.from_png(file_bytes(file))


def distinct_labels(labels: Iterable[Label]) -> list[Label]:
    """The labels, with each repeat of a name renamed `name#<label_id>`."""
    by_name: dict[str, Label] = {}
    for label in labels:
        name = label.label
        while name in by_name:
            name = f"{name}#{label.label_id}"
        by_name[name] = msgspec.structs.replace(label, label=name)
    return list(by_name.values())


def _utf8(data: bytes) -> bytes:
    # UTF-16 without a mark is valid UTF-8 full of NULs, which would otherwise be misread as ids.
    if b"\0" in data[:64]:
        raise DataError("it is not UTF-8 text (it looks like UTF-16). Save it as UTF-8.")
    return data.removeprefix(codecs.BOM_UTF8)
