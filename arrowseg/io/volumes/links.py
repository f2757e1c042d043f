"""A folder of symbolic links in a local store, which one rename replaces."""

import os
import uuid
from collections.abc import Mapping

from arrowseg.io.volumes.disk import DISK, NO_LINKS
from arrowseg.io.volumes.location import Location


def replace_linked_folder(
    home: Location, name: str, tag: str, links: Mapping[str, str], files: Mapping[str, bytes]
) -> None:
    """Make `name` a link to a new folder, `_<name>/<tag>-...`. On a disk without links, remove it.

    The keys of `links` and `files` are paths in that folder. A link leads to a path in the store.
    """
    folder = f"_{name}/{tag}-{uuid.uuid4().hex[:8]}"
    draft, link = (home / f"{folder}.link").address, (home / name).address
    os.makedirs((home / folder).address)
    try:
        os.symlink(folder, draft)
    except OSError as error:
        if error.errno not in NO_LINKS:
            raise
        DISK.remove(link)  # A copy made on another disk would go stale.
        DISK.remove((home / f"_{name}").address)
        return
    for subfolder in {os.path.dirname(path) for path in (*links, *files)}:
        os.makedirs((home / f"{folder}/{subfolder}").address, exist_ok=True)
    for path, target in links.items():
        os.symlink("../" * f"{folder}/{path}".count("/") + target, (home / f"{folder}/{path}").address)
    for path, data in files.items():
        with DISK.create((home / f"{folder}/{path}").address) as stream:
            stream.write(data)
    if not os.path.islink(link):
        DISK.remove(link)
    os.replace(draft, link)
    for other in (home / f"_{name}").names():
        if f"_{name}/{other}" != folder:
            DISK.remove((home / f"_{name}/{other}").address)


def tag_of(home: Location, name: str) -> str | None:
    """The tag that the link `name` was made with. None if it is no link."""
    link = (home / name).address
    return os.readlink(link).removeprefix(f"_{name}/").partition("-")[0] if os.path.islink(link) else None
