"""Each piece of work, done by arrowseg and by its peers on the same data."""

import json
import random
import shutil
import zlib
from itertools import groupby
from operator import itemgetter

import duckdb
import hotcoco
import numpy as np
import rlemasklib
import zstandard
from PIL import Image
from pycocotools import mask as coco
from rlemasklib import RLEMask

from arrowseg import Store, masks
from arrowseg.masks import repeats
from tests.benchmarks.timing import agree, print_race, print_row, race

FILTER = "area > 500 AND label != 'person'"


def fingerprint(arrays):
    """The count of arrays, and a checksum of a grid over every 97th: little work beside the race's own."""
    count = checksum = 0
    for count, array in enumerate(arrays, 1):
        if count % 97 == 0:
            checksum = zlib.crc32(array[::3, ::5].astype(np.uint16, order="C"), checksum + array.size)
    return count, checksum


def _ingested(load, workers=None):
    shutil.rmtree(load.work / "fresh", ignore_errors=True)
    store = Store.create(load.work / "fresh")
    return store, store.ingest(load.folder, workers=workers).annotations


def workers(load):
    contenders = {"": lambda: _ingested(load, 2)[1], "one worker": lambda: _ingested(load, 1)[1]}
    print_race("ingest, two workers", load.folder.name, race(contenders))


def label_maps(load):
    path, order = load.store().path, list(range(len(load.pngs)))
    random.Random(0).shuffle(order)

    def in_order():
        return fingerprint(frame.label_map() for frame in Store.open(path).select().frames())

    def shuffled():
        frames = Store.open(path).select().frames()
        return fingerprint(frames[index].label_map() for index in order)

    for work, ours, files in (
        ("label maps", in_order, load.pngs),
        ("label maps, shuffled", shuffled, [load.pngs[index] for index in order]),
    ):
        peer = lambda files=files: fingerprint(np.asarray(Image.open(file)) for file in files)  # noqa: E731
        print_race(work, load.folder.name, race({"": ours, "Pillow": peer}))


def _rles(file, query):
    reader = duckdb.connect().sql(query.format(f"'{file}'")).to_arrow_reader(4096)
    for batch in reader:
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def streams(load):
    path, file = load.store().path, load.rle_file

    def ours(crop):
        return fingerprint(mask.array for mask in Store.open(path).select(FILTER).masks(crop=crop))

    def peer(decode):
        rows = _rles(file, f"SELECT height, width, counts FROM {{}} WHERE {FILTER}")
        return fingerprint(
            decode({"size": [height, width], "counts": counts}) for height, width, counts in rows
        )

    full = {"": lambda: ours(False), "DuckDB + rlemasklib": lambda: peer(rlemasklib.decode)}
    full["DuckDB + hotcoco"] = lambda: peer(hotcoco.mask.decode)
    print_race("filter and stream, full frames", load.folder.name, race(full))
    # Ten times slower than the rest, so it runs once.
    slow = race({"": full[""], "DuckDB + pycocotools": lambda: peer(coco.decode)}, rounds=1)
    print_race("filter and stream, full frames", load.folder.name, slow)
    cropped = {"": lambda: ours(True)}
    cropped["DuckDB + rlemasklib"] = lambda: peer(
        lambda rle: RLEMask.from_dict(rle).tight_crop()[0].to_array()
    )
    print_race("filter and stream, crops", load.folder.name, race(cropped))


def codecs(load):
    strings = [row[-1] for row in load.rle_rows]
    columns = {
        codec: load.store(codec).select().to_arrow(["mask"])[0].to_pylist()
        for codec in ("edge_delta", "bitpack_zstd")
    }
    sizes = {codec: sum(map(len, blobs[: len(strings)])) for codec, blobs in columns.items()}
    ours = sizes.pop("edge_delta")
    sizes["COCO RLE strings"] = sum(map(len, strings))
    sizes["the same, as one zstd column"] = len(zstandard.compress(b"".join(strings)))
    for peer, size in sizes.items():
        cells = (f"{ours / 1e3:.0f} kB", peer, f"{size / 1e3:.0f} kB", f"{size / ours:.2f}x")
        print_row("`edge_delta` bytes", load.source.name, *cells)

    def streamed(codec):
        return fingerprint(mask.array for mask in load.store(codec).select().masks(crop=True))

    def decoded(codec):
        return sum(masks.mask_area(columns[codec]).to_pylist())

    for work, run in (
        ("`edge_delta` streamed as crops", streamed),
        ("`edge_delta` decoded, one core", decoded),
    ):
        print_race(work, load.folder.name, race({c: lambda c=c, run=run: run(c) for c in columns}))


def coco_export(load):
    path, out = load.store().path, load.work / "export.json"

    def peer():
        entries = []
        for image, file in zip(load.metadata["images"], load.pngs, strict=True):
            pixels = np.asfortranarray(Image.open(file))
            for segment in range(1, len(image["cat"])):
                rle = coco.encode((pixels == segment).view(np.uint8))
                entry = {
                    "id": len(entries) + 1,
                    "image_id": image["id"],
                    "category_id": image["cat"][segment],
                }
                entry |= {"area": int(coco.area(rle)), "bbox": coco.toBbox(rle).tolist()}
                entries.append(entry | {"segmentation": rle | {"counts": rle["counts"].decode()}})
        (load.work / "peer.json").write_text(json.dumps({"annotations": entries}))
        return len(entries)

    def from_store(store=None):
        return (store or Store.open(path)).select().export(out, "coco", overwrite=True).annotations

    def from_folder():
        return from_store(_ingested(load)[0])

    name = "Pillow + pycocotools"
    seconds = race({"store": from_store, name: peer, "folder": from_folder})
    # The peer keeps the images' names as ids, while ours are numbers.
    keys = itemgetter("category_id", "area", "bbox", "segmentation")
    files = (out, load.work / "peer.json")
    agree({file.name: list(map(keys, json.loads(file.read_bytes())["annotations"])) for file in files})
    print_race("seamseg folder to COCO", load.folder.name, {"": seconds["folder"], name: seconds[name]})
    print_race("store to COCO", load.folder.name, {"": seconds["store"], name: seconds[name]})


def iou_join(load):
    # arrowseg remembers decoded masks, so these are all distinct, and each round starts with none.
    varied = load.varied()
    path, file = varied.store().path, varied.rle_file
    query = """
        SELECT count(*), sum(mask_iou(a.mask, b.mask))
        FROM annotations a JOIN annotations b USING (dataset, video_id)"""

    def ours():
        repeats.forget()
        [(count, total)] = Store.open(path).sql(query).fetchall()
        return count, round(total, 3)

    def peer():
        count = total = 0
        for _, rows in groupby(_rles(file, "SELECT video_id, height, width, counts FROM {}"), itemgetter(0)):
            rles = [{"size": [height, width], "counts": counts} for _, height, width, counts in rows]
            ious = coco.iou(rles, rles, [0] * len(rles))
            count, total = count + ious.size, total + ious.sum()
        return count, round(total, 3)

    print_race("IoU of all pairs in each image", load.folder.name, race({"": ours, "pycocotools": peer}))


def group_by(load):
    store, bare = load.store(), duckdb.connect()
    query = "SELECT label, count(*), sum(area) FROM {} GROUP BY ALL ORDER BY ALL"
    files = f"'{store.path}/current/annotations/*.parquet'"
    contenders = {
        "": lambda: [store.sql(query.format("annotations")).fetchall() for _ in range(30)],
        "bare DuckDB": lambda: [bare.sql(query.format(files)).fetchall() for _ in range(30)],
    }
    print_race("GROUP BY label, 30 times", load.folder.name, race(contenders))
