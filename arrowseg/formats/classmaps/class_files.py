"""Finding a dataset's own list of classes, for every format of maps."""

import re
from collections.abc import Iterable
from contextlib import suppress

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import ClassList, read_classes
from arrowseg.formats.common.pairing import LABEL_FOLDER
from arrowseg.formats.common.reading import IMAGE_SUFFIXES
from arrowseg.io.volumes.location import Location

_SUFFIX = r"\.(txt|csv|tsv|json|ya?ml|names)"
_WHAT = "names|dict|list|map|mapping|colou?rs"
# Roboflow's, ADE20K's and Datumaro's, and then such as CVAT's labelmap.txt and LabelMe's class_names.txt.
_CLASS_FILE = re.compile(
    rf"(_?classes|objectInfo150|dataset_meta|id2label|(label_)?class[_-]?({_WHAT}|labels)|label[_-]?({_WHAT}))"
    + _SUFFIX,
    re.IGNORECASE,
)
# A file of such a name may as well have a line for each photo.
_PERHAPS = re.compile("(labels|categories)" + _SUFFIX, re.IGNORECASE)
_PERHAPS_BYTES = 2**16
_CHOOSE = "Name the right one with classes= (--classes)"


def is_class_file(name: str) -> bool:
    return bool(_CLASS_FILE.fullmatch(name) or _PERHAPS.fullmatch(name))


def class_file_in(*folders: Location) -> Location | None:
    """The list of the first of these folders that has one."""
    found = (choose_class_file(own / entry.name for entry in own.entries()) for own in folders)
    return next(filter(None, found), None)


def class_file_beside(maps: Location) -> Location | None:
    """The list of the dataset, where the user has named only its folder of maps."""
    is_part = LABEL_FOLDER.fullmatch(maps.name) or maps.name.lower().startswith(("label", "mask"))
    return class_file_in(maps.parent) if is_part else None


def choose_class_file(files: Iterable[Location]) -> Location | None:
    """The list of classes among these files. Several must agree, and the one that says most is taken."""
    files = sorted((file for file in files if is_class_file(file.name) and file.is_file()), key=str)
    lists = {file: read_classes(file) for file in files if _CLASS_FILE.fullmatch(file.name)}
    lists = lists or {file: listed for file in files if (listed := _perhaps_classes(file))}
    best = max(lists, key=lambda file: _detail(lists[file]), default=None)
    named = lists[best].by_value() if best else {}
    for file, listed in lists.items():
        if any(own.label != named.get(value, own).label for value, own in listed.by_value().items()):
            raise DataError(
                f"{best} and {file} list different classes. {_CHOOSE}, or ingest each split alone."
            )
    return best


def _detail(listed: ClassList) -> tuple[int, bool, bool]:
    return len(listed.labels), bool(listed.by_colour()), listed.has_ids


def _perhaps_classes(file: Location) -> ClassList | None:
    if file.size() <= _PERHAPS_BYTES:
        with suppress(DataError):
            listed = read_classes(file)
            names = [label.label.lower() for label in listed.labels]
            if len(set(names)) == len(names) and not any(name.endswith(IMAGE_SUFFIXES) for name in names):
                return listed
    return None
