"""Writing videos as DAVIS lays them out, so that its evaluator takes them as truth or as results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import msgspec
import numpy as np

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.decoding import voc_colour
from arrowseg.formats.common.flattening import flatten
from arrowseg.formats.common.interface import (
    LEFT_OUT,
    ExportJob,
    FinishContext,
    FormatWriter,
    Rows,
    WriteContext,
)
from arrowseg.formats.common.names import check_listable
from arrowseg.formats.common.photos import check_openable, is_on_grid, photo, place_photo
from arrowseg.formats.common.pngs import png_bytes
from arrowseg.formats.common.stills import stills
from arrowseg.formats.coverage import frame_list, own_void
from arrowseg.formats.davis.objects import NO_OBJECT, VOID, number_objects, track_numbers
from arrowseg.model.records import Sample

_MAPS, _PHOTOS, _LISTS, _META = "Annotations/480p", "JPEGImages/480p", "ImageSets/2017", "meta.json"
_PALETTE = b"".join(bytes.fromhex(voc_colour(index)[1:]) for index in range(256))
_DIGITS, _MOST_DIGITS = 5, 6


class DavisWriter(FormatWriter[None]):
    holds = frozenset({"mask", "frames", "splits", "images", "track_id"})
    paints_left_out = True

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self.tracks = track_numbers(job.everything)

    def write(self, shard: WriteContext) -> None:
        for sample, frames in shard.framed_samples():
            id_ = check_listable(sample.video_id, what="id")
            frames = self._mapped_frames(sample, frames, shard.notices)
            shown = sorted({*frames, *(asset.frame for asset in sample.assets)})
            photos = dict(zip(shown, stills(sample, shown), strict=True))
            stems = _stems(photos)
            objects = self._write_maps(shard, sample, {frame: stems[frame] for frame in frames})
            shard.spool.add(_META, b"," + msgspec.json.encode({id_: {"objects": objects}})[1:-1])
            if self.job.images != "none":
                for frame, still in photos.items():
                    _place_photo(shard, still, f"{_PHOTOS}/{id_}/{stems[frame]}.jpg")
            for split in sample.splits:
                if id_.splitlines() != [id_.strip()]:
                    message = "A split cannot list an id that has a line break, or a space at either end."
                    shard.notices.add(Code.SPLITS_LOST, message, id_)
                else:
                    shard.spool.add(_LISTS, f"{id_}\n".encode(), split=check_listable(split, what="split"))

    def finish(self, results: Sequence[None], output: FinishContext) -> None:
        output.write_lists(_LISTS)
        videos = output.spooled.read(_META)
        with output.folder.create(_META) as stream:
            stream.write(b'{"videos":{' + next(videos, b"")[1:])
            stream.writelines(videos)
            stream.write(b"}}\n")

    def _mapped_frames(self, sample: Sample, chosen: Sequence[int], notices: NoticeLog) -> list[int]:
        """The evaluator stops at a frame with no map, so one that a filter has emptied stays."""
        every = range(sample.frame_count)
        frames = {*chosen, *filter(every.__contains__, frame_list(sample.extra).frames)}
        if self.job.dataset.meaning.videos:
            others = set({asset.frame for asset in sample.assets} or every) - frames
            if self.job.unlabelled:
                return sorted(frames | others)
            message = (
                "These videos have frames with no labels, and so no map, at which DAVIS's evaluator stops. "
                "To give them empty maps, pass unlabelled=True (--unlabelled)."
            )
            notices.add(Code.UNLABELLED, message, sample.video_id, count=bool(others))
        return sorted(frames)

    def _write_maps(self, shard: WriteContext, sample: Sample, stems: Mapping[int, str]) -> dict[str, Any]:
        """Returns the video's objects, as YouTube-VOS lists them."""
        id_, dataset, notices = sample.video_id, self.job.dataset, shard.notices
        numbers = number_objects(sample, dataset, self.tracks.get(id_, {}), notices)
        # The objects' numbers go with the rows to their frames.
        sample = msgspec.structs.replace(sample, annotations=sample.annotations.replace(segment_id=numbers))
        own = own_void(sample.extra)
        fill = VOID if (dataset.meaning.has_void if own is None else own) else NO_OBJECT
        labels: dict[int, list[str]] = defaultdict(list)
        appearances: dict[int, list[str]] = defaultdict(list)
        for stem, still in zip(stems.values(), stills(sample, list(stems)), strict=True):
            rows = still.annotations
            runs, values = rows.runs(), [number or NO_OBJECT for number in rows.segment_id]
            pixels = flatten(still, rows, values, notices, fill=fill, dtype=np.uint8, runs=runs)
            shard.folder.write(f"{_MAPS}/{id_}/{stem}.png", png_bytes(pixels, palette=_PALETTE))
            drawn = []
            for label, value, area in zip(rows.label, values, runs.areas.tolist(), strict=True):
                if not area and label != LEFT_OUT:
                    notices.add(Code.EMPTY_SHAPES, "A map cannot hold a mask without pixels.", id_)
                elif value not in (NO_OBJECT, VOID):
                    labels[value].append(label)
                    drawn.append(value)
            message = "Masks of one object in one frame became one."
            notices.add(Code.MERGED_MASKS, message, id_, count=len(drawn) - len(set(drawn)))
            for value in set(drawn):
                appearances[value].append(stem)
        return {
            str(value): {"category": _category(labels[value], id_, notices), "frames": appearances[value]}
            for value in sorted(labels)
        }


def _category(labels: Sequence[str], video_id: str, notices: NoticeLog) -> str:
    usual = max(dict.fromkeys(labels), key=labels.count)
    message = "An object has one category, so these masks took the commonest label of their track."
    notices.add(Code.RENAMED, message, video_id, count=len(labels) - labels.count(usual))
    return usual


def _stems(frames: Mapping[int, Sample]) -> dict[int, str]:
    """The name of each frame's files. Results must have the truth's, which are those of its photos."""
    assets = [photo(still) for still in frames.values()]
    stems = [PurePosixPath(asset.path).stem for asset in assets if asset]
    if len(stems) == len(frames) > 1 and stems == sorted(set(stems)) and _are_read_as(stems, frames):
        return dict(zip(frames, stems, strict=True))
    digits = max(_DIGITS, len(str(max(frames))))
    return {frame: f"{frame:0{digits}d}" for frame in frames}


def _are_read_as(stems: Sequence[str], frames: Iterable[int]) -> bool:
    """A frame's index is the number that names it, or else its place among the names."""
    if any("." in stem for stem in stems):  # The evaluator drops dots.
        return False
    are_numbers = all(stem.isascii() and stem.isdigit() and len(stem) <= _MOST_DIGITS for stem in stems)
    return list(frames) == list(map(int, stems) if are_numbers else range(len(stems)))


def _place_photo(shard: WriteContext, still: Sample, name: str) -> None:
    if (asset := photo(still)) is None:
        message = "These videos have frames with no photo. The evaluator needs photos of the truth."
        shard.notices.add(Code.NO_IMAGE, message, still.video_id)
        return
    check_openable(shard, still, most_bits=16)
    place_photo(shard, still, name, is_fit=is_on_grid)
    if PurePosixPath(asset.path).suffix.lower() not in (".jpg", ".jpeg"):
        message = "DAVIS's loaders look only for .jpg, so other photos got that suffix. They open by content."
        shard.notices.add(Code.RENAMED, message, still.video_id)
