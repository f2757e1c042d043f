"""Running contenders in turn, and printing the table."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median

import psutil


def race(contenders, rounds=3):
    """Each contender's median seconds, over rounds in which they take turns. All must return the same."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        results = {}
        for name, run in contenders.items():
            start = time.perf_counter()
            results[name] = run()
            seconds[name].append(time.perf_counter() - start)
        agree(results)
    return {name: median(times) for name, times in seconds.items()}


@contextmanager
def one_core():
    """Threads that start inside the block stay on one core too."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def agree(results):
    first = next(iter(results.values()))
    if differing := [name for name, result in results.items() if result != first]:
        raise SystemExit(f"{differing} gave another result than {next(iter(results))}: {str(results)[:500]}")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_race(work, data, seconds):
    """The first entry is ours, and each other gets a row."""
    (_, ours), *peers = seconds.items()
    for peer, theirs in peers:
        print_row(work, data, f"{ours:.3f} s", peer, f"{theirs:.3f} s", f"{theirs / ours:.2f}x")


def measure_process(code):
    """Run Python code alone. Returns what it printed, and the peak MB of it and its workers together."""
    with psutil.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        peak = 0
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                # Pages that processes share, such as the libraries', count once.
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"This failed: {code}")
        return process.stdout.read().strip(), peak / 1e6


def measure_step(setup, code):
    """The time of some code in a new process that has `Store`, and that process's peak memory."""
    timed = f"start = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
    seconds, peak = measure_process(f"import time\nfrom arrowseg import Store\n{setup}\n{timed}")
    return f"{float(seconds):.2f} s, {peak:.0f} MB"
