"""`like=`: a new dataset takes over the samples, splits, labels and images of another."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.model.records import Dataset, Sample
from arrowseg.storage.additions import Addition
from arrowseg.storage.labels import merge_labels
from arrowseg.storage.selections import PartSelection, RowSet
from arrowseg.storage.snapshot import Snapshot


def like_dataset(dataset: Dataset, like: Dataset) -> Dataset:
    labels = tuple(merge_labels(dataset.name, like.labels, dataset.labels))
    return msgspec.structs.replace(dataset, roots=like.roots, labels=labels)


def like_selections(base: Snapshot, like: str, addition: Addition) -> list[PartSelection]:
    """The samples of the dataset `like`, without its annotations."""
    selections = []
    existing = addition.existing_ids().combine_chunks()
    for part in base.manifest.dataset(like).parts:
        no_rows = RowSet.of(np.zeros(part.rows("annotations"), bool))
        selected = PartSelection(base.backend, like, part, RowSet.everything(part.samples.rows), no_rows)
        if len(existing):
            ids = selected.columns("samples", ["video_id"])[0]
            if shared := ids.filter(pc.is_in(ids, existing))[:1].to_pylist():
                raise DataError(
                    f"The dataset {addition.dataset.name!r} already has the sample {shared[0]!r} of "
                    f"{like!r}. like= takes over every sample at once: add all rows in one write, or make "
                    "more datasets."
                )
        selections.append(selected)
    return selections


def like_samples(selected: PartSelection, root_ids: Sequence[int]) -> Iterator[Sample]:
    return (with_root_ids(sample, root_ids) for sample in selected.records())


def with_root_ids(sample: Sample, root_ids: Sequence[int]) -> Sample:
    """The sample, with its images pointing at the places that their roots have in the new dataset."""
    if all(asset.root_id == root_ids[asset.root_id] for asset in sample.assets):
        return sample
    assets = [msgspec.structs.replace(asset, root_id=root_ids[asset.root_id]) for asset in sample.assets]
    return msgspec.structs.replace(sample, assets=assets)
