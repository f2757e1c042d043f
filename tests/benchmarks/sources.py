"""Ingest of each kind of source, beside the quickest plain script that decodes it."""

import json
import os
import shutil
from itertools import groupby
from operator import itemgetter

import cv2
import hotcoco
import numpy as np
import rlemasklib
import skimage.draw
from PIL import Image
from rlemasklib import RLEMask

from arrowseg import Store, masks
from tests.benchmarks.data import repeated
from tests.benchmarks.scoring import coco_files
from tests.benchmarks.timing import agree, measure_step, one_core, print_race, print_row, race

# Cityscapes's ids of the scored classes.
STUFF, THINGS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23), (24, 25, 26, 27, 28, 31, 32, 33)


def ingested(load, source, **options):
    shutil.rmtree(load.work / "fresh", ignore_errors=True)
    return Store.create(load.work / "fresh").ingest(source, **options).annotations


def stored_areas(load):
    return Store.open(load.work / "fresh").select().to_arrow(["area"])[0].to_pylist()


def cityscapes_folder(load):
    """The large corpus at Cityscapes's size, with its kind of values and its 16-bit files."""
    root = load.work / f"cityscapes-x{load.copies}"
    city = root / "gtFine/train/city"
    if not city.exists():
        city.mkdir(parents=True)
        values = np.array([*STUFF, *(1000 * THINGS[number % 8] + number for number in range(245))], np.uint16)
        for number, file in enumerate(sorted((load.source / "msk").iterdir())):
            segments = np.asarray(Image.open(file).resize((2048, 1024), Image.Resampling.NEAREST))
            names = [
                city / f"city_{copy:03}_{number:03}_gtFine_instanceIds.png" for copy in range(load.copies)
            ]
            Image.fromarray(values[segments]).save(names[0])
            for name in names[1:]:
                name.hardlink_to(names[0])
    return root


def cityscapes(load):
    root, areas = cityscapes_folder(load), []
    files = sorted(root.rglob("*.png"))

    def peer():
        areas.clear()
        for file in files:
            # rlemasklib splits only maps of 8 bits, so each value gets a small number first.
            pixels = np.asarray(Image.open(file))
            numbers = np.zeros(2**16, np.uint8)
            numbers[pixels[:, 0]] = numbers[pixels[:, 1:][pixels[:, 1:] != pixels[:, :-1]]] = 1
            found = RLEMask.from_label_map(np.cumsum(numbers, dtype=np.uint8).take(pixels))
            areas.extend(found[value].area() for value in sorted(found))
        return len(areas)

    with one_core():
        seconds = race({"": lambda: ingested(load, root, workers=1), "Pillow + rlemasklib": peer})
    agree({"ours": stored_areas(load), "peer": areas})
    print_race("ingest Cityscapes, one core", root.name, seconds)


def seamseg(load):
    files, areas = load.pngs, []

    def peer():
        areas.clear()
        for file in files:
            found = RLEMask.from_label_map(np.asarray(Image.open(file)).astype(np.uint8))
            areas.extend(found[value].area() for value in sorted(found))
        return len(areas)

    seconds = race({"": lambda: ingested(load, load.folder, workers=1), "Pillow + rlemasklib": peer})
    agree({"ours": stored_areas(load), "peer": areas})
    print_race("ingest seamseg", load.folder.name, seconds)


def coco_file(load, **more):
    """Each annotation also gets the keys in `more`."""
    file = load.work / f"{'-'.join(['coco-instances', *more])}-x{load.copies}.json"
    if not file.exists():
        [source] = (load.source.parent / "coco-instances").rglob("*.json")
        document = json.loads(source.read_bytes())
        images, annotations = (
            repeated(document["images"], load.copies, "id"),
            repeated([entry | more for entry in document["annotations"]], load.copies, "id", "image_id"),
        )
        file.write_text(json.dumps(document | {"images": images, "annotations": annotations}))
    return file


def coco_polygons(load):
    _coco_polygons(load, coco_file(load))
    _coco_polygons(load, coco_file(load, attributes={"occluded": False, "rotation": 0.0}))


def _coco_polygons(load, file):
    rles = {}

    def peer():
        dataset = hotcoco.COCO(str(file))
        rles.update(
            (entry["id"], dataset.ann_to_rle(entry)) for entry in dataset.load_anns(dataset.get_ann_ids())
        )
        return len(rles)

    seconds = race({"": lambda: ingested(load, file), "hotcoco": peer})
    stored = Store.open(load.work / "fresh").sql("SELECT segment_id, mask_to_rle(mask) FROM annotations")
    ours = {key: rle["counts"] for key, rle in stored.fetchall()}
    agree({"ours": ours, "peer": {key: _counts(rle) for key, rle in rles.items()}})
    print_race("ingest COCO polygons, both cores", file.stem, seconds)


def _counts(rle):
    return rle["counts"].decode() if isinstance(rle["counts"], bytes) else rle["counts"]


def coco_results(load):
    """Both sides have the truth already."""
    truth_file, file = coco_files(load, load.copies)
    ingested(load, truth_file)
    store, truth, loaded = Store.open(load.work / "fresh"), hotcoco.COCO(str(truth_file)), []

    def peer():
        loaded.append(truth.load_res(str(file)))
        return len(loaded[-1].get_ann_ids())

    def ours():
        return store.ingest(file, name=f"run{store.version}", like="truth").annotations

    seconds = race({"": ours, "hotcoco's loadRes": peer})
    stored = store.sql(
        "SELECT video_id::BIGINT, label_id, round(confidence::DOUBLE, 5), mask_to_rle(mask).counts "
        "FROM annotations JOIN labels USING (dataset, label) WHERE dataset = 'run1'"
    )
    entries = loaded[0].load_anns(loaded[0].get_ann_ids())
    theirs = [(e["image_id"], e["category_id"], e["score"], _counts(e["segmentation"])) for e in entries]
    agree({"ours": sorted(stored.fetchall()), "peer": sorted(theirs)})
    print_race("ingest COCO results, both cores", file.parent.name, seconds)


def buildings(rng, count, side):
    """Closed rings of 4 to 8 corners, 6 to 40 pixels across."""
    for corners in rng.integers(4, 9, count):
        angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
        ring = rng.uniform(0, side, 2) + rng.uniform(3, 20) * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        yield [*ring.round().astype(int).tolist(), ring[0].round().astype(int).tolist()]


def buildings_folder(load):
    folder, rng = load.work / f"buildings-x{load.copies}/building", np.random.default_rng(0)
    for number in range(0 if folder.exists() else load.copies):
        (folder / f"{number}_7").mkdir(parents=True)
        entries = [[id_, [ring], "ms_building", {}] for id_, ring in enumerate(buildings(rng, 100, 512))]
        (folder / f"{number}_7/gt.json").write_text(json.dumps(entries))
    return folder


def satlas_polygons(load):
    folder, areas = buildings_folder(load), []

    def peer():
        areas.clear()
        for file in sorted(folder.glob("*/gt.json"), key=lambda file: file.parent.name):
            for _, [ring], *_ in json.loads(file.read_bytes()):
                columns, rows = np.array(ring).T
                areas.append(len(skimage.draw.polygon(rows, columns, (512, 512))[0]))
        return len(areas)

    seconds = race({"": lambda: ingested(load, folder, workers=1), "json + scikit-image": peer})
    agree({"ours": stored_areas(load), "peer": areas})
    print_race("ingest Satlas polygons", folder.parent.name, seconds)


def many_polygons(load):
    """The generated tiles, linked under new names to make one million polygons, and then ten million."""
    tiles = sorted(buildings_folder(load).glob("*/gt.json"))
    for count in (10_000, 100_000):
        folder, store = load.work / f"many-buildings-{count}/building", load.work / "many-buildings"
        for number in range(0 if folder.exists() else count):
            (folder / f"{number % 8000}_{number // 8000}").mkdir(parents=True)
            os.link(tiles[number % len(tiles)], folder / f"{number % 8000}_{number // 8000}/gt.json")
        shutil.rmtree(store, ignore_errors=True)
        figures = measure_step("", f"Store.create({str(store)!r}).ingest({str(folder)!r})")
        size = sum(file.stat().st_size for file in store.glob("_data/*/*"))
        print_row(
            "ingest, both cores", f"{count * 100:,} polygons", figures, "store", f"{size / 1e6:,.0f} MB", ""
        )


def land_cover_folder(load):
    folder = load.work / f"land-cover-x{load.copies}/land_cover"
    sources = sorted((load.source.parent / "satlas").glob("**/land_cover/*/gt.png"))
    for number in range(0 if folder.exists() else load.copies):
        (folder / f"{number}_7").mkdir(parents=True)
        shutil.copyfile(sources[number % len(sources)], folder / f"{number}_7/gt.png")
    return folder


def land_cover(load):
    folder, areas = land_cover_folder(load), []

    def peer():
        areas.clear()
        for file in sorted(folder.glob("*/gt.png"), key=lambda file: file.parent.name):
            found = RLEMask.from_label_map(np.asarray(Image.open(file)))
            areas.extend(found[value].area() for value in sorted(found))
        return len(areas)

    seconds = race({"": lambda: ingested(load, folder, workers=1), "Pillow + rlemasklib": peer})
    agree({"ours": stored_areas(load), "peer": areas})
    print_race("ingest land cover", folder.parent.name, seconds)


def yolo_export(load):
    ingested(load, coco_file(load))
    store, out = Store.open(load.work / "fresh"), load.work / "yolo"
    rows = store.sql("SELECT video_id, mask_to_rle(mask) FROM annotations WHERE area > 0").fetchall()
    lines = []

    def peer():
        lines.clear()
        for _, rle in rows:
            pixels = rlemasklib.decode({"size": rle["size"], "counts": rle["counts"].encode()})
            contours, _ = cv2.findContours(
                np.ascontiguousarray(pixels), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
            )
            shares = np.concatenate(contours).reshape(-1, 2) / rle["size"][::-1]
            lines.append("0 " + " ".join(f"{number:.6f}" for number in shares.ravel().tolist()))
        return len(lines)

    def ours():
        shutil.rmtree(out, ignore_errors=True)
        return store.select("area > 0").export(out, "yolo", workers=1).annotations

    seconds = race({"": ours, "rlemasklib + OpenCV": peer})
    ious = []
    for video_id, own in groupby(rows[:1000], itemgetter(0)):
        [file] = out.glob(f"labels/*/{video_id}.txt")
        for (_, rle), line in zip(own, file.read_text().splitlines(), strict=False):
            points = np.array(line.split()[1:], np.float32).reshape(-1, 2) * rle["size"][::-1]
            drawn, mask = (
                cv2.fillPoly(np.zeros(rle["size"], np.uint8), [points.astype(np.int32)], 1),
                masks.from_coco_rle(rle),
            )
            ious.append((drawn & mask).sum() / (drawn | mask).sum())
    agree({"a mean IoU of 0.99": True, f"ours, of {np.mean(ious)}": np.mean(ious) > 0.99})
    print_race("export YOLO", coco_file(load).stem, seconds)
