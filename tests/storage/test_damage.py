"""Damage to a store is never a wrong answer, and upkeep never deletes what would repair it."""

import json
import random
import shutil
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from arrowseg import ArrowsegError, Store, StoreError
from tests.builders import append, effort, files_of, write_seamseg

NOW = timedelta(0)


@pytest.fixture
def path(tmp_path, small_files, monkeypatch):
    # So that blobs are left to Parquet's own checksums, as they are in a large file.
    monkeypatch.setattr("arrowseg.storage.checksums._WORTH_SKIPPING", 1)
    write_seamseg(tmp_path / "streets", 4, photos=True)
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "streets", embed=True, workers=1)
    return tmp_path / "store"


def flip(file, rng):
    sound = file.read_bytes()
    data = bytearray(sound)
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    file.write_bytes(data)
    return sound


def exported(store, out):
    store.select(split="train").export(out, "seamseg", overwrite=True)
    return files_of(out)


READS = {
    "stream": lambda store, _: [
        (m.video_id, m.label, m.array.tobytes()) for m in store.select("area > 9").masks()
    ],
    "frames": lambda store, _: [
        (f.video_id, f.labels, f.masks().tobytes(), f.image().tobytes()) for f in store.select().frames()
    ],
    "function": lambda store, _: store.select("mask_area(mask) > 20").count(),
    "table": lambda store, _: store.select(label="car", split="train").to_arrow().to_pylist(),
    "sql": lambda store, _: store.sql(
        "FROM annotations JOIN samples USING (dataset, video_id) ORDER BY annotation_id"
    ).fetchall(),
    "info": lambda store, _: store.info().to_dict(),
    "export": exported,
}


def test_after_any_flipped_bit_each_read_is_right_or_a_clear_error(path, tmp_path):
    expected = {name: read(Store.open(path), tmp_path / "out") for name, read in READS.items()}
    files = sorted(
        [*path.glob("_data/*/*"), *[*path.glob("_data/annotations/*")] * 3, max(path.glob("_log/*"))]
    )
    rng, refused, flips = random.Random(0), 0, effort(30, 120)
    for _ in range(flips):
        sound = flip(file := rng.choice(files), rng)
        try:
            store = Store.open(path)
            for name, read in READS.items():
                with suppress(ArrowsegError):
                    refused += 1
                    assert read(store, tmp_path / "out") == expected[name], (name, file)
                    refused -= 1
        except StoreError:
            refused += 1
        file.write_bytes(sound)
    assert refused > 1.5 * flips


def test_every_bit_of_the_header_of_a_page_of_blobs_is_harmless_or_seen(path):
    def blobs():
        return [(mask.annotation_id, mask.array.tobytes()) for mask in store.select().masks()]

    store = Store.open(path)
    expected, file = blobs(), min(path.glob("_data/annotations/*"))
    query = "SELECT min(data_page_offset) FROM parquet_metadata(?) WHERE path_in_schema = 'mask'"
    [(start,)], sound = store.sql(query, [str(file)]).fetchall(), file.read_bytes()
    for bit in range(8 * 32):
        data = bytearray(sound)
        data[start + bit // 8] ^= 1 << bit % 8
        file.write_bytes(data)
        with suppress(ArrowsegError):
            assert blobs() == expected


def test_edits_and_upkeep_of_a_damaged_store_lose_nothing_that_a_repair_needs(path, tmp_path):
    def rows(store):
        return store.select("label != 'sky'").to_arrow().to_pylist()

    append(Store.open(path), "a")
    append(Store.open(path), "b")
    Store.open(path).compact(dataset="boxes")
    expected, rng = rows(Store.open(path)), random.Random(1)
    for number in range(40):
        copy = shutil.copytree(path, tmp_path / str(number), symlinks=True)
        sound = flip(file := rng.choice(sorted([*copy.glob("_data/*/*"), *copy.glob("_log/*")])), rng)
        for step in (
            lambda store: store.select(label="sky").delete(),
            lambda store: store.compact(),
            lambda store: store.vacuum(retain=NOW, dry_run=False),
        ):
            with suppress(ArrowsegError):
                step(Store.open(copy))
        if file.exists():
            file.write_bytes(sound)
        assert rows(Store.open(copy)) == expected


def test_vacuum_keeps_the_older_copy_of_rows_whose_newer_one_is_damaged(tmp_path):
    store = Store.create(tmp_path / "store")
    append(store, "a")
    append(store, "b")
    before = set(tmp_path.glob("store/_data/annotations/*"))
    store.compact()
    [merged] = set(tmp_path.glob("store/_data/annotations/*")) - before
    for damage in (lambda: flip(merged, random.Random(0)), merged.unlink):
        damage()
        with pytest.raises(StoreError, match=merged.name):
            store.vacuum(retain=NOW, dry_run=False)
    assert Store.open(store.path, 2).select().count() == 2


def test_a_frame_sees_damage_that_comes_after_its_first_read(path):
    frames = Store.open(path).select().frames()
    first, blob = frames[0].masks(), Store.open(path).select().to_arrow()["mask"][0].as_py()
    [file] = (file for file in path.glob("_data/annotations/*") if blob in file.read_bytes())
    sound = file.read_bytes()
    file.write_bytes(sound.replace(blob, blob[:9] + bytes([blob[9] ^ 1]) + blob[10:]))
    with pytest.raises(StoreError, match=file.name):
        frames[0].masks()
    file.write_bytes(sound)
    assert np.array_equal(frames[0].masks(), first)


def test_a_released_store_is_checked_by_its_hashes_until_compact_adds_checksums(tmp_path):
    path = shutil.copytree(Path(__file__).parents[1] / "stores/format-1", tmp_path / "store")
    expected = Store.open(path).select().to_arrow()
    file = path / Store.open(path)._snapshot.manifest.files("annotations")[0].path
    sound = flip(file, random.Random(0))
    with pytest.raises(StoreError, match="checksum"):
        Store.open(path).select("area > 0").count()
    file.write_bytes(sound)
    Store.open(path).compact()
    [part, *_] = json.loads(max(path.glob("_log/*.json")).read_text())["datasets"][0]["parts"]
    assert ("crc32_without_blobs" in part["annotations"], Store.open(path).select().to_arrow()) == (
        True,
        expected,
    )


def test_vacuum_spares_the_files_of_a_lost_manifest_and_passes_over_strays(streets, tmp_path):
    store, log = streets[0], tmp_path / "store/_log"
    store.ingest(tmp_path / "streets", mode="replace")
    newest = log / f"{2:020}.json"
    kept = newest.rename(log / f"{1:020} (1).json")
    behind = Store.open(store.path)
    assert [finding.code for finding in behind.validate().findings] == ["missing_file"]
    with pytest.raises(StoreError, match="deleted nothing"):
        behind.vacuum(retain=timedelta(0), dry_run=False)
    newest.write_bytes(kept.read_bytes())
    assert store.vacuum(retain=timedelta(0), dry_run=False).files
    assert store.validate(deep=True).ok
