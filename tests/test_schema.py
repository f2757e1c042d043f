"""`schema/` against the library. Run as a module, this writes the generated files again."""

import hashlib
import json
import re
from pathlib import Path

import jsonschema
import msgspec
import pyarrow.parquet as pq
import pytest

from arrowseg.model.tables import SCHEMAS
from arrowseg.storage.manifest import Manifest
from tests.builders import rows_of, seamseg_store

SCHEMA = Path(__file__).parents[1] / "schema"
GENERATED = {
    "tables.json": {
        table: [{"name": field.name, "type": str(field.type), "nullable": field.nullable} for field in schema]
        for table, schema in SCHEMAS.items()
    },
    "manifest.schema.json": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Manifest),
    },
}


@pytest.mark.parametrize("name", GENERATED)
def test_the_generated_files_are_current(name):
    assert json.loads((SCHEMA / name).read_text()) == json.loads(json.dumps(GENERATED[name]))


def test_the_text_describes_every_column():
    text = (SCHEMA / "README.md").read_text()
    assert [name for schema in SCHEMAS.values() for name in schema.names if f"`{name}`" not in text] == []


def test_a_reader_written_from_the_text_gets_the_rows(tmp_path):
    store, _ = seamseg_store(tmp_path, photos=True)
    root = tmp_path / "store"
    newest = max(file for file in (root / "_log").iterdir() if re.fullmatch(r"\d{20}\.json", file.name))
    manifest = json.loads(newest.read_text())
    jsonschema.validate(manifest, json.loads((SCHEMA / "manifest.schema.json").read_text()))
    for table in ("samples", "annotations", "splits", "assets"):
        files = [part[table] for dataset in manifest["datasets"] for part in dataset["parts"]]
        assert [row for file in files for row in pq.read_table(root / file["path"]).to_pylist()] == rows_of(
            store, table
        )
        for file in files:
            assert hashlib.sha256((root / file["path"]).read_bytes()).hexdigest() == file["sha256"]


def test_annotation_ids_follow_the_text(tmp_path):
    store, _ = seamseg_store(tmp_path)
    for row in rows_of(store):
        digest = hashlib.blake2b(f"streets\0{row['video_id']}".encode(), digest_size=8).digest()
        z = (int.from_bytes(digest, "little") + row["segment_id"] * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        assert row["annotation_id"] == (z ^ z >> 31) >> 1


if __name__ == "__main__":
    for name, document in GENERATED.items():
        text = re.sub(
            r'\{\s+("name": .*,)\s+(.*,)\s+(.*)\s+\}', r"{\1 \2 \3}", json.dumps(document, indent=2)
        )
        (SCHEMA / name).write_text(text + "\n")
