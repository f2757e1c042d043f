"""`frames(chips=)`, held to slices of the whole frame."""

import multiprocessing
import pickle

import numpy as np
import pytest

from arrowseg import DataError, Store, UsageError
from arrowseg.masks import planes
from arrowseg.masks.runs import Runs
from arrowseg.read import chips as cutting
from tests.builders import rectangle
from tests.chips.scenes import random_store
from tests.io.test_image_windows import frame_of, noise, write_tiff


def cut_side(low, high, start, stop, side):
    """One axis of a box in a chip, or None. A point on a seam is of the chip that starts there."""
    if low == high:
        return (low - start,) * 2 if start <= low < stop or low == stop == side else None
    shared = sorted(set(range(low, high)) & set(range(start, stop)))
    return (shared[0] - start, shared[-1] + 1 - start) if shared else None


def check_chip(chip, picture, x, y, window):
    (height, width), (rows, columns) = picture.raster.shape, picture.raster[window].shape
    assert (chip.video_id, chip.frame, chip.x0, chip.y0) == (picture.video_id, picture.frame, x, y)
    assert (chip.width, chip.height) == (columns, rows)
    inside = [(row["label"], row["mask"][window]) for row in picture.masks if row["mask"][window].any()]
    boxes = [
        (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) for ys, xs in (np.nonzero(own) for _, own in inside)
    ]
    areas = [mask.sum() for _, mask in inside]
    for x0, y0, x1, y1 in (row["box"] for row in picture.boxes):
        across, down = cut_side(x0, x1, x, x + columns, width), cut_side(y0, y1, y, y + rows, height)
        if across and down:
            inside.append(("car", np.zeros((rows, columns), bool)))
            boxes.append((across[0], down[0], across[1], down[1]))
            areas.append((across[1] - across[0]) * (down[1] - down[0]))
    assert chip.labels == [label for label, _ in inside]
    assert np.array_equal(chip.masks(), np.reshape([mask for _, mask in inside], (-1, rows, columns)))
    assert np.array_equal(chip.boxes, np.reshape(boxes, (-1, 4)))
    assert chip.areas.tolist() == areas
    assert np.array_equal(chip.label_map("label_id"), picture.class_map()[window])
    signed = chip.label_map("label_id", -100, dtype="int64")
    assert np.array_equal(signed, np.where(picture.class_map()[window], picture.class_map()[window], -100))
    assert np.array_equal(chip.image(), picture.photo[window])
    assert np.array_equal(chip.raster(), picture.raster[window])
    assert chip.markers == ["sunny"]


@pytest.mark.parametrize("seed", range(8))
def test_chips_are_slices_of_their_frame_in_any_order(tmp_path, monkeypatch, seed):
    if seed % 4 == 3:
        monkeypatch.setattr(cutting, "_WHOLE_FRAME_BYTES", 0)
    if seed in (4, 6):
        monkeypatch.setattr(planes, "_INTRICATE_RATIO", 0)
    codec = "edge_delta" if seed % 3 == 2 else "bitpack_zstd"
    store, pictures = random_store(tmp_path, seed, videos=bool(seed % 2), codec=codec)
    rng = np.random.default_rng(seed)
    size = int(rng.integers(20, 60))
    for side, overlap in [(32, 8 * (seed % 3)), (size, int(rng.integers(size // 2))), (100, 99)]:
        chips = store.select().frames(chips=side, overlap=overlap)
        expected = [(picture, *own) for picture in pictures for own in picture.windows(side, overlap)]
        assert len(chips) == len(expected)
        for chip, own in zip(chips, expected, strict=True):
            check_chip(chip, *own)
        copied = pickle.loads(pickle.dumps(chips))[::-1]
        for number in rng.permutation(len(chips))[:6].tolist():
            check_chip(copied[-1 - number], *expected[number])
        check_chip(pickle.loads(pickle.dumps(chips[1])), *expected[1])


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("scenes"), 0)


def test_a_patch_of_a_chip_shows_nothing_beyond_the_chip(scenes):
    store, pictures = scenes

    def augment(chip):
        patch = chip.crop(-4, 3, 16, 40).flip().resize(74, 40, resample="nearest")
        return patch.x0, patch.y0, patch.label_map("label_id"), patch.image("g"), patch.raster()

    def by_numpy(pixels):
        return np.pad(pixels, [(0, 8), (4, 0)])[3:40, :20][:, ::-1].repeat(2, axis=0).repeat(2, axis=1)

    expected = [(picture, *own) for picture in pictures for own in picture.windows(32, 5)]
    found = store.select().frames(chips=32, overlap=5, transform=augment)
    for (x0, y0, *arrays), (picture, x, y, window) in zip(found, expected, strict=True):
        wholes = picture.class_map(), picture.photo[..., 1], picture.raster
        assert (x0, y0) == (x, y)
        assert np.array_equal(arrays, [by_numpy(whole[window]) for whole in wholes])


def test_chips_follow_the_order_of_their_frames_and_take_classes(scenes):
    store, pictures = scenes
    chips = store.select().order_by("video_id DESC").frames(chips=32, classes={"tree": 9})
    expected = [(picture, *own) for picture in pictures[::-1] for own in picture.windows(32)]
    for chip, (picture, x, y, window) in zip(chips, expected, strict=True):
        trees = [row["mask"][window] for row in picture.masks if row["label"] == "tree"]
        assert (chip.video_id, chip.x0, chip.y0) == (picture.video_id, x, y)
        assert chip.label_ids.tolist() == [9] * sum(mask.any() for mask in trees)
        assert (chip.label_map("label_id") == 9 * np.any(trees, axis=0)).all()
    assert not store.select("false").order_by("area").frames(chips=32)


def test_an_empty_chip_is_void_where_the_dataset_has_void(tmp_path):
    store = Store.create(tmp_path)
    with store.write("d", classes=["road"], void=255) as writer:
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations(
            [{"label": "road", "mask": rectangle(0, 0, 24, 24) & ~rectangle(8, 0, 32, 24)}], "a"
        )
    maps = [chip.label_map("label_id") for chip in store.select().frames(chips=24)]
    assert [np.unique(own).tolist() for own in maps] == [[0, 255], [255]]


def test_masks_are_decoded_once_in_order_and_never_whole_for_one_chip(scenes, monkeypatch):
    store, pictures = scenes
    calls = []
    monkeypatch.setattr(planes, "_INTRICATE_RATIO", 0)
    for name in ("decode", "decode_rows"):
        own = getattr(Runs, name)
        monkeypatch.setattr(Runs, name, lambda *given, own=own, name=name: calls.append(name) or own(*given))
    chips = store.select().frames(chips=16, transform=lambda chip: chip.flip().label_map())
    chips[0], chips[-1]
    assert "decode" not in calls
    list(chips)
    assert calls.count("decode") == len(pictures)
    assert len(calls) < len(chips) / 3


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_goes_on_with_the_chips_that_its_parent_began(scenes):
    store, pictures = scenes
    images = iter(store.select().frames(chips=16, transform=lambda chip: chip.image()))
    expected = [picture.photo[window] for picture in pictures for *_, window in picture.windows(16)]
    assert np.array_equal([next(images) for _ in range(3)], expected[:3])

    def check_rest():
        assert np.array_equal(list(images), expected[3:])

    (child := multiprocessing.get_context("fork").Process(target=check_rest)).start()
    check_rest()
    child.join(60)
    assert child.exitcode == 0


def test_a_chip_that_was_read_ahead_raises_only_its_own_fault(tmp_path):
    pixels = noise(1, "uint8")
    file = write_tiff(
        tmp_path / "a.tif", pixels, compress="deflate", tiled=True, blockxsize=16, blockysize=16
    )
    file.write_bytes(file.read_bytes()[:-20] + bytes(20))
    frame_of(tmp_path, "a.tif")
    *chips, last = (
        chip
        for chip in Store.open(tmp_path / "store").select().frames(chips=16)
        if chip.y0 or chip.image().any()
    )
    for chip in chips:
        chip.image()[:] = 0
        assert np.array_equal(chip.image(), pixels[0, chip.y0 : chip.y0 + 16, chip.x0 : chip.x0 + 16])
    with pytest.raises(DataError, match="not a readable image"):
        last.image()


@pytest.mark.parametrize(
    ("chips", "overlap", "fault"),
    [
        (0, 0, "chips is 0"),
        (1.5, 0, "chips is 1.5"),
        (True, 0, "chips is True"),
        (8, 8, "from 0 to 7"),
        (8, -1, "overlap is -1"),
        (8, 0.25, "overlap is 0.25"),
        (None, 4, "no chips"),
    ],
)
def test_sizes_that_make_no_chips_are_refused(scenes, chips, overlap, fault):
    with pytest.raises(UsageError, match=fault):
        scenes[0].select().frames(chips=chips, overlap=overlap)
