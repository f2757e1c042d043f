import csv
import json
import shutil
import tracemalloc

import numpy as np
import pytest
import skimage.draw

from arrowseg import DataError, Store, UsageError
from tests.formats.downloads import ingest, query, samples, satlas_raw, save


def test_no_whole_frame_is_built(tmp_path):
    source = satlas_raw(tmp_path / "data")
    ingest(source, tmp_path / "so-that-all-is-imported", workers=1)
    tracemalloc.start()
    ingest(source, tmp_path, workers=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8192 * 8192 // 4


def test_the_corpus_gives_its_table(corpus, tmp_path):
    store, said = ingest(corpus / "satlas-raw", tmp_path, workers=1)
    _, *expected = csv.reader((corpus / "expected/satlas-raw.csv").read_text().splitlines())
    rows = query(
        store, "SELECT dataset, kind, label, count(*), sum(area) FROM annotations GROUP BY ALL ORDER BY ALL"
    )
    assert [["" if value is None else str(value) for value in row] for row in rows] == expected
    assert "naip_images" in said


def test_a_tile_gives_its_features_its_tasks_and_what_was_annotated(tmp_path):
    store, _ = ingest(satlas_raw(tmp_path / "data"), tmp_path)
    assert [dataset.name for dataset in store.info().datasets] == ["static", "land_cover"]
    assert samples(store)["10_20"] == (["train_lowres"] * 2, True, 2)
    [farm] = store.select(label="solar_farm").masks(crop=True)
    rows, columns = skimage.draw.polygon([100, 100, 700, 700], [100, 900, 900, 100])
    assert (farm.box, farm.array.sum()) == (
        (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1),
        len(rows),
    )
    assert np.array_equal(store.select(label="wind_turbine").frames()[0].boxes, [[-15, 3980, 25, 4020]])
    [(extra, zoom)] = query(store, "SELECT extra, zoom FROM samples WHERE dataset = 'static'")
    assert (json.loads(extra)["satlas"]["annotated"], zoom) == (["solar_farm", "wind_turbine", "dam"], 13)


def test_only_picks_categories_and_tasks(tmp_path):
    with pytest.raises(UsageError, match="no category or task for only= 'wind_mill'"):
        Store.create(tmp_path / "other").ingest(satlas_raw(tmp_path / "data"), only=["wind_mill"])
    store, said = ingest(tmp_path / "data", tmp_path, only=["wind_turbine"])
    assert (query(store, "SELECT dataset, label FROM annotations"), said) == (
        [("static", "wind_turbine")],
        {},
    )


OLD, NEW, NAIP = "S2A_20200101T000000", "S2A_20220101T000000", "m_3211625_sw_11_1_20210805"
PHOTO, WATER = np.zeros((8, 8, 3), np.uint8), np.ones((8, 8), np.uint8)


def points(*places):
    return [{"Geometry": {"Type": "point", "Point": place}} for place in places]


def download(root, sensor="sentinel2", **events):
    for scene in (OLD, NEW):
        save(root / f"{sensor}/{scene}/tci/10_20.png", PHOTO)
    save(root / "static/10_20/vector.json", {"wind_turbine": points((500, 500), (2000, 500)), "dam": []})
    save(root / "static/10_20/land_cover.png", WATER)
    for name, vectors in events.items():
        save(root / f"dynamic/10_20/{name}/vector.json", vectors)
    return root


def captures_of_frames(store, dataset):
    frames = store.select(dataset=dataset).frames(keep_empty=True)
    sql = f"SELECT video_id, frame, capture FROM assets WHERE dataset = '{dataset}'"
    captures = {(video_id, frame): capture for video_id, frame, capture in query(store, sql)}
    return {frame.video_id: (frame.frame, captures.get((frame.video_id, frame.frame))) for frame in frames}


EVENTS = {
    "old": {"metadata": {"ImageName": OLD}, "vessel": points((9, 9))},
    "empty": {"metadata": {"ImageName": OLD}, "vessel": []},
    "aerial": {"metadata": {"ImageName": NAIP}, "vessel": points((9, 9))},
    "unnamed": {"metadata": {"Start": "2019-08-04T23:59:59+00:00"}, "vessel": points((9, 9))},
}
SCENES_OF_EVENTS = {
    "10_20_old": (0, OLD),
    "10_20_empty": (0, OLD),
    "10_20_aerial": (1, None),
    "10_20_unnamed": (0, None),
}


@pytest.mark.parametrize("sensor", ["sentinel2", "sentinel2_small"])
def test_an_event_lies_on_its_own_scene_or_on_none(tmp_path, sensor):
    store, said = ingest(download(tmp_path / "data", sensor, **EVENTS), tmp_path)
    assert captures_of_frames(store, "dynamic") == SCENES_OF_EVENTS
    assert captures_of_frames(store, "static") == {"10_20": (1, NEW)}
    assert said == {"no_image": 2, "missing_split": 1}


def test_a_model_s_outputs_need_only_like(tmp_path):
    store, _ = ingest(download(tmp_path / "data", **EVENTS), tmp_path)
    outputs = tmp_path / "outputs"
    save(outputs / "10_20/vector.json", {"wind_turbine": points((500, 628), (2129, 500))})
    for tile in ("10_20", "10_21"):
        save(outputs / f"{tile}/land_cover.png", WATER)
    for name, vectors in EVENTS.items():
        save(outputs / f"10_20/{name}/vector.json", {"vessel": vectors["vessel"]})
    for truth, score, expected in [("static", "F1", 0.5), ("dynamic", "F1", 1), ("land_cover", "mIoU", 1)]:
        report = store.ingest(outputs, like=truth, mode="replace")
        assert [(str(own.code), own.count) for own in report.warnings] == (
            [("not_in_truth", 1)] if truth == "land_cover" else []
        )
        assert captures_of_frames(store, "outputs") == captures_of_frames(store, truth)
        assert store.evaluate("outputs", truth).summary[score] == expected


def test_the_distance_of_a_hit_follows_a_copy_and_gives_way_to_the_option(tmp_path):
    store, _ = ingest(download(tmp_path / "data"), tmp_path)
    store.select(dataset="static").copy_to("copy")
    save(tmp_path / "model/10_20/vector.json", {"wind_turbine": points((500, 600), (2100, 500))})
    store.ingest(tmp_path / "model", like="copy")
    assert store.evaluate("model", "copy").summary["F1"] == 1
    assert store.evaluate("model", "copy", distance=20).summary["F1"] == 0


def test_a_prediction_for_another_scene_is_refused(tmp_path):
    store, _ = ingest(download(tmp_path / "data", **EVENTS), tmp_path)
    save(tmp_path / "model/10_20/old/vector.json", {"metadata": {"ImageName": NEW}, "vessel": []})
    with pytest.raises(DataError, match=rf"vector\.json is of the scene {NEW}.* is of {OLD}"):
        store.ingest(tmp_path / "model", like="dynamic")


def test_rows_follow_their_capture_into_a_dataset_that_has_other_captures(tmp_path):
    other, _ = ingest(download(tmp_path / "data", old=EVENTS["old"]), tmp_path)
    other.select(dataset="dynamic").export(tmp_path / "tables", "parquet")
    save(tmp_path / "data/sentinel2/S2A_20190101T000000/tci/10_20.png", PHOTO)
    store, _ = ingest(tmp_path / "data", tmp_path)
    store.ingest(tmp_path / "tables", like="dynamic", name="model")
    assert captures_of_frames(store, "model") == {"10_20_old": (1, OLD)}
    (tmp_path / f"data/sentinel2/{OLD}/tci/10_20.png").unlink()
    with pytest.raises(DataError, match=f"labelled on the capture '{OLD}'"):
        ingest(tmp_path / "data", tmp_path)[0].ingest(tmp_path / "tables", like="dynamic", name="model")


def test_an_event_that_moves_to_another_frame_keeps_its_rows(tmp_path):
    """As when an earlier release had put it on the newest scene, for lack of its own."""
    store, _ = ingest(
        download(tmp_path / "data", ship=EVENTS["old"] | {"metadata": {"ImageName": NEW}}), tmp_path
    )
    store.select(label="vessel").update(status="approved")
    report = store.ingest(download(tmp_path / "data", ship=EVENTS["aerial"]), mode="sync")
    assert (report.conflicts, captures_of_frames(store, "dynamic")) == ((), {"10_20_ship": (1, None)})
    assert query(store, "SELECT status FROM annotations WHERE label = 'vessel'") == [("approved",)]


def test_the_samples_of_a_task_that_has_vanished_are_missing(tmp_path):
    raw, prepared = download(tmp_path / "data"), tmp_path / "prepared"
    for task in ("land_cover", "crop_type"):
        save(prepared / f"lowres/{task}/10_20/gt.png", WATER)
    store, _ = ingest(raw, tmp_path)
    store.ingest(prepared)
    store.select(dataset="land_cover").copy_to("mine")
    (raw / "static/10_20/land_cover.png").unlink()
    shutil.rmtree(prepared / "lowres/crop_type")
    version = store.version
    assert store.ingest(raw, mode="sync", only=["wind_turbine", "dam"], prune=True).missing == 0
    assert ([store.ingest(own, mode="sync").missing for own in (raw, prepared)], store.version) == (
        [1, 1],
        version,
    )
    for source in (raw, prepared):
        store.ingest(source, mode="sync", prune=True)
    assert query(store, "SELECT dataset FROM samples ORDER BY 1") == [
        ("lowres_land_cover",),
        ("mine",),
        ("static",),
    ]
