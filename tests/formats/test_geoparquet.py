import json
import sys

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely

from arrowseg.diagnostics.errors import DataError, MissingExtraError
from tests.builders import counts
from tests.formats.satlas.folders import IDS, build, ingest

HALF_WORLD = np.pi * 6378137


@pytest.fixture
def load(tmp_path):
    return lambda files, **options: ingest(build(tmp_path / "root", files), tmp_path / "store", **options)[0]


def export(selection, out):
    report = selection.export(out, format="geoparquet", workers=1)
    return geopandas.read_parquet(out), report


def in_pixels(features, *, height, width):
    """The geometries of zoom 13 tiles in their tiles' pixels, by way of PROJ."""
    side = 2 * HALF_WORLD / 2**13
    for name, shape in zip(features.video_id, features.to_crs(3857).geometry, strict=True):
        tile = np.array(name.split("_"), float)
        yield shapely.transform(
            shape, lambda xy, tile=tile: ((xy * (1, -1) + HALF_WORLD) / side - tile) * (width, height)
        )


def assert_outlines_are_the_masks(selection, features, height, width):
    y, x = np.indices((height, width)) + 0.5
    assert features.is_valid.all()
    shapes = dict(zip(features.annotation_id, in_pixels(features, height=height, width=width), strict=True))
    for mask in selection.masks():
        shape = shapes.pop(mask.annotation_id)
        assert np.array_equal(shapely.contains_xy(shape, x, y), mask.array)
        assert shape.area == pytest.approx(mask.array.sum(), abs=1e-4)
    assert not shapes


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_outlines_are_valid_and_rasterise_back_to_the_masks(tmp_path, load, name):
    y, x = np.indices((18, 23))
    noise = np.random.default_rng(0).random((12, 18, 23))
    maps = [(x + y) % 2, np.maximum(abs(x - 11), abs(y - 9)) % 2, x >= 0]
    maps += [layer < share for layer, share in zip(noise, np.linspace(0.1, 0.95, 12), strict=True)]
    files = {f"solar_farm/{n * 500}_{n * 550}/gt.png": m.astype(np.uint8) for n, m in enumerate(maps)}
    store = load(files | {"solar_farm/8191_8191/gt.png": (noise[0] * 3).astype(np.uint8)})
    features, report = export(store.select(), tmp_path / name)
    assert_outlines_are_the_masks(store.select(), features, 18, 23)
    assert (tmp_path / name).is_file() == name.endswith(".parquet")
    assert not report.warnings


def test_real_land_cover_rasterises_back(tmp_path, corpus):
    store, _ = ingest(corpus / "satlas/labels/land_cover", tmp_path / "store")
    selection = store.select(video_id="1523_3179")
    assert_outlines_are_the_masks(selection, export(selection, tmp_path / "out.parquet")[0], 512, 512)


def test_boxes_are_unclipped_and_keep_their_columns(tmp_path, load):
    boxes = [[-12, 200, 28, 513, "a", {"size": 9}], [5, 5, 5, 9, "flat"], [0, -1e9, 1, 1e9, "tall"]]
    store = load({"labels/point/4267_2839/gt.json": boxes, "splits/point_val.json": [[4267, 2839]]})
    features, report = export(store.select(), tmp_path / "out.parquet")
    assert next(in_pixels(features[:1], height=512, width=512)).bounds == pytest.approx((-12, 200, 28, 513))
    assert features.geometry[1].bounds[1::2] == (-90, 90)
    first = features.iloc[0]
    assert (first.dataset, first.kind, first.label, first.x0, list(first.splits)) == (
        "point",
        "box",
        "a",
        -12,
        ["val"],
    )
    assert json.loads(first.extra) == {"satlas": {"properties": {"size": 9}}}
    assert counts(report) == {"empty_shapes": 1}


def test_the_metadata_is_true_of_the_file(tmp_path, load):
    ring = np.pad(np.zeros((1, 1), np.uint8), 1, constant_values=1)
    store = load({"solar_farm/4267_2839/gt.png": ring, "solar_farm/10_10/gt.png": ring})
    file = tmp_path / "out.parquet"
    features, _ = export(store.select(), file)
    column = json.loads(pq.read_metadata(file).metadata[b"geo"])["columns"]["geometry"]
    assert column["geometry_types"] == list(set(features.geom_type))
    assert features.crs == "OGC:CRS84"
    [polygon] = features.geometry[0].geoms
    assert (polygon.exterior.is_ccw, [hole.is_ccw for hole in polygon.interiors]) == (True, [False])
    assert list(geopandas.read_parquet(file, bbox=(7, 48, 8, 49)).video_id) == ["4267_2839"]


def test_samples_without_a_georeference_are_counted(tmp_path, load):
    store = load({f"{name}/gt.png": IDS % 2 for name in ("solar_farm/1_2", "solar_farm/x", "flood/y")})
    features, report = export(store.select(), tmp_path / "out")
    assert list(features.video_id) == ["1_2"]
    assert counts(report) == {"no_georeference": 2}
    with pytest.raises(DataError, match="has a georeference"):
        export(store.select(video_id=["x", "y"]), tmp_path / "none")
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("name", ["out", "out.parquet"])
def test_an_empty_selection_is_a_valid_file(tmp_path, load, name):
    features, _ = export(load({"solar_farm/1_2/gt.png": IDS % 2}).select("area > 99"), tmp_path / name)
    assert features.empty
    assert "label" in features


def test_without_shapely_the_error_says_how_to_install_it(tmp_path, load, monkeypatch):
    store = load({"solar_farm/1_2/gt.png": IDS % 2})
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(MissingExtraError, match="pip install"):
        export(store.select(), tmp_path / "out")
