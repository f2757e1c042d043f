"""Faults planted in a COCO truth, and made-up models that err in ways of their own."""

import json
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from pycocotools import mask as coco

from arrowseg import Store

FAULTS = ("missing", "label", "outline")


@dataclass(frozen=True)
class Model:
    # Shares of the objects: those that it misses, misnames and outlines loosely, and those that it invents.
    misses: float
    confusions: float
    loose: float
    inventions: float
    # How far its outlines stray, as a share of the object's side.
    jitter: float
    # The ranges of its confidence when it is right, and when it is wrong. With none, it is as a detector is:
    # surer of large objects, with repeats, faint second guesses, and classes that it often mixes up.
    right: tuple[float, float] | None = None
    wrong: tuple[float, float] | None = None


MODELS = {
    "even, good": Model(0.05, 0.02, 0.02, 0.10, 0.02, (0.6, 1.0), (0.05, 0.7)),
    "even, fair": Model(0.10, 0.05, 0.05, 0.25, 0.04, (0.5, 1.0), (0.05, 0.75)),
    "even, poor": Model(0.20, 0.08, 0.10, 0.50, 0.06, (0.3, 1.0), (0.05, 0.8)),
    "detector, good": Model(0.05, 0.02, 0.02, 0.5, 0.02),
    "detector, fair": Model(0.10, 0.05, 0.05, 1.0, 0.04),
    "detector, poor": Model(0.20, 0.08, 0.10, 2.0, 0.06),
}


@dataclass(frozen=True)
class _Shape:
    image: dict
    box: np.ndarray
    # The pixels in the box, or None if only boxes are wanted.
    crop: np.ndarray | None

    def moved(self, rng, spread):
        """Each side of the box strays by itself."""
        return self._in(self.box + rng.normal(0, spread, 4) * np.tile(self._sides + 8, 2))

    def botched(self, rng):
        """Shifted, shrunk, grown or cut short, as a careless outline is."""
        sides, sign = self._sides, rng.choice([-1, 1], 2)
        steps = [
            np.tile(sign * rng.uniform(0.15, 0.35, 2), 2),
            np.array([1, 1, -1, -1]) * rng.uniform(0.12, 0.25),
            np.array([-1, -1, 1, 1]) * rng.uniform(0.15, 0.4),
            np.roll([0, 0, 0, -rng.uniform(0.4, 0.6)], -rng.integers(2)),
        ]
        return self._in(self.box + steps[rng.integers(4)] * np.tile(sides, 2))

    def elsewhere(self, rng, image):
        room = np.array([image["width"], image["height"]])
        sides = np.minimum(self._sides, room / 2)
        corner = rng.random(2) * (room - sides)
        return _Shape(image, np.append(corner, corner + sides), self.crop)

    @property
    def _sides(self):
        return self.box[2:] - self.box[:2]

    def _in(self, box):
        room = np.array([self.image["width"], self.image["height"]])
        start = np.clip(box[:2], 0, room - 2)
        return _Shape(self.image, np.append(start, np.clip(box[2:], start + 2, room)), self.crop)

    def entry(self):
        if self.crop is None:
            return {
                "bbox": [*self.box[:2].tolist(), *self._sides.tolist()],
                "area": float(self._sides.prod()),
            }
        x0, y0, x1, y1 = np.rint(self.box).astype(int)
        pixels = np.zeros((self.image["height"], self.image["width"]), np.uint8, order="F")
        room = pixels[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
        room[:] = cv2.resize(self.crop, room.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        rle = coco.encode(pixels)
        return {
            "segmentation": rle | {"counts": rle["counts"].decode()},
            "bbox": coco.toBbox(rle).tolist(),
            "area": int(coco.area(rle)),
        }


def objects_of(document, shape):
    """Each annotation, with its shape as a "mask" or a "box". A crowd has none."""
    images, found = {image["id"]: image for image in document["images"]}, []
    for entry in document["annotations"]:
        image, (x, y, width, height) = images[entry["image_id"]], entry["bbox"]
        own = _Shape(image, np.array([x, y, x + width, y + height], float), None)
        if shape == "box":
            entry = {key: value for key, value in entry.items() if key != "segmentation"}
        elif not entry["iscrowd"]:
            rle = coco.merge(coco.frPyObjects(entry["segmentation"], image["height"], image["width"]))
            x, y, width, height = coco.toBbox(rle).astype(int)
            crop = np.ascontiguousarray(coco.decode(rle)[y : y + height, x : x + width])
            own = _Shape(image, np.array([x, y, x + width, y + height], float), crop)
        found.append((entry, None if entry["iscrowd"] or not width * height else own))
    return found


def plant(document, objects, rng, rate=0.04):
    """The document with that share of each fault, and the faults as (kind, the entry as it was)."""
    classes, kept, planted = [own["id"] for own in document["categories"]], [], []
    for entry, shape in objects:
        draw = int(rng.random() / rate) if shape and rate else len(FAULTS)
        if draw >= len(FAULTS):
            kept.append(entry)
            continue
        planted.append((FAULTS[draw], entry))
        if FAULTS[draw] == "label":
            kept.append(entry | {"category_id": _other_class(rng, classes, entry["category_id"])})
        elif FAULTS[draw] == "outline":
            kept.append(entry | shape.botched(rng).entry())
    return document | {"annotations": kept}, planted


def _other_class(rng, classes, own):
    """Half of the time a neighbour in the list, which in COCO is a like class."""
    step = rng.choice([-1, 1]) if rng.random() < 0.5 else rng.integers(1, len(classes))
    return classes[(classes.index(own) + step) % len(classes)]


def predict(document, objects, model, rng):
    """A results file's entries, from the truth as it was before any fault."""
    classes, results = [own["id"] for own in document["categories"]], []
    objects = [(entry, shape) for entry, shape in objects if shape]
    is_detector = model.right is None
    present = sorted({entry["category_id"] for entry, _ in objects})
    habits = {own: _other_class(rng, classes, own) for own in present if is_detector and rng.random() < 0.05}
    skill = defaultdict(lambda: rng.normal(0, 0.5))

    def add(shape, label, is_right, ease=0.0, fainter=1.0):
        if is_detector:
            score = 1 / (1 + np.exp(-rng.normal(ease + (1.8 if is_right else -1.6), 1.2)))
        else:
            score = rng.uniform(*(model.right if is_right else model.wrong))
        own = {"image_id": shape.image["id"], "category_id": label, "score": float(score * fainter)}
        results.append(own | shape.entry())

    for entry, shape in objects:
        label = entry["category_id"]
        ease = (np.log(entry["area"] / 2000 + 0.02) * 0.35 + skill[label]) * is_detector
        if rng.random() < model.misses * np.exp(-ease):
            continue
        is_confused, is_loose = rng.random(2) < np.array([model.confusions, model.loose]) * np.exp(-ease)
        seen = shape.botched(rng) if is_loose else shape.moved(rng, model.jitter * np.exp(-ease / 3))
        named = habits[label] if label in habits and rng.random() < 0.4 else label
        named = _other_class(rng, classes, label) if is_confused else named
        add(seen, named, not (is_confused or is_loose), ease)
        if is_detector and rng.random() < 0.3:
            add(shape.moved(rng, 0.15), named, False, ease, 0.6)
        if is_detector and rng.random() < 0.3:
            add(shape.moved(rng, model.jitter), _other_class(rng, classes, named), False, ease, 0.5)
    for _ in range(int(model.inventions * len(objects))):
        (entry, shape), (_, place) = (objects[number] for number in rng.integers(len(objects), size=2))
        add(shape.elsewhere(rng, place.image), entry["category_id"], False)
    return results


def store_of(folder, truth, results):
    folder.mkdir(parents=True, exist_ok=True)
    for name, document in (("truth", truth), ("results", results)):
        (folder / f"{name}.json").write_text(json.dumps(document))
    store = Store.create(folder / "store")
    store.ingest(folder / "truth.json", name="truth", workers=1)
    store.ingest(folder / "results.json", "coco-results", name="model", like="truth", workers=1)
    return store


def claims_of(store, suspects):
    """Each suspect as (kind, image id, the truth's id in its file or None, the prediction's box or None)."""
    query = """
        SELECT s.kind, (p.extra->>'$.coco.id')::BIGINT, t.segment_id, [m.x0, m.y0, m.x1 - m.x0, m.y1 - m.y0]
        FROM suspects s JOIN samples p ON p.video_id = s.video_id AND p.dataset = 'truth'
        LEFT JOIN annotations t ON t.annotation_id = s.truth_id
        LEFT JOIN annotations m ON m.annotation_id = s.prediction_id ORDER BY s.place"""
    numbered = suspects.append_column("place", [np.arange(len(suspects))])
    return store.sql(query, tables={"suspects": numbered}).fetchall()


def found_faults(claims, planted):
    """For each claim, whether it is the first to point at some planted fault, be it by another kind."""
    by_id = {entry["id"] for kind, entry in planted if kind != "missing"}
    gone = [entry for kind, entry in planted if kind == "missing"]
    flags = []
    for _, image, truth_id, box in claims:
        near = [] if truth_id is not None else [own for own in gone if own["image_id"] == image]
        near = [own for own in near if coco.iou([list(box)], [own["bbox"]], [0])[0, 0] >= 0.5]
        flags.append(truth_id in by_id or bool(near))
        by_id.discard(truth_id)
        if near:
            gone.remove(near[0])
    return np.array(flags, bool)
