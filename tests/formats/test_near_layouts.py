"""Folders that are near the layouts of the manual, and not on them."""

import numpy as np
import pytest

from arrowseg import DataError
from tests.formats.downloads import blocks, class_map, ingest, query, samples, save
from tests.formats.test_yolo_forms import NAMES, POLYGON, SPLIT, TWO, folder, splits_of


def line(*numbers):
    return " ".join(f"{number:g}" for number in np.hstack(numbers))


def pose(rng, keypoints, *, has_scores):
    """As Ultralytics saves one: keypoints with a low score lie at the origin."""
    size = rng.uniform(0.1, 0.5, 2)
    centre = rng.uniform(size / 2, 1 - size / 2)
    points = centre + rng.uniform(-0.5, 0.5, (keypoints, 2)) * size
    scores = rng.uniform(0.3, 1, (keypoints, 1))
    return centre, size, (np.hstack([points * (scores >= 0.5), scores]) if has_scores else points).ravel()


@pytest.mark.parametrize("ending", [[], [0.9], [0.9, 3]])
@pytest.mark.parametrize(("keypoints", "has_scores"), [(17, True), (12, False), (4, True), (3, False)])
def test_poses_with_no_yaml_are_refused(tmp_path, keypoints, has_scores, ending):
    rng = np.random.default_rng(0)
    store, _ = ingest(folder(tmp_path / "truth", TWO | {"data.yaml": NAMES}), tmp_path)
    for name in "ab":
        lines = [line(0, *pose(rng, keypoints, has_scores=has_scores), ending) for _ in range(4)]
        save(tmp_path / f"predict/labels/{name}.txt", "\n".join(lines))
    with pytest.raises(DataError, match=r"a\.txt holds poses"):
        store.ingest(tmp_path / "predict", like="truth")


@pytest.mark.parametrize("corners", [4, 6, 40])
def test_polygons_of_one_length_are_no_poses(tmp_path, corners):
    turns = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    ring = np.stack([np.cos(turns), np.sin(turns)], axis=1).ravel()
    lines = [line(0, 0.4 + ring * radius) for radius in (0.05, 0.06, 0.07)]
    files = {"images/a.jpg": None, "labels/a.txt": "\n".join(lines), "classes.txt": "cat"}
    store, _ = ingest(folder(tmp_path / "rings", files), tmp_path)
    assert query(store, "SELECT count(mask) FROM annotations") == [(3,)]


def test_a_yaml_file_says_that_lines_are_polygons(tmp_path):
    text = line(0, *pose(np.random.default_rng(0), 12, has_scores=False))
    files = {"images/a.jpg": None, "labels/a.txt": text, "data.yaml": NAMES}
    store, _ = ingest(folder(tmp_path / "knots", files), tmp_path)
    assert query(store, "SELECT count(mask) FROM annotations") == [(1,)]


def test_predictions_saved_in_a_dataset_are_not_its_truth(tmp_path):
    run = {"runs/segment/predict/b.jpg": None, "runs/segment/predict/labels/b.txt": f"{POLYGON} 0.9"}
    store, warnings = ingest(folder(tmp_path / "pets", TWO | run | {"data.yaml": NAMES}), tmp_path)
    assert (splits_of(store), warnings) == (SPLIT, {"unknown_file": 2})
    store.ingest(tmp_path / "pets/runs/segment/predict", like="pets")
    assert query(store, "SELECT video_id FROM annotations WHERE dataset = 'predict'") == [("b",)]


def test_yolo_folders_in_capitals(tmp_path):
    files = {name.replace("images", "Images").replace("labels", "Labels"): own for name, own in TWO.items()}
    files |= {"Labels/val/b.txt": "", "data.yaml": NAMES}
    store, warnings = ingest(folder(tmp_path / "pets", files), tmp_path)
    assert (splits_of(store), warnings) == (SPLIT, {})


def maps(photos, labels, stems=("a", "b")):
    files = {f"{photos}/{stem}.jpg": None for stem in stems}
    return files | {f"{labels}/{stem}.png": blocks(0, 1, 2) for stem in stems}


def lists(place=""):
    return {f"{place}train.txt": "a", f"{place}val.txt": "b.jpg"}


VOC = maps("JPEGImages", "SegmentationClass")
LABELME = {f"{stem}.json": {"shapes": [], "imagePath": f"{stem}.jpg"} for stem in "ab"}
LISTED = {
    "voc, at the top": VOC | lists(),
    "voc, in ImageSets": VOC | lists("ImageSets/"),
    "voc, in Main": VOC | lists("ImageSets/Main/") | {"ImageSets/Main/train_val.txt": "a -1"},
    "voc's own win": VOC | lists("ImageSets/Segmentation/") | {"ImageSets/Main/train.txt": "b"},
    "class maps": maps("images", "masks") | lists(),
    "flat class maps": {f"{stem}.png": blocks(0, 1) for stem in "ab"} | lists(),
    "labelme": LABELME | {"a.jpg": None, "b.jpg": None} | lists(),
}


@pytest.mark.parametrize("layout", LISTED)
def test_split_lists_where_people_keep_them(tmp_path, layout):
    store, warnings = ingest(folder(tmp_path / "pets", LISTED[layout]), tmp_path)
    assert splits_of(store) == SPLIT
    assert not warnings.keys() - {"unnamed_class"}


def test_voc_with_a_folder_for_each_split(tmp_path):
    files = maps("JPEGImages", "SegmentationClass", ["train/a", "val/b", "night/c"])
    store, _ = ingest(folder(tmp_path / "pets", files), tmp_path)
    assert splits_of(store) == {"train/a": "train", "val/b": "val", "night/c": ""}


def test_train_ids_are_not_read_as_cityscapes_own(tmp_path):
    file = tmp_path / "city/gtFine/val/ulm/ulm_000000_000019_gtFine_labelIds.png"
    save(file, blocks(0, 13, 255))
    with pytest.raises(DataError, match="holds train ids"):
        ingest(tmp_path / "city", tmp_path)
    save(file, blocks(7, 13, 255))
    store, _ = ingest(tmp_path / "city", tmp_path)
    assert query(store, "SELECT label FROM annotations ORDER BY 1") == [("fence",), ("road",)]


def test_maps_in_the_folder_of_a_task(tmp_path):
    pixels, root = {"a": blocks(0, 1, 255), "b": blocks(2, 0)}, tmp_path / "bdd100k"
    for stem, split in SPLIT.items():
        save(root / f"images/10k/{split}/{stem}.jpg")
        save(root / f"labels/sem_seg/masks/{split}/{stem}.png", pixels[stem])
        save(root / f"labels/sem_seg/colormaps/{split}/{stem}.png")
    store, _ = ingest(root, tmp_path)
    assert samples(store) == {"a": (["train"], True, 1), "b": (["val"], True, 1)}
    for stem, own in pixels.items():
        np.testing.assert_array_equal(class_map(store, stem), own)
    save(root / "labels/drivable/masks/train/a.png", blocks(0, 1))
    with pytest.raises(DataError, match=r"has maps in both .*drivable.*sem_seg"):
        ingest(root, tmp_path)


def test_a_second_batch_of_geotiffs_is_not_passed_over(tmp_path):
    root = folder(tmp_path / "land", dict.fromkeys(["images/a.tif", "images/b.tif"]))
    save(root / "masks/a.tif", blocks(0, 1))
    save(root / "heights/b.tif", np.arange(192, dtype=np.uint8).reshape(12, 16))
    ingest(root, tmp_path)
    save(root / "batch2/b.tif", blocks(0, 2))
    with pytest.raises(DataError, match=r"batch2/b\.tif holds labels for .*images/b\.tif"):
        ingest(root, tmp_path)


@pytest.mark.parametrize("suffix", [".bmp", ".tif", ".jpg"])
def test_maps_of_another_kind_among_the_maps_are_not_passed_over(tmp_path, suffix):
    files = maps("images", "masks") | {"images/c.jpg": None, f"masks/c{suffix}": blocks(0, 1)}
    with pytest.raises(DataError, match=rf"c\{suffix} holds labels .* another kind of file"):
        ingest(folder(tmp_path / "pets", files), tmp_path)
    store, _ = ingest(tmp_path / "pets", tmp_path, on_error="skip")
    assert samples(store).keys() == {"a", "b"}


def test_one_geotiff_takes_the_list_of_its_dataset(tmp_path):
    root = folder(tmp_path / "land", {"masks/a.tif": blocks(0, 1), "classes.txt": "background\nroof"})
    store, _ = ingest(root / "masks/a.tif", tmp_path)
    assert query(store, "SELECT label FROM annotations") == [("roof",)]


def test_predictions_may_be_named_as_such(tmp_path):
    store, _ = ingest(folder(tmp_path / "truth", maps("images", "masks")), tmp_path)
    results = folder(tmp_path / "model", {"a_pred.png": blocks(1), "result_b.png": blocks(2)})
    store.ingest(results, like="truth")
    rows = query(store, "SELECT video_id, label FROM annotations WHERE dataset = 'model' ORDER BY 1")
    assert rows == [("a", "class_1"), ("b", "class_2")]
