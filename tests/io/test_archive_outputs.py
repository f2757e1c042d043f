"""An export to an archive's name."""

import os
import shutil

import pytest

from arrowseg import DataError, Store, StoreError, UsageError
from arrowseg.formats.catalog import READINGS, WRITINGS
from tests.builders import counts, files_of, rows_of
from tests.io.places import objects


def unpacked(archive, folder):
    shutil.unpack_archive(archive, folder, **({} if archive.suffix == ".zip" else {"filter": "data"}))
    return files_of(folder)


def read_back(source, format_, store):
    store = Store.create(store)
    store.ingest(source, format_)
    return rows_of(store), rows_of(store, "samples"), rows_of(store, "splits")


@pytest.mark.parametrize("name", ["out.zip", "out.tar", "out.tar.gz", "out.tgz"])
def test_an_archive_has_the_folders_files_with_copies_for_links(streets, tmp_path, name):
    everything, out = streets[0].select(), tmp_path / "exports" / name
    everything.export(tmp_path / "out", "seamseg")
    (out / "earlier").mkdir(parents=True)
    report = everything.export(out, "seamseg", images="link", overwrite=True, workers=2)
    assert unpacked(out, tmp_path / "unpacked") == files_of(tmp_path / "out")
    assert not (tmp_path / "unpacked/img/0000.png").is_symlink()
    assert (counts(report), os.listdir(out.parent)) == ({"images_not_linked": 6}, [name])


@pytest.mark.parametrize(("name", "images"), [("out.ZIP", "none"), ("out.tar", "copy")])
@pytest.mark.parametrize("format_", sorted(WRITINGS.keys() & READINGS.keys() - {"coco-results"}))
def test_ingest_reads_an_archive_as_it_reads_the_folder(streets, tmp_path, format_, name, images):
    images = "copy" if format_ == "yolo" else images  # Its labels cannot be read without the photos.
    for out in ("out", name):
        streets[0].select().export(tmp_path / out, format_, images=images)
    assert read_back(tmp_path / name, format_, tmp_path / "a") == read_back(
        tmp_path / "out", format_, tmp_path / "b"
    )


@pytest.mark.parametrize("name", ["out.zip", "out.tgz"])
def test_a_bucket_gets_one_object_in_which_an_empty_folder_survives(tmp_path, bucket, name):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_sample("1_1", width=512, height=512, labelled=False)
    store.select().export(f"{bucket}/{name}", "satlas")
    assert list(objects(f"{bucket}/")) == [name]
    assert store.ingest(f"{bucket}/{name}", name="again").samples == 1


def test_an_archive_in_a_bucket_has_the_folders_files(streets, tmp_path, bucket):
    for out in (tmp_path / "out", f"{bucket}/out.zip"):
        streets[0].select().export(out, "seamseg")
    (tmp_path / "fetched.zip").write_bytes(objects(f"{bucket}/")["out.zip"])
    assert unpacked(tmp_path / "fetched.zip", tmp_path / "unpacked") == files_of(tmp_path / "out")


def test_an_archive_is_replaced_only_on_request_by_a_whole_one_and_never_as_a_source(streets, tmp_path):
    store, out = streets[0], tmp_path / "exports/out.zip"
    store.select().export(out, "seamseg")
    before = files_of(out.parent)
    with store.write("streets", mode="append") as writer:
        writer.add_sample("a\\b", width=2, height=2)
    with pytest.raises(StoreError, match="exists"):
        store.select().export(out, "seamseg")
    with pytest.raises(DataError, match="A zip takes"):
        store.select().export(out, "seamseg", overwrite=True)
    store.ingest(out)
    with pytest.raises(UsageError, match="source"):
        store.select(dataset="out").export(out, "seamseg", overwrite=True)
    assert files_of(out.parent) == before
