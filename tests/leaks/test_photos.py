import io
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageDraw

from arrowseg import Store
from arrowseg.io.images.thumbnails import photo_thumbnail
from arrowseg.leaks import photos
from arrowseg.leaks.likeness import CHECK_SIDE, difference
from tests.leaks.photos import (
    COPIES,
    NAMES,
    groups_of,
    leaks_of,
    photo,
    photo_store,
    png,
    saved,
    scaled,
    sideways,
    write_photos,
)

CAT, CUP, MAN = (photo(name) for name in ("chelsea.png", "coffee.png", "astronaut.png"))


@pytest.mark.parametrize("way", COPIES)
def test_each_real_photo_leaks_with_its_copy_and_with_no_other(tmp_path, way):
    samples = {name: (("train", "test")[at % 2], png(photo(name))) for at, name in enumerate(NAMES)}
    samples |= {f"{name} copy": ("val", COPIES[way](photo(name))) for name in NAMES}
    assert groups_of(photo_store(tmp_path, samples).select()) == sorted([n, f"{n} copy"] for n in NAMES)


def test_a_turned_photo_matches_a_copy_that_was_turned_and_one_that_only_lost_its_tag(tmp_path):
    stored = saved(Image.open(io.BytesIO(sideways(CAT))))
    samples = {"camera": ("train", sideways(CAT)), "turned": ("val", saved(CAT)), "untagged": ("val", stored)}
    assert groups_of(photo_store(tmp_path, samples).select()) == [["camera", "turned", "untagged"]]


def test_the_next_frame_is_another_photo(tmp_path):
    def with_ball(x):
        frame = CUP.copy()
        frame.paste(MAN.resize((12, 12)), (x, 200))
        return frame

    frames = [
        *(with_ball(x) for x in (20, 26)),
        CAT.crop((0, 0, 360, 240)),
        CAT.crop((2, 0, 362, 240)),
        MAN,
        *(CAT.crop((x, 100, x + 64, 164)) for x in (20, 21)),
        MAN.point(lambda level: level * 0.85),
        Image.merge("RGB", MAN.split()[::-1]),
        MAN.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    ]
    samples = {f"{at}": (f"fold{at}", saved(frame, quality=90)) for at, frame in enumerate(frames)}
    samples["copy"] = ("val", saved(scaled(frames[0], 0.5), quality=50))
    assert groups_of(photo_store(tmp_path, samples).select()) == [["0", "copy"]]


def test_flat_images_are_no_leak_even_with_the_same_bytes(tmp_path):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:256, :256]
    sea = rng.normal((20, 50, 80), 4, (256, 256, 3))
    flats = {
        "black": 0 * x,
        "sea": sea,
        "small sea": sea[:64, :64],
        "fog": 180 + y / 8 + rng.normal(0, 2, x.shape),
        "sea beside nodata": sea * (x > y / 2 + 60)[..., None],
        "sliver": np.asarray(MAN)[:256, :256] * (x + y < 70)[..., None],
    }
    files = {name: png(Image.fromarray(pixels.astype(np.uint8))) for name, pixels in flats.items()}
    samples = {f"{name} {split}": (split, data) for name, data in files.items() for split in ("train", "val")}
    found = leaks_of(photo_store(tmp_path, samples).select())
    assert (len(found.samples), found.unchecked.flat) == (0, 12)


def test_what_cannot_be_read_is_counted_and_the_rest_is_compared(tmp_path):
    data = saved(CAT)
    samples = dict.fromkeys(("gone", "cut", "text", "a"), ("train", data))
    store = photo_store(tmp_path, samples | {"b": ("val", data), "none": ("val", None)})
    (tmp_path / "photos/0_0.img").unlink()
    (tmp_path / "photos/1_0.img").write_bytes(data[:2000])
    (tmp_path / "photos/2_0.img").write_text("no image")
    found = leaks_of(store.select())
    assert found.samples["video_id"].to_pylist() == ["a", "b"]
    assert (found.unchecked.no_photo, found.unchecked.unreadable) == (1, 3)
    assert [f"{at}_0.img" in error for at, error in enumerate(found.unchecked.errors)] == [True] * 3


def test_a_photo_that_goes_between_the_two_readings_is_counted(tmp_path, monkeypatch):
    store, near_pairs = (
        photo_store(tmp_path, {"a": ("train", png(CAT)), "b": ("val", saved(CAT))}),
        photos.near_pairs,
    )
    monkeypatch.setattr(
        photos, "near_pairs", lambda *own: (tmp_path / "photos/0_0.img").unlink() or near_pairs(*own)
    )
    found = leaks_of(store.select())
    assert (len(found.samples), found.unchecked.unreadable) == (0, 1)


def test_a_poor_copy_goes_with_the_likelier_of_two_frames(tmp_path):
    frames = [CUP.copy(), CUP.copy()]
    frames[1].paste(CUP.crop((100, 100, 110, 110)).point(lambda level: level * 0.75), (100, 100))
    files = [png(frames[0]), png(frames[1]), saved(scaled(frames[0], 0.3), quality=20)]
    first, second, copy = (photo_thumbnail(data, CHECK_SIDE, "") for data in files)
    assert difference(copy, second) < 1 < difference(first, second)
    samples = {name: (name, data) for name, data in zip(("first", "second", "copy"), files, strict=True)}
    assert groups_of(photo_store(tmp_path, samples).select()) == [["copy", "first"]]


def test_pages_of_text_differ_and_match_their_scans_of_one_bit(tmp_path):
    rng, samples = np.random.default_rng(0), {}
    for number in range(3):
        page = Image.new("L", (300, 400), 255)
        words = ["".join(rng.choice(list("abcdefghilmnoprstu  "), 50)) for _ in range(24)]
        ImageDraw.Draw(page).text((20, 20), "\n".join(words), 0)
        page = page.convert("1", dither=Image.Dither.NONE)
        samples[f"{number} fax"] = ("train", saved(page, "TIFF", compression="group4"))
        samples[f"{number} small"] = ("val", saved(scaled(page.convert("L"), 0.7)))
    assert groups_of(photo_store(tmp_path, samples).select()) == [
        [f"{at} fax", f"{at} small"] for at in range(3)
    ]


def test_a_frame_of_a_video_leaks_and_is_named(tmp_path):
    samples = {
        "video": ("train", [saved(own.resize((200, 200))) for own in (CAT, CAT, CUP)]),
        "still": ("val", saved(CUP)),
        "other": ("val", saved(MAN)),
    }
    [row] = leaks_of(photo_store(tmp_path, samples).select()).examples().to_pylist()
    assert row == {
        "group": 0,
        "reason": "photo",
        "dataset": "photos",
        "video_id": "video",
        "frame": 2,
        "splits": ["train"],
        "other_dataset": "photos",
        "other_video_id": "still",
        "other_frame": 0,
        "other_splits": ["val"],
    }


def test_the_finding_selects_the_leaks_of_several_datasets_and_not_their_namesakes(tmp_path):
    store = photo_store(tmp_path, {"a": ("train", saved(CAT)), "b": ("train", saved(CUP))})
    others = {"a": ("train", png(CUP)), "b": ("val", png(CAT))}
    write_photos(store, tmp_path, others, "others")
    leaking = store.select().report().findings["leaks"]
    rows = leaking.to_arrow(["dataset", "video_id"]).to_pylist()
    assert sorted(tuple(row.values()) for row in rows) == [("others", "b"), ("photos", "a")]
    assert groups_of(store.select(dataset="photos")) == groups_of(store.select(split="train")) == []
    assert leaking.delete().samples == 2


@pytest.mark.parametrize("embed", [False, True])
def test_photos_in_an_archive_or_in_the_store_are_compared(tmp_path, embed):
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        archive.writestr("data.yaml", "train: images/train\nval: images/val\nnames: [cat]\n")
        for split, name, image in (("train", "a", CAT), ("val", "b", scaled(CAT, 0.5)), ("val", "c", CUP)):
            archive.writestr(f"images/{split}/{name}.jpg", saved(image))
            archive.writestr(f"labels/{split}/{name}.txt", "0 0.1 0.1 0.9 0.1 0.5 0.9\n")
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "pets.zip", workers=1, embed=embed)
    if embed:
        (tmp_path / "pets.zip").unlink()
    assert groups_of(store.select()) == [["a", "b"]]


def write_tiff(path, planes, x=0, **profile):
    count, height, width = planes.shape
    profile |= {"count": count, "height": height, "width": width, "dtype": planes.dtype}
    corner = rasterio.Affine(2, 0, 500_000 + 2 * x, 0, -2, 6_000_000)
    with rasterio.open(path, "w", "GTiff", crs=32633, transform=corner, **profile) as raster:
        raster.write(planes)


def test_deep_images_of_many_bands_match_their_copies_in_8_bits(tmp_path):
    planes = np.moveaxis(np.asarray(MAN), 2, 0).astype(np.uint16)
    write_tiff(tmp_path / "six.tif", np.concatenate([planes, planes[::-1]]) * 30 + 900, tiled=True)
    write_tiff(tmp_path / "float.tif", (planes / 255).astype(np.float32))
    write_tiff(tmp_path / "other.tif", planes[:, ::-1] * 30 + 900)
    Image.fromarray(np.asarray(MAN.convert("L")).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    MAN.save(tmp_path / "plain.jpg")
    for name in ("void1.tif", "void2.tif"):
        write_tiff(tmp_path / name, np.where(np.arange(384) < 20, planes.astype("i2"), -9999), nodata=-9999)
    store = Store.create(tmp_path / "store")
    with store.write("scenes", images=tmp_path) as writer:
        for file in sorted(tmp_path.glob("*.*")):
            writer.add_sample(file.stem, width=384, height=384, image=file.name, splits=file.stem)
    assert groups_of(store.select()) == [["deep", "float", "plain", "six"]]


def test_tiles_of_one_scene_are_compared_by_their_own_windows(tmp_path):
    for folder in ("labels", "scenes"):
        (tmp_path / folder).mkdir()
    scene = np.hstack([own.resize((128, 128)) for own in (CAT, CUP, CAT)])
    write_tiff(tmp_path / "scenes/scene.tif", np.moveaxis(scene, 2, 0))
    for at in range(3):
        write_tiff(tmp_path / f"labels/{at}.tif", np.ones((1, 128, 128), np.uint8), x=128 * at)
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "labels", images=tmp_path / "scenes", workers=1)
    for at in range(3):
        store.select(video_id=at).move_to_split(f"fold{at}")
    assert groups_of(store.select()) == [["0", "2"]]


def test_a_scene_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("arrowseg.io.images.thumbnails._PIECE_PIXELS", 1 << 16)
    monkeypatch.setattr("arrowseg.io.recent._SPARE_BYTES", 1 << 18)
    scene = MAN.convert("L").resize((4096, 4096), Image.Resampling.NEAREST)
    write_tiff(tmp_path / "scene.tif", np.asarray(scene)[None], tiled=True)
    MAN.convert("L").save(tmp_path / "preview.jpg")
    store = Store.create(tmp_path / "store")
    with store.write("scenes", images=tmp_path) as writer:
        writer.add_sample("scene", width=4096, height=4096, image="scene.tif", splits="train")
        writer.add_sample("preview", width=384, height=384, image="preview.jpg", splits="val")
    tracemalloc.start()
    try:
        assert groups_of(store.select(), workers=1) == [["preview", "scene"]]
        assert tracemalloc.get_traced_memory()[1] < 4096**2 * 0.6
    finally:
        tracemalloc.stop()


def test_crowds_of_copies_become_one_group_with_few_checks(tmp_path, monkeypatch):
    """The copies of a crowd are all nearer to each other than to any of the other crowd."""
    rng, checks = np.random.default_rng(0), []
    monkeypatch.setattr(photos, "difference", lambda *pair: checks.append(1) or difference(*pair))
    small = CAT.resize((48, 32))
    samples = {f"same {at}": ("test", png(small)) for at in range(60)}
    for split, image in (("train", small), ("val", Image.open(io.BytesIO(saved(small, quality=30))))):
        for at in range(60):
            pixels = np.array(image)
            pixels[rng.integers(32, size=9), rng.integers(48, size=9)] ^= 1
            samples[f"{split} {at}"] = (split, png(Image.fromarray(pixels)))
    assert groups_of(photo_store(tmp_path, samples).select()) == [sorted(samples)]
    assert len(checks) < 5 * 120


def test_workers_and_executors_find_the_same(tmp_path, monkeypatch, small_files):
    monkeypatch.setattr("arrowseg.parallel.shards._LEAST_WORK", 1 << 19)
    samples = {name: ("train", png(photo(name))) for name in NAMES}
    samples |= {f"{name} copy": ("val", saved(photo(name))) for name in NAMES[::4]}
    everything = photo_store(tmp_path, samples).select()
    expected = leaks_of(everything, workers=1).samples
    assert len(expected) == 8
    with ThreadPoolExecutor(2) as executor:
        assert leaks_of(everything, executor=executor).samples == expected
    assert leaks_of(everything, workers=2).samples == expected
