import os
import urllib.request
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.builders import run, seamseg_store
from tests.slow import only_in_ci

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Keep the compiled modules, for the many processes that the tests start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Tests that wait for other programs run only with CI=1, which keeps the README's command short. They are
# those of S3 and of the browser, and those whose ids have one of these.
FOR_CI = (
    "tests/fuzz/",
    "tests/test_cluster.py",
    "tests/storage/test_crashes.py",
    "test_racing_processes_",
    "test_edits_and_upkeep_of_a_damaged_store_",
    "test_input_past_a_limit_is_refused_under_a_cap_",
    "test_the_corpus_gives_its_pixels_and_survives_export[seamseg-large",
    "test_the_corpus_is_the_same_from_every_place",
)
CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


def pytest_runtest_setup(item):
    if any(part in item.nodeid for part in FOR_CI):
        only_in_ci()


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
    only_in_ci()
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
