"""The index of an archive: where each file's bytes lie, and what each folder holds."""

import posixpath

from msgspec import Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import MAX_FOLDER_DEPTH, MAX_PATH_LENGTH

_MOST_LINK_STEPS = 40
# A name implies all the folders above it. These bound the memory that their paths take.
_FOLDER_BYTES, _FOLDER_BYTES_ALLOWED, _FOLDER_BYTES_PER_FILE = 200, 64 << 20, 2 << 10


class Member(Struct, array_like=True, gc=False):
    """A file in an archive. `start` is that of its header, and `stored` counts its bytes in the archive."""

    start: int
    size: int
    stored: int
    # The CRC of a tar's header, or of the name in a zip's. It shows that the right header is at `start`.
    header_crc: int
    # Only a zip has these.
    crc: int = 0
    is_deflated: bool = False


class Index(Struct):
    """Paths are relative to the archive, whose top is the empty path."""

    is_zip: bool
    files: dict[str, Member] = {}
    # The path that each symbolic link stands for.
    links: dict[str, str] = {}
    folders: dict[str, list[str]] = {}
    folder_bytes: int = 0

    def add_file(self, name: str, member: Member) -> None:
        path = member_path(name)
        self._list(path)
        self.links.pop(path, None)
        self.files[path] = member

    def add_folder(self, name: str) -> None:
        path = member_path(name)
        # A folder that is a member is no surprise, and may come long before its files.
        self.folder_bytes -= 0 if path in self.folders else _FOLDER_BYTES + len(path)
        self._open_folder(path)

    def add_link(self, name: str, target: str) -> None:
        path = member_path(name)
        joined = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        if _leads_out(joined.split("/")):
            raise _outside(f"{name!r}, a link to {target[:MAX_PATH_LENGTH]!r},")
        self._list(path)
        self.files.pop(path, None)
        self.links[path] = member_path(joined)

    def _open_folder(self, path: str) -> list[str]:
        missing = []
        while path not in self.folders:
            missing.append(path)
            if not path:
                break
            path = path.rpartition("/")[0]
        for folder in reversed(missing):
            if folder in self.files or folder in self.links:
                raise _both(folder)
            self.folder_bytes += _FOLDER_BYTES + len(folder)
            if self.folder_bytes > _FOLDER_BYTES_ALLOWED + _FOLDER_BYTES_PER_FILE * len(self.files):
                raise DataError(
                    f"its names make {len(self.folders):,} folders or more for {len(self.files):,} files, "
                    "which is past the limit. Unpack it, and give the folder."
                )
            self.folders[folder] = []
            if folder:
                parent, _, name = folder.rpartition("/")
                self.folders[parent].append(name)
        return self.folders[missing[0] if missing else path]

    def _list(self, path: str) -> None:
        """Name a file or a link in its folder, unless an earlier member of that path did."""
        folder, _, name = path.rpartition("/")
        names = self._open_folder(folder)
        if path in self.folders:
            raise _both(path)
        if path not in self.files and path not in self.links:
            names.append(name)

    def resolve(self, path: str) -> str:
        """The path with its links followed. One that goes round a loop stays a link."""
        for _ in range(_MOST_LINK_STEPS):
            if not self.links or path in self.files or path in self.folders:
                break
            link = path
            while link and link not in self.links:
                link = link.rpartition("/")[0]
            if not link:
                break
            path = (self.links[link] + path[len(link) :]).lstrip("/")
        return path


def member_path(name: str) -> str:
    """A member's name without empty steps or `.`."""
    if len(name) > MAX_PATH_LENGTH or name.count("/") > MAX_FOLDER_DEPTH:
        raise DataError(
            f"the path that starts {name[:60]!r} is past the limit of {MAX_PATH_LENGTH:,} characters and "
            f"{MAX_FOLDER_DEPTH} folders. Pack the files again with shorter names."
        )
    steps = name.split("/")
    if _leads_out(steps) and name not in ("", "/"):
        raise _outside(repr(name))
    return "/".join([step for step in steps if step not in ("", ".")])


def _leads_out(steps: list[str]) -> bool:
    is_drive = len(steps[0]) == 2 and steps[0].endswith(":")
    return ".." in steps or not steps[0] or is_drive


def _outside(member: str) -> DataError:
    return DataError(f"its member {member} points outside the archive. Pack the files again without it.")


def _both(path: str) -> DataError:
    return DataError(f"it has {path!r} both as a file and as a folder. Pack the files again.")


def damaged(cause: object) -> DataError:
    return DataError(f"the archive is cut short or damaged ({cause}). Download it or pack it again.")
