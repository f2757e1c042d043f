"""What holds for every public dataset's layout."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from arrowseg import DataError, Store
from tests.builders import TABLES, rows_of
from tests.formats import downloads
from tests.formats.downloads import DOWNLOADS, ingest, query
from tests.io.places import placed

each = pytest.mark.parametrize("make", DOWNLOADS, ids=lambda make: make.__name__)


def tables(store):
    return {table: rows_of(store, table) for table in TABLES}


@each
def test_it_is_detected_in_a_folder_an_archive_and_a_bucket(make, tmp_path, request):
    store, said = ingest(make(tmp_path / "data"), tmp_path)
    assert query(store, "SELECT DISTINCT format FROM datasets") == [(DOWNLOADS[make],)]
    assert store.select().count()
    assert said.keys() <= {"no_annotations", "no_label_file", "unscored_classes"}
    for kind in ("zip", "bucket"):
        with ThreadPoolExecutor(2) as threads:
            other, also = ingest(
                placed(kind, tmp_path / "data", request), tmp_path, executor=threads, workers=3
            )
        assert (tables(other), also) == (tables(store), said)


def test_worker_processes_read_them_all(tmp_path):
    sources = [make(tmp_path / make.__name__) for make in DOWNLOADS]
    assert tables(ingest(sources, tmp_path, workers=2)[0]) == tables(ingest(sources, tmp_path, workers=1)[0])


@each
def test_it_can_be_predictions_for_itself_and_replace_itself(make, tmp_path):
    options = {"only": ["solar_farm"]} if make is downloads.satlas_raw else {}
    store, _ = ingest(make(tmp_path / "data"), tmp_path, name="truth", **options)
    for mode in ("create", "replace"):
        store.ingest(tmp_path / "data", name="model", like="truth", mode=mode, **options)
    columns = ["video_id", "label", "mask", "x0"]
    assert store.select(dataset="model").to_arrow(columns) == store.select(dataset="truth").to_arrow(columns)


@each
def test_a_broken_label_file_is_named_and_can_be_skipped(make, tmp_path):
    patterns = ("*/*/*/*Ids.png", "*/instances/*", "*/*/*Class/*", "Anno*/*/*/*", "*/labels/*", "sa_*.json")
    patterns += ("annotations/*/*", "*/*_mask.png", "static/*/*.json")
    file = max(make(tmp_path / "data").glob(patterns[list(DOWNLOADS).index(make)]))
    file.write_text("{ broken")
    with pytest.raises(DataError, match=file.name):
        ingest(tmp_path / "data", tmp_path)
    [skipped] = Store.create(tmp_path / "other").ingest(tmp_path / "data", on_error="skip").skipped
    assert str(file) in skipped.reason


def test_a_true_tie_names_both_formats(tmp_path):
    both = downloads.davis(downloads.cityscapes(tmp_path / "data"))
    with pytest.raises(DataError, match="both as cityscapes and as davis"):
        ingest(both, tmp_path)
    assert ingest(both, tmp_path, format="davis")[0].select().count() == 5
