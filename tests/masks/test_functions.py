"""Each function through SQL and through `arrowseg.masks`, held to NumPy, SciPy and pycocotools."""

import numpy as np
import pyarrow as pa
import pytest
from pycocotools import mask as coco
from pyproj import Geod, Transformer
from scipy import ndimage

from arrowseg import DataError, Store, UsageError, masks
from tests.masks import vidlabel_blob
from tests.masks.shapes import random_mask, random_shape, tight_box

COUNT = 120
BOUNDS = {"west": 7.5146484375, "south": 48.22467264956519, "east": 7.55859375, "north": 48.25394114463431}


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng) for _ in range(COUNT)]
    return [(random_mask(rng, s), random_mask(rng, s), rng.integers(0, 2**16, s, np.uint16)) for s in shapes]


@pytest.fixture(scope="module")
def store(cases, tmp_path_factory):
    store = Store.create(tmp_path_factory.mktemp("store"))
    with store.write("cases") as writer:
        for number, (a, b, values) in enumerate(cases):
            height, width = a.shape
            writer.add_sample(f"{number:03}", width=width, height=height, bounds=list(BOUNDS.values()))
            rows = [{"label": "a", "mask": a}, {"label": "b", "mask": masks.encode(b, "edge_delta")}]
            writer.add_annotations([*rows, {"label": "r", "kind": "raster", "mask": values}], f"{number:03}")
    return store


def sql(store, expression):
    joins = " ".join(f"JOIN (FROM annotations WHERE label = '{n}') {n} USING (video_id)" for n in "abr")
    return [
        value
        for (value,) in store.sql(f"SELECT {expression} FROM samples s {joins} ORDER BY video_id").fetchall()
    ]


def rle(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


def regions(mask, structure):
    labels, count = ndimage.label(mask, structure)
    return [vidlabel_blob.encode(labels == number) for number in range(1, min(count, 30) + 1)], count


def stats(values, mask):
    under = values[mask]
    if not under.size:
        return {"count": 0, "mean": None, "min": None, "max": None}
    return {"count": under.size, "mean": pytest.approx(under.mean()), "min": under.min(), "max": under.max()}


def centroid(mask):
    ys, xs = np.nonzero(mask)
    return pytest.approx({"x": xs.mean() + 0.5, "y": ys.mean() + 0.5}) if mask.any() else None


def perimeter(mask):
    padded = np.pad(mask, 1)
    return np.diff(padded, axis=0).sum() + np.diff(padded, axis=1).sum()


def holes(mask):
    labels, count = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)
    return [vidlabel_blob.encode(labels == number) for number in range(1, count + 1)]


ORACLES = {
    "mask_perimeter(b)": perimeter,
    "mask_holes(b)": holes,
    "mask_fill_holes(a)": lambda a: vidlabel_blob.encode(ndimage.binary_fill_holes(a)),
    "mask_distance(a,b)": lambda a, b: (
        ndimage.distance_transform_edt(~a)[b].min() if a.any() and b.any() else None
    ),
    "raster_stats(r)": lambda r: stats(r, np.ones(r.shape, bool)),
    "mask_area(b)": lambda b: b.sum(),
    "mask_bbox(b)": lambda b: (
        dict(zip(("x0", "y0", "x1", "y1"), tight_box(b), strict=True)) if b.any() else None
    ),
    "mask_centroid(b)": centroid,
    "mask_to_rle(b)": lambda b: {"size": list(b.shape), "counts": rle(b)["counts"].decode()},
    "mask_iou(a,b)": lambda a, b: coco.iou([rle(a)], [rle(b)], [0])[0, 0],
    "mask_intersection_area(a,b)": lambda a, b: (a & b).sum(),
    "mask_union(a,b)": lambda a, b: vidlabel_blob.encode(a | b),
    "mask_intersection(a,b)": lambda a, b: vidlabel_blob.encode(a & b),
    "mask_difference(a,b)": lambda a, b: vidlabel_blob.encode(a & ~b),
    "raster_stats(r,b)": stats,
}


@pytest.mark.parametrize("call", ORACLES)
def test_sql_single_values_and_columns_equal_the_oracle(store, cases, call):
    name, arguments = call[:-1].split("(")
    arguments = arguments.split(",")
    arrays = [[case["abr".index(argument)] for argument in arguments] for case in cases]
    expected = [ORACLES[call](*case) for case in arrays]
    columns = [store.select(label=argument).to_arrow()["mask"] for argument in arguments]
    assert sql(store, f"{name}({', '.join(f'{a}.mask' for a in arguments)})") == expected
    assert getattr(masks, name)(*columns).to_pylist() == expected
    assert [getattr(masks, name)(*case) for case in arrays] == expected


@pytest.mark.parametrize("call", ORACLES)
def test_null_gives_null_and_leaves_other_rows_alone(store, call):
    name, arguments = call[:-1].split("(")
    first, *others = (f"{argument}.mask" for argument in arguments.split(","))
    whole = sql(store, f"{name}({', '.join([first, *others])})")
    some = sql(store, f"{name}({', '.join([f'if(video_id::INT % 3 = 0, {first}, NULL)', *others])})")
    assert some == [None if number % 3 else value for number, value in enumerate(whole)]
    assert getattr(masks, name)(*[None] * (1 + len(others))) is None


@pytest.mark.parametrize(("argument", "structure"), [("", np.ones((3, 3))), (", 4", None)])
def test_components_are_scipys_regions_in_its_order(store, cases, argument, structure):
    found = sql(store, f"mask_components(b.mask{argument})")
    assert [(blobs[:30], len(blobs)) for blobs in found] == [regions(b, structure) for _, b, _ in cases]


def test_contains_looks_under_the_point(store, cases):
    for x, y in [(0, 0), (6.9, 1.2), (63, 7), (64, 30.5), (-0.5, 0), (0, 1e30), (float("nan"), 0)]:
        expected = [0 <= x < b.shape[1] and 0 <= y < b.shape[0] and b[int(y), int(x)] for _, b, _ in cases]
        assert sql(store, f"mask_contains(b.mask, '{x}'::DOUBLE, {y})") == expected
        assert masks.mask_contains([b for _, b, _ in cases], x, y).to_pylist() == expected


def test_the_union_of_a_group_skips_nulls(store, cases):
    query = "SELECT mask_union_agg(if(kind = 'mask', mask, NULL)) FROM annotations GROUP BY video_id"
    found = store.sql(f"{query} ORDER BY video_id").fetchall()
    assert found == [(vidlabel_blob.encode(a | b),) for a, b, _ in cases]
    assert store.sql("SELECT mask_union_agg(mask) FROM annotations WHERE false").fetchall() == [(None,)]
    many = np.random.default_rng(1).random((37, 20, 70)) < 0.02
    assert masks.mask_union_agg(many) == vidlabel_blob.encode(many.any(axis=0))


def test_box_iou_equals_pycocotools(store, cases):
    expected = [
        pytest.approx(coco.iou(*(coco.toBbox([rle(m)]) for m in (a, b)), [0])[0, 0])
        if a.any() and b.any()
        else None
        for a, b, _ in cases
    ]
    assert sql(store, "box_iou(a, b)") == expected
    assert sql(store, "box_iou(a.x0, a.y0, a.x1, a.y1, b.x0, b.y0, b.x1, b.y1)") == expected
    found = masks.box_iou([tight_box(a) for a, _, _ in cases], [tight_box(b) for _, b, _ in cases])
    assert found.tolist() == [0 if value is None else value for value in expected]
    assert store.sql("SELECT box_iou(1, 1, 1, 1, 1, 1, 1, 1)").fetchall() == [(0,)]


def test_degrees_and_square_metres_equal_pyproj(store, cases):
    to_map = Transformer.from_crs(4326, 3857, always_xy=True)
    (left, right), (bottom, top) = to_map.transform(*np.reshape(list(BOUNDS.values()), (2, 2)).T)
    found = sql(store, "[pixel_lon(s, 0.5), pixel_lat(s, 0.75), ground_area(s, b.mask)]")
    for (_, b, _), (lon, lat, area) in list(zip(cases, found, strict=True))[:30]:
        height, width = b.shape

        def degrees(x, y, height=height, width=width):
            place = (left + (right - left) * np.divide(x, width), top + (bottom - top) * np.divide(y, height))
            return to_map.transform(*place, direction="INVERSE")

        corners = (degrees([0, 0, 1, 1], [y, y + 1, y + 1, y]) for y in range(height))
        pixel_areas = [Geod(ellps="WGS84").polygon_area_perimeter(*ring)[0] for ring in corners]
        assert (lon, lat) == pytest.approx(degrees(0.5, 0.75), abs=1e-9)
        assert area == pytest.approx(b.sum(axis=1) @ pixel_areas, rel=1e-5)
        sample = {**BOUNDS, "width": width, "height": height}
        assert [masks.pixel_lon(sample, 0.5), masks.pixel_lat(sample, 0.75)] == pytest.approx([lon, lat])
        assert masks.ground_area(sample, b) == pytest.approx(area)
        assert masks.ground_area({**sample, "west": None}, b) is None


@pytest.mark.parametrize(
    "name", ["mask_iou", "mask_union", "mask_difference", "mask_distance", "raster_stats"]
)
def test_different_frame_sizes_are_an_error(store, name):
    small, large = np.ones((2, 3), np.uint8), np.zeros((4, 5), bool)
    with pytest.raises(DataError, match="frame sizes differ"):
        getattr(masks, name)(small, large)
    with pytest.raises(Exception, match="frame sizes differ"):
        store.sql(
            f"SELECT {name}(?, ?)", [masks.encode(small, "raster_zstd"), masks.encode(large)]
        ).fetchall()


def test_a_single_mask_pairs_with_a_column_but_lengths_must_agree():
    column = pa.array([masks.encode(np.eye(4)), None, masks.encode(np.ones((4, 4)))])
    assert masks.mask_iou(column, np.eye(4)).to_pylist() == [1, None, 0.25]
    assert masks.mask_area([]).to_pylist() == []
    with pytest.raises(UsageError, match="one length"):
        masks.mask_iou(column, column[:2])


def test_forgetting_decoded_masks_changes_no_result(store, cases, monkeypatch):
    monkeypatch.setattr("arrowseg.masks.repeats._REMEMBERED_BYTES", 1)
    monkeypatch.setattr("arrowseg.masks.spans.SPAN_PIXELS", 20_000)
    assert sql(store, "mask_intersection_area(a.mask, b.mask)") == [(a & b).sum() for a, b, _ in cases]
