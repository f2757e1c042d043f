"""One suite for every format: out, and back in through our reader or an independent one."""

import json
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
import yaml
from pycocotools import mask as coco_masks
from pyproj import Transformer

from arrowseg import Store
from arrowseg.formats.catalog import WRITINGS
from arrowseg.formats.loading import load_writer
from tests.builders import counts, files_of
from tests.formats.shards import FORMATS as SHARDS
from tests.formats.shards import read_shards
from tests.masks import edge_delta_blob, vidlabel_blob
from tests.masks.shapes import random_mask

HEIGHT, WIDTH, BOUNDS = 30, 40, (7.5, 48.2, 7.6, 48.3)
LABELS = ["road", 'it\'s "é": #1', "=2+2"]
SAMPLES = {"007": ["train"], "a b;*[é]": ["train", "val"], "no split": [], "negative": ["val"]}
NAMES = list(WRITINGS)
INDEPENDENT = ("yolo", "parquet", "geoparquet", *SHARDS)


def inside(shape):
    return shapely.contains_xy(shape, *np.meshgrid(np.arange(WIDTH) + 0.5, np.arange(HEIGHT) + 0.5))


def even_odd(points):
    """The pixel centres that a ray to the left leaves through an odd number of sides."""
    mask, (x, y) = (
        np.zeros((HEIGHT, WIDTH), bool),
        np.meshgrid(np.arange(WIDTH) + 0.5, np.arange(HEIGHT) + 0.5),
    )
    for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
        if y0 != y1:
            mask ^= ((y0 > y) != (y1 > y)) & (x > x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return mask


def from_yolo(out):
    names = yaml.safe_load((out / "data.yaml").read_text())["names"]
    for file in {file.name: file for file in out.glob("labels/*/*.txt")}.values():
        for number, *shares in map(str.split, file.read_text().splitlines()):
            points = np.array(shares, float).reshape(-1, 2)
            assert 0 <= points.min() <= points.max() <= 1
            yield file.stem, names[int(number)], even_odd(points * (WIDTH, HEIGHT))


def from_parquet(out):
    for row in pq.read_table(out / "annotations").to_pylist():
        codec = vidlabel_blob if row["mask_codec"] == "bitpack_zstd" else edge_delta_blob
        yield row["video_id"], row["label"], codec.decode(row["mask"])


def from_geoparquet(out):
    (left, right), (bottom, top) = Transformer.from_crs(4326, 3857, always_xy=True).transform(
        BOUNDS[::2], BOUNDS[1::2]
    )
    for row in geopandas.read_parquet(out).to_crs(3857).itertuples():
        scale = (WIDTH / (right - left), HEIGHT / (bottom - top))
        yield (
            row.video_id,
            row.label,
            inside(shapely.transform(row.geometry, lambda p, s=scale: (p - (left, top)) * s)),
        )


def from_shards(name, out):
    frames = {frame["video_id"]: frame for split in read_shards(name, out).values() for frame in split}
    for video_id, frame in frames.items():
        for entry in frame["objects"]:
            yield video_id, entry["label"], coco_masks.decode(entry["rle"]).astype(bool)


def read_back(name, out, store):
    if name in SHARDS:
        return list(from_shards(name, out))
    if reader := {"yolo": from_yolo, "parquet": from_parquet, "geoparquet": from_geoparquet}.get(name):
        return list(reader(out))
    store.ingest(out, name="back", like="source" if name == "coco-results" else None)
    assert store.validate(deep=True).ok
    return [(mask.video_id, mask.label, mask.array) for mask in store.select(dataset="back").masks()]


def comparable(rows):
    return sorted((video_id, label, mask.tobytes()) for video_id, label, mask in rows)


@pytest.fixture(params=["bitpack_zstd", "edge_delta"])
def source(request, tmp_path):
    """Masks with holes and islands, one to a label and apart, which every format can hold."""
    rng, store, rows = np.random.default_rng(5), Store.create(tmp_path / "store"), []
    with store.write("source", codec=request.param) as writer:
        writer.add_labels(LABELS)
        for key, splits in SAMPLES.items():
            writer.add_sample(key, width=WIDTH, height=HEIGHT, splits=splits, bounds=BOUNDS)
            free = np.ones((HEIGHT, WIDTH), bool)
            for label in LABELS if key != "negative" else ():
                while not 0 < (mask := random_mask(rng, free.shape) & free).sum() < free.sum() / 2:
                    pass
                free &= ~mask
                writer.add_annotations([{"label": label, "mask": mask}], key)
                rows.append((key, label, mask))
    return store, rows


@pytest.mark.parametrize("name", NAMES)
def test_every_pixel_id_and_label_survives(source, tmp_path, name):
    store, rows = source
    report = store.select().export(tmp_path / "out", name)
    assert (report.samples, report.annotations) == (4, 9)
    assert comparable(read_back(name, tmp_path / "out", store)) == comparable(rows)
    if name not in INDEPENDENT and "splits" in load_writer(name).holds:
        splits = defaultdict(list, {frame.video_id: [] for frame in store.select(dataset="back").frames()})
        for key, split in store.sql(
            "SELECT video_id, split FROM splits WHERE dataset = 'back' ORDER BY 2"
        ).fetchall():
            splits[key].append(split)
        assert splits == SAMPLES


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("source", ["bitpack_zstd"], indirect=True)
class TestEachFormat:
    def test_a_subset_is_a_valid_dataset(self, source, tmp_path, name):
        store, rows = source
        store.select(label=LABELS[1:], split="train").export(tmp_path / "out", name)
        expected = [row for row in rows if row[1] != "road" and "train" in SAMPLES[row[0]]]
        assert comparable(read_back(name, tmp_path / "out", store)) == comparable(expected)

    def test_an_empty_selection_is_a_valid_dataset(self, source, tmp_path, name):
        store, _ = source
        store.select("false").export(tmp_path / "out", name)
        assert read_back(name, tmp_path / "out", store) == []

    def test_shards_change_nothing(self, source, tmp_path, name):
        store, rows = source
        with ThreadPoolExecutor(2) as threads:
            store.select().export(tmp_path / "many", name, executor=threads, workers=3)
        store.select().export(tmp_path / "one", name)
        if "parquet" in name:
            assert comparable(read_back(name, tmp_path / "many", store)) == comparable(rows)
        else:
            assert files_of(tmp_path / "many") == files_of(tmp_path / "one")

    def test_what_it_cannot_hold_is_counted(self, source, tmp_path, name):
        store, _ = source
        with store.write("rich") as writer:
            writer.add_sample("a", width=2, height=2, bounds=BOUNDS)
            rows = [{"label": "r", "kind": "raster", "mask": np.ones((2, 2), np.uint8)}, {"label": "m"}]
            writer.add_annotations([*rows, {"label": "b", "box": (0, 0, 1, 1), "track_id": 3}], "a")
        report = store.select(dataset="rich").export(tmp_path / "out", name)
        lost = sum(count for code, count in counts(report).items() if code.endswith("_rows_lost"))
        assert report.annotations + lost == 3
        keeps_tracks = name in ("vidlabel", "parquet", "geoparquet", *SHARDS)
        assert keeps_tracks != bool({"track_id_lost", "box_rows_lost"} & counts(report).keys())
        as_json = json.loads(json.dumps(report.to_dict(), allow_nan=False))
        assert {warning["code"]: warning["count"] for warning in as_json["warnings"]} == counts(report)
