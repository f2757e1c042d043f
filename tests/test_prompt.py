"""`arrowseg sql` with no query: statements from a pipe, and a prompt on a real terminal."""

import os
import sys

import pexpect
import pyarrow.parquet as pq
import pytest

from arrowseg import Store
from tests.builders import append, run

UP, TAB = "\x1b[A", "\t"


@pytest.fixture
def store(tmp_path):
    store = Store.create(tmp_path / "store")
    append(store, "a")
    store.save_table("my notes", {"remark": ["seen " * 2]})
    return store.path


def test_a_pipes_statements_run_in_turn_on_one_connection(store):
    script = """\ufeffCREATE TEMP MACRO twice(n) AS 2 * n;;
        CREATE TEMP TABLE t (n INT); -- a comment;
        /* SELECT 'never';
           SELECT 'nor this'; */
        INSERT INTO t SELECT area FROM annotations;
        SELECT 'é;
x' AS a; PIVOT annotations ON label USING sum(area) GROUP BY video_id;
        SELECT twice(n) AS b FROM t"""
    result = run("sql", store, "--output", "csv", input=script.replace("\n        ", "\r\n").encode())
    assert (result.exit_code, result.stdout) == (0, 'a\n"é;\nx"\nvideo_id,thing\na,28\nb\n56\n')


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (b"FROM nowhere", "nowhere"),
        (b"CREATE TABLE t AS SELECT 1", "would be lost"),
        (b"SELECT '\xe9'", "UTF-8"),
    ],
)
def test_a_pipe_stops_at_its_first_error(store, wrong, message):
    result = run("sql", store, "--output", "csv", input=b"SELECT 1 AS a;\n" + wrong + b";\nSELECT 2;")
    assert (result.exit_code, result.stdout, message in result.stderr) == (2, "a\n1\n", True)


def test_a_pipe_may_write_to_an_attached_database_or_a_file(store, tmp_path):
    script = f"ATTACH '{tmp_path}/own.db'; CREATE TABLE own.t AS SELECT area FROM annotations; FROM own.t;"
    assert run("sql", store, "--output", "csv", input=script).stdout == "area\n28\n"
    assert (
        run("sql", store, "-o", tmp_path / "a.parquet", input="SELECT area FROM annotations").exit_code == 0
    )
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [{"area": 28}]
    assert run("sql", store, input="-- nothing\n").exit_code == 0


class Terminal:
    def __init__(self, store, home):
        settings = {"HOME": str(home), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        command = ["-m", "arrowseg", "sql", store, "--output", "csv"]
        self.child = pexpect.spawn(
            sys.executable, command, env=os.environ | settings, encoding="utf-8", timeout=60
        )
        self.child.expect_exact("arrowseg>")

    def type(self, *steps):
        """Keys, and what must appear after them, in turn."""
        for keys, shown in zip(steps[::2], steps[1::2], strict=True):
            self.child.send(keys)
            self.child.expect_exact(shown)

    def ask(self, keys, answer):
        self.type(keys + "\r", answer, "", "arrowseg>")

    def leave(self, keys):
        self.child.send(keys)
        self.child.expect(pexpect.EOF)
        self.child.close()
        assert self.child.exitstatus == 0


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_the_prompt_completes_survives_errors_and_remembers(store, tmp_path):
    terminal = Terminal(store, tmp_path)
    terminal.type(f"SELECT mask_peri{TAB}", "meter", f"(mask) * 1000, a.is_cr{TAB}", "owd")
    terminal.type("\r", "...>", f"FROM datas{TAB}", "et", f"s, annotations a, my{TAB}", 'notes"')
    terminal.ask(";", "22000,false")
    terminal.ask("FROM nowhere;", "Error: Catalog Error")
    terminal.ask("CREATE TEMP MACRO ninefold(n) AS 9 * n; SELECT 11 * 11;", "121")
    terminal.type(f"SELECT ninef{TAB}", "old")
    terminal.ask("(111);", "999")
    terminal.type("SELECT 12 * 12; SELECT sum(hash(range)) FROM range(10000000000000);\r", "144")
    terminal.type("\x03", "Interrupted.", "", "arrowseg>")
    terminal.ask("SELECT ninefold(area) FROM annotations;", "252")
    terminal.ask("SELECT 7 * 111 AS secret;", "777")
    terminal.leave("\x04")
    again = Terminal(store, tmp_path)
    again.type(UP, "ninefold(area)")
    again.type("\x03", "Interrupted.", "", "arrowseg>")
    again.leave("exit\r")
