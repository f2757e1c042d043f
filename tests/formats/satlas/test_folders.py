import os
from datetime import date

import numpy as np
import pytest
from pyproj import Transformer

from arrowseg.diagnostics.errors import ArrowsegError, DataError, UsageError
from arrowseg.formats.satlas.layout import detect
from arrowseg.io.volumes.addresses import locate
from tests.builders import counts
from tests.formats.satlas.folders import IDS, TCI, build, ingest, query

SPLITS = "SELECT dataset, video_id, split FROM splits ORDER BY ALL"
HEX = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    ("source", "datasets"),
    [
        ("", ["flood", "highres_point", "lowres_point", "point"]),
        ("labels", ["flood", "point"]),
        ("labels/flood", ["flood"]),
        ("lowres", ["lowres_point"]),
        ("highres/point", ["highres_point"]),
    ],
)
def test_any_level_of_the_tree_is_a_source_and_finds_its_splits(tmp_path, source, datasets):
    files = {f"{group}/point/1_2/gt.json": [] for group in ("labels", "lowres", "highres")}
    files |= {
        f"splits/{name}_val.json": [[1, 2]] for name in ("flood", "point", "lowres_point", "highres_point")
    }
    root = build(tmp_path / "root", files | {"labels/flood/1_2/gt.png": IDS % 3})
    store, report = ingest(root / source, tmp_path / "store")
    assert query(store, SPLITS) == [(name, "1_2", "val") for name in datasets]
    assert not report.warnings


def test_other_folders_are_not_claimed(tmp_path):
    files = {
        "high/root/labels/flood/1_2/gt.png": IDS,
        "yolo/labels/train/a.txt": "",
        "yolo/images/train/a.png": TCI,
    }
    build(tmp_path, files)
    assert not any(
        detect(locate(tmp_path / name)) for name in ("", "high", "yolo", "yolo/labels/train/a.txt")
    )
    with pytest.raises(ArrowsegError, match="root"):
        ingest(tmp_path / "high", tmp_path / "store")
    with pytest.raises(DataError, match="no Satlas task"):
        ingest(tmp_path / "high", tmp_path / "store", format="satlas")


def test_clutter_is_ignored_and_other_files_are_counted(tmp_path):
    files = {
        "labels/point/1_2/gt.json": [],
        "labels/point/1_2/images/a/tci.png": TCI,
        "splits/point_val.json": [],
    }
    folders = ["", "labels", "labels/point", "labels/point/1_2", "splits"]
    folders += ["labels/point/1_2/images", "labels/point/1_2/images/a"]
    names = [".DS_Store", "._tci.png", "Thumbs.db", ".ipynb_checkpoints/gt.json", "notes.md"]
    files |= {os.path.join(folder, name): "x" for folder in folders for name in names}
    store, report = ingest(build(tmp_path / "root", files), tmp_path / "store")
    assert counts(report) == {"unknown_file": len(folders)}
    assert query(store, "SELECT video_id, band FROM samples LEFT JOIN assets USING (video_id)") == [
        ("1_2", "tci")
    ]


def test_links_are_followed_and_a_dangling_image_is_a_warning(tmp_path):
    build(tmp_path, {"kept/gt.json": [], "kept/images/a/tci.png": TCI, "kept/images/b": None, "point": None})
    (tmp_path / "point/1_2").symlink_to(tmp_path / "kept")
    (tmp_path / "kept/images/b/tci.png").symlink_to(tmp_path / "gone.png")
    store, report = ingest(tmp_path / "point", tmp_path / "store")
    assert query(store, "SELECT video_id, width, frame_count FROM samples") == [("1_2", 4, 2)]
    assert [notice.count for notice in report.warnings] == [1]


@pytest.mark.parametrize("where", ["point/\udcff/gt.json", "point/1_2/images/\udcff/tci.png"])
def test_a_name_that_is_not_utf8_fails_its_example_alone(tmp_path, where):
    files = {
        "point/3_4/gt.json": [],
        where: TCI if where.endswith("png") else [],
        "splits/point_a.json": ["3_4"],
    }
    store, report = ingest(build(tmp_path / "root", files), tmp_path / "store", on_error="skip")
    assert len(report.skipped) == 1
    assert query(store, "SELECT video_id FROM samples") == [("3_4",)]


def test_a_frame_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("ARROWSEG_MAX_PIXELS", "11")
    source = build(tmp_path / "point", {"1_2/gt.json": [], "1_2/images/a/tci.png": TCI})
    with pytest.raises(DataError, match=r"tci\.png.*ARROWSEG_MAX_PIXELS"):
        ingest(source, tmp_path / "store")


def tile_bounds(x, y, zoom, tiles):
    half = np.pi * 6378137
    side = 2 * half / 2**zoom
    to_degrees = Transformer.from_crs(3857, 4326, always_xy=True).transform
    return (
        *to_degrees(x * side - half, half - (y + tiles) * side),
        *to_degrees((x + tiles) * side - half, half - y * side),
    )


@pytest.mark.parametrize(
    ("path", "size", "tile"),
    [
        ("flood/4267_2839/gt.png", 8, (4267, 2839, 13, 1)),
        ("flood/10_20_10_20/gt.png", 8, (10, 20, 13, 1)),
        ("flood/10_20_fire_1_2_10_20/gt.png", 8, (10, 20, 13, 1)),
        ("flood/10_20_175_320/gt.png", 8, (175, 320, 17, 1)),
        ("flood/10_20_fire_12_160_335/gt.png", 8, (160, 335, 17, 1)),
        (f"flood/10_20_{HEX}/gt.png", 1024, (10, 20, 13, 2)),
        ("smoke/10_20_0_10_20_fire_12/gt.txt", 0, (10, 20, 13, 1)),
        (f"flood/10_20_{HEX}/gt.png", 512, None),
        ("road_type/10_20_0_10_20/gt.txt", 0, None),
        ("flood/10_20_176_320/gt.png", 8, None),
        ("flood/8192_20/gt.png", 8, None),
        ("flood/007 l'été;[*%/gt.png", 8, None),
    ],
)
def test_the_folder_name_gives_the_georeference(tmp_path, path, size, tile):
    source = build(tmp_path / "root", {path: np.zeros((size, size), np.uint8) if size else "yes"})
    store, _ = ingest(source, tmp_path / "store")
    [row] = query(store, "SELECT video_id, tile_x, tile_y, zoom, west, south, east, north FROM samples")
    assert row[0] == path.split("/")[1]
    assert row[1:] == (pytest.approx((*tile[:3], *tile_bounds(*tile)), abs=1e-9) if tile else (None,) * 7)


def test_an_unlabelled_example_of_a_text_task_has_no_georeference(tmp_path):
    source = build(tmp_path / "kinds", {"1_2_0_1_2/images/a/tci.png": TCI, "3_4_0_3_4/gt.txt": "a"})
    assert query(ingest(source, tmp_path / "store")[0], "SELECT zoom FROM samples") == [(None,), (None,)]


def test_captures_are_in_time_order_with_the_labels_on_the_anchor(tmp_path):
    captures = {
        "b": None,
        "z_2020-13": None,
        "fp03-2020-12": date(2020, 12, 1),
        "image_2021-06-01": date(2021, 6, 1),
        "a_2022-03-04": date(2022, 3, 4),
        "anchor_2021-06-01": date(2021, 6, 1),
    }
    files = {f"1_2/images/{capture}/tci.png": TCI for capture in captures} | {"1_2/gt.png": IDS % 2}
    store, _ = ingest(build(tmp_path / "solar_farm", files), tmp_path / "store")
    assert query(store, "SELECT capture, captured_on FROM assets ORDER BY frame") == list(captures.items())
    assert query(store, "SELECT start_frame, frame_count FROM annotations, samples") == [(5, 6)]


def test_bands_may_be_small_jpeg_or_oddly_named(tmp_path):
    bands = {
        "tci.JPG": np.zeros((6, 8, 3), np.uint8),
        "b05.png": IDS,
        "b05.jpeg": IDS,
        "virtual:overlap_tci_0.png": TCI,
    }
    files = {f"1_2/images/a/{name}": image for name, image in bands.items()} | {
        "1_2/gt.json": [],
        "3_4/gt.json": [],
    }
    store, report = ingest(build(tmp_path / "point", files), tmp_path / "store")
    assert query(store, "SELECT band FROM assets") == [("b05",), ("tci",), ("virtual:overlap_tci_0",)]
    assert query(store, "SELECT width, height, frame_count FROM samples") == [(8, 6, 1), (512, 512, 1)]
    assert np.array_equal(store.select().frames()[0].image("b05"), IDS.repeat(2, 0).repeat(2, 1))
    assert counts(report) == {"unknown_file": 1}


def test_splits_list_tiles_or_names_and_the_longest_task_name_wins(tmp_path):
    files = {
        f"labels/{task}/{name}/gt.json": [] for task in ("a", "a_b") for name in ("1_2_x", "1_2_y", "1_23")
    }
    files |= {
        "splits/a_train.json": "\ufeff[[1, 2],\r\n [1, 2], [7, 7]]\r\n",
        "splits/a_b_my_val.json": ["1_23"],
    }
    store, report = ingest(build(tmp_path / "root", files), tmp_path / "store")
    assert query(store, SPLITS) == [
        ("a", "1_2_x", "train"),
        ("a", "1_2_y", "train"),
        ("a_b", "1_23", "my_val"),
    ]
    assert counts(report) == {"unknown_id": 1}


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ("lists", [("highres_point", "test"), ("lowres_point", "train_lowres"), ("lowres_point", "test")]),
        ("lists/test.json", [("highres_point", "test"), ("lowres_point", "test")]),
        ("named", [("lowres_point", "val")]),
    ],
)
def test_split_files_may_be_kept_elsewhere(tmp_path, splits, expected):
    lists = ["lists/train_lowres", "lists/test", "named/lowres_point_val", "named/ponds_val"]
    files = {f"root/{mode}/point/1_2/gt.json": [] for mode in ("lowres", "highres")}
    build(tmp_path, files | {f"{name}.json": [[1, 2]] for name in lists})
    store, _ = ingest(tmp_path / "root", tmp_path / "store", splits=[tmp_path / splits])
    assert query(store, SPLITS) == sorted((name, "1_2", split) for name, split in expected)


@pytest.mark.parametrize("content", [b"", {"a": 1}, [[1]], [["1", "2"]], [12]])
def test_a_broken_split_file_is_named(tmp_path, content):
    root = build(tmp_path / "root", {"labels/point/1_2/gt.json": [], "splits/point_val.json": content})
    with pytest.raises(DataError, match=r"point_val\.json"):
        ingest(root, tmp_path / "store")


def test_a_missing_split_file_is_refused(tmp_path):
    with pytest.raises(UsageError, match="nowhere"):
        ingest(
            build(tmp_path / "point", {"1_2/gt.json": []}), tmp_path / "store", splits=tmp_path / "nowhere"
        )
