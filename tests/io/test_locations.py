"""The conformance suite: every kind of place answers alike."""

import pickle

import pytest

from arrowseg import DataError
from arrowseg.io.volumes.addresses import Locator
from arrowseg.io.volumes.scratch import Scratch
from tests.io.places import KINDS, placed

FILES = {
    "a.txt": b"first",
    "empty.bin": b"",
    "sub/größe 1+1%20[*?].bin": bytes(range(256)) * 2000,
    f"sub/{'deep/' * 30}{'long' * 40}.txt": b"far down",
    "sub.txt": b"beside the folder",
}
CLUTTER = (".DS_Store", "sub/._a.txt", "__MACOSX/x")


@pytest.fixture(params=KINDS)
def top(request, tmp_path):
    folder = tmp_path / "data"
    for name, data in (FILES | dict.fromkeys(CLUTTER, b"junk")).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    (folder / "bare").mkdir()
    with Scratch() as scratch:
        yield Locator(scratch).source(placed(request.param, folder, request))


def test_folders_list_and_walk_in_name_order_without_clutter(top):
    listed = [("a.txt", False), ("bare", True), ("empty.bin", False), ("sub", True), ("sub.txt", False)]
    assert top.entries() == listed
    assert len(top.entries(limit=2)) == 2
    assert sorted(top.walk()) == sorted(FILES)
    assert [(top / name).entries() for name in ("bare", "absent", "a.txt")] == [[], [], []]


def test_names_and_kinds_are_those_of_the_folder(top):
    assert (top.name, (top / "sub/x").parent.parent, top / "./sub//x") == ("data", top, top / "sub/x")
    assert ((top / "sub/x").relative_to(top), (top / "sub.txt").is_within(top / "sub")) == ("sub/x", False)
    # Asked often enough, a bucket answers from a listing.
    for _ in range(2):
        places = [top / name for name in ("a.txt", "sub", "bare", "su", "a.txt/below")]
        assert [(place.exists(), place.is_file(), place.is_folder()) for place in places] == [
            (True, True, False),
            (True, False, True),
            (True, False, True),
            (False, False, False),
            (False, False, False),
        ]


def test_files_read_whole_by_range_and_as_streams_also_after_pickling(top):
    for name, data in FILES.items():
        for file in (top / name, pickle.loads(pickle.dumps(top / name))):
            assert (file.size(), file.read(), file.read_range(3, 300)) == (len(data), data, data[3:303])
            with file.open() as stream:
                stream.seek(len(data) // 2)
                assert stream.read(1) + stream.read() == data[len(data) // 2 :]


def test_a_missing_file_and_one_past_the_limit_are_refused(top, monkeypatch):
    with pytest.raises(FileNotFoundError):
        (top / "absent").read()
    monkeypatch.setenv("ARROWSEG_MAX_FILE_BYTES", "4")
    with pytest.raises(DataError, match="ARROWSEG_MAX_FILE_BYTES"):
        (top / "a.txt").read()
