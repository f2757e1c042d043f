"""Users' text as part of a file's path."""

from urllib.parse import quote

from arrowseg.diagnostics.errors import DataError


def check_relative(name: str, *, what: str = "id") -> str:
    """Return `name` if it stays inside any folder that it is joined to. It may name subfolders."""
    steps = name.replace("\\", "/").split("/")
    if "\0" in name or ".." in steps or not steps[0] or steps[-1] in ("", "."):
        raise DataError(
            f"the {what} {name!r} does not name a file inside its folder. "
            "Rename it so that it is not empty, is not absolute and has no '..' step."
        )
    return name


def frame_name(video_id: str, frame: int) -> str:
    """The id of one frame of a video, in a format that has no videos."""
    return f"{video_id}_{frame:06d}"


def folder_name(name: str) -> str:
    """The name of a dataset or a table as one step of a path."""
    escaped = "".join(quote(sign, safe="") if sign in "/\\" else sign for sign in name)
    return escaped if escaped.strip(".") else escaped.replace(".", "%2E")


def prefixed(dataset: str, name: str) -> str:
    """A name that several datasets have. It may become a file's, so the dataset's adds no folder to it."""
    return "_".join([dataset.replace("/", "_").replace("\\", "_"), name])
