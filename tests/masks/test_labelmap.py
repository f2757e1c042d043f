import io
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks.labelmap import LabelMap
from tests.masks import pngs
from tests.masks.shapes import random_labels

SMALL = np.arange(48).reshape(6, 8)


def read(data):
    return LabelMap.from_png(data).to_array()


@pytest.mark.parametrize("filters", [[0], [1], [2], [3], [4], [4, 2, 0, 3, 1, 2, 4]], ids=str)
@pytest.mark.parametrize(("depth", "color_type"), [(8, 0), (16, 0), (8, 3)])
def test_plain_pngs_read_as_in_pillow_under_every_filter(filters, depth, color_type):
    rng = np.random.default_rng([depth, *filters])
    for _ in range(20):
        labels = random_labels(rng, 2**depth - 1)
        data = pngs.write(labels, depth=depth, color_type=color_type, filters=filters)
        label_map = LabelMap.from_png(data)
        assert (label_map.height, label_map.width, label_map.depth) == (*labels.shape, depth)
        assert_array_equal(label_map.to_array(), np.asarray(Image.open(io.BytesIO(data))), strict=True)
        assert_array_equal(label_map.to_array(), labels)


@pytest.mark.parametrize("depth", [8, 16])
def test_arbitrary_residuals_unfilter_as_in_pillow(depth):
    rng = np.random.default_rng(depth)
    for _ in range(40):
        residuals = random_labels(rng, 2**depth - 1)
        lines = np.frombuffer(pngs.scanlines(residuals, depth), np.uint8).reshape(len(residuals), -1).copy()
        lines[:, 0] = rng.integers(5, size=len(lines))
        data = pngs.assemble(*residuals.shape, lines.tobytes(), depth=depth)
        assert_array_equal(read(data), np.asarray(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("depth", "color_type"), [(1, 0), (2, 0), (4, 0), (8, 0), (16, 0), (1, 3), (2, 3), (4, 3), (8, 3)]
)
def test_stored_integers_are_never_rescaled(depth, color_type, interlaced):
    rng = np.random.default_rng(depth)
    for shape in [(1, 1), (3, 2), (19, 21)]:
        labels = rng.integers(2**depth, size=shape)
        data = pngs.write(labels, depth=depth, color_type=color_type, interlaced=interlaced, filters=range(5))
        assert_array_equal(read(data), labels.astype(np.uint16 if depth == 16 else np.uint8), strict=True)


@pytest.mark.parametrize(("color_type", "colors", "alphas"), [(2, 3, 0), (6, 3, 1), (4, 1, 1)])
def test_equal_colour_channels_read_as_grey(color_type, colors, alphas):
    pixels = np.dstack([SMALL] * colors + [255 - SMALL] * alphas)
    assert_array_equal(read(pngs.write(pixels, color_type=color_type)), SMALL)


def test_transparency_and_huge_text_chunks_change_nothing():
    extra = pngs.chunk(b"tRNS", b"\0\1") + pngs.chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(2**22)))
    assert_array_equal(read(pngs.write(SMALL, interlaced=True, extra=extra)), SMALL)


def test_pillows_pixel_limit_is_not_in_the_way(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 4)
    assert_array_equal(read(pngs.write(SMALL, interlaced=True)), SMALL)
    assert Image.MAX_IMAGE_PIXELS == 4


def jpeg():
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (jpeg(), "JPEG"),
        (b"", "not a PNG"),
        (pngs.write(np.dstack([SMALL, SMALL, SMALL + 1]), color_type=2), "true-colour"),
        (pngs.write(np.dstack([SMALL] * 3), depth=16, color_type=2), "16-bit channels"),
        (pngs.assemble(6, 8, pngs.scanlines(SMALL[:5])), "ends early"),
        (pngs.assemble(6, 16, pngs.scanlines(SMALL[:5]), depth=4), "ends early"),
        (pngs.assemble(5, 8, pngs.scanlines(SMALL)), "does not inflate"),
        (pngs.assemble(1, 1, b"\5\0"), "filter"),
        (pngs.assemble(1, 1, b"\5\0", depth=4), "damaged"),
        (pngs.assemble(0, 1, b""), "no form"),
        (pngs.assemble(1, 1, b"\0\0", depth=3), "no form"),
        (pngs.assemble(20_000, 20_000, b"\0\0"), "too short"),
        (pngs.assemble(2**31, 2**31, b"\0\0"), "ARROWSEG_MAX_PIXELS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_hold_no_sound_ids_are_refused_with_the_cause(data, cause):
    with pytest.raises(DataError, match=cause):
        LabelMap.from_png(data)


def test_every_truncation_and_flipped_byte_is_noticed():
    data = pngs.write(SMALL)
    for at in range(len(data)):
        for broken in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(DataError):
                LabelMap.from_png(broken)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "u4", "i4", "i8"])
def test_split_gives_the_pixels_of_each_value_and_bit(dtype):
    rng = np.random.default_rng(3)
    for _ in range(15):
        labels = random_labels(rng, min(np.iinfo(dtype).max, 2**32 - 1))
        label_map = LabelMap.from_array(labels.astype(dtype))
        assert label_map.values() == np.unique(labels).tolist()
        assert_array_equal(label_map.to_array(), labels)
        values = [*label_map.values()[:20], 77, -1, 2**32, int(labels[0, 0])]
        bits = [0, 1, 7, 15, 31, 40]
        by_value, by_bit = label_map.split(values), label_map.split_bits(bits)
        assert_array_equal([by_value.array(i) for i in range(len(values))], [labels == v for v in values])
        assert_array_equal([by_bit.array(i) for i in range(len(bits))], [labels >> b & 1 for b in bits])


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("width", [1, 16, 64, 65, 66, 129, 4096, 4097, 4098, 8300])
def test_rows_of_any_width_and_any_number_of_spans_read_back(width, depth):
    rng = np.random.default_rng(width)
    changes = rng.random((15, width)) < rng.choice([0, 0.002, 0.02, 0.3, 1], (15, 1))
    labels = np.cumsum(changes * rng.integers(2**depth, size=changes.shape), axis=1) % 2**depth
    assert_array_equal(read(pngs.write(labels, depth=depth, filters=[4, 4, 1, 4, 2, 3, 0])), labels)
    for dtype in (f"u{depth // 8}", "u4"):
        assert_array_equal(LabelMap.from_array(labels.astype(dtype)).to_array(), labels)


def test_neighbours_that_are_renumbered_alike_become_one_run():
    merged = LabelMap.from_array([[1, 2, 3, 1], [2, 2, 1, 3]]).renumber({1: 7, 2: 7, 3: 0})
    assert merged.split([7]).of_mask(0).tolist() == [[0, 0, 2], [0, 3, 4], [1, 0, 3]]


@pytest.mark.parametrize(
    ("labels", "error"),
    [([[-1]], DataError), ([[2**32]], DataError), ([[0.5]], UsageError), ([1], UsageError)],
)
def test_arrays_that_are_not_ids_are_refused(labels, error):
    with pytest.raises(error, match="label map"):
        LabelMap.from_array(labels)


def test_real_label_pngs_read_as_in_pillow(corpus):
    paths = [*sorted(corpus.glob("seamseg-*/msk/*.png"))[::8], *corpus.glob("satlas*/**/gt.png")]
    assert paths
    for path in paths:
        assert_array_equal(read(path.read_bytes()), np.asarray(Image.open(path)))


def test_a_mask_that_lies_only_in_the_alpha_channel_is_refused():
    with pytest.raises(DataError, match="transparency"):
        LabelMap.from_png(pngs.write(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]]), color_type=6))
