"""Leaks among many photos, and how evenly `assign_splits` shares classes out beside its peers."""

import time
import warnings

import numpy as np
from PIL import Image

from arrowseg import Store
from tests.benchmarks.timing import agree, print_row
from tests.leaks.photos import NAMES, groups_of, photo, saved, scaled

SIDE, ONE_IN = 64, 100
SEEDS, VAL = range(5), 0.2


def _photos(load, count):
    """Each is a cut of a real photo under its own patchy light. One in a hundred has a copy in `val`."""
    folder, path = load.work / "photos", load.work / f"photos-{count}"
    if path.exists():
        return Store.open(path)
    folder.mkdir(exist_ok=True)
    rng, halves = np.random.default_rng(0), [np.asarray(photo(name)) // 2 for name in NAMES]

    def cut():
        source, y, x = rng.random(3).tolist()
        pixels = halves[int(source * len(halves))]
        y, x = int(y * (pixels.shape[0] - SIDE)), int(x * (pixels.shape[1] - SIDE))
        return pixels[y : y + SIDE, x : x + SIDE]

    store = Store.create(path)
    with store.write("photos", images=folder) as writer:
        for number in range(count):
            light = Image.fromarray(rng.integers(0, 128, (6, 6), np.uint8))
            image = Image.fromarray(cut() + np.asarray(light.resize((SIDE, SIDE)))[..., None])
            versions = {f"{number}": (image, "val" if number % 5 == 1 else "train")}
            if number % ONE_IN == 0:
                versions[f"{number} copy"] = (scaled(image, 0.75), "val")
            for name, (own, split) in versions.items():
                (folder / f"{name}.jpg").write_bytes(saved(own))
                writer.add_sample(name, width=own.width, height=own.height, image=f"{name}.jpg", splits=split)
    return store


def leaks(load, counts=(10_000, 100_000)):
    """Ten times the photos may cost 13 times the time. Both run in this process alone."""
    seconds = []
    for count in counts:
        everything = _photos(load, count).select()
        start = time.perf_counter()
        found = set(map(tuple, groups_of(everything, workers=1)))
        seconds.append(time.perf_counter() - start)
        planted = {(f"{number}", f"{number} copy") for number in range(0, count, ONE_IN)}
        agree({"planted": (True, set()), "found": (len(found) >= 0.95 * len(planted), found - planted)})
    few, many = seconds
    work = f"`leaks`, which finds {len(found):,} of {len(planted):,} copies and no other"
    sizes = [f"{count:,} photos" for count in counts]
    print_row(work, sizes[1], f"{many:.1f} s", sizes[0], f"{few:.1f} s", f"{many / few:.1f} times")


def assign_splits(load):
    """Of the classes that two samples have: how far val's share of rows is off, and how many are lacking."""
    from iterstrat.ml_stratifiers import MultilabelStratifiedShuffleSplit
    from sklearn.model_selection import ShuffleSplit, StratifiedGroupKFold

    store = Store.create(load.work / f"assigned-{time.time_ns()}")
    store.ingest(load.source, name="all")
    ids = [name for (name,) in store.sql("SELECT video_id FROM samples ORDER BY 1").fetchall()]
    rows = store.select().to_arrow(["video_id", "label"])
    classes = np.unique(rows["label"], return_inverse=True)[1]
    table = np.zeros((len(ids), classes.max() + 1))
    owners = np.searchsorted(ids, rows["video_id"])
    np.add.at(table, (owners, classes), 1)
    shareable = table[:, (table > 0).sum(axis=0) > 1]

    def ours(seed):
        store.select().assign_splits({"train": 1 - VAL, "val": VAL}, seed=seed)
        in_val = store.sql("SELECT video_id FROM splits WHERE split = 'val'").fetchall()
        return np.searchsorted(ids, [name for (name,) in in_val])

    def peer(splitter):
        return lambda seed: next(splitter(1, test_size=VAL, random_state=seed).split(table, table > 0))[1]

    def by_folds(seed):
        folds = StratifiedGroupKFold(round(1 / VAL), shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # Some classes have fewer rows than there are folds.
            return np.unique(owners[next(folds.split(classes, classes, owners))[1]])

    def measured(choose):
        shares = np.array([shareable[choose(seed)].sum(axis=0) for seed in SEEDS]) / shareable.sum(axis=0)
        miss, lacking = np.abs(shares - VAL).mean(), np.isin(shares, (0, 1)).sum(axis=1).mean()
        return miss, f"{100 * miss:.1f} points off, {lacking:.1f} classes lacking"

    (miss, text), data = measured(ours), f"{load.source.name}, {shareable.shape[1]} classes"
    peers = {
        "iterative stratification": peer(MultilabelStratifiedShuffleSplit),
        "`StratifiedGroupKFold`": by_folds,
        "at random": peer(ShuffleSplit),
    }
    for name, choose in peers.items():
        theirs, their_text = measured(choose)
        print_row("`assign_splits`, 80 to 20", data, text, name, their_text, f"{theirs / miss:.2f}x")
