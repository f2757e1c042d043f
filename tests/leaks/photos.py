"""The real photos that scikit-image ships, ways to copy one, and stores made of them."""

import io
from functools import cache
from pathlib import Path

import skimage
from PIL import ExifTags, Image

from arrowseg import Store
from arrowseg.leaks.finding import find_leaks
from arrowseg.parallel.shards import Runner
from arrowseg.query.filter_rows import select_parts
from arrowseg.selection import bound_filter

# The two motorcycles are a stereo pair: one scene, and two photos.
NAMES = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "grass.png"),
    *("gravel.png", "ihc.png", "moon.png", "motorcycle_left.png", "motorcycle_right.png", "page.png"),
    *("rocket.jpg", "text.png", "hubble_deep_field.jpg"),
)


@cache
def photo(name):
    with Image.open(Path(skimage.data_dir, name)) as image:
        image = image.convert("RGB")
    image.thumbnail((384, 384))
    return image


def saved(image, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def png(image):
    return saved(image, "PNG", compress_level=0)


def scaled(image, share, resample=Image.Resampling.BICUBIC):
    return image.resize((round(image.width * share), round(image.height * share)), resample)


def sideways(image):
    """As a camera saves it: turned, with a tag that turns it back."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), quality=90, exif=exif)


COPIES = {
    "poor jpeg": lambda image: saved(image, quality=15),
    "webp": lambda image: saved(image, "WEBP", quality=40, method=0),
    "half": lambda image: saved(scaled(image, 0.5), quality=60),
    "quarter": lambda image: png(scaled(image, 0.25, Image.Resampling.LANCZOS)),
    "nearest": lambda image: png(scaled(image, 0.6, Image.Resampling.NEAREST)),
    "square": lambda image: saved(image.resize((416, 416))),
    "grey": lambda image: saved(image.convert("L", (0.2125, 0.7154, 0.0721, 0))),
    "exif": sideways,
}


def write_photos(store, folder, samples, dataset="photos"):
    """`samples` has for each id its splits, and its file's bytes or a list of those for a video."""
    (images := folder / dataset).mkdir(exist_ok=True)
    with store.write(dataset, images=images) as writer:
        for number, (name, (splits, files)) in enumerate(samples.items()):
            files = [files] if isinstance(files, bytes) else files or []
            paths = [f"{number}_{frame}.img" for frame in range(len(files))]
            for path, data in zip(paths, files, strict=True):
                (images / path).write_bytes(data)
            width, height = Image.open(io.BytesIO(files[0])).size if files else (8, 8)
            shape = {"width": width, "height": height, "frame_count": len(files) or 1}
            writer.add_sample(name, splits=splits, images=paths or None, **shape)
            writer.add_annotations([{"label": "thing", "box": (0, 0, 4, 4)}], name)
    return store


def photo_store(folder, samples):
    return write_photos(Store.create(folder / "store"), folder, samples)


def leaks_of(selection, **options):
    bound = bound_filter(selection)
    return find_leaks(bound.engine.snapshot, select_parts(bound.engine, bound.filter), Runner(**options))


def groups_of(selection, **options):
    """The ids of each group that leaks."""
    groups = {}
    for row in leaks_of(selection, **options).samples.to_pylist():
        groups.setdefault(row["group"], []).append(row["video_id"])
    return sorted(map(sorted, groups.values()))
