"""Stores that releases wrote. They are never written again: a new format or writer version adds a folder.

0.1 wrote `format-1`. The others are that store after 0.2 compacted it and added a table, or a GeoTIFF.
`format-2-writer-3` is `format-2` after 0.3 wrote a dataset with void, and replaced it.
"""

import json
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from pyproj import Transformer

from arrowseg import Store
from arrowseg.storage.manifest import FORMAT_VERSION, WRITER_VERSION
from tests.builders import append

FOLDER = Path(__file__).parent / "stores"
STORES = sorted(FOLDER.iterdir())
FIRST = "dataset NOT IN ('grid', 'land')"
RADIUS = np.hypot(*np.ogrid[-12:12, -16:16])
RING, VALUES = (RADIUS > 4) & (RADIUS < 11), np.arange(24 * 32).reshape(24, 32) * 80


@pytest.mark.parametrize("kept", STORES, ids=lambda path: path.name)
def test_a_released_store_opens_whole_and_takes_new_commits(kept, tmp_path):
    store = Store.open(shutil.copytree(kept, tmp_path / "store"))
    assert store.validate(deep=True).ok
    assert store.sql(
        f"SELECT dataset, kind, label, mask_codec, area FROM annotations WHERE {FIRST}"
    ).fetchall() == [
        ("shapes", "mask", "ring", "bitpack_zstd", RING.sum()),
        ("shapes", "raster", "height", "raster_zstd", 767),
        ("shapes", "box", "crate", None, 6),
        ("shapes", "marker", "night", None, None),
        ("compact", "mask", "donut", "edge_delta", RING.sum()),
        ("solar_farm", "mask", "solar_farm", "edge_delta", RING.sum()),
    ]
    assert np.array_equal([mask.array for mask in store.select(FIRST).masks()], [RING] * 3)
    assert np.array_equal(store.select(kind="raster").frames()[0].raster(), VALUES)
    [tile] = store.select(dataset="solar_farm", split="val").frames()
    assert (tile.dates, np.array_equal(tile.image(), RING * 200)) == ([date(2021, 6, 1)], True)
    assert Store.open(store.path, 2).select(dataset="compact", label="ring").count() == 1
    append(store, "new", "shapes")
    store.compact(codec="edge_delta")
    assert store.validate(deep=True).ok


def test_there_is_a_store_of_each_format_and_writer_version():
    newest = [json.loads(max(kept.glob("_log/*")).read_text()) for kept in STORES]
    assert {manifest["format_version"] for manifest in newest} == set(range(1, FORMAT_VERSION + 1))
    assert {manifest["writer_version"] for manifest in newest} == set(range(1, WRITER_VERSION + 1))


def test_a_kept_table_and_a_kept_grid_are_whole():
    assert Store.open(FOLDER / "format-1-writer-2").sql("FROM loss").fetchall() == [("a", 0.25)]
    store = Store.open(FOLDER / "format-2")
    assert np.array_equal(next(store.select(dataset="grid").masks()).array, RING)
    corner = store.sql("SELECT pixel_lon(s, 0, 0), pixel_lat(s, 0, 0) FROM samples s WHERE dataset = 'grid'")
    expected = Transformer.from_crs(32633, 4326, always_xy=True).transform(700_000, 6_600_000)
    assert corner.fetchall()[0] == pytest.approx(expected, abs=1e-9)


def test_a_kept_meaning_and_kept_retired_ids_hold(tmp_path):
    store = Store.open(shutil.copytree(FOLDER / "format-2-writer-3", tmp_path / "store"))
    with store.write("guess", like="land") as writer:
        writer.add_annotations([{"label": "lake", "mask": np.ones_like(RING)}], "a")
    assert store.evaluate("guess", "land", "iou").summary["mIoU"] == 1
    ids = "SELECT annotation_id FROM annotations WHERE dataset = 'land'"
    earlier = {Store.open(store.path, store.version - back).sql(ids).fetchall()[0] for back in (1, 2)}
    store.drop("land")
    append(store, "a", "land")
    assert len(earlier | {store.sql(ids).fetchall()[0]}) == 3
