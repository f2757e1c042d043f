"""The cookbook's recipes equal NumPy, on a video, an empty sample, rejected rows and other datasets."""

import itertools
import re
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from arrowseg import Store
from tests.builders import rectangle

PAGE = (Path(__file__).parents[1] / "docs/cookbook.md").read_text()
FRAMES = {"clip": 3, "photo": 1, "empty": 1}
LABELS = ("bus", "car", "person")
NOTHING = np.zeros((24, 32), bool)


def recipe(store, heading):
    return store.sql(re.search(rf"## [^\n]*{heading}.*?```sql\n(.*?)```", PAGE, re.DOTALL)[1]).fetchall()


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The store, and the rows of `streets` and of `predictions` that are not rejected."""
    store, rng, kept = Store.create(tmp_path_factory.mktemp("cookbook")), np.random.default_rng(0), {}
    shapes = [rectangle(0, 0, 9, 9), rectangle(1, 0, 9, 9), rectangle(5, 5, 20, 12), rectangle(30, 1, 31, 2)]
    shapes.append(rectangle(2, 14, 9, 20) | rectangle(20, 14, 30, 20))
    for dataset in ("streets", "predictions", "other"):
        kept[dataset] = []
        with store.write(dataset) as writer:
            writer.add_labels([{"label": label, "is_thing": True} for label in LABELS])
            for name, count in FRAMES.items():
                splits = ["val"] if name == "clip" else []
                writer.add_sample(name, width=32, height=24, frame_count=count, splits=splits)
            for name, frame in [("clip", 0)] * 12 + [("clip", 1)] * 12 + [("photo", 0)] * 12:
                row = {
                    "label": LABELS[rng.integers(3)],
                    "mask": shapes[rng.integers(5)],
                    "start_frame": frame,
                }
                is_rejected = rng.random() < 0.3
                writer.add_annotations([row | {"status": "rejected" if is_rejected else "approved"}], name)
                if not is_rejected:
                    kept[dataset].append(SimpleNamespace(**row, video_id=name, place=(name, frame)))
    return store, kept["streets"], kept["predictions"]


def union(rows, place, labels=LABELS):
    return np.any([NOTHING, *(row.mask for row in rows if row.place == place and row.label in labels)], 0)


def shared(first, a, second, b):
    places = {row.place for row in first}
    return sum((union(first, place, [a]) & union(second, place, [b])).sum() for place in places)


def iou(a, b):
    return (a.mask & b.mask).sum() / (a.mask | b.mask).sum()


def test_the_balance_counts_samples_in_no_split(made):
    store, truth, _ = made
    expected = Counter(("val" if row.video_id == "clip" else None, row.label) for row in truth)
    assert {(split, label): count for split, label, count, _ in recipe(store, "balanced")} == expected


def test_objects_in_pieces(made):
    store, truth, _ = made
    rows = [(*row.place, row.label, ndimage.label(row.mask, np.ones((3, 3)))[1]) for row in truth]
    assert sorted(recipe(store, "pieces")) == sorted(row for row in rows if row[-1] > 1) != []


def test_duplicates_lie_in_one_frame(made):
    store, _, guesses = made
    pairs = itertools.combinations(guesses, 2)
    expected = [
        (a.video_id, a.label, iou(a, b)) for a, b in pairs if (a.place, a.label) == (b.place, b.label)
    ]
    found = [(name, label, value) for name, label, _, _, value in recipe(store, "duplicates")]
    assert sorted(found) == sorted(row for row in expected if row[-1] > 0.7) != []


def test_overlaps_count_a_pixel_once(made):
    store, _, guesses = made
    expected = [(a, b, shared(guesses, a, guesses, b)) for a, b in itertools.combinations(LABELS, 2)]
    assert sorted(recipe(store, "overlap")) == [row for row in expected if row[-1]] != []


def test_the_bare_share_has_every_sample_and_every_frame(made):
    store, _, guesses = made
    expected = {
        name: 1 - np.mean([union(guesses, (name, frame)) for frame in range(count)])
        for name, count in FRAMES.items()
    }
    assert dict(recipe(store, "no mask")) == pytest.approx(expected, abs=0.0005)


def test_an_object_is_found_only_in_its_frame(made):
    store, truth, guesses = made
    rows = recipe(store, "model find")
    assert [row[0] for row in rows] == list(LABELS)
    for label, *numbers in rows:
        best = np.array(
            [
                max((iou(t, g) for g in guesses if (g.place, g.label) == (t.place, label)), default=0)
                for t in truth
                if t.label == label
            ]
        )
        assert numbers == pytest.approx([len(best), (best >= 0.5).sum(), best.mean()], abs=0.0051)


def test_near_objects_are_those_within_twenty_pixels_in_one_frame(made):
    store, truth, _ = made
    people, cars = ([row for row in truth if row.label == label] for label in ("person", "car"))
    pairs = [
        (*a.place, ndimage.distance_transform_edt(~a.mask)[b.mask].min())
        for a, b in itertools.product(people, cars)
        if a.place == b.place
    ]
    near = sorted(pair for pair in pairs if pair[2] <= 20)
    assert (
        sorted((video_id, frame, pixels) for video_id, frame, _, _, pixels in recipe(store, "near")) == near
    )
    assert any(pair[2] for pair in near)
    assert len(near) < len(pairs)


def test_the_ndvi_of_each_field_equals_numpy(demo, monkeypatch):
    monkeypatch.chdir(demo.parent)
    names, expected = {}, {}
    exec(re.search(r"## [^\n]*NDVI.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    for frame in names["fields"].frames():
        red, infrared = frame.image("tci")[..., 0].astype(float), frame.image("b08")
        for mask in frame.masks():
            expected[frame.video_id] = ((infrared - red) / (infrared + red))[mask > 0].mean()
    assert dict(names["ndvi"].fetchall()) == pytest.approx(expected, abs=0.0005)
    assert expected


def test_the_confusion_matrix_pairs_frames(made):
    store, truth, guesses = made
    expected = [[a, *(shared(truth, a, guesses, b) for b in LABELS)] for a in LABELS]
    assert [[cell or 0 for cell in row] for row in recipe(store, "confusion")] == expected


def test_tree_cover_is_that_of_the_last_capture(tmp_path):
    store, field = Store.create(tmp_path), rectangle(0, 0, 9, 9)
    covers = np.random.default_rng(0).integers(0, 100, (2, 24, 32), np.uint8)
    rows = {
        "land_cover": [{"mask": field}, {"mask": ~field, "status": "rejected"}],
        "tree_cover": [
            {"kind": "raster", "mask": cover, "start_frame": at} for at, cover in enumerate(covers)
        ],
    }
    for dataset, own in rows.items():
        with store.write(dataset) as writer:
            writer.add_sample("tile", width=32, height=24, frame_count=3)
            writer.add_annotations([row | {"label": dataset} for row in own], "tile")
    assert recipe(store, "tree cover") == [("land_cover", round(covers[1][field].mean(), 1))]


def edited(store, heading):
    """Run the Python of a recipe."""
    section = re.search(rf"## [^\n]*{heading}.*?(?=\n## |\Z)", PAGE, re.DOTALL)[0]
    exec(re.findall(r"```python\n(.*?)```", section, re.DOTALL)[-1], {"store": store})


def test_tidying_fills_holes_and_rejects_specks_and_duplicates(tmp_path):
    store, speck = Store.create(tmp_path), rectangle(20, 20, 23, 23)
    ring = rectangle(0, 0, 12, 12) ^ rectangle(1, 1, 11, 11)
    shapes = [(ring | speck, 0, 0.9), (rectangle(0, 0, 12, 11), 0, 0.8), (speck, 0, 0.7), (ring, 1, 0.6)]
    with store.write("predictions") as writer:
        writer.add_sample("clip", width=32, height=24, frame_count=2)
        rows = [{"label": "car", "mask": m, "start_frame": n, "confidence": c} for m, n, c in shapes]
        writer.add_annotations([*rows, {"label": "car", "box": (0, 0, 0, 0), "start_frame": 0}], "clip")
    edited(store, "tidy")
    statuses = store.select().to_arrow()["status"].to_pylist()
    assert statuses == ["unreviewed", "rejected", "rejected", "unreviewed", "unreviewed"]
    assert np.array_equal(
        [mask.array for mask in store.select().masks()], [ndimage.binary_fill_holes(ring)] * 2
    )


def test_people_are_cut_out_of_the_cars_of_their_own_frame(made, tmp_path):
    source, truth, _ = made
    store = Store.open(shutil.copytree(source.path, tmp_path / "copy", symlinks=True))
    edited(store, "cut one class")
    expected = [
        row.mask & ~union(truth, row.place, ["person"] if row.label == "car" else []) for row in truth
    ]
    assert np.array_equal([mask.array for mask in store.select(dataset="streets").masks()], expected)
    assert set(store.diff(source.version)["dataset"].to_pylist()) == {"streets"}
