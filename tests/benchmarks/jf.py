"""J and F beside DAVIS's own evaluator, on the real masks that come with it.

Set DAVIS_EVALUATION to a clone of github.com/davisvideochallenge/davis2017-evaluation. It has no truth, so
OSVOS's results stand for that, and RVOS's are the predictions.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from arrowseg import Store
from tests.benchmarks.timing import print_race, print_row, race


def davis_folders(clone, folder, count):
    truth, results = folder / "DAVIS", folder / "results"
    if not folder.exists():
        videos = sorted(own for own in (clone / "results/semi-supervised/osvos").iterdir() if own.is_dir())[
            :count
        ]
        for video in videos:
            shutil.copytree(video, truth / "Annotations/480p" / video.name)
            (results / video.name).mkdir(parents=True)
            highest = np.asarray(Image.open(min(video.iterdir()))).max()
            for file in (clone / "results/unsupervised/rvos" / video.name).iterdir():
                pixels = np.asarray(Image.open(file))
                # The evaluator stops at a number that the truth lacks.
                Image.fromarray(pixels * (pixels <= highest)).save(results / video.name / file.name)
        (truth / "ImageSets/2017").mkdir(parents=True)
        (truth / "ImageSets/2017/val.txt").write_text("".join(f"{video.name}\n" for video in videos))
    return truth, results


def stored(path, truth, results):
    shutil.rmtree(path, ignore_errors=True)
    store = Store.create(path)
    store.ingest(truth, "davis", name="truth")
    store.ingest(results, "davis", name="model", like="truth")
    return store


def our_scores(store):
    tracks = store.evaluate("model", "truth", "jf").to_dict()["tracks"]
    return {
        (f"{own['video_id']}_{own['track_id']}", name): round(own[name], 9) for own in tracks for name in "JF"
    }


def their_scores(clone, truth, results):
    sys.path.append(str(clone))
    from davis2017.evaluation import DAVISEvaluation

    # With codalab, it needs no photos.
    found = DAVISEvaluation(str(truth), "semi-supervised", "val", codalab=True).evaluate(str(results))
    return {
        (key, name): round(value, 9) for name in "JF" for key, value in found[name]["M_per_object"].items()
    }


def jf(load):
    if "DAVIS_EVALUATION" not in os.environ:
        print_row("J and F", "skipped: set DAVIS_EVALUATION to a clone of davis2017-evaluation", *"----")
        return
    clone = Path(os.environ["DAVIS_EVALUATION"])
    folders = davis_folders(clone, load.work / f"davis-{load.copies}", load.copies)
    path, peer = stored(load.work / "scored", *folders).path, "davis2017-evaluation"
    seconds = race(
        {
            "stored": lambda: our_scores(Store.open(path)),
            peer: lambda: their_scores(clone, *folders),
            "ingested": lambda: our_scores(stored(load.work / "fresh", *folders)),
        },
        rounds=2,
    )
    data = f"{load.copies} videos, {len(list(folders[1].rglob('*.png')))} frames"
    for title, name in (("J and F", "stored"), ("J and F, with our ingest", "ingested")):
        print_race(title, data, {"": seconds[name], peer: seconds[peer]})
