"""The `davis` writer. With DAVIS_EVALUATION set to a checkout of davis2017-evaluation, that scores it too."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store
from tests.builders import counts, files_of, rectangle

MAPS = "Annotations/480p"


def write_source(folder, stem="{:05d}"):
    """Two videos, in which an object leaves, one frame is empty and a corner is void."""
    rng = np.random.default_rng(1)
    for video, objects in {"bear": 1, "dogs-jump": 3}.items():
        for kind in (MAPS, "JPEGImages/480p"):
            (folder / kind / video).mkdir(parents=True)
        for frame in range(6):
            values = np.zeros((24, 32), np.uint8)
            for number in range(1, (0 if frame == 3 else min(objects, 6 - frame)) + 1):
                values[rectangle(3 * number + frame, 4 * number, 3 * number + frame + 9, 4 * number + 7)] = (
                    number
                )
            values[:2, :2] = 255 if objects > 1 else 0
            image, name = Image.fromarray(values), stem.format(frame)
            image.putpalette(bytes([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]).ljust(768, b"\1"))
            image.save(folder / MAPS / video / f"{name}.png")
            photo = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8))
            photo.save(folder / "JPEGImages/480p" / video / f"{name}.jpg")
    (folder / "ImageSets/2017").mkdir(parents=True)
    (folder / "ImageSets/2017/val.txt").write_text("bear\ndogs-jump\n")
    store = Store.create(folder.parent / "store")
    store.ingest(folder, name="truth")
    return store


def maps_of(folder):
    return {
        f"{f.parent.name}/{f.stem}": np.array(Image.open(f)) for f in sorted((folder / MAPS).glob("*/*.png"))
    }


def video(tmp_path, rows, **options):
    store = Store.create(tmp_path / "store")
    with store.write("d", **options) as writer:
        writer.add_sample("v", width=32, height=24, frame_count=2)
        for frame in (0, 1):
            writer.add_annotations([{"label": "car"} | row for row in rows], "v", frame=frame)
    return store


def dot(place, **more):
    return {"mask": np.arange(24 * 32).reshape(24, 32) == place, **more}


@pytest.mark.parametrize("stem", ["{:05d}", "{:06d}", "frame_{}"])
def test_a_source_comes_back_with_its_names_objects_photos_and_lists(tmp_path, stem):
    source, out = tmp_path / "source", tmp_path / "out"
    write_source(source, stem).select().export(out, "davis")
    expected = {name: np.where(values == 255, 0, values) for name, values in maps_of(source).items()}
    np.testing.assert_equal(maps_of(out), expected)
    for folder in ("JPEGImages", "ImageSets"):
        assert files_of(out / folder) == files_of(source / folder)
    with Image.open(out / MAPS / "bear" / f"{stem.format(0)}.png") as image:
        assert (image.mode, image.getpalette()[:9]) == ("P", [0, 0, 0, 128, 0, 0, 0, 128, 0])


def test_a_filter_leaves_no_labelled_frame_without_a_map(tmp_path):
    write_source(tmp_path / "source").select("track_id = 3").export(tmp_path / "out", "davis")
    expected = {n: (values == 3) * 3 for n, values in maps_of(tmp_path / "source").items() if "dogs" in n}
    np.testing.assert_equal(maps_of(tmp_path / "out"), expected)


def test_frames_that_a_model_passed_over_get_maps_only_on_request(tmp_path):
    store = write_source(tmp_path / "source")
    with store.write("model", like="truth") as writer:
        writer.add_annotations([dot(0, label="object", track_id=1)], "bear", frame=1)
        writer.add_annotations([], "bear", frame=2)
    bear = store.select(dataset="model", video_id="bear")
    assert counts(bear.export(tmp_path / "named", "davis"))["unlabelled"] == 1
    assert list(maps_of(tmp_path / "named")) == ["bear/00001", "bear/00002"]
    bear.export(tmp_path / "all", "davis", unlabelled=True)
    assert [values.sum() for values in maps_of(tmp_path / "all").values()] == [0, 1, 0, 0, 0, 0]


def test_overlaps_follow_the_one_rule_and_categories_come_back(tmp_path):
    large, small, unsure = rectangle(0, 0, 20, 20), rectangle(5, 5, 9, 9), rectangle(18, 18, 22, 22)
    rows = [
        {"mask": small, "track_id": 7, "label": "dog"},
        {"mask": large, "track_id": 2},
        {"mask": unsure, "track_id": 1, "confidence": 0.5},
        {"mask": rectangle(0, 0, 2, 2), "track_id": 9, "status": "rejected"},
    ]
    store = video(tmp_path, rows)
    assert counts(store.select().export(tmp_path / "out", "davis"))["covered_pixels"] == 2 * (16 + 4)
    assert np.array_equal(maps_of(tmp_path / "out")["v/00001"], np.select([small, large, unsure], [7, 2, 1]))
    store.ingest(tmp_path / "out", name="back")
    back = store.sql("SELECT DISTINCT track_id, label FROM annotations WHERE dataset = 'back' ORDER BY 1")
    assert back.fetchall() == [(1, "car"), (2, "car"), (7, "dog")]


@pytest.mark.usefixtures("small_files")
def test_tracks_that_do_not_fit_get_numbers_that_no_filter_changes(tmp_path):
    store = video(tmp_path, [dot(place, track_id=t) for place, t in enumerate([0, 1, 255, 1000, None, None])])
    said = store.select().export(tmp_path / "all", "davis", images="none").warnings
    assert [(own.code, own.count) for own in said] == [
        ("renumbered", 3),
        ("renumbered", 1),
        ("merged_masks", 2),
    ]
    assert maps_of(tmp_path / "all")["v/00000"][0, :7].tolist() == [2, 1, 3, 4, 5, 5, 0]
    store.select("track_id = 1000").export(tmp_path / "some", "davis")
    assert maps_of(tmp_path / "some")["v/00000"][0, :7].tolist() == [0, 0, 0, 4, 0, 0, 0]


def test_more_objects_than_a_map_holds_are_refused_until_fewer_are_chosen(tmp_path):
    store = video(tmp_path, [dot(place, track_id=place + 1) for place in range(300)])
    with pytest.raises(DataError, match="'v' has 300 objects"):
        store.select().export(tmp_path / "out", "davis")
    store.select("track_id > 46").export(tmp_path / "out", "davis")
    assert maps_of(tmp_path / "out")["v/00000"].ravel()[46:300].tolist() == [*range(47, 255), *range(1, 47)]


def test_void_is_255_and_classes_that_are_left_out_are_not(tmp_path):
    store = video(tmp_path, [dot(0, track_id=1), dot(1, track_id=2, label="dog")], void=255)
    store.select(label="dog").export(tmp_path / "out", "davis")
    assert maps_of(tmp_path / "out")["v/00000"][0, :3].tolist() == [0, 2, 255]


def test_a_track_with_two_labels_is_counted(tmp_path):
    store = video(
        tmp_path, [dot(0, track_id=1), dot(1, track_id=1, label="dog"), dot(2, track_id=1, label="dog")]
    )
    assert counts(store.select().export(tmp_path / "out", "davis"))["renamed"] == 2
    listed = json.loads((tmp_path / "out/meta.json").read_text())["videos"]
    assert listed == {"v": {"objects": {"1": {"category": "dog", "frames": ["00000", "00001"]}}}}


def test_a_photo_is_a_video_of_one_frame_that_keeps_its_bytes(streets, tmp_path):
    streets[0].select().export(tmp_path / "out", "davis")
    for frame in streets[0].select().frames():
        index = frame.label_map(by="index")
        assert np.array_equal(
            maps_of(tmp_path / "out")[f"{frame.video_id}/00000"], np.where(index, index, 255)
        )
    photo = tmp_path / "out/JPEGImages/480p/0001/00000.jpg"
    assert photo.read_bytes() == (tmp_path / "streets/img/0001.png").read_bytes()


@pytest.mark.skipif("DAVIS_EVALUATION" not in os.environ, reason="needs a checkout of DAVIS's evaluator")
@pytest.mark.filterwarnings("ignore")
def test_the_evaluator_scores_it_perfect_as_results_and_as_truth(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(os.environ["DAVIS_EVALUATION"])
    from davis2017.evaluation import DAVISEvaluation

    store = write_source(tmp_path / "source")
    with store.write("model", like="truth") as writer:
        # A model that finds nothing in a frame may say nothing of it.
        for frame in store.select(dataset="truth").frames():
            objects = zip(frame.masks(), frame.track_ids.tolist(), strict=True)
            if rows := [{"label": "object", "mask": mask, "track_id": track} for mask, track in objects]:
                writer.add_annotations(rows, frame.video_id, frame=frame.frame)
    for name in ("truth", "model"):
        store.select(dataset=name).export(tmp_path / name, "davis", unlabelled=True)
    for truth, results in [("source", "truth"), ("source", "model"), ("truth", "model")]:
        evaluation = DAVISEvaluation(str(tmp_path / truth), "semi-supervised", "val")
        scores = evaluation.evaluate(str(tmp_path / results / MAPS))
        assert scores["J"]["M"] == scores["F"]["M"] == [1.0] * 4
