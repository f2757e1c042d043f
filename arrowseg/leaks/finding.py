"""The finding `leaks`: samples of rival splits that show the same photo or the same ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from arrowseg.leaks.links import NOBODY, Links, Reason
from arrowseg.leaks.photos import Unchecked, link_photos
from arrowseg.leaks.places import link_places
from arrowseg.leaks.rivals import SplitRelations
from arrowseg.leaks.samples import Samples
from arrowseg.parallel.shards import Runner
from arrowseg.query.filters import Filter
from arrowseg.query.tables import OWN_PREFIX
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot


@dataclass(frozen=True)
class Leaks:
    """`samples` has a row for each sample that leaks, by `group` and then in stored order.

    A row has `group` (from 0), `reason` ("photo", "place", or "sample" for one that is itself in rival
    splits), the sample's `dataset`, `video_id`, `frame` and `splits`, and the same four with `other_` before
    them for one sample that it leaks with.
    """

    samples: pa.Table
    unchecked: Unchecked
    # Whether any two of the splits are rivals. If none are, nothing can leak and no photo was read.
    has_rivals: bool

    def examples(self) -> pa.Table:
        """One pair of each group: its first row."""
        return self.samples.take(np.unique(self.samples["group"], return_index=True)[1])


def find_leaks(snapshot: Snapshot, selections: Sequence[PartSelection], runner: Runner) -> Leaks:
    """Among the selected samples, also those with no selected row: a negative can leak too."""
    samples = Samples(snapshot, {selected.dataset for selected in selections})
    # Samples that are not chosen get one more kind, which has no rival.
    rivals = np.pad(SplitRelations(samples).rival_kinds(), (0, 1))
    is_chosen = samples.chosen(selections, by_rows=False)
    links = Links(np.where(is_chosen, samples.kinds, len(rivals) - 1), rivals)
    link_places(samples, links, runner.progress)
    unchecked = link_photos(samples, links, runner)
    in_both = np.flatnonzero(rivals.diagonal()[links.kinds])
    links.add(Reason.SAMPLE, in_both, in_both)
    return Leaks(_table(samples, links), unchecked, bool(links.can_link().any()))


def with_samples(filter_: Filter, samples: pa.Table) -> Filter:
    """Only the samples that a table names by `dataset` and `video_id`."""
    name = f"{OWN_PREFIX}leaks"
    while name in filter_.tables:
        name += "_"
    chosen = filter_.with_tables({name: samples.select(["dataset", "video_id"])})
    return chosen.with_condition(f"(dataset, video_id) IN (SELECT (dataset, video_id) FROM {name})", None)


def _table(samples: Samples, links: Links) -> pa.Table:
    numbers = np.flatnonzero(links.first["other"] != NOBODY)
    groups = np.unique(links.sets.find(numbers), return_inverse=True)[1]
    order = np.argsort(groups, kind="stable")
    numbers, first = numbers[order], links.first[numbers[order]]
    splits = pa.array([sorted(own.splits) for own in samples.memberships], pa.list_(pa.string()))
    reasons = pa.array([reason.name.lower() for reason in Reason])
    columns = {"group": groups[order], "reason": reasons.take(first["reason"])}
    for prefix, own in (("", numbers), ("other_", first["other"])):
        ids = samples.ids.take(own)
        columns |= {prefix + name: ids[name] for name in ids.column_names}
        columns |= {
            f"{prefix}frame": first[f"{prefix}frame"],
            f"{prefix}splits": splits.take(samples.kinds[own]),
        }
    return pa.table(columns)
