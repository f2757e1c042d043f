import json
import shutil

import pytest

from arrowseg import DataError, Store, StoreError, UsageError
from tests.builders import counts, files_of, rectangle


def test_an_existing_output_is_replaced_only_on_request(streets, tmp_path):
    everything, out = streets[0].select(), tmp_path / "out"
    out.mkdir()
    (out / "mine.txt").write_text("precious")
    with pytest.raises(StoreError, match="overwrite"):
        everything.export(out, "coco")
    everything.export(out, "coco", overwrite=True)
    assert sorted(path.name for path in out.iterdir()) == ["annotations", "images"]


@pytest.mark.parametrize("place", ["store", "store/inside", "streets", "streets/img", "."])
def test_the_store_and_its_sources_are_never_overwritten(streets, tmp_path, place):
    before = files_of(tmp_path)
    with pytest.raises(UsageError):
        streets[0].select().export(tmp_path / place, "seamseg", overwrite=True)
    assert files_of(tmp_path) == before


def test_a_failure_midway_leaves_the_old_output_and_only_finished_shards_beside_it(streets, tmp_path):
    store, _ = streets
    store.select().export(tmp_path / "out", "seamseg")
    with store.write("streets", mode="append") as writer:
        writer.add_sample("../last", width=2, height=2)
    before = files_of(tmp_path)
    with pytest.raises(DataError):
        store.select().export(tmp_path / "out", "seamseg", overwrite=True, workers=1)
    [kept] = tmp_path.glob(".arrowseg-*")
    [receipt] = kept.glob("receipts/*")
    assert {path.name for path in kept.iterdir()} == {receipt.name, "receipts", "lock"}
    shutil.rmtree(kept)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("images", ["copy", "link", "none"])
def test_images_are_copied_linked_or_left_out(streets, tmp_path, images):
    streets[0].select().export(tmp_path / "out", "seamseg", images=images)
    assert files_of(tmp_path / "out/img") == ({} if images == "none" else files_of(tmp_path / "streets/img"))
    assert (tmp_path / "out/img/0000.png").is_symlink() == (images == "link")


def test_missing_images_and_unlabelled_samples_are_counted(streets, tmp_path):
    store, _ = streets
    shutil.rmtree(tmp_path / "streets/img")
    with store.write("streets", mode="append") as writer:
        writer.add_sample("unseen", width=2, height=2, labelled=False)
    assert counts(store.select().export(tmp_path / "a", "seamseg")) == {"missing_image": 6, "unlabelled": 1}
    assert store.select().export(tmp_path / "b", "seamseg", unlabelled=True).samples == 7


def test_datasets_with_the_same_file_names_get_a_folder_each(streets, tmp_path):
    store, _ = streets
    store.ingest(tmp_path / "streets", name="../again")
    store.select().export(tmp_path / "out", "seamseg")
    assert files_of(tmp_path / "out/streets") == files_of(tmp_path / "out/..%2Fagain") != {}
    with pytest.raises(UsageError, match="one dataset"):
        store.select().export(tmp_path / "one.json", "coco")


def test_each_labelled_frame_of_a_video_becomes_an_image(streets, tmp_path):
    store, _ = streets
    with store.write("video") as writer:
        writer.add_sample("clip", width=32, height=24, frame_count=9)
        rows = [{"label": "x", "mask": rectangle(0, 0, n, n), "start_frame": n} for n in (5, 2)]
        writer.add_annotations(rows, "clip")
    assert "video_split" in counts(store.select(dataset="video").export(tmp_path / "out.json", "coco"))
    document = json.loads((tmp_path / "out.json").read_text())
    names = {image["id"]: image["arrowseg_id"] for image in document["images"]}
    assert [(names[entry["image_id"]], entry["area"]) for entry in document["annotations"]] == [
        ("clip_000002", 4),
        ("clip_000005", 25),
    ]


def test_another_store_is_never_overwritten(streets, tmp_path):
    Store.create(tmp_path / "projects/other")
    with pytest.raises(UsageError, match="delete a store"):
        streets[0].select().export(tmp_path / "projects", "coco", overwrite=True)


def test_a_selection_of_nothing_says_so(streets, tmp_path):
    assert counts(streets[0].select(video_id="typo").export(tmp_path / "out", "coco")) == {
        "empty_selection": 1
    }


@pytest.mark.parametrize("link", ["folder", "file"])
def test_no_output_replaces_an_image_behind_a_link(streets, tmp_path, link):
    store, photos = streets[0], (tmp_path / "streets/img").rename(tmp_path / "photos")
    if link == "folder":
        (tmp_path / "streets/img").symlink_to("../photos")
    else:
        (tmp_path / "streets/img").mkdir()
        (tmp_path / "streets/img/0003.png").symlink_to(photos / "0003.png")
    before = files_of(photos)
    with pytest.raises(UsageError, match="would delete streets's image"):
        store.select().export(photos, "coco", overwrite=True)
    with pytest.raises(UsageError, match="would delete streets's image"):
        store.select().show(photos / "0003.png")
    assert files_of(photos) == before


def test_a_filter_counts_the_samples_that_it_empties(streets, tmp_path):
    selection = streets[0].select("video_id < '0002' AND area >= 0")
    assert counts(selection.export(tmp_path / "a", "seamseg")) == {"filtered_samples": 4}
    assert counts(selection.export(tmp_path / "b", "seamseg", keep_empty=True)) == {}


@pytest.mark.parametrize("format_", ["seamseg", "png"])
@pytest.mark.parametrize("names", [("./a", "val"), ("a//b", "val"), ("a", "x/./y")])
def test_a_name_that_a_path_would_spell_otherwise_is_refused(tmp_path, format_, names):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_sample(names[0], width=2, height=2, splits=names[1])
    with pytest.raises(DataError, match="empty step"):
        store.select().export(tmp_path / "out", format_)


def test_no_output_replaces_a_source_that_holds_no_images_or_a_part_of_another_store(streets, tmp_path):
    streets[0].select().export(tmp_path / "coco/a.json", "coco")
    store = Store.create(tmp_path / "other")
    store.ingest(tmp_path / "coco/a.json", images=tmp_path / "streets/img")
    for out in ("coco", "coco/a.json", "store/_data"):
        with pytest.raises(UsageError, match=r"a dataset's source|inside the store"):
            store.select().export(tmp_path / out, "coco", overwrite=True)


def test_a_step_up_from_a_link_leads_where_the_system_takes_it(streets, tmp_path):
    for folder in ("real/sub", "out"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "out/keep").touch()
    (tmp_path / "link").symlink_to("real/sub")
    streets[0].select().export(f"{tmp_path}/link/../out", "png", overwrite=True)
    assert (tmp_path / "out/keep").exists()
    assert (tmp_path / "real/out/classes.json").exists()
