"""Encode, decode, measure and combine masks. A blob's first byte names its codec."""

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
from arrowseg.masks.geo import latitude, longitude

__all__ = [
    "bbox",
    "decode",
    "decode_all",
    "decode_crop",
    "encode",
    "encode_all",
    "encode_label_map",
    "from_coco_rle",
    "info",
    "latitude",
    "longitude",
    "place_in_frame",
    "resize_nearest",
    "to_coco_rle",
]
