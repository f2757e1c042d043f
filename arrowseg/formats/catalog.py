"""Every format's name, options and help, as plain data.

Detection, the command line, the error messages and the manual's tables all come from here. A format's code is
named and not imported, so that it loads only when it is used.
"""

from dataclasses import dataclass
from enum import Enum, auto

from arrowseg.diagnostics.errors import unknown_name


class Takes(Enum):
    """What an option's value is. A reader gets each path as a `Location` that is known to exist."""

    SWITCH = auto()
    TEXT = auto()
    WHOLE_NUMBER = auto()
    NAMES = auto()
    FILE = auto()
    FOLDER = auto()
    # One path or several, each a file or a folder. A reader gets a list.
    PATHS = auto()


@dataclass(frozen=True)
class Option:
    """A keyword of `ingest` or `export`, and a flag of that command. Formats that share a name share one."""

    name: str
    takes: Takes
    help: str
    choices: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


@dataclass(frozen=True)
class Reading:
    # Below `arrowseg.formats`. It has `detect(path)`, `plan(source, **options)` and perhaps `doubt(path)`.
    module: str
    # What `detect` looks for, to complete the phrase "Looked for ...".
    looks_for: str
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Writing:
    # Below `arrowseg.formats`, and the name of the `FormatWriter` in it.
    module: str
    writer: str
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Format:
    name: str
    summary: str
    # Its page in `docs/formats`.
    page: str
    reading: Reading | None = None
    writing: Writing | None = None


_CLASSES = Option("classes", Takes.NAMES, "The names of the classes, from value or bit 0")
_CONFIG = Option("config", Takes.FILE, "A training config that declares tasks")
_FLATTEN = Option("flatten", Takes.SWITCH, "Write one layer for each image, in which later masks win")
_IMAGES = Option("images", Takes.FOLDER, "The folder or archive of the photos")
_SHAPES = Option("shapes", Takes.TEXT, "What to write for each object", ("segments", "boxes"))
_SPLITS = Option("splits", Takes.PATHS, "Split files that are kept elsewhere")
_TASK_TYPE = Option("task_type", Takes.TEXT, "The type of the task, such as segment, bin_segment or regress")
_VOID = Option("void", Takes.WHOLE_NUMBER, "The pixel value that means no class")

# Detection takes the first that matches, so a format with a loose test comes late.
FORMATS = (
    Format(
        "seamseg",
        "Panoptic street scenes, as PNGs of segment ids",
        "seamseg.md",
        Reading("seamseg.reader", "seamseg's metadata.bin"),
        Writing("seamseg.writer", "SeamsegWriter", (_FLATTEN,)),
    ),
    Format(
        "vidlabel",
        "Video annotations, with a Parquet table for each video",
        "vidlabel.md",
        Reading("vidlabel.reader", "manifest.json beside vocab.json"),
        Writing("vidlabel.writer", "VidlabelWriter"),
    ),
    Format(
        "satlas",
        "Satellite tiles, with a folder for each task and example",
        "satlas.md",
        Reading(
            "satlas.reader",
            "Satlas example folders (gt.png, gt.json or gt.txt) in a task folder, "
            "labels/, lowres/ or highres/",
            (_SPLITS, _CONFIG, _TASK_TYPE, _CLASSES),
        ),
        Writing("satlas.writer", "SatlasWriter"),
    ),
    Format(
        "coco-panoptic",
        "COCO's panoptic segments, as colour PNGs and a JSON file",
        "coco.md",
        Reading("coco.panoptic", "a COCO JSON file with segments_info", (_IMAGES,)),
        Writing("coco.panoptic", "PanopticWriter"),
    ),
    Format(
        "coco",
        "COCO's instances, as polygons, run lengths or boxes",
        "coco.md",
        Reading("coco.instances", "a COCO JSON file of images and annotations", (_IMAGES,)),
        Writing("coco.instances", "InstancesWriter"),
    ),
    Format(
        "coco-results",
        "A model's detections, as COCO's list of results",
        "coco.md",
        Reading("coco.results", "a JSON list of COCO results"),
        Writing("coco.results", "ResultsWriter"),
    ),
    Format(
        "png",
        "Class maps, in which a pixel's value is its class",
        "png.md",
        Reading("png.reader", "a folder of class-id PNGs", (_CLASSES, _VOID, _IMAGES, _SPLITS)),
        Writing("png.writer", "PngWriter", (_VOID,)),
    ),
    Format(
        "yolo",
        "A text file of polygons or boxes for each photo",
        "yolo.md",
        writing=Writing("yolo", "YoloWriter", (_SHAPES,)),
    ),
    Format(
        "parquet",
        "The store's own tables, as plain Parquet files",
        "parquet.md",
        writing=Writing("parquet", "ParquetWriter"),
    ),
    Format(
        "geoparquet",
        "Outlines and boxes in longitude and latitude",
        "geoparquet.md",
        writing=Writing("geoparquet", "GeoParquetWriter"),
    ),
)

READINGS = {format_.name: format_.reading for format_ in FORMATS if format_.reading}
WRITINGS = {format_.name: format_.writing for format_ in FORMATS if format_.writing}


def find_format(name: str) -> Format:
    for format_ in FORMATS:
        if format_.name == name:
            return format_
    raise unknown_name("format", name, (format_.name for format_ in FORMATS))


def users_of_options(formats: dict[str, Reading] | dict[str, Writing]) -> dict[Option, list[str]]:
    """Each option of `READINGS` or `WRITINGS`, with the names of the formats that take it."""
    users: dict[Option, list[str]] = {}
    for name, side in formats.items():
        for option in side.options:
            users.setdefault(option, []).append(name)
    return users
