"""`like=`: a new dataset takes over the samples, splits, labels and images of another."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.model.meaning import Task
from arrowseg.model.records import Dataset, Sample, with_root_ids
from arrowseg.read.frame_rows import framed_records
from arrowseg.storage.additions import Addition
from arrowseg.storage.labels import merge_labels
from arrowseg.storage.selections import PartSelection, RowSet
from arrowseg.storage.snapshot import Snapshot


def like_dataset(dataset: Dataset, like: Dataset) -> Dataset:
    labels = tuple(merge_labels(dataset.name, like.labels, dataset.labels))
    own = dataset.meaning
    # A model of classes is not one of objects, whatever its truth is.
    is_other_task = own.task is not None and Task.SEMANTIC in (own.task, like.meaning.task)
    voids = tuple(dict.fromkeys([*like.meaning.void_labels, *own.void_labels]))
    meaning = msgspec.structs.replace(
        like.meaning, task=own.task if is_other_task else like.meaning.task, void_labels=voids
    )
    return msgspec.structs.replace(dataset, roots=like.roots, labels=labels, meaning=meaning)


def like_selections(
    base: Snapshot, like: str, addition: Addition, *, partial: bool = False
) -> list[PartSelection]:
    """The samples of the dataset `like`, without its annotations."""
    selections = []
    existing = addition.existing_ids().combine_chunks()
    for part in base.manifest.dataset(like).parts:
        no_rows = RowSet.of(np.zeros(part.rows("annotations"), bool))
        selected = PartSelection(
            base.home, like, part, RowSet.everything(part.samples.rows), no_rows, keeps_frames=True
        )
        if len(existing) and not partial:
            ids = selected.columns("samples", ["video_id"])[0]
            if shared := ids.filter(pc.is_in(ids, existing))[:1].to_pylist():
                raise DataError(
                    f"The dataset {addition.dataset.name!r} already has the sample {shared[0]!r} of "
                    f"{like!r}. like= takes over every sample at once: to add some at a time, use "
                    "store.write with "
                    "partial=True."
                )
        selections.append(selected)
    return selections


def like_samples(selected: PartSelection, root_ids: Sequence[int]) -> Iterator[tuple[Sample, list[int]]]:
    """Each with the frames that are labelled in the dataset that it comes from."""
    return ((with_root_ids(sample, root_ids), frames) for sample, frames in framed_records(selected))
