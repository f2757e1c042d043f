"""Rejecting a row is deleting it, and a label's name is no part of a score."""

import shutil

import numpy as np
import pytest

from arrowseg import ArrowsegError, Store
from arrowseg.formats.catalog import WRITINGS
from tests.builders import effort, files_of
from tests.meaning.sources import SOURCES, tiles

KEEP_REJECTED = ("parquet", "vidlabel")
each_source_and_seed = pytest.mark.parametrize(
    ("source", "seed"), [(source, seed) for source in SOURCES for seed in range(effort(1, 12))]
)


def truth_and_model(folder, source, rng):
    store = Store.create(folder / "store")
    for name in ("truth", "model"):
        source(folder / name, [1, 2, 3, 4], rng)
        store.ingest(folder / name, name=name, workers=1)
    return store


def scores(store, source, names=None):
    """Every score and count of each metric that fits, under the labels' first `names`."""
    found = {}
    for metric in ("iou", "pq") if source is tiles else ("iou", "pq", "ap", "points"):
        result = store.evaluate("model", "truth", metric, workers=1)
        labels = {
            (names or {}).get(row["label"], row["label"]): row | {"label": None}
            for row in result.labels.to_pylist()
        }
        # A mean adds its terms in the order of the labels.
        summary = {name: f"{score:.12f}" for name, score in result.summary.items() if score is not None}
        found[metric] = (summary, labels, result.samples.to_pylist())
    return found


def everything(store, source, folder):
    found = {"scores": scores(store, source)}
    label = SOURCES[source][0]
    for name, options in {"all": {}, "label": {"label": label}, "rows": {"where": "area > 6"}}.items():
        rows = store.select(dataset="truth", **options)
        found[name, "masks"] = [(m.annotation_id, m.label, m.array.tobytes()) for m in rows.masks()]
        found[name, "limit"] = [m.annotation_id for m in rows.limit(2).masks()]
        for keep_empty in (False, True):
            frames = rows.frames(keep_empty=keep_empty)
            found[name, keep_empty] = [
                (f.video_id, f.frame, f.labels, f.label_map().tolist()) for f in frames
            ]
        for format in WRITINGS.keys() - KEEP_REJECTED if name != "rows" else ():
            output = folder / name / format / "out"
            try:
                rows.export(output, format, workers=1)
                found[name, format] = files_of(output.parent)
            except ArrowsegError as error:
                found[name, format] = type(error)
    return found


@each_source_and_seed
def test_rejecting_and_deleting_give_the_same_frames_masks_scores_and_exports(tmp_path, source, seed):
    rng = np.random.default_rng(seed)
    rejected = truth_and_model(tmp_path, source, rng)
    deleted = Store.open(shutil.copytree(rejected.path, tmp_path / "copy", symlinks=True))
    rows = rejected.sql("SELECT annotation_id, video_id, dataset FROM annotations").fetchall()
    # All of one sample, and a third of the rest.
    ids = [id_ for id_, video_id, _ in rows[:-1] if video_id == rows[0][1] or rng.random() < 1 / 3]
    assert rejected.select("annotation_id IN ?", params=[ids]).update(status="rejected") == len(ids)
    assert deleted.select("annotation_id IN ?", params=[ids]).delete() == len(ids)

    one, other = everything(rejected, source, tmp_path / "a"), everything(deleted, source, tmp_path / "b")
    assert [key for key in one if one[key] != other[key]] == []
    assert sum(isinstance(one["all", format], dict) for format in WRITINGS.keys() - KEEP_REJECTED) >= 6


@each_source_and_seed
def test_renaming_on_both_sides_changes_no_score(tmp_path, source, seed):
    rng = np.random.default_rng(seed)
    store = truth_and_model(tmp_path, source, rng)
    before, old = scores(store, source), SOURCES[source]
    names = dict(zip(old, rng.permutation([*old[:2], "zebra's"]).tolist(), strict=True))
    for dataset in rng.permutation(["truth", "model"]).tolist():
        store.select(dataset=dataset).relabel(names)
    assert scores(store, source, {new: name for name, new in names.items()}) == before
