"""What a YOLO dataset says of itself: its classes, and where its splits are.

Ultralytics has a YAML file, Darknet `.data` and `.names` files, and other tools only a list of names.
"""

import re
from collections.abc import Sequence
from posixpath import basename, join
from typing import Any, NamedTuple

from msgspec import Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import read_classes
from arrowseg.formats.common.pairing import LABEL_FOLDER, SPLIT_FOLDER
from arrowseg.formats.common.reading import blame, read_json, read_lines, read_yaml
from arrowseg.io.volumes.location import Location
from arrowseg.model.meaning import made_up_name

_USUAL_NAMES = ("data.yaml", "dataset.yaml")
_NAMES_KEY, _COUNT_KEY = (re.compile(rb"\b%s[\"']?\s*:" % key) for key in (b"names", b"nc"))
# Darknet's, Roboflow's for Darknet, and that of LabelImg and Label Studio.
_NAME_LIST = re.compile(r".*\.names|_darknet\.labels|classes\.txt", re.IGNORECASE)
_LABEL_STUDIO = "notes.json"
_MOST_CLASSES = 10**6
_GLANCE = 200


class Config(NamedTuple):
    # None if the source names no classes.
    names: dict[int, str] | None
    # Each split's key, with a folder, a list of photos or a photo. The path may be that of another machine.
    places: list[tuple[str, str]]
    # The files that this was read from.
    files: list[Location]
    # The folder that the YAML file gives for the dataset.
    path: str = ""


class _Category(Struct):
    id: int
    name: str


class _Notes(Struct):
    categories: list[_Category] = []


def is_name_list(path: str) -> bool:
    return bool(_NAME_LIST.fullmatch(basename(path)))


def find_yamls(path: Location) -> list[Location]:
    """The YAML files that name classes, or else those that count them. A usual name wins."""
    files = [path] if path.is_file() else [path / entry.name for entry in path.entries(_GLANCE)]
    files += [] if path.is_file() else [path / name for name in _USUAL_NAMES]
    texts = {
        file: file.read().replace(b"\0", b"")
        for file in files
        if file.suffix.lower() in (".yaml", ".yml") and file.is_file()
    }
    named = [file for file, text in texts.items() if _NAMES_KEY.search(text)]
    named = named or [file for file, text in texts.items() if _COUNT_KEY.search(text)]
    return [path / name for name in _USUAL_NAMES if path / name in named][:1] or named


def read_yaml_config(files: Sequence[Location]) -> Config:
    first, *others = map(_from_yaml, files)
    for other in others:
        if (other.names, other.places) != (first.names, first.places):
            raise DataError(
                f"{files[0]} and {other.files[0]} describe different datasets. Ingest one of these files."
            )
    return first


def _from_yaml(file: Location) -> Config:
    document = read_yaml(file)
    with blame(file):
        if not isinstance(document, dict):
            raise DataError("it has no `names`. Add the list of the classes.")
        if "kpt_shape" in document:
            raise DataError(
                "it describes a pose dataset, whose keypoints have no place here. Give boxes or polygons."
            )
        names = _names(document.get("names"), document.get("nc"))
    base = document["path"].replace("\\", "/") if isinstance(document.get("path"), str) else ""
    if "val" not in document and "validation" in document:
        document["val"] = document.pop("validation")
    places = [
        (key, join(base, path.replace("\\", "/")))
        for key, given in document.items()
        for path in (given if isinstance(given, list) else [given])
        if isinstance(path, str) and not _is_null(path) and _names_a_split(key, path)
    ]
    return Config(names, places, [file], base)


def _names_a_split(key: str, path: str) -> bool:
    """CVAT gives a list under any key. A key such as `eval` or `train_labels` names something else."""
    if path.lower().endswith(".txt"):
        return key != "names" and not is_name_list(path)
    return bool(SPLIT_FOLDER.fullmatch(key.removeprefix("mini"))) and not LABEL_FOLDER.fullmatch(key)


def _is_null(value: object) -> bool:
    return value in (None, "", "~", "null", "Null", "NULL")


def _names(given: Any, count: Any) -> dict[int, str]:
    if _is_null(given):
        return {number: made_up_name(number) for number in range(_whole(count, "`nc`, with no `names`,"))}
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    if not isinstance(given, dict | list) or not all(isinstance(name, str) and name for _, name in pairs):
        raise DataError("its `names` is not a list of names, or a map from numbers to names. Correct it.")
    if isinstance(given, list):
        # A name that is missing from a list would shift those after it.
        if not _is_null(count) and _whole(count, "`nc`") > len(given):
            raise DataError(f"its `nc` is {count}, but `names` lists only {len(given)}. Make them agree.")
        return dict(enumerate(given))
    return {_whole(number, "a key of `names`"): name for number, name in given.items()}


def _whole(text: object, what: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,7})(\.0*)?", str(text))) or int(found[1]) > _MOST_CLASSES:
        raise DataError(f"{what} is {text!r}, and no whole number from 0 to {_MOST_CLASSES:,}. Correct it.")
    return int(found[1])


def read_plain_config(root: Location, paths: Sequence[str], named: Location, *, has_names: bool) -> Config:
    """For a source with no YAML file. `named` is what the user gave, which may be a `.data` file."""
    data = [root / path for path in paths if path.lower().endswith(".data") and path.count("/") < 2]
    data = [named] if named in data else data
    if len(data) > 1:
        raise DataError(f"{root} has both {data[0].name} and {data[1].name}. Ingest one of these files.")
    lines = (line.partition("=") for file in data for line in read_lines(file) if line[0] not in "#;")
    keys = {key.strip(): value.strip().replace("\\", "/") for key, _, value in lines if value.strip()}
    files = [root / path for path in paths if is_name_list(path)]
    lists = [file for file in files if file.name == basename(keys.get("names", ""))] or files
    names = None
    if _LABEL_STUDIO in paths:
        # Its classes.txt has no gaps where the numbers have them.
        files.append(root / _LABEL_STUDIO)
        names = {own.id: own.name for own in read_json(files[-1], _Notes).categories} or None
    if lists and not names and not has_names:
        names = _agreed_names(lists)
    return Config(names, [own for own in keys.items() if _names_a_split(*own)], [*data, *files])


def _agreed_names(files: Sequence[Location]) -> dict[int, str]:
    """LabelImg leaves a list in each folder, and a later one may have more classes."""
    lists = {file: listed_names(file) for file in files}
    longest = max(lists, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        if not names.items() <= lists[longest].items():
            raise DataError(
                f"{longest} and {file} list different classes. "
                "Name the right list with classes= (--classes), or ingest each folder alone."
            )
    return lists[longest]


def listed_names(classes: object) -> dict[int, str]:
    return {label.label_id or 0: label.label for label in read_classes(classes).labels}
