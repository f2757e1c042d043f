"""What the page is told, held to SQL and to NumPy."""

import base64
import io
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from arrowseg import MissingExtraError, Store
from tests.builders import rows_of, seamseg_store
from tests.viewer.conftest import DOT, HOSTILE, PHOTO, RING, Client

A = {"dataset": "truth", "sample": "a"}


@pytest.fixture
def many(tmp_path, small_files):
    return seamseg_store(tmp_path / "many", 14, photos=True)[0]


def every_item(ask, **body):
    total = ask("items", **body)["total"]
    return [
        item for start in range(0, total, 7) for item in ask("items", start=start, count=7, **body)["items"]
    ]


def pixels_of(content):
    return np.asarray(Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("order", ["", "area DESC", "label, hash(video_id)"])
def test_tiles_come_in_the_order_of_the_sql(many, order):
    ask, query = Client(many.select()), {"where": "area > 20", "order": order}
    rows = many.sql(
        "SELECT annotation_id::TEXT, video_id, label, area FROM (SELECT *, row_number() OVER () AS place "
        f"FROM annotations) WHERE area > 20 ORDER BY {order or 'place'}, place"
    ).fetchall()
    crops = every_item(ask, query=query, crops=True)
    assert [(item["row"], item["sample"], item["label"], item["area"]) for item in crops] == rows
    ids = [video_id for _, video_id, _, _ in rows]
    samples = [(item["sample"], item["annotations"]) for item in every_item(ask, query=query)]
    assert samples == [(video_id, ids.count(video_id)) for video_id in dict.fromkeys(ids)]


def test_a_facet_is_counted_with_every_filter_but_its_own(many):
    found = Client(many.select())("counts", query={"label": ["car"], "split": ["val"], "where": "area > 20"})
    joined = "FROM annotations JOIN splits USING (dataset, video_id) WHERE area > 20"
    labels = many.sql(f"SELECT label, count(*) {joined} AND split = 'val' GROUP BY 1").fetchall()
    splits = many.sql(
        f"SELECT split, count(DISTINCT video_id) {joined} AND label = 'car' GROUP BY 1"
    ).fetchall()
    assert len(labels) > 1
    assert len(splits) > 1
    assert dict(found["facets"]["label"]) == dict(labels)
    assert dict(found["facets"]["split"]) == dict(splits)
    assert (found["annotations"], found["samples"]) == (dict(labels)["car"], dict(splits)["val"])


def test_a_sample_with_no_rows_is_listed_until_rows_are_filtered(store):
    ask = Client(store.select(dataset="truth"))
    assert [item["sample"] for item in every_item(ask, query={"order": "area"})] == ["a", HOSTILE, "empty"]
    fewest = "count(*) OVER (PARTITION BY dataset, video_id)"
    assert [item["sample"] for item in every_item(ask, query={"order": fewest})] == ["empty", HOSTILE, "a"]
    with store.write("truth", mode="append") as writer:
        writer.add_sample("B", width=1, height=1)
    ask("about")
    assert [item["sample"] for item in every_item(ask, query={"order": "video_id"})] == [
        HOSTILE,
        "B",
        "a",
        "empty",
    ]
    assert [item["sample"] for item in every_item(ask, query={"label": [HOSTILE]})] == [HOSTILE]


def test_an_empty_store_has_an_empty_screen(tmp_path):
    ask = Client(Store.create(tmp_path / "store").select())
    assert ask("items") == {"total": 0, "items": []}
    assert ask("counts")["samples"] == 0
    assert ask("about")["colors"] == []


def test_a_sample_brings_exact_runs_ids_and_pixels(store):
    ask = Client(store.select())
    [layer] = ask("sample", query={"label": ["ring"]}, item=A)["layers"]
    for row, mask, stored in zip(layer["rows"], (DOT, RING), rows_of(store), strict=False):
        painted = np.zeros_like(mask)
        for y, x0, x1 in np.frombuffer(base64.b64decode(row["runs"]), "<i4").reshape(-1, 3):
            painted[y, x0:x1] = True
        assert np.array_equal(painted, mask)
        assert row["id"] == str(stored["annotation_id"]) == str(row["columns"]["annotation_id"])
    assert [row["matches"] for row in layer["rows"]] == [False, True]
    photo = ask("photo", query={}, item=A, band="rgb", window=[3, 2, 30, 20], step=2)
    assert np.array_equal(pixels_of(photo), PHOTO[2:20:2, 3:30:2])


def test_a_window_of_a_large_photo_is_read_alone(store, monkeypatch):
    monkeypatch.setattr("arrowseg.paint.overlay._LARGE_PIXELS", 1)
    monkeypatch.setattr("arrowseg.read.frame_images.SampleImages._whole", None)
    photo = Client(store.select())("photo", query={}, item=A, band="rgb", window=[3, 2, 99, 20], step=2)
    assert np.array_equal(pixels_of(photo), PHOTO[2:20:2, 3::2])


def test_a_thumbnail_shows_masks_with_no_photo_and_a_speck_is_never_lost(tmp_path):
    store = Store.create(tmp_path / "store")
    half, speck = np.zeros((2, 1000, 1000), bool)
    half[:, :500] = speck[701, 901] = True
    with store.write("d") as writer:
        writer.add_labels([{"label": "red", "color": "#ff0000"}, {"label": "green", "color": "#00ff00"}])
        writer.add_sample("s", width=1000, height=1000)
        writer.add_annotations([{"label": "red", "mask": half}, {"label": "green", "mask": speck}], "s")
    item = {"dataset": "d", "sample": "s"}
    pixels = pixels_of(Client(store.select())("thumbnail", query={}, item=item, width=100, height=200))
    assert pixels.shape == (100, 100, 3)
    assert (pixels[:, :45, 0] > 180).all()
    assert (pixels[:60, 55:] < 80).all()
    assert pixels[69:72, 89:92, 1].max() > 180


def test_every_kind_of_row_has_a_crop(store):
    ask = Client(store.select())
    items = every_item(ask, crops=True)
    assert len(items) == store.select().count()
    for item in items:
        assert max(pixels_of(ask("thumbnail", query={}, item=item, width=64, height=64)).shape) == 64


def test_a_photo_that_has_moved_is_named_and_the_masks_still_show(store, tmp_path):
    (tmp_path / "a.png").unlink()
    ask = Client(store.select())
    assert "a.png cannot be read" in ask.refusal("photo", query={}, item=A, band="rgb", window=[0, 0, 32, 24])
    assert pixels_of(ask("thumbnail", query={}, item=A, width=32, height=24)).std() > 10


@pytest.mark.parametrize(
    "given",
    [
        lambda store: store.select(),
        lambda store: store.select("area > ? -- why", params=[9], dataset="streets").order_by("area"),
        lambda store: store.select(split="train").sample(5, seed=3).order_by("area DESC").limit(12),
        lambda store: store.select(
            "video_id IN (FROM t)", tables={"t": store.sql("SELECT video_id FROM splits")}
        ),
    ],
)
def test_the_python_and_the_selection_give_the_rows_on_screen(many, given):
    ask = Client(viewed := given(many))
    query = {"label": ["car", "road"], "status": ["unreviewed"], "where": "label <> 'a''b'"}
    crops = every_item(ask, query=query, crops=True)
    assert crops
    for picked, wanted in [
        ([], crops),
        (crops[:1], crops[:1]),
        ([crops[0] | {"row": None}], [crop for crop in crops if crop["sample"] == crops[0]["sample"]]),
    ]:
        exec(ask("python", query=query, picked=picked), names := {"viewed": viewed})
        for selection in (names["selection"], ask.session.selection):
            assert selection.to_arrow()["annotation_id"].to_pylist() == [int(crop["row"]) for crop in wanted]


def test_picks_of_two_datasets_stay_apart_and_stay_text(store):
    ask = Client(store.select())
    picked = [{"dataset": "truth", "sample": HOSTILE}, {"dataset": "model", "sample": "a"}]
    exec(ask("python", picked=picked), names := {})
    assert names["selection"].to_arrow()["label"].to_pylist() == [HOSTILE, "ring", "dot"]
    exec(ask("python", picked=[*picked, A | {"sample": "empty"}]), names)
    assert len(names["selection"].frames()) == 3


def test_a_comparison_leads_from_counts_to_rows_and_back(store):
    result = store.evaluate("model", "truth", "ap")
    ask = Client(result)
    assert ask("about")["scores"]["summary"] == result.summary
    expected = {
        "tp": [("model", "ring")],
        "fp": [("model", "dot")],
        "fn": [("truth", "dot"), ("truth", HOSTILE)],
    }
    for rows, wanted in expected.items():
        found = every_item(ask, query={"rows": rows}, crops=True)
        assert [(item["dataset"], item["label"]) for item in found] == wanted
        exec(ask("python", query={"rows": rows}), names := {})
        assert names["selection"].count() == len(wanted)
    layers = ask("sample", query={"rows": "fp"}, item={"dataset": "model", "sample": "a"})["layers"]
    assert [[row["match"]["outcome"] for row in layer["rows"]] for layer in layers] == [
        ["fn", "tp"],
        ["tp", "fp"],
    ]
    assert [item["sample"] for item in every_item(ask)] == ["a", HOSTILE, "empty"]


def test_a_picked_row_is_the_selection_even_if_the_screen_leaves_it_out(store):
    ask = Client(store.evaluate("model", "truth", "ap"))
    [false] = every_item(ask, query={"rows": "fp"}, crops=True)
    exec(ask("python", query={"label": ["ring"]}, picked=[false]), names := {})
    for selection in (names["selection"], ask.session.selection):
        assert selection.to_arrow()["annotation_id"].to_pylist() == [int(false["row"])]


def test_a_store_with_a_pattern_in_its_path_is_filtered(store, tmp_path):
    moved = shutil.copytree(store.path, tmp_path / "runs[1]*'" / "store", symlinks=True)
    assert Client(Store.open(moved).select())("counts", query={"where": "area > 100"})["annotations"] == 3


def test_a_wrong_request_is_answered_with_its_cause(store):
    ask = Client(store.select())
    assert "no sample 'b'" in ask.refusal("sample", query={}, item=A | {"sample": "b"})
    assert "aera" in ask.refusal("items", query={"where": "aera > 1"})
    assert "$.count" in ask.refusal("items", count=10**6)


def test_a_store_in_a_bucket_is_filtered_by_locked_sql(bucket, tmp_path):
    seamseg_store(tmp_path)
    store = Store.create(f"{bucket}/store")
    store.ingest(tmp_path / "streets")
    found = Client(store.select())("counts", query={"where": "area > 30"})
    assert found["annotations"] == store.select("area > 30").count() > 0


def test_the_widget_answers_messages_and_remembers_the_screen(store):
    viewer, sent = store.view(), []
    viewer.send = lambda content, buffers: sent.append(content)
    viewer._handle_custom_msg({"id": "1", "name": "screen", "body": '{"query": {"label": ["ball"]}}'}, [])
    assert sent == [{"id": "1", "status": 200, "type": "application/json"}]
    assert pickle.loads(pickle.dumps(viewer.selection)).count() == 2


def test_a_notebook_without_the_extra_is_told_what_to_install(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "anywidget", None)
    monkeypatch.delitem(sys.modules, "arrowseg.viewer.widget", raising=False)
    with pytest.raises(MissingExtraError, match="pip install anywidget"):
        store.view()


def test_the_library_and_the_command_line_load_no_viewer():
    code = "import sys, arrowseg.cli; from arrowseg import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "arrowseg.store" in loaded
    assert not [
        name for name in loaded if name.startswith(("arrowseg.viewer", "starlette", "uvicorn", "anywidget"))
    ]
