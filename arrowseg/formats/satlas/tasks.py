"""What a task's label files mean: the tasks that Satlas publishes, and those that a config declares."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.names import source_names
from arrowseg.formats.common.reading import distinct_labels, read_json
from arrowseg.io.volumes.location import Location
from arrowseg.model import meaning
from arrowseg.model.class_ids import free_fill
from arrowseg.model.meaning import Meaning, is_background_name, is_void_name
from arrowseg.model.palette import label_rgb
from arrowseg.model.records import Label

# The key of `extra` for all that this format keeps.
KEY = "satlas"

MULTI_LABEL = "multi-label-classification"
# Each type of task, in the words of Satlas's training configs, and its label file.
TYPES = {
    "segment": "gt.png",
    "bin_segment": "gt.png",
    "regress": "gt.png",
    "detect": "gt.json",
    "instance": "gt.json",
    "classification": "gt.txt",
    MULTI_LABEL: "gt.txt",
}


_MEANT = {
    "segment": meaning.Task.SEMANTIC,
    "bin_segment": meaning.Task.LAYERS,
    "detect": meaning.Task.POINTS,
    "instance": meaning.Task.INSTANCES,
}


class Task(Struct, frozen=True):
    """`classes` is keyed by the number in the label file: a pixel value, a bit or an index."""

    name: str
    type: str
    classes: Mapping[int, Label] = {}
    # Whether training ignores the pixels of value 0.
    background_invalid: bool = False
    # What its categories call the value 0 of a class map, if that is the background.
    background: str | None = None

    @property
    def void_id(self) -> int:
        """Where 0 is a class, a pixel with no mask needs another value."""
        return free_fill(self.classes) if self.type == "segment" and 0 in self.classes else 0

    def labels(self) -> list[Label]:
        return [Label(self.name, 1)] if self.type == "regress" else list(self.classes.values())

    def meaning(self) -> Meaning:
        task = _MEANT.get(self.type)
        has_void = self.background_invalid or self.void_id != 0
        is_class_map = self.type in ("segment", "bin_segment")
        voids = [label.label for label in self.classes.values() if is_class_map and is_void_name(label.label)]
        return Meaning(task, is_class_map, has_void, self.background, void_labels=tuple(voids))


def first_id(task_type: str) -> int:
    """The `label_id` of class number 0."""
    return int(task_type == "bin_segment")


def declare(
    name: str,
    task_type: str,
    categories: Sequence[str],
    colors: Sequence[str] = (),
    *,
    has_void: bool = False,
) -> Task:
    """A task from its `categories`, in which a name's position is its number. With `has_void`, 0 is void."""
    names = dict(enumerate(categories))
    zero = names.get(0, "")
    is_no_class = has_void or is_background_name(zero) or is_void_name(zero)
    if is_no_class and (task_type == "segment" or TYPES[task_type] == "gt.json"):
        names.pop(0, None)
    # `class_<n>` in its own place is a gap in the numbers, and is what such a value is named anyway.
    names = {number: text for number, text in names.items() if text != f"class_{number}"}
    shades = dict(enumerate(colors))
    labels = distinct_labels(
        Label(text, n + first_id(task_type), color=shades.get(n)) for n, text in names.items()
    )
    background = zero if task_type == "segment" and is_background_name(zero) and not has_void else None
    return Task(name, task_type, dict(zip(names, labels, strict=True)), has_void, background)


def _published(task_type: str, **tasks: str) -> dict[str, Task]:
    return {name: declare(name, task_type, classes.split()) for name, classes in tasks.items()}


def _unlisted(task_type: str, names: str) -> dict[str, Task]:
    return {name: Task(name, task_type) for name in names.split()}


PUBLISHED = {
    **_published(
        "segment",
        solar_farm="invalid solar_farm",
        land_cover="invalid water developed tree shrub grass crop bare snow wetland mangroves moss",
        crop_type="invalid rice grape corn sugarcane tea hop wheat soy barley oats rye cassava potato "
        "sunflower asparagus coffee",
        water_event="invalid background water_event",
        flood="invalid background flood",
        cloud="invalid background cloud shadow",
    ),
    **_published(
        "bin_segment",
        wildfire="fire_retardant burned",
        # The order that the to_dataset script writes. Satlas's own task tables give another.
        polyline_bin_segment="road railway river airport_runway airport_taxiway raceway",
    ),
    **_unlisted("regress", "tree_cover dem"),
    # The label files of the remaining tasks spell their classes out. The numbers are Satlas's own.
    **_published(
        "detect",
        point="background wind_turbine lighthouse mineshaft aerialway_pylon helipad fountain toll_booth "
        "chimney communications_tower flagpole petroleum_well water_tower offshore_wind_turbine "
        "offshore_platform power_tower",
        vessel="background vessel",
        airplane="background airplane",
        rooftop_solar_panel="background rooftop_solar_panel",
    ),
    **_published(
        "instance",
        polygon="background aquafarm lock dam solar_farm power_plant gas_station park parking_garage "
        "parking_lot landfill quarry stadium airport airport_apron airport_hangar airport_terminal "
        "ski_resort theme_park storage_tank silo track wastewater_plant power_substation pier crop "
        "water_park",
        building="background ms_building",
    ),
    **_unlisted("detect", "wind_turbine marine_infrastructure"),
    **_unlisted("instance", "polyline"),
    **_unlisted(
        "classification",
        "smoke snow park_sport park_type power_plant_type quarry_resource track_sport road_type "
        "wind_turbine_rotor_diameter",
    ),
}

PUBLISHED |= {
    name: replace(PUBLISHED[name], background_invalid=True)
    for name in ("land_cover", "crop_type", "water_event", "flood", "cloud", "tree_cover", "dem")
}

# Satlas's scripts write a cloud's shadow as 3, and its training code expects 4.
_SHADOW = Label("shadow#4", 4)


def published(name: str) -> Task | None:
    """The task of that name, which may start with its mode, as early to_dataset scripts wrote it."""
    return PUBLISHED.get(name.removeprefix("lowres_").removeprefix("highres_"))


def class_label(task: Task, number: int) -> Label | None:
    if number == _SHADOW.label_id and task == PUBLISHED["cloud"]:
        return _SHADOW
    return task.classes.get(number)


_Name = Annotated[str, Meta(min_length=1)]
_Channel = Annotated[int, Meta(ge=0, le=255)]


class _Declaration(Struct):
    type: str
    categories: list[_Name] = []
    colors: list[tuple[_Channel, _Channel, _Channel]] = []
    background_invalid: bool = field(default=False, name="BackgroundInvalid")


class _Entry(Struct, rename="pascal"):
    name: str
    # A training config may name a published task without describing it.
    task: _Declaration | None = None


class _Config(Struct, rename="pascal"):
    tasks: list[_Entry]


def read_config(file: Location) -> dict[str, Task]:
    """The tasks that a Satlas training config declares."""
    tasks: dict[str, Task] = {}
    for entry in read_json(file, _Config).tasks:
        if entry.task is None:
            if known := published(entry.name):
                tasks.setdefault(entry.name, known)
            continue
        if entry.task.type not in TYPES:
            raise DataError(
                f"{file}: the task {entry.name!r} has the type {entry.task.type!r}. "
                f"Change it to one of {', '.join(TYPES)}."
            )
        colors = [f"#{bytes(color).hex()}" for color in entry.task.colors]
        task = declare(
            entry.name, entry.task.type, entry.task.categories, colors, has_void=entry.task.background_invalid
        )
        if tasks.setdefault(entry.name, task) != task:
            raise DataError(f"{file}: it declares {entry.name!r} twice, in different ways. Remove one.")
    return tasks


def describe(task: Task) -> dict[str, Any]:
    """The `Task` object of a training config, which `read_config` reads back."""
    description: dict[str, Any] = {"type": task.type}
    if task.background_invalid:
        description["BackgroundInvalid"] = True
    if task.type == "regress" and len(task.classes) <= 1:
        return description
    zero = "background" if task.type in ("segment", "detect", "instance") else "class_0"
    labels = [
        task.classes.get(number) or Label(f"class_{number}" if number else zero, color="#000000")
        for number in range(max(task.classes, default=-1) + 1)
    ]
    names = source_names(labels)
    description["categories"] = [names[label.label] for label in labels]
    if any(label.color for label in task.classes.values()):
        description["colors"] = [label_rgb(label) for label in labels]
    return description
