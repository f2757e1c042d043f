"""Finding which format a source is in."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.catalog import READINGS
from arrowseg.formats.loading import Reader, load_reader
from arrowseg.io.volumes.location import Location

_FOLDERS_SEARCHED = 200
_OTHER_ARCHIVES = (".7z", ".rar", ".bz2", ".xz", ".zst", ".gz", ".zip", ".tar")
# Files that tell people about a dataset, and are no part of it.
_PAPER = re.compile(
    r"(read_?me|licen[cs]e|copying|citation|change(s|log)|notice|terms|authors).*"
    r"|.*\.(md|rst|pdf|html?|docx?|bib|url)",
    re.IGNORECASE,
)
_MOST_PAPERS = 30


def past_papers(path: Location, name: str | None, options: Mapping[str, Any]) -> Location:
    """The one folder that lies beside a README or a licence, if only that is a dataset. Or else `path`."""
    entries = path.entries(limit=_MOST_PAPERS)
    others = [entry for entry in entries if entry.is_folder or not _PAPER.fullmatch(entry.name)]
    if not 1 < len(entries) < _MOST_PAPERS or len(others) != 1 or not others[0].is_folder:
        return path

    def is_dataset(folder: Location) -> bool:
        readers = map(load_reader, [name] if name else READINGS)
        return any(reader.detect(folder) or reader.detect_with(folder, options) for reader in readers)

    inner = path / others[0].name
    return inner if not is_dataset(path) and is_dataset(inner) else path


def find_reader(path: Location, name: str | None, options: Mapping[str, Any]) -> Reader:
    """The reader of the format that the user named, or else of the one that `path` is in."""
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    if name is not None:
        return load_reader(name)
    readers = []
    for reader in map(load_reader, READINGS):
        if reader.detect(path):
            _refuse_tie(path, reader.name)
            return reader
        readers.append(reader)
    for reader in readers:
        if reader.detect_with(path, options):
            return reader
    looked_for = "".join(f"\n  {name}: {reading.looks_for}" for name, reading in READINGS.items())
    raise DataError(
        f"{path} is in no format that arrowseg knows. Looked for:{looked_for}\n{_hint(path, readers)}"
    )


def _refuse_tie(path: Location, found: str) -> None:
    if not READINGS[found].can_tie:
        return
    for name, reading in READINGS.items():
        if reading.can_tie and name != found and load_reader(name).detect(path):
            raise DataError(
                f"{path} is laid out both as {found} and as {name}. Choose one with format= (--format)."
            )


def _hint(path: Location, readers: Sequence[Reader]) -> str:
    if (path / "_log").is_folder():
        return "It is a store. On the command line the store comes first, and then the sources."
    if path.is_file() and path.suffix.lower() in _OTHER_ARCHIVES:
        return (
            "Unpack it first. Only a .zip, a .tar or a .tar.gz is read in place, and not one inside another."
        )
    if causes := list(filter(None, (reader.doubt(path) for reader in readers))):
        return "\n".join(causes)
    folders = [path]
    for folder in folders:
        below = [folder / entry.name for entry in folder.entries() if entry.is_folder]
        folders += below[: _FOLDERS_SEARCHED - len(folders)]
    found: dict[Location, str] = {}
    for folder in (*folders[1:], path.parent):
        if any(folder.is_within(other) or other.is_within(folder) for other in found):
            continue
        for reader in readers:
            if (reader.detect(folder) or reader.detect_with(folder, {})) and not reader.doubt(folder):
                found[folder] = reader.name
                break
    if found:
        lines = [f"{folder} looks like {name}." for folder, name in found.items()]
        return "\n".join(lines) + f" Did you mean {'that folder' if len(found) == 1 else 'one of these'}?"
    return "Check the path, or name the format with format= (--format)."
