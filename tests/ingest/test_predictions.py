import json
import signal
import subprocess
import sys
from datetime import date

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store, UsageError
from tests.builders import CATEGORIES, rectangle, rows_of, seamseg_store


class Tensor:
    """Like one that needs a gradient, it gives its values only once it is detached."""

    def __init__(self, values):
        self.values = np.asarray(values)

    def detach(self):
        return self.values

    def tolist(self):
        return self.values.tolist()


@pytest.mark.parametrize(
    ("dtype", "void"), [("u1", None), ("i2", -1), ("i4", 99), ("i8", -100), ("u8", None), (">i4", -1)]
)
def test_a_class_map_comes_back_as_it_was(streets, dtype, void):
    store, _ = streets
    classes = np.random.default_rng(0).integers(0, 5, (24, 4)).repeat(8, axis=1)
    given = np.where(classes == 4, void or 255, classes).astype(dtype)
    with store.write("model", like="streets", partial=True, void=void) as writer:
        writer.add_label_map("0002", Tensor(given[None]))
    [frame] = store.select(dataset="model").frames()
    assert frame.labels == CATEGORIES
    assert np.array_equal(frame.label_map(by="label_id", fill=4), classes)
    assert store.validate(deep=True).ok


def test_a_list_of_classes_starts_at_0_unless_that_is_void(tmp_path):
    store = Store.create(tmp_path)
    for void, expected in ((255, "car"), (-1, "car"), (None, "road")):
        with store.write(str(void), void=void) as writer:
            writer.add_labels(["road", "car"])
            writer.add_sample("a", width=2, height=1)
            writer.add_label_map("a", [[1, 1]])
        assert store.select(dataset=str(void)).frames()[0].labels == [expected]


def test_a_panoptic_map_takes_its_segments(streets, caplog):
    store, _ = streets
    pixels = rectangle(0, 0, 9, 9) * 7 + rectangle(10, 0, 12, 5) * 300 - rectangle(20, 0, 22, 5)
    with store.write("model", like="streets", partial=True) as writer:
        writer.add_label_map(
            "0001", pixels, segments={300: "tram", 7: {"label": 2, "confidence": 0.5}, 8: "sky"}
        )
    found = store.select(dataset="model").to_arrow(["label", "segment_id", "area", "confidence"]).to_pylist()
    assert [tuple(row.values()) for row in found] == [("tram", 300, 10, None), ("car", 7, 81, 0.5)]
    assert "lacks some of its segments" in caplog.text
    assert store.validate(deep=True).ok


@pytest.mark.parametrize(
    ("array", "options", "words"),
    [
        (np.full((24, 32), 9), {}, "label id 9.*void="),
        (np.full((24, 32), 2**40), {}, "32 bits"),
        (np.zeros((32, 24), int), {}, r"shape \(32, 24\), not \(24, 32\)"),
        (np.zeros((24, 32)), {}, "argmax"),
        (np.ones((24, 32), int), {"segments": {2: "car"}}, "value 1, which `segments` lacks"),
        (np.ones((24, 32), int), {"segments": {1: {"label": "car", "confidence": 7}}}, "bad_confidence"),
        (np.ones((24, 32), int), {"frame": 1}, "has frames 0 to 0"),
    ],
)
def test_a_bad_map_adds_nothing_and_takes_over_no_sample(streets, array, options, words):
    store, _ = streets
    with (
        store.write("model", like="streets", partial=True) as writer,
        pytest.raises((DataError, UsageError), match=words),
    ):
        writer.add_label_map("0001", array, **options)
    assert store.info().datasets[1].samples == 0


def test_a_mask_keeps_its_predicted_box_for_export(streets, tmp_path):
    store, _ = streets
    row = {"mask": Tensor(rectangle(2, 2, 6, 6)[None]), "label": Tensor(2), "confidence": Tensor(0.75)}
    with store.write("model", like="streets", partial=True) as writer:
        writer.add_annotations([row | {"box": Tensor([1.5, 2, 7, 6])}], "0001")
    [stored] = store.select(dataset="model").to_arrow().to_pylist()
    assert (stored["label"], stored["x0"], stored["x1"]) == ("car", 2, 6)
    store.select(dataset="model").export(tmp_path / "out.json", "coco-results")
    assert json.loads((tmp_path / "out.json").read_text())[0]["bbox"] == [1.5, 2, 5.5, 4]
    with store.write("model", mode="update") as writer:
        writer.add_annotations(
            [{"label": "car", "mask": rectangle(0, 0, 1, 1), "extra": stored["extra"]}], "0001"
        )
    assert store.select(dataset="model").to_arrow()["extra"].to_pylist() == [stored["extra"], None]


def test_an_update_adds_rows_after_a_samples_own_and_never_reuses_an_id(tmp_path, small_files):
    store, _ = seamseg_store(tmp_path, 12)
    with store.write("streets", mode="append") as writer:
        writer.add_sample("bare", width=32, height=24, labelled=False)
    before = rows_of(store)
    store.select(video_id="0003", kind="mask").delete()
    with store.write("streets", mode="update") as writer:
        for video_id in ("bare", "0007", "0003", "0007", "0000"):
            writer.add_annotations(
                [{"label": "tram", "mask": rectangle(0, 0, 2, 2), "segment_id": 900}] * 3, video_id
            )
    after = rows_of(store)
    assert [row for row in after if row["label"] != "tram"] == [
        row for row in before if row["video_id"] != "0003"
    ]
    assert {row["annotation_id"] for row in after if row["label"] == "tram"}.isdisjoint(
        row["annotation_id"] for row in before
    )
    assert store.select(video_id="0007").frames()[0].labels[-6:] == ["tram"] * 6
    assert store.select(video_id="bare").frames()[0].labels == ["tram"] * 3
    assert store.history()[-1].summary == "added 0 samples and 15 annotations"
    assert store.validate(deep=True).ok
    with pytest.raises(UsageError, match="no dataset 'street'"), store.write("street", mode="update"):
        pass


def test_a_sample_takes_images_for_several_frames_and_bands(tmp_path):
    for value in range(3):
        Image.fromarray(np.full((2, 2), value, np.uint8)).save(tmp_path / f"{value}.png")
    store = Store.create(tmp_path / "store")
    with store.write("d", images=tmp_path) as writer:
        writer.add_sample("clip", width=2, height=2, images=["0.png", None, "2.png"])
        writer.add_sample(
            "tile", width=2, height=2, images=[{"b1": "0.png", "b2": "1.png"}, {"b1": "2.png", "b2": "2.png"}]
        )
        writer.add_sample(
            "dated", width=2, height=2, images={"path": "1.png", "captured_on": date(2020, 1, 2)}
        )
        with pytest.raises(DataError, match="past its frame_count"):
            writer.add_sample("long", width=2, height=2, frame_count=2, images=["0.png"] * 3)
    clip, tile, dated = store.select().frames()
    assert (clip.frame, clip.image()[0, 0], clip.image(frame=0)[0, 0]) == (2, 2, 0)
    assert (tile.captures()[..., 0, 0].tolist(), dated.dates) == ([[0, 1], [2, 2]], [date(2020, 1, 2)])


JOB = """
import os, signal, sys
import numpy as np
from arrowseg import Store

path, name, job, jobs, dies_at = sys.argv[1:3] + list(map(int, sys.argv[3:]))
store = Store.open(path)
missing = store.sql("SELECT video_id FROM samples WHERE dataset = 'streets' "
                    "EXCEPT SELECT video_id FROM samples WHERE dataset = ?", [name])
frames = store.select(dataset="streets", video_id=missing).frames()
frames = [f for f in frames if int(f.video_id) % jobs == job]
for start in range(0, len(frames), 2):
    with store.write(name, like="streets", mode="append", partial=True) as writer:
        for frame in frames[start : start + 2]:
            number = int(frame.video_id)
            writer.add_label_map(frame.video_id, frame.label_map(by="label_id")[::-1])
            writer.add_annotations([{"label": f"new_{number % 5}"}] * (number % 2), frame.video_id)
            if number == dies_at:
                os.kill(os.getpid(), signal.SIGKILL)
"""


def test_four_jobs_share_a_run_and_a_killed_one_resumes(tmp_path):
    store, _ = seamseg_store(tmp_path, 24)

    def start(*arguments):
        return subprocess.Popen([sys.executable, "-c", JOB, store.path, *map(str, arguments)])

    jobs = [start("shared", job, 4, 13) for job in range(4)]
    assert [job.wait() for job in jobs] == [0, -signal.SIGKILL, 0, 0]
    assert [job.wait() for job in (start("shared", 1, 4, -1), start("clean", 0, 1, -1))] == [0, 0]
    store.refresh()
    for table, own in (
        ("annotations", ", annotation_id"),
        ("samples", ""),
        ("splits", ""),
        ("labels", ", label_id"),
    ):
        query = f"SELECT * EXCLUDE (dataset{own}) FROM {table} WHERE dataset = ? ORDER BY ALL"
        assert store.sql(query, ["shared"]).fetchall() == store.sql(query, ["clean"]).fetchall() != []
    assert store.validate(deep=True).ok
    with (
        store.write("clean", like="streets", mode="append", partial=True) as writer,
        pytest.raises(DataError, match="already has the sample '0001'"),
    ):
        writer.add_annotations([], "0001")
