"""What LVIS changes in average precision: each image answers for only some of the classes."""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.evaluate.interface import Chunk, Flags, Floats, Numbers, Settings
from arrowseg.formats.coco.categories import KEY
from arrowseg.model.extras import unpack_extra

MOST_IN_AN_IMAGE = 300


class _Image(Struct):
    neg_category_ids: list[int]
    not_exhaustive_category_ids: list[int]


def ranks_within(groups: Numbers, scores: Floats) -> Numbers:
    """Each row's place in its group, by falling score and then as stored."""
    order = np.lexsort((-scores, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


def federated(
    chunk: Chunk, settings: Settings, scores: Floats, sizes: Floats | Numbers, exists: Flags
) -> tuple[Flags, Flags]:
    """Which predictions take part, and which of them are ignored if they match nothing."""
    count, predicted, truth = len(settings.labels), chunk.predicted, chunk.truth
    numbers = {label.label_id: number for number, label in reversed(list(enumerate(settings.labels)))}
    absent, incomplete = [], []
    for frame, sample in enumerate(chunk.sample_rows.select(["video_id", "extra"]).to_pylist()):
        try:
            image = msgspec.convert(unpack_extra(KEY, sample["extra"]), _Image)
        except msgspec.ValidationError as error:
            raise DataError(
                f"The sample {sample['video_id']!r} is not from an LVIS file: {error}. Use metric='ap'."
            ) from error
        absent += [frame * count + numbers[id_] for id_ in image.neg_category_ids if id_ in numbers]
        incomplete += [
            frame * count + numbers[id_] for id_ in image.not_exhaustive_category_ids if id_ in numbers
        ]
    keys = predicted.frame * count + predicted.label
    is_known = np.isin(keys, absent) | np.isin(keys, (truth.frame * count + truth.label)[exists])
    return (ranks_within(predicted.frame, scores) < MOST_IN_AN_IMAGE) & (sizes > 0) & is_known, np.isin(
        keys, incomplete
    )


def frequencies(settings: Settings) -> NDArray[Any]:
    """Whether each label is rare, common or frequent, as r, c or f."""
    return np.array([str(unpack_extra(KEY, label.extra).get("frequency")) for label in settings.labels])
