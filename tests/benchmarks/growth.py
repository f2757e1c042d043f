"""python -m tests.benchmarks.growth: jobs that could grow faster than their size, at two sizes."""

import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from arrowseg import Store, masks
from arrowseg.masks.runs import Runs
from tests.benchmarks.timing import measure_process, print_row
from tests.builders import append


def timed(work):
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.2f} s"


def commits(store, count):
    for number in range(count):
        append(store, str(number))
    seconds = timed(store.compact)
    store.vacuum(retain=timedelta(0), dry_run=False)
    files = (file for file in Path(store.path).glob("_[!d]*/**/*") if not file.is_dir())
    return f"{seconds}; then {sum(file.lstat().st_size for file in files) // store.version} bytes a version"


def video(store, count, *, by_track, marker):
    tracks, frames = np.indices((10, count // 10)).reshape(2, -1, order="C" if by_track else "F").tolist()
    rows = [
        {"label": "x", "box": (0, 0, 1, 1), "track_id": t, "start_frame": f}
        for t, f in zip(tracks, frames, strict=True)
    ]
    with store.write("video") as writer:
        writer.add_sample("a", width=8, height=8, frame_count=count // 10)
        writer.add_annotations(
            [{"label": "day", "start_frame": 0, "end_frame": count // 10 - 1}][:marker] + rows, "a"
        )
    return timed(lambda: [frame.boxes for frame in store.select().frames()])


def union(store, count):
    noise = masks.encode(np.random.default_rng(0).random((512, 512)) < 0.5)
    with store.write("noise") as writer:
        writer.add_sample("a", width=512, height=512)
        writer.add_annotations([{"label": "x", "mask": noise}] * count, "a")
    query = "SELECT mask_area(mask_union_agg(mask)) FROM annotations"
    _, peak = measure_process(
        f"import arrowseg; arrowseg.Store.open({store.path!r}).sql({query!r}).fetchall()"
    )
    return f"{peak:.0f} MB for {len(noise) * count / 1e6:.0f} MB"


def checkerboard(store, side):
    folder = Path(f"{store.path}-maps")
    folder.mkdir()
    Image.fromarray(np.tile(np.uint8([[1, 2], [2, 1]]), (side // 2, side // 2))).save(folder / "a.png")
    ingest = f"arrowseg.Store.open({store.path!r}).ingest({str(folder)!r}, 'png', on_error='skip')"
    skipped, peak = measure_process(f"import arrowseg; print(len({ingest}.skipped))")
    return f"{peak:.0f} MB{', refused' if int(skipped) else ''}"


def sheet(store, side, count):
    size = side // max(int(count**0.5), 2)
    corners = np.random.default_rng(0).integers(0, side - size, (count, 2)).tolist()
    with store.write("large") as writer:
        writer.add_sample("a", width=side, height=side)
        crop = np.tri(size, dtype=bool)
        blobs = (Runs.from_crop(crop, y, x, side, side).encode("bitpack_zstd")[0] for y, x in corners)
        writer.add_annotations(({"label": "x", "mask": blob} for blob in blobs), "a")
    return timed(store.select().show)


JOBS = {
    "compact, after 40 or 400 commits": (commits, 40, 400),
    "frames of 10,000 or 100,000 rows, by frame": (
        lambda *job: video(*job, by_track=False, marker=0),
        10**4,
        10**5,
    ),
    "the same, by track": (lambda *job: video(*job, by_track=True, marker=0), 10**4, 10**5),
    "the same, with one long marker": (lambda *job: video(*job, by_track=False, marker=1), 10**4, 10**5),
    "`mask_union_agg` of 800 or 8,000 masks of noise": (union, 800, 8000),
    "ingest of a checkerboard 3,162 or 10,000 wide": (checkerboard, 3162, 10_000),
    "`show` of a frame 6,325 or 20,000 wide": (lambda store, side: sheet(store, side, 8), 6325, 20_000),
    "`show` of 2,000 or 20,000 objects": (lambda store, count: sheet(store, 2048, count), 2000, 20_000),
}

if __name__ == "__main__":
    print_row("work", "smaller", "ten times that")
    print_row(*["---"] * 3)
    for name, (job, *sizes) in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            print_row(name, *(job(Store.create(f"{folder}/{size}"), size) for size in sizes))
