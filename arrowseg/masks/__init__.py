"""Encode, decode, measure and combine masks. A blob's first byte names its codec."""

try:
    import arrowseg.masks._kernel  # noqa: F401
except ImportError as error:
    from arrowseg.diagnostics.errors import MissingExtraError

    raise MissingExtraError(
        f"The C kernel of arrowseg is not built for this Python, in {__path__[0]} ({error}). "
        "Build it by running `pip install -e .` at the top of the checkout, which needs a C compiler."
    ) from error

from arrowseg.masks.algebra import (
    mask_difference,
    mask_intersection,
    mask_union,
    mask_union_agg,
)
from arrowseg.masks.convert import (
    bbox,
    decode,
    decode_all,
    decode_crop,
    encode,
    encode_all,
    encode_label_map,
    from_coco_rle,
    info,
    place_in_frame,
    resize_nearest,
    to_coco_rle,
)
from arrowseg.masks.measures import (
    box_iou,
    mask_area,
    mask_axes,
    mask_bbox,
    mask_centroid,
    mask_contains,
    mask_distance,
    mask_intersection_area,
    mask_iou,
    mask_perimeter,
    mask_to_rle,
    raster_stats,
)
from arrowseg.masks.morphology import (
    mask_components,
    mask_dilate,
    mask_erode,
    mask_fill_holes,
    mask_holes,
    mask_remove_small,
    mask_resize,
)
from arrowseg.masks.places import ground_area, mask_geometry, pixel_lat, pixel_lon

__all__ = [
    "bbox",
    "box_iou",
    "decode",
    "decode_all",
    "decode_crop",
    "encode",
    "encode_all",
    "encode_label_map",
    "from_coco_rle",
    "ground_area",
    "info",
    "mask_area",
    "mask_axes",
    "mask_bbox",
    "mask_centroid",
    "mask_components",
    "mask_contains",
    "mask_difference",
    "mask_dilate",
    "mask_distance",
    "mask_erode",
    "mask_fill_holes",
    "mask_geometry",
    "mask_holes",
    "mask_intersection",
    "mask_intersection_area",
    "mask_iou",
    "mask_perimeter",
    "mask_remove_small",
    "mask_resize",
    "mask_to_rle",
    "mask_union",
    "mask_union_agg",
    "pixel_lat",
    "pixel_lon",
    "place_in_frame",
    "raster_stats",
    "resize_nearest",
    "to_coco_rle",
]
