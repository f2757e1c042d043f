"""A seamseg folder of drawn street scenes."""

import numpy as np
import umsgpack
from PIL import Image, ImageDraw

from arrowseg.io.outputs.folder import OutputFolder

WIDTH, HEIGHT, COUNT = 640, 400, 12
_HORIZON, _KERB = 232, 272

PALETTE = {
    "road": (128, 64, 128),
    "sidewalk": (244, 35, 232),
    "building": (120, 120, 130),
    "vegetation": (107, 142, 35),
    "sky": (70, 130, 180),
    "person": (220, 20, 60),
    "car": (30, 60, 220),
    "bus": (0, 170, 170),
    "traffic sign": (220, 220, 0),
}
_STUFF = 5
_GLASS = (190, 214, 228)


class _Scene:
    """Draws each shape twice: in colour on the photo, and as its segment's id on the label map."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.photo, self.ids = Image.new("RGB", (WIDTH, HEIGHT)), Image.new("I;16", (WIDTH, HEIGHT))
        self.categories = [255]
        self.decorate = ImageDraw.Draw(self.photo)

    def segment(self, name: str) -> None:
        self.categories.append(list(PALETTE).index(name))

    def shape(self, kind: str, points: tuple[float, ...], color: tuple[int, ...], *more: float) -> None:
        for image, fill in ((self.photo, color), (self.ids, len(self.categories) - 1)):
            getattr(ImageDraw.Draw(image), kind)([round(value) for value in points], *more, fill=fill)

    def tint(self, *base: int, spread: int = 25) -> tuple[int, ...]:
        return tuple(np.clip(base + self.rng.integers(-spread, spread + 1, 3), 0, 255).tolist())


def write_streets(folder: OutputFolder) -> None:
    images = []
    for number in range(COUNT):
        scene, name = _street(number), f"street_{number:02d}"
        scene.photo.save(folder.new_path(f"img/{name}.jpg"), quality=90)
        scene.ids.save(folder.new_path(f"msk/{name}.png"))
        crowds = [0] * len(scene.categories)
        images.append({"id": name, "size": [HEIGHT, WIDTH], "cat": scene.categories, "iscrowd": crowds})
    for split, chosen in (("train", images[:8]), ("val", images[8:])):
        folder.write(f"lst/{split}.txt", "".join(f"{image['id']}\n" for image in chosen).encode())
    meta = {
        "categories": list(PALETTE),
        "num_stuff": _STUFF,
        "num_thing": len(PALETTE) - _STUFF,
        "palette": list(PALETTE.values()),
        "original_ids": list(range(len(PALETTE))),
    }
    folder.write("metadata.bin", umsgpack.packb({"images": images, "meta": meta}))


def _street(seed: int) -> _Scene:
    scene = _Scene(seed)
    rng = scene.rng
    _backdrop(scene)
    scene.segment("vegetation")
    for x in rng.uniform(20, WIDTH - 20, rng.integers(2, 4)):
        scene.shape("rectangle", (x - 4, 170, x + 4, _HORIZON + 10), (92, 66, 44))
        for dx, dy, radius in rng.uniform((-28, -30, 18), (28, 18, 32), (7, 3)):
            scene.shape("circle", (x + dx, 150 + dy), scene.tint(60, 124, 58, spread=12), round(radius))
    scene.segment("traffic sign")
    x = rng.uniform(30, WIDTH - 30)
    scene.shape("rectangle", (x - 1, 196, x + 1, _KERB - 6), (90, 90, 96))
    scene.shape("circle", (x, 188), (206, 52, 48), int(rng.integers(6, 14)))
    for slot in rng.permutation(10)[: rng.integers(2, 6)]:
        _person(scene, 32 + 64 * slot + rng.uniform(-16, 16), rng.uniform(248, 266), rng.uniform(0.7, 1.15))
    for ground, size in ((318, 0.85), (384, 1.15)):
        for slot in rng.permutation(3)[: rng.integers(1, 3)]:
            _vehicle(
                scene, slot * 212 + rng.uniform(0, 30), ground, size, is_bus=size < 1 and rng.random() < 0.3
            )
    return scene


def _backdrop(scene: _Scene) -> None:
    rng = scene.rng
    scene.segment("sky")
    for y in range(0, _HORIZON, 4):
        scene.shape("rectangle", (0, y, WIDTH, y + 4), (132 + y // 3, 180 + y // 5, 236))
    scene.segment("building")
    x = -int(rng.integers(40))
    while x < WIDTH:
        width, top = int(rng.integers(3, 7)) * 22 + 10, int(rng.integers(40, 160))
        scene.shape("rectangle", (x, top, x + width, _HORIZON), scene.tint(188, 164, 142))
        for left in range(x + 10, x + width - 10, 22):
            for y in range(top + 12, _HORIZON - 24, 26):
                scene.decorate.rectangle((left, y, left + 11, y + 15), (72, 92, 112))
        x += width + int(rng.choice([0, 0, 26]))
    scene.segment("sidewalk")
    scene.shape("rectangle", (0, _HORIZON, WIDTH, _KERB), (182, 180, 174))
    scene.segment("road")
    scene.shape("rectangle", (0, _KERB, WIDTH, HEIGHT), (78, 80, 86))
    for x in range(int(rng.integers(40)), WIDTH, 84):
        scene.decorate.rectangle((x, 334, x + 42, 337), (232, 232, 226))


def _person(scene: _Scene, x: float, ground: float, size: float) -> None:
    def at(*values: float) -> tuple[float, ...]:
        return tuple((x, ground)[i % 2] + size * value for i, value in enumerate(values))

    scene.segment("person")
    scene.shape("polygon", at(-8, -30, 8, -30, 11, 0, 4, 0, 0, -20, -4, 0, -11, 0), scene.tint(50, 56, 84))
    scene.shape("rounded_rectangle", at(-10, -56, 10, -26), scene.tint(150, 130, 130, spread=100), 5)
    scene.shape("ellipse", at(-6, -68, 6, -54), scene.tint(204, 160, 128, spread=15))


def _vehicle(scene: _Scene, x: float, ground: float, size: float, *, is_bus: bool) -> None:
    def at(*values: float) -> tuple[float, ...]:
        return tuple((x, ground)[i % 2] + size * value for i, value in enumerate(values))

    paint = scene.tint(140, 130, 140, spread=110)
    scene.segment("bus" if is_bus else "car")
    if is_bus:
        scene.shape("rounded_rectangle", at(0, -92, 210, -10), paint, 9)
        for left in range(10, 190, 39):
            scene.shape("rectangle", at(left, -80, left + 32, -50), _GLASS)
    else:
        scene.shape("polygon", at(24, -34, 44, -58, 100, -58, 124, -34), paint)
        scene.shape("polygon", at(34, -36, 48, -53, 97, -53, 113, -36), _GLASS)
        scene.shape("rounded_rectangle", at(0, -36, 150, -9), paint, 10)
    for wheel in (34, 172 if is_bus else 116):
        scene.shape("ellipse", at(wheel - 13, -24, wheel + 13, 2), (28, 28, 32))
        scene.shape("ellipse", at(wheel - 5, -16, wheel + 5, -6), (176, 176, 180))
