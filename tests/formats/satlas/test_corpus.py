import csv

import numpy as np
import pytest

from arrowseg import masks
from arrowseg.masks.raster import decode_raster
from tests.formats.satlas.folders import contents, ingest, pixels, query

both = pytest.mark.parametrize("name", ["satlas", "satlas-pretrain"])


@pytest.fixture(scope="module")
def stores(corpus, tmp_path_factory):
    names = ("satlas", "satlas-pretrain")
    return {name: ingest(corpus / name, tmp_path_factory.mktemp(name))[0] for name in names}


@both
def test_the_corpus_gives_its_table(corpus, stores, name):
    _, *expected = csv.reader((corpus / "expected" / f"{name}.csv").read_text().splitlines())
    sql = "SELECT dataset, kind, label, count(*), sum(area) FROM annotations GROUP BY ALL ORDER BY ALL"
    for row, wanted in zip(query(stores[name], sql), expected, strict=True):
        assert [*map(str, row[:4]), wanted[4] and str(row[4])] == wanted


@both
def test_every_mask_equals_its_source_png(corpus, stores, name):
    files = list((corpus / name).rglob("gt.png"))
    assert files
    for file in files:
        group, task, example = file.parts[-4:-1]
        dataset = task if group == "labels" else f"{group}_{task}"
        source = pixels(file)
        painted = np.zeros_like(source)
        for row in stores[name].select(dataset=dataset, video_id=example).to_arrow().to_pylist():
            if row["kind"] == "raster":
                painted += decode_raster(row["mask"])
            else:
                is_bit = task in ("wildfire", "polyline_bin_segment")
                painted[masks.decode(row["mask"])] += (
                    2 ** (row["segment_id"] - 1) if is_bit else row["segment_id"]
                )
        assert np.array_equal(painted, source), file


def test_high_resolution_examples_lie_inside_their_parent(stores):
    sql = "SELECT DISTINCT zoom, west, south, east, north FROM samples WHERE zoom NOT NULL ORDER BY zoom"
    parent, child = query(stores["satlas-pretrain"], sql)
    assert (parent[0], child[0]) == (13, 17)
    assert parent[1] < child[1] < child[3] < parent[3]
    assert parent[2] < child[2] < child[4] < parent[4]


@both
def test_the_corpus_survives_export(corpus, stores, name, tmp_path):
    report = stores[name].select().export(tmp_path / "out", format="satlas", workers=1)
    assert contents(tmp_path / "out") == contents(corpus / name)
    assert not report.warnings
