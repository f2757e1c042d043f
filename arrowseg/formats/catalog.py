"""Every format's name, options and help, as plain data.

Detection, the command line, the error messages and the manual's tables all come from here. A format's code is
named and not imported, so that it loads only when it is used.
"""

from dataclasses import dataclass, field, replace
from enum import Enum, auto


class Takes(Enum):
    """What an option's value is. A reader gets each path as a `Location` that is known to exist."""

    SWITCH = auto()
    TEXT = auto()
    WHOLE_NUMBER = auto()
    NAMES = auto()
    # Names, or the path of a file that lists them.
    NAMES_OR_FILE = auto()
    # Or a folder, if the reader can use one.
    FILE = auto()
    FOLDER = auto()
    # One path or several, each a file or a folder. A reader gets a list.
    PATHS = auto()


@dataclass(frozen=True)
class Option:
    """A keyword of `ingest` or `export`, and a flag of that command. Formats that share a name share one."""

    name: str
    takes: Takes = field(compare=False)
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
    # Whether it is one of the layouts that are equally specific. A source that is in two of them is an error.
    can_tie: bool = False


@dataclass(frozen=True)
class Writing:
    # Below `arrowseg.formats`, and the name of the `FormatWriter` in it.
    module: str
    writer: str
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Format:
    name: str
    # What a user has, to complete the phrase "I have ...", and what they might call its download.
    summary: str
    example: str
    # Its page in `docs/formats`.
    page: str
    reading: Reading | None = None
    writing: Writing | None = None


_ALL_CLASSES = Option("all_classes", Takes.SWITCH, "Keep all 34 classes, and not just the 19 that are scored")
_CLASSES = Option(
    "classes", Takes.NAMES_OR_FILE, "The names of the classes from value or bit 0, or a file of them"
)
_CONFIG = Option("config", Takes.FILE, "A training config that declares tasks")
_DISSOLVE = Option("dissolve", Takes.SWITCH, "Write a row for each region of a class, joined across tiles")
_FLATTEN = Option("flatten", Takes.SWITCH, "Write one layer for each image, so that masks hide each other")
_IMAGES = Option("images", Takes.FOLDER, "The folder or archive of the photos, or for a map one scene")
_SCENES = replace(_IMAGES, takes=Takes.FILE)
_LABEL_COLUMN = Option("label_column", Takes.TEXT, "The column that has each feature's class")
_KIND = Option("kind", Takes.TEXT, "Whether the values are classes, or else amounts", ("mask", "raster"))
_LAYER = Option("layer", Takes.TEXT, "The layer to read, where there are several")
_ONLY = Option("only", Takes.NAMES, "Read just these categories and tasks")
_SHAPES = Option("shapes", Takes.TEXT, "What to write for each object", ("segments", "boxes"))
_SHARD_SIZE = Option("shard_size", Takes.WHOLE_NUMBER, "How many frames each file has; by default 1,000")
_SPLITS = Option("splits", Takes.PATHS, "Split files that are kept elsewhere")
_TASK_TYPE = Option("task_type", Takes.TEXT, "The type of the task, such as segment, bin_segment or regress")
_TRACKS = Option(
    "tracks", Takes.TEXT, "Whether lines end in a track's number, where they do not show it", ("yes", "no")
)
_VISTAS_VERSION = Option(
    "vistas_version", Takes.TEXT, "The version to read, such as v1.2; by default the newest"
)
_VOID = Option("void", Takes.WHOLE_NUMBER, "The pixel value of void, where the class is not known")

# Detection takes the first that matches, so a format with a loose test comes late.
FORMATS = (
    Format(
        "seamseg",
        "Panoptic street scenes, as PNGs of segment ids",
        "streets",
        "seamseg.md",
        Reading("seamseg.reader", "seamseg's metadata.bin"),
        Writing("seamseg.writer", "SeamsegWriter", (_FLATTEN,)),
    ),
    Format(
        "vidlabel",
        "Video annotations, with a Parquet table for each video",
        "clips",
        "vidlabel.md",
        Reading("vidlabel.reader", "manifest.json beside vocab.json"),
        Writing("vidlabel.writer", "VidlabelWriter"),
    ),
    Format(
        "satlas",
        "Satellite tiles, with a folder for each task and example",
        "solar_farm.tar",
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
        "vector",
        "Features on a map, as GeoJSON, GeoPackage, Shapefile or GeoParquet",
        "fields.gpkg --like TILES --label-column crop",
        "vector.md",
        Reading(
            "vector.reader",
            "a GeoJSON, GeoPackage, Shapefile or GeoParquet file",
            (_LABEL_COLUMN, _LAYER, _SCENES, _CLASSES),
        ),
    ),
    Format(
        "sa1b",
        "SA-1B, with a JSON file of masks for each photo",
        "sa_000000.tar",
        "sa1b.md",
        Reading("sa1b", "JSON files that each have an image and its annotations", (_IMAGES,)),
    ),
    Format(
        "coco-panoptic",
        "COCO's panoptic segments, as colour PNGs and a JSON file",
        "annotations/panoptic_val2017.json",
        "coco.md",
        Reading("coco.panoptic", "a COCO JSON file with segments_info", (_IMAGES,)),
        Writing("coco.panoptic", "PanopticWriter"),
    ),
    Format(
        "coco",
        "COCO's instances, as polygons, run lengths or boxes",
        "annotations_trainval2017.zip --images val2017.zip",
        "coco.md",
        Reading("coco.instances", "a COCO JSON file of images and annotations", (_IMAGES,)),
        Writing("coco.instances", "InstancesWriter"),
    ),
    Format(
        "coco-results",
        "A model's detections, as COCO's list of results",
        "results.json --like TRUTH",
        "coco.md",
        Reading("coco.results", "a JSON list of COCO results"),
        Writing("coco.results", "ResultsWriter"),
    ),
    Format(
        "cityscapes",
        "Cityscapes",
        "gtFine_trainvaltest.zip --images leftImg8bit_trainvaltest.zip",
        "cityscapes.md",
        Reading(
            "cityscapes.reader",
            "gtFine/ or gtCoarse/, or *_instanceIds.png files",
            (_IMAGES, _ALL_CLASSES, _CLASSES),
            can_tie=True,
        ),
    ),
    Format(
        "vistas",
        "Mapillary Vistas",
        "mapillary-vistas.zip",
        "vistas.md",
        Reading(
            "vistas",
            "Vistas's config.json beside its split folders",
            (_IMAGES, _VISTAS_VERSION),
            can_tie=True,
        ),
    ),
    Format(
        "satlas-raw",
        "SatlasPretrain, as its tars unpack",
        "satlas",
        "satlas-raw.md",
        Reading(
            "satlas_raw.reader",
            "tile folders in static/ or dynamic/, or with vector.json",
            (_ONLY, _IMAGES, _SPLITS),
            can_tie=True,
        ),
    ),
    Format(
        "voc",
        "Pascal VOC and SBD, or the like from CVAT or LabelMe",
        "VOCtrainval_11-May-2012.tar",
        "voc.md",
        Reading("voc", "a SegmentationClass/ folder", (_IMAGES, _SPLITS, _CLASSES, _VOID), can_tie=True),
    ),
    Format(
        "davis",
        "DAVIS or YouTube-VOS",
        "DAVIS-2017-trainval-480p.zip",
        "davis.md",
        Reading(
            "davis.reader",
            "Annotations/ with a folder of PNGs for each video",
            (_IMAGES, _SPLITS, _VOID),
            can_tie=True,
        ),
        Writing("davis.writer", "DavisWriter"),
    ),
    Format(
        "yolo",
        "YOLO, with a text file of polygons or boxes for each photo",
        "my-yolo",
        "yolo.md",
        Reading(
            "yolo.reader",
            "a YAML file with names beside labels/ or images/, or text files of shapes",
            (_IMAGES, _CLASSES, _TRACKS),
            can_tie=True,
        ),
        Writing("yolo.writer", "YoloWriter", (_SHAPES,)),
    ),
    Format(
        "parquet",
        "The store's own tables, as plain Parquet files",
        "tables",
        "parquet.md",
        Reading("parquet.reader", "the folders datasets/ and samples/ of Parquet files", can_tie=True),
        Writing("parquet.writer", "ParquetWriter"),
    ),
    Format(
        "labelme",
        "LabelMe, with a JSON file of shapes for each photo",
        "data_annotated",
        "labelme.md",
        Reading(
            "labelme.reader",
            "JSON files that each have shapes and an imagePath",
            (_IMAGES, _SPLITS, _CLASSES),
        ),
    ),
    Format(
        "png",
        "Class maps, in which a pixel's value is its class",
        "ADEChallengeData2016.zip",
        "png.md",
        Reading(
            "png.reader",
            "a folder of class-id PNGs, perhaps as masks/ beside images/",
            (_CLASSES, _VOID, _IMAGES, _SPLITS),
        ),
        Writing("png.writer", "PngWriter", (_VOID,)),
    ),
    Format(
        "geotiff",
        "Label rasters as GeoTIFF files",
        "labels --images scenes",
        "geotiff.md",
        Reading(
            "geotiff.reader", "a .tif file, or a folder of them", (_CLASSES, _KIND, _VOID, _SCENES, _SPLITS)
        ),
        Writing("geotiff.writer", "GeoTiffWriter", (_VOID,)),
    ),
    Format(
        "geoparquet",
        "Outlines and boxes in longitude and latitude",
        "farms.parquet",
        "geoparquet.md",
        writing=Writing("geoparquet.writer", "GeoParquetWriter", (_DISSOLVE,)),
    ),
    Format(
        "webdataset",
        "Tar files of photos, label maps and objects, for WebDataset",
        "shards",
        "webdataset.md",
        writing=Writing("shards.webdataset", "WebDatasetWriter", (_SHARD_SIZE,)),
    ),
    Format(
        "huggingface",
        "Parquet files and a card, for Hugging Face's datasets",
        "my-dataset",
        "huggingface.md",
        writing=Writing("shards.huggingface", "HuggingFaceWriter", (_SHARD_SIZE,)),
    ),
)

READINGS = {format_.name: format_.reading for format_ in FORMATS if format_.reading}
WRITINGS = {format_.name: format_.writing for format_ in FORMATS if format_.writing}


def users_of_options(formats: dict[str, Reading] | dict[str, Writing]) -> dict[Option, list[str]]:
    """Each option of `READINGS` or `WRITINGS`, with the names of the formats that take it."""
    users: dict[Option, list[str]] = {}
    for name, side in formats.items():
        for option in side.options:
            users.setdefault(option, []).append(name)
    return users
