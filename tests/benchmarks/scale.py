"""Time and peak memory as a store grows. Each step runs in a process of its own."""

import shutil
import subprocess
import sys

from tests.benchmarks.timing import measure_step, print_row

STEPS = {
    "ingest": "Store.create(STORE).ingest(SOURCE)",
    "open": "Store.open(STORE).sql('SELECT count(*) FROM datasets').fetchall()",
    "GROUP BY label": "Store.open(STORE).sql('SELECT label, max(x1) FROM annotations GROUP BY 1').fetchall()",
    "look up one sample": "assert len(Store.open(STORE).select(video_id=LAST).to_arrow())",
    "build `frames()`": "Store.open(STORE).select().frames()",
    "stream the crops of one label": "for _ in Store.open(STORE).select(label='car').masks(crop=True): pass",
    "stream every mask": "for _ in Store.open(STORE).select().masks(): pass",
    "export to COCO": "Store.open(STORE).select().export(STORE + '.json', 'coco', overwrite=True)",
}
SLOW = ("stream every mask", "export to COCO")


def scale(loads):
    store = loads[0].work / "scale"
    cells = {step: [] for step in STEPS}
    for load in loads:
        last = max(file.stem for file in (load.folder / "msk").glob(f"{load.copies - 1}_*"))
        names = f"STORE, SOURCE, LAST = {str(store)!r}, {str(load.folder)!r}, {last!r}"
        shutil.rmtree(store, ignore_errors=True)
        for step, code in STEPS.items():
            if load.copies > 1000 and step in SLOW:
                cells[step].append("not run")
                continue
            cells[step].append(measure_step(names, code))
            print(load.folder.name, step, cells[step][-1], file=sys.stderr)
        size = sum(file.stat().st_size for file in store.glob("_data/*/*"))
        parts = len(list(store.glob("_data/samples/*")))
        manifest = max(file.stat().st_size for file in store.glob("_log/*"))
        cells.setdefault("store", []).append(
            f"{size / 1e6:,.0f} MB, {parts} parts, manifest {manifest / 1e3:.0f} kB"
        )
        shutil.rmtree(store)
        store.with_suffix(".json").unlink(missing_ok=True)
    print_row("step", *(f"{load.copies * len(load.rle_rows):,} masks" for load in loads))
    print_row(*["---"] * (1 + len(loads)))
    for step, row in cells.items():
        print_row(step, *row)


def help_imports():
    command = [sys.executable, "-X", "importtime", "-m", "arrowseg", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    heavy = {line.split("|")[-1].strip() for line in lines} & {"duckdb", "pyarrow", "numpy"}
    print(f"\n`arrowseg --help` imports {', '.join(sorted(heavy)) or 'none'} of DuckDB, pyarrow and NumPy.\n")
