"""Small downloads in the layout of each public dataset, written with Pillow and plain text."""

import json

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from arrowseg import Store
from tests.builders import counts

SIZE = HEIGHT, WIDTH = (12, 16)


def blocks(*values, dtype=np.uint8):
    """A map with an upright stripe of each value, and the last value again in one corner."""
    pixels = np.array(values, dtype)[np.arange(WIDTH) * len(values) // WIDTH][None].repeat(HEIGHT, 0)
    pixels[:2, :1] = values[-1]
    return pixels


def save(file, content=None, palette=None):
    """Text, JSON, a map, or with no content a photo."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        file.write_bytes(content.encode())
    elif isinstance(content, dict | list):
        file.write_text(json.dumps(content))
    else:
        image = (
            Image.new("RGB", (WIDTH, HEIGHT), (90, 20, 200)) if content is None else Image.fromarray(content)
        )
        if palette:
            image.putpalette(palette)
        image.save(file)
    return file


def ingest(source, tmp_path, **options):
    """A new store that is sound, and the counts of the report's warnings."""
    store = Store.create(tmp_path / f"store{len(list(tmp_path.glob('store*')))}")
    report = store.ingest(source, **options)
    assert store.validate(deep=True).ok
    return store, counts(report)


def query(store, sql):
    return store.sql(sql).fetchall()


def samples(store):
    """Each sample's splits, whether it is labelled, and how many images it has."""
    sql = """SELECT video_id, (SELECT list(split ORDER BY split) FROM splits WHERE video_id = s.video_id),
        labelled, (SELECT count(*) FROM assets WHERE video_id = s.video_id) FROM samples s"""
    return {key: (splits or [], labelled, images) for key, splits, labelled, images in query(store, sql)}


def class_map(store, video_id):
    return store.select(video_id=video_id).frames()[0].label_map(by="label_id")


CITY = blocks(0, 7, 23, 24, 26000, 26001, 29000, 4, dtype=np.uint16)


def cityscapes(root, kind="instanceIds", pixels=CITY):
    for split, city in (("train", "ulm"), ("val", "bonn"), ("test", "kiel")):
        stem = f"{split}/{city}/{city}_000000_000019"
        save(root / f"gtFine/{stem}_gtFine_{kind}.png", blocks(0, 1, 3) if split == "test" else pixels)
        save(root / f"gtFine/{stem}_gtFine_polygons.json", {"objects": []})
        save(root / f"leftImg8bit/{stem}_leftImg8bit.png")
    save(root / "README", "Cityscapes")
    return root


VISTAS_NAMES = ["construction--flat--road", "object--vehicle--car", "object--vehicle--vehicle-group", "void"]
# Instance 255 of the car is the value that a division by 255 takes for the next class.
VISTAS = blocks(0, 256, 257, 511, 512, 768, dtype=np.uint16)


def vistas(root, versions=("",)):
    labels = [
        {"name": name, "readable": name.title(), "color": [n, 2, 3], "instances": n == 1, "evaluate": n < 3}
        for n, name in enumerate(VISTAS_NAMES)
    ]
    for version in versions:
        save(root / f"config{version and '_'}{version}.json", {"labels": labels, "version": 1})
        for split, key in (("training", "-a_B"), ("validation", "_c")):
            save(
                root / split / version / f"instances/{key}.png", VISTAS if version != "v1.2" else VISTAS % 512
            )
            save(root / split / f"images/{key}.jpg")
    save(root / "testing/images/t.jpg")
    return root


VOC_COLOURS = {
    0: (0, 0, 0),
    1: (128, 0, 0),
    2: (0, 128, 0),
    3: (128, 128, 0),
    8: (64, 0, 0),
    15: (192, 128, 128),
}
VOC_COLOURS[255] = (224, 224, 192)
VOC_CLASSES, VOC_OBJECTS = blocks(0, 15, 15, 8, 8, 255), blocks(0, 1, 2, 2, 0, 255)


def voc(root, *, as_colours=False):
    year, palette = root / "VOCdevkit/VOC2012", np.zeros((256, 3), np.uint8)
    palette[list(VOC_COLOURS)] = list(VOC_COLOURS.values())
    for folder, pixels in (("SegmentationClass", VOC_CLASSES), ("SegmentationObject", VOC_OBJECTS)):
        for key in ("2007_01", "2007_02"):
            content = (palette[pixels],) if as_colours else (pixels, palette.tobytes())
            save(year / folder / f"{key}.png", *content)
            save(year / f"JPEGImages/{key}.jpg")
    save(year / "ImageSets/Segmentation/train.txt", "2007_01\n")
    save(year / "ImageSets/Segmentation/trainval.txt", "2007_01\r\n2007_02\r\n")
    return root


def davis(root):
    for frame in range(3):
        save(root / f"Annotations/480p/bear/{frame:05}.png", blocks(0, 1, frame + 1, 255), bytes(768))
        save(root / f"JPEGImages/480p/bear/{frame:05}.jpg")
    save(root / "ImageSets/2017/val.txt", "bear\n")
    return root


def yolo(root):
    save(root / "data.yaml", "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['cat', no]\n")
    save(root / "train/labels/a.txt", "0 0.5 0.5 0.25 0.5\n1 0 0 0.5 0 0.5 0.5 0 0.5\n")
    save(root / "valid/labels/b.txt", "")
    for name in ("train/images/a", "valid/images/b", "valid/images/c"):
        save(root / f"{name}.jpg")
    return root


def sa1b(root):
    rle = coco_mask.encode(np.asfortranarray(blocks(0, 1)))
    mask = {"id": 7, "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()}}
    mask |= {"predicted_iou": 1.01, "stability_score": 0.96, "area": 98, "point_coords": [[9, 3]]}
    for number in (1, 2):
        image = {"image_id": number, "width": WIDTH, "height": HEIGHT, "file_name": f"sa_{number}.jpg"}
        save(root / f"sa_{number}.json", {"image": image, "annotations": [mask]})
        save(root / f"sa_{number}.jpg")
    return root


def ade20k(root):
    for split in ("training", "validation"):
        save(root / f"annotations/{split}/ADE_{split}.png", blocks(0, 1, 2))
        save(root / f"images/{split}/ADE_{split}.jpg")
    table = "Idx\tRatio\tTrain\tVal\tName\n1\t0.15\t116\t11\twall\n2\t0.1\t60\t6\tbuilding, edifice\n"
    save(root / "objectInfo150.txt", table)
    return root


def roboflow(root):
    for split in ("train", "valid"):
        save(root / split / f"{split}_jpg.rf.1_mask.png", blocks(0, 1))
        save(root / split / f"{split}_jpg.rf.1.jpg")
        save(root / split / "_classes.csv", "Pixel Value, Class\n0, background\n1, road")
    save(root / "README.roboflow.txt", "Exported")
    return root


def satlas_raw(root):
    ring = [[100, 100], [900, 100], [900, 700], [100, 700]]
    farm = {"Geometry": {"Type": "polygon", "Polygon": [ring]}}
    turbine = {"Geometry": {"Type": "point", "Point": [5, 4000]}, "Properties": {"height": 80}}
    save(root / "static/10_20/vector.json", {"solar_farm": [farm], "wind_turbine": [turbine], "dam": []})
    save(root / "static/10_20/land_cover.png", blocks(0, 1, 2)[:12, :12])
    save(root / "sentinel2/S2A_20220101T000000/tci/10_20.png", np.zeros((8, 8, 3), np.uint8))
    save(root / "metadata/train_lowres.json", [[10, 20]])
    return root


DOWNLOADS = {
    cityscapes: "cityscapes",
    vistas: "vistas",
    voc: "voc",
    davis: "davis",
    yolo: "yolo",
    sa1b: "sa1b",
    ade20k: "png",
    roboflow: "png",
    satlas_raw: "satlas-raw",
}
