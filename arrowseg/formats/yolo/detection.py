"""Telling a YOLO dataset from others, and finding the folder that its YAML file means."""

from collections.abc import Mapping
from contextlib import suppress
from posixpath import splitext

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.pairing import PHOTO_FOLDER, SPLIT_FOLDER, is_photo
from arrowseg.formats.yolo.config import Config, find_yamls, read_yaml_config
from arrowseg.formats.yolo.layout import LABELS, PHOTOS, is_label_file
from arrowseg.io.volumes.location import Location

_GLANCE, _FILES_OPENED, _FOLDERS_OPENED = 200, 20, 20


def detect(path: Location) -> bool:
    """A YAML file beside the usual folders, or label files among photos, which could pass for class maps."""
    try:
        yamls = find_yamls(path)
    except DataError:
        return False
    if path.is_file():
        return bool(yamls) or (path.suffix.lower() == ".data" and _has_label_files(path.parent))
    names = [name for name, _ in path.entries(_GLANCE)]
    if yamls:
        # The export of an empty selection has nothing but its YAML file.
        return (
            _has_folders(path)
            or names == ["data.yaml"]
            or _has_label_files(path)
            or _leads_to_labels(path, yamls)
        )
    is_converted = any(splitext(name)[1].lower() == ".json" for name in names)
    return not is_converted and any(map(is_photo, names)) and _has_label_files(path, depth=0)


def detect_with(path: Location, options: Mapping[str, object]) -> bool:
    """Other label files count only if no other format does, since VOC's folders often have them too."""
    return _has_label_files(path)


def dataset_folder(folder: Location, config: Config) -> Location:
    """That of the YAML file, unless only the one that its paths lead to has the usual folders."""
    if config.path.startswith("/"):
        named = Location(folder.volume, config.path.rstrip("/")) if folder.address.startswith("/") else folder
    else:
        named = folder
        for step in config.path.split("/"):
            named = named.parent if step == ".." else named / step
    goes_up = any(place.startswith("../") for _, place in config.places)
    is_below = named.is_within(folder) and not any((folder / name).is_folder() for name in (LABELS, PHOTOS))
    choices = [named] * is_below + [folder, named] + [folder.parent] * goes_up
    return next(filter(_has_folders, choices), folder)


def _leads_to_labels(folder: Location, yamls: list[Location]) -> bool:
    with suppress(DataError):
        config = read_yaml_config(yamls[:1])
        named = [folder / place for _, place in config.places if ".." not in place and place[0] != "/"]
        return _has_folders(dataset_folder(folder, config)) or any(
            place.is_folder() and (_has_label_files(place) or _has_label_files(place.parent))
            for place in named
        )
    return False


def _has_folders(root: Location) -> bool:
    """Photos whose labels are in `masks/` are class maps, also with a YAML file."""
    folders = [root, *(root / name for name, is_folder in root.entries(_FOLDERS_OPENED) if is_folder)]

    def has(name: str) -> bool:
        return any((folder / name).is_folder() for folder in folders)

    return has(LABELS) or (has(PHOTOS) and not has("masks"))


def _has_label_files(folder: Location, depth: int = 3) -> bool:
    entries = folder.entries(_GLANCE)
    texts = [folder / name for name, is_folder in entries if not is_folder and name.lower().endswith(".txt")]
    below = [
        folder / name
        for name, is_folder in (entries if depth else ())
        if is_folder
        if name.lower().startswith((LABELS, "obj", "data"))
        or SPLIT_FOLDER.fullmatch(name)
        or PHOTO_FOLDER.fullmatch(name)
        or folder.name.lower() == LABELS
    ]
    below += [folder / LABELS] if depth and len(entries) == _GLANCE else []
    return any(map(is_label_file, texts[:_FILES_OPENED])) or any(
        _has_label_files(own, depth - 1) for own in below[-_FOLDERS_OPENED:]
    )
