"""The rest of a job that was killed at 80%, beside a whole one."""

import os
import shutil
import signal
import subprocess
import sys
import time
from statistics import median

from arrowseg import Store
from tests.benchmarks.timing import print_race

KILLED_AT = 0.8
# It says when its imports are done, and then how long the job took.
_PROGRAM = """
import time
from arrowseg import Store
import arrowseg.export.plan, arrowseg.ingest.plan
store = Store.open({store!r})
print(flush=True)
start = time.perf_counter()
{job}
print(time.perf_counter() - start)
"""


def _seconds(store, job, killed_after=None):
    """The time of a job in a process of its own, or None if it was killed with its workers."""
    command = [sys.executable, "-c", _PROGRAM.format(store=str(store), job=job)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        if killed_after is not None:
            time.sleep(killed_after)
            os.killpg(process.pid, signal.SIGKILL)
            return None
        return float(process.stdout.read())


def _race(work, data, store, job, reset, has_ended, rounds):
    rests, wholes = [], []
    while len(rests) < rounds:
        reset()
        wholes.append(_seconds(store, job))
        reset()
        _seconds(store, job, KILLED_AT * min(wholes))
        if not has_ended():
            rests.append(_seconds(store, job))
    print_race(f"{work}, after a kill at 80%", data, {"the rest": median(rests), "all of it": median(wholes)})


def resumed_ingest(workload, workers=None, rounds=3):
    store, source = workload.work / "resumed", workload.folder

    def reset():
        shutil.rmtree(store, ignore_errors=True)
        Store.create(store)

    job = f"store.ingest({str(source)!r}, workers={workers})"
    _race("ingest", source.name, store, job, reset, lambda: Store.open(store).version, rounds)


def resumed_export(workload, workers=None, rounds=3):
    out = workload.work / "resumed-export"
    job = f"store.select().export({str(out)!r}, 'seamseg', workers={workers})"

    def reset():
        shutil.rmtree(out, ignore_errors=True)

    _race("seamseg export", workload.folder.name, workload.store().path, job, reset, out.exists, rounds)
