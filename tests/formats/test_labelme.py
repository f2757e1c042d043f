"""LabelMe's files. Expected masks are drawn with Pillow on a whole frame, as in LabelMe's converter."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from arrowseg import DataError, Store
from tests.builders import rectangle
from tests.formats.downloads import HEIGHT, SIZE, WIDTH, ingest, query, samples, save


def shape(kind, *points, label="cat", **more):
    return {"label": label, "points": points, "shape_type": kind, "group_id": None, "flags": {}, **more}


def document(*shapes, **more):
    head = {"imagePath": "a.jpg", "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
    return {"version": "5.5.0", "flags": {}, "shapes": shapes} | head | more


def encoded(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return base64.b64encode(stream.getvalue()).decode()


def masks_of(tmp_path, *shapes, **more):
    store, _ = ingest(save(tmp_path / "data/a.json", document(*shapes, **more)).parent, tmp_path)
    return [mask.array.copy() for mask in store.select().masks()]


BOX = shape("rectangle", (2, 1), (5, 3))


def test_each_type_of_shape_has_labelmes_pixels(tmp_path):
    random, shapes, wanted = np.random.default_rng(0), [], []
    for _ in range(20):
        a, b, c, d = map(tuple, random.uniform(-10, 70, (4, 2)).tolist())
        radius = np.hypot(a[0] - b[0], a[1] - b[1])
        for own, method, points, options in [
            (shape("polygon", a, b, c, d), "polygon", [a, b, c, d], {"outline": 1}),
            (shape(None, a, b, c), "polygon", [a, b, c], {"outline": 1}),
            (shape("oriented_rectangle", a, b, c, d), "polygon", [a, b, c, d], {"outline": 1}),
            (shape("rectangle", a, b), "rectangle", [*np.minimum(a, b), *np.maximum(a, b)], {"outline": 1}),
            (shape("circle", a, b), "ellipse", [*np.subtract(a, radius), *np.add(a, radius)], {"outline": 1}),
            (shape("point", a), "ellipse", [*np.subtract(a, 5), *np.add(a, 5)], {"outline": 1}),
            (shape("line", a, b), "line", [a, b], {"width": 10}),
            (shape("linestrip", a, b, c), "line", [a, b, c], {"width": 10, "joint": "curve"}),
        ]:
            canvas = Image.new("L", (64, 48))
            getattr(ImageDraw.Draw(canvas), method)(points, fill=1, **options)
            shapes.append(own)
            wanted.append(np.array(canvas, bool))
    assert np.array_equal(masks_of(tmp_path, *shapes, imageWidth=64, imageHeight=48), wanted)


@pytest.mark.parametrize(
    ("corners", "box"),
    [
        ([(2, 1), (5, 3)], (2, 1, 6, 4)),
        ([(2, 1), (4, 2)], (2, 1, 5, 3)),
        ([(-1.6, 0.6), (0.4, 2.2)], (0, 1, 2, 4)),
    ],
)
def test_a_mask_lies_at_its_corner(tmp_path, corners, box):
    [found] = masks_of(tmp_path, shape("mask", *corners, mask=encoded(np.ones((3, 4), np.uint8))))
    assert np.array_equal(found, rectangle(*box, *SIZE))


def test_a_group_is_one_object_for_each_label(tmp_path):
    far = shape("rectangle", (8, 8), (9, 9))
    shapes = [
        BOX | {"group_id": 0},
        far | {"group_id": 0, "label": "dog"},
        far | {"group_id": 0, "note": "ear"},
        far,
        far,
    ]
    store, _ = ingest(save(tmp_path / "a.json", document(*shapes, flags={"night": True})), tmp_path)
    rows = query(store, "SELECT label, segment_id, area FROM annotations")
    assert rows == [("cat", 1, 16), ("dog", 2, 4), ("cat", 3, 4), ("cat", 4, 4)]
    kept = json.loads(query(store, "SELECT extra FROM annotations")[0][0])["labelme"]["shapes"]
    assert kept[1] == {"shape_type": "rectangle", "group_id": 0, "note": "ear"}
    assert query(store, "SELECT extra FROM samples") == [('{"labelme":{"flags":{"night":true}}}',)]


def test_image_data_is_the_photo_and_gives_the_size(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (9, 7, 3), np.uint8)
    save(
        tmp_path / "data/a.json", document(BOX, imageData=encoded(pixels), imageWidth=None, imageHeight=None)
    )
    save(tmp_path / "data/a.jpg")
    store, said = ingest(tmp_path / "data", tmp_path)
    assert np.array_equal(store.select().frames()[0].image(), pixels)
    assert (query(store, "SELECT path FROM assets"), said) == ([("a.png",)], {})


@pytest.mark.parametrize(
    ("file", "named", "photo", "source"),
    [
        ("a.json", "other.jpg", "other.jpg", ""),
        ("a.json", "other.jpg", "other.jpg", "a.json"),
        ("a.json", "C:\\old\\b.jpg", "a.jpg", ""),
        ("out/a.json", "..\\photos\\a.jpg", "photos/a.jpg", "out"),
        ("labels/val/a.json", "a.jpg", "images/val/a.jpg", ""),
    ],
)
def test_the_photo_is_the_one_named_or_else_its_namesake(tmp_path, file, named, photo, source):
    save(tmp_path / "data" / file, document(BOX, imagePath=named))
    save(tmp_path / "data" / photo)
    store, said = ingest(tmp_path / "data" / source, tmp_path)
    assert (query(store, "SELECT video_id, path FROM assets"), said) == ([("a", photo)], {})
    assert store.select().frames()[0].image().shape == (*SIZE, 3)


def test_a_path_does_not_lead_far_from_the_source(tmp_path):
    save(tmp_path / "a.jpg")
    save(tmp_path / "x/data/a.json", document(BOX, imagePath="../../a.jpg"))
    store, said = ingest(tmp_path / "x/data", tmp_path)
    assert (samples(store), said) == ({"a": ([], True, 0)}, {"no_image": 1})
    assert samples(ingest(tmp_path / "x/data", tmp_path, images=tmp_path)[0]) == {"a": ([], True, 1)}


def test_splits_negatives_and_other_files(tmp_path):
    save(tmp_path / "data/train/a.json", document(BOX))
    save(tmp_path / "data/val/a.json", document())
    save(tmp_path / "data/settings.json", {"zoom": 2})
    for name in ("train/a", "val/a", "val/b"):
        save(tmp_path / f"data/{name}.jpg")
    store, said = ingest(tmp_path / "data", tmp_path)
    assert samples(store) == {"train_a": (["train"], True, 1), "val_a": (["val"], True, 1)}
    assert said == {"prefixed_ids": 1, "no_labels": 1, "unknown_file": 1}


def test_labels_txt_gives_the_converters_values(tmp_path):
    ignored = shape("rectangle", (8, 8), (9, 9), label="__ignore__")
    save(
        tmp_path / "data/a.json",
        document(BOX, ignored, shape("rectangle", (2, 1), (2, 1), label="_background_")),
    )
    save(tmp_path / "data/labels.txt", "__ignore__\n_background_\ndog\ncat\n")
    wanted = 2 * rectangle(2, 1, 6, 4, *SIZE) + 255 * rectangle(8, 8, 10, 10, *SIZE)
    wanted[1, 2] = 0
    store, _ = ingest(tmp_path / "data", tmp_path)
    assert np.array_equal(store.select().frames()[0].label_map(by="label_id", order="stored"), wanted)
    save(tmp_path / "model/a.json", document(BOX | {"points": [(2, 2), (5, 3)]}, ignored | {"label": "cat"}))
    store.ingest(tmp_path / "model", like="data")
    scores = {row["label"]: row["IoU"] for row in store.evaluate("model", "data", "iou").labels.to_pylist()}
    assert scores["cat"] == pytest.approx(8 / 11)


def test_unlisted_labels_are_numbered_by_alphabet(tmp_path):
    file = save(
        tmp_path / "a.json", document(*(BOX | {"label": name} for name in ("dog", "__ignore__", "cat")))
    )
    labels = query(ingest(file, tmp_path)[0], "SELECT label, label_id FROM labels ORDER BY 2")
    assert labels == [("cat", 1), ("dog", 2), ("__ignore__", 255)]


def test_a_photo_is_turned_as_labelme_shows_it(tmp_path):
    pixels, exif = np.arange(HEIGHT * WIDTH, dtype=np.uint8).reshape(SIZE), Image.Exif()
    exif[0x0112] = 3
    save(tmp_path / "data/a.json", document(BOX, imagePath="a.png"))
    Image.fromarray(pixels).save(tmp_path / "data/a.png", exif=exif)
    assert np.array_equal(
        ingest(tmp_path / "data", tmp_path)[0].select().frames()[0].image(), pixels[::-1, ::-1]
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (document(BOX | {"label": ""}), "label is empty"),
        (document(shape("cuboid", (1, 1))), r"shapes\[0\] \('cat'\): its shape_type 'cuboid'"),
        (document(BOX, shape("circle", (1, 1))), r"shapes\[1\].*cannot have 1 points"),
        (document(shape("circle", (1, 1), (1e9, 1))), "outside the photo"),
        (document(shape("mask", (1, 1), (2, 2))), "has no `mask`"),
        (document(shape("mask", (1, 1), (2, 2), mask="abcd")), "PNG"),
        (document(shape("point", (1, "x"))), r"shapes\[0\]\.points"),
        (document(shape("point", (1, "nan"))), "outside the photo"),
        (document(imageData="a"), "not base64"),
        (document(imageData="abcd"), "not a readable image"),
        (document(imageWidth=None), "images="),
        ('{"shapes": [', "truncated"),
    ],
)
def test_a_bad_file_is_named_and_can_be_skipped(tmp_path, content, words):
    save(tmp_path / "data/b.json", content)
    save(tmp_path / "data/a.json", document(BOX))
    with pytest.raises(DataError, match=rf"b\.json: .*{words}"):
        ingest(tmp_path / "data", tmp_path)
    report = Store.create(tmp_path / "other").ingest(tmp_path / "data", on_error="skip")
    assert (report.samples, len(report.skipped)) == (1, 1)
