"""COCO's `images` as samples, with the photos that they name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.documents import CocoFile, Entries, id_text
from arrowseg.formats.common.interface import Item, ReadContext, Source
from arrowseg.formats.common.reading import blame
from arrowseg.io.images import image_size
from arrowseg.io.location import Location
from arrowseg.model.extras import pack_extra
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Sample

_Side = Annotated[int, Meta(ge=1, lt=2**31)]


class _Image(Struct):
    id: int | str
    width: _Side | None = None
    height: _Side | None = None
    file_name: str | None = None


@dataclass(frozen=True)
class Images:
    """Reads image entries. `folders` says where, below `root`, each part's photos may be."""

    root: Location
    parts: Sequence[CocoFile]
    folders: Sequence[Sequence[str]]

    def sample(self, item: Item[Entries], context: ReadContext, more: dict[str, Any] | None = None) -> Sample:
        """The sample without its rows. `more` joins its `extra`."""
        entries = item.payload
        part = self.parts[entries.part]
        with blame(f"{part.file}, image {item.video_id}"):
            values = _only_image(entries)
            image = msgspec.convert(values, _Image, strict=False)
            path = self._find(image.file_name or "", self.folders[entries.part])
            if image.width and image.height:
                width, height = image.width, image.height
            elif path:
                width, height = image_size(self.root / path).stored
            else:
                raise DataError("it has no width and height, and its file was not found. Add them.")
            check_frame(height, width)
            kept = {key: value for key, value in values.items() if key not in ("width", "height")}
            extra = pack_extra(KEY, kept | (more or {}))
        if path is None:
            message = "These samples' image files were not found. The option `images` names their folder."
            context.notices.add(Code.NO_IMAGE, message, image.file_name or item.video_id)
        return Sample(
            item.video_id,
            width,
            height,
            labelled=part.labelled,
            extra=extra,
            splits=entries.splits,
            assets=(Asset(path),) if path else (),
        )

    def _find(self, file_name: str, folders: Sequence[str]) -> str | None:
        # Labelling tools often write the path that the photo had on their own machine.
        slashed = file_name.replace("\\", "/")
        for name in filter(stays_inside, dict.fromkeys((file_name, slashed, slashed.rpartition("/")[2]))):
            for folder in folders:
                file = self.root / folder / name
                if file.is_file() or (file.exists() and not file.is_folder()):
                    return file.relative_to(self.root)
        return None


def locate_images(source: Source, parts: Sequence[CocoFile], root: Location | None) -> Images:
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
    return Images(root, parts, folders)


def stays_inside(name: object) -> bool:
    try:
        return type(name) is str and bool(check_relative(name))
    except DataError:
        return False


def _only_image(entries: Entries) -> dict[str, Any]:
    if not entries.images:
        raise DataError("annotations have this image_id, or none, but no image has it. Add the image.")
    values, *repeats = (msgspec.json.decode(raw, type=dict[str, Any]) for raw in entries.images)
    if any(repeat != values for repeat in repeats):
        raise DataError("different images have this id. Give each its own.")
    if not id_text(values.get("id")):
        raise DataError("its id is missing, or is not a whole number or a name. Give it one.")
    return values
