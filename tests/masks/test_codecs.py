import json
import re
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import zstandard

from arrowseg import ArrowsegError, DataError, UsageError, masks
from tests.masks import edge_delta_blob, vidlabel_blob
from tests.masks.shapes import random_masks, tight_box

ROOT = Path(__file__).parents[2]
VECTORS = json.loads((ROOT / "schema/vectors.json").read_text())
DISC = np.hypot(*np.ogrid[-30:30, -40:40]) < 25


def plain_decode(blob):
    if blob[0] != 128:
        return (vidlabel_blob if blob[0] == 1 else edge_delta_blob).decode(blob)
    height, width, bits = struct.unpack_from("<IIB", blob, 1)
    planes = np.frombuffer(zstandard.decompress(blob[10:]), np.uint8).reshape(-1, height, width)
    return (
        sum(plane.astype(int) << 8 * number for number, plane in enumerate(planes)).cumsum(axis=0) % 2**bits
    )


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: f"{vector['codec']} {vector['name']}")
def test_the_published_vectors_decode(vector):
    blob = bytes.fromhex(vector["hex"])
    expected = np.repeat(*np.reshape(vector["runs"], (-1, 2)).T).reshape(vector["shape"])
    assert np.array_equal(masks.decode(blob), expected)
    assert np.array_equal(plain_decode(blob), expected)


def test_the_kernel_has_the_published_priors():
    source = (ROOT / "arrowseg/masks/kernel/priors.c").read_text()
    assert re.findall(r"\d+", source) == re.findall(r"\d+", edge_delta_blob.PRIORS)


def test_a_decoder_written_from_the_specification_reads_edge_delta():
    given = random_masks(3, 150)
    blobs = masks.encode_all(given, codec="edge_delta")
    assert sum(blob[0] == 129 for blob in blobs) > 100
    for mask, blob in zip(given, blobs, strict=True):
        assert np.array_equal(plain_decode(blob), mask)


def test_edge_delta_is_never_larger_than_the_default():
    given = [*random_masks(4, 200), np.indices((200, 200)).sum(axis=0) % 2]
    pairs = list(zip(masks.encode_all(given, codec="edge_delta"), masks.encode_all(given), strict=True))
    assert all(
        compact == plain or (compact[0] == 129 and len(compact) <= len(plain)) for compact, plain in pairs
    )
    assert pairs[-1][0][0] == 1


@pytest.mark.parametrize("width", [1, 8, 61, 64, 512, 20001])
@pytest.mark.parametrize("size", [63, 64, 2047, 2048, 2049, 6144])
def test_any_plane_decodes_as_numpy_unpacks_it(width, size):
    """Stretches of every length, through rows, padding, and the pieces that the kernel takes at a time."""
    rng, row_bytes = np.random.default_rng([width, size]), (width + 7) // 8
    height = -(-size // row_bytes)
    for share in (0, 1e-4, 0.02, 1):
        flips = rng.random(8 * row_bytes * height) < share
        for bits in (flips.cumsum() % 2 == 0, flips.cumsum() % 2 == 1):
            header = vidlabel_blob.HEADER.pack(1, height + 2, width + 3, 2, 1, height, width)
            blob = header + zstandard.compress(np.packbits(bits).tobytes())
            expected = vidlabel_blob.decode(blob)
            assert np.array_equal(masks.decode(blob), expected)
            assert masks.encode(expected) == vidlabel_blob.encode(expected)


@pytest.mark.parametrize("options", [{}, {"content_size": False}, {"set_padding": True}])
def test_each_side_reads_the_others_bitpack(options):
    for mask in random_masks(5, 100):
        assert np.array_equal(masks.decode(vidlabel_blob.encode(mask, **options)), mask)
        assert masks.encode(mask) == vidlabel_blob.encode(mask)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_rasters_keep_every_value(dtype):
    rng = np.random.default_rng(6)
    for shape in [(1, 1), (7, 65), (40, 3)]:
        values = rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        blob = masks.encode(values, "raster_zstd")
        assert masks.decode(blob).dtype == dtype
        assert np.array_equal(masks.decode(blob), values)
        assert np.array_equal(plain_decode(blob), values)


@pytest.mark.parametrize("codec", ["bitpack_zstd", "edge_delta"])
def test_vidlabels_functions_agree_with_numpy(codec):
    for mask in random_masks(7, 80):
        blob, (x0, y0, x1, y1) = masks.encode(mask, codec), tight_box(mask)
        height, width = mask.shape
        facts = {"height": height, "width": width, "y0": y0, "x0": x0, "h": y1 - y0, "w": x1 - x0}
        assert masks.info(blob) == facts | {"empty": not mask.any()}
        assert masks.bbox(blob) == ((x0, y0, x1, y1) if mask.any() else None)
        crop, top, left = masks.decode_crop(blob)
        assert np.array_equal(crop, mask[y0:y1, x0:x1])
        assert np.array_equal(masks.place_in_frame(crop, left, top, width, height), mask)
        assert np.array_equal(masks.from_coco_rle(masks.to_coco_rle(blob)), mask)


def test_resizing_samples_at_pixel_centres():
    assert masks.resize_nearest([[0, 1, 0, 0, 0, 0]], 2, 2).tolist() == [[True, False]] * 2
    assert masks.resize_nearest([[1, 0]], 1, 4).tolist() == [[True, True, False, False]]


@pytest.mark.parametrize("mask", [np.zeros(3), np.zeros((2, 2, 2)), [[0.5]], "mask"])
def test_what_is_no_mask_is_refused(mask):
    with pytest.raises(UsageError):
        masks.encode(mask)


@pytest.mark.parametrize("codec", ["bitpack_zstd", "edge_delta", "raster_zstd"])
def test_a_damaged_blob_raises_or_decodes_but_never_crashes(codec, monkeypatch):
    monkeypatch.setenv("ARROWSEG_MAX_PIXELS", "1000000")
    blob = masks.encode(DISC.view(np.uint8), codec)
    for damaged in [*(blob[:end] for end in range(len(blob))), blob + b"\0"]:
        with pytest.raises(DataError):
            masks.decode(damaged)
    for at in range(8 * len(blob)):
        flipped = bytearray(blob)
        flipped[at // 8] ^= 1 << at % 8
        try:
            decoded = masks.decode(bytes(flipped))
        except ArrowsegError:
            continue
        assert decoded.size <= 1_000_000


@pytest.mark.parametrize(
    ("blob", "cause"),
    [
        (struct.pack("<B6I", 1, 2**20, 2**20, 0, 0, 0, 0), "ARROWSEG_MAX_PIXELS"),
        (struct.pack("<B6I", 1, 2**14, 2**14, 0, 0, 2**14, 2**14) + zstandard.compress(b"1"), "too short"),
        (struct.pack("<B6I", 1, 8, 8, 4, 4, 8, 8), "outside its frame"),
        (bytes([129, 128, 128, 1, 128, 128, 1, 0, 0, 128, 128, 1, 128, 128, 1, 200]), "damaged"),
        (b"\x07" + bytes(30), "no codec"),
    ],
)
def test_a_header_cannot_claim_memory(blob, cause):
    tracemalloc.start()
    with pytest.raises(DataError, match=cause):
        masks.decode(blob)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
