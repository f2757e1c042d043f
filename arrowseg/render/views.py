"""What each tile of a sheet shows: a frame or one object, with the image to draw on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from arrowseg.diagnostics.errors import DataError, UsageError, check_type, unknown_name
from arrowseg.diagnostics.reports import counted
from arrowseg.io.images.files import band_rank
from arrowseg.model.annotations import Annotation, Box
from arrowseg.model.records import Asset, Dataset, Sample
from arrowseg.read.frame_rows import framed_records, on_frame
from arrowseg.read.order import Order, order_frames, row_batches
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot


@dataclass(frozen=True)
class View:
    """`window` is the part of the frame that is shown."""

    dataset: Dataset
    sample: Sample
    frame: int
    rows: Sequence[Annotation]
    window: tuple[int, int, int, int]
    is_crop: bool
    # Whether it shows another dataset, beside the view before it.
    is_compared: bool = False

    @property
    def key(self) -> tuple[str, str, int]:
        return self.dataset.name, self.sample.video_id, self.frame

    def image(self, band: str | None, frame: int | None) -> Asset | None:
        wanted = self.frame if frame is None else frame + self.sample.frame_count * (frame < 0)
        found = [a for a in self.sample.assets if a.frame == wanted and band in (None, a.band)]
        return min(found, key=lambda asset: band_rank(asset.band), default=None)


def choose_views(
    snapshot: Snapshot, selections: Sequence[PartSelection], order: Order | None, *, crops: bool, limit: int
) -> list[View]:
    """The first views in the order. With none, those of each dataset, sharing the limit between them."""
    if not isinstance(limit, int) or limit < 1:
        raise UsageError(f"limit is {limit!r}. Give a whole number from 1.")
    if order is not None:
        return (_first_crops if crops else _first_frames)(snapshot, selections, order, limit)
    names = list(dict.fromkeys(selected.dataset for selected in selections))
    streams = [
        _views(
            snapshot.dataset(name), [selected for selected in selections if selected.dataset == name], crops
        )
        for name in names
    ]
    views = islice(filter(None, chain.from_iterable(zip_longest(*streams))), limit)
    return sorted(views, key=lambda view: names.index(view.dataset.name))


def _first_crops(
    snapshot: Snapshot, selections: Sequence[PartSelection], order: Order, limit: int
) -> list[View]:
    batches = row_batches(selections, ["annotation_id", "video_id", "x0"], order)
    rows = list(islice((row for batch in batches for row in batch.drop_null().to_pylist()), limit))
    places = {row["annotation_id"]: place for place, row in enumerate(rows)}
    views = views_of(snapshot, selections, [row["video_id"] for row in rows], crops=True)
    wanted = [view for view in views if view.rows[0].annotation_id in places]
    return sorted(wanted, key=lambda view: places[view.rows[0].annotation_id])


def _first_frames(
    snapshot: Snapshot, selections: Sequence[PartSelection], order: Order, limit: int
) -> list[View]:
    _, numbers, samples, frames = (column[:limit].tolist() for column in order_frames(selections, order))
    ids = {number: selections[number].columns("samples", ["video_id"])[0] for number in set(numbers)}
    places = {
        (selections[number].dataset, ids[number][sample].as_py(), frame): place
        for place, (number, sample, frame) in enumerate(zip(numbers, samples, frames, strict=True))
    }
    views = views_of(snapshot, selections, [video_id for _, video_id, _ in places], crops=False)
    return sorted((view for view in views if view.key in places), key=lambda view: places[view.key])


def views_of(
    snapshot: Snapshot, selections: Sequence[PartSelection], video_ids: Sequence[str], *, crops: bool
) -> Iterator[View]:
    for selected in selections:
        ids = selected.columns("samples", ["video_id"])[0]
        wanted = pc.is_in(ids, pa.array(video_ids, pa.string())).to_numpy()
        if wanted.any():
            narrowed = selected.narrowed(wanted, selected.owners("annotations"))
            yield from _views(snapshot.dataset(selected.dataset), [narrowed], crops)


def beside(
    views: Sequence[View], snapshot: Snapshot, others: Sequence[PartSelection], name: str
) -> list[View]:
    """Each view, followed by the same picture with the rows of the dataset `name`."""
    found = list(views_of(snapshot, others, [view.sample.video_id for view in views], crops=False))
    samples = {view.sample.video_id: view.sample for view in found}
    rows = {view.key[1:]: view.rows for view in found}
    labels, pairs = snapshot.dataset(name).labels, []
    for view in views:
        ours, theirs = view.sample, samples.get(view.sample.video_id)
        if theirs and (theirs.width, theirs.height) != (ours.width, ours.height):
            raise DataError(
                f"The sample {ours.video_id!r} has another size in {name!r}, so they cannot be compared."
            )
        dataset = structs.replace(view.dataset, name=name, labels=labels)
        sample = structs.replace(ours, labelled=bool(theirs and theirs.labelled))
        own = [row for row in rows.get(view.key[1:], ()) if not view.is_crop or _meets(row.box, view.window)]
        pairs += [view, replace(view, dataset=dataset, sample=sample, rows=own, is_compared=True)]
    return pairs


def _meets(box: Box | None, window: Box) -> bool:
    return (
        box is not None
        and box[0] < window[2]
        and window[0] < box[2]
        and box[1] < window[3]
        and window[1] < box[3]
    )


def not_drawn(views: Sequence[View], selections: Sequence[PartSelection], *, crops: bool) -> str:
    """A line that counts what the limit left out, if it left out anything."""
    if crops:
        left, noun = sum(selected.annotations.count for selected in selections) - len(views), "row"
    else:
        drawn = {(view.dataset.name, view.sample.video_id) for view in views}
        left, noun = sum(selected.samples.count for selected in selections) - len(drawn), "sample"
    return f"Not drawn: {counted(left, f'more {noun}')}. See limit." if left else ""


def check_image_choice(views: Sequence[View], band: str | None, frame: int | None) -> None:
    """Some samples may lack a band or a capture. If all do, it is a mistake."""
    check_type("band", band, str | None, "a band's name")
    check_type("frame", frame, Integral | None, "a whole number")
    bands = {asset.band for view in views for asset in view.sample.assets}
    if views and band is not None and band not in bands:
        raise unknown_name("band", band, bands)
    most = max((view.sample.frame_count for view in views), default=0)
    if views and frame is not None and not -most <= frame < most:
        raise UsageError(f"There is no frame {frame}: these samples have frames 0 to {most - 1}.")


def _views(dataset: Dataset, selections: Sequence[PartSelection], crops: bool) -> Iterator[View]:
    for sample, frames in chain.from_iterable(map(framed_records, selections)):
        if crops:
            for row in sample.annotations.rows():
                if row.box is not None:
                    yield View(
                        dataset,
                        sample,
                        row.start_frame or 0,
                        [row],
                        around(row.box, sample.width, sample.height),
                        True,
                    )
            continue
        starts, ends = (
            np.array(frames) for frames in (sample.annotations.start_frame, sample.annotations.end_frame)
        )
        for frame in frames:
            rows = list(sample.annotations.where(on_frame(starts, ends, frame)).rows())
            yield View(dataset, sample, frame, rows, (0, 0, sample.width, sample.height), False)


def around(box: Box, frame_width: int, frame_height: int) -> tuple[int, int, int, int]:
    """A square of whole pixels around a box, moved and cut to lie inside the frame."""
    x0, y0, x1, y1 = box
    side = int(max(1.25 * max(x1 - x0, y1 - y0) + 2, 24))
    width, height = min(side, frame_width), min(side, frame_height)
    left = min(max(int(x0 + x1 - width) // 2, 0), frame_width - width)
    top = min(max(int(y0 + y1 - height) // 2, 0), frame_height - height)
    return left, top, left + width, top + height
