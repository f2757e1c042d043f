"""Samples that answer for only some of the classes: LVIS's images, and SatlasPretrain's tiles."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import ClassLists, all_class_lists
from arrowseg.scoring.interface import Chunk, Flags, ScoreSettings


class Standing(NamedTuple):
    """For each prediction of a chunk."""

    takes_part: Flags
    # Whether it is ignored if it matches nothing, since the truth may lack its object.
    is_excused: Flags


def standing(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Standing:
    """For every metric but LVIS's. Like pycocotools, the others do not read LVIS's lists."""
    lists = all_class_lists(chunk.sample_rows["extra"], settings.truth_names)
    lists = {frame: own for frame, own in lists.items() if not own.rows_are_complete}
    found = _standing(chunk, settings, lists, np.ones(len(chunk.truth), bool))
    left_out = chunk.predicted.frame[~found.takes_part]
    message = "Predictions of classes that their samples do not annotate were not scored."
    notices.add(Code.UNANNOTATED, message, *chunk.example_ids(left_out), count=len(left_out))
    return found


def federated_standing(chunk: Chunk, settings: ScoreSettings, exists: Flags) -> Standing:
    """`exists` says which rows of the truth count."""
    lists = all_class_lists(chunk.sample_rows["extra"], settings.truth_names)
    if lacking := [frame for frame in range(len(chunk.frames)) if frame not in lists]:
        [video_id] = chunk.example_ids(np.array(lacking[:1]))
        raise DataError(
            f"The sample {video_id!r} is not from an LVIS file: it lacks the lists neg_category_ids and "
            "not_exhaustive_category_ids. Use metric='ap'."
        )
    return _standing(chunk, settings, lists, exists)


def is_fully_labelled(chunk: Chunk, settings: ScoreSettings) -> Flags:
    """For each prediction, whether every object of its class in its frame should have a row."""
    lists = all_class_lists(chunk.sample_rows["extra"], settings.truth_names)
    found = _standing(chunk, settings, lists, np.ones(len(chunk.truth), bool))
    return found.takes_part & ~found.is_excused


def _standing(
    chunk: Chunk, settings: ScoreSettings, lists: Mapping[int, ClassLists], exists: Flags
) -> Standing:
    predicted, truth, count = chunk.predicted, chunk.truth, len(settings.labels)
    if not lists:
        return Standing(np.ones(len(predicted), bool), np.zeros(len(predicted), bool))
    numbers = {label.label: number for number, label in enumerate(settings.labels)}
    searched, incomplete = [], []
    for frame, own in lists.items():
        searched += [frame * count + numbers[name] for name in own.searched if name in numbers]
        incomplete += [frame * count + numbers[name] for name in own.incomplete if name in numbers]
    keys = predicted.frame * count + predicted.label
    is_searched = np.isin(keys, searched) | ~np.isin(predicted.frame, list(lists))
    is_present = np.isin(keys, (truth.frame * count + truth.label)[exists])
    rows_are_complete = np.isin(
        predicted.frame, [frame for frame, own in lists.items() if own.rows_are_complete]
    )
    return Standing(is_searched | is_present, np.isin(keys, incomplete) | ~(is_searched | rows_are_complete))
