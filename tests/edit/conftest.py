import pytest

from tests.builders import seamseg_store


@pytest.fixture
def store(tmp_path, small_files):
    """Twelve samples with photos, in several parts of several row groups."""
    return seamseg_store(tmp_path, 12, photos=True)[0]
