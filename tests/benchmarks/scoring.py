"""Evaluation from a store, beside evaluators that read their own files."""

import contextlib
import io
import json
import shutil
from collections import Counter
from functools import partial

import hotcoco
import numpy as np
from PIL import Image

from arrowseg import Store
from arrowseg.masks.runs import Runs
from tests.benchmarks.data import repeated
from tests.benchmarks.timing import measure_step, print_race, print_row, race


def coco_files(load, copies):
    source, folder = load.source.parent / "coco-results", load.work / f"coco-results-x{copies}"
    files = folder / "truth.json", folder / "results.json"
    if not folder.exists():
        folder.mkdir(parents=True)
        truth, results = (json.loads(file.read_bytes()) for file in sorted(source.glob("*.json")))

        truth |= {
            "images": repeated(truth["images"], copies, "id"),
            "annotations": repeated(truth["annotations"], copies, "id", "image_id"),
        }
        files[0].write_text(json.dumps(truth))
        files[1].write_text(json.dumps(repeated(results, copies, "image_id")))
    return files


def _store(path, truth, predictions):
    shutil.rmtree(path, ignore_errors=True)
    store = Store.create(path)
    store.ingest(truth, name="truth")
    store.ingest(predictions, name="model", like="truth")
    return store


def _race(work, load, files, metric, key, peer_name, peer):
    path = _store(load.work / "scored", *files).path

    def ours(store):
        result = store.evaluate("model", "truth", metric)
        assert result.matches is not None
        return round(result.summary[key], 9)

    with contextlib.redirect_stdout(io.StringIO()):
        seconds = race(
            {
                "stored": lambda: ours(Store.open(path)),
                peer_name: lambda: round(peer(), 9),
                "ingested": lambda: ours(_store(load.work / "fresh", *files)),
            }
        )
    for title, name in ((work, "stored"), (f"{work}, with our ingest", "ingested")):
        print_race(title, files[0].parent.name, {"": seconds[name], peer_name: seconds[peer_name]})


def mask_ap(load):
    files = coco_files(load, load.copies)

    def peer():
        truth = hotcoco.COCO(str(files[0]))
        evaluation = hotcoco.COCOeval(truth, truth.load_res(str(files[1])), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats[0]

    _race("mask AP", load, files, "ap", "AP", "hotcoco", peer)


def many_images(load):
    store = _store(load.work / "scored", *coco_files(load, load.copies))
    step = measure_step(f"store = Store.open({store.path!r})", "store.evaluate('model', 'truth').matches")
    print_row("mask AP", f"{load.copies * 100:,} images", step, "", "", "")


def _scattered_boxes(rng, count, side=None):
    """Truth and predictions near it. With no `side`, the frame grows so that the boxes stay as dense."""
    side = side or int(26 * count**0.5)
    corners, sizes = rng.uniform(4, side - 44, (count, 2)), rng.uniform(8, 40, (count, 2))
    boxes = np.hstack([corners, corners + sizes])
    moved = boxes + rng.uniform(-3, 3, boxes.shape)
    return side, *([{"box": box} for box in own.round(1).tolist()] for own in (boxes, moved))


def _piled_masks(rng, count):
    """Discs 200 to 400 pixels across, in a frame of 1,024."""

    def disc():
        radius, (y, x) = int(rng.integers(100, 200)), rng.integers(0, 624, 2).tolist()
        crop = np.hypot(*np.ogrid[-radius:radius, -radius:radius]) < radius
        return {"mask": Runs.from_crop(crop, y, x, 1024, 1024).encode("bitpack_zstd")[0]}

    return 1024, *([disc() for _ in range(count)] for _ in range(2))


def crowded_frames(load):
    """One frame at two sizes, each scored in a process that cannot take more than 4 GB."""
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))"
    for name, make, counts, metrics in (
        ("boxes", _scattered_boxes, (10_000, 100_000), ("ap", "points")),
        (
            "boxes in a frame of 1,024",
            partial(_scattered_boxes, side=1024),
            (10_000, 100_000),
            ("ap", "points"),
        ),
        ("overlapping masks", _piled_masks, (300, 3000), ("pq", "iou")),
    ):
        paths = [str(_crowded_store(load.work / f"{name}-{count}", make, count).path) for count in counts]
        for metric in metrics:
            code = f"store.evaluate('model', 'truth', {metric!r}).summary"
            small, large = (measure_step(f"{cap}\nstore = Store.open({path!r})", code) for path in paths)
            print_row(metric, f"{counts[0]:,} {name}", small, "ten times as many", large, "")


def _crowded_store(path, make, count):
    store, rng = Store.create(path, exist_ok=True), np.random.default_rng(0)
    if not store.version:
        side, *sides = make(rng, count)
        labels = [f"class {number}" for number in rng.integers(20, size=count)]
        for name, shapes in zip(("truth", "model"), sides, strict=True):
            scores = rng.random(count).tolist() if name == "model" else [None] * count
            with store.write(name) as writer:
                writer.add_sample("a", width=side, height=side)
                rows = zip(shapes, labels, scores, strict=True)
                writer.add_annotations([own | {"label": a, "confidence": b} for own, a, b in rows], "a")
    return store


def _exports(load, format_):
    """The corpus as truth, and shifted by a few pixels as predictions. Copies are links."""
    folder = load.work / f"{load.source.name}-{format_}-x{load.copies}"
    if not folder.exists():
        store = Store.create(folder / "store")
        store.ingest(load.source, name="truth")
        with store.write("model", like="truth") as writer:
            for frame in store.select(dataset="truth").frames():
                shifted = np.roll(frame.label_map("index"), (3, 5), (0, 1))
                writer.add_label_map(frame.video_id, shifted, segments=dict(enumerate(frame.labels, 1)))
        for name in ("truth", "model"):
            if format_ == "png":
                store.select(dataset=name).export(folder / name, format_)
                shutil.rmtree(folder / name / "splits", ignore_errors=True)
            else:
                store.select(dataset=name).export(folder / "one", format_, overwrite=True)
                _repeat_panoptic(folder / "one", folder / name, load.copies)
            for file in list((folder / name).glob("*.png")):
                for copy in range(1, load.copies if format_ == "png" else 0):
                    file.with_stem(f"{copy}_{file.stem}").hardlink_to(file)
    return [folder / (name if format_ == "png" else f"{name}.json") for name in ("truth", "model")]


def _repeat_panoptic(export, folder, copies):
    folder.mkdir()
    images, annotations = [], []
    for file in sorted(export.rglob("*.json")):
        document = json.loads(file.read_bytes())
        for copy in range(copies):
            for image, entry in zip(document["images"], document["annotations"], strict=True):
                id_, name = len(images) + 1, f"{copy}_{entry['file_name']}"
                (folder / name).hardlink_to(file.with_suffix("") / entry["file_name"])
                images.append(image | {"id": id_, "file_name": f"{id_}.jpg"})
                annotations.append(entry | {"image_id": id_, "file_name": name})
    folder.with_suffix(".json").write_text(
        json.dumps(document | {"images": images, "annotations": annotations})
    )


def panoptic_quality(load):
    files = _exports(load, "coco-panoptic")

    def peer():
        totals = Counter()
        for pair in zip(*(json.loads(file.read_bytes())["annotations"] for file in files), strict=True):
            maps = [
                np.asarray(Image.open(file.with_suffix("") / entry["file_name"]), np.uint32)
                for file, entry in zip(files, pair, strict=True)
            ]
            truth, guess = (ids[..., 0] + 256 * ids[..., 1] + 65536 * ids[..., 2] for ids in maps)
            keys, sizes = np.unique(truth.astype(np.uint64) << 24 | guess, return_counts=True)
            shared = {
                divmod(key, 1 << 24): size for key, size in zip(keys.tolist(), sizes.tolist(), strict=True)
            }
            _count_segments(
                totals, shared, *({own["id"]: own for own in entry["segments_info"]} for entry in pair)
            )
        return np.mean(
            [
                totals[label, "iou"] / (total / 2)
                for (label, name), total in list(totals.items())
                if name == "segments" and total
            ]
        )

    _race("PQ", load, files, "pq", "PQ", "Pillow + NumPy", peer)


def _count_segments(totals, shared, truths, guesses):
    crowds = {own["category_id"]: id_ for id_, own in truths.items() if own["iscrowd"]}
    totals.update((own["category_id"], "segments") for own in truths.values() if not own["iscrowd"])
    matched = set()
    for (true_id, id_), size in shared.items():
        truth, guess = truths.get(true_id), guesses.get(id_)
        if truth and guess and not truth["iscrowd"] and truth["category_id"] == guess["category_id"]:
            iou = size / (truth["area"] + guess["area"] - size - shared.get((0, id_), 0))
            if iou > 0.5:
                totals[guess["category_id"], "iou"] += iou
                matched.add(id_)
    for id_, guess in guesses.items():
        excused = shared.get((0, id_), 0) + shared.get((crowds.get(guess["category_id"]), id_), 0)
        totals[guess["category_id"], "segments"] += id_ in matched or excused <= guess["area"] / 2


def mean_iou(load):
    folders = _exports(load, "png")

    def peer():
        matrix = np.zeros(1 << 16, np.int64)
        for file in folders[0].glob("*.png"):
            truth, guess = (np.asarray(Image.open(folder / file.name)) for folder in folders)
            matrix += np.bincount((truth.astype(np.uint16) << 8 | guess).ravel(), minlength=1 << 16)
        matrix = matrix.reshape(256, 256)[:255]
        unions = matrix.sum(axis=0)[:255] + matrix.sum(axis=1) - matrix.diagonal()
        return (matrix.diagonal()[unions > 0] / unions[unions > 0]).mean()

    _race("mIoU", load, folders, "iou", "mIoU", "Pillow + bincount", peer)
