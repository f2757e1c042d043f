"""Cutting COCO files into samples. Entries stay unparsed until a shard reads them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.image_ids import samples_by_image_id, values
from arrowseg.formats.coco.shares import keys_in_shares
from arrowseg.formats.common.interface import Item, Rows
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.image_ids import id_text
from arrowseg.formats.kept_lists import BY_SPLIT
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra

# A byte of annotations is about as much work as this many pixels of a label map.
_PIXELS_TO_A_BYTE = 20


class CocoFile(Struct, frozen=True):
    """One file of a source."""

    file: Location
    split: str | None
    labelled: bool = True
    lists_images: bool = False


class ReadObjects(Struct, frozen=True, gc=False):
    """Where an image's rows lie among those that were read with them, and what they gave to report."""

    rows: Annotations
    span: tuple[int, int]
    notices: NoticeLog | None


class Entries(Struct, gc=False):
    """One image's entries in one file: the payload of an item. `part` indexes the source's files."""

    part: int
    images: list[Raw]
    annotations: list[Raw]
    splits: tuple[str, ...]
    # Which keys of the file's annotations hold shares of the image, and not pixels.
    in_shares: tuple[str, ...]
    file_name: str | None = None
    # The image's height and width, if planning found them.
    size: tuple[int, int] | None = None
    read: ReadObjects | None = None
    # Its path once that has been looked for, which is empty if there is no such file.
    photo: str | None = None


# Whether two files' entries for an image lead to the same picture.
SamePhoto = Callable[[Entries, Entries], bool]


class Document(Struct, frozen=True):
    part: CocoFile
    # The entries of each image, by its `video_id`.
    images: dict[str, Entries]
    categories: list[dict[str, Any]]
    # The document's other keys.
    head: dict[str, Any]


class _Image(Struct, gc=False):
    id: Any = None
    file_name: Any = None
    arrowseg_id: Any = None
    height: Any = None
    width: Any = None


class _Annotation(Struct, gc=False):
    image_id: Any = None
    id: Any = None


def read_document(
    number: int, file: Location, split: str | None, notices: NoticeLog, *, needs_images: bool
) -> Document:
    document = read_json(file, dict[str, Raw], notices=notices)
    part = CocoFile(file, split, labelled="annotations" in document, lists_images="images" in document)
    message = "These files have no 'annotations', so their images are not labelled."
    notices.add(Code.NO_ANNOTATIONS, message, file, count=not part.labelled)
    if needs_images and not part.lists_images:
        raise DataError(
            f"{file}: it has no 'images'. Add the list, with each image's id and size. "
            "If these are a model's predictions, ingest the truth first, and name it with `like`."
        )
    images, annotations, categories = (
        document.pop(key, b"[]") for key in ("images", "annotations", "categories")
    )
    grouped = group(number, part, images, annotations, notices)
    with blame(f"{file}, categories"):
        listed = msgspec.json.decode(categories, type=list[dict[str, Any]])
    with blame(file):
        return Document(
            part, grouped, listed, {key: msgspec.json.decode(value) for key, value in document.items()}
        )


def dataset_extra(documents: Sequence[Document]) -> str | None:
    first = documents[0]
    others = {other.part.split or "": other.head for other in documents if other.head != first.head}
    with blame(first.part.file):
        return pack_extra(KEY, first.head | ({BY_SPLIT: others} if others else {}))


def items_of(documents: Sequence[Document], same_photo: SamePhoto, notices: NoticeLog) -> list[Item[Entries]]:
    grouped = [document.images for document in documents]
    if clash := find_clash(grouped, same_photo):
        message = "The files use one image id for different things, so each video_id starts with its split."
        notices.add(Code.PREFIXED_IDS, message, clash)
        grouped = [
            {f"{part.split or part.file.stem}_{key}": entries for key, entries in by_id.items()}
            for part, by_id in zip((document.part for document in documents), grouped, strict=True)
        ]
        if clash := find_clash(grouped, same_photo):
            raise DataError(
                f"{documents[0].part.file.parent} has two files for one split that both have the image "
                f"{clash!r}. Ingest each file by its own path."
            )
    return merge(grouped)


def group(
    number: int, part: CocoFile, images: Raw | bytes, annotations: Raw | list[Raw], notices: NoticeLog
) -> dict[str, Entries]:
    """A file's entries by image. An entry with no usable id is named by its place, and fails alone."""
    splits = () if part.split is None else (part.split,)
    image_heads, image_raws = _section(part, "images", images, _Image)
    heads, raws = _section(part, "annotations", annotations, _Annotation)
    with blame(part.file):
        in_shares = keys_in_shares(raws)
    by_id: dict[str, Entries] = defaultdict(lambda: Entries(number, [], [], splits, in_shares))
    own_names = {}
    for position, (image, raw) in enumerate(zip(image_heads, image_raws, strict=True)):
        key = id_text(image.id) or f"images[{position}]"
        entries, height, width = by_id[key], image.height, image.width
        entries.images.append(raw)
        entries.file_name = image.file_name if type(image.file_name) is str else None
        if type(height) is type(width) is int and 0 < height < 2**30 and 0 < width < 2**30:
            entries.size = (height, width)
        if type(image.arrowseg_id) is str:
            own_names[key] = image.arrowseg_id
    for position, (annotation, raw) in enumerate(zip(heads, raws, strict=True)):
        image_id = str(own) if type(own := annotation.image_id) is int else id_text(own)
        by_id[image_id or f"annotations[{position}]"].annotations.append(raw)
    ids = Counter([annotation.id for annotation in heads if type(annotation.id) is int])
    if part.lists_images and (repeats := ids.total() - len(ids)):
        message = "Annotation ids repeat. Every object is kept, and export gives the repeats new ids."
        notices.add(
            Code.REPEATED_IDS, message, f"{part.file.name}: {ids.most_common(1)[0][0]}", count=repeats
        )
    # A tool that copied an image has copied its name too.
    claims = Counter([*by_id, *own_names.values()])
    own_names = {key: name for key, name in own_names.items() if claims[name] == 1}
    return {own_names.get(key, key): entries for key, entries in by_id.items()}


def _section(part: CocoFile, name: str, data: Any, head: Any) -> tuple[list[Any], list[Raw]]:
    """The head and the text of each entry of a list, which may have been cut into them already."""
    with blame(f"{part.file}, {name}"):
        if type(data) is not list:
            return msgspec.json.decode(data, type=list[head]), msgspec.json.decode(data, type=list[Raw])
        return list(map(msgspec.json.Decoder(head).decode, data)), data


def find_clash(grouped: Iterable[dict[str, Entries]], same_photo: SamePhoto = lambda *_: True) -> str | None:
    """An id that two files use differently. The same entries and photo are one sample in two splits."""
    seen: dict[str, Entries] = {}
    for by_id in grouped:
        for key, entries in by_id.items():
            first = seen.setdefault(key, entries)
            if first is not entries and not (
                _values(first) == _values(entries) and same_photo(first, entries)
            ):
                return key
    return None


def merge(grouped: Iterable[dict[str, Entries]]) -> list[Item[Entries]]:
    merged: dict[str, Entries] = {}
    for by_id in grouped:
        for key, entries in by_id.items():
            first = merged.setdefault(key, entries)
            if first is not entries:
                first.splits += tuple(split for split in entries.splits if split not in first.splits)
    return [Item(key, entries) for key, entries in merged.items()]


def _values(entries: Entries) -> list[Any]:
    raws = [*entries.images, *entries.annotations]
    try:
        return [msgspec.json.decode(raw) for raw in raws]
    except ValueError:
        return raws


def on_samples(by_id: dict[str, Entries], like_rows: Rows) -> dict[str, Entries]:
    """Entries with the ids and sizes of another dataset's samples. Two ids for one sample are joined."""
    video_ids, joined = samples_by_image_id(like_rows), dict[str, Entries]()
    for key, entries in by_id.items():
        first = joined.setdefault(video_ids.get(key, key), entries)
        if first is not entries:
            first.annotations += entries.annotations
    for video_id, height, width in values(like_rows, "samples", "video_id", "height", "width"):
        if video_id in joined:
            joined[video_id].size = (height, width)
    return joined


def with_work(items: Iterable[Item[Entries]]) -> list[Item[Entries]]:
    """Items of objects, whose work follows their bytes and not their images' sizes."""
    return [
        Item(item.video_id, item.payload, _PIXELS_TO_A_BYTE * sum(map(len, item.payload.annotations)))
        for item in items
    ]
