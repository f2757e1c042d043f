"""Small sources and stores for tests, written without the code under test where a test compares with them."""

import os

import numpy as np
import umsgpack
from click.testing import CliRunner
from PIL import Image

from arrowseg import Store
from arrowseg.cli import main

CATEGORIES = ["road", "sky", "car", "person"]
TABLES = ("annotations", "samples", "splits", "assets", "labels")


def effort(quick, thorough):
    """How much a slow test tries. THOROUGH=1 asks for more, before a release or after a change to storage."""
    return thorough if os.environ.get("THOROUGH") else quick


def scene(seed, height=24, width=32):
    """A label map of overlapping rectangles, and each segment's category. Segment 0 is void."""
    rng = np.random.default_rng(seed)
    segments = int(rng.integers(2, 7))
    pixels = np.zeros((height, width), np.uint16)
    for segment in range(1, segments + 1):
        y, x = rng.integers(0, height - 2), rng.integers(0, width - 2)
        pixels[y : y + rng.integers(2, height // 2), x : x + rng.integers(2, width // 2)] = segment
    return pixels, [255, *rng.integers(0, len(CATEGORIES), segments).tolist()]


def write_seamseg(folder, count=6, *, first=0, photos=False, height=24, width=32):
    """Write a seamseg folder. Every third image is in `val`. Returns {id: (label map, categories)}."""
    scenes = {f"{number:04d}": scene(number, height, width) for number in range(first, first + count)}
    for name in ("msk", "lst", *(["img"] if photos else [])):
        (folder / name).mkdir(parents=True)
    for key, (pixels, _) in scenes.items():
        Image.fromarray(pixels).save(folder / "msk" / f"{key}.png")
        if photos:
            Image.fromarray(photo_of(pixels)).save(folder / "img" / f"{key}.png")
    (folder / "lst/train.txt").write_text("".join(f"{key}\n" for key in scenes if int(key) % 3))
    (folder / "lst/val.txt").write_text("".join(f"{key}\n" for key in scenes if not int(key) % 3))
    images = [
        {"id": key, "size": [height, width], "cat": cat, "iscrowd": [0] * len(cat)}
        for key, (_, cat) in scenes.items()
    ]
    meta = {
        "categories": CATEGORIES,
        "num_stuff": 2,
        "num_thing": 2,
        "palette": [[128, 64, 128], [70, 130, 180], [0, 0, 142], [220, 20, 60]],
        "original_ids": [7, 23, 26, 24],
    }
    (folder / "metadata.bin").write_bytes(umsgpack.packb({"images": images, "meta": meta}))
    return scenes


def photo_of(pixels):
    return np.stack([pixels * 30, pixels * 7, 255 - pixels], axis=2).astype(np.uint8)


def seamseg_store(folder, count=6, **options):
    """A store with the dataset `streets`, and the scenes that it was made from."""
    scenes = write_seamseg(folder / "streets", count, **options)
    store = Store.create(folder / "store")
    store.ingest(folder / "streets", workers=1)
    return store, scenes


def rectangle(x0, y0, x1, y1, height=24, width=32):
    mask = np.zeros((height, width), bool)
    mask[y0:y1, x0:x1] = True
    return mask


def rows_of(store, table="annotations"):
    return store.sql(f"FROM {table}").to_arrow_table().to_pylist()


def files_of(folder):
    """Every file below a folder, with its bytes."""
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_metadata(folder, change):
    """Call `change` on a seamseg folder's metadata, and save it."""
    metadata = umsgpack.unpackb((folder / "metadata.bin").read_bytes())
    change(metadata)
    (folder / "metadata.bin").write_bytes(umsgpack.packb(metadata))
    return metadata


def append(store, video_id, dataset="boxes", label="thing"):
    """One small commit."""
    with store.write(dataset, mode="append") as writer:
        writer.add_sample(video_id, width=32, height=24)
        writer.add_annotations([{"label": label, "mask": rectangle(1, 2, 5, 9)}], video_id)


def counts(report):
    return {notice.code: notice.count for notice in report.warnings}


def run(*arguments, **options):
    """The command line, in this process. An exception that would be a traceback is raised."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def large_source(folder, count):
    """A seamseg folder of one image, linked many times."""
    write_seamseg(folder, 1, height=200, width=300)
    for number in range(count):
        os.link(folder / "msk/0000.png", folder / f"msk/x{number}.png")
    edit_metadata(
        folder, lambda m: m["images"].extend([{**m["images"][0], "id": f"x{n}"} for n in range(count)])
    )
    return folder
