import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowseg import DataError, Store
from arrowseg.model.tables import VIDLABEL_ANNOTATIONS
from tests.builders import counts, rectangle, rows_of
from tests.masks import vidlabel_blob

DOCUMENTS = {
    "manifest.json": {
        "spec_version": "0.5.0",
        "videos": ["clip"],
        "views": ["zoom"],
        "vocab_version": "3",
        "extra": {"a": 1},
    },
    "vocab.json": {
        "version": "3",
        "labels": [{"name": "car", "parent": None, "description": "Four wheels", "extra": {}}],
    },
    "videos/clip/metadata.json": {
        "video_id": "clip",
        "frame_count": 50,
        "fps": {"num": 30000, "den": 1001},
        "width": 24,
        "height": 32,
        "rotation": 90,
        "sources": [{"uri": "file:///clip.mp4"}],
        "codec": "h264",
        "extra": {},
    },
    "views/zoom.json": {
        "view_id": "zoom",
        "video_id": "clip",
        "region": {"x": 1, "y": 2, "width": 9, "height": 9},
        "allowed_labels": ["car"],
    },
}
COMMON = {
    "video_id": "clip",
    "label": "car",
    "origin": "human",
    "status": "approved",
    "start_frame": 3,
    "end_frame": 3,
}
CORNERS = {"x0": 2, "y0": 3, "x1": 9, "y1": 8}
ROWS = [
    COMMON
    | CORNERS
    | {"annotation_id": 4, "kind": "mask", "mask": vidlabel_blob.encode(rectangle(2, 3, 9, 8))}
    | {"mask_codec": "bitpack_zstd", "view_id": "zoom", "track_id": 1, "extra": '{"b":  2}'},
    COMMON | CORNERS | {"annotation_id": 9, "kind": "box", "confidence": 0.5, "tool": "t", "author": "a"},
    COMMON | {"annotation_id": 1, "kind": "marker", "start_frame": 4, "end_frame": 49},
]


def write(folder, rows=ROWS, schema=VIDLABEL_ANNOTATIONS):
    for name, document in DOCUMENTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(document))
    pq.write_table(pa.Table.from_pylist(rows, schema), folder / "videos/clip/annotations.parquet")
    return folder


def test_a_dataset_comes_back_with_every_column_and_key(tmp_path):
    store = Store.create(tmp_path / "store")
    store.ingest(write(tmp_path / "source"))
    assert store.sql("SELECT width, height FROM samples").fetchall() == [(32, 24)]
    assert store.select().export(tmp_path / "out", "vidlabel").warnings == ()
    assert {name: json.loads((tmp_path / "out" / name).read_text()) for name in DOCUMENTS} == DOCUMENTS
    source, out = (
        pq.read_table(tmp_path / name / "videos/clip/annotations.parquet") for name in ("source", "out")
    )
    assert out == source


def test_other_data_keeps_the_validators_rules(streets, tmp_path):
    store, _ = streets
    with store.write("streets", mode="append", codec="edge_delta") as writer:
        writer.add_sample("é/1", width=32, height=24)
        rows = [{"label": "car", "mask": rectangle(0, 0, n, n), "is_crowd": True} for n in (0, 5)]
        writer.add_annotations(rows, "é/1")
    empty = store.select("area = 0").count()
    assert counts(store.select().export(tmp_path / "out", "vidlabel")) == {
        "renamed": 1,
        "empty_shapes": empty,
    }
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest.keys() == DOCUMENTS["manifest.json"].keys()
    assert (
        manifest["vocab_version"] == json.loads((tmp_path / "out/vocab.json").read_text())["version"] == "1"
    )
    for video in manifest["videos"]:
        assert re.fullmatch(r"[A-Za-z0-9._-]+", video)
        table = pq.read_table(tmp_path / "out/videos" / video / "annotations.parquet")
        assert table.num_columns == 21
        assert table == table.sort_by([("start_frame", "ascending"), ("annotation_id", "ascending")])
        assert all(vidlabel_blob.decode(blob).any() for blob in table["mask"].to_pylist())
    store.ingest(tmp_path / "out")
    query = (
        "SELECT video_id, label, area, is_crowd, segment_id FROM annotations WHERE area > 0 AND dataset = ?"
    )
    assert store.sql(query, ["out"]).fetchall() == store.sql(query, ["streets"]).fetchall()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": [ROWS[0] | {"x0": 0}]}, "does not match its mask"),
        ({"rows": [ROWS[0] | {"mask": b"\x01"}]}, "damaged"),
        ({"rows": [ROWS[1] | {"video_id": "other"}]}, "rows of the video 'other'"),
        ({"rows": [ROWS[2] | {"end_frame": 50}]}, "bad_frame_range"),
        ({"schema": VIDLABEL_ANNOTATIONS.remove(20)}, "21 columns"),
    ],
)
def test_a_broken_table_is_refused(tmp_path, options, cause):
    store = Store.create(tmp_path / "store")
    with pytest.raises(DataError, match=cause):
        store.ingest(write(tmp_path / "source", **options))
    assert rows_of(store) == []


def test_a_link_to_a_table_that_is_gone_is_an_error(tmp_path):
    table = write(tmp_path / "source") / "videos/clip/annotations.parquet"
    table.unlink()
    table.symlink_to("unfetched")
    with pytest.raises(DataError, match=r"annotations\.parquet"):
        Store.create(tmp_path / "store").ingest(tmp_path / "source")


def test_what_the_validator_forbids_goes_to_extra_and_comes_back(tmp_path):
    store = Store.create(tmp_path / "store")
    store.ingest(write(tmp_path / "source"))
    store.select(kind="mask").relabel("not in the view")
    with store.write("source", mode="append") as writer:
        writer.add_sample("a", width=32, height=24)
        rows = [{"track_id": -1}, {"track_id": 4}, {"track_id": 4}, {"track_id": 4, "status": "rejected"}]
        rows += [{"origin": "x-My Tool"}, {"origin": "x-tool.2"}, {"box": (1, 1, 1, 5)}]
        writer.add_annotations([{"label": "car", "box": (0, 0, 2, 2)} | row for row in rows], "a")
    report = store.select().export(tmp_path / "out", "vidlabel")
    assert counts(report)["empty_shapes"] == 1
    ours, theirs = (
        pq.read_table(tmp_path / f"out/videos/{name}/annotations.parquet") for name in ("a", "clip")
    )
    assert ours["track_id"].to_pylist() == [None, 4, None, 4, None, None]
    assert ours["origin"].to_pylist()[-2:] == ["other", "x-tool.2"]
    assert theirs["view_id"].null_count == 3
    store.ingest(tmp_path / "out")
    query = (
        "SELECT video_id, label, track_id, origin, view_id FROM annotations WHERE area > 0 AND dataset = ?"
    )
    assert store.sql(query, ["out"]).fetchall() == store.sql(query, ["source"]).fetchall()


def test_a_video_of_unknown_length_is_as_long_as_its_rows_and_stays_unknown(tmp_path):
    name = "videos/clip/metadata.json"
    (write(tmp_path / "source") / name).write_text(json.dumps(DOCUMENTS[name] | {"frame_count": 0}))
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "source")
    store.select().export(tmp_path / "out", "vidlabel")
    assert rows_of(store, "samples")[0]["frame_count"] == 50
    assert json.loads((tmp_path / "out" / name).read_text())["frame_count"] == 0
