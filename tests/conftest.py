from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.builders import run, seamseg_store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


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
