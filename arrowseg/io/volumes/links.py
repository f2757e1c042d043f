"""A folder of symbolic links in a local store, which one rename replaces."""

import os
import uuid
from collections.abc import Mapping
from contextlib import suppress

from arrowseg.io.volumes.disk import DISK, NO_LINKS

_SPARE = "spare"
# Fewer links than this are made anew each time.
_WORTH_A_SPARE = 32


def replace_linked_folder(
    home: str, name: str, tag: str, links: Mapping[str, Mapping[str, str]], files: Mapping[str, bytes]
) -> None:
    """Make `name` a link to a new folder, `_<name>/<tag>-...`. On a disk without links, remove it.

    `links` gives each subfolder's links, by name, as paths in the store. A name always stands for one
    path. The keys of `files` are paths in those subfolders.

    A large folder that goes out of use is kept as the spare, and the next call only adds what that lacks.
    """
    top, link, own = f"{home}/_{name}", f"{home}/{name}", f"{tag}-{uuid.uuid4().hex[:8]}"
    folder, draft = f"{top}/{own}", f"{top}/{own}.link"
    os.makedirs(top, exist_ok=True)
    try:
        os.symlink(f"_{name}/{own}", draft)
    except OSError as error:
        if error.errno not in NO_LINKS:
            raise
        DISK.remove(link)  # A copy made on another disk would go stale.
        DISK.remove(top)
        return
    with suppress(FileNotFoundError):
        os.rename(f"{top}/{_SPARE}", folder)
    for subfolder, missing in _pruned(folder, links).items():
        os.makedirs(f"{folder}/{subfolder}", exist_ok=True)
        for leaf in missing:
            os.symlink(f"../../../{links[subfolder][leaf]}", f"{folder}/{subfolder}/{leaf}")
    for path, data in files.items():
        with DISK.create(f"{folder}/{path}") as stream:
            stream.write(data)
    if not os.path.islink(link):
        DISK.remove(link)
    os.replace(draft, link)
    others = [other for other in DISK.names(top) if other != own]
    if (
        len(others) == 1
        and os.path.isdir(f"{top}/{others[0]}")
        and sum(map(len, links.values())) >= _WORTH_A_SPARE
    ):
        # Its links must not be left dangling when the files of older versions are deleted.
        _pruned(old := f"{top}/{others.pop()}", links)
        os.rename(old, f"{top}/{_SPARE}")
    for other in others:
        DISK.remove(f"{top}/{other}")


def _pruned(folder: str, links: Mapping[str, Mapping[str, str]]) -> dict[str, set[str]]:
    """Remove all else from a folder, and return the names that each subfolder lacks."""
    for stray in set(DISK.names(folder)).difference(links):
        DISK.remove(f"{folder}/{stray}")
    missing = {}
    for subfolder, wanted in links.items():
        present = set(DISK.names(f"{folder}/{subfolder}"))
        for stray in present.difference(wanted):
            DISK.remove(f"{folder}/{subfolder}/{stray}")
        missing[subfolder] = wanted.keys() - present
    return missing


def tag_of(home: str, name: str) -> str | None:
    """The tag that the link `name` was made with. None if it is no link."""
    link = f"{home}/{name}"
    return os.readlink(link).removeprefix(f"_{name}/").partition("-")[0] if os.path.islink(link) else None
