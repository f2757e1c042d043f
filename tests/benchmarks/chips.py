"""All the chips of large scenes, beside rasterio's windows on files of images and of labels."""

from itertools import product

import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

from arrowseg import Store
from tests.benchmarks.timing import agree, print_race, race

SIDE, CHIP = 8192, 512
# A sensor's noise, in levels of 8 bits. With it an image deflates to about two thirds, as aerial photos do.
NOISE = 3


def _land_cover(load, rng):
    """The corpus's NLCD tiles, turned and laid side by side at random."""
    files = sorted((load.source.parent / "satlas").glob("**/land_cover/*/gt.png"))
    tiles = [tile for file in files if len(np.unique(tile := np.asarray(Image.open(file)))) > 1]
    across = range(SIDE // len(tiles[0]))
    return np.block(
        [[np.rot90(tiles[rng.integers(len(tiles))], rng.integers(4)) for _ in across] for _ in across]
    )


def _scenes(load):
    """`load.copies` scenes, as GeoTIFFs in deflated tiles that each hold one chip."""
    folder, rng = load.work / f"scenes-x{load.copies}", np.random.default_rng(0)
    if (folder / "store").exists():
        return folder
    colours = rng.integers(40, 216, (3, 256), np.uint8)
    noise = rng.normal(0, NOISE, (3, 2 * CHIP, 2 * CHIP)).round().astype(np.int8).view(np.uint8)
    for number in range(load.copies):
        classes = _land_cover(load, rng)
        image = colours[:, classes] + np.tile(noise, (1, SIDE // (2 * CHIP), SIDE // (2 * CHIP)))
        profile = {
            "crs": "EPSG:32633",
            "transform": rasterio.Affine(1, 0, 400_000 + number * SIDE, 0, -1, 5_000_000),
        }
        profile |= {
            "tiled": True,
            "blockxsize": CHIP,
            "blockysize": CHIP,
            "compress": "deflate",
            "num_threads": "all_cpus",
        }
        for name, bands in (("labels", classes[None]), ("images", image)):
            (folder / name).mkdir(parents=True, exist_ok=True)
            file = folder / f"{name}/{number}.tif"
            with rasterio.open(file, "w", "GTiff", SIDE, SIDE, len(bands), dtype="uint8", **profile) as out:
                out.write(bands)
    Store.create(folder / "store").ingest(folder / "labels", images=folder / "images")
    return folder


def chips(load):
    """The peer opens each file once, and its images stay band by band, as rasterio gives them."""
    folder = _scenes(load)

    def ours(overlap):
        for chip in Store.open(folder / "store").select().frames(chips=CHIP, overlap=overlap):
            yield chip.image().transpose(2, 0, 1), chip.label_map("label_id")

    def peer(overlap):
        starts = [*range(0, SIDE - CHIP, CHIP - overlap), SIDE - CHIP]
        for name in sorted(file.name for file in (folder / "labels").iterdir()):
            with (
                rasterio.open(folder / "images" / name) as image,
                rasterio.open(folder / "labels" / name) as labels,
            ):
                for y, x in product(starts, starts):
                    window = Window(x, y, CHIP, CHIP)
                    yield image.read(window=window), labels.read(1, window=window)

    for overlap in (0, 64):
        pairs = zip(ours(overlap), peer(overlap), strict=True)
        agree({"rasterio": True, "ours": all(all(map(np.array_equal, *pair)) for pair in pairs)})
        contenders = {
            name: lambda run=run, overlap=overlap: sum(
                int(labels[-1, -1]) + int(image[0, 0, 0]) for image, labels in run(overlap)
            )
            for name, run in (("", ours), ("rasterio's windows", peer))
        }
        work = f"all chips of {CHIP}², image and label map" + (f", overlap {overlap}" if overlap else "")
        print_race(work, folder.name, race(contenders))
