"""python -m tests.benchmarks.growth [WORDS]: jobs that could grow faster than their size, at two sizes.

With WORDS, only the rows whose names hold them.
"""

import io
import sys
import tempfile
import timeit
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
from msgspec.structs import replace
from PIL import Image

from arrowseg import Store, masks
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Asset, Dataset, Label, Sample
from arrowseg.storage.additions import Addition, commit_additions
from arrowseg.storage.sink import SampleSink
from arrowseg.storage.snapshot import open_snapshot
from arrowseg.storage.transaction import Transaction
from tests.benchmarks.timing import measure_process, print_row
from tests.builders import append


def timed(work, rounds=1):
    return f"{min(timeit.repeat(work, 'gc.enable()', number=1, repeat=rounds)):.2f} s"


def commits(store, count):
    for number in range(count):
        append(store, str(number))
    seconds = timed(store.compact)
    store.vacuum(retain=timedelta(0), dry_run=False)
    files = (file for file in Path(store.path).glob("_[!d]*/**/*") if not file.is_dir())
    return f"{seconds}; then {sum(file.lstat().st_size for file in files) // store.version} bytes a version"


def appends(store, count):
    append(Store.create(f"{store.path}-warm"), "a")
    return timed(lambda: [append(store, str(number)) for number in range(count)])


def bytes_per_frame(frames, use):
    """Of 200 frames at random."""
    before = psutil.Process().io_counters().read_chars
    for number in np.random.default_rng(0).choice(len(frames), 200, replace=False).tolist():
        use(frames[number])
    return f"{(psutil.Process().io_counters().read_chars - before) / 200e3:.1f} kB"


def repeat(store, sample, count):
    """Straight to the files, since checking each row would take most of the time."""
    base = open_snapshot(store.path, None)
    addition = Addition(base, Dataset("copies", "arrowseg", ("/",), labels=(Label("x"),)), "create")
    with Transaction(base, "write") as transaction:
        with SampleSink(transaction.staging, "copies", addition.id_seed) as sink:
            for number in range(count):
                sink.add(replace(sample, video_id=str(number)))
        addition.parts = sink.parts
        commit_additions(transaction, [addition])


def embedded_photos(store, count):
    """The first 200 frames that a process reads."""
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (160, 160, 3), np.uint8)).save(
        photo := io.BytesIO(), "PNG"
    )
    sample = Sample("a", 160, 160, assets=[Asset("a.png", data=photo.getvalue())])
    repeat(store, sample, count)
    return bytes_per_frame(Store.open(store.path).select().frames(), lambda frame: frame.image())


def second_epoch(store, count):
    sample = Sample(
        "a", 8, 8, annotations=Annotations(kind=["box"] * 100, label=["x"] * 100, box=[(0, 0, 1, 1)] * 100)
    )
    repeat(store, sample, count // 100)
    frames = Store.open(store.path).select().frames()
    assert sum(len(frames[number].boxes) for number in range(0, len(frames), 10)) == count // 10
    return bytes_per_frame(frames, lambda frame: frame.boxes)


def video(store, count, *, by_track, marker, masked=False):
    pixels = np.random.default_rng(0).random((64, 64)) < 0.5
    shape = {"mask": masks.encode(pixels)} if masked else {"box": (0, 0, 1, 1)}
    tracks, frames = np.indices((10, count // 10)).reshape(2, -1, order="C" if by_track else "F").tolist()
    rows = [
        {"label": "x", **shape, "track_id": t, "start_frame": f} for t, f in zip(tracks, frames, strict=True)
    ]
    with store.write("video") as writer:
        writer.add_sample("a", width=64, height=64, frame_count=count // 10)
        writer.add_annotations(
            [{"label": "day", "start_frame": 0, "end_frame": count // 10 - 1}][:marker] + rows, "a"
        )
    return timed(
        lambda: [len(frame.masks() if masked else frame.boxes) for frame in store.select().frames()], rounds=3
    )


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
    "20 or 200 appends of one sample": (appends, 20, 200),
    "bytes read for a shuffled frame, of 1,500 or 15,000 embedded photos": (embedded_photos, 1500, 15_000),
    "bytes read for a shuffled frame in a second epoch, of 0.3 or 3 million rows": (
        second_epoch,
        300_000,
        3_000_000,
    ),
    "compact, after 40 or 400 commits": (commits, 40, 400),
    "frames of 10,000 or 100,000 rows, by frame": (
        lambda *job: video(*job, by_track=False, marker=0),
        10**4,
        10**5,
    ),
    "frames of 10,000 or 100,000 rows, by track": (
        lambda *job: video(*job, by_track=True, marker=0),
        10**4,
        10**5,
    ),
    "frames of 3,000 or 30,000 masks, by frame": (
        lambda *job: video(*job, by_track=False, marker=0, masked=True),
        3000,
        30_000,
    ),
    "frames of 3,000 or 30,000 masks, by track": (
        lambda *job: video(*job, by_track=True, marker=0, masked=True),
        3000,
        30_000,
    ),
    "frames of 10,000 or 100,000 rows, with one long marker": (
        lambda *job: video(*job, by_track=False, marker=1),
        10**4,
        10**5,
    ),
    "`mask_union_agg` of 800 or 8,000 masks of noise": (union, 800, 8000),
    "ingest of a checkerboard 3,162 or 10,000 wide": (checkerboard, 3162, 10_000),
    "`show` of a frame 6,325 or 20,000 wide": (lambda store, side: sheet(store, side, 8), 6325, 20_000),
    "`show` of 2,000 or 20,000 objects": (lambda store, count: sheet(store, 2048, count), 2000, 20_000),
}

if __name__ == "__main__":
    print_row("work", "smaller", "ten times that")
    print_row(*["---"] * 3)
    for name, (job, *sizes) in JOBS.items():
        if " ".join(sys.argv[1:]) not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            print_row(name, *(job(Store.create(f"{folder}/{size}"), size) for size in sizes))
