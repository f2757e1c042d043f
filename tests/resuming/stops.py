"""Ways to stop a job midway, and to see what a run does."""

import itertools
import os
import signal
import sys
import traceback
from concurrent.futures import Executor, Future

SHARDS = 6
_DISK_EVENTS = {"open", "os.mkdir", "os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir"}


class Inline(Executor):
    """Runs each shard at once. Ctrl-C comes when `shards` of them are done."""

    def __init__(self, shards=None):
        self.left = shards

    def submit(self, function, *arguments):
        if self.left == 0:
            raise KeyboardInterrupt
        if self.left:
            self.left -= 1
        future = Future()
        future.set_result(function(*arguments))
        return future


def in_steps(shards=None):
    """The options that cut a small job into SHARDS."""
    return {"executor": Inline(shards), "workers": SHARDS}


def interrupt(job, shards):
    try:
        job(**in_steps(shards))
    except KeyboardInterrupt:
        return
    raise AssertionError("the job ran through")


def is_killed(job, folder, step):
    """Run it in a child, which is killed at this use of a file below the folder, if it gets so far."""
    if not (child := os.fork()):
        steps = itertools.count()

        def mortal(event, arguments):
            if event in _DISK_EVENTS and str(folder) in str(arguments) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            sys.addaudithook(mortal)
            job(**in_steps())
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def spy(monkeypatch, module, name):
    """The list of the shards that this function of a module is called with."""
    shards, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda shard: shards.append(shard) or function(shard))
    return shards


def flip_a_byte(path):
    """Neither its size nor its time shows it."""
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def without_receipt(store):
    """The data files of a store's folder that no receipt names."""
    receipts = b"".join(path.read_bytes() for path in store.glob("_data/unfinished/*"))
    return [path for path in store.glob("_data/*/*.parquet") if path.name.encode() not in receipts]
