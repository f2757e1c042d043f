"""The demo's steps, each told as it is done."""

import shlex
from collections.abc import Callable, Iterator

import numpy as np

from arrowseg.demo.streets import write_streets
from arrowseg.demo.tiles import write_tiles
from arrowseg.diagnostics.errors import StoreError
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.io.outputs.targets import contents, find_target, output_to
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location
from arrowseg.store import Store

_NOTICE = "SYNTHETIC.txt"
_THINGS = ("person", "car", "bus")
_QUERY = """\
SELECT label, count(*) AS objects, round(avg(area))::INT AS mean_area,
       max(len(mask_components(mask))) AS most_pieces
FROM annotations WHERE dataset = 'streets' GROUP BY label ORDER BY objects DESC, label"""


def tour(folder: str) -> Iterator[str]:
    """`folder` is shown as the user typed it."""
    streets, satlas = f"{folder}/streets", f"{folder}/satlas"
    place = find_target(folder)
    if contents(place) and not (place / _NOTICE).exists():
        raise StoreError(f"{folder} holds other files. Give the demo a new or empty folder.")
    with output_to(place / _NOTICE).one_file() as path, DISK.create(path) as notice:
        notice.write(b"`arrowseg demo` drew these pictures and labels. None of them is real.\n")
    _draw(write_streets, place / "streets")
    _draw(write_tiles, place / "satlas")
    yield f"1. Drew synthetic data: {streets} (seamseg) and {satlas} (Satlas).\n"

    store = Store.create(f"{folder}/store", exist_ok=True)
    yield f"2. {store.ingest([streets, satlas], mode='replace')}"
    yield f"  predictions: {_predict(store)} made-up detections on the streets, through store.write\n"

    yield f"3. SQL over the annotations and their pixels:\n\n{_QUERY}\n\n{store.sql(_QUERY)}".rstrip() + "\n"

    pixels = [int(mask.array.sum()) for mask in store.select(dataset="streets", label="car").masks()]
    yield f"4. Streamed {len(pixels)} car masks as NumPy arrays: {sum(pixels):,} pixels.\n"

    shown = ["street_00", "street_01", "street_02", "street_03", "4267_2839"]
    datasets = [dataset.name for dataset in store.info().datasets if dataset.name != "predictions"]
    store.select(dataset=datasets, video_id=shown).show(f"{folder}/sheet.png")
    yield f"5. Drew a contact sheet: {folder}/sheet.png\n"

    result = store.evaluate("predictions", store.select(dataset="streets", label=_THINGS), "ap")
    result.worst(4).show(f"{folder}/worst.png", compare="predictions")
    yield f"6. Scored {result}\nDrew the four worst beside their predictions: {folder}/worst.png\n"

    path = shlex.quote(f"{folder}/store")
    yield (
        "Try next:\n"
        f"  arrowseg view {path}\n"
        f"  arrowseg info {path}\n"
        f'  arrowseg sql {path} "SELECT dataset, kind, count(*) FROM annotations GROUP BY ALL"\n'
        f"  arrowseg show {path} -o people.png --dataset streets --label person --crops\n"
        f"  arrowseg export {path} cars.json --format coco --dataset streets --label car\n"
        "  arrowseg ingest my-store path/to/your/dataset"
    )


def _draw(write: Callable[[OutputFolder], None], target: Location) -> None:
    output = output_to(target)
    with output.open():
        with output.new_piece() as piece:
            write(piece.folder)
        output.publish_folder([(piece.place, "")])


def _predict(store: Store) -> int:
    """A poor model's output: shifted masks, with some missed, some doubled and some buses taken for cars."""
    rng = np.random.default_rng(0)
    count = 0
    with store.write("predictions", like="streets", mode="replace") as writer:
        for truth in store.select("area > 0", dataset="streets", label=_THINGS).masks():
            for _ in range(rng.choice([0, 1, 2], p=[0.1, 0.8, 0.1])):
                row = {
                    "label": "car" if truth.label == "bus" and rng.random() < 0.5 else truth.label,
                    "mask": np.roll(truth.array, rng.integers(-3, 4, 2).tolist(), axis=(0, 1)),
                    "confidence": round(rng.uniform(0.4, 1), 2),
                    "origin": "model",
                }
                writer.add_annotations([row], truth.video_id)
                count += 1
    return count
