import io

import pyarrow.parquet as pq
import pytest
from PIL import Image

from arrowseg import DataError, Store, StoreError, UsageError
from arrowseg.formats.catalog import WRITINGS
from arrowseg.io.volumes.bucket import Bucket
from tests.builders import counts, files_of, rectangle, run
from tests.io.places import objects, upload


@pytest.fixture
def store(streets):
    with streets[0].write("streets", mode="append") as writer:
        writer.add_sample("we[i]rd *?", width=32, height=24, bounds=(1, 2, 3, 4))
        writer.add_annotations([{"label": "car", "mask": rectangle(1, 2, 5, 9)}], "we[i]rd *?")
    return streets[0]


def fail(monkeypatch, method, *, after):
    """Let the S3 client's method succeed some times, and then fail."""
    client, calls = Bucket().filesystem(), []
    sound = getattr(client, method)

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) > after:
            raise OSError("the connection was reset")
        return sound(*arguments)

    monkeypatch.setattr(client, method, failing)


@pytest.mark.parametrize("format_", WRITINGS)
def test_a_bucket_gets_the_files_that_a_folder_gets_and_no_others(store, tmp_path, bucket, format_):
    near = store.select().export(tmp_path / "out", format_)
    far = store.select().export(f"{bucket}/out", format_)
    assert objects(f"{bucket}/") == {f"out/{name}": data for name, data in files_of(tmp_path / "out").items()}
    assert (far.path, far.warnings) == (f"{bucket}/out", near.warnings)


def test_workers_write_one_file_or_a_folder_and_links_become_copies(store, tmp_path, bucket):
    store.select().export(tmp_path / "a.json", "coco", workers=2)
    store.select().export(f"{bucket}/a.json", "coco", workers=2)
    assert objects(f"{bucket}/") == {"a.json": (tmp_path / "a.json").read_bytes()}
    report = store.select().export(f"{bucket}/b", "seamseg", workers=2, images="link")
    assert counts(report)["images_not_linked"] == 6
    assert objects(f"{bucket}/b/img/0001.png") == {"": (tmp_path / "streets/img/0001.png").read_bytes()}


def test_an_example_with_no_files_survives_in_a_bucket(tmp_path, bucket):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_sample("1_1", width=512, height=512, labelled=False)
    store.select().export(f"{bucket}/out", "satlas")
    assert store.ingest(f"{bucket}/out", name="again").samples == 1


def test_an_output_is_replaced_only_on_request_and_its_neighbours_stay(store, tmp_path, bucket):
    for key in ("out/mine.txt", "out.txt", "out2/a"):
        upload(tmp_path / "streets/lst/val.txt", f"{bucket}/{key}")
    with pytest.raises(StoreError, match="overwrite"):
        store.select().export(f"{bucket}/out", "coco", images="none")
    store.select(split="val").export(f"{bucket}/out/", "coco", images="none", overwrite=True)
    assert set(objects(f"{bucket}/")) == {"out/annotations/instances_val.json", "out.txt", "out2/a"}


@pytest.mark.parametrize("place", ["", "/store", "/store/inside", "/streets", "/streets/img"])
def test_a_store_and_its_sources_in_a_bucket_are_never_overwritten(streets, tmp_path, bucket, place):
    store = Store.create(f"{bucket}/store")
    store.ingest(upload(tmp_path / "streets", f"{bucket}/streets"))
    before = objects(f"{bucket}/")
    with pytest.raises(UsageError):
        store.select().export(bucket + place, "seamseg", overwrite=True)
    assert objects(f"{bucket}/") == before


def test_a_failed_upload_leaves_the_old_output_and_nothing_else(store, bucket, monkeypatch):
    store.select(split="val").export(f"{bucket}/out", "seamseg")
    before = objects(f"{bucket}/")
    fail(monkeypatch, "put_file", after=5)
    with pytest.raises(StoreError, match="connection was reset"):
        store.select().export(f"{bucket}/out", "seamseg", overwrite=True)
    assert objects(f"{bucket}/") == before


def test_a_failure_while_publishing_leaves_no_output(store, bucket, monkeypatch):
    fail(monkeypatch, "cp_file", after=5)
    with pytest.raises(StoreError, match="connection was reset"):
        store.select().export(f"{bucket}/out", "png")
    assert objects(f"{bucket}/out") == {}


def test_what_cannot_be_cleaned_up_is_marked_and_refused_as_a_source(store, bucket, monkeypatch):
    remove = Bucket.remove_keys

    def until_copies_exist(self, addresses):
        if len(self.keys_below(f"{bucket}/out")) > 1:
            raise OSError("the network is down")
        remove(self, addresses)

    monkeypatch.setattr(Bucket, "remove_keys", until_copies_exist)
    fail(monkeypatch, "cp_file", after=5)
    with pytest.raises(StoreError):
        store.select().export(f"{bucket}/out", "png")
    with pytest.raises(DataError, match="did not finish"):
        store.ingest(f"{bucket}/out")


def test_sql_and_show_write_to_a_bucket(store, bucket):
    query = ("sql", store.path, "SELECT count(*) AS n FROM samples", "-o", f"{bucket}/n.parquet")
    assert [run(*query, *more).exit_code for more in ((), (), ("--overwrite",))] == [0, 1, 0]
    sheet = store.select().show(f"{bucket}/sheet.png")
    written = objects(f"{bucket}/")
    assert pq.read_table(io.BytesIO(written.pop("n.parquet"))).to_pylist() == [{"n": 7}]
    assert (Image.open(io.BytesIO(written.pop("sheet.png"))).size, written) == (sheet.size, {})
