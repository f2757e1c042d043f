"""A YOLO dataset's YAML file, and where its photos and label files lie."""

from typing import Any, NamedTuple

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.reading import blame, read_yaml
from arrowseg.io.volumes.location import Location

# The folder of the samples that are in no split.
NO_SPLIT = "unsplit"
PHOTOS, LABELS = "images", "labels"

_USUAL_NAMES = ("data.yaml", "dataset.yaml")
_ROLES = ("train", "val", "test")


class Config(NamedTuple):
    names: dict[int, str]
    # The lists of photos that it names, each with its split.
    lists: list[tuple[str, Location]]


def find_configs(path: Location) -> list[Location]:
    """The YAML files that name classes, the usual names first."""
    files = [path] if path.is_file() else [path / entry.name for entry in path.entries(limit=200)]
    files = [file for file in files if file.suffix.lower() in (".yaml", ".yml") and file.is_file()]
    named = [file for file in files if b"names" in file.read().replace(b"\0", b"")]
    return sorted(named, key=lambda file: file.name not in _USUAL_NAMES)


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


def _listed(root: Location, document: dict[str, Any]) -> list[tuple[str, Location]]:
    """A list's path is often that of another machine."""
    return [
        (role, file)
        for role, given in document.items()
        for path in (given if isinstance(given, list) else [given])
        if role in _ROLES
        if isinstance(path, str) and path.endswith(".txt")
        if (file := root / path.replace("\\", "/").rpartition("/")[2]).is_file()
    ]
