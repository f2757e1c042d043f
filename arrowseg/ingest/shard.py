"""One shard of an ingest: a source's samples in, uniquely named files out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import MAX_EMBEDDED_BYTES
from arrowseg.diagnostics.notices import NoticeLog, printable
from arrowseg.diagnostics.reports import Skipped
from arrowseg.formats.common.interface import Item, Prepare, ReadContext
from arrowseg.formats.common.writing import photo
from arrowseg.ingest.like import like_samples
from arrowseg.io.images import ImageRoots, band_rank, other_size
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Label, Sample, with_root_ids
from arrowseg.model.rules import check_label, check_sample
from arrowseg.parallel.shards import Cutter
from arrowseg.storage.files import Staging
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.sink import SampleSink

_WORK_PREPARED_TOGETHER = 1 << 24


@dataclass(frozen=True)
class IngestSettings:
    """What all the shards of one dataset share."""

    staging: Staging
    dataset: str
    source: str
    read: Callable[[Item[Any], ReadContext], Sample]
    prepare: Prepare[Any] | None
    tool: str | None
    roots: ImageRoots
    # Where each of the source's own roots stands in `roots`.
    root_ids: tuple[int, ...]
    codec: str
    embed: bool
    skip_errors: bool
    lists_only_positives: bool
    keeps_ids: bool


@dataclass(frozen=True)
class IngestShard:
    settings: IngestSettings
    items: Sequence[Item[Any]]
    like: PartSelection | None = None


@dataclass(frozen=True)
class IngestedShard:
    parts: list[Part]
    labels: list[Label]
    skipped: list[Skipped]
    notices: NoticeLog


def read_shard(shard: IngestShard) -> IngestedShard:
    settings = shard.settings
    context = ReadContext(settings.codec)
    skipped = []
    with SampleSink(settings.staging, settings.dataset, tool=settings.tool) as sink:
        for video_id, item, context.like in _pairs(shard):
            try:
                sample = _with_images(settings, _read(settings, item, context), context.notices)
            except DataError as error:
                if not settings.skip_errors:
                    raise
                skipped.append(Skipped(settings.dataset, printable(video_id), printable(error)))
                if context.like is not None:
                    sink.add(msgspec.structs.replace(context.like, labelled=False))
            else:
                sink.add(sample)
    labels = [*context.labels.values(), *(Label(name) for name in sink.labels if name not in context.labels)]
    for label in labels:
        check_label(label)
    return IngestedShard(sink.parts, labels, skipped, context.notices)


def _pairs(shard: IngestShard) -> Iterator[tuple[str, Item[Any] | None, Sample | None]]:
    """Each sample's id, with what the source and the `like` dataset have of it."""
    items = _items(shard)
    if shard.like is None:
        yield from ((item.video_id, item, None) for item in items)
        return
    # The items are some of those samples, in the same order.
    listed = {item.video_id for item in shard.items}
    for like in like_samples(shard.like, shard.settings.root_ids):
        yield like.video_id, next(items) if like.video_id in listed else None, like


def _items(shard: IngestShard) -> Iterator[Item[Any]]:
    if shard.settings.prepare is None:
        yield from shard.items
        return
    for span in Cutter(_WORK_PREPARED_TOGETHER).cut([item.work for item in shard.items]):
        yield from shard.settings.prepare(shard.items[span], shard.settings.codec)


def _read(settings: IngestSettings, item: Item[Any] | None, context: ReadContext) -> Sample:
    like = context.like
    if item is None:
        assert like is not None
        if not settings.lists_only_positives:
            message = "The source lacks these samples of the dataset that like= names. They are not labelled."
            context.notices.add(Code.NOT_IN_SOURCE, message, like.video_id)
        return msgspec.structs.replace(like, labelled=settings.lists_only_positives)
    _check(settings, _check_name, item.video_id)
    sample = settings.read(item, context)
    if "annotation_id" in sample.annotations.given and not settings.keeps_ids:
        rows = sample.annotations.replace(annotation_id=[None] * len(sample.annotations))
        sample = msgspec.structs.replace(sample, annotations=rows)
    if like is None:
        sample = with_root_ids(sample, settings.root_ids)
    elif (sample.width, sample.height) == (like.width, like.height):
        differs = not set(sample.splits) <= set(like.splits) or bool(sample.assets and not like.assets)
        message = "With like=, samples have that dataset's splits and images, and not the source's own."
        context.notices.add(Code.LIKE_DIFFERS, message, item.video_id, count=differs)
        sample = msgspec.structs.replace(like, annotations=sample.annotations, labelled=sample.labelled)
    else:
        raise DataError(
            f"{settings.source}: the sample {item.video_id!r} is {sample.width} x {sample.height}, but "
            f"{like.width} x {like.height} in the dataset that like= names. Resize its labels."
        )
    _check(settings, _check_sample, sample)
    return sample


def _check(settings: IngestSettings, check: Callable[..., None], value: object) -> None:
    try:
        check(value)
    except DataError as error:
        raise DataError(f"{settings.source}: {error}") from error


def _check_sample(sample: Sample) -> None:
    check_sample(sample)
    for asset in sample.assets:
        _check_name(asset.path)


def _check_name(name: str) -> None:
    if not check_relative(name, what="name").isascii() and printable(name) != name:
        raise DataError(f"the name {printable(name)} is not UTF-8 text. Rename it.")


def _with_images(settings: IngestSettings, sample: Sample, notices: NoticeLog) -> Sample:
    if not sample.assets:
        return sample
    _compare_sizes(settings, sample, notices)
    images = (_image(settings, asset, notices) for asset in sample.assets)
    return msgspec.structs.replace(sample, assets=[image for image in images if image])


def _compare_sizes(settings: IngestSettings, sample: Sample, notices: NoticeLog) -> None:
    """Other bands than colour are often stored smaller, so only the sample's photo is looked at."""
    asset = photo(sample)
    if asset is None or band_rank(asset.band):
        return
    file = settings.roots.file(asset)
    size = other_size(file, (sample.width, sample.height))
    is_reduced_capture = (
        size
        and asset.capture
        and sample.width * size[1] == sample.height * size[0]
        and size[0] < sample.width
    )
    if size and not is_reduced_capture:
        message = (
            "These photos do not have the size of their labels, either as stored or upright. "
            "Check that width and height are not swapped, and that the photos were not resized."
        )
        example = f"{asset.path} is {size[0]} x {size[1]}, not {sample.width} x {sample.height}"
        notices.add(Code.PHOTO_SIZE, message, example)


def _image(settings: IngestSettings, asset: Asset, notices: NoticeLog) -> Asset | None:
    if asset.data is not None:
        return asset
    file = settings.roots.file(asset)
    is_there = file.is_file()
    if is_there and settings.embed:
        if file.size() > MAX_EMBEDDED_BYTES:
            raise DataError(
                f"{file} is past the limit of {MAX_EMBEDDED_BYTES:,} bytes for embed. Ingest without it."
            )
        return msgspec.structs.replace(asset, data=settings.roots.read(asset))
    if not file.volume.can_be_referenced:
        message = (
            "Images in a compressed tar cannot be read later, so they were left out. "
            "To keep them, ingest with embed=True (--embed), or gunzip it to a plain tar first."
        )
        notices.add(Code.IMAGES_LEFT_OUT, message, file)
        return None
    if not is_there:
        message = "Images are missing, or are links to nothing. Their paths were kept."
        notices.add(Code.MISSING_IMAGE, message, file)
    return asset
