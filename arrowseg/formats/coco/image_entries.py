"""COCO's `images` as samples, with the photos that they name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.documents import CocoFile, Document, Entries
from arrowseg.formats.coco.places import PLACE, with_place
from arrowseg.formats.common.interface import Item, ReadContext, Source
from arrowseg.formats.common.reading import blame
from arrowseg.formats.coverage import with_upright
from arrowseg.formats.image_ids import id_text
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Sample

_decode_entry = msgspec.json.Decoder(dict[str, Any]).decode
SideLength = Annotated[int, Meta(ge=1, lt=2**31)]


class _Image(Struct):
    id: int | str
    width: SideLength | None = None
    height: SideLength | None = None
    file_name: str | None = None


@dataclass(frozen=True)
class Images:
    """Reads image entries. `folders` says where, below `root`, each part's photos may be."""

    root: Location
    parts: Sequence[CocoFile]
    folders: Sequence[Sequence[str]]
    # For each folder, the last steps that several different file names end in.
    ambiguous: Mapping[str, Collection[str]]

    def sample(self, item: Item[Entries], context: ReadContext, more: dict[str, Any] | None = None) -> Sample:
        """The sample without its rows. `more` joins its `extra`."""
        entries = item.payload
        part = self.parts[entries.part]
        if context.like and not part.lists_images:
            return msgspec.structs.replace(context.like, labelled=True)
        with blame(f"{part.file}, image {item.video_id}"):
            values = _only_image(entries)
            image = msgspec.convert(values, _Image, strict=False)
            path, is_turned = self._find(entries), False
            if image.width and image.height:
                width, height = image.width, image.height
            elif path:
                header = image_size(self.root / path)
                (width, height), is_turned = header.upright, header.is_turned
            else:
                raise DataError("it has no width and height, and its file was not found. Add them.")
            check_frame(height, width)
            values.pop("width", None)
            values.pop("height", None)
            place = values.pop(PLACE, None)
            extra = pack_extra(KEY, values | more if more else values)
        if path is None:
            message = "These samples' image files were not found. The option `images` names their folder."
            context.notices.add(Code.NO_IMAGE, message, image.file_name or item.video_id)
        sample = Sample(
            item.video_id,
            width,
            height,
            labelled=part.labelled,
            extra=with_upright(extra, is_turned=True) if is_turned else extra,
            splits=entries.splits,
            assets=(Asset(path),) if path else (),
        )
        if place is None:
            return sample
        with blame(f"{part.file}, image {item.video_id}, {PLACE}"):
            return with_place(sample, place)

    def photo(self, entries: Entries) -> Location | None:
        return self.root / path if (path := self._find(entries)) else None

    def same_photo(self, first: Entries, second: Entries) -> bool:
        one, other = self._find(first), self._find(second)
        if one is None or other is None or one == other:
            return True
        with blame(self.root):
            files = [file for path in (one, other) if (file := self.root / path).is_file()]
            return len(files) < 2 or files[0].read() == files[1].read()

    def _find(self, entries: Entries) -> str | None:
        if entries.photo is None:
            entries.photo = self._search(entries) or ""
        return entries.photo or None

    def _search(self, entries: Entries) -> str | None:
        for name, is_whole in _spellings(entries.file_name or "", self.root):
            for folder in self.folders[entries.part] if stays_inside(name) else ():
                if is_whole or name not in self.ambiguous[folder]:
                    file = (self.root / folder if folder else self.root) / name
                    if file.exists() and not file.is_folder():
                        return file.relative_to(self.root)
        return None


def _spellings(file_name: str, root: Location) -> Iterator[tuple[str, bool]]:
    """The paths that a name may stand for, and whether each is the whole name."""
    yield file_name, True
    if "/" in file_name or "\\" in file_name:
        # An archive stands for its lone folder, and the names may start with that folder.
        others = dict.fromkeys((file_name.replace("\\", "/"), file_name.removeprefix(f"{root.name}/")))
        yield from ((name, True) for name in others if name != file_name)
        # Labelling tools often write the path that the photo had on their own machine.
        yield _last_step(file_name), False


def _last_step(file_name: str) -> str:
    return file_name.replace("\\", "/").rpartition("/")[2]


def locate_images(source: Source, documents: Sequence[Document], root: Location | None) -> Images:
    parts = [document.part for document in documents]
    if root is None:
        root = source.path if source.path.is_folder() else source.path.parent
        root = root.parent if root.name == "annotations" else root
    folders = []
    for part in parts:
        names = [f"images/{part.split}", part.split] if part.split else []
        if part.file.parent != root and part.file.is_within(root):
            beside = part.file.parent.relative_to(root)
            names += [beside, f"{beside}/images"]
        found = (name for name in (*names, "images", "data") if stays_inside(name))
        folders.append([*dict.fromkeys(name for name in found if (root / name).is_folder()), ""])
    return Images(root, parts, folders, _ambiguous(documents, folders))


def _ambiguous(documents: Sequence[Document], folders: Sequence[Sequence[str]]) -> dict[str, set[str]]:
    file_names: dict[str, set[str]] = defaultdict(set)
    for document, own in zip(documents, folders, strict=True):
        for folder in own:
            file_names[folder].update(
                filter(None, (entries.file_name for entries in document.images.values()))
            )
    counts = {folder: Counter(map(_last_step, names)) for folder, names in file_names.items()}
    return {folder: {name for name, count in found.items() if count > 1} for folder, found in counts.items()}


def stays_inside(name: object) -> bool:
    try:
        return type(name) is str and bool(check_relative(name))
    except DataError:
        return False


def _only_image(entries: Entries) -> dict[str, Any]:
    if not entries.images:
        raise DataError("annotations have this image_id, or none, but no image has it. Add the image.")
    values, *repeats = map(_decode_entry, entries.images)
    if repeats.count(values) < len(repeats):
        raise DataError("different images have this id. Give each its own.")
    if not id_text(values.get("id")):
        raise DataError("its id is missing, or is not a whole number or a name. Give it one.")
    return values
