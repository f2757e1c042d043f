"""A task's PNG as rows: classes, bits or values."""

import numpy as np

from arrowseg.formats.classmaps.class_masks import class_rows, raster_row, unnamed_label
from arrowseg.formats.common.interface import ReadContext
from arrowseg.formats.satlas.tasks import Task, class_label, first_id
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Label


def pixel_rows(task: Task, pixels: LabelMap, context: ReadContext) -> Annotations:
    if task.type == "regress":
        return raster_row(pixels, task.name)
    numbers = [int(value) for value in pixels.values() if value != task.void_id]
    if task.type == "bin_segment":
        present = int(np.bitwise_or.reduce([0, *numbers]))
        numbers = [bit for bit in range(present.bit_length()) if present >> bit & 1]
        runs = pixels.split_bits(numbers)
    else:
        runs = pixels.split(numbers)
    return class_rows(runs, [task_label(task, number, context) for number in numbers], context.codec)


def task_label(task: Task, number: int, context: ReadContext) -> Label:
    if label := class_label(task, number):
        if number not in task.classes:
            context.labels[label.label] = label
        return label
    mend = (
        f"To declare the task {task.name!r}, give its task_type (segment, bin_segment or regress) "
        "and classes, or a Satlas training config as config."
    )
    label_id = None if task.type == "regress" else number + first_id(task.type)
    return unnamed_label(number, label_id, task.classes.values(), context, mend=mend)
