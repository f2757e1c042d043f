"""Every warning that a report can hold, and what it means. `docs/warnings.md` is made from this table.

Users' programs look for these codes, so one that has been released keeps its spelling.
"""

from enum import Enum, unique


@unique
class Code(Enum):
    """A member's name, in lower case, is the code that users see. Its value is its meaning."""

    AUTHOR_LOST = "The format has no place for the column `author`."
    BINARY_MAPS = "A video's maps have only 0 and 255, so 255 was read as its one object."
    BLANK_RASTER = "A labelled sample had no raster, so Satlas export wrote one of zeros."
    BOX_ROWS_LOST = "The format has no box rows, so they were left out."
    BOXES_AS_POLYGONS = "Boxes beside masks were written as polygons of four corners."
    CAPTIONS = "A COCO file has captions, which were left out."
    CHIP_SIZES = "The examples of a Satlas export are not squares of one size, which its training needs."
    CLIPPED_BOXES = "YOLO export cut boxes at the edge of the frame."
    CONFIDENCE_LOST = "The format has no place for the column `confidence`."
    CONVERTED_IMAGES = (
        "The program that reads the format would misread these photos, so their files were changed."
    )
    COVERED_PIXELS = "The format has one id for each pixel, so later masks hide these pixels of earlier ones."
    CURRENT_IS_BEHIND = "The store's `current/` folder does not show the newest version."
    DATASET_METADATA_DIFFERS = "An appended source has another format or other metadata than its dataset."
    DEFAULT_VOID = "Pixels of value 0 made no rows, since 0 is void by default."
    EMPTY_MASK_LOST = "vidlabel export left out masks that have no pixels."
    EMPTY_MASKS = "A PNG of ids cannot hold masks that have no pixels, so they were left out."
    EMPTY_POLYGON = "COCO polygons that cover no pixel became empty masks."
    EMPTY_SEGMENTS = "Panoptic segments are listed but have no pixels."
    EMPTY_SELECTION = "No sample matches the selection."
    EMPTY_SHAPES = "Shapes with no area were left out of the export."
    EMPTY_SPLIT = "A split file lists no sample."
    EXTRA_IMAGES = "The format has one image for each sample, so other captures and bands were left out."
    EXTRA_LOST = "The format has no place for what `extra` keeps for other formats."
    FILTERED_SAMPLES = "Samples with no row that matches the filter were left out."
    FRAME_SIZE = "No file of an exported Satlas example gives the size of its frame."
    GEOREFERENCE = "The name of an exported Satlas folder does not give its sample's place on the map."
    GEOREFERENCE_LOST = "The format has no place for where a sample lies on the map."
    IMAGES_LEFT_OUT = "Images in a compressed tar cannot be referred to, and `embed` was not given."
    IMAGES_LOST = "The format has no place for images."
    IMAGES_NOT_LINKED = (
        "A link cannot lead into an archive or a bucket, or lie in a bucket, so images were copied."
    )
    IRREGULAR_METADATA = (
        "Keys of seamseg's `metadata.bin` do not fit its categories. They are kept in `extra`."
    )
    IS_CROWD_LOST = "The format has no place for the column `is_crowd`."
    JOINED_LAYERS = "A seamseg segment that lies in several layers became one mask."
    LAYERS = "seamseg export wrote several layers for an image, and its panoptic model takes one."
    LIKE_DIFFERS = "With `like=`, the source's own splits and images were not used."
    LIKELY_VOID = "Class maps have the value 255, which became a class but is probably void."
    LOST_SPLITS = "A single COCO file cannot say which split a sample is in."
    MADE_SCORES = "COCO results need a score, so rows with no confidence were given 1."
    MANY_VALUES = "Class maps have so many values that they may be photos, soft edges or instance ids."
    MARKER_ROWS_LOST = "The format has no marker rows, so they were left out."
    MASK_ROWS_LOST = "The format has no mask rows, so they were left out."
    MASKS_AS_BOXES = "YOLO export wrote masks as boxes."
    MERGED_MASKS = "A class map has one mask for each class, so masks of one class were merged."
    MISSING_IMAGE = "An image that a sample refers to is not there."
    MISSING_SPLIT = "Splits that the format expects are not there."
    MOVED_TO_EXTRA = "vidlabel forbids these values, so they were written under `extra.arrowseg`."
    NAIP_IMAGES = "SatlasPretrain's NAIP images, which lie at zoom 17, were left out."
    NO_ANNOTATIONS = (
        "The source has no labels for these samples, as in a test split, so they are not labelled."
    )
    NO_GEOREFERENCE = "These samples have no place on the map."
    NO_IMAGE = "No image was found for these samples."
    NO_LABELS = "Photos that have no label file were left out."
    NO_ROWS = "GeoParquet has a row for each shape, so samples with no shape do not show."
    NOT_A_NUMBER = "A JSON file has `NaN` or `Infinity`, which were read as null."
    NOT_IN_SOURCE = "The source lacks samples of the dataset that `like=` names. They are not labelled."
    ONE_PNG = "A Satlas `gt.png` holds masks or one raster, so other rows were left out."
    ORIGIN_LOST = "The format has no place for the column `origin`."
    OTHER_COCO_FILE = "The source has further COCO files, which were not read."
    OTHER_FORMAT = "The source was read as one format, and another would give it more."
    OTHER_VERSIONS = "The source has further versions of its labels, which were not read."
    OUTLINED_POLYGONS = (
        "Satlas masks were stored with an outline by arrowseg 0.1. Their vertices were exported."
    )
    PALETTES_DIFFER = "Class maps give one value different colours, so the value may not mean one class."
    PHOTO_SIZE = "A photo does not have the size of its labels, either as stored or upright."
    PREFIXED_IDS = "Two splits use one id, so each `video_id` starts with its split."
    RASTER_ROWS_LOST = "The format has no raster rows, so they were left out."
    RELATIVE_COORDINATES = (
        "COCO shapes lie between 0 and 1, so they may be shares of the image and not pixels."
    )
    RENAMED = "Names that the format does not allow were changed."
    RENAMED_FILES = "COCO file names that were taken or unsafe were changed."
    RENUMBERED = "vidlabel export gave annotations new ids."
    RENUMBERED_ANNOTATIONS = "COCO export gave annotations new ids."
    RENUMBERED_IMAGES = "COCO export gave images new ids."
    RENUMBERED_LABELS = "The format cannot use these labels' ids, so they were given others."
    RENUMBERED_SEGMENTS = "The format cannot use these segment ids, so they were given others."
    REPEATED_IDS = "A COCO file gives several annotations one id."
    REPEATED_LINE = "A split file lists a sample twice."
    RESHAPED = "COCO objects in a wrong form that has one meaning were read as meant."
    ROTATED_BOXES = "COCO boxes have a rotation, which their rows do not show."
    SCORE_OUT_OF_RANGE = "Scores outside 0 to 1 are kept in `extra`, and not in `confidence`."
    SHORT_POLYGON = "COCO polygons of fewer than three points were skipped."
    SPAN_LOST = "A marker that spans several frames was written on its first."
    SPLIT_WITHOUT_SAMPLE = "A Satlas split lists examples that are not there."
    SPLITS_LOST = "The format has no place for these samples' splits."
    STATUS_LOST = "The format has no place for the column `status`."
    STRAY_LAYER = "A seamseg mask layer follows a gap in the numbers, and was not read."
    TASK_LABEL = "Satlas names a raster or a value after its task, so the row's own label is lost."
    TOO_MANY_CATEGORIES = "A seamseg folder names category 255, which seamseg keeps for void."
    TRACK_ID_LOST = "The format has no place for the column `track_id`."
    UNFIT_IMAGES = "Satlas cannot open these exported images, as they are not 8-bit RGB."
    UNKNOWN_FILE = "The source has files that its format does not use."
    UNKNOWN_ID = "A split file lists an id that the source does not have."
    UNKNOWN_NAME = "The option `only` has a name that is no known category or task."
    UNLABELLED = "Samples that nobody labelled were left out."
    UNLISTED_MASK = "seamseg's `metadata.bin` does not list these mask files, so they were not read."
    UNNAMED_CLASS = "Classes with no name were named `class_<n>`."
    UNSCORED_CLASSES = "Segments of classes that the benchmark does not score became void."
    UNUSED_CONFIG = "The Satlas config describes none of the source's tasks."
    UNUSED_LABELS = "seamseg holds 255 categories, so labels with no selected row were left out."
    VIDEO_SPLIT = "The format has no videos, so each labelled frame became a sample."
    VIEW_ID_LOST = "The format has no place for the column `view_id`."
    VIEW_LOST = "vidlabel views of videos that are not selected were left out."
    VOID_CLASS = "The list of classes gives a name to the void value, which makes no rows."
    WORST_IOU = "YOLO export wrote masks as polygons. The message gives the worst match."

    def __str__(self) -> str:
        return self.name.lower()
