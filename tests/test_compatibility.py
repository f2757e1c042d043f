"""Stores that earlier releases wrote. They are never written again: a new format adds a folder."""

import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from arrowseg import Store
from tests.builders import append

STORES = sorted((Path(__file__).parent / "stores").iterdir())
RADIUS = np.hypot(*np.ogrid[-12:12, -16:16])
RING, VALUES = (RADIUS > 4) & (RADIUS < 11), np.arange(24 * 32).reshape(24, 32) * 80


@pytest.mark.parametrize("kept", STORES, ids=lambda path: path.name)
def test_a_released_store_opens_whole_and_takes_new_commits(kept, tmp_path):
    store = Store.open(shutil.copytree(kept, tmp_path / "store"))
    assert store.validate(deep=True).ok
    assert store.sql("SELECT dataset, kind, label, mask_codec, area FROM annotations").fetchall() == [
        ("shapes", "mask", "ring", "bitpack_zstd", RING.sum()),
        ("shapes", "raster", "height", "raster_zstd", 767),
        ("shapes", "box", "crate", None, 6),
        ("shapes", "marker", "night", None, None),
        ("compact", "mask", "donut", "edge_delta", RING.sum()),
        ("solar_farm", "mask", "solar_farm", "edge_delta", RING.sum()),
    ]
    assert np.array_equal([mask.array for mask in store.select().masks()], [RING] * 3)
    assert np.array_equal(store.select(kind="raster").frames()[0].raster(), VALUES)
    [tile] = store.select(dataset="solar_farm", split="val").frames()
    assert (tile.dates, np.array_equal(tile.image(), RING * 200)) == ([date(2021, 6, 1)], True)
    assert Store.open(store.path, 2).select(dataset="compact", label="ring").count() == 1
    append(store, "new", "shapes")
    store.compact(codec="edge_delta")
    assert store.validate(deep=True).ok
