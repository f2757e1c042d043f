"""An output that appears complete or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from arrowseg.diagnostics.errors import DataError, StoreError, UsageError
from arrowseg.io.backend import storage_errors


def output_path(out: str | os.PathLike[str], *, overwrite: bool, store: str, roots: Iterable[str]) -> Path:
    """Where to write, once it is known that nothing there would be lost unasked."""
    if "://" in os.fspath(out) or not os.fspath(out):
        raise UsageError(f"Cannot write to {os.fspath(out)!r}. Give a local or mounted path.")
    path = Path(os.path.realpath(os.path.expanduser(out)))
    if path.is_relative_to(os.path.realpath(store)):
        raise UsageError(f"{path} is inside the store. Write to a path outside it.")
    with output_errors(path):
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return path
    if not overwrite:
        raise StoreError(f"{path} exists. Choose another path, or pass overwrite=True (--overwrite).")
    if next(path.glob("**/_log/00000000000000000000.json"), None):
        raise UsageError(f"Replacing {path} would delete a store and its history. Choose another path.")
    needed = {store: "the store", os.getcwd(): "the working folder"} | dict.fromkeys(
        roots, "a dataset's source"
    )
    for folder, what in needed.items():
        if Path(os.path.realpath(folder)).is_relative_to(path):
            raise UsageError(f"Replacing {path} would delete {what}, {folder}. Choose another path.")
    return path


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A workspace beside `path`. What the block leaves at `workspace / "out"` then takes its place."""
    with output_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        workspace = Path(tempfile.mkdtemp(prefix=".arrowseg-", dir=path.parent))
        old, new = workspace / "old", workspace / "out"
        try:
            yield workspace
            # One rename replaces a file or an empty folder. Anything else has to step aside first.
            if path.exists() and (path.is_dir() != new.is_dir() or (path.is_dir() and any(path.iterdir()))):
                path.rename(old)
            new.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            shutil.rmtree(workspace, ignore_errors=True)


def merge_into(source: Path, target: Path) -> None:
    """Move a folder's contents into another, never over a file that is there."""
    for entry in list(os.scandir(source)):
        destination = os.path.join(target, entry.name)
        if not os.path.lexists(destination):
            os.rename(entry, destination)
        elif entry.is_dir(follow_symlinks=False) and os.path.isdir(destination):
            merge_into(Path(entry), Path(destination))
        else:
            raise FileExistsError(0, "exists", destination)


@contextmanager
def output_errors(path: Path) -> Iterator[None]:
    with storage_errors(f"write {path}"):
        try:
            yield
        except FileExistsError as error:
            if ".arrowseg-" not in str(error.filename):
                raise
            raise DataError(
                f"Two files of the export would both be named {os.path.basename(error.filename)!r}, "
                "so nothing was written. Export those samples apart, or rename one."
            ) from error
