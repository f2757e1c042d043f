"""Reading `webdataset` and `huggingface` exports without arrowseg, and a dataset to export."""

import io
import json
import tarfile
from itertools import groupby

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from pycocotools import mask as coco_masks

from arrowseg import Store
from tests.builders import rectangle

FORMATS = ("webdataset", "huggingface")


def _from_tar(file):
    with tarfile.open(file) as archive:
        for _, members in groupby(archive, key=lambda member: member.name.split(".")[0]):
            parts = {member.name.split(".", 1)[1]: archive.extractfile(member).read() for member in members}
            facts, label_map = json.loads(parts.pop("json")), parts.pop("label.png")
            (image,) = parts.values() or [None]
            yield facts | {"label_map": label_map, "image": image}


def _from_parquet(file):
    for row in pq.read_table(file).to_pylist():
        yield row | {name: row[name] and row[name]["bytes"] for name in ("image", "label_map")}


def read_shards(name, out):
    """The frames of each split's folder."""
    read, splits = _from_tar if name == "webdataset" else _from_parquet, {}
    for file in sorted(out.glob("*/*")):
        place = {"file": f"{file.parent.name}/{file.stem}"}
        splits.setdefault(file.parent.name, []).extend(frame | place for frame in read(file))
    return splits


def pixels(data):
    return np.array(Image.open(io.BytesIO(data)))


def assert_as_frames(found, frames):
    assert [(own["video_id"], own["frame"]) for own in found] == [(f.video_id, f.frame) for f in frames]
    for own, frame in zip(found, frames, strict=True):
        expected, objects = frame.label_map(by="label_id"), own["objects"]
        np.testing.assert_array_equal(pixels(own["label_map"]), expected, strict=True)
        assert [(o["label"], o["label_id"], o["annotation_id"], o["is_crowd"]) for o in objects] == list(
            zip(frame.labels, frame.label_ids, frame.annotation_ids, frame.is_crowd, strict=True)
        )
        assert [-1 if o["track_id"] is None else o["track_id"] for o in objects] == frame.track_ids.tolist()
        np.testing.assert_array_equal(
            np.array([o["confidence"] for o in objects], np.float32), frame.confidences
        )
        for entry, box, mask in zip(objects, frame.boxes, frame.masks(), strict=True):
            np.testing.assert_array_equal(np.array(entry["box"] or [np.nan] * 4, np.float32), box)
            assert np.array_equal(coco_masks.decode(entry["rle"]), mask) if entry["rle"] else not mask.any()


def mixed_store(folder):
    """Photos and videos in two, one or no splits, with overlaps, boxes, empty masks and rejected rows."""
    rng, store = np.random.default_rng(3), Store.create(folder / "store")
    with store.write("mixed") as writer:
        for number in range(24):
            splits = [["train"], ["train"], ["val"], ["train", "val"], []][rng.integers(5)]
            length = 4 if number % 5 == 2 else 1
            writer.add_sample(f"clip.{number}", width=32, height=24, frame_count=length, splits=splits)
            rows = []
            for track in range(rng.integers(4) * length):
                x, y, width, height = rng.integers(0, 12, 4).tolist()
                box = (x, y, x + width, y + height)
                shape = {"mask": rectangle(*box)} if track != 2 else {"box": tuple(v + 0.1 for v in box)}
                rows.append(
                    shape
                    | {
                        "label": ["car", "tree", "dog"][rng.integers(3)],
                        "start_frame": int(rng.integers(length)),
                        "track_id": track or None,
                        "confidence": [None, 0.3, 0.9][rng.integers(3)],
                        "is_crowd": track == 1,
                        "status": "rejected" if rng.random() < 0.2 else "unreviewed",
                    }
                )
            if rows:
                writer.add_annotations(rows, f"clip.{number}")
    return store
