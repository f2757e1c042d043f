import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import umsgpack
from PIL import Image
from pycocotools import mask as coco

from arrowseg import DataError, Store
from tests.builders import CATEGORIES, counts, edit_metadata, photo_of, rectangle, rows_of, write_seamseg
from tests.masks.pngs import assemble

ODD = ['it\'s "so"; --', "a:b*[c]%d", "café 猫", "007", " x", "=1+1", "<b>&"]


class Folder:
    def __init__(self, tmp_path):
        self.path, self.out = tmp_path / "source", tmp_path / "out"
        self.scenes = write_seamseg(self.path, 3, photos=True)
        self.store = Store.create(tmp_path / "store")

    def edit(self, change):
        return edit_metadata(self.path, change)

    def first(self, pixels=None, **values):
        if pixels is not None:
            Image.fromarray(pixels.astype(np.uint16)).save(self.path / "msk/0000.png")
        self.edit(lambda metadata: metadata["images"][0].update(values))

    def ingest(self, **options):
        return self.store.ingest(self.path, mode="replace", **options)

    def assert_comes_back(self):
        self.store.select().export(self.out, "seamseg")
        assert meaning(self.out) == meaning(self.path)


def meaning(folder):
    return {
        "metadata": umsgpack.unpackb((folder / "metadata.bin").read_bytes()),
        "msk": {file.name: np.array(Image.open(file)).astype(int).tobytes() for file in folder.glob("msk/*")},
        "img": {file.name: file.read_bytes() for file in folder.glob("img/*")},
        "lst": {file.name: sorted(file.read_text().splitlines()) for file in folder.glob("lst/*")},
    }


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def test_segments_labels_and_splits_come_in_and_go_out(folder):
    assert folder.ingest().warnings == ()
    for mask in folder.store.select().masks():
        pixels, categories = folder.scenes[mask.video_id]
        assert np.array_equal(mask.array, pixels == mask.segment_id)
        assert mask.label == CATEGORIES[categories[mask.segment_id]]
    found = folder.store.sql("SELECT label, label_id, is_thing, color, original_id FROM labels").fetchall()
    assert found[1:3] == [("sky", 1, False, "#4682b4", 23), ("car", 2, True, "#00008e", 26)]
    folder.assert_comes_back()
    for entry in json.loads((folder.out / "coco/train.json").read_text())["annotations"]:
        pixels, categories = folder.scenes[entry["image_id"]]
        [segment] = np.unique(pixels[coco.decode(entry["segmentation"]) > 0])
        assert (entry["category_id"], entry["area"]) == (categories[segment], (pixels == segment).sum())


def test_clutter_is_ignored_and_other_files_are_counted(folder):
    for place in ("", "msk", "img", "lst"):
        for name in (".DS_Store", "._0000.png", "Thumbs.db", "notes.md"):
            (folder.path / place / name).write_text("x")
        (folder.path / place / ".ipynb_checkpoints").mkdir()
    assert counts(folder.ingest()) == {"unknown_file": 4}


@pytest.mark.parametrize("text", [b"\xef\xbb\xbf0001\r\n0002\r\n", b"\n 0001 \n\n\t0002", b"0001\r0002\r"])
def test_a_list_from_any_editor_reads_as_the_clean_one(folder, text):
    (folder.path / "lst/train.txt").write_bytes(text)
    assert folder.ingest().warnings == ()
    assert [frame.video_id for frame in folder.store.select(split="train").frames()] == ["0001", "0002"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_list_in_another_encoding_is_named(folder, encoding):
    (folder.path / "lst/train.txt").write_text("0001\ncafé\n", encoding)
    with pytest.raises(DataError, match=r"train\.txt.*Save it as UTF-8"):
        folder.ingest()


def test_any_spelling_of_an_image_is_found_and_png_wins(folder):
    Image.open(folder.path / "img/0001.png").save(folder.path / "img/0001.jpg")
    (folder.path / "img/0000.png").rename(folder.path / "img/0000.JPG")
    (folder.path / "img/0002.png").rename(folder.path / "img/0002.jpeg")
    (folder.path / "msk/0002.png").rename(folder.path / "msk/0002.PNG")
    folder.ingest()
    assert [row["path"] for row in rows_of(folder.store, "assets")] == [
        "img/0000.JPG",
        "img/0001.png",
        "img/0002.jpeg",
    ]


@pytest.mark.parametrize("text", ODD)
def test_odd_ids_and_labels_stay_text(folder, text):
    for place in ("msk", "img"):
        (folder.path / place / "0000.png").rename(folder.path / place / f"{text}.png")
    (folder.path / "lst/val.txt").write_text(f"{text}\n")
    folder.first(id=text, cat=[255, *[0] * (len(folder.scenes["0000"][1]) - 1)])
    folder.edit(lambda metadata: metadata["meta"].update(categories=[text, *CATEGORIES[1:]]))
    folder.ingest()
    chosen = folder.store.select(label=text, video_id=text, split="val")
    assert {(mask.label, mask.video_id) for mask in chosen.masks()} == {(text, text)}
    assert chosen.show().width > 0
    folder.assert_comes_back()


@pytest.mark.parametrize("key", ["../up", "/etc/x", "a/../../b", "..\\up", ""])
def test_an_id_that_leaves_the_folder_is_refused_on_read_and_export(folder, key):
    folder.first(id=key)
    with pytest.raises(DataError, match="inside its folder"):
        folder.ingest()
    if key:
        with folder.store.write("written") as writer:
            writer.add_sample(key, width=2, height=2)
        with pytest.raises(DataError, match="inside its folder"):
            folder.store.select().export(folder.out, "seamseg")
        assert not folder.out.exists()


def test_a_rotated_photo_is_stored_as_it_is_and_exported_upright(folder):
    photo, exif = photo_of(folder.scenes["0000"][0]), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photo)).save(folder.path / "img/0000.png", exif=exif)
    folder.ingest(embed=True)
    assert np.array_equal(folder.store.select().frames()[0].image(), photo)
    stored = folder.store.sql("SELECT data FROM assets WHERE video_id = '0000'").fetchall()
    assert stored == [((folder.path / "img/0000.png").read_bytes(),)]
    folder.store.select().export(folder.out, "seamseg")
    assert np.array_equal(Image.open(folder.out / "img/0000.png"), photo)


def test_links_are_followed_and_a_dangling_image_is_a_warning(folder, tmp_path):
    (folder.path / "msk").rename(tmp_path / "elsewhere")
    (folder.path / "msk").symlink_to(tmp_path / "elsewhere")
    (folder.path / "img/0000.png").unlink()
    (folder.path / "img/0000.png").symlink_to(tmp_path / "gone.png")
    report = folder.ingest()
    assert (report.samples, counts(report)) == (3, {"missing_image": 1})


def test_only_masks_and_metadata_are_needed(folder):
    for place in ("img", "lst"):
        shutil.rmtree(folder.path / place)
    (folder.path / "coco").mkdir()
    (folder.path / "coco/train.json").write_text("never read")
    assert (folder.ingest().warnings, rows_of(folder.store, "assets")) == ((), [])
    folder.assert_comes_back()


@pytest.mark.parametrize("void_flag", [0, 1])
def test_crowds_void_segments_empty_segments_and_many_ids(folder, void_flag):
    pixels = np.arange(24 * 32).reshape(24, 32) // 2 * 2
    folder.first(pixels, cat=[255, 2, 255, *[3] * 765], iscrowd=[void_flag, 1, *[0] * 766])
    folder.ingest()
    rows = folder.store.sql(
        "SELECT label, area, is_crowd FROM annotations WHERE video_id = '0000'"
    ).fetchall()
    assert (len(rows), rows[:2]) == (767, [("car", 0, True), ("void", 2, False)])
    assert np.array_equal(folder.store.select().frames()[0].label_map(), pixels)
    folder.assert_comes_back()


def test_layers_hold_overlapping_segments_up_to_the_first_gap(folder):
    shapes = [rectangle(0, 0, 9, 9), rectangle(5, 5, 20, 20), rectangle(8, 8, 12, 12)]
    folder.first(shapes[0], cat=[255, 2, 2, 3], iscrowd=[0] * 4)
    for number in (1, 2):
        layer = Image.fromarray(shapes[number] * np.uint16(number + 1))
        layer.save(folder.path / f"msk/0000.png.{number}", "PNG")
    layer.save(folder.path / "msk/0000.png.4", "PNG")
    assert counts(folder.ingest()) == {"stray_layer": 1}
    assert np.array_equal(folder.store.select().frames()[0].masks(), shapes)
    (folder.path / "msk/0000.png.4").unlink()
    folder.assert_comes_back()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"cat": [255], "iscrowd": [0]}, r"0000\.png has id \d, but metadata\.bin lists 0 segments"),
        ({"size": [32, 24]}, r"0000\.png is 32 x 24 pixels, but metadata\.bin says 24 x 32"),
        ({"iscrowd": [0]}, "but 'iscrowd' has 1"),
        ({"cat": [255, 9], "iscrowd": [0, 0]}, "not one of the categories"),
        ({"cat": "road"}, "'cat' is wrong"),
        ({"id": "absent"}, r"absent\.png is missing"),
        ({"id": "0001"}, "listed more than once"),
    ],
)
def test_an_inconsistent_image_fails_alone(folder, values, cause):
    folder.first(**values)
    with pytest.raises(DataError, match=cause):
        folder.ingest()
    report = folder.ingest(on_error="skip")
    assert (len(report.skipped), report.samples) == (1, 1 if values.get("id") == "0001" else 2)


def test_images_keep_their_own_masks_around_broken_and_layered_ones(tmp_path):
    source = tmp_path / "source"
    scenes = write_seamseg(source, 9)
    (source / "msk/0001.png").write_bytes(b"not a PNG")
    (source / "msk/0003.png").unlink()
    Image.new("L", (32, 24)).save(source / "msk/0004.png.1", "PNG")
    edit_metadata(source, lambda metadata: metadata["images"][6].update(cat="road"))
    store = Store.create(tmp_path / "store")
    report = store.ingest(source, on_error="skip", workers=1)
    assert [sample.video_id for sample in report.skipped] == ["0001", "0003", "0006"]
    frames = list(store.select().frames())
    assert [frame.video_id for frame in frames] == ["0000", "0002", "0004", "0005", "0007", "0008"]
    for frame in frames:
        pixels, categories = scenes[frame.video_id]
        assert np.array_equal(frame.masks(), [pixels == number for number in range(1, len(categories))])


def test_splits_may_overlap_or_miss_and_strangers_are_warnings(folder):
    (folder.path / "lst/train.txt").write_text("0000\nghost\n")
    (folder.path / "msk/extra.png").write_bytes((folder.path / "msk/0000.png").read_bytes())
    report = folder.ingest()
    assert (report.samples, counts(report)) == (3, {"unknown_id": 1, "unlisted_mask": 1})
    assert folder.store.sql("SELECT video_id, split FROM splits").fetchall() == [
        ("0000", "train"),
        ("0000", "val"),
    ]


def test_strings_stored_as_bytes_read_the_same(folder):
    def as_bytes(value):
        if isinstance(value, dict):
            return {as_bytes(key): as_bytes(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(as_bytes, value))
        return value.encode() if isinstance(value, str) else value

    folder.ingest()
    queries = ("SELECT * EXCLUDE annotation_id FROM annotations", "FROM labels")
    clean = [folder.store.sql(query).fetchall() for query in queries]
    (folder.path / "metadata.bin").write_bytes(umsgpack.packb(as_bytes(folder.edit(len))))
    folder.ingest()
    assert [folder.store.sql(query).fetchall() for query in queries] == clean


def test_absent_keys_unknown_keys_and_repeated_names_come_back(folder):
    def change(metadata):
        metadata["meta"] = {"categories": ["road", "car", "car", "person"], "num_stuff": 2, "note": b"\xff"}
        metadata["images"][0]["cam_intrinsic"] = [[1.5, 0], [0, 2**40]]
        metadata["version"] = {1: "one"}

    folder.edit(change)
    folder.ingest()
    assert [row["label"] for row in rows_of(folder.store, "labels")] == ["road", "car", "car#2", "person"]
    assert json.loads(rows_of(folder.store, "samples")[0]["extra"])["seamseg"]["cam_intrinsic"][0] == [1.5, 0]
    folder.assert_comes_back()


def test_a_subset_has_contiguous_segment_ids(folder):
    folder.ingest()
    chosen = folder.store.select("segment_id > 1")
    assert "renumbered" in counts(chosen.export(folder.out, "seamseg"))
    for image in umsgpack.unpackb((folder.out / "metadata.bin").read_bytes())["images"]:
        pixels, categories = folder.scenes[image["id"]]
        assert image["cat"] == [255, *categories[2:]]
        assert np.array_equal(Image.open(folder.out / f"msk/{image['id']}.png"), pixels.clip(1) - 1)


def test_export_names_the_formats_limits(folder):
    with folder.store.write("wide") as writer:
        writer.add_labels([f"class {number}" for number in range(256)])
    with pytest.raises(DataError, match="at most 255 categories"):
        folder.store.select().export(folder.out, "seamseg")
    folder.first(np.zeros((24, 32)), cat=[255, *[0] * 2**16], iscrowd=[0] * (2**16 + 1))
    folder.ingest()
    with pytest.raises(DataError, match="at most 65,535"):
        folder.store.select(dataset="source").export(folder.out, "seamseg")


LIMITED = """
import resource, sys
from arrowseg.cli import main
import arrowseg.store, psutil
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**29,) * 2)
main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metadata.bin", b"\x82\xa4meta" + b"\x91" * 10**6, "nested"),
        ("metadata.bin", b"\x81\xa6images\xdd\xff\xff\xff\xff", "truncated"),
        ("metadata.bin", b"not msgpack", "Expected"),
        ("metadata.bin", 2**33, "ARROWSEG_MAX_FILE_BYTES"),
        ("msk/0000.png", assemble(2**15, 2**15, bytes(10**7)), "ARROWSEG_MAX_PIXELS"),
        ("msk/0000.png", assemble(2**14, 2**15, bytes(10**4), depth=16), "too short"),
    ],
    ids=range(6),
)
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(folder, name, content, cause):
    with (folder.path / name).open("wb") as file:
        file.truncate(content) if isinstance(content, int) else file.write(content)
    command = [sys.executable, "-c", LIMITED, "ingest", folder.store.path, folder.path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert name in done.stderr
    assert cause in done.stderr


@pytest.mark.parametrize("codec", ["bitpack_zstd", "edge_delta"])
@pytest.mark.parametrize("name", ["seamseg-coco", "seamseg-large"])
def test_the_corpus_gives_its_pixels_and_survives_export(corpus, tmp_path, name, codec):
    store = Store.create(tmp_path / "store")
    store.ingest(corpus / name, codec=codec)
    stream = store.select().masks()
    for frame in store.select().frames():
        pixels = np.array(Image.open(corpus / name / "msk" / f"{frame.video_id}.png"))
        assert np.array_equal(frame.label_map(), pixels)
        for _, mask in zip(frame.labels, stream, strict=False):
            assert np.array_equal(mask.array, pixels == mask.segment_id)
    assert next(stream, None) is None
    assert store.select().export(tmp_path / "out", "seamseg").warnings == ()
    assert meaning(tmp_path / "out") == meaning(corpus / name)
