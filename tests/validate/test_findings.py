"""Each rule, broken on disk behind the library's back."""

import hashlib
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from arrowseg import Store, masks
from arrowseg.validate.findings import FINDINGS
from tests.builders import rectangle, run
from tests.masks import vidlabel_blob

SQUARE = rectangle(2, 2, 8, 8)
SQUARE_ROW = {"mask": masks.encode(SQUARE), "x0": 2, "y0": 2, "x1": 8, "y1": 8, "area": 36}


def rewrite(root, table, change):
    """Change a table's rows, and make the manifest agree with the new file."""
    log = root / "_log" / f"{1:020}.json"
    manifest = json.loads(log.read_text())
    dataset = manifest["datasets"][0]
    entry = dataset["labels"] if table == "labels" else dataset["parts"][0][table]
    old = pq.read_table(root / entry["path"])
    rows = old.to_pylist()
    new = rows[0].update(change) if isinstance(change, dict) else change(rows)
    new = (
        new
        if isinstance(new, pa.Table)
        else pa.Table.from_pylist(rows, pa.schema(zip(old.column_names, old.schema.types, strict=True)))
    )
    pq.write_table(new, root / entry["path"])
    data = (root / entry["path"]).read_bytes()
    entry.update(bytes=len(data), sha256=hashlib.sha256(data).hexdigest(), rows=len(rows))
    del manifest["checksum"], entry["crc32_without_blobs"]
    log.write_text(json.dumps(manifest))


def repeat(rows):
    rows.insert(0, rows[0])


QUICK = [
    ("missing_value", "annotations", {"label": None}),
    ("bad_kind", "annotations", {"kind": "blob"}),
    ("bad_origin", "annotations", {"origin": "robot"}),
    ("bad_status", "annotations", {"status": "fine"}),
    ("bad_confidence", "annotations", {"confidence": 2}),
    ("bad_frame_range", "annotations", {"end_frame": 1}),
    ("bad_frame_range", "assets", {"frame": 1}),
    ("bad_geometry", "annotations", {"mask": None}),
    ("bad_box", "annotations", {"x0": 99}),
    ("bad_box", "annotations", {"x0": None}),
    ("bad_extra", "annotations", {"extra": "{"}),
    ("bad_blob", "annotations", {"mask": b"\x01\x02"}),
    ("bad_codec", "annotations", {"mask_codec": "edge_delta"}),
    ("wrong_frame_size", "annotations", {"mask": masks.encode(SQUARE.T)}),
    ("wrong_box", "annotations", SQUARE_ROW | {"x0": 1}),
    ("wrong_area", "annotations", SQUARE_ROW | {"area": 37}),
    ("unknown_label", "annotations", {"label": "ghost"}),
    ("unknown_sample", "annotations", {"video_id": "ghost"}),
    ("unknown_sample", "splits", {"video_id": "ghost"}),
    ("unknown_sample", "assets", {"video_id": "ghost"}),
    ("wrong_dataset", "annotations", {"dataset": "other"}),
    ("wrong_bounds", "annotations", {"segment_id": 999}),
    (
        "duplicate_annotation_id",
        "annotations",
        lambda rows: rows[0].update(annotation_id=rows[-1]["annotation_id"]),
    ),
    ("out_of_order", "annotations", list.reverse),
    ("wrong_schema", "annotations", lambda rows: pa.Table.from_pylist(rows).drop_columns("area")),
    ("duplicate_sample", "samples", repeat),
    ("rows_on_unlabelled", "samples", {"labelled": False}),
    ("bad_size", "samples", {"width": 0}),
    ("bad_georeference", "samples", {"west": 5}),
    ("duplicate_split", "splits", repeat),
    ("duplicate_label", "labels", repeat),
    ("bad_color", "labels", {"color": "red"}),
    ("unknown_root", "assets", {"root_id": 4}),
    ("bad_path", "assets", {"path": "../x.png"}),
]
DEEP = [
    ("wrong_area", "annotations", SQUARE_ROW | {"area": 35}),
    (
        "wrong_box",
        "annotations",
        SQUARE_ROW | {"x0": 0, "mask": vidlabel_blob.encode(SQUARE, box=(0, 2, 8, 8))},
    ),
    ("bad_blob", "annotations", SQUARE_ROW | {"mask": SQUARE_ROW["mask"][:-1]}),
]
FILES = {
    "missing_file": lambda file: file.unlink(),
    "wrong_file_size": lambda file: file.write_bytes(file.read_bytes() + b"\0"),
    "unreadable_file": lambda file: file.write_bytes(bytes(file.stat().st_size)),
}


def found(root, deep=False):
    report = Store.open(root).validate(deep=deep)
    assert report.ok == (not report.findings)
    assert all(finding.count and finding.examples for finding in report.findings)
    return {finding.code for finding in report.findings}


@pytest.fixture
def root(streets, tmp_path):
    assert found(tmp_path / "store", deep=True) == set()
    return tmp_path / "store"


@pytest.mark.parametrize(("code", "table", "change"), QUICK, ids=[f"{c[0]} in {c[1]}" for c in QUICK])
def test_the_quick_check_finds(root, code, table, change):
    rewrite(root, table, change)
    assert code in found(root) <= found(root, deep=True)


@pytest.mark.parametrize(("code", "table", "change"), DEEP, ids=[case[0] for case in DEEP])
def test_only_the_deep_check_finds(root, code, table, change):
    rewrite(root, table, change)
    assert (found(root), found(root, deep=True)) == (set(), {code})


@pytest.mark.parametrize("table", ["annotations", "samples", "labels"])
@pytest.mark.parametrize("code", FILES)
def test_a_file_unlike_its_entry_is_found(root, code, table):
    FILES[code](next((root / "_data" / table).iterdir()))
    assert code in found(root)
    assert run("validate", root).exit_code == 1


def test_a_flipped_byte_is_found_wherever_it_is(root):
    for file in root.glob("_data/*/*"):
        data = file.read_bytes()
        for at in range(0, len(data), len(data) // 12):
            file.write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
            assert "wrong_hash" in found(root, deep=True)
        file.write_bytes(data)


def test_a_damaged_earlier_manifest_is_found(root):
    (root / "_log" / f"{0:020}.json").write_text("{")
    assert found(root, deep=True) == {"damaged_manifest"}


def test_missing_images_are_a_warning(root, tmp_path):
    shutil.rmtree(tmp_path / "streets")
    report = json.loads(run("validate", root, "--json").stdout)
    assert (report["ok"], [warning["code"] for warning in report["warnings"]]) == (True, ["missing_image"])


def test_every_code_has_a_test():
    tested = {case[0] for case in QUICK} | {*FILES, "wrong_hash", "damaged_manifest"}
    # The columns' types leave no way to store a bad_number.
    assert FINDINGS.keys() - tested == {"bad_number"}
