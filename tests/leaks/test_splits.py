import pytest

from tests.leaks.photos import NAMES, groups_of, leaks_of, photo, photo_store, saved

FILES = [saved(photo(name).resize((64, 64))) for name in NAMES[:5]]


# Each sample is a photo's number and its splits.
@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (["0 train", "0 train", "1 val"], []),
        (["0 train", "0", "1 val"], []),
        (["0 train", "0 train", "0 val", "1 val"], ["abc"]),
        (["0 train trainval", "0 train trainval", "1 val trainval", "2 test"], []),
        (["0 train trainval", "0 val trainval", "1 val trainval"], ["ab"]),
        (["0 train trainval", "0 test", "1 val trainval"], ["ab"]),
        (["0 trainval", "0 train trainval", "1 val trainval"], []),
        (["0 train trainval", "1 train trainval", "2 train", "3 val trainval"], []),
        (["0 one all", "0 all", "1 two all"], []),
        (["0 val minival", "0 val", "1 train"], []),
        (["0 train latest", "1 latest"], []),
        (["0 train val", "1 train", "2 val"], ["a"]),
        (["0 train2017 val2017", "1 train2017"], ["a"]),
        (["0 one two", "1 one", "2 two"], ["a"]),
        (["0 train_lowres", "0 train_highres", "1 val", "1 test"], ["cd"]),
        (["0 trainval35k", "0 minival"], ["ab"]),
    ],
)
def test_splits_are_rivals_unless_one_contains_the_other(tmp_path, samples, expected):
    given = {name: (own.split()[1:], FILES[int(own[0])]) for name, own in zip("abcd", samples, strict=False)}
    assert list(map("".join, groups_of(photo_store(tmp_path, given).select()))) == expected


def test_a_selection_does_not_make_one_split_contain_another(tmp_path):
    store = photo_store(tmp_path, {"a": (["one", "two"], None), "b": ("one", None), "c": ("two", None)})
    assert leaks_of(store.select(video_id="a")).samples["reason"].to_pylist() == ["sample"]


def test_with_no_rival_splits_no_photo_is_missed(tmp_path):
    store = photo_store(tmp_path, {"a": ("train", None), "b": ("train", None)})
    for selection in (store.select(), store.select(video_id="nobody")):
        found = leaks_of(selection)
        assert (len(found.samples), found.has_rivals, found.unchecked.no_photo) == (0, False, 0)
