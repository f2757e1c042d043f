import io
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from arrowseg import DataError, Store, UsageError
from tests.builders import CATEGORIES, append, rectangle

HEIGHT, WIDTH = 45, 150
RNG = np.random.default_rng(0)
MASKS = np.array(
    [
        RNG.random((HEIGHT, WIDTH)) < 0.5,
        rectangle(70, 10, 71, 11, HEIGHT, WIDTH),
        np.ones((HEIGHT, WIDTH), bool),
        np.zeros((HEIGHT, WIDTH), bool),
        np.hypot(*np.ogrid[-20:25, -100:50]) // 4 == 3,
        rectangle(0, 30, 66, 45, HEIGHT, WIDTH),
    ]
)
PHOTO, RASTER = (
    RNG.integers(1, 256, (HEIGHT, WIDTH, 3), np.uint8),
    RNG.integers(1, 999, (HEIGHT, WIDTH), np.uint16),
)
SIDES = st.integers(1, 200)
STEPS = st.one_of(
    st.tuples(st.just("crop"), st.integers(-30, 100), st.integers(-30, 50), SIDES, SIDES),
    st.tuples(st.just("resize"), SIDES, SIDES),
    st.tuples(st.just("flip")),
)


@pytest.fixture(scope="module", params=["bitpack_zstd", "edge_delta"])
def frame(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("patches")
    Image.fromarray(PHOTO).save(folder / "a.png")
    store = Store.create(folder / "store")
    with store.write("d", images=folder, codec=request.param) as writer:
        writer.add_sample("a", width=WIDTH, height=HEIGHT, image="a.png")
        rows = [{"label": "x", "mask": mask} for mask in MASKS]
        box = {"label": "y", "box": (10, 5, 30, 25), "confidence": 0.5, "track_id": 7}
        writer.add_annotations([{"label": "z", "kind": "raster", "mask": RASTER}, box, *rows], "a")
    return store.select().frames()[0]


def by_numpy(pixels, steps):
    """The last two axes are the rows and the columns."""
    for name, *numbers in steps:
        if name == "crop":
            x, y, width, height = numbers
            padded = np.pad(pixels, [(0, 0), (30, 250), (30, 300)])
            pixels = padded[:, y + 30 : y + 30 + height, x + 30 : x + 30 + width]
        elif name == "resize":
            rows, columns = (
                (2 * np.arange(new) + 1) * old // (2 * new)
                for new, old in zip(numbers, pixels.shape[1:], strict=True)
            )
            pixels = pixels[:, rows][:, :, columns]
        else:
            pixels = pixels[:, :, ::-1]
    return pixels


@settings(max_examples=150)
@given(steps=st.lists(STEPS, min_size=1, max_size=5))
def test_any_chain_equals_numpy_on_the_full_masks(frame, steps):
    patch = frame
    for name, *numbers in steps:
        if name == "crop":
            numbers = [*numbers[:2], numbers[0] + numbers[2], numbers[1] + numbers[3]]
        patch = getattr(patch, name)(*numbers, **({"resample": "nearest"} if name == "resize" else {}))
    expected = by_numpy(MASKS, steps)
    assert (patch.height, patch.width) == expected.shape[1:]
    assert np.array_equal(patch.masks(), [expected[0] * 0, *expected])
    assert patch.areas[1:].tolist() == expected.sum(axis=(1, 2)).tolist()
    tight = [
        [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] if len(xs) else [np.nan] * 4
        for ys, xs in map(np.nonzero, expected)
    ]
    assert np.array_equal(patch.boxes[1:], tight, equal_nan=True)
    painted = np.full(expected.shape[1:], -100)
    for row in np.argsort(-MASKS.sum(axis=(1, 2))):
        painted[expected[row]] = row + 2
    assert np.array_equal(patch.label_map("index", -100, dtype="int64", order="area"), painted)
    assert np.array_equal(patch.raster(), by_numpy(RASTER[None], steps)[0])
    assert np.array_equal(patch.captures()[0], by_numpy(PHOTO.transpose(2, 0, 1), steps))


@settings(max_examples=40)
@given(steps=st.lists(STEPS, min_size=1, max_size=5))
def test_any_chain_gives_the_photo_that_pillow_does_and_still_the_nearest_masks(frame, steps):
    patch, photo = frame, Image.fromarray(PHOTO)
    for name, *numbers in steps:
        if name == "crop":
            numbers = [*numbers[:2], numbers[0] + numbers[2], numbers[1] + numbers[3]]
            photo = photo.crop(numbers)
        elif name == "resize":
            photo = photo.resize(numbers[::-1], Image.Resampling.BILINEAR)
        else:
            photo = photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        patch = getattr(patch, name)(*numbers)
    assert np.array_equal(patch.image(), photo)
    assert np.array_equal(patch.masks()[1:], by_numpy(MASKS, steps))
    assert np.array_equal(patch.raster(), by_numpy(RASTER[None], steps)[0])


@pytest.mark.parametrize(
    "stripe", [np.uint16(60_000), np.uint8([200, 100, 50, 2])], ids=["deep", "four bands"]
)
def test_bands_of_any_depth_are_blended_each_by_itself(tmp_path, stripe):
    pixels = np.zeros((8, 8, *stripe.shape), stripe.dtype)
    pixels[:, ::2] = stripe
    Image.fromarray(pixels).save(tmp_path / "a.png")
    store = Store.create(tmp_path / "store")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample("a", width=8, height=8, image="a.png")
    small = store.select().frames()[0].resize(4, 4).image()
    assert (small.dtype, small[1, 1].tolist()) == (stripe.dtype, (stripe // 2).tolist())


def test_a_crop_to_a_box_with_fractions_holds_all_of_it(frame):
    assert np.array_equal(frame.crop(*np.float32([1.5, 2, 8.25, 9])).image(), PHOTO[2:9, 1:9])


def test_a_box_moves_with_the_pixels_and_is_cut_at_a_crop(frame):
    patch = pickle.loads(pickle.dumps(frame.crop(20, 0, 60, 20).resize(10, 80).flip()))
    assert (patch.boxes[0].tolist(), patch.areas[0]) == ([60, 2.5, 80, 10], 150)
    assert np.isnan(frame.crop(30, 0, 60, 20).boxes[0]).all()
    assert (patch.confidences[0], patch.track_ids[:2].tolist(), frame.areas[0]) == (0.5, [7, -1], 400)
    assert np.isnan(patch.confidences[1])


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", np.int64])
def test_a_map_may_be_signed(frame, dtype):
    painted = frame.crop(-1, 0, 1, 1).label_map("index", -100, dtype=dtype)
    assert (painted.tolist(), painted.dtype) == ([[-100, 4]], dtype)


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: frame.crop(5, 5, 5, 9),
        lambda frame: frame.crop(np.nan, 0, 9, 9),
        lambda frame: frame.resize(9, 9, resample="cubic"),
        lambda frame: frame.resize(0, 9),
        lambda frame: frame.resize(2**20, 2**20),
        lambda frame: frame.label_map(fill=-1, dtype="uint8"),
        lambda frame: frame.label_map(fill=-1, dtype="uint64"),
        lambda frame: frame.label_map(fill=200, dtype="int8"),
        lambda frame: frame.label_map(dtype="float32"),
        lambda frame: frame.label_map(order="size"),
        lambda frame: frame.image(mode="BGR"),
    ],
)
def test_a_wrong_patch_is_refused(frame, call):
    with pytest.raises((UsageError, DataError)):
        call(frame)


def test_an_image_takes_a_mode_and_a_frame_draws_itself(frame):
    assert np.array_equal(frame.image(mode="L"), Image.fromarray(PHOTO).convert("L"))
    assert frame.flip().image(mode="RGBA").shape == (HEIGHT, WIDTH, 4)
    assert Image.open(io.BytesIO(frame.crop(0, 0, 40, 20)._repr_png_())).size == (256, 128)


def class_map(frame):
    return frame.label_map(by="label_id")


def test_classes_give_any_datasets_one_set_of_ids(streets, caplog):
    store, scenes = streets
    append(store, "other", label="car")
    frames = store.select().frames(classes={"car": 0, "person": 0, "road": 7}, transform=class_map)
    ids = {CATEGORIES.index("car"): 0, CATEGORIES.index("person"): 0, CATEGORIES.index("road"): 7}
    expected = [
        np.array([ids.get(category, 255) for category in categories])[pixels]
        for pixels, categories in scenes.values()
    ]
    expected.append(np.where(rectangle(1, 2, 5, 9), 0, 255))
    assert np.array_equal(list(frames), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(frames[2:]))[0], expected[2])
    assert {label for frame in store.select().frames(classes=["sky"]) for label in frame.labels} == {"sky"}
    assert caplog.text == ""
    with pytest.raises(UsageError, match="Did you mean 'car'"):
        store.select().frames(classes=["carr"])


@pytest.mark.parametrize("crop", [False, True])
def test_a_reused_array_is_exact_and_read_only(streets, small_files, crop):
    store, _ = streets
    with store.write("sizes") as writer:
        for number, mask in enumerate([*MASKS, MASKS[0].T, MASKS[0][:9, :9]]):
            writer.add_sample(number, width=mask.shape[1], height=mask.shape[0])
            writer.add_annotations([{"label": "x", "mask": mask}], number)
    for reused, fresh in zip(
        store.select().masks(crop=crop, reuse=True), store.select().masks(crop=crop), strict=True
    ):
        assert np.array_equal(reused.array, fresh.array)
        with pytest.raises(ValueError, match="WRITEABLE"):
            reused.array.flags.writeable = True
