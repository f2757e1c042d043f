"""A YOLO dataset's YAML file, and where its photos and label files lie."""

from posixpath import splitext
from typing import Any, NamedTuple

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.reading import blame, read_lines, read_yaml
from arrowseg.io.volumes.location import Location

# The folder of the samples that are in no split.
NO_SPLIT = "unsplit"
PHOTOS, LABELS = "images", "labels"

_USUAL_NAMES = ("data.yaml", "dataset.yaml")
_ROLES = ("train", "val", "test")


class Key(NamedTuple):
    """What a photo and its label file have in common."""

    split: str
    name: str


class Config(NamedTuple):
    names: dict[int, str]
    # The splits of each photo's stem, where the YAML file names lists of photos and not folders.
    listed: dict[str, list[str]]


def find_configs(path: Location) -> list[Location]:
    """The YAML files that name classes, the usual names first."""
    files = [path] if path.is_file() else [path / entry.name for entry in path.entries(limit=200)]
    files = [file for file in files if file.suffix.lower() in (".yaml", ".yml") and file.is_file()]
    named = [file for file in files if b"names" in file.read().replace(b"\0", b"")]
    return sorted(named, key=lambda file: file.name not in _USUAL_NAMES)


def key_of(path: str, folder: str) -> Key | None:
    """The key of a file in `<folder>/<split>/` or `<split>/<folder>/`. None if it is in neither."""
    steps = splitext(path)[0].split("/")
    if folder not in steps[:2] or steps.index(folder) == len(steps) - 1:
        return None
    steps.remove(folder)
    return Key(steps[0], "/".join(steps[1:])) if len(steps) > 1 else Key("", steps[0])


def read_config(file: Location) -> Config:
    document = read_yaml(file)
    with blame(file):
        if not isinstance(document, dict):
            raise DataError("it has no `names`. Add the list of the classes.")
        if "kpt_shape" in document:
            raise DataError(
                "it describes a pose dataset, whose keypoints have no place here. Give boxes or polygons."
            )
        names = _names(document.get("names"))
    return Config(names, _listed(file.parent, document))


def _names(given: Any) -> dict[int, str]:
    pairs = (
        given.items() if isinstance(given, dict) else enumerate(given) if isinstance(given, list) else None
    )
    if pairs is not None:
        names = {str(number): name for number, name in pairs}
        if all(number.isdecimal() and isinstance(name, str) and name for number, name in names.items()):
            return {int(number): name for number, name in names.items()}
    raise DataError("its `names` is not a list of names, or a map from numbers to names. Correct it.")


def _listed(root: Location, document: dict[str, Any]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for role in _ROLES:
        given = document.get(role)
        for path in given if isinstance(given, list) else [given]:
            if (
                isinstance(path, str)
                and path.endswith(".txt")
                and (file := root / _last_step(path)).is_file()
            ):
                for line in read_lines(file):
                    splits.setdefault(splitext(_last_step(line))[0], []).append(role)
    return splits


def _last_step(path: str) -> str:
    """A list's paths are often those of another machine."""
    return path.replace("\\", "/").rpartition("/")[2]
