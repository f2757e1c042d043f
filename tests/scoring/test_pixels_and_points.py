import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.optimize import linear_sum_assignment

from arrowseg import Store
from tests.builders import CATEGORIES, counts, rectangle


def random_store(folder, seed):
    """Truth and predictions of overlapping rectangles, as {dataset: {id: [(label, is_crowd, mask)]}}."""
    rng, store = np.random.default_rng(seed), Store.create(folder)
    scenes = {"truth": {}, "model": {}}
    for key in map(str, range(6)):
        for side in scenes.values():
            side[key] = []
        for _ in range(rng.integers(0, 9)):
            label, (x, y), (width, height) = rng.integers(4), rng.integers(0, 18, 2), rng.integers(0, 16, 2)
            scenes["truth"][key].append(
                (label, label > 1 and rng.random() < 0.3, rectangle(x, y, x + width, y + height))
            )
            for _ in range(rng.choice([0, 1, 1, 1, 2])):
                mask = np.roll(scenes["truth"][key][-1][2], rng.integers(-2, 3, 2), (0, 1))
                scenes["model"][key].append((label if rng.random() < 0.8 else rng.integers(4), False, mask))
    for name, side in scenes.items():
        with store.write(name, void=255) as writer:
            writer.add_labels(
                [{"label": label, "is_thing": number > 1} for number, label in enumerate(CATEGORIES)]
            )
            for key, rows in side.items():
                writer.add_sample(key, width=32, height=24)
                writer.add_annotations(
                    [{"label": label, "is_crowd": crowd, "mask": mask} for label, crowd, mask in rows], key
                )
    return store, list(zip(scenes["truth"].values(), scenes["model"].values(), strict=True))


def smallest_last(rows):
    return sorted(enumerate(rows), key=lambda pair: -pair[1][2].sum())


def segments(rows):
    """As a label map leaves them, with each stuff class whole."""
    owner = np.full((24, 32), -1)
    for number, (label, _, mask) in smallest_last(rows):
        owner[mask] = number if label > 1 else [row[0] for row in rows].index(label)
    return [
        (label, crowd, owner == n) for n, (label, crowd, _) in enumerate(rows) if (owner == n).any() or crowd
    ]


@pytest.mark.parametrize("seed", range(10))
def test_pq_agrees_with_numpy(tmp_path, seed):
    store, scenes = random_store(tmp_path, seed)
    sums = np.zeros((4, 4))
    for truths, found in ([segments(rows) for rows in pair] for pair in scenes):
        void = ~np.any([np.zeros((24, 32), bool), *(mask for *_, mask in truths)], axis=0)
        crowds = {label: mask for label, crowd, mask in truths if crowd}
        for label, crowd, _ in truths:
            sums[label, 3] += not crowd
        for label, _, mask in found:
            ious = [
                (mask & own).sum() / (mask & ~void | own).sum()
                for other, crowd, own in truths
                if other == label and not crowd
            ]
            if max(ious, default=0) > 0.5:
                sums[label] += max(ious), 1, 0, -1
            elif (mask & (void | crowds.get(label, False))).sum() <= mask.sum() / 2:
                sums[label, 2] += 1
    iou, tp, fp, fn = sums[sums[:, 1:].any(axis=1)].T
    result = store.evaluate("model", "truth")
    expected = {
        "PQ": iou / (tp + fp / 2 + fn / 2),
        "SQ": iou / np.maximum(tp, 1),
        "RQ": tp / (tp + fp / 2 + fn / 2),
    }
    assert {key: result.summary[key] for key in expected} == pytest.approx(
        {key: own.mean() for key, own in expected.items()}, abs=1e-12
    )
    assert [result.labels[name].to_pylist() for name in ("tp", "fp", "fn")] == [
        tp.tolist(),
        fp.tolist(),
        fn.tolist(),
    ]
    assert {"overlaps", "ignored_pixels"} <= counts(result).keys()


def test_pq_gives_the_corpus_numbers(corpus, tmp_path):
    expected = json.loads((corpus / "evaluation/expected.json").read_text())["panoptic"]
    store = Store.create(tmp_path)
    store.ingest(corpus / "coco-panoptic", name="truth")
    store.ingest(corpus / "evaluation/panoptic/prediction.json", name="model", like="truth")
    result = store.evaluate("model", "truth")
    wanted = [
        *(expected["All"][key] for key in ("pq", "sq", "rq")),
        expected["Things"]["pq"],
        expected["Stuff"]["pq"],
    ]
    assert list(result.summary.values()) == pytest.approx(wanted, abs=1e-12)
    query = (
        "SELECT label_id::VARCHAR, tp, fp, fn, PQ FROM r JOIN labels USING (label) WHERE dataset = 'truth'"
    )
    found = {key: values for key, *values in store.sql(query, tables={"r": result.labels}).fetchall()}
    assert found == {
        key: pytest.approx([own["tp"], own["fp"], own["fn"], expected["per_class"][key]["pq"]], abs=1e-12)
        for key, own in expected["counts"].items()
    }
    assert "All       |  59.8   68.4   69.9    10" in str(result)


@pytest.mark.parametrize("uncovered", ["void", "background"])
@pytest.mark.parametrize("seed", range(4))
def test_iou_agrees_with_numpy(tmp_path, seed, uncovered):
    store, scenes = random_store(tmp_path, seed)
    maps = np.full((len(scenes), 2, 24, 32), 4)
    for pair, own in zip(scenes, maps, strict=True):
        for rows, pixels in zip(pair, own, strict=True):
            for _, (label, _, mask) in smallest_last(rows):
                pixels[mask] = label
    matrix = np.bincount((maps[:, 0] * 5 + maps[:, 1]).ravel(), minlength=25).reshape(5, 5)
    ignored = matrix[4].sum()
    matrix[4] *= uncovered == "background"
    tp, both = matrix.diagonal()[:4], (matrix.sum(axis=0) + matrix.sum(axis=1))[:4]
    tp, both = tp[both > 0], both[both > 0]
    result = store.evaluate("model", "truth", "iou", uncovered=uncovered)
    expected = {
        "mIoU": (tp / (both - tp)).mean(),
        "mF1": (2 * tp / both).mean(),
        "accuracy": matrix.trace() / matrix.sum(),
    }
    assert result.summary == pytest.approx(expected, abs=1e-12)
    names = [*CATEGORIES, None]
    assert {(row["truth"], row["prediction"]): row["count"] for row in result.confusion.to_pylist()} == {
        (names[row], names[column]): count for (row, column), count in np.ndenumerate(matrix) if count
    }
    assert counts(result).get("ignored_pixels") == (ignored if uncovered == "void" else None)
    assert f"uncovered={uncovered}" in str(result)


def satlas(tmp_path, task, truth, guess):
    store = Store.create(tmp_path / task / "store")
    for name, pixels in (("truth", truth), ("model", guess)):
        (folder := tmp_path / task / name / task / "1_2").mkdir(parents=True)
        Image.fromarray(np.array([pixels], np.uint8)).save(folder / "gt.png")
        store.ingest(folder.parent, name=name, like="truth" if name == "model" else None)
    return store.evaluate("model", "truth")


def test_a_satlas_task_chooses_its_metric_and_its_background(tmp_path):
    assert satlas(tmp_path, "land_cover", [0, 0, 1, 1], [1, 1, 1, 1]).summary["mIoU"] == 1
    assert satlas(tmp_path, "solar_farm", [0, 0, 1, 1], [1, 1, 1, 1]).summary["mIoU"] == 0.5
    bits = satlas(tmp_path, "wildfire", [0, 1, 3, 3], [2, 3, 3, 1])
    assert (bits.labels["IoU"].to_pylist(), bits.summary["accuracy"]) == ([1, 1 / 4], 5 / 8)
    assert satlas(tmp_path, "tree_cover", [0, 10, 200], [99, 13, 199]).summary == {"MAE": 2}


def test_mae_is_a_mean_of_samples_where_the_truth_is_not_0(tmp_path):
    store, rng = Store.create(tmp_path), np.random.default_rng(0)
    truths, guesses = rng.integers(0, 65536, (2, 4, 8, 8)).astype(np.uint16)
    truths[0], truths[1, :5], guesses[3] = 0, 0, 0
    for name, rasters in (("truth", truths), ("model", guesses[:3])):
        with store.write(name) as writer:
            for number, values in enumerate(rasters):
                writer.add_sample(number, width=8, height=8)
                writer.add_annotations([{"label": "height", "kind": "raster", "mask": values}], number)
    errors = [
        np.abs(truth.astype(int) - guess)[truth > 0].mean()
        for truth, guess in zip(truths[1:], guesses[1:], strict=True)
    ]
    result = store.evaluate("model", "truth")
    assert result.summary["MAE"] == pytest.approx(np.mean(errors))
    assert result.samples["MAE"].to_pylist() == pytest.approx([None, *errors])
    assert (counts(result)["not_seen"], result.worst(1).frames()[0].video_id) == (
        1,
        str(1 + np.argmax(errors)),
    )


@pytest.mark.parametrize("seed", range(6))
def test_points_agree_with_an_optimal_assignment(tmp_path, seed):
    store, rng = Store.create(tmp_path), np.random.default_rng(seed)
    # Each point is a sample, a class, x, y and a score. Steps of 4 give distances of exactly 20.
    truths, found = (
        rng.integers(0, [3, 2, 25, 25, 20], (count, 5)) * [1, 1, 4, 4, 0.05] for count in (70, 110)
    )
    found[:, 4] = found[:, 4].round(2)
    if not seed % 2:
        truths = truths[truths[:, :2].any(axis=1)]
    for name, points in (("truth", truths), ("model", found)):
        with store.write(name) as writer:
            for sample in range(3):
                writer.add_sample(
                    sample,
                    width=99,
                    height=99,
                    extra={"satlas": {"annotated": ["0", "1"] if sample or seed % 2 else ["1"]}},
                )
                rows = [
                    {"label": f"{c:.0f}", "box": (x - 9, y - 5, x + 9, y + 5), "confidence": s}
                    for at, c, x, y, s in points
                    if at == sample
                ]
                writer.add_annotations(rows, sample)
    if not seed % 2:
        found = found[found[:, :2].any(axis=1)]

    def f1(label, threshold):
        ours, theirs = (
            found[(found[:, 1] == label) & (found[:, 4] >= threshold)],
            truths[truths[:, 1] == label],
        )
        near = (np.linalg.norm(ours[:, None, 2:4] - theirs[:, 2:4], axis=2) < 20) & (
            ours[:, :1] == theirs[:, 0]
        )
        return 2 * near[linear_sum_assignment(near, maximize=True)].sum() / (len(ours) + len(theirs))

    best = {str(label): max(f1(label, t) for t in (0.05, *np.arange(1, 10) / 10, 0.95)) for label in (0, 1)}
    result = store.evaluate("model", "truth", "points")
    assert {row["label"]: row["F1"] for row in result.labels.to_pylist()} == pytest.approx(best)
    assert result.summary["F1"] == pytest.approx(np.mean(list(best.values())))
    truth_ids = [row["truth_id"] for row in result.matches.to_pylist() if row["outcome"] in ("tp", "fn")]
    assert Counter(Counter(truth_ids).values()) == {1: len(truths)}
