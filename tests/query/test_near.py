"""`near=`, held to pyproj's distance to each pixel."""

import numpy as np
import pytest
from click.testing import CliRunner
from pyproj import Geod, Transformer
from rasterio import Affine

from arrowseg import Store, UsageError
from arrowseg.cli import main
from arrowseg.masks.runs import Runs
from arrowseg.query.calls import calls_of_filter, python_of
from arrowseg.selection import given_filter
from tests.formats.test_geotiff import PLACES, UTM, degrees

WIDTH, HEIGHT = 16, 12
GEOD = Geod(ellps="WGS84")
GRIDS = PLACES | {
    "on the north pole": ("EPSG:3413", Affine(500, 0, -3100, 0, -500, 2900)),
    "degrees up to the south pole": ("EPSG:4326", Affine(22.5, 0, -180, 0, -0.1, -88.8)),
    "degrees past 180": ("EPSG:4326", Affine(0.01, 0, 179.93, 0, -0.01, -16)),
    "the whole world": ("EPSG:4326", Affine(22.5, 0, -180, 0, -14, 84)),
    "a tile of the far north": ("EPSG:3857", Affine(1e5, 0, 1.85e7, 0, -1e5, 2e7)),
}


def shapes():
    """Each row, and the rectangles that it covers of its frame."""

    def pixels(mask):
        corners = np.argwhere(mask)[:, ::-1]
        return np.hstack([corners, corners + 1])

    ring = np.ones((HEIGHT, WIDTH), bool)
    ring[1:-1, 1:-1] = False
    specks, amounts = np.random.default_rng(0).random((2, HEIGHT, WIDTH)) < 0.03
    return {
        "ring": ({"mask": ring}, pixels(ring)),
        "specks": ({"mask": specks}, pixels(specks)),
        "raster": ({"kind": "raster", "mask": amounts.astype(np.uint8) * 7}, pixels(amounts)),
        "box": ({"box": (9.5, 2.25, 10.5, 3.25)}, [(9.5, 2.25, 10.5, 3.25)]),
        "box over the edge": ({"box": (-50, 7, 3, 99)}, [(0, 7, 3, HEIGHT)]),
        "point": ({"box": (4.5, 3, 4.5, 3)}, [(4.5, 3, 4.5, 3)]),
        "marker": ({}, pixels(ring | True)),
    }


def distance(grid, place, rectangles):
    """By looking ever more closely at the nearest point of each rectangle and side, while it may yet win."""
    to_degrees = Transformer.from_crs(grid[0], 4326, always_xy=True).transform
    sides = [(0, 1, 2, 3), (0, 1, 2, 1), (0, 3, 2, 3), (0, 1, 0, 3), (2, 1, 2, 3)]
    low, high = np.hsplit(np.array(rectangles, float)[:, sides].reshape(-1, 4, 1), 2)
    centre, reach = (low + high) / 2, (high - low) / 2
    steps = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 5)] * 2), (2, -1))
    for _ in range(30):
        points = (centre + reach * steps).clip(low, high)
        lon, lat = to_degrees(*(grid[1] @ (points[:, 0], points[:, 1])))
        metres = GEOD.inv(np.full(lon.shape, place[0]), np.full(lon.shape, place[1]), lon, lat)[2]
        centre = np.take_along_axis(points, metres.argmin(axis=1)[:, None, None], axis=2)
        may_win = metres.min(axis=1) - np.ptp(metres, axis=1) <= metres.min()
        low, high, centre, reach = low[may_win], high[may_win], centre[may_win], reach[may_win] / 2
    return metres.min()


SHAPES = shapes()


def written(folder, grids):
    store = Store.create(folder / "store")
    rows = [{"label": label, **row} for label, (row, _) in SHAPES.items()]
    rows += [
        {"label": "empty", "mask": np.zeros((HEIGHT, WIDTH), bool)},
        {"label": "zeros", "kind": "raster", "mask": np.zeros((HEIGHT, WIDTH), np.uint8)},
        {"label": "out", "box": (20, 0, 30, 5)},
    ]
    with store.write("mine") as writer:
        for name, (crs, transform) in grids.items():
            writer.add_sample(name, width=WIDTH, height=HEIGHT, crs=crs, transform=transform)
            writer.add_annotations(rows, name)
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return written(tmp_path_factory.mktemp("near"), GRIDS | {"photo": (None, None)})


def labels(selection):
    return set(selection.to_arrow(["label"])["label"].to_pylist())


@pytest.mark.parametrize("name", GRIDS)
def test_a_row_is_chosen_from_the_distance_of_its_nearest_pixel_on(store, name):
    grid, sample, random = GRIDS[name], store.select(video_id=name), np.random.default_rng(1)
    inside = degrees(grid, *random.random(2) * (WIDTH, HEIGHT))
    corner = degrees(grid, 0, 0)
    size = GEOD.inv(*corner, *degrees(grid, 3, 3))[2]
    far_side = ((inside[0] + 360) % 360 - 180, -inside[1])
    some = list(SHAPES)[list(GRIDS).index(name) % 2 :: 2]
    places = [
        inside,
        GEOD.fwd(*corner, 290, size)[:2],
        (0, 90) if "UTM" in name else (0, -90) if "south" in name else far_side,
    ]
    for place, chosen in zip(places, (some, ("specks", "box"), ("raster",)), strict=True):
        for label in chosen:
            nearest, rows = distance(grid, place, SHAPES[label][1]), sample.where(label=label)
            assert rows.where(near=(*place, nearest)).count() == 1, (place, label)
            if nearest > 0.01:
                assert rows.where(near=(*place, nearest - 0.01)).count() == 0, (place, label)


def test_a_circle_of_the_whole_earth_has_every_row_that_has_a_place(store):
    everywhere = store.select(near=(10, 10, 20_004_000))
    assert labels(everywhere) == set(SHAPES)
    assert everywhere.count() == len(SHAPES) * len(GRIDS)


def test_a_place_with_no_distance_has_the_rows_that_hold_it(store):
    assert labels(store.select(video_id="UTM", near=(*degrees(UTM, 0.3, 8.6), 0))) - {"specks", "raster"} == {
        "ring",
        "box over the edge",
        "marker",
    }


def test_a_map_of_the_world_has_corners_that_lie_nowhere(tmp_path):
    grid = ("ESRI:54009", Affine(2.3e6, 0, -18.4e6, 0, -1.6e6, 9.6e6))
    store, place = written(tmp_path, {"world": grid}), degrees(grid, 10, 3)
    assert (
        {"marker", "box"} <= labels(store.select(near=(*place, 1))) <= {"marker", "box", "specks", "raster"}
    )


def test_only_masks_whose_boxes_cross_the_circle_are_decoded(tmp_path, monkeypatch):
    grids = {f"t{n}": (UTM[0], UTM[1] @ Affine.translation(WIDTH * n, 0)) for n in range(20)}
    store, decoded, decode = written(tmp_path, grids), [], Runs.decode
    monkeypatch.setattr(Runs, "decode", lambda blobs: decoded.append(len(blobs)) or decode(blobs))
    found = store.select(label="ring", near=(*degrees(UTM, 0, 6), 30 * WIDTH * 9.5))
    assert found.to_arrow()["video_id"].to_pylist() == [f"t{n}" for n in range(10)]
    assert decoded == [3]


def test_it_chooses_rows_for_every_operation(tmp_path):
    store = written(tmp_path, {"here": UTM, "there": PLACES["degrees"]})
    near = (*degrees(UTM, 10, 2.75), 1.0)
    chosen = store.select(label=["box", "ring", "point"]).where(near=near)
    assert (labels(chosen), repr(chosen).endswith(f"near = {near}>")) == ({"box"}, True)
    assert labels(store.select(near=near).where(near=(*degrees(UTM, 4.5, 3), 1))) <= {"marker"}
    assert [frame.video_id for frame in store.select(near=near).frames()] == ["here"]
    assert store.select(near=near).sample(1).count() == store.select(near=near).count()
    scope = {"store": store}
    exec(python_of("store.select()", calls_of_filter(given_filter(chosen.limit(5)))), scope)
    assert scope["selection"].to_arrow().equals(chosen.to_arrow())

    flags = ["--near", ",".join(map(str, near)), "--label", "box"]
    done = CliRunner().invoke(
        main, ["export", str(store.path), f"{tmp_path}/out", "--format", "parquet", *flags]
    )
    assert done.exit_code == 0, done.output
    assert Store.create(tmp_path / "back").ingest(tmp_path / "out").annotations == 1

    chosen.relabel("shed")
    assert [store.select(label=label).count() for label in ("box", "shed")] == [1, 1]
    before, doomed = store.select().count(), store.select(near=near).count()
    store.select(near=near).delete()
    assert (store.select().count(), store.select(video_id="here").count() > 0) == (before - doomed, True)


@pytest.mark.parametrize("near", [(1, 2), (0, 91, 5), (400, 0, 5), (0, 0, -1), (0, 0, np.nan), "1,2", 5])
def test_a_wrong_circle_is_refused(store, near):
    with pytest.raises(UsageError, match="longitude, latitude, metres"):
        store.select(near=near)
