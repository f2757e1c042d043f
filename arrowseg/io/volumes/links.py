"""A folder of symbolic links in a local store, which one rename replaces."""

import os
import uuid
from collections.abc import Mapping

from arrowseg.io.volumes.disk import DISK, NO_LINKS


def replace_linked_folder(
    home: str, name: str, tag: str, links: Mapping[str, str], files: Mapping[str, bytes]
) -> None:
    """Make `name` a link to a new folder, `_<name>/<tag>-...`. On a disk without links, remove it.

    The keys of `links` and `files` are paths in that folder. A link leads to a path in the store.
    """
    folder = f"_{name}/{tag}-{uuid.uuid4().hex[:8]}"
    draft, link = f"{home}/{folder}.link", f"{home}/{name}"
    os.makedirs(f"{home}/{folder}")
    try:
        os.symlink(folder, draft)
    except OSError as error:
        if error.errno not in NO_LINKS:
            raise
        DISK.remove(link)  # A copy made on another disk would go stale.
        DISK.remove(f"{home}/_{name}")
        return
    for subfolder in {os.path.dirname(path) for path in (*links, *files)}:
        os.makedirs(f"{home}/{folder}/{subfolder}", exist_ok=True)
    for path, target in links.items():
        os.symlink("../" * f"{folder}/{path}".count("/") + target, f"{home}/{folder}/{path}")
    for path, data in files.items():
        with DISK.create(f"{home}/{folder}/{path}") as stream:
            stream.write(data)
    if not os.path.islink(link):
        DISK.remove(link)
    os.replace(draft, link)
    for other in DISK.names(f"{home}/_{name}"):
        if f"_{name}/{other}" != folder:
            DISK.remove(f"{home}/_{name}/{other}")


def tag_of(home: str, name: str) -> str | None:
    """The tag that the link `name` was made with. None if it is no link."""
    link = f"{home}/{name}"
    return os.readlink(link).removeprefix(f"_{name}/").partition("-")[0] if os.path.islink(link) else None
