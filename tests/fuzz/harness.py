"""python -m tests.fuzz.harness TARGET [SECONDS]: fuzz one of the kernel's parsers with clang's libFuzzer."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from arrowseg import masks
from tests.masks import pngs
from tests.masks.shapes import random_labels, random_masks

TARGETS = ("blob", "coco_text", "edges", "morphology", "patches", "png", "rle", "shapes")
HERE = Path(__file__).parent
KERNEL = HERE.parents[1] / "arrowseg/masks/kernel"
SOURCES = [HERE / "targets.c", *KERNEL.glob("*.c")]
FLAGS = ["-std=c11", "-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def seeds(target):
    """Sound inputs, in the form that the target takes."""
    rng = np.random.default_rng(0)
    for number, mask in enumerate(random_masks(1, 40)):
        mask = mask[:60, :79]
        height, width = mask.shape
        if target == "blob":
            yield masks.encode(mask.view(np.uint8), ("bitpack_zstd", "edge_delta", "raster_zstd")[number % 3])
        elif target == "edges" and mask.any():
            crop = masks.decode_crop(masks.encode(mask))[0]
            yield bytes([crop.shape[1] - 1, 1, crop.shape[0] - 1]) + masks.encode(crop, "edge_delta")[7:-1]
        elif target == "morphology":
            pair = np.packbits([mask, ~mask & (rng.random(mask.shape) < 0.002)])
            yield bytes([height - 1, width - 1, rng.integers(256), number]) + pair.tobytes()
        elif target == "patches":
            pair = np.packbits([mask, rng.random(mask.shape) < 0.4])
            yield bytes([height - 1, width - 1]) + rng.bytes(7) + pair.tobytes()
        elif target == "png":
            labels = random_labels(rng, 255, (min(height, 12), width))
            yield bytes([width - 1, number % 2]) + pngs.scanlines(
                labels, 8 << number % 2, rng.integers(0, 5, 5)
            )
            colours = np.repeat(labels[:, : width // 4 + 1].astype(np.uint8), 3 + number % 2, axis=1)
            yield bytes([width // 4, 2 + number % 2]) + np.insert(colours, 0, number % 5, axis=1).tobytes()
        elif target == "shapes":
            points = rng.normal(30, 40, (12, 2)) * rng.choice([1, 1, 1, 1e7], (12, 2))
            yield bytes([height, width, number, number // 3]) + points.round(number % 2).tobytes()
        elif target == "coco_text":
            polygons = rng.normal(30, 40, (1 + number % 3, 6 + number % 2 * 8)).round(number % 4 * 5)
            for shape in (polygons.tolist(), masks.to_coco_rle(mask, number % 2 == 0)):
                entry = {"note": {'a"}': 1}, "segmentation": shape, "id": number}
                yield bytes([height, width]) + json.dumps(entry).encode()
        elif target == "rle":
            yield bytes([height, width, 1]) + masks.to_coco_rle(mask, True)["counts"].encode()


def fuzz(target, seconds=600):
    with tempfile.TemporaryDirectory() as folder:
        program, corpus = Path(folder, "fuzzer"), Path(folder, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds(target)):
            (corpus / str(number)).write_bytes(seed)
        build = ["clang", *FLAGS, "-fsanitize=fuzzer", f"-DTARGET={target}", *SOURCES, "-lm", "-o", program]
        subprocess.run(build, check=True)
        limits = [f"-max_total_time={seconds}", "-max_len=2048", "-timeout=10", "-malloc_limit_mb=256"]
        return subprocess.run([program, corpus, *limits], check=False).returncode


if __name__ == "__main__":
    sys.exit(fuzz(*sys.argv[1:]))
