"""`export(chips=)`: each format's files, held to slices of the whole frame."""

import io
import json
import os
import shutil
import tarfile
from functools import partial

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
import rasterio
from PIL import Image
from pycocotools.coco import COCO

from arrowseg import DataError, Store, UsageError
from arrowseg.export import resuming
from arrowseg.formats.catalog import WRITINGS
from tests.builders import counts, files_of, rectangle, run
from tests.chips.scenes import random_store
from tests.resuming.stops import in_steps, interrupt, spy

CHIPS = {"chips": 32, "overlap": 8}
WITH_FRAMES = [name for name in WRITINGS if name != "geoparquet"]


@pytest.fixture(scope="module", params=[False, True], ids=["photos", "videos"])
def scenes(tmp_path_factory, request):
    """A store, and each chip's picture and window by its name."""
    store, pictures = random_store(tmp_path_factory.mktemp("scenes"), 1, videos=request.param)
    return store, {
        f"{own.stem}_{x}_{y}": (own, window) for own in pictures for x, y, window in own.windows(32, 8)
    }


def masks_in(picture, window):
    return [row["mask"][window] for row in picture.masks if row["mask"][window].any()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_pycocotools_loads_the_pixels_of_each_chip(scenes, tmp_path):
    store, expected = scenes
    report = store.select(kind="mask").export(tmp_path / "out", "coco", **CHIPS)
    seen, ids = set(), []
    for split in ("train", "val"):
        coco = COCO(tmp_path / f"out/annotations/instances_{split}.json")
        ids += [entry["id"] for entry in coco.dataset["annotations"]]
        for image in coco.imgs.values():
            seen.add(name := image["file_name"].removesuffix(".png"))
            picture, window = expected[name]
            assert (split == "val") == (picture.video_id == "b")
            photo = Image.open(tmp_path / f"out/images/{split}/{name}.png")
            assert np.array_equal(photo, picture.photo[window])
            entries, masks = coco.imgToAnns[image["id"]], masks_in(picture, window)
            assert np.array_equal([coco.annToMask(entry) for entry in entries], masks)
            assert [entry["area"] for entry in entries] == [mask.sum() for mask in masks]
            assert [entry["bbox"] for entry in entries] == [
                list(cv2.boundingRect(np.uint8(own))) for own in masks
            ]
    assert seen == set(expected)
    assert (report.samples, report.annotations) == (len(expected), len(set(ids))) == (len(expected), len(ids))
    pictures = {picture.stem: picture for picture, _ in expected.values()}.values()
    empty = sum(not row["mask"].any() for picture in pictures for row in picture.masks)
    assert counts(report).get("empty_shapes", 0) == empty


def test_class_maps_settle_overlaps_as_the_whole_frame_does(scenes, tmp_path):
    store, expected = scenes
    store.select().export(tmp_path / "png", "png", **CHIPS)
    store.select().export(tmp_path / "shards", "webdataset", shard_size=5, **CHIPS, **in_steps())
    members = {}
    for file in (tmp_path / "shards").glob("*/*.tar"):
        with tarfile.open(file) as tar:
            members |= {own.name: tar.extractfile(own).read() for own in tar}
            assert len(tar.getnames()) <= 3 * 5
    assert len(members) == 3 * len(expected)
    for name, (picture, window) in expected.items():
        for file in (tmp_path / f"png/{name}.png", io.BytesIO(members[f"{name}.label.png"])):
            assert np.array_equal(Image.open(file), picture.class_map()[window])
        assert np.array_equal(Image.open(io.BytesIO(members[f"{name}.png"])), picture.photo[window])


def test_the_tables_hold_the_chips_of_frames(scenes, tmp_path):
    store, expected = scenes
    report = store.select().export(tmp_path / "out", "parquet", **CHIPS)
    again = Store.create(tmp_path / "again")
    again.ingest(tmp_path / "out")
    assert again.validate().ok
    assert (report.samples, report.annotations) == (len(expected), again.select().count())
    assert again.select(status="rejected").count() == len(expected)
    found = {frame.video_id: frame for frame in again.select().frames()}
    for name, chip in zip(expected, store.select().frames(**CHIPS), strict=True):
        assert (found[name].labels, found[name].markers) == (chip.labels, ["sunny"])
        for read in (
            lambda own: own.masks(),
            lambda own: own.boxes,
            lambda own: own.areas,
            lambda own: own.image(),
        ):
            assert np.array_equal(read(found[name]), read(chip))
        assert np.array_equal(found[name].raster(), chip.raster())


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    Image.fromarray(np.arange(24 * 32 * 3, dtype=np.uint8).reshape(24, 32, 3)).save(folder / "a.jpg")
    store = Store.create(folder / "store")
    with store.write("d", images=folder) as writer:
        for number in range(6):
            writer.add_sample(f"p{number}", width=32, height=24, splits="train", image="a.jpg")
            writer.add_annotations(
                [{"label": "car", "mask": rectangle(1, 2, 3 + 4 * number, 9)}], f"p{number}"
            )
    return store


@pytest.mark.parametrize("format_", WITH_FRAMES)
def test_every_format_of_frames_resumes_and_does_not_depend_on_the_workers(
    small, tmp_path, monkeypatch, format_
):
    done, out = spy(monkeypatch, resuming, "write_shard"), tmp_path / "exports/out"
    export = partial(small.select().export, out, format_, chips=24)
    report, files = export(workers=1), files_of(out)
    # The second chip starts at 8, which the first two cars do not reach.
    assert (report.samples, report.annotations) == (12, 10)
    shutil.rmtree(out)
    done.clear()
    interrupt(export, 2)
    assert export(**in_steps()) == report
    assert [shard.index for shard in done] == [0, 1, 2, 3, 4, 5]
    assert format_ == "parquet" or files_of(out) == files


@pytest.mark.parametrize(
    "format_", ["coco", "coco-panoptic", "davis", "geotiff", "png", "satlas", "seamseg", "vidlabel", "yolo"]
)
def test_chips_are_ingested_again_with_their_photos(small, tmp_path, format_):
    small.select().export(tmp_path / "out", format_, chips=24)
    again = Store.create(tmp_path / "again")
    again.ingest(tmp_path / "out")
    found = {frame.video_id.rpartition("/")[2]: frame for frame in again.select().frames()}
    photo = small.select().frames()[0].image()
    assert len(found) == 12
    assert not found["p0_8_0"].labels or format_ == "seamseg"
    assert np.array_equal(found["p5_8_0"].image(), photo[:, 8:])
    assert np.array_equal(found["p5_8_0"].masks()[-1], rectangle(1, 2, 23, 9)[:, 8:])


def test_other_chips_start_a_stopped_export_anew(small, tmp_path):
    interrupt(partial(small.select().export, tmp_path / "out", "png", chips=24), 3)
    small.select().export(tmp_path / "out", "png", chips=24, overlap=20, **in_steps())
    assert len(list((tmp_path / "out").glob("*.png"))) == 18


def test_the_command_takes_chips_and_overlap(small, tmp_path):
    run(
        "export",
        small.path,
        tmp_path / "out",
        "--format",
        "png",
        "--chips",
        "24",
        "--overlap",
        "20",
        "--video-id",
        "p0",
    )
    assert sorted(os.listdir(tmp_path / "out/images")) == ["p0_0_0.png", "p0_4_0.png", "p0_8_0.png"]


def test_images_that_are_linked_missing_or_not_wanted(small, tmp_path):
    export = partial(small.select(video_id="p0").export, chips=24)
    assert counts(export(tmp_path / "link", "png", images="link"))["images_not_linked"] == 2
    assert not (tmp_path / "link/images/p0_8_0.png").is_symlink()
    export(tmp_path / "none", "parquet", images="none")
    assert not len(pq.read_table(tmp_path / "none/assets"))
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "link")
    (tmp_path / "link/images/p0_8_0.png").unlink()
    assert counts(store.select().export(tmp_path / "missing", "png", chips=12))["missing_image"] == 4
    assert len(os.listdir(tmp_path / "missing/images")) == 4


def test_one_map_and_a_format_of_shapes_have_no_chips(small, tmp_path):
    with pytest.raises(UsageError, match="joins all samples into one map"):
        small.select().export(tmp_path / "out.tif", "geotiff", chips=8)
    with pytest.raises(UsageError, match="geoparquet holds shapes and no frames"):
        small.select().export(tmp_path / "out", "geoparquet", chips=8)


def test_names_that_would_clash_are_refused(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_sample("a", width=8, height=8, frame_count=3)
        writer.add_annotations([{"label": "x", "box": (0, 0, 2, 2), "start_frame": at} for at in (0, 1)], "a")
        writer.add_sample("a_000001", width=8, height=8)
    with pytest.raises(DataError, match="'a_000001' would have the names of those of frame 1 of 'a'"):
        store.select().export(tmp_path / "out", "coco", chips=4)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("channels", "dtype"), [(1, "uint8"), (4, "uint8"), (1, "uint16"), (3, "uint16")])
def test_a_photo_keeps_its_channels_and_its_depth(tmp_path, suffix, channels, dtype):
    pixels = np.random.default_rng(0).integers(0, 2**16, (8, 12, channels)).astype(dtype).squeeze()
    cv2.imwrite(tmp_path / f"a{suffix}", pixels)
    store = Store.create(tmp_path / "store")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample("a", width=12, height=8, image=f"a{suffix}")
    store.select().export(tmp_path / "out", "vidlabel", chips=8)
    with (
        rasterio.open(tmp_path / f"a{suffix}") as whole,
        rasterio.open(tmp_path / f"out/media/a_4_0/0/rgb{suffix}") as chip,
    ):
        assert chip.dtypes == (dtype,) * channels
        assert np.array_equal(chip.read(), whole.read()[..., 4:])


def test_nothing_of_the_whole_photo_stays_in_a_coco_chip(tmp_path):
    image = {"id": 7, "file_name": "far/a.jpg", "width": 40, "height": 20, "coco_url": "a.jpg", "license": 2}
    image |= {"neg_category_ids": [2], "not_exhaustive_category_ids": []}
    person = {"id": 5, "image_id": 7, "category_id": 1, "bbox": [22, 2, 10, 10], "area": 99, "pose": "up"}
    person |= {
        "segmentation": [[22, 2, 32, 2, 32, 12, 22, 12]],
        "keypoints": [23, 3, 2, 31, 4, 1],
        "num_keypoints": 2,
    }
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "dog"}]
    (tmp_path / "in.json").write_text(
        json.dumps({"images": [image], "annotations": [person], "categories": categories})
    )
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "in.json")
    store.select().export(tmp_path / "out.json", "coco", chips=20, overlap=10)
    coco = COCO(tmp_path / "out.json")
    images, entries = coco.dataset["images"], coco.dataset["annotations"]
    assert [own["file_name"] for own in images] == ["7_0_0.jpg", "7_10_0.jpg", "7_20_0.jpg"]
    assert all("coco_url" not in own and own["license"] == 2 for own in images)
    assert [own["neg_category_ids"] for own in images] == [[2, 1], [2], [2]]
    assert [(own["bbox"], own["area"], own["pose"]) for own in entries] == [
        ([12, 2, 8, 10], 80, "up"),
        ([2, 2, 10, 10], 100, "up"),
    ]
    assert [(own["keypoints"], own["num_keypoints"]) for own in entries] == [
        ([13, 3, 2, 0, 0, 0], 1),
        ([3, 3, 2, 11, 4, 1], 2),
    ]
    assert all("counts" in own["segmentation"] for own in entries)
