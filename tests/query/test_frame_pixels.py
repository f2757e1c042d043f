"""Images at their own depth, label maps that lose no mask, and the rows of a video's frames."""

import cv2
import numpy as np
import pytest
import rasterio

from arrowseg import Store, UsageError
from tests.builders import rectangle


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def image_of(store, file):
    with store.write(file.name, images=file.parent) as writer:
        writer.add_sample("a", width=5, height=4, image=file.name)
    return store.select(dataset=file.name).frames()[0].image()


@pytest.mark.parametrize("channels", [3, 4])
def test_a_16_bit_colour_png_keeps_its_depth(store, tmp_path, channels):
    pixels = np.random.default_rng(0).integers(0, 2**16, (4, 5, channels), np.uint16)
    cv2.imwrite(tmp_path / "a.png", pixels[..., [2, 1, 0, 3][:channels]])
    assert np.array_equal(image_of(store, tmp_path / "a.png"), pixels)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("interleave", ["band", "pixel"])
@pytest.mark.parametrize(
    ("count", "dtype"),
    [(13, "uint16"), (2, "uint8"), (3, "uint16"), (5, "uint8"), (4, "float32"), (3, "uint8"), (1, "int16")],
)
def test_a_tiff_gives_every_band_at_its_depth(store, tmp_path, count, dtype, interleave):
    bands = (np.random.default_rng(0).random((count, 4, 5)) * 30000 - 500).astype("int32").astype(dtype)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 5, 4, count, dtype=dtype, interleave=interleave
    ) as file:
        file.write(bands)
    assert np.array_equal(np.atleast_3d(image_of(store, tmp_path / "a.tif")), np.moveaxis(bands, 0, -1))


def test_fill_covers_a_band_that_only_other_samples_have(store, tmp_path):
    for tile, bands in (("1_1", ["tci", "b05"]), ("2_1", ["b08"])):
        (tmp_path / f"task/{tile}/images/x").mkdir(parents=True)
        cv2.imwrite(tmp_path / f"task/{tile}/gt.png", np.zeros((4, 4), np.uint8))
        for band in bands:
            cv2.imwrite(
                tmp_path / f"task/{tile}/images/x/{band}.png",
                np.ones((4, 4, 3 if band == "tci" else 1), np.uint8),
            )
    store.ingest(tmp_path / "task")
    frame = store.select().frames()[1]
    assert frame.captures(["tci", "b08", "b05"], fill=7)[0, :, 0, 0].tolist() == [7, 7, 7, 1, 7]
    with pytest.raises(UsageError, match="b5"):
        frame.captures("b5", fill=7)


def test_masks_with_no_id_or_id_0_show_in_a_label_map(store):
    masks = [rectangle(x, 0, x + 1, 1, 1, 4) for x in range(3)]
    with store.write("d") as writer:
        writer.add_labels([{"label": "zero", "label_id": 0}])
        writer.add_sample("a", width=4, height=1)
        writer.add_sample("b", width=4, height=1)
        rows = zip(masks, (None, 1, 0), ("zero", "one", "zero"), strict=True)
        writer.add_annotations(
            [{"mask": mask, "segment_id": id_, "label": label} for mask, id_, label in rows], "a"
        )
    first, bare = store.select().frames()
    assert first.label_map().tolist() == [[2, 1, 3, 0]]
    assert first.label_map(fill=9).tolist() == [[2, 1, 0, 9]]
    assert [frame.label_map("label_id").tolist() for frame in (first, bare)] == [
        [[0, 1, 0, 255]],
        [[255] * 4],
    ]


def test_frames_of_datasets_whose_ids_disagree_give_ids_only_with_classes(store):
    for name, labels in (("a", ["car", "bus"]), ("same", ["car"]), ("b", ["bus", "car"])):
        with store.write(name) as writer:
            writer.add_labels(labels)
            writer.add_sample("x", width=1, height=1)
    assert store.select(dataset=["a", "same"]).frames()[0].label_map("label_id").tolist() == [[0]]
    frame = store.select().frames()[0]
    assert (frame.labels, frame.label_map("index").tolist()) == ([], [[0]])
    for use in (lambda: frame.label_ids, lambda: frame.label_map("label_id")):
        with pytest.raises(UsageError, match=r"'car' is 1 in 'a', and 'bus' is 1 in 'b'.*classes="):
            use()
    assert store.select().frames(classes=["car", "bus"])[0].label_map("label_id").tolist() == [[255]]


def test_write_warns_once_of_what_it_ignores_and_goes_on(store, tmp_path, caplog):
    with store.write("d", images=tmp_path) as writer:
        for name in "ab":
            writer.add_sample(name, width=1, height=1, image=f"{name}.png")
            writer.add_annotations([{"label": "x", "annotation_id": 5}], name)
    assert [("a.png" in message, "annotation_id" in message) for message in caplog.messages] == [
        (1, 0),
        (0, 1),
    ]
    assert store.select().count() == 2


@pytest.mark.parametrize("where", [None, "track_id % 3 > 0"])
def test_a_videos_rows_in_any_order_give_the_frames_that_a_plain_loop_does(store, small_files, where):
    rng, videos = np.random.default_rng(0), {}
    with store.write("d") as writer:
        for name, count in (("a", 60), ("bare", 0), ("b", 9)):
            starts = rng.integers(0, 40, count).tolist()
            videos[name] = [
                (start, min(start + int(rng.choice([0, 0, 1, 5, 40])), 39), n)
                for n, start in enumerate(starts)
            ]
            writer.add_sample(name, width=1, height=1, frame_count=40)
            keys = ("start_frame", "end_frame", "track_id")
            writer.add_annotations(
                [dict(zip(keys, row, strict=True), label=str(row[2])) for row in videos[name]], name
            )
    expected = []
    for name, rows in videos.items():
        chosen = [row for row in rows if not where or row[2] % 3]
        for frame in sorted({start for start, _, _ in rows}) or [39]:
            expected.append((name, frame, [str(n) for start, end, n in chosen if start <= frame <= end]))
    assert [(f.video_id, f.frame, f.markers) for f in store.select(where).frames(keep_empty=True)] == expected
