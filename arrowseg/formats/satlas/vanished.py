"""Tasks that a sync no longer finds in their source."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.satlas.tasks import KEY
from arrowseg.model.extras import unpack_extra


def vanished_tasks(source: Source, plans: Sequence[DatasetPlan[Any]]) -> list[DatasetPlan[Any]]:
    """A plan with no samples for each, so that those of its dataset are counted as missing.

    A dataset that is not named after its task is the user's own copy.
    """
    found, planned = [], {plan.name for plan in plans}
    for name in source.delivered:
        if name not in planned and (dataset := source.follows(name)):
            kept = unpack_extra(KEY, dataset.extra)
            if name == "_".join(str(kept[key]) for key in ("mode", "task") if key in kept):
                plan = DatasetPlan(name, [], _read, dataset.format, source.path, dataset.labels)
                found.append(
                    replace(plan, void_id=dataset.void_id, extra=dataset.extra, meaning=dataset.meaning)
                )
    return found


def _read(item: Item[Any], context: ReadContext) -> NoReturn:
    raise AssertionError("There is no sample to read.")
