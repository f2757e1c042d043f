"""One shard of an ingest: a source's samples in, uniquely named files out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import MAX_EMBEDDED_BYTES
from arrowseg.diagnostics.notices import NoticeLog, printable
from arrowseg.diagnostics.reports import Skipped
from arrowseg.formats import coverage
from arrowseg.formats.common.interface import Item, Prepare, ReadContext
from arrowseg.formats.common.photos import photo
from arrowseg.formats.common.reading import blame
from arrowseg.io.images.files import ImageRoots, band_rank, other_size
from arrowseg.model.annotations import NO_ANNOTATIONS
from arrowseg.model.meaning import Meaning
from arrowseg.model.names import check_relative
from arrowseg.model.placements import image_files, placement_of
from arrowseg.model.records import Asset, Label, Sample, with_root_ids
from arrowseg.model.rules import check_label, check_sample
from arrowseg.parallel.readahead import ahead
from arrowseg.parallel.shards import Cutter
from arrowseg.read.like import like_samples, lined_up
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
    id_seed: str
    # What the source's labels mean, and what those of its dataset do.
    own_meaning: Meaning
    meaning: Meaning
    source: str
    read: Callable[[Item[Any], ReadContext], Sample]
    prepare: Prepare[Any] | None
    checks_rows: bool
    tool: str | None
    roots: ImageRoots
    # Where each of the source's own roots stands in `roots`.
    root_ids: tuple[int, ...]
    codec: str
    # With None, only the images that could not be read later are embedded.
    embed: bool | None
    skip_errors: bool
    lists_only_positives: bool
    speaks_for_itself: bool
    keeps_ids: bool


@dataclass(frozen=True)
class IngestShard:
    settings: IngestSettings
    items: Sequence[Item[Any]]
    like: PartSelection | None = None
    # Whether it has the other cores to itself, and so may `prepare` on them.
    uses_threads: bool = False


@dataclass(frozen=True)
class IngestedShard:
    parts: list[Part]
    labels: list[Label]
    values: set[int]
    skipped: list[Skipped]
    notices: NoticeLog


def read_shard(shard: IngestShard) -> IngestedShard:
    settings = shard.settings
    context = ReadContext(settings.codec)
    skipped = []
    with SampleSink(settings.staging, settings.dataset, settings.id_seed, tool=settings.tool) as sink:
        for video_id, item, context.like, frames in _pairs(shard):
            try:
                sample = _with_images(settings, _read(settings, item, frames, context), context.notices)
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
    return IngestedShard(sink.parts, labels, context.values, skipped, context.notices)


def _pairs(shard: IngestShard) -> Iterator[tuple[str, Item[Any] | None, Sample | None, list[int]]]:
    """Each sample's id, with what the source and the `like` dataset have of it, and its frames there."""
    items = _items(shard)
    if shard.like is None:
        yield from ((item.video_id, item, None, []) for item in items)
        return
    # The items are some of those samples, in the same order.
    listed = {item.video_id for item in shard.items}
    for like, frames in like_samples(shard.like, shard.settings.root_ids):
        yield like.video_id, next(items) if like.video_id in listed else None, like, frames


def _items(shard: IngestShard) -> Iterator[Item[Any]]:
    prepare, codec = shard.settings.prepare, shard.settings.codec
    if prepare is None:
        return iter(shard.items)
    spans = Cutter(_WORK_PREPARED_TOGETHER).cut([item.work for item in shard.items])

    def prepared(span: slice) -> Sequence[Item[Any]]:
        return prepare(shard.items[span], codec)

    return chain.from_iterable(ahead(prepared, spans) if shard.uses_threads else map(prepared, spans))


def _read(
    settings: IngestSettings, item: Item[Any] | None, frames: list[int], context: ReadContext
) -> Sample:
    like = context.like
    if item is None:
        assert like is not None
        if not settings.lists_only_positives:
            message = "The source lacks these samples of the dataset that like= names. They are not labelled."
            context.notices.add(Code.NOT_IN_SOURCE, message, like.video_id)
        return _on_like(
            Sample(like.video_id, 0, 0, labelled=settings.lists_only_positives), like, frames, settings
        )
    _check(settings, _check_name, item.video_id)
    sample = settings.read(item, context)
    if "annotation_id" in sample.annotations.given and not settings.keeps_ids:
        rows = sample.annotations.replace(annotation_id=[None] * len(sample.annotations))
        sample = msgspec.structs.replace(sample, annotations=rows)
    if like is None:
        sample = with_root_ids(sample, settings.root_ids)
        if settings.own_meaning.has_void != settings.meaning.has_void:
            extra = coverage.moved_between(sample.extra, settings.own_meaning, settings.meaning)
            sample = msgspec.structs.replace(sample, extra=extra)
    else:
        differs = not set(sample.splits) <= set(like.splits) or bool(sample.assets and not like.assets)
        message = "With like=, samples have that dataset's splits and images, and not the source's own."
        context.notices.add(Code.LIKE_DIFFERS, message, item.video_id, count=differs)
        with blame(settings.source):
            sample = lined_up(sample, like, context.codec)
        sample = _on_like(sample, like, frames, settings)
    unchecked = (
        msgspec.structs.replace(sample, annotations=NO_ANNOTATIONS) if settings.checks_rows else sample
    )
    _check(settings, _check_sample, unchecked)
    return sample


def _on_like(sample: Sample, like: Sample, like_frames: list[int], settings: IngestSettings) -> Sample:
    """The sample of `like`, with the source's rows and with the frames that the source labels."""
    rows, extra = sample.annotations, like.extra
    if like.frame_count > 1 and sample.labelled:
        # A picture of a tile is of the capture that was labelled. One of a video is of its last frame.
        usual = like.frame_count - 1 if settings.meaning.videos else like_frames[-1]
        starts = [usual if frame is None else frame for frame in rows.start_frame]
        # A reader may hand back `like`'s own list, which says nothing of the source. An equal list does.
        listed = coverage.frame_list(None if sample.extra is like.extra else sample.extra)
        labelled = listed.frames or starts or like_frames
        extra = coverage.with_frames(
            extra, labelled, starts, like.frame_count - 1, is_complete=listed.is_complete
        )
        rows = rows.replace(start_frame=starts)
    if settings.speaks_for_itself:
        extra = coverage.wholly_searched(extra)
    return msgspec.structs.replace(like, annotations=rows, labelled=sample.labelled, extra=extra)


def _check(settings: IngestSettings, check: Callable[..., None], value: object) -> None:
    try:
        check(value)
    except DataError as error:
        raise DataError(f"{settings.source}: {error}") from error


def _check_sample(sample: Sample) -> None:
    check_sample(sample)
    for asset in sample.assets:
        for path in image_files(asset.path):
            _check_name(path)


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
    if asset is None or band_rank(asset.band) or placement_of(asset.path):
        return
    file = settings.roots.file(asset)
    size = other_size(file, (sample.width, sample.height))
    is_reduced_capture = (
        size
        and asset.capture
        and sample.width * size[1] == sample.height * size[0]
        and size[0] < sample.width
    )
    if size == (sample.height, sample.width):
        raise DataError(
            f"{file} is {size[0]} x {size[1]}, but its labels are {sample.width} x {sample.height}. "
            "Swap their width and height, or turn the photo. To leave such samples out, give "
            "on_error='skip' (--on-error skip)."
        )
    if size and not is_reduced_capture:
        message = (
            "These photos do not have the size of their labels. One that is a reduced copy is enlarged when "
            "it is read, and any other is then refused."
        )
        example = f"{asset.path} is {size[0]} x {size[1]}, not {sample.width} x {sample.height}"
        notices.add(Code.PHOTO_SIZE, message, example)


def _image(settings: IngestSettings, asset: Asset, notices: NoticeLog) -> Asset | None:
    if asset.data is not None:
        return asset
    file = settings.roots.file(asset)
    is_there = file.is_file()
    embed = not file.volume.can_be_referenced if settings.embed is None else settings.embed
    if is_there and embed:
        if file.size() > MAX_EMBEDDED_BYTES:
            raise DataError(
                f"{file} is past the limit of {MAX_EMBEDDED_BYTES:,} bytes for embed. "
                "Give embed=False (--no-embed)."
            )
        return msgspec.structs.replace(asset, data=settings.roots.read(asset))
    if not file.volume.can_be_referenced:
        message = "Images in a compressed tar cannot be read later, and these were not embedded."
        notices.add(Code.IMAGES_LEFT_OUT, message, file)
        return None
    if not is_there:
        message = "Images are missing, or are links to nothing. Their paths were kept."
        notices.add(Code.MISSING_IMAGE, message, file)
    return asset
