"""Exports of merged tasks, as Satlas's loader takes them: by the type that their config gives."""

import json

import numpy as np
from PIL import Image

from tests.builders import counts
from tests.formats.downloads import ingest, satlas_raw, save

RINGS = [[[0, 0], [9, 0], [9, 9], [0, 9]]]


def export(selection, tmp_path):
    report = selection.export(tmp_path / "out", "satlas", workers=1)
    [config] = (tmp_path / "out/configs").iterdir()
    [spec] = json.loads(config.read_text())["Tasks"]
    return spec, tmp_path / "out" / spec["LabelDir"] / spec["Name"], counts(report)


def merged(tmp_path, files):
    for name, content in files.items():
        save(tmp_path / "in/labels" / name, content)
    store, _ = ingest(tmp_path / "in", tmp_path)
    store.select().copy_to("both")
    return store.select(dataset="both")


def test_two_tasks_of_polygons_stay_one_of_polygons(tmp_path):
    dam, house = ["a", RINGS, "dam", {}], ["b", RINGS, "ms_building", {}]
    both = merged(tmp_path, {"polygon/1_1/gt.json": [dam], "building/1_2/gt.json": [house]})
    spec, folder, said = export(both, tmp_path)
    assert (spec["Task"]["type"], said) == ("instance", {})
    assert json.loads((folder / "1_2/gt.json").read_text()) == [house]


def test_a_polygon_among_class_maps_is_painted_and_their_background_is_not_void(tmp_path):
    half = np.uint8(np.arange(512) < 256)[None].repeat(512, 0)
    files = {"land_cover/1_1/gt.png": half, "solar_farm/1_2/gt.png": half}
    spec, folder, _ = export(
        merged(tmp_path, files | {"polygon/1_3/gt.json": [["a", RINGS, "dam", {}]]}), tmp_path
    )
    assert (spec["Task"]["type"], spec["Task"]["BackgroundInvalid"]) == ("segment", True)
    maps = [np.array(Image.open(folder / f"1_{row}/gt.png")) for row in (1, 2, 3)]
    names = spec["Task"]["categories"]
    assert [names[pixels[5, 5]] for pixels in maps] == ["water", "solar_farm", "dam"]
    assert [pixels[-1, -1] > 0 for pixels in maps] == [False, True, True]


def test_the_points_of_a_download_are_a_task_of_boxes(tmp_path):
    store, _ = ingest(satlas_raw(tmp_path / "in"), tmp_path)
    spec, _, said = export(store.select(dataset="static", label="wind_turbine"), tmp_path)
    assert (spec["Task"]["type"], spec["TrainSplit"]) == ("detect", "splits/static_train_lowres.json")
    assert "unread_rows" not in said


def test_rows_that_the_loader_does_not_take_are_counted(tmp_path):
    store, _ = ingest(satlas_raw(tmp_path / "in"), tmp_path)
    spec, folder, said = export(store.select(dataset="static"), tmp_path)
    assert (spec["Task"]["type"], said["unread_rows"]) == ("instance", 1)
    _, _, label, properties = json.loads((folder / "10_20/gt.json").read_text())[0]
    assert (label, properties) == ("solar_farm", {})
