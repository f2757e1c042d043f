"""Functions on masks, and the statistics of photos under them. Each peer has a process on every core."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, groupby
from multiprocessing import get_context
from operator import itemgetter

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from rlemasklib import BoolFunc, RLEMask
from scipy import ndimage

from arrowseg import Store, masks
from arrowseg.diagnostics.limits import core_count
from tests.benchmarks.data import repeat_folder
from tests.benchmarks.timing import agree, print_race, race

DISC = (np.hypot(*np.mgrid[-3:4, -3:4]) <= 3).view(np.uint8)
MIN_AREA = 50


def dilated(mask):
    """rlemasklib's own circle of 7 has a radius of 3.5. These are its steps, for a radius of 3."""
    tall = mask.dilate_vertical(2, 2)
    columns = [mask.shift((0, -3)), mask.shift((0, 3)), mask.dilate_vertical(3, 3)]
    return RLEMask.merge_many([*columns, *(tall.shift((0, dx)) for dx in (-2, -1, 1, 2))], BoolFunc.OR)


def eroded(mask):
    return dilated(mask.complement()).complement()


def on_crop(change, mask):
    (height, width), (x, y, across, down) = mask.shape, map(int, mask.bbox())
    x0, y0, x1, y1 = max(x - 3, 0), max(y - 3, 0), min(x + across + 3, width), min(y + down + 3, height)
    # RLE runs down columns, and the disc is symmetric, so the transpose is changed as it lies.
    pixels = change(mask.crop([x0, y0, x1 - x0, y1 - y0]).to_array().T, DISC).T
    return RLEMask.from_array(pixels).pad(y0, height - y1, x0, width - x1)


def filled(mask):
    """A wide margin joins all that reaches the edge, and makes it larger than any hole."""
    height, width = mask.shape
    return mask.pad(1, 1, 1, width).fill_small_holes(height * width).crop([1, 1, width, height])


def without_small(mask):
    return mask.remove_small_components(MIN_AREA, 8)


def perimeter(mask):
    """rlemasklib's own counts the outline's pixels, and not their sides."""
    return 4 * mask.area() - 2 * sum((mask & mask.shift(step)).area() for step in ((0, 1), (1, 0)))


def components(mask):
    return mask.connected_components(8)


PEERS = {
    "mask_dilate(mask, 3)": {"rlemasklib": dilated, "OpenCV": partial(on_crop, cv2.dilate)},
    "mask_erode(mask, 3)": {"rlemasklib": eroded, "OpenCV": partial(on_crop, cv2.erode)},
    "mask_fill_holes(mask)": {"rlemasklib": filled},
    f"mask_remove_small(mask, {MIN_AREA})": {"rlemasklib": without_small},
    "mask_perimeter(mask)": {"rlemasklib": perimeter},
    "mask_components(mask)": {"rlemasklib": components},
}


def _rows(table):
    columns = (table[name].to_pylist() for name in ("video_id", "height", "width", "counts"))
    for video_id, height, width, counts in zip(*columns, strict=True):
        yield video_id, RLEMask.from_dict({"size": [height, width], "counts": counts})


def _encoded(result):
    if isinstance(result, RLEMask):
        return result.to_dict()["counts"]
    return list(map(_encoded, result)) if isinstance(result, list) else result


def _on_row_group(function, file, group):
    return pa.array(
        [_encoded(function(mask)) for _, mask in _rows(pq.ParquetFile(file).read_row_group(group))]
    )


def _comparable(column, *, is_ours):
    """The results in no order, with each mask as RLE."""
    column = column.combine_chunks()
    if pa.types.is_list(column.type):
        return sorted(column.value_lengths().to_pylist()), _comparable(
            pa.chunked_array([column.flatten()]), is_ours=is_ours
        )
    if is_ours and not pa.types.is_integer(column.type):
        column = masks.mask_to_rle(column).field("counts").cast(pa.binary())
    return sorted(column.to_pylist())


def _pool():
    pool = ProcessPoolExecutor(core_count(), get_context("spawn"), cv2.setNumThreads, (1,))
    list(pool.map(filled_frame, [9] * 1000))
    return pool


def filled_frame(side):
    """Work that makes each process import this module before the clock starts."""
    return filled(RLEMask.ones((side, side))).area()


def mask_functions(load, calls=PEERS):
    store, file = load.store(), load.rle_file
    groups = range(pq.ParquetFile(file).num_row_groups)
    with _pool() as pool:
        for call in calls:
            columns = {}

            def ours(call=call, columns=columns):
                columns[""] = store.sql(f"SELECT {call} FROM annotations").to_arrow_table()[0]

            def theirs(name, call=call, columns=columns):
                columns[name] = pa.chunked_array(
                    pool.map(partial(_on_row_group, PEERS[call][name], file), groups)
                )

            seconds = race({"": ours} | {name: partial(theirs, name) for name in PEERS[call]})
            agree({name: _comparable(column, is_ours=not name) for name, column in columns.items()})
            print_race(f"`{call}`", load.folder.name, seconds)


def _with_photos(load):
    """The corpus has no photos. These are noise at three scales, and as large as COCO's JPEGs."""
    folder = repeat_folder(load.source, load.work / f"{load.folder.name}-photos", load.copies)
    if not (folder / "img").exists():
        (folder / "img").mkdir()
        rng = np.random.default_rng(0)
        scales = ((0, 9), (2, 120), (20, 2500))
        texture = sum(
            ndimage.gaussian_filter(rng.normal(0, gain, (700, 700, 3)), (s, s, 0)) for s, gain in scales
        )
        for image in load.metadata["images"]:
            copy, _, name = image["id"].partition("_")
            file, (height, width) = folder / "img" / f"{image['id']}.jpg", image["size"]
            if copy == "0":
                Image.fromarray((128 + texture[:height, :width]).clip(0, 255).astype(np.uint8)).save(
                    file, quality=92
                )
            else:
                os.link(folder / "img" / f"0_{name}.jpg", file)
    store = Store.create(load.work / f"{folder.name}-store", exist_ok=True)
    if not store.version:
        store.ingest(folder)
    return folder, store


def _photo_stats(folder, table):
    found = []
    for video_id, rows in groupby(_rows(table), itemgetter(0)):
        planes = [np.asarray(band) for band in Image.open(folder / "img" / f"{video_id}.jpg").split()]
        for _, mask in rows:
            crop, (x, y, across, down) = mask.tight_crop()
            inside = crop.to_array(order="C").view(bool)
            for plane in planes:
                values = plane[y : y + down, x : x + across][inside]
                found.append((values.size, values.mean(), values.std(), values.min(), values.max()))
    return found


def image_stats(load):
    folder, store = _with_photos(load)

    def rounded(numbers):
        return sorted(np.round(np.add(numbers, 1e-7 / 3), 4).tolist())

    def ours():
        table = store.select().image_stats(workers=core_count())
        return rounded(np.column_stack(table.columns[2:]))

    def theirs():
        table, size = pq.read_table(load.rle_file), len(load.rle_rows)
        pieces = (table.take(np.arange(first, first + size)) for first in range(0, len(table), size))
        return rounded(list(chain.from_iterable(pool.map(partial(_photo_stats, folder), pieces))))

    with _pool() as pool:
        print_race("`image_stats`", load.folder.name, race({"": ours, "Pillow + rlemasklib + NumPy": theirs}))
