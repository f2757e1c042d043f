import multiprocessing
import pickle
import random
from datetime import date

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store, UsageError
from tests.builders import rectangle, seamseg_store

A, B = rectangle(0, 0, 10, 10), rectangle(5, 5, 20, 20)


@pytest.fixture
def video(tmp_path):
    store = Store.create(tmp_path)
    with store.write("video") as writer:
        writer.add_sample("clip", width=32, height=24, frame_count=10)
        writer.add_sample("negative", width=32, height=24, frame_count=4)
        writer.add_sample("unseen", width=32, height=24, labelled=False)
        rows = [
            {"label": "cat", "mask": B, "start_frame": 7},
            {"label": "cat", "mask": A, "start_frame": 2},
            {"label": "night", "start_frame": 2, "end_frame": 8},
            {"label": "dog", "box": (1, 2, 3, 4), "start_frame": 2},
            {"label": "dog", "mask": B, "start_frame": 2},
            {"label": "dog", "mask": A & ~A, "start_frame": 2},
        ]
        writer.add_annotations(rows, "clip")
    return store


def test_maps_equal_the_source_in_any_order(tmp_path, small_files):
    store, scenes = seamseg_store(tmp_path, 12)
    frames = store.select().frames()
    for frame in [
        *frames,
        *(frames[i] for i in random.Random(0).sample(range(-12, 12), 24)),
        *frames[9:2:-3],
    ]:
        pixels, categories = scenes[frame.video_id]
        assert np.array_equal(frame.label_map(), pixels)
        assert np.array_equal(frame.label_map("label_id"), np.array(categories)[pixels])
        assert frame.label_map().dtype == np.uint8
    with pytest.raises(IndexError):
        frames[12]


def test_a_video_gives_its_frames_with_rows_and_a_negative_its_last(video):
    def listed(selection, **options):
        return [(frame.video_id, frame.frame) for frame in selection.frames(**options)]

    assert listed(video.select()) == [("clip", 2), ("clip", 7), ("negative", 3)]
    assert listed(video.select(), unlabelled=True)[-1] == ("unseen", 0)
    assert listed(video.select(label="dog")) == [("clip", 2)]
    assert listed(video.select(label="dog"), keep_empty=True) == listed(video.select())
    assert video.select().frames().unlabelled_count == 1


def test_boxes_masks_and_markers_line_up(video):
    first, second, negative = video.select().frames()
    assert (first.labels, first.markers, second.markers) == (
        ["cat", "dog", "dog", "dog"],
        ["night"],
        ["night"],
    )
    boxes = [(0, 0, 10, 10), (1, 2, 3, 4), (5, 5, 20, 20), [np.nan] * 4]
    assert np.array_equal(first.boxes, boxes, equal_nan=True)
    assert np.array_equal(first.masks(), [A, 0 * A, B, 0 * A])
    assert np.array_equal(first.label_map("index", fill=300), np.where(A, 1, np.where(B, 3, 300)))
    assert (negative.masks().shape, negative.boxes.shape) == ((0, 24, 32), (0, 4))


def test_ids_that_a_map_would_lose_are_an_error(video):
    frame = video.select().frames()[0]
    with pytest.raises(DataError, match="equal to the fill"):
        frame.label_map("label_id", fill=1)


def test_satlas_frames_give_rasters_and_captures(demo):
    frame = Store.open(demo / "store").select(dataset="tree_cover").frames()[0]
    example = demo / "satlas/labels/tree_cover" / frame.video_id
    assert np.array_equal(frame.raster(), Image.open(example / "gt.png"))
    assert frame.dates == [date(2021, 4, 1), date(2021, 7, 1)]
    expected = [
        np.dstack([Image.open(example / "images" / capture / f"{band}.png") for band in ("b08", "tci")])
        for capture in ("image_2021-04-01", "anchor_2021-07-01")
    ]
    assert np.array_equal(frame.captures(["b08", "tci"]), np.transpose(expected, (0, 3, 1, 2)))
    with pytest.raises(UsageError, match="Did you mean 'b08'"):
        frame.image("b8")


def read_some(frames, store, start, results):
    maps = {index: frames[index].label_map() for index in range(start, len(frames), 2)}
    results.put((maps, len(list(frames)), store.select("mask_iou(mask, mask) >= 0").count()))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_frames_after_a_fork_or_a_spawn(tmp_path, method):
    store, scenes = seamseg_store(tmp_path, 40)
    frames = store.select("mask_area(mask) >= 0").frames()
    list(frames)
    assert len(pickle.dumps(frames)) < 3000
    context = multiprocessing.get_context(method)
    results = context.Queue()
    workers = [context.Process(target=read_some, args=(frames, store, start, results)) for start in (0, 1)]
    for worker in workers:
        worker.start()
    (even, *totals), (odd, *_) = (results.get(timeout=120) for _ in workers)
    for worker in workers:
        worker.join(60)
        assert worker.exitcode == 0
    assert np.array_equal(
        [(even | odd)[index] for index in range(40)], [pixels for pixels, _ in scenes.values()]
    )
    assert totals == [40, store.select().count()]


def test_a_frame_can_be_sent_to_another_process(streets):
    store, scenes = streets
    for frame in store.select().frames():
        assert np.array_equal(pickle.loads(pickle.dumps(frame)).label_map(), scenes[frame.video_id][0])


def test_images_are_never_made_to_fit_by_guessing(streets, tmp_path):
    frame = streets[0].select().frames()[0]
    for fill in (-1, 300, 0.5):
        with pytest.raises(UsageError, match="fits"):
            frame.captures(fill=fill)
    Image.new("RGB", (30, 4)).save(tmp_path / "streets/img/0000.png")
    with pytest.raises(DataError, match="is 30 x 4 pixels"):
        frame.image()
