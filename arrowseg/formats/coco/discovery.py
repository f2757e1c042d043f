"""Which JSON files of a source are COCO files, of which kind, and for which split."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from msgspec import Raw

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, StoreError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import Source
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown, read_json
from arrowseg.io.volumes.location import Location

INSTANCES, PANOPTIC, RESULTS = "coco", "coco-panoptic", "coco-results"

# A file's kind is told from this much of each end, so that its size does not matter.
_WINDOW = 1 << 20
# Detection gives up on a folder of one JSON file per image after this many.
_MOST_FILES = 200

_DOCUMENT_KEY = re.compile(rb'"(?:images|annotations|image_id)"\s*:')
_RESULT_KEY = re.compile(rb'"(?:image_id|segmentation|bbox)"\s*:')
_RESULTS_WORD = re.compile(r"result|predict|detection", re.IGNORECASE)
_SPLIT_WORD = re.compile(r"train|val|test", re.IGNORECASE)
_NAMED_SPLIT = re.compile(r"(?:instances|panoptic|results|stuff|person_keypoints|image_info)_(.+)", re.DOTALL)
_NO_SPLIT = ("instances", "panoptic", "results")
# What COCO's own download holds beside the instances of the same images.
_COMPANIONS = ("stuff_", "person_keypoints_", "image_info_")

_HINTS = {
    INSTANCES: "Other COCO annotation files were left out. Ingest each by its own path.",
    PANOPTIC: "COCO panoptic files were left out. Ingest them with the format 'coco-panoptic'.",
    RESULTS: "COCO results files were left out. Ingest each by its own path, with `like` naming the truth.",
}


def holds(path: Location, kind: str) -> bool:
    """A folder that holds several kinds is taken for its ground truth."""
    try:
        kinds = {
            _kind(file, alone=file == path) for file in islice(filter(_is_json, _files(path)), _MOST_FILES)
        }
    except DataError:
        return False
    return kind == next((found for found in (INSTANCES, PANOPTIC, RESULTS) if found in kinds), None)


def find_files(source: Source, kind: str) -> list[tuple[Location, str | None]]:
    """The files to read, each with its split. All others are counted."""
    if not source.path.is_folder():
        if (found := _kind(source.path)) not in (kind, None) and kind != PANOPTIC:
            raise UsageError(f"{source.path} is in the format {found!r}, not {kind!r}. Ingest it as that.")
        return [(source.path, _split(source.path, source.path.parent, alone=True))]
    kinds = {file: _kind(file) if _is_json(file) else None for file in _files(source.path)}
    if source.like and kind != RESULTS and RESULTS in kinds.values():
        raise UsageError(
            f"{source.path} holds both ground truth and results. Give the path of the JSON file to ingest."
        )
    files = [file for file, found in kinds.items() if found == kind]
    if any(file.name.startswith("instances") for file in files):
        files = [file for file in files if not file.name.startswith(_COMPANIONS)]
    if not files:
        raise DataError(f"{source.path} has no JSON file in the format {kind!r}. Give the file's own path.")
    for file, found in kinds.items():
        if found and file not in files:
            source.notices.add(Code.OTHER_COCO_FILE, _HINTS[found], file.relative_to(source.path))
        elif not found and file.suffix.lower() not in IMAGE_SUFFIXES:
            note_unknown(source.notices, file.relative_to(source.path))
    _note_unsearched(source, kinds)
    return [(file, _split(file, source.path, alone=len(files) == 1)) for file in files]


def _note_unsearched(source: Source, searched: Collection[Location]) -> None:
    """A COCO file in a folder of another name may be a split or a backup, so it is named and not read."""
    for name in source.path.walk():
        if name.lower().endswith(".json") and (file := source.path / name) not in searched:
            if found := _kind(file):
                source.notices.add(Code.OTHER_COCO_FILE, _HINTS[found], name)
            else:
                note_unknown(source.notices, name)


def dataset_name(source: Source) -> str:
    return source.path.name if source.path.is_folder() else source.path.stem


def _files(path: Location) -> Iterator[Location]:
    if not path.is_folder():
        yield path
    for name, is_folder in path.entries():
        if not is_folder:
            yield path / name
        elif name == "annotations" or _SPLIT_WORD.match(name):
            inner = (entry.name for entry in (path / name).entries() if not entry.is_folder)
            yield from (path / name / file for file in inner if not file.lower().endswith(IMAGE_SUFFIXES))


def _is_json(file: Location) -> bool:
    return file.suffix.lower() == ".json"


def _kind(file: Location, *, alone: bool = False) -> str | None:
    ends = _ends(file)
    objects = b'"category_id"' in ends
    if ends.startswith(b"["):
        if ends.split() in ([b"[]"], [b"[", b"]"]):
            return RESULTS if alone or _RESULTS_WORD.search(file.name) else None
        return RESULTS if objects and _RESULT_KEY.search(ends) else None
    if not ends.startswith(b"{"):
        # A file that is named like COCO's own is broken, not a stranger, and reading it will say how.
        return {"instances": INSTANCES, "panoptic": PANOPTIC}.get(file.stem.partition("_")[0])
    if not _DOCUMENT_KEY.search(ends) or file.name.startswith("captions_"):
        return None
    if b'"caption"' in ends and not objects:
        return None
    panoptic = b'"segments_info"' in ends or (not objects and file.name.startswith("panoptic"))
    return PANOPTIC if panoptic else INSTANCES


def _ends(file: Location) -> bytes:
    if not file.is_file():
        return b""
    try:
        with file.open() as stream:
            ends = stream.read(_WINDOW)
            stream.seek(max(len(ends), file.size() - _WINDOW))
            ends += stream.read()
    except DataError as error:
        raise DataError(f"{file}: {error}") from error
    except StoreError:
        raise
    except OSError:
        return b""
    # UTF-16 is recognised too, so that the reader gets to say what is wrong with it.
    return ends.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def _split(file: Location, folder: Location, *, alone: bool) -> str | None:
    if named := _NAMED_SPLIT.fullmatch(file.stem):
        return named[1]
    if file.parent not in (folder, folder / "annotations"):
        return file.parent.name
    if file.stem in _NO_SPLIT or (alone and not _SPLIT_WORD.match(file.stem)):
        return None
    return file.stem


def why_not_coco(path: Location) -> str | None:
    """What is amiss with a JSON file that was named as the source."""
    try:
        for file in islice(filter(_is_json, _files(path)), _MOST_FILES):
            _ends(file)
    except DataError as error:
        return str(error)
    if not path.is_file() or not _is_json(path):
        return None
    if b'"caption"' in _ends(path):
        return "It holds COCO captions, which have no shapes. Give the file of instances."
    try:
        document = read_json(path, Raw, notices=NoticeLog())
    except DataError as error:
        return str(error)
    if bytes(document).startswith(b"["):
        return "It is a JSON list, but as COCO results its entries would have image_id and category_id."
    return "It is JSON, but a COCO file would have the keys 'images' and 'annotations'."
