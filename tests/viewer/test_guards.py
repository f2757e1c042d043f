"""Who the server answers, and what SQL from the page can do."""

import http.client
import re
import socket
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from arrowseg import UsageError
from tests.builders import files_of, run
from tests.viewer.conftest import Client
from tests.viewer.driving import viewing


def fetch(url, path, method="POST", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request(method, path, "{}" if method == "POST" else None, headers)
    with connection.getresponse() as response:
        found = response.status, response.read().decode(), response.headers
    connection.close()
    return found


def test_only_its_own_page_with_the_token_is_answered(store):
    with viewing(store.path) as (process, url):
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#token=[\w-]{43}", url)
        origin, token = url.split("/#token=")
        good = {"Authorization": f"Bearer {token}"}
        status, content, headers = fetch(url, "/api/about", **good, Origin=origin)
        assert (status, store.path in content) == (200, True)
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert not [name for name in headers if name.lower().startswith(("set-cookie", "access-control"))]
        for path, bad in [
            ("/api/about", {}),
            (f"/api/about?token={token}", {"Cookie": f"token={token}"}),
            ("/api/about", {"Authorization": f"Bearer {token[:-1]}"}),
            ("/api/about", {"Authorization": "Bearer é"}),
            ("/api/about", good | {"Origin": "http://elsewhere.invalid"}),
            ("/api/about", good | {"Origin": "http://127.0.0.1:1"}),
            ("/api/about", good | {"Origin": "null"}),
            ("/api/about", good | {"Host": "elsewhere.invalid"}),
        ]:
            status, content, _ = fetch(url, path, **bad)
            assert (status, store.path in content) == (403, False)
        assert fetch(url, "/", "GET", Host="elsewhere.invalid")[0] == 403
        assert {
            fetch(url, path, "GET")[0] for path in ("/../server.py", "/..%2Fserver.py", "/server.py")
        } == {404}
        listening = [own for own in psutil.Process(process.pid).net_connections() if own.status == "LISTEN"]
        assert [own.laddr.ip for own in listening] == ["127.0.0.1"]


def test_the_browser_gets_the_token_in_a_private_file_that_goes_at_the_end(store, tmp_path):
    browser, told = tmp_path / "browser", tmp_path / "told"
    browser.write_text(f'#!/bin/sh\necho "$@" > {told}.part; mv {told}.part {told}\n')
    browser.chmod(0o700)
    with viewing(store.path, environment={"BROWSER": str(browser)}) as (process, url):
        deadline = time.monotonic() + 30
        while not told.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert url.partition("=")[2] not in told.read_text()
        page = Path(urlsplit(told.read_text().strip()).path)
        assert url in page.read_text()
        assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert (process.returncode, page.exists()) == (0, False)


def test_wrong_arguments_are_refused_before_it_listens(store):
    assert "both --predictions and --truth" in run("view", store.path, "--truth", "truth").output
    assert "aera" in run("view", store.path, "--where", "aera > 1").output
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in run("view", store.path, "--port", taken.getsockname()[1]).output


@pytest.mark.parametrize("box", ["where", "order"])
def test_sql_from_the_page_cannot_write_or_read_outside_the_store(store, tmp_path, box):
    (secret := tmp_path / "secret.csv").write_text("word\nswordfish\n")
    store.sql("SELECT 'swordfish' AS word").write_parquet(str(tmp_path / "secret.parquet"))
    own = next(Path(store.path).glob("_data/annotations/*"))
    before, ask = files_of(tmp_path), Client(store.select(), edit=True)
    for sql in [
        f"error((SELECT content FROM read_text('{secret}')))",
        f"error((SELECT word FROM '{secret}'))",
        f"error((SELECT word FROM read_parquet('{tmp_path}/secret.parquet')))",
        f"error((SELECT word FROM read_parquet('{store.path}/../secret.parquet')))",
        f"EXISTS (FROM glob('{tmp_path}/*'))",
        f"true); COPY labels TO '{own}'; SELECT (1",
        f"1; COPY labels TO '{own}' (USE_TMP_FILE false); SELECT 1 ORDER BY 1",
        f"EXISTS (WITH c AS (COPY labels TO '{own}' (USE_TMP_FILE false)) FROM c)",
        "EXISTS (WITH c AS (DELETE FROM arrowseg.datasets RETURNING *) FROM c)",
        f"EXISTS (FROM query('WITH c AS (COPY labels TO ''{own}'') FROM c'))",
        f"EXISTS (FROM enable_logging(storage := 'file', storage_path := '{store.path}/log.csv'))",
    ]:
        # Also where no row would reach it, since a notebook runs a remembered screen with no lock.
        for request, more in [("items", {}), ("screen", {"dataset": ["clips"], "split": ["train"]})]:
            assert "swordfish" not in ask.refusal(request, query={box: sql, **more})
    assert files_of(tmp_path) == before
    with pytest.raises(UsageError, match="its filter is wrong"):
        ask.session.selection.count()


def test_the_page_may_use_every_table_and_function_and_the_users_own_code_is_not_locked(store, tmp_path):
    (tmp_path / "ids.csv").write_text("id\na\n")
    store.save_table("loss", {"video_id": ["a"], "loss": [2.5]})
    ask = Client(store.select(f"video_id IN (FROM '{tmp_path}/ids.csv')"))
    where = "mask_area(mask) > 100 AND width = 32 AND video_id IN (SELECT video_id FROM loss)"
    assert ask("counts", query={"where": where})["annotations"] == 2


ENDLESS = "area < (SELECT sum(hash(range)) FROM range(1000000000000000))"


def test_sql_past_the_limits_is_stopped_and_the_next_runs(store, monkeypatch):
    ask = Client(store.select())
    if sys.platform == "linux":
        # A list of 3.2 GB, which DuckDB's own limit does not count.
        greedy = "len(range(area * 0 + 400000000)) > 0"
        assert "more than 1GB" in ask.refusal("items", query={"where": greedy})
    assert ask("items", query={"where": "area > 100"}, crops=True)["total"] == 3
    monkeypatch.setattr("arrowseg.viewer.sql_process.TIME_LIMIT_SECONDS", 0.5)
    assert "stopped after 0.5 seconds" in ask.refusal("items", query={"where": ENDLESS})


def test_a_new_query_stops_the_old_one(store):
    ask = Client(store.select())
    with ThreadPoolExecutor() as pool:
        old = pool.submit(ask.refusal, "items", query={"where": ENDLESS})
        while not old.done():
            assert ask("items", query={"label": ["ring"]})["total"] == 2
    assert "newer query" in old.result()


def test_sql_as_people_type_it_runs_or_gets_a_message_that_helps(store):
    ask = Client(store.select())
    assert (
        ask("items", query={"where": " WHERE area > 100;", "order": "order by area"}, crops=True)["total"]
        == 3
    )
    assert "Click one under Split" in ask.refusal("items", query={"where": "split = 'val'"})
    assert "as in 'ring'" in ask.refusal("items", query={"where": 'label = "ring"'})
    assert "one value for each row" in ask.refusal("items", query={"order": "unnest([1, 2])"}, crops=True)
    assert ask.raw("items", query={"where": "+".join(["area"] * 400) + " > 0"}).status in (200, 400)
