import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrowseg import DataError, Store, StoreError, UsageError
from tests.builders import TABLES, counts, edit_metadata, files_of, photo_of, rows_of, run, write_seamseg


def test_workers_and_executors_give_the_same_rows(streets, tmp_path):
    with ThreadPoolExecutor(3) as threads:
        for name, options in {"two": {"workers": 2}, "threads": {"executor": threads, "workers": 3}}.items():
            store = Store.create(tmp_path / name)
            store.ingest(tmp_path / "streets", **options)
            assert len(list((tmp_path / name / "_data/samples").iterdir())) == options["workers"]
            for table in TABLES:
                assert rows_of(store, table) == rows_of(streets[0], table)


def test_create_refuses_append_adds_and_replace_starts_again(streets, tmp_path):
    store, scenes = streets
    more = write_seamseg(tmp_path / "more", 3, first=10, photos=True)
    with pytest.raises(StoreError, match="--append or --replace"):
        store.ingest(tmp_path / "more", name="streets")
    store.ingest(tmp_path / "more", name="streets", mode="append")
    for frame, (key, (pixels, _)) in zip(store.select().frames(), (scenes | more).items(), strict=True):
        assert frame.video_id == key
        assert np.array_equal(frame.image(), photo_of(pixels))
    with pytest.raises(DataError, match="'0010' is already in"):
        store.ingest(tmp_path / "more", name="streets", mode="append")
    store.ingest(tmp_path / "more", name="streets", mode="replace")
    assert [row["video_id"] for row in rows_of(store, "samples")] == list(more)
    assert [version.operation for version in store.history()] == ["create", "ingest", "ingest", "ingest"]


@pytest.mark.parametrize(
    ("meta", "cause"),
    [({"categories": ["sky", "road", "car", "person"]}, "label_id"), ({"num_stuff": 1}, "is_thing")],
)
def test_an_append_must_agree_on_labels(streets, tmp_path, meta, cause):
    write_seamseg(tmp_path / "more", 1, first=10)
    edit_metadata(tmp_path / "more", lambda metadata: metadata["meta"].update(meta))
    with pytest.raises(DataError, match=cause):
        streets[0].ingest(tmp_path / "more", name="streets", mode="append")


@pytest.mark.parametrize("workers", [1, 2])
def test_stop_leaves_the_store_as_it_was_and_skip_lists_the_sample(streets, tmp_path, workers):
    store, _ = streets
    (tmp_path / "streets/msk/0004.png").write_bytes((tmp_path / "streets/msk/0004.png").read_bytes()[:60])
    before = files_of(tmp_path / "store")
    with pytest.raises(DataError, match=r"msk/0004\.png: the PNG is damaged"):
        store.ingest(tmp_path / "streets", name="again", workers=workers)
    assert files_of(tmp_path / "store") == before
    report = store.ingest(tmp_path / "streets", name="again", workers=workers, on_error="skip")
    assert (report.samples, [skipped.video_id for skipped in report.skipped]) == (5, ["0004"])
    assert "0004.png" in json.dumps(report.to_dict()["skipped"])
    assert "Skipped 1 sample" in str(report)


def test_embedded_images_outlive_their_source(streets, tmp_path, small_files):
    store, scenes = streets
    store.ingest(tmp_path / "streets", name="embedded", embed=True)
    shutil.rmtree(tmp_path / "streets")
    for frame in store.select(dataset="embedded").frames():
        assert np.array_equal(frame.image(), photo_of(scenes[frame.video_id][0]))
    with pytest.raises(DataError, match="relocate"):
        store.select(dataset="streets").frames()[0].image()


def test_like_fills_in_the_samples_that_a_source_lacks_and_refuses_strangers(streets, tmp_path):
    store, _ = streets
    write_seamseg(tmp_path / "some", 2, first=1)
    assert counts(store.ingest(tmp_path / "some", like="streets"))["not_in_source"] == 4
    assert store.select(dataset="some").frames().unlabelled_count == 4
    assert {mask.video_id for mask in store.select(dataset="some").masks()} == {"0001", "0002"}
    write_seamseg(tmp_path / "other", 1, first=9)
    with pytest.raises(DataError, match="is not in the dataset 'streets'"):
        store.ingest(tmp_path / "other", like="streets")


def test_a_folder_one_level_too_high_names_the_one_below(streets, tmp_path):
    write_seamseg(tmp_path / "downloads/city")
    with pytest.raises(DataError, match=r"(?s)Looked for.*metadata\.bin.*downloads/city looks like seamseg"):
        streets[0].ingest(tmp_path / "downloads")


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "add"},
        {"codec": "rle"},
        {"on_error": "go"},
        {"workers": 0},
        {"format": "geoparquet"},
        {"void": 3},
    ],
)
def test_a_wrong_option_is_a_usage_error(streets, tmp_path, options):
    with pytest.raises(UsageError):
        streets[0].ingest(tmp_path / "streets", name="new", **options)


def test_progress_goes_to_standard_error(streets, tmp_path, capsys):
    streets[0].ingest(tmp_path / "streets", name="new", progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "ingest" in printed.err) == ("", True)


@pytest.mark.parametrize(
    "name", ["seamseg-coco", "seamseg-large", "satlas", "satlas-pretrain", "coco-instances", "coco-panoptic"]
)
def test_the_command_line_gives_each_corpus_its_table(corpus, tmp_path, name):
    assert run("ingest", tmp_path, corpus / name).exit_code == 0
    query = "SELECT dataset, kind, label, count(*) AS rows, sum(area) AS area FROM annotations GROUP BY ALL"
    found = run("sql", tmp_path, f"{query} ORDER BY ALL", "--output", "csv").stdout.splitlines()
    expected = (corpus / "expected" / f"{name}.csv").read_text().splitlines()
    assert [
        line[: len(want)] if want.endswith(",") else line for line, want in zip(found, expected, strict=True)
    ] == expected
    assert run("validate", tmp_path, "--deep").exit_code == 0


def test_a_dataset_is_not_replaced_by_nothing_but_skipped_samples(streets, tmp_path):
    for file in tmp_path.glob("streets/msk/*"):
        file.write_text("broken")
    with pytest.raises(DataError, match="was not replaced"):
        streets[0].ingest(tmp_path / "streets", mode="replace", on_error="skip")


def test_an_append_must_agree_on_the_void_value(streets, tmp_path):
    store, _ = streets
    store.ingest(tmp_path / "streets/msk", "png", void=255)
    with pytest.raises(DataError, match="void value 0"):
        store.ingest(tmp_path / "streets/msk", "png", mode="append", void=0)
