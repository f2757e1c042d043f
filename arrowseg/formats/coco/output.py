"""Writing COCO JSON without holding it: shards spool entries, and `finish` wraps them in a document."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, ClassVar

import msgspec
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY, describe_category
from arrowseg.formats.coco.naming import name_images
from arrowseg.formats.coco.places import place_entry
from arrowseg.formats.coco.shapes import Entry, outline_boxes
from arrowseg.formats.common.flattening import without_void
from arrowseg.formats.common.interface import (
    ExportJob,
    FinishContext,
    FormatWriter,
    Rows,
    WriteContext,
)
from arrowseg.formats.common.names import source_names
from arrowseg.formats.common.photos import check_openable, is_on_grid, place_photo
from arrowseg.formats.common.spool import Spool
from arrowseg.formats.kept_lists import heads_of, merged_lists
from arrowseg.model.records import Sample


def spool_entries(spool: Spool, section: str, splits: Sequence[str | None], entries: Sequence[Any]) -> None:
    """Add entries to a list of each split's file. Each follows a comma; `write_list` drops the first."""
    piece = b"," + msgspec.json.encode(entries)[1:-1] if entries else b""
    for split in splits:
        spool.add(section, piece, split=split)


def write_list(stream: BinaryIO, blocks: Iterator[bytes]) -> None:
    stream.write(b"[" + next(blocks, b"")[1:])
    stream.writelines(blocks)
    stream.write(b"]")


def write_document(output: FinishContext, name: str, head: Mapping[str, Any], split: str | None) -> None:
    # pycocotools cannot load results against a file that has no `info`.
    head = {"info": {}, "licenses": []} | {
        k: v for k, v in head.items() if k not in ("images", "annotations")
    }
    with output.folder.create(name) as stream:
        stream.write(msgspec.json.encode(head)[:-1])
        for section in ("images", "annotations"):
            stream.write(f',"{section}":'.encode())
            write_list(stream, output.spooled.read(section, split=split))
        stream.write(b"}\n")


class CocoWriter(FormatWriter[None]):
    """What the three formats share: one file for each split, or one for everything."""

    extra_key = KEY
    file_suffixes = (".json",)
    stem: ClassVar[str]

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self.names = name_images(
            job, rows, with_photos="images" in self.holds, with_pngs=self.stem == "panoptic"
        )
        self.category_ids = {label.label: label.label_id for label in job.dataset.labels}

    def holds_for_job(self) -> frozenset[str]:
        """A chip has no other way back to the map. Results list no images, and lie on their truth."""
        return self.holds | {"georeference"} if self.job.has_chips and "images" in self.holds else self.holds

    @abstractmethod
    def annotations(self, sample: Sample, image: Entry, shard: WriteContext) -> list[Entry]:
        """A sample's entries. `image` is its entry in `images`."""

    def write(self, shard: WriteContext) -> None:
        # One file has the lists of all the source's files.
        _, [renumbering] = merged_lists([heads_of(self.job.dataset.extra if self.job.file else None)])
        for sample in map(renumbering.of_sample, shard.samples()):
            splits, image = self.splits(sample), self.names.describe(sample, shard.notices)
            if "georeference" in self.holds_for_job():
                image |= place_entry(sample)
            if self.job.file:
                message = "One file cannot say which split a sample is in. Export to a folder to keep that."
                shard.notices.add(Code.SPLITS_LOST, message, *sample.splits, count=len(sample.splits))
            elif "images" in self.holds:
                folders = ("images" if split is None else f"images/{split}" for split in splits)
                names = [f"{folder}/{image['file_name']}" for folder in folders]
                check_openable(shard, sample, most_bits=16)
                place_photo(shard, sample, *names, is_fit=is_on_grid)
            spool_entries(shard.spool, "images", splits, [image])
            known = without_void(sample, self.job.dataset, shard.notices)
            spool_entries(shard.spool, "annotations", splits, self.annotations(known, image, shard))

    def finish(self, results: Sequence[None], output: FinishContext) -> None:
        for split in output.spooled.splits("images") or [None]:
            self.write_file(output, self.job.file or f"{self.path(split)}.json", split)

    def write_file(self, output: FinishContext, name: str, split: str | None) -> None:
        heads = heads_of(self.job.dataset.extra)
        head = (
            heads[None] | merged_lists([heads])[0] if self.job.file else heads.get(split or "", heads[None])
        )
        panoptic = self.stem == "panoptic"
        stuff = self.job.dataset.stuff()
        labels = [replace(label, is_thing=label.label not in stuff) for label in self.job.dataset.labels]
        names = source_names(labels)
        categories = [describe_category(label, names[label.label], panoptic=panoptic) for label in labels]
        write_document(output, name, head | {"categories": categories}, split)

    def outline_boxes(self, entries: Sequence[Entry], sample: Sample, shard: WriteContext) -> None:
        message = (
            "An evaluation of masks fails on a box with no segmentation, so boxes beside masks got their "
            "rectangle as one. To leave them out, select kind='mask'."
        )
        shard.notices.add(Code.BOXES_AS_POLYGONS, message, sample.video_id, count=outline_boxes(entries))

    def splits(self, sample: Sample) -> Sequence[str | None]:
        return (None,) if self.job.file or not sample.splits else sample.splits

    def path(self, split: str | None) -> str:
        """A split's file, without its suffix."""
        if split and "/" in split:
            raise DataError(f"The split {split!r} cannot be part of a file's name. Export to one .json file.")
        return f"annotations/{self.stem}" if split is None else f"annotations/{self.stem}_{split}"
