"""python -m tests.fuzz.bindings KERNEL CALLS: call each of a built kernel's functions with mutated arguments.

Each call must return or raise. Run under the sanitizers, this finds what the bindings fail to check.
"""

import importlib.util
import random
import sys
from collections import Counter

import numpy as np

from arrowseg import ArrowsegError, masks
from arrowseg.masks import zstd
from arrowseg.masks.codecs import layout
from tests.masks.shapes import random_masks

NUMBERS = [-(2**63), -(2**31), -1, 0, 1, 2, 3, 4, 7, 255, 2**16, 2**30, 2**31, 2**61, 2**63 - 1, 2**64]
STRANGERS = [None, "text", b"", b"\xff" * 9, 1.5, float("nan"), 1e30, (), [[]], [None], {}, object()]
REFUSALS = (
    ArrowsegError,
    TypeError,
    ValueError,
    IndexError,
    OverflowError,
    MemoryError,
    BufferError,
    StopIteration,
    AttributeError,
)
# So that a mutated size is refused, and not allocated.
LIMIT = 1 << 16


def words(*values):
    return np.array(values).tobytes()


def sound_calls(kernel):
    pixels = [np.resize(mask, (9, 12)) for mask in random_masks(3, 4)]
    blobs = layout(
        [masks.encode(mask, codec) for mask in pixels[:2] for codec in ("bitpack_zstd", "edge_delta")]
    )
    batch = kernel.decode(blobs, LIMIT, zstd.decompress)
    ids = np.arange(108, dtype=np.uint8).reshape(9, 12) % 5
    labels, rows = kernel.read_labels(ids, LIMIT), [0, 1, 2, 3]
    objects = [b'{"segmentation": [[1,1,9.5,2,4,8]]}', b'{"segmentation":{"size":[1,3],"counts":"12"}}']
    corners = words(1, 1.5, 9, 1.5, 4, 8, 1, 1.5)
    paths = words(0, 0, 1, 0, 4, 0, 0, 2, 1, 4, 0, 1, 0, 0, 3, 1, 2, 0, 2, 3)
    return [
        ("headers", blobs, LIMIT),
        ("decode", blobs, LIMIT, zstd.decompress),
        ("decode", blobs, LIMIT, zstd.decompress, 2, 5),
        ("decode_raster", masks.encode(ids, "raster_zstd"), LIMIT, zstd.decompress),
        ("encode", batch, 1, zstd.compress),
        ("from_crops", [(pixels[0], False, 0, 0, 9, 12), (pixels[1], True, 1, 2, 20, 20)], 2),
        ("paint", batch, 1, np.zeros((9, 12), bool), False, True),
        ("paint_labels", batch, rows, rows, 0, ids.copy()),
        ("from_rle", ((9, 12, masks.to_coco_rle(pixels[0], True)["counts"].encode(), True),)),
        ("rle_counts", batch, 0),
        ("read_scanlines", bytes(range(5)) * 9, 9, 1, 4, LIMIT),
        ("read_labels", ids, LIMIT),
        ("recode", labels, [0, 1, 2, 3, 4], [5, 4, 4, 2, 1]),
        ("write_labels", labels, ids.copy()),
        ("label_values", labels),
        ("split", labels, rows, False),
        ("new_memo",),
        ("recall", kernel.new_memo(), blobs, rows, 1000, LIMIT, zstd.decompress),
        ("overlaps", batch, batch),
        ("combine", batch, batch, 6),
        ("gather", (batch, batch), [7, 0, 0]),
        ("unite", batch, [1, 3]),
        ("components", batch, words(0, 1, 1, 0)),
        *(
            (name, batch, words(0.0, 1.5, 4.0, 30000.0))
            for name in ("dilate", "erode", "holes", "remove_small")
        ),
        ("distances", batch, kernel.gather((batch,), [2, 3, 0, 0])),
        ("contains", batch, rows, rows),
        *(("summarise", batch, ids.astype(dtype)) for dtype in "BHd"),
        ("list_runs", batch, 3),
        ("count_regions", batch),
        ("spread", batch, words(1, 0, 1, 3)),
        ("draw", ([[1, 1, 9.5, 2, 4, 8]], []), 0, 9, 12, LIMIT),
        ("draw", ([[(1, 1), (9, 2), (4, 8)], [(3, 3)]],), 1, 9, 12, LIMIT),
        ("draw", ([(1, 1), (9, 2)],), 2, 9, 12, LIMIT),
        ("draw_features", corners, paths, 9, 12, LIMIT),
        ("clockwise", corners, paths),
        ("draw_objects", layout(objects), words(9, 12, 1, 3), LIMIT),
        ("read_labels", ids.astype(np.int64), LIMIT),
        (
            "greedy_matches",
            words(0, 2, 3),
            words(0, 1, 1),
            words(0.6, 0.7, 0.9),
            words(0, 0, 3, 1),
            words(0.5, 0.8),
        ),
        ("meeting_boxes", *[words(*(np.arange(120.0) % 7 + np.arange(120) % 6))] * 2, 50),
        ("blob_overlaps", blobs, words(0, 1, 2, 1, 3, 3, 0, 2), LIMIT, zstd.decompress),
        ("compare_stacks", kernel.gather((batch,), rows * 3), words(5, 4, 0, 3)),
        ("most_matches", words(0, 2, 3, 5), words(0, 1, 0, 1, 2), 3),
        ("precision_curves", words(1, 2, 3), words(2, 1, 0), words(3, 0), words(0.0, 0.5, 1.0)),
        ("resample", batch, words(-1, 0, 0, 3, 8, -1), words(1, 2, 2, 7, 11), True),
        ("share_texts", words(0.0, 1.5, 9.0, 12.0, 3.0, 4.0), words(1, 3), 9.0, 12.0, 6),
        ("loops", batch, [0, 1, 0, 1]),
        *(
            (name, batch)
            for name in ("count", "measure", "rle_strings", "centroids", "perimeters", "moments", "outlines")
        ),
    ]


def mutated(rng, value, others):
    if rng.random() < 0.15:
        return rng.choice([*STRANGERS, *others])
    if isinstance(value, int | float):
        return rng.choice([*NUMBERS, value + 1, value - 1])
    if isinstance(value, list | tuple) and value:
        items, at = list(value), rng.randrange(len(value))
        items[at : at + 1] = rng.choice([[mutated(rng, items[at], others)]] * 4 + [[], [items[at]] * 2])
        return type(value)(items)
    if isinstance(value, np.ndarray):
        return rng.choice([value.T, value[::2], value[:0], value.ravel(), value.astype(rng.choice("?BHIQd"))])
    if isinstance(value, bytes) or hasattr(value, "tobytes"):
        data, at = bytearray(value), rng.randrange(len(bytes(value)) + 1)
        data[at : at + rng.choice([1, 1, 99])] = rng.randbytes(rng.choice([0, 1, 1]))
        return bytes(data)
    return rng.choice([value, lambda *_: rng.choice([[], [b""] * 9, b"", None])])


def fuzz(file, count):
    specification = importlib.util.spec_from_file_location("_kernel", file)
    kernel = importlib.util.module_from_spec(specification)
    rng, calls, outcomes = random.Random(0), sound_calls(kernel), Counter()
    assert {name for name, *_ in calls} == {name for name in dir(kernel) if name[0] != "_"}
    others = [value for _, *arguments in calls for value in arguments]
    for number in range(int(count)):
        name, *arguments = calls[number % len(calls)]
        is_sound = number < len(calls)
        for _ in range(0 if is_sound or not arguments else rng.choice([1, 1, 2])):
            at = rng.randrange(len(arguments))
            if arguments[at] is not LIMIT:
                arguments[at] = mutated(rng, arguments[at], others)
        if name == "from_crops" and isinstance(arguments[0], list):
            arguments[0] = iter(arguments[0])
        try:
            getattr(kernel, name)(*arguments)
            outcomes["returned"] += 1
        except REFUSALS:
            assert not is_sound, name
            outcomes["refused"] += 1
    print(outcomes["returned"], outcomes["refused"])


if __name__ == "__main__":
    fuzz(*sys.argv[1:])
