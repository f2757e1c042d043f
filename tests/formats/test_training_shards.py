"""`webdataset` and `huggingface`, read back with tarfile, pyarrow, Pillow and pycocotools."""

import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from arrowseg import DataError, Store, UsageError
from arrowseg.formats.common.spool import Spool
from tests.builders import counts, files_of, rectangle, run
from tests.formats.shards import FORMATS, assert_as_frames, mixed_store, pixels, read_shards

pytestmark = pytest.mark.parametrize("name", FORMATS)


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


@pytest.mark.usefixtures("small_files")
@pytest.mark.parametrize(
    "choice", [{}, {"label": "car"}, {"where": "area > 40"}, {"status": "rejected"}, {"split": "val"}]
)
def test_each_split_has_the_frames_maps_and_objects_that_frames_gives(tmp_path, name, choice):
    store = mixed_store(tmp_path)
    store.select(**choice).export(tmp_path / "out", name, shard_size=4)
    found = read_shards(name, tmp_path / "out")
    members = store.sql(
        "SELECT video_id, coalesce(split, 'unsplit') FROM samples LEFT JOIN splits USING (video_id)"
    )
    members, chosen = members.fetchall(), list(store.select(**choice).frames())
    for split in ("train", "val", "unsplit"):
        frames = [frame for frame in chosen if (frame.video_id, split) in members]
        assert_as_frames(found.pop(split, []), frames)
    assert found == {}


@pytest.mark.parametrize(("size", "in_parts"), [(1, False), (3, True), (7, False)])
def test_files_have_shard_size_frames_however_the_work_is_cut(tmp_path, request, name, size, in_parts):
    if in_parts:
        request.getfixturevalue("small_files")
    rows = mixed_store(tmp_path).select()
    rows.export(tmp_path / "one", name, shard_size=size, workers=1)
    for workers in (2, 9):
        with ThreadPoolExecutor(2) as threads:
            rows.export(
                tmp_path / "many", name, shard_size=size, executor=threads, workers=workers, overwrite=True
            )
        assert files_of(tmp_path / "many") == files_of(tmp_path / "one")
    for split, frames in read_shards(name, tmp_path / "one").items():
        expected = [f"{split}/{place // size:06d}" for place in range(len(frames))]
        assert [frame["file"] for frame in frames] == expected


def test_workers_write_whole_files_themselves(store, tmp_path, monkeypatch, name):
    with store.write("d") as writer:
        for number in range(43):
            writer.add_sample(f"{number}", width=4, height=4)
    spooled, add = [], Spool.add
    monkeypatch.setattr(
        Spool, "add", lambda self, file, piece: (spooled.append(file), add(self, file, piece))
    )
    with ThreadPoolExecutor(2) as threads:
        store.select().export(tmp_path / "out", name, shard_size=10, executor=threads, workers=3)
    assert [file.split(".")[0] for file in spooled] == ["train/000004"] * 3


@pytest.mark.parametrize(
    ("void", "labels", "legend"),
    [
        (None, {"car": 1}, (None, 0)),
        (None, {"car": 0}, (None, 255)),
        (255, {"car": 0}, (255, None)),
        (None, {"car": 1, "wide": 300}, (None, 0)),
    ],
)
def test_void_and_background_keep_their_values(store, tmp_path, name, void, labels, legend):
    with store.write("d", void=void) as writer:
        writer.add_labels([{"label": label, "label_id": id_} for label, id_ in labels.items()])
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "car", "mask": rectangle(1, 2, 5, 9)}], "a")
    assert counts(store.select().export(tmp_path / "out", name, images="none")) == {}
    (found,) = read_shards(name, tmp_path / "out")["train"]
    assert_as_frames([found], store.select().frames())
    listed = json.loads((tmp_path / "out/classes.json").read_text())
    assert (listed["void"], listed["background"], found["has_void"]) == (*legend, void is not None)
    assert {entry["name"]: entry["id"] for entry in listed["classes"]} == labels


def test_a_merged_dataset_says_which_frames_have_void(streets, tmp_path, name):
    store = streets[0]
    with store.write("plain") as writer:
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "kite", "mask": rectangle(1, 2, 5, 9)}], "a")
    store.select().copy_to("all")
    store.select(dataset="all").move_to_split("train")
    store.select(dataset="all").export(tmp_path / "out", name)
    found = read_shards(name, tmp_path / "out")["train"]
    assert_as_frames(found, store.select(dataset="all").frames())
    assert [frame["video_id"] for frame in found if not frame["has_void"]] == ["a"]


def test_an_id_that_no_png_holds_is_renumbered(store, tmp_path, name):
    with store.write("d") as writer:
        writer.add_labels([{"label": "a", "label_id": 1}, {"label": "b", "label_id": 70_000}])
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "b", "mask": rectangle(1, 2, 5, 9)}], "a")
    assert counts(store.select().export(tmp_path / "out", name, images="none")) == {"renumbered_labels": 1}
    (found,) = read_shards(name, tmp_path / "out")["train"]
    assert np.array_equal(pixels(found["label_map"]), rectangle(1, 2, 5, 9) * 2)
    assert found["objects"][0]["label_id"] == 2


def test_splits_get_names_that_loaders_take_whatever_the_filter(store, tmp_path, name):
    splits = ["test-dev", "test_dev", "all", "a/b", "{x,y}", "unsplit", "README.md", "Val", "val"]
    with store.write("d") as writer:
        for number, split in enumerate([*splits, None]):
            writer.add_sample(f"{number}", width=4, height=4, splits=[split] if split else [])
    report = store.select().export(tmp_path / "out", name)
    own = ["test-dev", "test_dev", "all"] if name == "webdataset" else ["test_dev_2", "test_dev", "all_"]
    folders = [*own, "a_b", "_x_y_", "unsplit", "README.md_2", "Val", "val_2", "unsplit_2"]
    found = read_shards(name, tmp_path / "out")
    assert {folder: frames[0]["video_id"] for folder, frames in found.items()} == {
        folder: f"{number}" for number, folder in enumerate(folders)
    }
    assert counts(report)["renamed"] == len(set(splits) - set(folders))
    store.select(split="test-dev").export(tmp_path / "some", name)
    assert list(read_shards(name, tmp_path / "some")) == own[:1]


def test_odd_ids_stay_apart(store, tmp_path, name):
    ids = ["a.b", "a%2Eb", "a/b", "a_b", "__a__/b", "é" * 200, "v/000001", "v_000001"]
    with store.write("d") as writer:
        for id_ in ids:
            writer.add_sample(id_, width=32, height=24)
        writer.add_sample("v", width=32, height=24, frame_count=2)
        writer.add_annotations([{"label": "a", "box": (0, 0, 1, 1), "start_frame": n} for n in (0, 1)], "v")
    store.select().export(tmp_path / "out", name)
    assert [frame["video_id"] for frame in read_shards(name, tmp_path / "out")["train"]] == [*ids, "v", "v"]
    if name == "webdataset":
        with tarfile.open(tmp_path / "out/train/000000.tar") as archive:
            keys = list(dict.fromkeys(member.split(".")[0] for member in archive.getnames()))
        assert [*map(unquote, keys[:-2]), *keys[-2:]] == [*ids, "v/000000", "v/000001"]


def test_photos_keep_their_bytes_unless_they_lie_on_another_grid(store, tmp_path, name):
    photos, rng = tmp_path / "photos", np.random.default_rng(0)
    photos.mkdir()
    turned = Image.Exif()
    turned[274] = 3
    for file, shape, options in [
        ("own.JPEG", (24, 32), {}),
        ("plain.png", (24, 32), {}),
        ("turned.jpg", (24, 32), {"exif": turned}),
        ("small.png", (12, 16), {}),
        ("gone.png", (24, 32), {}),
    ]:
        Image.fromarray(rng.integers(0, 256, (*shape, 3), np.uint8)).save(photos / file, **options)
    with store.write("d", images=photos) as writer:
        for file in sorted(photos.iterdir()):
            writer.add_sample(file.stem, width=32, height=24, image=file.name)
        writer.add_sample("without", width=32, height=24)
    (photos / "gone.png").unlink()
    report = store.select().export(tmp_path / "out", name, images="link")
    assert counts(report) == {
        "converted_images": 2,
        "missing_image": 1,
        "no_image": 1,
        "images_not_linked": 4,
    }
    found = {frame["video_id"]: frame["image"] for frame in read_shards(name, tmp_path / "out")["train"]}
    assert (found["gone"], found["without"]) == (None, None)
    assert (found["own"], found["plain"]) == tuple(
        (photos / f).read_bytes() for f in ("own.JPEG", "plain.png")
    )
    for frame in store.select(video_id=["turned", "small"]).frames():
        assert 274 not in Image.open(io.BytesIO(found[frame.video_id])).getexif()
        assert np.array_equal(pixels(found[frame.video_id]), frame.image())

    (photos / "gone.png").write_bytes(b"not a photo")
    if name == "huggingface":
        with pytest.raises(DataError, match=r"gone\.png is damaged"):
            store.select().export(tmp_path / "again", name)
    else:
        assert counts(store.select().export(tmp_path / "again", name))["unfit_images"] == 1


def test_tiles_have_the_photo_of_their_labelled_capture(demo, tmp_path, name):
    rows = Store.open(demo / "store").select(dataset="solar_farm")
    said = counts(rows.export(tmp_path / "out", name))
    found = {own["video_id"]: own for split in read_shards(name, tmp_path / "out").values() for own in split}
    frames = rows.frames()
    assert_as_frames([found[frame.video_id] for frame in frames], frames)
    assert all(np.array_equal(pixels(found[frame.video_id]["image"]), frame.image()) for frame in frames)
    assert {"extra_images", "georeference_lost"} <= said.keys()


def test_large_photos_make_small_row_groups(tmp_path, monkeypatch, name):
    monkeypatch.setattr("arrowseg.formats.shards.huggingface._GROUP_BYTES", 1)
    store = mixed_store(tmp_path)
    assert run("export", store.path, tmp_path / "out", "--format", name, "--shard-size", "3").exit_code == 0
    assert [frame["file"] for frame in read_shards(name, tmp_path / "out")["val"]].count("val/000000") == 3
    for file in tmp_path.glob("out/*/*.parquet"):
        assert pq.read_metadata(file).num_row_groups == pq.read_metadata(file).num_rows


@pytest.mark.parametrize("size", [0, -1, 2.5, True, "3"])
def test_a_shard_size_that_is_no_count_is_refused(streets, tmp_path, name, size):
    with pytest.raises(UsageError, match="shard_size"):
        streets[0].select().export(tmp_path / "out", name, shard_size=size)


def test_an_export_for_training_is_not_ingested_as_no_class_maps(streets, tmp_path, name):
    store, _ = streets
    store.select().export(tmp_path / "shards", name)
    with pytest.raises(DataError, match="only writes"):
        store.ingest(tmp_path / "shards")
