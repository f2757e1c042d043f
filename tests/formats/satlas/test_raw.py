import csv
import json
import tracemalloc

import numpy as np
import pytest
import skimage.draw

from arrowseg import Store, UsageError
from tests.formats.downloads import ingest, query, samples, satlas_raw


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
