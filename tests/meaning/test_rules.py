"""Each rule of what labels mean, on the smallest data that shows it."""

import json
import multiprocessing
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store, UsageError
from tests.builders import counts, rectangle, run

LEFT, RIGHT, SMALL = rectangle(0, 0, 16, 24), rectangle(16, 0, 32, 24), rectangle(2, 2, 6, 6)


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


def put(store, name, samples, frame_count=1, **options):
    """`samples` is {video_id: rows}."""
    with store.write(name, **options) as writer:
        for video_id, rows in samples.items():
            if "like" not in options:
                writer.add_sample(video_id, width=32, height=24, frame_count=frame_count, splits=["train"])
            writer.add_annotations(rows, video_id)


def row(label, mask=SMALL, **columns):
    return {"label": label, "mask": mask, **columns}


def column(store, query):
    return [value for (value,) in store.sql(query).fetchall()]


def test_a_selection_that_names_status_decides_for_itself(store):
    put(store, "d", {"a": [row("car", status="rejected"), row("bus", confidence=0.5, track_id=3)]})

    def labels(*where, **options):
        return [mask.label for mask in store.select(*where, **options).masks()]

    assert labels() == labels("label != 'status'") == labels("area > 0 /* status */") == ["bus"]
    assert labels("STATUS = 'rejected'") == labels(status="rejected") == ["car"]
    assert [(m.status, m.confidence, m.track_id) for m in store.select().limit(1).masks()] == [
        ("unreviewed", 0.5, 3)
    ]
    assert store.select().count() == 2
    with pytest.raises(UsageError, match="rejected"):
        store.select(status="refused")


def test_a_condition_on_samples_chooses_samples_and_true_chooses_rows(store):
    put(store, "d", {"a": [row("car")], "b": [], "c": [row("car")]})
    assert [frame.video_id for frame in store.select("video_id < 'c'").frames()] == ["a", "b"]
    counted = store.select("video_id < 'c'").delete(dry_run=True)
    assert (counted, counted.samples) == (1, 2)
    assert store.select("video_id = 'c'").where("true").delete().samples == 0
    store.select("video_id < 'c'").delete()
    assert column(store, "SELECT video_id FROM samples") == ["c"]


def test_a_sample_that_a_write_never_names_is_no_negative(store):
    put(store, "truth", {key: [row("car")] for key in "abc"})
    put(store, "model", {"a": [row("car")], "b": []}, like="truth")
    frames = store.select(dataset="model").frames()
    assert ([frame.video_id for frame in frames], counts(frames)) == (["a", "b"], {"unlabelled": 1})
    result = store.evaluate("model", "truth", "ap")
    assert (result.false_negatives.count(), counts(result)["not_seen"]) == (2, 1)


def test_a_row_like_a_video_names_its_frame_and_an_empty_frame_is_a_frame(store):
    put(store, "truth", {"v": [row("car", start_frame=0), row("car", start_frame=2)]}, frame_count=5)
    with pytest.raises(UsageError, match="frame"):
        put(store, "model", {"v": [row("car")]}, like="truth")
    with store.write("model", like="truth") as writer:
        writer.add_annotations([row("car")], "v", frame=0)
        writer.add_annotations([], "v", frame=2)
    frames = store.select(dataset="model").frames()
    assert [(frame.frame, len(frame.labels)) for frame in frames] == [(0, 1), (2, 0)]


@pytest.mark.parametrize(("options", "iou"), [({}, 0.5), ({"void": 255}, 1)])
def test_a_prediction_is_false_on_background_and_ignored_on_void(store, options, iou):
    put(store, "truth", {"a": [row("lake", LEFT)]}, **options)
    put(store, "model", {"a": [row("lake", LEFT | RIGHT)]}, like="truth")
    store.select(dataset="truth").copy_to("copy")
    assert [store.evaluate("model", truth, "iou").summary["mIoU"] for truth in ("truth", "copy")] == [iou] * 2


def test_overlaps_go_to_the_more_confident_then_the_smaller_then_the_later(store, tmp_path):
    samples = {
        "confident": [row("a", LEFT), row("b", confidence=0.9)],
        "smaller": [row("a"), row("b", LEFT)],
        "later": [row("b"), row("a")],
    }
    put(store, "d", samples)
    [id_] = column(store, "SELECT label_id FROM labels WHERE label = 'a'")
    frames = store.select().frames()
    assert [frame.label_map(by="label_id")[3, 3] == id_ for frame in frames] == [True] * 3
    assert [frame.label_map(by="label_id", order="stored")[3, 3] == id_ for frame in frames] == [
        False,
        False,
        True,
    ]
    store.select().export(tmp_path / "out", "png")
    assert [np.asarray(Image.open(path))[3, 3] for path in tmp_path.glob("out/**/*.png")] == [id_] * 3


@pytest.mark.parametrize("how", ["replace", "drop", "delete", "restore"])
def test_an_id_never_comes_to_name_another_object(store, how):
    put(store, "d", {"kept": []})
    put(store, "d", {"a": [row("car")]}, mode="append")
    old = store.select("annotation_id IN ?", params=[column(store, "SELECT annotation_id FROM annotations")])
    if how == "drop":
        store.drop("d")
    elif how == "delete":
        store.select(video_id="a").delete()
    elif how == "restore":
        store.restore(1)
    put(store, "d", {"a": [row("bus", LEFT)]}, mode="replace" if how == "replace" else "append")
    assert (store.select().count(), old.delete()) == (1, 0)


def test_an_old_evaluation_cannot_reach_the_next_run(store):
    put(store, "truth", {"a": [row("car")]})
    put(store, "model", {"a": [row("car", RIGHT)]}, like="truth")
    result = store.evaluate("model", "truth", "ap")
    put(store, "model", {"a": [row("car")]}, like="truth", mode="replace")
    assert (result.false_positives.delete(), store.select(dataset="model").count()) == (0, 1)


def test_threads_that_share_a_writer_keep_their_rows_when_one_fails(store):
    def add(number):
        writer.add_sample(str(number), width=32, height=24)
        try:
            writer.add_annotations([row("car"), row("car", confidence=2 if number % 2 else 1)], str(number))
        except DataError:
            return 0
        return 2

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with store.write("d") as writer, ThreadPoolExecutor(4) as pool:
            added = sum(pool.map(add, range(80)))
    finally:
        sys.setswitchinterval(interval)
    assert store.select().count() == added == 80


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_cannot_add_rows_that_would_vanish(store):
    def add():
        with pytest.raises(UsageError, match="process"):
            writer.add_annotations([row("car")], "a")

    with store.write("d") as writer:
        writer.add_sample("a", width=32, height=24)
        child = multiprocessing.get_context("fork").Process(target=add)
        child.start()
        child.join()
        writer.add_annotations([row("bus")], "a")
    assert (child.exitcode, column(store, "SELECT label FROM annotations")) == (0, ["bus"])


def test_label_ids_that_disagree_need_classes_and_a_write_takes_the_same(store):
    put(store, "one", {"a": [row("car", LEFT), row("bus", RIGHT)]})
    put(store, "two", {"b": [row("bus", RIGHT), row("car", LEFT)]})
    with pytest.raises(UsageError, match="classes"):
        store.select().frames()[0].label_map(by="label_id")
    ids = {"bus": 0, "car": 7}
    maps = [frame.label_map(by="label_id") for frame in store.select().frames(classes=ids)]
    assert np.array_equal(maps, [LEFT * 7] * 2)
    with store.write("model", like="one", classes=ids) as writer:
        writer.add_label_map("a", maps[0])
    assert store.evaluate("model", "one").summary["mIoU"] == 1


def test_a_move_leaves_every_other_split(store):
    put(store, "d", {"a": [], "b": [], "c": []})
    store.select(video_id="a").add_to_split("test")
    assert store.select(video_id="a").move_to_split("val") == 1
    assert run("edit", store.path, "--video-id", "b", "--move-to-split", "val").exit_code == 0
    store.refresh()
    assert column(store, "SELECT video_id || split FROM splits ORDER BY 1") == ["aval", "bval", "ctrain"]


@pytest.mark.parametrize(
    ("label", "photo", "join", "samples"),
    [
        ("sky", "a.png", None, ["a"]),
        ("sky", "a.png", False, ["one_a", "two_a"]),
        ("car", "a.png", None, ["one_a", "two_a"]),
        ("sky", None, None, ["one_a", "two_a"]),
        ("car", None, True, ["a"]),
    ],
)
def test_samples_of_one_photo_join_if_their_datasets_share_no_label(
    store, tmp_path, label, photo, join, samples
):
    Image.new("RGB", (32, 24)).save(tmp_path / "a.png")
    for name, own in (("one", "car"), ("two", label)):
        with store.write(name, images=tmp_path) as writer:
            writer.add_sample("a", width=32, height=24, image=photo)
            writer.add_annotations([row(own)], "a")
    store.select().copy_to("all", join=join)
    assert column(store, "SELECT video_id FROM samples WHERE dataset = 'all'") == samples
    assert store.select(dataset="all").count() == 2


def test_unnamed_classes_stay_apart_unless_one_dataset_is_like_the_other(store):
    put(store, "one", {"a": [row("class_7")]})
    put(store, "two", {"b": [row("class_7")]})
    put(store, "model", {"a": [row("class_7")]}, like="one")
    store.select(dataset=["one", "two"]).copy_to("apart")
    store.select(dataset=["one", "model"]).copy_to("alike")
    labels = "SELECT DISTINCT label FROM annotations WHERE dataset = '{}' ORDER BY 1"
    assert column(store, labels.format("apart")) == ["one_class_7", "two_class_7"]
    assert column(store, labels.format("alike")) == ["class_7"]


@pytest.mark.parametrize(("status", "areas"), [("unreviewed", [768]), ("rejected", [384, 384])])
def test_relabel_and_copy_unite_stuff_of_one_status(store, status, areas):
    with store.write("d") as writer:
        writer.add_labels([{"label": name, "is_thing": False} for name in ("road", "lane")])
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([row("road", LEFT), row("lane", RIGHT, status=status)], "a")
    store.select().copy_to("copy", classes={"lane": "road"})
    store.select(dataset="d").relabel({"lane": "road"})
    assert column(store, "SELECT area FROM annotations") == areas * 2


def test_the_classes_that_a_sample_was_searched_for_follow_a_rename(store, tmp_path):
    lists = {1: [], 2: [1], 3: []}
    document = {
        "images": [
            {"id": id_, "width": 32, "height": 24, "file_name": f"{id_}.jpg", "neg_category_ids": absent}
            | {"not_exhaustive_category_ids": []}
            for id_, absent in lists.items()
        ],
        "categories": [{"id": 1, "name": "cat", "frequency": "f"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 8, 8]}],
    }
    (tmp_path / "lvis.json").write_text(json.dumps(document))
    store.ingest(tmp_path / "lvis.json", name="truth")
    guesses = {str(id_): [{"label": "cat", "box": (0, 0, 8, 8), "confidence": id_ / 4}] for id_ in lists}
    put(store, "model", guesses, like="truth")
    store.select().relabel({"cat": "kitten"})
    store.select(dataset="truth").copy_to("copy")
    for truth in ("truth", "copy"):
        frames = store.select(dataset=truth, label="kitten").frames(keep_empty=True)
        assert [frame.video_id for frame in frames] == ["1", "2"]
        # The guess in 2 is false and comes first. Nobody looked for a cat in 3.
        assert store.evaluate("model", truth).summary["AP"] == pytest.approx(0.5)


def test_resize_antialiases_photos_unless_it_is_told_not_to(store, tmp_path):
    Image.fromarray(np.tile(np.uint8([0, 200]), (24, 16))).save(tmp_path / "a.png")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample("a", width=32, height=24, image="a.png")
    [frame] = store.select().frames()
    assert set(frame.resize(6, 8).image()[:, 1:-1].flat) == {100}
    assert set(frame.resize(6, 8, resample="nearest").image().flat) <= {0, 200}


def class_maps(folder, name):
    folder.mkdir()
    Image.fromarray((LEFT + SMALL * 1 + RIGHT * 3).astype(np.uint8)).save(folder / f"{name}.png")
    return folder


@pytest.mark.parametrize("format", ["seamseg", "coco-panoptic", "coco"])
def test_a_label_of_void_does_not_come_back_from_an_export_as_a_class(store, tmp_path, format):
    store.ingest(class_maps(tmp_path / "maps", "a"), classes=["none", "road", "car", "sky"], void=0)
    assert store.select().relabel({"car": "ignore"}) == 1
    report = store.select().export(tmp_path / "out", format)
    assert counts(report).get("void_lost") == (None if format == "seamseg" else 1)
    store.ingest(tmp_path / "out")
    put(store, "model", {"a": [row("road", LEFT & ~SMALL), row("sky", RIGHT)]}, like="out")
    assert store.evaluate("model", "out", "iou").summary["mIoU"] == 1


def test_maps_with_no_list_are_not_appended_under_ids_that_have_changed(store, tmp_path):
    store.ingest(class_maps(tmp_path / "maps", "a"), classes=["void", "road", "car", "sky"])
    more = class_maps(tmp_path / "more", "b")
    store.update_labels("maps", [{"label": "road", "label_id": 3}, {"label": "sky", "label_id": 1}])
    with pytest.raises(DataError, match="changed from"):
        store.ingest(more, name="maps", mode="append")
    store.update_labels("maps", [{"label": "road", "label_id": 1}, {"label": "sky", "label_id": 3}])
    store.ingest(more, name="maps", mode="append")
    assert column(store, "SELECT x0 FROM annotations WHERE label = 'sky'") == [16, 16]


def test_a_merge_trains_on_each_samples_own_background_or_void(store, tmp_path):
    put(store, "streets", {"a": [row("road", LEFT)]}, void=255)
    put(store, "things", {"b": [row("car", LEFT)]})
    store.select().copy_to("all")
    merged = store.select(dataset="all")
    ids = dict(store.sql("SELECT label, label_id FROM labels WHERE dataset = 'all'").fetchall())
    free = min({0, 1, 2} - set(ids.values()))
    wanted = [np.where(LEFT, ids["road"], 255), np.where(LEFT, ids["car"], free)]
    assert np.array_equal([frame.label_map(by="label_id") for frame in merged.frames()], wanted)
    merged.export(tmp_path / "out", "webdataset")
    with tarfile.open(next(tmp_path.glob("out/train/*.tar"))) as shard:
        maps = [np.asarray(Image.open(shard.extractfile(own))) for own in shard if own.name.endswith(".png")]
    assert np.array_equal(maps, wanted)
