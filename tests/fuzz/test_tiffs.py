"""A TIFF with damaged tags gives pixels or a `DataError`, in bounded memory."""

import random
import struct
import tracemalloc
from collections import Counter

import pytest

from arrowseg import DataError
from arrowseg.io.images.files import in_memory
from arrowseg.io.images.windows import ImageCache, WindowedImage
from tests.fuzz.test_seeded import mutated
from tests.io.test_image_windows import BOXES, FORMS, HEIGHT, WIDTH, noise, write_tiff

RUNS = 60
MOST_BYTES = 64 << 20
NUMBERS = (0, 1, 2, 3, 5, 8, 12, 16, 17, 64, 255, 4096, 30000, 2**16 - 1, 2**24, 2**31, 2**32 - 1)


def with_a_wrong_tag(rng, data):
    """One tag's number, type, count or value is another."""
    order, is_big = "<" if data[:2] == b"II" else ">", b"+" in data[2:4]
    offset, count, entry, wide = ("Q", "Q", 20, 8) if is_big else ("I", "H", 12, 4)
    [first] = struct.unpack_from(order + offset, data, wide)
    [entries] = struct.unpack_from(order + count, data, first)
    start, code = rng.choice([(0, "H"), (2, "H"), (4, offset), (4 + wide, "H"), (4 + wide, offset)])
    number = rng.choice(NUMBERS if start else range(254, 340)) % 256 ** struct.calcsize(code)
    data = bytearray(data)
    at = first + struct.calcsize(count) + entry * rng.randrange(entries) + start
    struct.pack_into(order + code, data, at, number)
    return bytes(data)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, of the tags that it skips.
@pytest.mark.parametrize(("count", "dtype", "options"), FORMS)
def test_a_damaged_tiff_gives_pixels_or_a_data_error(tmp_path, count, dtype, options):
    sound = write_tiff(tmp_path / "a.tif", noise(count, dtype), nodata=7, **options).read_bytes()
    rng, outcomes = random.Random(0), Counter()
    tracemalloc.start()
    try:
        for run in range(RUNS):
            data = with_a_wrong_tag(rng, sound)
            data = mutated(rng, data[:600]) + data[600:] if run % 4 == 0 else data
            file, box = in_memory(data, "a.tif"), rng.choice(BOXES)
            image = WindowedImage(lambda own=file: own, "a.tif", WIDTH, HEIGHT, False, ImageCache(), 0, 0)
            try:
                assert image.pixels(box).shape[:2] == (box[3] - box[1], box[2] - box[0]), run
                assert image.bands("rgb", box)
                outcomes["read"] += 1
            except DataError as error:
                outcomes["refused" if "a.tif" in str(error) else str(error)] += 1
            assert tracemalloc.get_traced_memory()[1] < MOST_BYTES, run
    finally:
        tracemalloc.stop()
    assert set(outcomes) == {"read", "refused"}
