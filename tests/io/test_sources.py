"""Ingest gives the same store from every kind of place."""

import json
import shutil
import tarfile
import tempfile
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from botocore.exceptions import ClientError
from PIL import Image

from arrowseg import DataError, Store, StoreError, UsageError
from arrowseg.formats.catalog import READINGS, WRITINGS
from arrowseg.io.volumes.archives import volume
from arrowseg.io.volumes.bucket import Bucket
from tests.builders import TABLES, counts, files_of, photo_of, rows_of, run, write_seamseg
from tests.io.places import ARCHIVES, KINDS, pack, placed


def ingested(path, source, **options):
    store = Store.create(path)
    return store, store.ingest(source, **options)


def everything(store):
    """The tables without roots and embedded bytes, and the bytes of each image."""
    tables = {table: rows_of(store, table) for table in (*TABLES, "datasets")}
    for row in (*tables["assets"], *tables["datasets"]):
        row.pop("data", None)
        row.pop("roots", None)
    with tempfile.TemporaryDirectory() as out:
        store.select().export(out, "parquet", workers=1)
        images = store.sql("SELECT data FROM read_parquet(?)", [f"{out}/assets/*.parquet"]).fetchall()
    assert (None,) not in images
    return tables, sorted(images)


@pytest.mark.parametrize("kind", [*ARCHIVES, "bucket"])
@pytest.mark.parametrize("name", ["seamseg-large", "satlas", "satlas-pretrain"])
def test_the_corpus_is_the_same_from_every_place(corpus, tmp_path, request, name, kind):
    local, said = ingested(tmp_path / "local", corpus / name, workers=1)
    source = placed(kind, corpus / name, request)
    store, report = ingested(tmp_path / "store", source, workers=1)
    assert everything(store) == everything(local)
    assert counts(report) == counts(said)


@pytest.mark.parametrize("kind", ["zip", "bucket"])
@pytest.mark.parametrize("format_", sorted(READINGS.keys() & WRITINGS.keys() - {"coco-results"}))
def test_each_format_is_detected_and_read_from_an_archive_and_a_bucket(
    streets, tmp_path, request, format_, kind
):
    streets[0].select().export(tmp_path / "out", format_)
    source = placed(kind, tmp_path / "out", request)
    local, _ = ingested(tmp_path / "local", tmp_path / "out")
    assert everything(ingested(tmp_path / "other", source)[0]) == everything(local)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_workers_read_every_kind_of_place(streets, tmp_path, request, kind):
    source = placed(kind, tmp_path / "streets", request)
    store, report = ingested(tmp_path / "other", source, workers=2)
    assert (everything(store), report.warnings) == (everything(streets[0]), ())
    assert np.array_equal(store.select().frames()[2].image(), photo_of(streets[1]["0002"][0]))
    assert store.validate(deep=True).warnings == ()


@pytest.mark.parametrize("kind", ["zip", "tar", "bucket", "bucket zip"])
def test_images_and_splits_may_lie_in_places_of_their_own(tmp_path, request, kind):
    scenes = write_seamseg(tmp_path / "streets", photos=True)
    (tmp_path / "streets/metadata.bin").unlink()
    photos, splits = (placed(kind, tmp_path / "streets" / name, request) for name in ("img", "lst"))
    store, _ = ingested(tmp_path / "store", tmp_path / "streets/msk", images=photos, splits=splits)
    frames = store.select(split="val").frames()
    assert [frame.video_id for frame in frames] == ["0000", "0003"]
    assert np.array_equal(frames[1].image(), photo_of(scenes["0003"][0]))
    with store.write("written", images=photos) as writer:
        writer.add_sample("a", width=32, height=24, image="0001.png")
    assert np.array_equal(store.select(dataset="written").frames()[0].image(), photo_of(scenes["0001"][0]))


def test_cocos_own_two_zips_go_together(tmp_path):
    image = {"id": 1, "file_name": "a.png", "width": 4, "height": 2}
    for folder in ("annotations", "val2017"):
        (tmp_path / folder).mkdir()
    (tmp_path / "annotations/instances_val2017.json").write_text(
        json.dumps({"images": [image], "annotations": []})
    )
    Image.new("L", (4, 2), 9).save(tmp_path / "val2017/a.png")
    labels, photos = (pack(tmp_path / name, tmp_path / f"{name}.zip") for name in ("annotations", "val2017"))
    store, _ = ingested(tmp_path / "store", labels, images=photos)
    assert store.select(split="val2017").frames()[0].image().tolist() == [[9] * 4] * 2


def test_an_archive_with_no_top_folder_names_the_dataset(tmp_path):
    write_seamseg(tmp_path / "streets")
    shutil.make_archive(tmp_path / "town", "gztar", tmp_path / "streets")
    assert run("ingest", tmp_path / "store", tmp_path / "town.tar.gz").exit_code == 0
    assert [dataset.name for dataset in Store.open(tmp_path / "store").info().datasets] == ["town"]


def test_images_in_a_compressed_tar_that_are_not_embedded_are_counted_and_no_temporary_file_stays(
    streets, tmp_path, monkeypatch
):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    store, report = ingested(
        tmp_path / "other", pack(tmp_path / "streets", tmp_path / "a.tar.gz"), embed=False
    )
    assert (counts(report), rows_of(store, "assets")) == ({"images_left_out": 6}, [])
    assert rows_of(store) == rows_of(streets[0])
    assert list((tmp_path / "temporary").iterdir()) == []


def test_an_archive_is_indexed_once_by_the_command(streets, tmp_path, monkeypatch):
    calls, index_tar = [], volume.index_tar
    monkeypatch.setattr(volume, "index_tar", lambda file: calls.append(file) or index_tar(file))
    assert run("ingest", tmp_path / "other", pack(tmp_path / "streets", tmp_path / "a.tar")).exit_code == 0
    assert len([frame.image() for frame in Store.open(tmp_path / "other").select().frames()]) == 6
    assert len(calls) == 1


@pytest.mark.parametrize("suffix", ["zip", "tar"])
def test_images_in_an_archive_open_after_relocate(streets, tmp_path, request, suffix):
    old = pack(tmp_path / "streets", tmp_path / f"a.{suffix}")
    store, _ = ingested(tmp_path / "other", old)
    new = old.rename(tmp_path / f"b.{suffix}")
    with pytest.raises(DataError, match="relocate"):
        store.select().frames()[0].image()
    assert counts(store.validate()) == {"missing_image": 6}
    with pytest.raises(DataError, match="not a folder"):
        store.relocate(old, tmp_path / f"absent.{suffix}")
    in_bucket = placed(f"bucket {suffix}", tmp_path / "streets", request)
    for before, after in ((old, new), (new, in_bucket), (in_bucket, tmp_path)):
        store.relocate(before, after)
        assert np.array_equal(store.select().frames()[0].image(), photo_of(streets[1]["0000"][0]))


def test_links_to_images_in_an_archive_become_copies(streets, tmp_path):
    store, _ = ingested(tmp_path / "other", pack(tmp_path / "streets", tmp_path / "a.zip"))
    assert counts(store.select().export(tmp_path / "out", "seamseg", images="link")) == {
        "images_not_linked": 6
    }
    assert files_of(tmp_path / "out/img") == files_of(tmp_path / "streets/img")
    with pytest.raises(UsageError, match="a dataset's source"):
        store.select().export(tmp_path / "a.zip", "seamseg", overwrite=True)


def test_a_bad_file_is_named_inside_its_archive_and_can_be_skipped(streets, tmp_path):
    (tmp_path / "streets/msk/0002.png").write_text("broken")
    _, report = ingested(tmp_path / "other", pack(tmp_path / "streets", tmp_path / "a.zip"), on_error="skip")
    assert report.samples == 5
    assert report.skipped[0].reason.startswith(f"{tmp_path}/a.zip/streets/msk/0002.png: it is not a PNG")


def test_a_bucket_that_refuses_skips_no_sample(streets, tmp_path, request, monkeypatch):
    source = placed("bucket", tmp_path / "streets", request)
    client = Bucket().filesystem()
    read = client.cat_file

    def refusing(path, **options):
        if path.endswith("0002.png"):
            raise PermissionError("Access Denied")
        return read(path, **options)

    monkeypatch.setattr(client, "cat_file", refusing)
    with pytest.raises(StoreError, match=r"0002\.png: Access Denied"):
        ingested(tmp_path / "other", source, on_error="skip")


def test_places_that_cannot_be_read_are_named(streets, tmp_path, bucket):
    (tmp_path / "a.7z").write_bytes(b"7z")
    for source, error, words in (
        (f"{bucket}/absent", DataError, "does not exist"),
        (f"{bucket}-absent/a.zip", DataError, "does not exist"),
        (bucket.replace("//", "/"), UsageError, "s3://bucket/prefix"),
        ("gs://bucket/a", UsageError, "a local path or an s3:// URL"),
        (tmp_path / "a.7z", DataError, "Unpack it"),
    ):
        with pytest.raises(error, match=words):
            streets[0].ingest(source, name="other")


@pytest.mark.parametrize("rest", [0, 2048])
def test_a_tar_with_zeros_in_place_of_members_is_refused(streets, tmp_path, rest):
    streets[0].select().export(tmp_path / "maps", "png")
    file = pack(tmp_path / "maps", tmp_path / "a.tar")
    with tarfile.open(file) as archive:
        starts = [member.offset for member in archive]
    data = bytearray(file.read_bytes())
    stop = starts[5] if rest else len(data)
    data[starts[3] : stop] = bytes(stop - starts[3])
    file.write_bytes(data)
    with pytest.raises(DataError, match="bytes of zeros"):
        ingested(tmp_path / "other", file)


def test_relocate_takes_the_folder_that_an_archive_was_unpacked_to(streets, tmp_path):
    store, _ = ingested(tmp_path / "other", pack(tmp_path / "streets", tmp_path / "a.zip"))
    store.relocate(tmp_path / "a.zip", tmp_path / "streets")
    assert np.array_equal(store.select().frames()[0].image(), photo_of(streets[1]["0000"][0]))


@pytest.mark.parametrize("format_", [None, "seamseg"])
def test_a_readme_beside_the_one_folder_is_passed_over(streets, tmp_path, format_):
    file = pack(tmp_path / "streets", tmp_path / "download.zip")
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("README.txt", "Streets.")
        archive.writestr("paper.pdf", "")
    assert everything(ingested(tmp_path / "other", file, format=format_)[0]) == everything(streets[0])


def with_rule(monkeypatch, rule):
    """`rule` stands before each request for a listing or a header, and may answer in moto's place."""
    client = Bucket().filesystem()
    call = client.call_s3
    monkeypatch.setattr(client, "call_s3", lambda method, **given: rule(method, given, call))


def test_an_archive_that_may_not_be_listed_is_read(streets, tmp_path, request, monkeypatch):
    def only_reading(method, given, call):
        """As S3 documents it for one who lacks ListBucket: an absent key is forbidden too."""
        if method == "head_object":
            with suppress(FileNotFoundError):
                return call(method, **given)
        code = "403" if method == "head_object" else "AccessDenied"
        raise PermissionError("Access Denied") from ClientError({"Error": {"Code": code}}, method)

    source = placed("bucket zip", tmp_path / "streets", request)
    with_rule(monkeypatch, only_reading)
    assert everything(ingested(tmp_path / "other", source)[0]) == everything(streets[0])
    with pytest.raises(StoreError, match="Access Denied"):
        ingested(tmp_path / "third", source.replace("streets", "absent"))


def test_a_listing_may_start_with_an_empty_page(streets, tmp_path, request, monkeypatch):
    def empty_at_first(method, given, call):
        if method == "list_objects_v2" and "ContinuationToken" not in given:
            return {"IsTruncated": True, "NextContinuationToken": "more"}
        return call(method, **{key: value for key, value in given.items() if value != "more"})

    source = placed("bucket", tmp_path / "streets", request)
    with_rule(monkeypatch, empty_at_first)
    assert everything(ingested(tmp_path / "other", source)[0]) == everything(streets[0])
