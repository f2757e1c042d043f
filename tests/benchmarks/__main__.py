"""python -m tests.benchmarks CORPUS [--only NAME...] [--work DIR] [--ten-million]

CORPUS holds the seamseg folders `seamseg-coco` and `seamseg-large`. Run it on an idle machine.
"""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks import (
    chips,
    curation,
    deliveries,
    functions,
    jf,
    leaks,
    locations,
    mosaic,
    peers,
    report,
    resuming,
    scale,
    scoring,
    sources,
    suspects,
    training,
    vector,
    viewer,
)
from tests.benchmarks.data import Workload
from tests.benchmarks.timing import print_row

# How often each race repeats the small and the large corpus. A slow peer gets fewer, and 0 skips one.
RACES = {
    sources.coco_polygons: (40,),
    sources.coco_results: (100,),
    sources.satlas_polygons: (400,),
    sources.land_cover: (300,),
    sources.seamseg: (30, 20),
    sources.yolo_export: (10,),
    sources.cityscapes: (0, 10),
    vector.vector: (1000,),
    deliveries.syncs: (20_000,),
    locations.archives: (200,),
    mosaic.mosaic: (10_000,),
    resuming.resumed_ingest: (100,),
    resuming.resumed_export: (20,),
    peers.workers: (200, 300),
    peers.label_maps: (40, 15),
    training.reused_masks: (100, 20),
    training.patches: (10, 20),
    training.cropped_class_maps: (0, 20),
    chips.chips: (2,),
    peers.streams: (200, 100),
    peers.codecs: (200, 200),
    peers.coco_export: (10, 10),
    peers.iou_join: (60, 50),
    functions.mask_functions: (20,),
    functions.image_stats: (16,),
    peers.group_by: (810,),
    scoring.mask_ap: (50,),
    scoring.panoptic_quality: (50,),
    scoring.mean_iou: (0, 25),
    scoring.many_images: (1000,),
    scoring.crowded_frames: (1,),
    jf.jf: (3,),
    suspects.suspects: (3,),
    curation.curation: (810,),
    curation.updates: (810,),
    curation.many_labels: (1,),
    leaks.leaks: (1,),
    leaks.assign_splits: (1,),
    sources.many_polygons: (400,),
    viewer.viewer: (810,),
    report.report: (810,),
    curation.label_map_writes: (30, 20),
}


def main():
    names = [*(race.__name__ for race in RACES), "scale"]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--work", type=Path, help="keep the repeated data here, for the next run")
    parser.add_argument("--ten-million", action="store_true", help="add that size, which needs 15 GB of disk")
    arguments = parser.parse_args()
    folders = [arguments.corpus / name for name in ("seamseg-coco", "seamseg-large")]
    with tempfile.TemporaryDirectory() as temporary:
        work = arguments.work or Path(temporary)
        work.mkdir(exist_ok=True)
        print_row("work", "data", "arrowseg", "peer", "peer's", "ratio")
        print_row(*["---"] * 6)
        for race, repeats in RACES.items():
            for source, copies in zip(folders, repeats, strict=False):
                if copies and race.__name__ in arguments.only:
                    race(Workload(source, work, copies))
        scale.help_imports()
        if "scale" in arguments.only:
            sizes = (81, 810, 8100) if arguments.ten_million else (81, 810)
            scale.scale([Workload(folders[0], work, copies) for copies in sizes])


if __name__ == "__main__":
    main()
