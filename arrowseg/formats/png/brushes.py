"""Label Studio's "brush labels to PNG": a picture of opacities for each region, which its name describes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.gaps import note_stranger, note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import photos_by_stem
from arrowseg.formats.common.reading import read_label_map
from arrowseg.formats.common.split_lists import SampleFinder, read_split_lists
from arrowseg.io.volumes.location import Location
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Asset, Sample

# After the annotator come the name of the control, the label and a count.
_REGION = re.compile(r"(?P<task>task-\d+)-annotation-\d+-by-(?P<author>[^-]*)-[^-]+-(?P<label>.+)-\d+\.png")
_HALF_OPAQUE = 128
_GLANCE = 20


@dataclass(frozen=True)
class _Task:
    regions: Sequence[str]
    photo: str | None
    splits: Sequence[str]


def detect(path: Location) -> bool:
    return any(_REGION.fullmatch(name) for name, _ in path.entries(_GLANCE))


def plan(source: Source, images: Location | None, splits: Sequence[Location]) -> DatasetPlan[_Task]:
    folder, regions = source.path, defaultdict(list)
    for name in folder.walk():
        if found := _REGION.fullmatch(name):
            regions[found["task"]].append(name)
        else:
            note_stranger(source.notices, folder / name)
    photos = photos_by_stem(images.walk()) if images else {}
    note_unpaired(regions, photos, source.notices)
    members = read_split_lists(splits, SampleFinder(regions), source.notices)
    items = [Item(id_, _Task(names, photos.get(id_), members.get(id_, ()))) for id_, names in regions.items()]
    return DatasetPlan(folder.name, items, _TaskReader(folder), "label-studio", images or folder)


@dataclass(frozen=True)
class _TaskReader:
    folder: Location

    def __call__(self, item: Item[_Task], context: ReadContext) -> Sample:
        task, masks, sizes = item.payload, [], set()
        for name in task.regions:
            pixels = read_label_map(self.folder / name)
            sizes.add((pixels.width, pixels.height))
            if len(sizes) > 1:
                raise DataError(
                    f"{self.folder / name} has another size than {task.regions[0]}. Export it again."
                )
            masks.append(
                pixels.renumber({own: int(own >= _HALF_OPAQUE) for own in pixels.values()}).split([1])
            )
        found = list(filter(None, map(_REGION.fullmatch, task.regions)))
        rows = Annotations.of_masks(Runs.concatenate(masks), context.codec, [own["label"] for own in found])
        return Sample(
            item.video_id,
            *sizes.pop(),
            splits=task.splits,
            assets=[Asset(task.photo)] if task.photo else (),
            annotations=rows.replace(author=[own["author"] or None for own in found]),
        )
