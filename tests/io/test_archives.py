import gzip
import io
import random
import subprocess
import tarfile
import zipfile

import pytest

from arrowseg import DataError
from arrowseg.io.volumes.addresses import Locator, locate
from arrowseg.io.volumes.scratch import Scratch
from tests.builders import files_of, write_seamseg
from tests.io.places import ARCHIVES, pack


def contents(file):
    with Scratch() as scratch:
        top = Locator(scratch).locate(file)
        return {name: (top / name).read() for name in top.walk()}


def tar(file, *members, **options):
    """Each member is a name, and its bytes or else the type and the target of a link."""
    with tarfile.open(file, "w", **options) as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size = len(rest[0])
                archive.addfile(info, io.BytesIO(rest[0]))
            else:
                info.type, info.linkname = rest
                archive.addfile(info)
    return file


def zipped(file, *members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return file


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_each_dialect_of_tar_gives_what_tarfile_wrote(tmp_path, dialect):
    rng = random.Random(0)
    names = [f"{'ö' * rng.randrange(1, 60)}/{'x' * rng.randrange(90)}{number}" for number in range(200)]
    files = {name: rng.randbytes(rng.choice([0, 1, 511, 512, 513, 3000])) for name in names}
    assert contents(tar(tmp_path / "a.tar", *files.items(), format=dialect)) == files


def test_the_systems_own_tar_is_read(tmp_path):
    write_seamseg(tmp_path / ("long" * 40), photos=True)
    subprocess.run(["tar", "-czf", "../a.tgz", "."], cwd=tmp_path / ("long" * 40), check=True)
    expected = {str(name): data for name, data in files_of(tmp_path / ("long" * 40)).items()}
    assert contents(tmp_path / "a.tgz") == expected


def test_links_inside_a_tar_are_followed_and_a_later_member_wins(tmp_path):
    file = tar(
        tmp_path / "a.tar",
        ("d/a", b"old"),
        ("hard", tarfile.LNKTYPE, "d/a"),
        ("d/a", b"new"),
        ("d/up", tarfile.SYMTYPE, ".."),
        ("e/folder", tarfile.SYMTYPE, "../d"),
        ("soft", tarfile.SYMTYPE, "e/folder/a"),
    )
    assert contents(file) == {"d/a": b"new", "hard": b"old", "e/folder/a": b"new", "soft": b"new"}
    dangling = locate(tar(tmp_path / "b.tar", ("loop", tarfile.SYMTYPE, "loop"))) / "loop"
    assert (dangling.exists(), dangling.is_file()) == (True, False)


def test_joined_tars_and_misnamed_ones_are_read_whole(tmp_path):
    both = b"".join(tar(tmp_path / f"{name}.tar", (name, b"1")).read_bytes() for name in "ab")
    for name, data in (("c.tar", both), ("d.tar.gz", both), ("e.TAR", gzip.compress(both))):
        (tmp_path / name).write_bytes(data)
        assert contents(tmp_path / name) == {"a": b"1", "b": b"1"}


def test_zip_names_from_windows_and_macos_are_read_as_meant(tmp_path):
    file = zipped(tmp_path / "a.zip", ("msk\\a.png", b"1"), ("XX.png", b"2"))
    file.write_bytes(file.read_bytes().replace(b"XX", "ö".encode()))
    assert contents(file) == {"msk/a.png": b"1", "ö.png": b"2"}


@pytest.mark.parametrize("name", ["../a", "/etc/a", "a/../../b", "C:/a"])
@pytest.mark.parametrize("build", [tar, zipped])
def test_a_member_that_points_outside_is_refused(tmp_path, build, name):
    file = build(tmp_path / ("a.tar" if build is tar else "a.zip"), ("fine", b""), (name, b""))
    with pytest.raises(DataError, match=rf"{file.name}: its member .* points outside"):
        contents(file)


@pytest.mark.parametrize("type_", [tarfile.SYMTYPE, tarfile.LNKTYPE])
@pytest.mark.parametrize("target", ["../../a", "/a"])
def test_a_link_that_points_outside_is_refused(tmp_path, type_, target):
    with pytest.raises(DataError, match="points outside"):
        contents(tar(tmp_path / "a.tar", ("d/link", type_, target)))


@pytest.mark.parametrize("suffix", ARCHIVES)
def test_an_archive_cut_anywhere_is_refused(tmp_path, suffix):
    write_seamseg(tmp_path / "streets", 3)
    whole = pack(tmp_path / "streets", tmp_path / f"whole.{suffix}").read_bytes()
    end = len(whole.rstrip(b"\0")) if suffix == "tar" else len(whole)
    for size in {*range(0, end, 512), *range(1, end, 331), end - 1}:
        (cut := tmp_path / f"{size}.{suffix}").write_bytes(whole[:size])
        with pytest.raises(DataError, match=f"{cut.name}: the archive is cut short or damaged"):
            contents(cut)


@pytest.mark.parametrize("suffix", ["zip", "tar.gz"])
def test_a_flipped_bit_is_refused_or_changes_no_file(tmp_path, suffix):
    write_seamseg(tmp_path / "streets", 2)
    whole = pack(tmp_path / "streets", tmp_path / f"whole.{suffix}").read_bytes()
    sound, rng, refused = set(contents(tmp_path / f"whole.{suffix}").values()), random.Random(0), 0
    for number in range(300):
        data = bytearray(whole)
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        (file := tmp_path / f"{number}.{suffix}").write_bytes(data)
        try:
            assert set(contents(file).values()) == sound
        except DataError:
            refused += 1
    assert refused > 100


def test_an_archive_that_expands_past_the_limit_is_refused_before_it_is_expanded(tmp_path):
    huge = tarfile.TarInfo("zeros")
    huge.size = 1 << 40
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(huge.tobuf(tarfile.GNU_FORMAT)))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("zeros", b"")
        archive.infolist()[0].file_size = 1 << 40
    for name in ("a.tar.gz", "a.zip"):
        with pytest.raises(DataError, match="ARROWSEG_MAX_EXPANSION"):
            contents(tmp_path / name)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("members", "method", "words"),
    [
        ([("a", b"1"), ("a", b"2")], zipfile.ZIP_STORED, "two members named"),
        ([("a", b"1"), ("a/b", b"2")], zipfile.ZIP_STORED, "as a file and as a folder"),
        ([("a", b"1")], zipfile.ZIP_BZIP2, "compressed with bzip2"),
    ],
)
def test_an_ambiguous_or_unusual_zip_is_refused_by_its_cause(tmp_path, members, method, words):
    with pytest.raises(DataError, match=words):
        contents(zipped(tmp_path / "a.zip", *members, method=method))


def test_a_tar_that_is_replaced_while_open_gives_no_wrong_bytes(tmp_path):
    opened = locate(tar(tmp_path / "a.tar", ("a", b"first")))
    tar(tmp_path / "a.tar", ("b", b"other"))
    with pytest.raises(DataError, match="has changed"):
        (opened / "a").read()
    assert contents(tmp_path / "a.tar") == {"b": b"other"}


@pytest.mark.parametrize("blocks", [1, 64, 126, 128, 2048])
def test_a_tar_may_have_records_of_any_usual_size(tmp_path, blocks):
    (tmp_path / "a").write_bytes(b"1")
    subprocess.run(["tar", "-b", str(blocks), "-cf", "a.tar", "a"], cwd=tmp_path, check=True)
    assert contents(tmp_path / "a.tar") == {"a": b"1"}


def test_a_gzipped_tar_may_have_any_records(tmp_path):
    (tmp_path / "a.tgz").write_bytes(
        gzip.compress(tar(tmp_path / "a.tar", ("a", b"1")).read_bytes() + bytes(512 * 77))
    )
    assert contents(tmp_path / "a.tgz") == {"a": b"1"}


def test_the_header_that_git_puts_first_is_passed_over(tmp_path):
    assert contents(tar(tmp_path / "a.tar", ("a", b"1"), pax_headers={"comment": "0" * 40})) == {"a": b"1"}


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a/" * 400_000 + "x"], "past the limit of 4,096"),
        (["a/" * 201 + "x"], "200 folders"),
        ([f"{number}/" + f"{'a' * 19}/" * 199 + "x" for number in range(400)], "folders or more"),
        (["a" * 2_000_000], "too long"),
        (["1" * 500_000], "too long"),
    ],
    ids=["deep", "just too deep", "many deep", "long", "digits"],
)
def test_names_past_a_limit_are_refused(tmp_path, names, words):
    with pytest.raises(DataError, match=f"a.tar: .*{words}") as refusal:
        contents(tar(tmp_path / "a.tar", *((name, b"") for name in names)))
    assert len(str(refusal.value)) < 500


def test_a_name_at_the_limit_is_read(tmp_path):
    name = f"{'a' * 19}/" * 200 + "x" * 96
    assert contents(zipped(tmp_path / "a.zip", (name, b"1"))) == {name: b"1"}


def test_links_that_fan_out_are_refused_in_an_archive_and_on_a_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("arrowseg.io.volumes.location._REPEATS", 1000)
    links = [
        (f"d{depth}/{name}", tarfile.SYMTYPE, f"../d{depth + 1}") for depth in range(30) for name in "xy"
    ]
    file = tar(tmp_path / "a.tar", ("d30/a", b"1"), *links)
    with pytest.raises(DataError, match=r"a\.tar: its links lead to the same folders"):
        locate(file)
    (tmp_path / "unpacked").mkdir()
    subprocess.run(["tar", "-xf", file], cwd=tmp_path / "unpacked", check=True)
    with pytest.raises(DataError, match="unpacked: its links lead to the same folders"):
        contents(tmp_path / "unpacked")


def test_many_folders_may_link_to_one(tmp_path):
    links = [(f"video{number}/camera", tarfile.SYMTYPE, "../camera") for number in range(2000)]
    assert len(contents(tar(tmp_path / "a.tar", ("camera/a", b"1"), *links))) == 2001
