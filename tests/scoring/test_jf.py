import json
import math

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from arrowseg import DataError, Store, UsageError
from tests.builders import counts, rectangle, run


def edge(mask):
    """The pixels whose block of two by two, to the right and below, is not all alike."""
    blocks = np.lib.stride_tricks.sliding_window_view(np.pad(mask, (0, 1), mode="edge"), (2, 2))
    return blocks.any(axis=(2, 3)) & ~blocks.all(axis=(2, 3))


def frame_scores(true, guess):
    union = (true | guess).sum()
    region = (true & guess).sum() / union if union else 1
    true, guess = edge(true), edge(guess)
    if not (true.any() and guess.any()):
        return region, float(true.any() == guess.any())
    reach = math.ceil(0.008 * math.hypot(*true.shape))
    precision = (ndimage.distance_transform_edt(~true)[guess] <= reach).mean()
    recall = (ndimage.distance_transform_edt(~guess)[true] <= reach).mean()
    return region, 2 * precision * recall / (precision + recall or 1)


def expected(truth, model):
    """{(video, track): (J, F)}. Each side is {video: {frame: its map}}."""
    scores = {}
    for name, maps in truth.items():
        first, *inner, _ = sorted(maps)
        highest = maps[first][maps[first] != 255].max()
        for track in np.unique(list(maps.values())).tolist():
            if 0 < track <= highest:
                guesses = [model.get(name, {}).get(frame, 0 * maps[frame]) == track for frame in inner]
                each = [
                    frame_scores(maps[frame] == track, own) for frame, own in zip(inner, guesses, strict=True)
                ]
                scores[name, track] = tuple(np.mean(each, axis=0))
    return scores


def found(result):
    return {(own["video_id"], own["track_id"]): (own["J"], own["F"]) for own in result.to_dict()["tracks"]}


def check(result, scores):
    assert found(result).keys() == scores.keys()
    for key, own in found(result).items():
        assert own == pytest.approx(scores[key], abs=1e-12), key
    region, boundary = np.mean(list(scores.values()), axis=0)
    assert result.summary == pytest.approx({"J": region, "F": boundary, "JF": (region + boundary) / 2})


def random_videos(rng, count):
    """Blobs that touch the edges, vanish and fill the frame, with void, on every frame or every fifth."""
    truth, model = {}, {}
    for name in (f"v{number}" for number in range(count)):
        shape = [(1, 40), (37, 1), (30, 50), (100, 130), (150, 260)][rng.integers(5)]
        truth[name], model[name], step = {}, {}, int(rng.choice([1, 5]))
        for frame in range(0, step * rng.integers(3, 7), step):
            cells = rng.choice([0, 1, 2, 3, 4, 255], (4, 5), p=[0.6, 0.15, 0.1, 0.05, 0.05, 0.05])
            cells[0, 0] = cells[0, 0] if frame else 1
            rows, columns = (
                np.sort(rng.integers(0, size, side)) for size, side in zip((4, 5), shape, strict=True)
            )
            pixels = cells[rows][:, columns] if rng.random() < 0.85 else np.full(shape, rng.integers(2))
            pixels[0, 0] = pixels[0, 0] if frame else 1
            guess = np.roll(pixels % 255, rng.integers(-3, 4, 2), (0, 1)) * (
                rng.random(shape) > rng.choice([0, 0.01])
            )
            truth[name][frame] = pixels
            model[name][frame] = guess * (guess != rng.integers(1, 8))
    return truth, model


def ingested(folder, truth, model):
    for side, videos in (("DAVIS/Annotations/480p", truth), ("results", model)):
        for name, maps in videos.items():
            (folder / side / name).mkdir(parents=True)
            for frame, pixels in maps.items():
                Image.fromarray(pixels.astype(np.uint8)).save(folder / side / name / f"{frame:05d}.png")
    store = Store.create(folder / "store")
    store.ingest(folder / "DAVIS", "davis", name="truth", void=255, workers=1)
    store.ingest(folder / "results", "davis", name="model", like="truth", workers=1)
    return store


@pytest.mark.parametrize("seed", range(2))
def test_random_videos_score_as_the_rule_says(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("arrowseg.scoring.shard._MOST_ROWS_IN_A_SHARD", 1600)
    truth, model = random_videos(np.random.default_rng(seed), 14)
    del model["v0"], model["v1"][sorted(model["v1"])[1]]
    result = ingested(tmp_path, truth, model).evaluate("model", "truth", "jf", workers=1)
    check(result, expected(truth, model))
    assert sum(own.count for own in result.warnings if own.code == "not_seen") == 2


def moving(frames, lag=0):
    return {
        frame: rectangle(frame + lag, 2, frame + 9, 9) + 2 * rectangle(20, 12, 25 + lag * frame % 5, 20)
        for frame in frames
    }


@pytest.fixture
def videos(tmp_path):
    truth = {"a": moving(range(8)), "b": moving(range(4))}
    model = {"a": moving(range(8), 3), "b": moving(range(4), 1)}
    return ingested(tmp_path, truth, model), truth, model


def test_the_result_shows_itself_in_every_way(videos):
    store, truth, model = videos
    result, scores = store.evaluate("model", "truth", "jf"), expected(truth, model)
    assert not result.warnings
    assert store.evaluate("model", "truth").metric != "jf"
    mean = np.mean(list(scores.values()))
    [label] = result.labels.to_pylist()
    assert (label["label"], label["objects"], label["JF"]) == ("object", 4, pytest.approx(mean))
    by_video = [np.mean([scores[name, 1], scores[name, 2]]) for name in "ab"]
    assert result.samples["JF"].to_pylist() == pytest.approx(by_video)
    assert set(result.worst(1).to_arrow()["video_id"].to_pylist()) == {"a"}
    assert f"{mean:.3f}" in str(result)
    assert f"{mean:.3f}" in result._repr_html_()
    printed = run("evaluate", store.path, "model", "--truth", "truth", "--metric", "jf", "--json")
    assert json.loads(printed.stdout) == result.to_dict()
    for name in ("suspects", "false_positives"):
        with pytest.raises(UsageError, match=r"worst\(\)"):
            getattr(result, name)


def test_labels_do_not_matter_and_rejected_rows_are_absent(videos):
    store, truth, model = videos
    store.select(dataset="model").relabel({"object": "Object"})
    for name, maps, frame in (("truth", truth, 2), ("model", model, 3)):
        store.select(f"track_id = 1 AND start_frame = {frame}", dataset=name, video_id="a").update(
            status="rejected"
        )
        maps["a"][frame] = maps["a"][frame] & 2
    check(store.evaluate("model", "truth", "jf"), expected(truth, model))


def test_a_selection_chooses_frames_or_objects(videos):
    store, truth, model = videos
    some = store.select("start_frame IN (1, 2, 4, 5, 6)", dataset="truth", video_id="a")
    result = store.evaluate("model", some, "jf")
    check(result, expected({"a": {frame: truth["a"][frame] for frame in (1, 2, 4, 5, 6)}}, model))
    second = store.evaluate("model", store.select("track_id = 2", dataset="truth"), "jf")
    check(second, {key: own for key, own in expected(truth, model).items() if key[1] == 2})
    assert result.warnings == second.warnings == ()


def written(store, name, frames):
    with store.write(name) as writer:
        writer.add_sample("a", width=32, height=24, frame_count=9)
        for frame, rows in frames.items():
            writer.add_annotations([{"label": "car", **row} for row in rows], "a", frame=frame)


def test_written_tracks_are_joined_and_flattened_on_the_labelled_frames(tmp_path):
    store, whole, small = Store.create(tmp_path / "store"), rectangle(2, 2, 20, 20), rectangle(15, 4, 25, 9)
    objects = [{"mask": whole, "track_id": 700}, {"mask": small, "track_id": -3}]
    written(
        store, "truth", {0: objects, 2: objects, 4: [], 6: [{"mask": small, "track_id": 701}], 8: objects}
    )
    halves = [{"mask": rectangle(x, 2, x + 10, 20), "track_id": 700, "confidence": 0.9} for x in (2, 10)]
    guesses = [*halves, {"mask": small, "track_id": -3, "confidence": 0.5}]
    written(
        store,
        "model",
        {1: guesses, 2: guesses, 3: [{"mask": small, "track_id": 5}], 6: [{"mask": small, "track_id": 6}]},
    )
    result = store.evaluate("model", "truth", "jf")
    on_frame_2 = {700: frame_scores(whole & ~small, whole), -3: frame_scores(small, small & ~whole)}
    check(result, {("a", track): (np.array(own) + 2) / 3 for track, own in on_frame_2.items()})
    assert counts(result).keys() == {"overlaps", "unannotated", "not_in_truth", "other_kinds", "not_seen"}


@pytest.mark.parametrize("side", ["truth", "model"])
def test_masks_with_no_track_are_refused(videos, side):
    store, *_ = videos
    store.select("start_frame = 1", dataset=side).update({"track_id": "NULL"})
    with pytest.raises(DataError, match=f"track_id, and 4 masks of .*'{side}'"):
        store.evaluate("model", "truth", "jf")


def test_videos_with_no_inner_frame_are_refused(tmp_path):
    store = ingested(tmp_path, {"a": moving(range(2))}, {"a": moving(range(2))})
    with pytest.raises(DataError, match="nothing to score"):
        store.evaluate("model", "truth", "jf")
