"""Which TIFFs Pillow reads as GDAL does. It opens many others too, and gives wrong values in silence."""

from PIL import ExifTags
from PIL import TiffImagePlugin as tiff

# GeoTIFF's pixel scale, tie points, matrix and keys, and GDAL's metadata and nodata.
GEOTIFF_TAGS = frozenset((33550, 33922, 34264, 34735, 42112, 42113))
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_UNCOMPRESSED, _WHITE_IS_ZERO, _PALETTE, _PREMULTIPLIED = 1, 0, 3, 1
# Pillow's wheels lack it, and say so on stderr.
_WEBP = 50001


def is_read_by_pillow(image: tiff.TiffImageFile) -> bool:
    tags = image.tag_v2
    bands, bits = tags.get(tiff.SAMPLESPERPIXEL, 1), max(tags.get(tiff.BITSPERSAMPLE, (1,)))
    number = (bits, max(tags.get(tiff.SAMPLEFORMAT, (_UNSIGNED,))))
    colours = tags.get(tiff.PHOTOMETRIC_INTERPRETATION)
    is_sparse = 0 in tags.get(tiff.TILEOFFSETS, tags.get(tiff.STRIPOFFSETS, ()))
    if is_sparse or bands != len(image.getbands()) or tags.get(tiff.COMPRESSION) == _WEBP:
        return False
    # A viewer inverts, turns and blends what a GIS takes as it is stored.
    if not GEOTIFF_TAGS.isdisjoint(tags) and (
        colours == _WHITE_IS_ZERO
        or tags.get(ExifTags.Base.Orientation, 1) != 1
        or _PREMULTIPLIED in tags.get(tiff.EXTRASAMPLES, ())
        or number == (16, _SIGNED)
        or (bits == 1 and colours != _PALETTE)
    ):
        return False
    if colours == _PALETTE:
        return bool(bits <= 8)
    if number == (8, _UNSIGNED):
        return True
    if bands > 1:
        return False
    is_swapped_twice = tags.prefix == tiff.MM and tags.get(tiff.COMPRESSION, _UNCOMPRESSED) != _UNCOMPRESSED
    if number in ((16, _SIGNED), (32, _SIGNED), (32, _FLOAT)):
        return not is_swapped_twice
    return number in ((1, _UNSIGNED), (16, _UNSIGNED))
