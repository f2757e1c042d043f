"""How well faults that were planted in real COCO truth are found, beside cleanlab's ObjectLab.

Both get the same boxes. A claim counts if it is the first to point at a planted fault, by whichever kind.
ObjectLab's three scores for each box make one list, which is cut where ours ends. For each measure and model
it gets the best of four tries: its default threshold of confidence or a lower one, and its three kinds merged
by score or taken in turns. We rank images by the sum of their suspects' scores, and then as `worst` does.
"""

import json
import shutil
import time
from collections import defaultdict
from operator import itemgetter

import numpy as np

from tests import planting
from tests.benchmarks.timing import print_race, print_row

_MEASURES = (
    "planted, of the first half",
    "planted, of all",
    "recall",
    "faulty, of the images named",
    "average precision of all images",
)
_THRESHOLDS = (0.95, 0.7)


def objectlab(truth, results, threshold):
    """Its two lists of claims, likeliest first, and how doubtful each image is."""
    from cleanlab.object_detection import rank

    classes = {own["id"]: number for number, own in enumerate(truth["categories"])}
    given, found = defaultdict(list), defaultdict(list)
    for entries, by_image in ((truth["annotations"], given), (results, found)):
        for entry in sorted(entries, key=lambda own: classes[own["category_id"]]):
            by_image[entry["image_id"]].append(entry)
    images = [image["id"] for image in truth["images"]]
    labels = [
        {
            "bboxes": _corners(given[image])[:, :4],
            "labels": np.array([classes[own["category_id"]] for own in given[image]], int),
        }
        for image in images
    ]
    predictions = [np.empty(len(classes), object) for _ in images]
    for image, by_class in zip(images, predictions, strict=True):
        for class_id, number in classes.items():
            by_class[number] = _corners([own for own in found[image] if own["category_id"] == class_id])
    inputs = {"auxiliary_inputs": rank._get_valid_inputs_for_compute_scores(rank.ALPHA, labels, predictions)}
    overlooked = rank.compute_overlooked_box_scores(**inputs, high_probability_threshold=threshold)
    swapped = rank.compute_swap_box_scores(**inputs, high_probability_threshold=threshold)
    misplaced = rank.compute_badloc_box_scores(**inputs)
    lone = [("", image, None, tuple(own["bbox"])) for image in images for own in found[image]]
    boxes = [
        None if own["iscrowd"] else ("", image, own["id"], None) for image in images for own in given[image]
    ]
    ranked = []
    for scores, claims in ((overlooked, lone), (swapped, boxes), (misplaced, boxes)):
        scores = np.concatenate(scores)
        order = [row for row in np.argsort(scores, kind="stable") if scores[row] < 1 and claims[row]]
        ranked += [(scores[row], turn, claims[row]) for turn, row in enumerate(order)]
    lists = [list(dict.fromkeys(own[2] for own in sorted(ranked, key=itemgetter(key)))) for key in (0, 1)]
    # As get_label_quality_scores joins them, which has no argument for the threshold.
    pooled = [rank.pool_box_scores_per_image(scores) for scores in (overlooked, swapped, misplaced)]
    doubts = -np.log(rank.TINY_VALUE + np.array(pooled)).mean(axis=0)
    return lists, dict(zip(images, doubts, strict=True))


def _corners(entries):
    rows = np.array([[*own["bbox"], own.get("score", 1)] for own in entries], float).reshape(-1, 5)
    rows[:, 2:4] += rows[:, :2]
    return rows


def measured(claims, doubts, planted, images, named):
    """`named` is how many images have a suspect of ours."""
    from sklearn.metrics import average_precision_score

    flags, faulty = planting.found_faults(claims, planted), {entry["image_id"] for _, entry in planted}
    by_image = average_precision_score([own in faulty for own in images], [doubts[own] for own in images])
    first = np.mean([own in faulty for own in sorted(images, key=doubts.get, reverse=True)[:named]])
    return flags[: (len(flags) + 1) // 2].mean(), flags.mean(), flags.sum() / len(planted), first, by_image


def compared(folder, truth, results, planted):
    """Our measures, those of ObjectLab's tries, and the seconds that each took."""
    shutil.rmtree(folder, ignore_errors=True)
    store, images = planting.store_of(folder, truth, results), [image["id"] for image in truth["images"]]
    start = time.perf_counter()
    result = store.evaluate("model", "truth", "ap")
    table = result.suspects
    seconds = [time.perf_counter() - start]
    claims, doubts = planting.claims_of(store, table), {}
    ids = dict(store.sql("SELECT video_id, (extra->>'$.coco.id')::BIGINT FROM samples").fetchall())
    for row in result.samples.to_pylist():
        doubts[ids[row["video_id"]]] = (row["fp"] + row["fn"]) * 1e-6
    for (_, image, *_), score in zip(claims, table["score"].to_pylist(), strict=True):
        doubts[image] += score
    named = len(table["video_id"].unique())
    measures = [measured(claims, doubts, planted, images, named)]
    for threshold in _THRESHOLDS if "segmentation" not in results[0] else ():
        start = time.perf_counter()
        lists, doubts = objectlab(truth, results, threshold)
        seconds.append(time.perf_counter() - start)
        measures += [measured(own[: len(claims)], doubts, planted, images, named) for own in lists]
    return measures, seconds


def print_measures(data, runs):
    ours, *others = np.mean([measures for measures, _ in runs], axis=0)
    for place, name in enumerate(_MEASURES):
        theirs = max((own[place] for own in others), default=None)
        peer = ("ObjectLab", f"{theirs:.2f}", f"{ours[place] / theirs:.2f}x") if others else "---"
        print_row(f"suspects: {name}", data, f"{ours[place]:.2f}", *peer)


def suspects(load):
    document = json.loads((load.source.parent / "coco-instances/instances_train2017.json").read_bytes())
    seconds = []
    for shape, seeds in (("box", load.copies), ("mask", 1)):
        objects = planting.objects_of(document, shape)
        for name, model in planting.MODELS.items():
            runs = []
            for rng in map(np.random.default_rng, range(seeds)):
                truth, planted = planting.plant(document, objects, rng)
                results = planting.predict(document, objects, model, rng)
                runs.append(compared(load.work / "planted", truth, results, planted))
            print_measures(f"{shape}; {name}; {seeds} x 100 images", runs)
            seconds += [own for _, own in runs if len(own) > 1]
    ours, theirs, _ = np.mean(seconds, axis=0)
    print_race("suspects, with the scoring", "boxes of 100 images", {"": ours, "ObjectLab": theirs})
