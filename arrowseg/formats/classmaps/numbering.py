"""The value that each class, the void and the background get in exported class maps."""

from dataclasses import dataclass

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps import class_masks
from arrowseg.formats.classmaps.legend import Legend, LegendClass
from arrowseg.formats.common.interface import LEFT_OUT, ExportJob, Rows
from arrowseg.formats.coverage import own_void, own_voids
from arrowseg.model.class_ids import free_fill
from arrowseg.model.records import Label, Sample


@dataclass(frozen=True)
class Numbering:
    # For every label that a mask may have.
    values: dict[str, int]
    legend: Legend
    # Whether a pixel with no mask is void, in a sample that does not say.
    has_void: bool

    def fill(self, sample: Sample) -> int:
        own = own_void(sample.extra)
        value = self.legend.void if (self.has_void if own is None else own) else self.legend.background
        assert value is not None
        return value


def number_classes(
    job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None, allowed: range
) -> Numbering:
    """A `void` that the user gave is the value of every pixel with no mask."""
    dataset, meaning = job.dataset, job.dataset.meaning
    has_void = meaning.has_void or void is not None
    exceptions = {own for batch in rows.batches("samples", ["extra"]) for own in own_voids(batch[0]).values()}
    classes = [label for label in job.labels if label.label not in meaning.void_labels]
    if void is None and meaning.has_void:
        void = min(dataset.void_id, allowed[-1])
    elif void is None and (True in exceptions or meaning.void_labels):
        void = min(free_fill({label.label_id for label in classes}), allowed[-1])

    # A background that stands beside a void has rows, and keeps its id as a class does.
    own = next((label for label in dataset.labels if label.label == meaning.background), None)
    others = [label for label in classes if label != own or meaning.has_void]
    needs_background = own or not has_void or False in exceptions or len(job.labels) < len(dataset.labels)
    spare = [Label(LEFT_OUT)] if needs_background and own not in others else []
    values = class_masks.class_values([*spare, *others], allowed, void=void)
    class_masks.note_renumbered(others, values, notices)
    background = values.get(own.label if own in others and own else LEFT_OUT)

    listed = [label for label in others if label.label in values and label != own]
    entries = [LegendClass(values[c.label], c.label, c.is_thing, c.color, c.original_id) for c in listed]
    if background is not None:
        values |= dict.fromkeys([LEFT_OUT, meaning.background or LEFT_OUT], background)
        if meaning.background and not meaning.background_is_unnamed:
            own = own or Label(meaning.background)
            entries.insert(0, LegendClass(background, own.label, own.is_thing, own.color, own.original_id))
    if void is not None:
        values |= dict.fromkeys(meaning.void_labels, void)
    legend = Legend(void=void, background=background, classes=entries)
    if meaning.void_labels and not has_void:
        legend.void_label = meaning.void_labels[0]
    return Numbering(values, legend, has_void)
