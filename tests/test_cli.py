import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from PIL import Image

from arrowseg.cli import convert, options
from arrowseg.formats.catalog import FORMATS
from arrowseg.masks.codecs import MASK_CODECS
from tests.builders import append, run


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "arrowseg", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in modules
    assert not modules & {"duckdb", "pyarrow", "numpy"}


def test_the_help_lists_what_exists():
    def listed(command):
        [help_] = (option.help for option in command.params if option.name == "format")
        return set(help_.removeprefix("One of ").partition(".")[0].split(", "))

    assert listed(convert.export) == {format_.name for format_ in FORMATS if format_.writing}
    assert listed(convert.ingest) == {format_.name for format_ in FORMATS if format_.reading}
    assert tuple(options.codec.choices) == MASK_CODECS


def test_the_demo_says_it_is_synthetic_runs_again_and_spares_other_folders(demo, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "copy", symlinks=True)
    result = run("demo", copy)
    assert (result.exit_code, result.stderr, "synthetic" in result.stdout) == (0, "", True)
    with Image.open(copy / "sheet.png") as sheet:
        assert sheet.width > 1000
    assert run("validate", copy / "store", "--deep").exit_code == 0
    assert run("demo", tmp_path).exit_code == 1


def test_results_go_to_stdout_and_warnings_to_stderr(streets, tmp_path):
    (tmp_path / "streets/notes.txt").write_text("x")
    result = run("ingest", tmp_path / "new", tmp_path / "streets")
    assert ("Ingested 6 samples" in result.stdout, "notes.txt" in result.stdout) == (True, False)
    assert "notes.txt" in result.stderr
    report = json.loads(run("ingest", tmp_path / "new", tmp_path / "streets", "--replace", "--json").stdout)
    assert (report["version"], report["warnings"][0]["code"]) == (2, "unknown_file")
    assert json.loads(run("info", tmp_path / "new", "--json").stdout)["datasets"][0]["by_split"] == {
        "train": 4,
        "val": 2,
    }


def test_sql_prints_and_writes_each_form(streets, tmp_path):
    store, _ = streets
    append(store, "-7", label="=cmd()")
    query = "SELECT video_id, label, area FROM annotations WHERE dataset = 'boxes'"
    row = {"video_id": "-7", "label": "=cmd()", "area": 28}
    assert "=cmd()" in run("sql", store.path, query).stdout
    assert (
        run("sql", store.path, "-", "--output", "csv", input=query).stdout
        == "video_id,label,area\n-7,'=cmd(),28\n"
    )
    assert ",=cmd()," in run("sql", store.path, query, "--output", "csv", "--no-escape").stdout
    assert json.loads(run("sql", store.path, query, "--output", "json").stdout) == [row]
    assert json.loads(run("sql", store.path, query, "--output", "json", "--version", 1).stdout) == []
    assert [run("sql", store.path, query, "-o", tmp_path / "it's.parquet").exit_code for _ in range(2)] == [
        0,
        1,
    ]
    assert pq.read_table(tmp_path / "it's.parquet").to_pylist() == [row]


def test_the_upkeep_commands(streets, tmp_path):
    path = streets[0].path
    (tmp_path / "streets").rename(tmp_path / "moved")
    steps = [("relocate", tmp_path / "streets", tmp_path / "moved"), ("compact", "--codec", "edge_delta")]
    steps += [
        ("drop", "streets"),
        ("restore", 3),
        ("vacuum", "--retain-days", 0),
        ("vacuum", "--retain-days", 0, "--yes"),
    ]
    outputs = [run(command, path, *arguments).stdout for command, *arguments in steps]
    assert ("Would delete 1 file" in outputs[-2], "Deleted 1 file" in outputs[-1]) == (True, True)
    operations = [version["operation"] for version in json.loads(run("history", path, "--json").stdout)]
    assert operations == ["create", "ingest", "relocate", "compact", "drop", "restore", "vacuum"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("info", "nothing"), 1, "no store at"),
        (("ingest", "fresh", "nothing"), 1, "does not exist"),
        (("ingest", "store", "streets"), 1, "--append or --replace"),
        (("ingest", "store", "streets", "--append", "--replace"), 2, "not both"),
        (("ingest", "streets/metadata.bin", "streets"), 1, "Cannot"),
        (("sql", "store", "SELECT split FROM annotations"), 2, "join `splits`"),
        (("vacuum", "store", "--retain-days", "nan"), 2, "give a number"),
        (("sql", "store", "SELEC 1"), 2, "syntax error"),
        (("sql", "store", "SELECT mask_area('junk')"), 1, "damaged"),
        (("sql", "store", "SELECT 1", "--version", 9), 2, "no version 9"),
        (("export", "store", "out", "--format", "cocoa"), 2, "Did you mean 'coco'"),
        (("export", "store", "out", "--format", "coco", "--label", "cars"), 2, "Did you mean 'car'"),
        (("show", "store", "-o", "no/folder.png"), 1, "Cannot write"),
        (("drop", "store", "street"), 2, "Did you mean 'streets'"),
    ],
)
def test_an_expected_error_is_a_few_plain_lines(streets, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert result.stderr.count("\n") <= 7
    assert not (tmp_path / "fresh").exists()


def test_json_output_is_always_json(streets):
    printed = run("sql", streets[0].path, "SELECT 'nan'::DOUBLE a, ['ab'::BLOB] b", "--output", "json").stdout
    assert json.loads(printed) == [{"a": None, "b": ["YWI="]}]


def test_no_header_or_cell_of_any_type_is_a_formula(streets):
    query = """SELECT '=a'::ENUM('=a') AS "=h", '@b'::VARIANT AS "-1", union_value(t := '+c') AS u,
        from_base64('+AAA') AS b, ['=d'] AS l, -1 AS n, '-2' AS t, NULL::VARCHAR AS e"""
    printed = run("sql", streets[0].path, query, "--output", "csv").stdout
    assert printed == "'=h,-1,u,b,l,n,t,e\n'=a,'@b,'+c,'+AAA,['=d'],-1,-2,\n"
    plain = run("sql", streets[0].path, query, "--output", "csv", "--no-escape").stdout
    assert plain.startswith("=h,-1,u,b,l,n,t,e\n=a,@b,+c,+AAA,")


def test_whole_sums_stay_exact_in_every_output(streets, tmp_path):
    n = 2**53 + 1
    query = f"SELECT sum({n}) AS s, [s] AS l, {{'HUGEINT': s::UHUGEINT}} AS t"
    for kind in ("csv", "json", "parquet"):
        assert run("sql", streets[0].path, query, "-o", tmp_path / f"out.{kind}").exit_code == 0
    rows = [{"s": n, "l": [n], "t": {"HUGEINT": n}}]
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows
    assert json.loads((tmp_path / "out.json").read_text()) == rows
    assert (tmp_path / "out.csv").read_text() == f"s,l,t\n{n},[{n}],{{'HUGEINT': {n}}}\n"
