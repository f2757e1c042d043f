"""A report on a million masks, beside streaming their crops. Each runs in a new process."""

from tests.benchmarks.timing import agree, measure_process, print_row

_STEPS = {
    "arrowseg": """report = chosen.report()
report.save(PAGE)
tables = report.tables
count = sum(tables["labels"]["objects"].to_pylist())""",
    "`masks(crop=True)`": "count = sum(1 for _ in chosen.masks(crop=True))",
}
_TIMED = """import time
from arrowseg import Store
chosen, PAGE = Store.open({store!r}).select(), {page!r}
start = time.perf_counter()
{step}
print(time.perf_counter() - start, count)"""


def report(load):
    """With its page. It may take twice as long as the stream, and 1 GB with its workers."""
    store, seconds, peaks, counts = load.store(), {}, {}, {}
    for name, step in _STEPS.items():
        code = _TIMED.format(store=store.path, page=str(load.work / "report.html"), step=step)
        printed, peaks[name] = measure_process(code)
        seconds[name], counts[name] = map(float, printed.split())
    agree(counts)
    ours, peer = _STEPS
    print_row(
        "report, and its page",
        f"{counts[ours]:,.0f} masks",
        f"{seconds[ours]:.2f} s, {peaks[ours]:.0f} MB",
        peer,
        f"{seconds[peer]:.2f} s, {peaks[peer]:.0f} MB",
        f"{seconds[peer] / seconds[ours]:.2f}x",
    )
