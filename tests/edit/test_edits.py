import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco

from arrowseg import ConflictError, DataError, Store, UsageError
from tests.builders import append, files_of, rectangle, rows_of, run, seamseg_store


def data_files(store):
    return {file.parent.name + "/" + file.name for file in Path(store.path).glob("_data/*/*")}


def test_an_update_changes_those_columns_of_those_rows_in_one_file(store):
    before, files = rows_of(store), data_files(store)
    values = {
        "status": "rejected",
        "is_crowd": True,
        "confidence": 0.5,
        "track_id": 4,
        "origin": "human",
        "author": "o'x",
    }
    chosen = store.select(annotation := f"annotation_id = {before[9]['annotation_id']}")
    assert (chosen.update(**values, dry_run=True), store.version) == (1, 1)
    assert chosen.update(**values, extra={"note": 1}) == 1
    assert rows_of(store) == [*before[:9], before[9] | values | {"extra": '{"note":1}'}, *before[10:]]
    assert sorted(name.split("/")[0] for name in data_files(store) - files) == ["annotations", "deliveries"]
    assert (chosen.update(**values), store.version) == (0, 2)
    assert store.select(annotation).update(confidence=None) == 1
    assert rows_of(store)[9]["confidence"] is None


def test_a_new_mask_brings_its_box_and_area_and_outdates_the_polygon(tmp_path):
    entry = {
        "id": 1,
        "image_id": 1,
        "category_id": 1,
        "segmentation": [[1, 1, 9, 1, 9, 9]],
        "area": 31.5,
        "note": "x",
    }
    box = {"id": 2, "image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2]}
    document = {"images": [{"id": 1, "width": 32, "height": 24}], "categories": [{"id": 1, "name": "a"}]}
    (tmp_path / "in.json").write_text(json.dumps(document | {"annotations": [entry, box]}))
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "in.json")
    assert store.select(kind="box").update(box=(1, 2, 4.5, 8)) == 1
    assert [rows_of(store)[1][name] for name in ("x1", "area")] == [4.5, 21]
    assert store.select().update(mask=rectangle(3, 4, 8, 6)) == 2
    assert [(r["kind"], r["x0"], r["y1"], r["area"]) for r in rows_of(store)] == [("mask", 3, 6, 10)] * 2
    assert json.loads(rows_of(store)[0]["extra"]) == {"coco": {"note": "x"}}
    store.select().export(tmp_path / "out.json", "coco")
    written = json.loads((tmp_path / "out.json").read_text())["annotations"][0]
    assert np.array_equal(coco.decode(written["segmentation"]), rectangle(3, 4, 8, 6))
    assert store.validate(deep=True).ok


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"status": "fine"}, "bad_status"),
        ({"status": None}, "cannot be None"),
        ({"confidence": 1.5}, "bad_confidence"),
        ({"confidence": float("nan")}, "bad_confidence"),
        ({"track_id": 2**31}, "bad_number"),
        ({"origin": "me"}, "bad_origin"),
        ({"is_crowd": "no"}, "Expected `bool`"),
        ({"extra": "[1]"}, "bad_extra"),
        ({"mask": np.ones((3, 3), bool)}, "wrong_frame_size"),
        ({"mask": b"junk"}, "bad_blob"),
        ({"box": (0, 0, 1, 1)}, "follows from its pixels"),
        ({"label": "car"}, "relabel"),
        ({"stauts": "approved"}, "Did you mean 'status'"),
        ({}, "nothing to set"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_written(streets, values, words):
    store, _ = streets
    before = files_of(Path(store.path))
    with pytest.raises((DataError, UsageError), match=words):
        store.select().update(**values)
    assert files_of(Path(store.path)) == before


def test_splits_gain_and_lose_the_samples_that_have_a_selected_row(store):
    def members(split):
        return [row["video_id"] for row in rows_of(store, "splits") if row["split"] == split]

    cars, files = (
        sorted({row["video_id"] for row in rows_of(store) if row["label"] == "car"}),
        data_files(store),
    )
    train = members("train")
    assert store.select(label="car").add_to_split("it's new") == len(cars)
    assert store.select().add_to_split("it's new", dry_run=True) == 12 - len(cars)
    assert store.select(split="it's new").remove_from_split("train") == len({*cars} & {*train})
    assert (members("it's new"), members("train")) == (cars, [key for key in train if key not in cars])
    assert {name.split("/")[0] for name in data_files(store) - files} == {"splits", "deliveries"}
    assert store.validate(deep=True).ok
    with pytest.raises(UsageError, match="Did you mean 'train'"):
        store.select().remove_from_split("trian")


def test_a_copy_has_one_table_of_labels_whole_stuff_and_distinct_ids(store, tmp_path):
    with store.write("more", images=tmp_path) as writer:
        writer.add_labels(
            [{"label": name, "is_thing": name != "lane"} for name in ("sedan", "bird", "lane", "tram")]
        )
        for video_id in ("0001", "own"):
            writer.add_sample(video_id, width=32, height=24, splits="val", image="streets/img/0002.png")
            labels = ["lane", "sedan", "bird", "lane", "sedan"]
            writer.add_annotations(
                [{"label": x, "mask": rectangle(n, 0, n + 2, 3)} for n, x in enumerate(labels)], video_id
            )
    count = store.select().copy_to("all", classes={"sedan": "car", "bird": None, "lane": "road"})
    table = store.sql("SELECT label, label_id, is_thing FROM labels WHERE dataset = 'all'").fetchall()
    assert table == [
        ("road", 0, False),
        ("sky", 1, False),
        ("car", 2, True),
        ("person", 3, True),
        ("tram", 4, True),
    ]
    frames = {frame.video_id: frame for frame in store.select(dataset="all").frames()}
    assert {"streets_0001", "more_0001", "own", "0002"} <= frames.keys()
    assert frames["own"].labels == ["road", "car", "car"]
    assert np.array_equal(frames["own"].masks()[0], rectangle(0, 0, 2, 3) | rectangle(3, 0, 5, 3))
    assert np.array_equal(frames["own"].image(), frames["0002"].image())
    for old in store.select(dataset="streets").frames():
        new = frames.get(old.video_id, frames["streets_0001"])
        assert np.array_equal(new.label_map(by="label_id"), old.label_map(by="label_id"))
        assert max(new.labels.count("road"), new.labels.count("sky")) <= 1
    assert count == store.select(dataset="all").count()
    assert store.validate(deep=True).ok
    store.select(dataset="more", label="sedan").copy_to("sedans")
    assert store.sql("SELECT label FROM labels WHERE dataset = 'sedans'").fetchall() == [("sedan",)]


def test_a_diff_compares_content_and_reads_only_changed_files(store):
    rows = rows_of(store)
    store.select(f"annotation_id = {rows[0]['annotation_id']}").update(
        status="approved", mask=rectangle(0, 0, 1, 1)
    )
    store.select(f"annotation_id = {rows[1]['annotation_id']}").delete()
    append(store, "new", "streets")
    found = {row["annotation_id"]: row for row in store.diff(1).to_pylist()}
    assert [row["change"] for row in found.values()].count("added") == len(found) - 2 == 1
    assert {"status", "mask", "area"} <= set(found[rows[0]["annotation_id"]]["columns"])
    keys = {name: rows[1][name] for name in ("dataset", "video_id", "annotation_id", "label")}
    assert found[rows[1]["annotation_id"]] == keys | {"change": "removed", "columns": []}
    assert store.diff(3, 2)["change"].to_pylist() == ["added"]
    store.compact(codec="edge_delta")
    assert len(store.diff(4, 5)) == 0
    untouched = store._snapshot.manifest.files("annotations")
    append(store, "newer", "streets")
    for file in untouched:
        Path(store.path, file.path).write_bytes(bytes(file.bytes))
    assert store.diff(5, 6)["video_id"].to_pylist() == ["newer"]
    with pytest.raises(OSError, match="cannot be read"):
        store.diff(4, 5)


def test_a_mask_with_the_same_area_and_box_is_compared_by_its_pixels(store):
    rings = [rectangle(0, 0, 9, 9) ^ rectangle(2, 2 + shift, 3, 3 + shift) for shift in (0, 1)]
    with store.write("again") as writer:
        writer.add_sample("a", width=32, height=24)
        writer.add_annotations([{"label": "x", "mask": rings[0]}], "a")
    assert store.select(dataset="again").update(mask=rings[1]) == 1
    assert store.diff(2, 3).select(["change", "columns"]).to_pylist() == [
        {"change": "changed", "columns": ["mask"]}
    ]


def add_a_row(store):
    with store.write("streets", mode="update") as writer:
        writer.add_annotations([{"label": "car"}], "0001")


EDITS = {
    "update": lambda store: store.select(dataset="streets").update(status="approved"),
    "split": lambda store: store.select(dataset="streets").add_to_split("new"),
    "rows": add_a_row,
    "copy": lambda store: store.select(dataset="streets").copy_to("copy"),
    "table": lambda store: store.save_table("t", {"x": [1]}),
}


@pytest.mark.parametrize("first", EDITS)
@pytest.mark.parametrize("second", EDITS)
def test_two_edits_conflict_if_they_change_one_dataset_or_one_table(tmp_path, first, second):
    store, _ = seamseg_store(tmp_path, 2)
    other = Store.open(store.path)
    EDITS[first](store)
    if first == second or {first, second}.isdisjoint({"copy", "table"}):
        with pytest.raises(ConflictError):
            EDITS[second](other)
    else:
        EDITS[second](other)
        assert other.version == 3
    assert Store.open(store.path).validate(deep=True).ok


def test_the_commands_count_first_and_then_change(store):
    cars = store.select(label="car").count()
    edit = ("edit", store.path, "--label", "car", "--set", "status=rejected", "--set", "is_crowd=True")
    assert run(*edit, "--dry-run").stdout == f"Would change {cars} annotations.\n"
    assert f"set status, is_crowd of {cars} annotations" in run(*edit).stdout
    assert run(*edit).stdout == "There was nothing to change.\n"
    assert f"0 added, 0 removed, {cars} changed" in run("diff", store.path, 1).stdout
    assert {tuple(row["columns"]) for row in json.loads(run("diff", store.path, 1, 2, "--json").stdout)} == {
        ("status", "is_crowd")
    }
    assert "added 3 samples" in run("edit", store.path, "--sample", 0.25, "--add-to-split", "x").stdout
    assert (
        "deleted 2 annotations"
        in run("edit", store.path, "--order-by", "area", "--limit", 2, "--delete").stdout
    )
    assert run("copy", store.path, "b", "--rename", "car=auto", "--drop", "sky").exit_code == 0
    assert run("edit", store.path, "--dataset", "b", "--relabel", "auto=a=b").exit_code == 0
    store.refresh()
    assert set(store.info().datasets[1].by_label) == {"road", "a=b", "person"}
    assert run("edit", store.path, "--delete", "--relabel", "x").exit_code == 2
    assert run("edit", store.path, "--set", "confidence=high").exit_code == 1
