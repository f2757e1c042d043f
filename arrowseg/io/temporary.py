"""This process's own paths in the temporary folder."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location

_PROCESS_PREFIX = f"arrowseg-{uuid.uuid4().hex}-"


@contextmanager
def private_page(text: str) -> Iterator[str]:
    """The URL of an HTML file that only this user can read, while the block lasts."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix=_PROCESS_PREFIX, suffix=".html") as file:
        file.write(text)
        file.flush()
        yield Path(file.name).as_uri()


def unused_temporary_path() -> str:
    """For a program that makes its own temporary folder, and only if it needs one."""
    return f"{tempfile.gettempdir()}/{_PROCESS_PREFIX}{uuid.uuid4().hex}"


def remove_temporary_paths() -> None:
    """For a process that must exit at once, so that those programs cannot clean up."""
    with suppress(OSError):
        for name in os.listdir(tempfile.gettempdir()):
            if name.startswith(_PROCESS_PREFIX):
                DISK.remove(f"{tempfile.gettempdir()}/{name}")


@contextmanager
def local_copies(files: Mapping[str, Location]) -> Iterator[str]:
    """A folder that has these files under these names, for a library that opens files itself."""
    with temporary_folder() as folder:
        for name, file in files.items():
            with file.open() as source, open(f"{folder}/{name}", "wb") as copy:
                shutil.copyfileobj(source, copy)
        yield folder


def temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix=_PROCESS_PREFIX)
