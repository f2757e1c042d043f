"""Each table against a count in plain Python and NumPy."""

import shutil
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations_with_replacement

import numpy as np
import pytest

from arrowseg import Store, masks
from tests.builders import rows_of
from tests.report.builders import mixed
from tests.slow import only_in_ci
from tests.test_compatibility import STORES

GRID = 16
NO_OBJECTS = ("void", "background")


def grid_of(row, sample):
    lines, columns = (np.arange(sample[side]) * GRID // sample[side] for side in ("height", "width"))
    y, x = np.arange(len(lines)) + 0.5, np.arange(len(columns)) + 0.5
    y, x = (row["y0"] <= y) & (y < row["y1"]), (row["x0"] <= x) & (x < row["x1"])
    if row["kind"] == "box":
        return np.outer(np.bincount(lines[y], minlength=GRID), np.bincount(columns[x], minlength=GRID))
    pixels = masks.decode(row["mask"])
    strips = [pixels[y & (lines == line)].sum(axis=0, dtype=np.uint16) for line in range(GRID)]
    return np.array([np.bincount(columns, strip, GRID) for strip in strips], int)


def counted(store, selection, rows=None, chosen=lambda sample: True):
    """Each table, as a dict from its keys to its other columns."""
    if rows is None:
        rows = [row for row in selection.to_arrow().to_pylist() if row["status"] != "rejected"]
    samples = {(own["dataset"], own["video_id"]): own for own in rows_of(store, "samples") if chosen(own)}
    splits, tables = defaultdict(list), defaultdict(lambda: defaultdict(int))
    for own in rows_of(store, "splits"):
        splits[own["dataset"], own["video_id"]].append(own["split"])
    frames = {(f.dataset, f.video_id, f.frame): [] for f in selection.frames(keep_empty=True)}
    for row in rows:
        key, class_, area = (
            (row["dataset"], row["video_id"]),
            (row["dataset"], row["label"]),
            row["area"] or 0,
        )
        tables["label_totals"][class_] += np.array([1, area])
        for split in splits[key] or [None]:
            tables["labels"][(*class_, split)] += np.array([1, area])
        has_shape = row["kind"] in ("mask", "box")
        if has_shape and row["x0"] is not None and (grid := grid_of(row, samples[key])).any():
            tables["positions"][class_] += grid[None]
        if row["label"] not in NO_OBJECTS:
            frames[(*key, row["start_frame"])].append(row["label"])
            if has_shape and area:
                low = 1 << area.bit_length() - 1
                tables["object_sizes"][(*class_, low, 2 * low - 1)] += np.array([1])
    of_samples = defaultdict(list)
    for (dataset, video_id, _), labels in frames.items():
        of_samples[dataset, video_id].append(len(labels))
        tables["objects_per_frame"][dataset, len(labels)] += np.array([1])
        for pair in combinations_with_replacement(sorted(set(labels)), 2):
            tables["pairs"][(dataset, *pair)] += np.array([1])
    for key, sample in samples.items():
        objects = of_samples[key]
        counts = np.array([1, not objects, len(objects), objects.count(0), sum(objects)])
        tables["datasets"][key[:1]] += counts
        for split in splits[key] or [None]:
            tables["splits"][key[0], split] += counts
        tables["frame_sizes"][key[0], sample["width"], sample["height"]] += np.array([1])
        if sample["west"] is not None:
            place = (sample[side] for side in ("west", "south", "east", "north"))
            tables["tiles"][key] = np.array([*place, sorted(splits[key]), sum(objects)], object)
    return {name: {key: own.tolist() for key, own in table.items()} for name, table in tables.items()}


def keyed(report):
    keys = {"datasets": 1, "labels": 3, "object_sizes": 4, "pairs": 3, "frame_sizes": 3}
    found = {}
    for name, table in report.tables.items():
        rows, count = [list(row.values()) for row in table.to_pylist()], keys.get(name, 2)
        if name == "label_totals":
            rows = [row[:2] + row[3:] for row in rows if row[3]]
        assert max(Counter(tuple(row[:count]) for row in rows).values(), default=1) == 1
        if rows:
            found[name] = {tuple(row[:count]): row[count:] for row in rows}
    return found


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return mixed(tmp_path_factory.mktemp("mixed"))


def test_every_kind_of_row_and_sample_is_counted(store):
    expected = counted(store, store.select())
    assert keyed(report := store.select().report()) == expected
    assert set(expected) == set(report.tables)


def test_labels_have_their_roles_and_an_unused_one_has_zero(store):
    totals = store.select(dataset=["stills", "maps"]).report().tables["label_totals"].to_pylist()
    assert {row["label"]: row["role"] for row in totals} == {
        "void": "void",
        "background": "background",
        "car": "thing",
        "bus": "thing",
        "unused": "thing",
        "grass": "stuff",
    }
    assert [row["label"] for row in totals if not row["objects"]] == ["background", "unused"]


def test_a_row_filter_keeps_its_negatives_and_a_sample_filter_does_not(store):
    chosen = store.select("width > 32 AND area > 3", label=["car", "grass"]).where("height < 40")
    assert keyed(chosen.report()) == counted(store, chosen, chosen=lambda sample: sample["height"] < 40)


def test_a_sample_where_nobody_looked_for_a_label_is_no_negative(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("tiles") as writer:
        writer.add_labels([{"label": "dam"}, {"label": "silo"}])
        for name in ("dam", "silo"):
            writer.add_sample(name, width=8, height=8, extra={"satlas": {"annotated": [name]}})
    [counts] = store.select(label="dam").report().tables["datasets"].to_pylist()
    assert (counts["samples"], counts["unlabelled"], counts["negatives"]) == (2, 1, 1)


def test_a_dataset_that_lacks_the_label_is_left_out(store):
    assert store.select(label="bus").report().tables["datasets"]["dataset"].to_pylist() == ["clips", "stills"]


def test_a_selection_that_names_status_decides_for_itself(store):
    rejected = store.select(status="rejected")
    assert keyed(rejected.report()) == counted(store, rejected, rejected.to_arrow().to_pylist())


def test_small_parts_and_shards_on_an_executor_count_the_same(tmp_path, small_files, monkeypatch):
    store = mixed(tmp_path)
    store.select(dataset="stills").relabel({"bus": "car"})
    monkeypatch.setattr("arrowseg.report.shapes._ROW_WORK", 1 << 26)
    with ThreadPoolExecutor(2) as pool:
        report = store.select().report(executor=pool, workers=2)
    assert keyed(report) == counted(store, store.select())


def test_an_empty_selection_and_an_empty_store_have_the_same_columns(store, tmp_path):
    full = store.select().report().tables
    for nothing in (store.select(video_id="nobody"), Store.create(tmp_path / "new").select()):
        report = nothing.report()
        assert {name: own.schema for name, own in report.tables.items()} == {
            n: t.schema for n, t in full.items()
        }
        assert not any(map(len, report.tables.values()))
        assert not any(found.count() for found in report.findings.values())
        assert "No samples" in report._repr_html_()


def test_a_released_store(tmp_path):
    store = Store.open(shutil.copytree(STORES[0], tmp_path / "store"))
    assert keyed(store.select().report()) == counted(store, store.select())


@pytest.mark.parametrize(
    "folder", ["seamseg-coco", "satlas", "satlas-pretrain", "satlas-raw", "coco-instances"]
)
def test_the_corpus(corpus, tmp_path, folder):
    if folder not in ("seamseg-coco", "satlas"):
        only_in_ci()
    store = Store.create(tmp_path / "store")
    store.ingest(corpus / folder, workers=1)
    assert keyed(store.select().report(workers=1)) == counted(store, store.select())
