"""A source stays guarded wherever `relocate` says that it went."""

import shutil

import pytest

from arrowseg import DataError, Store, UsageError


@pytest.fixture
def store(streets, tmp_path, monkeypatch):
    """It has `old/labels/a.json`, whose images are in `old/photos`."""
    monkeypatch.chdir(tmp_path)
    streets[0].select().export("old/labels/a.json", "coco")
    shutil.move("streets/img", "old/photos")
    store = Store.create("other")
    store.ingest("old/labels/a.json", images="old/photos")
    return store


def is_guarded(store, out):
    try:
        store.select().limit(1).export(out, "coco", overwrite=True, images="none")
    except UsageError as error:
        return "source" in str(error)
    return False


@pytest.mark.parametrize("named", ["", "/photos", "/labels", "/labels/a.json"])
def test_a_source_is_followed_whichever_moved_place_is_named(store, named):
    shutil.move("old", "new")
    store.relocate(f"old{named}", f"new{named}")
    assert is_guarded(store, "new/labels/a.json")
    assert not is_guarded(store, "old/labels/a.json")


@pytest.mark.parametrize("is_copied", [True, False])
def test_a_source_that_is_still_at_the_old_place_stays_guarded(store, is_copied):
    shutil.copytree("old", "new", ignore=None if is_copied else shutil.ignore_patterns("labels"))
    store.relocate("old", "new")
    assert (is_guarded(store, "old/labels/a.json"), is_guarded(store, "new/labels/a.json")) == (
        True,
        is_copied,
    )


def test_a_source_that_is_not_at_the_new_place_is_an_error(store):
    with pytest.raises(DataError, match="holds no source"):
        store.relocate("old/labels/a.json", "typo.json")


def test_a_source_in_an_archive_is_followed_when_that_is_unpacked(store):
    shutil.make_archive("packed", "zip", ".", "old")
    store.ingest("packed.zip/old/labels/a.json", images="old/photos", mode="replace")
    shutil.unpack_archive("packed.zip", "new")
    store.relocate("packed.zip", "new/old")
    assert is_guarded(store, "new/old/labels/a.json")


def test_labels_stay_guarded_when_only_the_images_leave_their_folder(streets, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.move(tmp_path / "streets/img", tmp_path / "photos")
    streets[0].relocate(tmp_path / "streets", tmp_path / "photos")
    assert is_guarded(streets[0], tmp_path / "streets")
