"""The corpus repeated under new ids, and the same masks as the peers would keep them."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import umsgpack
from PIL import Image
from pycocotools import mask as coco

from arrowseg import Store


def repeated(entries, copies, *keys):
    """COCO entries under new ids, which are further apart than any two of the corpus."""
    return [
        entry | {key: entry[key] + copy * 10**13 for key in keys}
        for copy in range(copies)
        for entry in entries
    ]


def repeat_folder(source, target, copies):
    """A seamseg folder with each image `copies` times. Its PNGs are hard links to one copy of each."""
    if (target / "metadata.bin").exists():
        return target
    metadata = umsgpack.unpackb((source / "metadata.bin").read_bytes())
    (target / "msk").mkdir(parents=True)
    (target / "lst").mkdir()
    images = [
        {**image, "id": f"{copy}_{image['id']}"} for copy in range(copies) for image in metadata["images"]
    ]
    for image in images:
        copy, _, name = image["id"].partition("_")
        file = target / "msk" / f"{image['id']}.png"
        if copy == "0":
            file.write_bytes((source / "msk" / f"{name}.png").read_bytes())
        else:
            os.link(target / "msk" / f"0_{name}.png", file)
    (target / "lst/train.txt").write_text("".join(f"{image['id']}\n" for image in images))
    (target / "metadata.bin").write_bytes(umsgpack.packb({**metadata, "images": images}))
    return target


def vary_folder(source, target, copies):
    """The same, but each copy has one more row of void on top, so no mask comes twice."""
    if (target / "metadata.bin").exists():
        return target
    metadata = umsgpack.unpackb((source / "metadata.bin").read_bytes())
    (target / "msk").mkdir(parents=True)
    images = []
    for copy, image in product(range(copies), metadata["images"]):
        pixels = np.pad(np.asarray(Image.open(source / "msk" / f"{image['id']}.png")), ((copy, 0), (0, 0)))
        images.append({**image, "id": f"{copy}_{image['id']}", "size": list(pixels.shape)})
        Image.fromarray(pixels).save(target / "msk" / f"{images[-1]['id']}.png", compress_level=1)
    (target / "metadata.bin").write_bytes(umsgpack.packb({**metadata, "images": images}))
    return target


@dataclass
class Workload:
    source: Path
    work: Path
    copies: int

    @cached_property
    def folder(self):
        return repeat_folder(self.source, self.work / f"{self.source.name}-x{self.copies}", self.copies)

    def varied(self):
        """The same amount of work, where remembering an earlier copy's masks is of no help."""
        target = self.work / f"{self.source.name}-{self.copies}-variants"
        return Workload(vary_folder(self.source, target, self.copies), self.work, 1)

    @cached_property
    def metadata(self):
        return umsgpack.unpackb((self.folder / "metadata.bin").read_bytes())

    @cached_property
    def pngs(self):
        return [self.folder / "msk" / f"{image['id']}.png" for image in self.metadata["images"]]

    def store(self, codec="bitpack_zstd"):
        store = Store.create(self.work / f"{self.folder.name}-{codec}", exist_ok=True)
        if not store.version:
            store.ingest(self.folder, codec=codec)
        return store

    @cached_property
    def rle_rows(self):
        """The unrepeated source's segments as COCO RLE, made with Pillow and pycocotools."""
        metadata = umsgpack.unpackb((self.source / "metadata.bin").read_bytes())
        rows = []
        for image in metadata["images"]:
            pixels = np.asfortranarray(Image.open(self.source / "msk" / f"{image['id']}.png"))
            for segment, category in enumerate(image["cat"][1:], 1):
                rle = coco.encode((pixels == segment).view(np.uint8))
                height, width = rle["size"]
                label, area = metadata["meta"]["categories"][category], int(coco.area(rle))
                rows.append((image["id"], label, area, height, width, rle["counts"]))
        return rows

    @cached_property
    def rle_file(self):
        file = self.work / f"{self.folder.name}-rle.parquet"
        rows = [(f"{copy}_{row[0]}", *row[1:]) for copy in range(self.copies) for row in self.rle_rows]
        names = ["video_id", "label", "area", "height", "width", "counts"]
        table = pa.table([list(column) for column in zip(*rows, strict=True)], names)
        # Repeats would let a dictionary or a compressor shrink the strings as no real data does.
        small = names[:-1]
        compression = {**dict.fromkeys(small, "zstd"), "counts": "none"}
        pq.write_table(table, file, row_group_size=4096, use_dictionary=small, compression=compression)
        return file
