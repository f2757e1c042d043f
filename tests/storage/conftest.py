import pytest


@pytest.fixture(params=["disk", "s3"])
def location(request, tmp_path):
    """Where to make a store, on each volume in turn."""
    return (
        str(tmp_path / "store")
        if request.param == "disk"
        else f"{request.getfixturevalue('bucket')}/my store"
    )
