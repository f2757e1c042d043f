"""Reading YOLO, SA-1B and our own Parquet export."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from arrowseg import DataError, Store
from tests.builders import TABLES, rectangle, rows_of, run
from tests.formats.downloads import SIZE, blocks, ingest, query, sa1b, samples, save, yolo


def test_yolo_gives_boxes_polygons_and_negatives(tmp_path):
    store, said = ingest(yolo(tmp_path / "data"), tmp_path)
    assert (samples(store), said) == (
        {"a": (["train"], True, 1), "b": (["valid"], True, 1), "c": (["valid"], True, 1)},
        {"no_label_file": 1},
    )
    rows = query(store, "SELECT kind, label, x0, y0, x1, y1 FROM annotations")
    assert rows == [("box", "cat", 6, 3, 10, 9), ("mask", "no", 0, 0, 8, 6)]
    assert np.array_equal(next(store.select().masks()).array, rectangle(0, 0, 8, 6, *SIZE))


def test_yolos_size_is_that_of_the_upright_photo(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(yolo(tmp_path / "data") / "train/images/a.jpg", exif=exif)
    assert query(ingest(tmp_path / "data", tmp_path)[0], "SELECT width, height FROM samples")[0] == (20, 40)


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("data.yaml", "kpt_shape: [17, 3]\nnames: {0: person}", "pose"),
        ("data.yaml", "nc: 3\nnames: [cat, dog]", "lists only 2"),
        ("data.yaml", "names: [cat", "not valid YAML"),
        ("train/labels/a.txt", "2 0.5 0.5 0.1 0.1", "class 2"),
        ("train/labels/a.txt", "0 8 6 4 4", "no shares"),
        ("train/labels/a.txt", "0 0,5 0,5 0,1 0,1", "not numbers"),
    ],
)
def test_a_wrong_yolo_file_is_refused_by_its_cause(tmp_path, file, text, words):
    save(yolo(tmp_path / "data") / file, text)
    with pytest.raises(DataError, match=f"{file}: .*{words}"):
        ingest(tmp_path / "data", tmp_path)


def test_yolo_with_no_photos_says_how_to_give_sizes(tmp_path):
    for split in ("train", "valid"):
        shutil.rmtree(yolo(tmp_path / split) / "train/images")
    shutil.rmtree(tmp_path / "train/valid/images")
    with pytest.raises(DataError, match="images="):
        ingest(tmp_path / "train", tmp_path)
    assert ingest(tmp_path / "valid", tmp_path)[1]["no_image"] == 1


def test_our_yolo_export_comes_back(streets, tmp_path):
    chosen = streets[0].select("area > 0", label=["car", "person"])
    chosen.export(tmp_path / "out", "yolo")
    found = ingest(tmp_path / "out", tmp_path)[0].select().masks()
    assert sorted((m.video_id, m.label, m.array.tobytes()) for m in found) == sorted(
        (m.video_id, m.label, m.array.tobytes()) for m in chosen.masks()
    )


@pytest.mark.parametrize("part", ["", "sa_1.json"])
def test_sa1b_gives_objects_that_a_model_made(tmp_path, part):
    store, said = ingest(sa1b(tmp_path / "data") / part, tmp_path)
    assert (samples(store)["sa_1"], said) == (([], True, 1), {})
    label, origin, confidence, extra = query(
        store, "SELECT label, origin, confidence, extra FROM annotations"
    )[0]
    assert (label, origin, confidence) == ("object", "model", 1)
    assert {"predicted_iou": 1.01, "stability_score": 0.96}.items() <= json.loads(extra)["coco"].items()
    assert np.array_equal(next(store.select().masks()).array, blocks(0, 1))


@pytest.mark.parametrize("images", ["link", "copy"])
def test_our_parquet_export_comes_back_whole(demo, tmp_path, images):
    store = Store.open(demo / "store")
    store.select().export(tmp_path / "out", "parquet", images=images, unlabelled=True)
    back, said = ingest(tmp_path / "out", tmp_path)
    assert said == {}
    for table in (*TABLES, "datasets"):
        ours, theirs = ([{**row, "data": None} for row in rows_of(one, table)] for one in (store, back))
        assert sorted(ours, key=lambda row: row["dataset"]) == sorted(theirs, key=lambda row: row["dataset"])


def test_predictions_that_are_named_after_photos_pair_with_a_coco_truth(tmp_path):
    images = [
        {"id": n, "file_name": f"val/{name}.jpg", "width": 16, "height": 12} for n, name in enumerate("abc")
    ]
    save(tmp_path / "truth.json", {"images": images, "annotations": [], "categories": []})
    store, _ = ingest(tmp_path / "truth.json", tmp_path)
    save(tmp_path / "maps/b.png", blocks(0, 1))
    save(tmp_path / "names.yaml", "names:\n  0: nothing\n  1: no\n")
    store.ingest(yolo(tmp_path / "yolo"), like="truth")
    assert (
        run(
            "ingest", store.path, tmp_path / "maps", "--like", "truth", "--classes", tmp_path / "names.yaml"
        ).exit_code
        == 0
    )
    store.refresh()
    rows = query(store, "SELECT dataset, video_id, label FROM annotations")
    assert rows == [("yolo", "0", "cat"), ("yolo", "0", "no"), ("maps", "1", "nothing"), ("maps", "1", "no")]


def test_a_download_of_several_datasets_has_each_named(tmp_path):
    yolo(tmp_path / "in/one")
    sa1b(tmp_path / "in/two")
    with pytest.raises(
        DataError, match=r"one looks like yolo\.\n.*two looks like sa1b\. Did you mean one of"
    ):
        ingest(tmp_path / "in", tmp_path)
