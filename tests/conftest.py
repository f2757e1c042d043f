import os
import urllib.request
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.builders import run, seamseg_store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Keep the compiled modules, for the many processes that the tests start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# The slowest tests, which would take the README's command past five minutes.
FOR_CI = (
    "test_racing_processes_lose_no_commit_beside_a_reader_and_a_vacuum[s3]",
    "test_a_stale_writer_merges_or_gets_a_conflict[s3",
    "test_a_table_is_versioned_like_everything_else[bucket]",
    "test_a_cluster_reads_archives_and_buckets_and_writes_to_a_bucket",
    "test_edits_and_upkeep_of_a_damaged_store_lose_nothing_that_a_repair_needs",
    "test_mutated_",
)
CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


def pytest_runtest_setup(item):
    if item.name.startswith(FOR_CI) and not (os.environ.get("CI") or os.environ.get("THOROUGH")):
        pytest.skip("it is slow, and runs with CI=1")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real datasets, which is kept outside the repository."""
    if not CORPUS.is_dir():
        pytest.skip("the corpus is not beside this checkout")
    return CORPUS


@pytest.fixture
def streets(tmp_path):
    """A store with the dataset `streets` and its photos, and the scenes that it was made from."""
    return seamseg_store(tmp_path, photos=True)


@pytest.fixture
def small_files(monkeypatch):
    """Row groups and parts of a few rows, so that small data crosses their boundaries."""
    for name in ("files.GROUP_ROWS", "sink.GROUP_ROWS"):
        monkeypatch.setattr(f"arrowseg.storage.{name}", 5)
    monkeypatch.setattr("arrowseg.storage.sink.PART_ROWS", 12)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `arrowseg demo` makes. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("demo") / "arrowseg-demo"
    assert run("demo", folder).exit_code == 0
    return folder


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """A new bucket on loopback. No setting of the machine can lead a client anywhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": s3_endpoint,
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    name = f"bucket-{uuid.uuid4().hex}"
    urllib.request.urlopen(urllib.request.Request(f"{s3_endpoint}/{name}", method="PUT")).close()
    return f"s3://{name}"
