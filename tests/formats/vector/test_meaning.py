"""What the features' labels mean, and how the dataset trains, scores, exports and syncs."""

import numpy as np
import pytest
import rasterio
import shapely

from arrowseg import DataError, Store
from tests.formats.vector.maps import (
    boxes,
    counts,
    grid,
    labelled,
    load,
    on_map,
    rows,
    save,
    store_of,
    stored,
    write_tiff,
)

CORNERS = (0, 0, 8, 8), (10, 0, 20, 8), (22, 0, 30, 4)


def ingest(store, folder, values, corners=CORNERS, **options):
    file = save(boxes(*corners[: len(values)], crop=values), folder / "fields.parquet")
    return store.ingest(file, **{"like": "tiles", "label_column": "crop"} | options)


def labels(store, dataset="fields"):
    return dict(rows(store, "label, label_id", dataset, "labels"))


def class_map(store, dataset="fields", **options):
    return store.select(dataset=dataset).frames()[0].label_map(by="label_id", **options)


def painted(*values, fill=0):
    pixels = np.full((32, 32), fill, np.uint8)
    for (x0, y0, x1, y1), value in zip(CORNERS, values, strict=False):
        pixels[y0:y1, x0:x1] = value
    return pixels


def maps_store(folder, pixels, classes, **profile):
    write_tiff(folder / "tiles" / "0_0.tif", grid()["0_0"], pixels, **profile)
    store = Store.create(folder / "store")
    store.ingest(folder / "tiles", classes=classes)
    return store


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path, grid(1, 1))


@pytest.mark.parametrize(
    ("values", "options", "expected", "fill"),
    [
        (["wheat ", "maize", "wheat"], {}, [("wheat", 2), ("maize", 1), ("wheat", 2)], 0),
        ([7, 3], {}, [("class_7", 7), ("class_3", 3)], 0),
        ([1.0, 0.0, -1.0], {}, [("class_1", 1), ("class_0", 0), ("-1", 2)], 255),
        ([True, False], {}, [("true", 2), ("false", 1)], 0),
        ([2, 5], {"classes": {2: "rye", 5: "oats"}}, [("rye", 2), ("oats", 5)], 0),
        (["a", "b"], {"label_column": None}, [("fields", 1), ("fields", 1)], 0),
    ],
)
def test_a_columns_values_become_labels(tmp_path, store, values, options, expected, fill):
    ingest(store, tmp_path, values, **options)
    assert [(name, labels(store)[name]) for (name,) in rows(store, "label")] == expected
    assert np.array_equal(class_map(store), painted(*(id_ for _, id_ in expected), fill=fill))


def test_the_report_says_how_labels_were_chosen(tmp_path, store):
    [note] = ingest(store, tmp_path, ["a"], label_column=None).notes
    assert note.startswith("Every feature has the label 'fields'. To change that, give one of 'crop' as")
    [note] = ingest(store, tmp_path, [7, 3], name="other").notes
    assert note.startswith("Read 3 as 'class_3', 7 as 'class_7'.")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2.5], "2.5, which is an amount"),
        ([None, " "], "is empty"),
        ([[1], [2]], "neither names nor numbers"),
    ],
)
def test_a_column_that_holds_no_classes_is_an_error(tmp_path, store, values, message):
    with pytest.raises(DataError, match=f"fields.parquet: its column 'crop' .*{message}"):
        ingest(store, tmp_path, values)


def test_overlapping_features_keep_all_their_pixels(tmp_path, store):
    ingest(store, tmp_path, ["pond", "field"], [(2, 2, 4, 4), (0, 0, 8, 8)])
    assert [int(pixels.sum()) for pixels in stored(store).values()] == [4, 64]
    assert class_map(store)[2, 2] == labels(store)["pond"]
    assert class_map(store, order="stored")[2, 2] == labels(store)["field"]


def test_a_feature_with_no_label_is_void_and_the_rest_is_background(tmp_path, store):
    assert counts(ingest(store, tmp_path, ["wheat", None])) == {"unnamed_class": 1}
    with store.write("model", like="fields") as writer:
        writer.add_label_map("0_0", painted(*[labels(store)["wheat"]] * 3))
    assert store.evaluate("model", "fields").summary["mIoU"] == pytest.approx(64 / (64 + 32))


@pytest.mark.parametrize("values", [["wheat", "maize"], [1, 2]])
def test_features_are_scored_against_label_maps_and_the_other_way_round(tmp_path, values):
    store = maps_store(tmp_path, painted(1, 2, 2), {1: "wheat", 2: "maize"})
    ingest(store, tmp_path, values)
    assert labels(store) == {"wheat": 1, "maize": 2}
    for sides in (("fields", "tiles"), ("tiles", "fields")):
        assert store.evaluate(*sides).summary["mIoU"] == pytest.approx((1 + 80 / 112) / 2)
    assert store.evaluate("fields", "fields").summary["AP"] == pytest.approx(1)


def test_features_have_background_also_on_tiles_that_have_void(tmp_path):
    store = maps_store(tmp_path, painted(1, 1, 255), {0: "background", 1: "wheat"}, nodata=255)
    ingest(store, tmp_path, ["wheat"])
    assert np.array_equal(class_map(store), painted(1))
    per_class = {own["label"]: own["IoU"] for own in store.evaluate("tiles", "fields").labels.to_pylist()}
    assert per_class["wheat"] == pytest.approx(64 / 144)
    store.select(dataset="fields").export(tmp_path / "out", "geotiff")
    with rasterio.open(tmp_path / "out" / "0_0.tif") as raster:
        assert np.array_equal(raster.read(1, masked=True).filled(9), painted(1))


def test_the_number_that_makes_no_row_in_the_maps_is_no_class(tmp_path):
    store = maps_store(tmp_path, painted(1), {1: "wheat"})
    ingest(store, tmp_path, [1, 0])
    assert np.array_equal(class_map(store), painted(1))
    assert store.evaluate("fields", "tiles").summary["mIoU"] == 1


def test_the_classes_that_the_tiles_were_searched_for_do_not_limit_the_features(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("tiles") as writer:
        for name, tile in grid(3, 1).items():
            writer.add_sample(name, **tile._asdict(), extra={"satlas": {"annotated": ["road"]}})
    ingest(store, tmp_path, ["wheat", "wheat"], [(0, 0, 8, 8), (70, 0, 80, 8)])
    assert len(store.select(dataset="fields", label="wheat").frames(keep_empty=True)) == 3


def test_a_sync_takes_in_the_edits_of_a_layer_and_reads_only_their_samples(tmp_path, monkeypatch):
    from arrowseg.formats.vector import samples

    store, file = store_of(tmp_path, grid(5, 1)), tmp_path / "fields.gpkg"
    frame = boxes((1, 1, 9, 9), (33, 1, 39, 9), (42, 1, 50, 9), (66, 1, 75, 9), (99, 1, 108, 9))
    frame["crop"], frame["fid"] = ["wheat"] * 5, range(1, 6)

    def sync():
        return store.ingest(save(frame, file), like="tiles", label_column="crop", mode="sync")

    version = sync().version
    before = dict(rows(store, "segment_id, annotation_id"))
    assert sync().version == version
    store.select(annotation_id=[before[3]]).update(status="approved")
    frame.loc[1, ["geometry", "crop"]] = on_map(shapely.box(33, 1, 40, 12)), "barley"
    frame = frame.drop(4)
    read, call = [], samples.ShareReader.__call__
    monkeypatch.setattr(
        samples.ShareReader,
        "__call__",
        lambda self, item, c: read.append(item.video_id) or call(self, item, c),
    )
    report = sync()
    assert (sorted(read), report.changed, report.conflicts) == (["1_0", "3_0"], 2, ())
    assert sorted(rows(store, "segment_id, annotation_id, label, area, status")) == [
        (1, before[1], "wheat", 64, "unreviewed"),
        (2, before[2], "barley", 77, "unreviewed"),
        (3, before[3], "wheat", 64, "approved"),
        (4, before[4], "wheat", 72, "unreviewed"),
    ]
    assert labels(store) == {"wheat": 1, "barley": 2}
    assert labelled(store) == {"0_0", "1_0", "2_0"}


def test_workers_give_the_same_rows(tmp_path, store):
    import pickle
    from concurrent.futures import ThreadPoolExecutor

    class Pickling(ThreadPoolExecutor):
        def submit(self, *call):
            return super().submit(*pickle.loads(pickle.dumps(call)))

    with Pickling(1) as executor:
        ingest(store, tmp_path, ["a", "b"], executor=executor, codec="edge_delta")
    assert np.array_equal(class_map(store), painted(1, 2))


@pytest.mark.parametrize("format_", ["geotiff", "png"])
@pytest.mark.parametrize("void", [None, "ignore"])
def test_chips_keep_their_background_beside_a_void_feature(tmp_path, store, format_, void):
    ingest(store, tmp_path, ["wheat", void])
    store.select(dataset="fields").export(tmp_path / "chips", format_, chips=16, overlap=4)
    assert not store.ingest(tmp_path / "chips", mode="sync").warnings
    assert {name for (name,) in rows(store, "label", "chips")} == {"wheat", void or "unlabelled"}
    version = store.version
    store.ingest(tmp_path / "chips", mode="sync")
    assert store.version == version

    guess = painted(1, 1, 1)
    with store.write("model", like="chips", classes={"wheat": 1}) as writer:
        for chip in store.select(dataset="fields").frames(chips=16, overlap=4):
            part = guess[chip.y0 : chip.y0 + 16, chip.x0 : chip.x0 + 16]
            writer.add_label_map(f"0_0_{chip.x0}_{chip.y0}", part)
    # The false 8 x 4 box shows in one chip whole, and in another by six columns.
    assert store.evaluate("model", "chips").summary["mIoU"] == pytest.approx(64 / (64 + 32 + 24))
    if format_ == "geotiff":
        store.select(dataset="chips").export(tmp_path / "regions.parquet", "geoparquet", dissolve=True)
        assert load(tmp_path / "regions.parquet")[["label", "area"]].to_numpy().tolist() == [["wheat", 64]]
        store.select(dataset="model").export(tmp_path / "0_0.tif", "geotiff")
        with rasterio.open(tmp_path / "0_0.tif") as raster:
            assert np.array_equal(raster.read(1, masked=True).filled(9), guess * labels(store)["wheat"])
        store.ingest(tmp_path / "0_0.tif", name="whole", like="fields")
        assert store.evaluate("whole", "fields", "iou").summary["mIoU"] == pytest.approx(64 / (64 + 32))


def test_a_mosaic_with_a_gap_is_scored_against_the_features_on_its_scene(tmp_path, store):
    ingest(store, tmp_path, ["wheat", "wheat"])
    store.select(dataset="fields").export(tmp_path / "chips", "geotiff", chips=16)
    store.ingest(tmp_path / "chips")
    store.select("video_id != '0_0_0_16'", dataset="chips").export(tmp_path / "0_0.tif", "geotiff")
    for _ in range(2):
        (tmp_path / "0_0.tif").touch()
        store.ingest(tmp_path / "0_0.tif", name="whole", like="fields", mode="sync")
    assert rows(store, "label, area", "whole") == [("wheat", 64 + 80), ("no_data", 16 * 16)]
    result = store.evaluate("whole", "fields", "iou")
    assert (result.summary["mIoU"], counts(result)) == (1, {})
