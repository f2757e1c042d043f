import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from PIL import Image

from arrowseg import Store, UsageError
from arrowseg.edit.split_balance import Counts, balance
from tests.builders import run, seamseg_store
from tests.leaks.photos import NAMES, groups_of, photo, photo_store, saved, scaled, write_photos

SHARES = {"train": 0.8, "val": 0.2}


def make(folder, samples, dataset="things"):
    """Each sample is its labels, or a dict of those and the keywords of `add_sample`."""
    store = Store.create(folder / "store")
    with store.write(dataset) as writer:
        for name, given in samples.items():
            keywords = dict(given) if isinstance(given, dict) else {"labels": given}
            labels = keywords.pop("labels", "a")
            writer.add_sample(name, width=10, height=10, **keywords)
            writer.add_annotations([{"label": label, "box": (0, 0, 4, 4)} for label in labels], name)
    return store


def splits_of(store):
    query = "SELECT video_id, string_agg(split, ' ' ORDER BY split) FROM splits GROUP BY ALL"
    return dict(store.sql(query).fetchall())


def sizes(store):
    return Counter(splits_of(store).values())


def long_tail(count, classes=20):
    rng, odds = np.random.default_rng(0), 1 / np.arange(1, classes + 1) ** 1.5
    drawn = (rng.choice(classes, rng.integers(0, 5), p=odds / odds.sum()) for _ in range(count))
    return {f"{at % 40}_{at}": [f"c{own}" for own in labels] for at, labels in enumerate(drawn)}


def tile(west, **keywords):
    return {"bounds": (west, 0, west + 1, 1), **keywords}


def test_classes_and_negatives_are_shared_as_asked_in_one_commit(tmp_path):
    samples = long_tail(150, classes=10)
    store = make(tmp_path, samples)
    version = store.version
    assert store.select().assign_splits(SHARES, dry_run=True) == 150
    assert (store.version, splits_of(store)) == (version, {})
    assert store.select().assign_splits(SHARES) == 150
    assert (store.version, sizes(store)) == (version + 1, {"train": 120, "val": 30})
    assert store.validate()
    splits = splits_of(store)
    rows = [(label, splits[name]) for name, labels in samples.items() for label in labels or ["none"]]
    for label, total in Counter(label for label, _ in rows).items():
        assert abs(rows.count((label, "val")) - 0.2 * total) <= max(1, 0.015 * total)
    assert (store.select().assign_splits(SHARES), store.version) == (0, version + 1)


def test_a_rare_class_reaches_every_split_and_its_rejected_rows_do_not_count(tmp_path):
    store = make(tmp_path, {f"{at:02d}": "ar" if at < 15 else "a" for at in range(40)})
    store.select("video_id >= '03'", label="r").update(status="rejected")
    for seed in range(3):
        store.select().assign_splits({"train": 0.8, "val": 0.1, "test": 0.1}, seed=seed)
        assert sorted(splits_of(store)[name] for name in ("00", "01", "02")) == ["test", "train", "val"]
        assert sizes(store) == {"train": 32, "val": 4, "test": 4}


@pytest.mark.parametrize("seed", range(5))
def test_no_swap_of_two_samples_would_share_the_classes_better(seed):
    table = np.random.default_rng(seed).integers(1, 30, (12, 5)).astype(float)
    table[:, 0] = 1

    def error(is_val):
        return ((table[np.array(is_val, bool)].sum(axis=0) / table.sum(axis=0) - 0.25) ** 2).sum()

    found = balance(Counts(*np.nonzero(table), table.ravel()), np.zeros((2, 5)), np.array([0.75, 0.25]))
    assert found.sum() == 3
    swaps = [own for own in product((0, 1), repeat=12) if sum(own) == 3 and (found != own).sum() == 2]
    assert error(found) <= min(map(error, swaps))


def test_every_class_of_three_units_reaches_three_splits_whatever_their_sizes():
    rng, shares = np.random.default_rng(0), np.array([0.1, 0.8, 0.1])
    table = np.zeros((3001, 101))
    table[:, 0] = rng.integers(1, 4, len(table))
    table[rng.permutation(len(table))[:300], np.arange(300) % 100 + 1] = 1
    found = balance(Counts(*np.nonzero(table), table[table > 0]), np.zeros((3, 101)), shares)
    held = np.array([table[found == split].sum(axis=0) for split in range(3)])
    assert (held[:, 1:] == 1).all()
    assert np.abs(held[:, 0] - shares * table[:, 0].sum()).max() <= 2


def test_the_result_follows_from_the_seed_and_not_from_any_order(tmp_path, small_files):
    samples = long_tail(60)
    first, second = make(tmp_path / "1", samples), make(tmp_path / "2", dict(reversed(samples.items())))
    first.select().assign_splits(SHARES, seed=3)
    with ThreadPoolExecutor(2) as executor:
        second.select().assign_splits({"val": 0.2, "train": 0.8}, seed=3, executor=executor)
    assert splits_of(first) == splits_of(second)
    assert second.select().assign_splits(SHARES, seed=4) > 4


@pytest.mark.parametrize(
    "group", ["split_part(video_id, '_', 1)", "(samples.extra->>'city', width)", "author"]
)
def test_groups_move_whole(tmp_path, group):
    store = make(tmp_path, {f"{at % 10}_{at}": {"extra": {"city": at % 10}} for at in range(50)})
    store.select().update({"author": "video_id[1]"})
    store.select().assign_splits(SHARES, group=group)
    assert len({(name[0], split) for name, split in splits_of(store).items()}) == 10
    assert sizes(store) == {"train": 40, "val": 10}


def test_a_group_joins_its_selected_samples_that_stay(tmp_path, caplog):
    samples = {f"{at % 11}_{at}": {"splits": "train"} for at in range(22)}
    store = make(tmp_path, samples | {"3_old": {"splits": "test"}, "nobody": {"splits": "test"}})
    patient = "nullif(split_part(video_id, '_', 1), 'nobody')"
    store.select(split="train").assign_splits(SHARES, group=patient)
    assert sizes(store)["test"] == 2
    with caplog.at_level(logging.WARNING):
        store.select().assign_splits(SHARES, group=patient)
    assert {split for name, split in splits_of(store).items() if name.startswith("3_")} == {"test"}
    assert sizes(store) == {"train": 16, "val": 4, "test": 4}
    assert "2 samples, such as things/3_3, went to" in caplog.text
    with pytest.raises(UsageError, match=r"no sample to assign.*Or give a finer group"):
        store.select().assign_splits(SHARES, group="width")


def test_new_samples_join_their_groups_and_the_old_ones_stay(tmp_path):
    old = {f"{at}_old": {"splits": "train" if at % 5 else "val"} for at in range(20)}
    store = make(tmp_path, old | {f"{at}_new": {} for at in range(30)})
    new = store.select("video_id LIKE '%new'")
    assert new.assign_splits(SHARES, group="split_part(video_id, '_', 1)") == 30
    splits = splits_of(store)
    assert [splits[f"{at}_new"] for at in range(20)] == [own["splits"] for own in old.values()]
    assert sizes(store) == {"train": 40, "val": 10}


@pytest.mark.parametrize("by_photo", [False, True])
def test_augmented_copies_stay_together_and_a_crowd_of_namesakes_does_not(tmp_path, by_photo):
    photos = [f"IMG_{at % 10}_jpg" for at in range(30)] + ["image_jpg"] * 70
    names = [f"{own}.rf.{at:032x}" for at, own in enumerate(photos)]
    ids = [str(at) for at in range(100)] if by_photo else names
    store = Store.create(tmp_path / "store")
    with store.write("things", images=tmp_path) as writer:
        for own, name in zip(ids, names, strict=True):
            Image.new("L", (10, 10)).save(tmp_path / f"{name}.jpg")
            writer.add_sample(own, width=10, height=10, image=f"{name}.jpg" if by_photo else None)

    def places(**options):
        store.select().assign_splits({"train": 0.5, "val": 0.5}, **options)
        splits = splits_of(store)
        return len({(name, splits[own]) for name, own in zip(photos, ids, strict=True)})

    assert places() == 10 + 2
    assert places(group="video_id") > 10 + 2


def test_a_new_split_beside_an_old_one_of_the_same_use_is_told_of(tmp_path, caplog):
    splits = ["train"] * 10 + ["valid", "test"]
    store = make(tmp_path, {f"{at}": {"splits": own} for at, own in enumerate(splits)})
    with caplog.at_level(logging.WARNING):
        store.select().assign_splits(SHARES)
    [note] = caplog.messages
    assert "'val' is a new split, and the samples of 'valid' stayed" in note


def test_copies_stay_together_also_through_a_group(tmp_path):
    samples = {f"{at}_photo": ("train", saved(photo(name))) for at, name in enumerate(NAMES[:10])}
    for at in (0, 1, 5):
        samples[f"{at + 1}_copy"] = ("val", saved(scaled(photo(NAMES[at]), 0.5)))
    store = photo_store(tmp_path, samples)
    # A second dataset of the same photos, as predictions are, holds nothing back.
    write_photos(store, tmp_path, {f"other {name}": own for name, own in samples.items()}, "others")
    photos = store.select(dataset="photos")
    for seed in range(3):
        photos.assign_splits({"train": 0.5, "val": 0.5}, group="split_part(video_id, '_', 1)", seed=seed)
        splits = splits_of(store)
        assert len({splits[name] for name in samples if name[0] in "012"}) == 1
        assert groups_of(photos) == []


def test_an_unreadable_photo_is_told_of(tmp_path, caplog):
    store = photo_store(tmp_path, {name: ((), saved(photo(name))) for name in NAMES[:5]})
    (tmp_path / "photos/2_0.img").unlink()
    with caplog.at_level(logging.WARNING):
        assert store.select().assign_splits(SHARES) == 5
    assert "1 sample could not be read" in caplog.text
    assert "2_0.img" in caplog.text


def test_a_chain_goes_to_the_split_of_a_sample_that_stays_or_is_not_selected(tmp_path, caplog):
    samples = {f"free{at}": tile(2 * at, splits="train") for at in range(18)}
    samples |= {"held": tile(50, splits="test"), "a": tile(50.6, splits="train"), "b": tile(51.2)}
    samples |= {"outside": tile(60, splits="val"), "c": tile(60.6, splits="train"), "d": tile(61.2)}
    samples |= {"outside1": tile(70, splits="val"), "torn": tile(70.6), "held1": tile(71.2, splits="test")}
    store = make(tmp_path, samples)
    with caplog.at_level(logging.WARNING):
        assert store.select("video_id NOT LIKE 'outside%'").assign_splits(SHARES) == 6
    splits = splits_of(store)
    assert [splits.get(name) for name in ("held", "a", "b", "torn")] == ["test", "test", "test", None]
    assert [splits[name] for name in ("outside", "c", "d")] == ["val"] * 3
    assert sizes(store)["train"] == 16
    assert "2 samples, such as things/a, went to" in caplog.text
    assert "1 sample, such as things/torn, stayed" in caplog.text


def test_test_stays_and_trainval_keeps_containing_both(tmp_path):
    splits = [["train", "trainval"]] * 5 + [["val", "trainval"]] * 4 + [[], ["test"], ["test"]]
    store = make(tmp_path, {f"{at:02d}": {"splits": own} for at, own in enumerate(splits)})
    store.select().assign_splits(SHARES)
    assert sizes(store) == {"train trainval": 8, "trainval val": 2, "test": 2}
    assert splits_of(store)["10"] == splits_of(store)["11"] == "test"
    with pytest.raises(UsageError, match=r"cannot nearly be met.*10 of them cannot move.*'trainval' stay"):
        store.select().assign_splits({"train": 0.3, "val": 0.2, "test": 0.5})
    store.select().assign_splits({"train": 0.5, "val": 0.25, "test": 0.25, "trainval": 0})
    assert sizes(store) == {"train": 6, "val": 3, "test": 3}


def test_a_filter_of_rows_chooses_their_samples(tmp_path):
    store = make(tmp_path, {f"{at}": "ab" if at < 5 else "a" for at in range(10)})
    assert store.select(label="b").assign_splits(SHARES) == 5
    assert sorted(splits_of(store)) == list("01234")


@pytest.mark.parametrize(
    ("samples", "group", "message"),
    [
        ([{"splits": "test"}] * 5, None, "no sample to assign. Samples in 'test' stay there"),
        ([tile(0, splits="test"), tile(0.5), tile(1)], None, "no sample to assign. Each shares"),
        ([tile(at / 2) for at in range(20)], None, "20 in 'train', 0 in 'val'.*tiles overlap in a chain"),
        ([tile(at / 2) for at in range(38)] + [tile(50), tile(60)], None, "38 of them.*overlap"),
        (["a"] * 20, "width", "20 of them.*are one group"),
        (["a"] * 20, "video_id::INT % 2", "10 in 'train', 10 in 'val'"),
        (["a"], None, "too few"),
        (["a"] * 5, "nullif(video_id, '3')", "NULL for 1 sample, such as things/3"),
        (["a", "", "a"], "label", "NULL for 1 sample, such as things/1"),
        (["a", "ab"], "label", "both 'a' and 'b' in things/1"),
        (["a"] * 5, "city", "group cannot be 'city'"),
        (["a"] * 5, "count(*)", "group cannot be"),
        (["a"] * 5, "1) FROM samples --", "group cannot be"),
        (["a"] * 5, ["video_id"], "Give SQL text"),
    ],
)
def test_an_assignment_that_cannot_be_made_says_why(tmp_path, samples, group, message):
    store = make(tmp_path, {f"{at}": own for at, own in enumerate(samples)})
    with pytest.raises(UsageError, match=message):
        store.select().assign_splits(SHARES, group=group)
    assert store.version == 1


def test_bad_arguments_are_refused(tmp_path):
    everything = make(tmp_path, {"a": "a", "b": "a"}).select()
    for shares, message in [
        ([0.8, 0.2], "a share for each split"),
        ({}, "add up to 0"),
        ({"train": 0.8, "val": 0.1}, "add up to 0.9"),
        ({"train": 80, "val": 20}, "from 0 to 1"),
        ({"train": float("nan")}, "from 0 to 1"),
        ({"train": "1"}, "from 0 to 1"),
        ({"": 1}, "cannot name a split"),
    ]:
        with pytest.raises(UsageError, match=message):
            everything.assign_splits(shares)
    with pytest.raises(UsageError, match="seed"):
        everything.assign_splits(SHARES, seed=0.5)
    with pytest.raises(UsageError, match="no sample to assign"):
        everything.where(video_id="nobody").assign_splits(SHARES)


def test_the_command_assigns_and_a_sync_keeps_it(tmp_path):
    store, _ = seamseg_store(tmp_path, 12)
    before, command = splits_of(store), ["edit", tmp_path / "store", "--assign-splits"]
    expected = store.select().assign_splits(
        {"train": 0.5, "val": 0.5}, group="video_id", seed=2, dry_run=True
    )
    flags = ["train=0.5,val=0.5", "--group", "video_id", "--seed", 2]
    assert run(*command, *flags, "--dry-run").output == f"Would change {expected} samples.\n"
    assert f"assigned {expected} samples" in run(*command, *flags).output
    assert run(*command, "train=most").exit_code == 2
    assert run("edit", tmp_path / "store", "--delete", "--group", "video_id").exit_code == 2
    store = Store.open(tmp_path / "store")
    after = splits_of(store)
    assert sum(before[name] != after[name] for name in before) == expected
    (tmp_path / "streets/lst/val.txt").write_text((tmp_path / "streets/lst/val.txt").read_text() + "\n")
    store.ingest(tmp_path / "streets", mode="sync", workers=1)
    assert (splits_of(store), sizes(store)) == (after, {"train": 6, "val": 6})
