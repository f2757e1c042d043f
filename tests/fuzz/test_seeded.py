import os
import random
import subprocess
import sys
import sysconfig

import pytest

from tests.fuzz.harness import FLAGS, HERE, KERNEL, TARGETS, seeds

RUNS = 4000


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 8])):
        at = rng.randrange(rng.choice([min(len(data), 26), len(data)]) + 1)
        new = rng.choice([b"", b"\0", b"\xff", rng.randbytes(1), rng.randbytes(4)])
        data[at : at + rng.choice([len(new), len(new), 1, 50])] = new
    return bytes(data)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """The kernel, compiled once with the sanitizers."""
    folder = tmp_path_factory.mktemp("kernel")
    probe = ["cc", *FLAGS, "-xc", "-", "-o", folder / "probe"]
    if subprocess.run(probe, input=b"int main(void) {}", check=False).returncode and "CI" not in os.environ:
        pytest.skip("this C compiler has no sanitizers")
    subprocess.run(["cc", *FLAGS, "-fPIC", "-c", *KERNEL.glob("*.c")], cwd=folder, check=True)
    return [*folder.glob("*.o"), "-lm"]


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_input_trips_no_sanitizer(objects, target, tmp_path):
    program, sources = tmp_path / target, [HERE / "replay.c", HERE / "targets.c"]
    subprocess.run(["cc", *FLAGS, f"-DTARGET={target}", *sources, *objects, "-o", program], check=True)
    rng, sound = random.Random(0), list(seeds(target))
    inputs = [mutated(rng, rng.choice(sound)) for _ in range(RUNS)]
    stream = b"".join(len(data).to_bytes(4, "little") + data for data in inputs)
    done = subprocess.run([program], input=stream, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert int(done.stdout) == RUNS


@pytest.mark.skipif(sys.platform != "linux", reason="the sanitizer is loaded with LD_PRELOAD")
def test_mutated_arguments_of_the_bindings_trip_no_sanitizer(objects, tmp_path):
    library, headers = tmp_path / "_kernel.so", f"-I{sysconfig.get_path('include')}"
    build = ["cc", *FLAGS, "-shared", "-fPIC", headers, *KERNEL.glob("python/*.c"), *objects, "-o", library]
    subprocess.run(build, check=True)
    runtimes = [
        subprocess.getoutput(f"cc -print-file-name={name}") for name in ("libasan.so", "libstdc++.so")
    ]
    settings = {
        "LD_PRELOAD": " ".join(runtimes),
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=256",
    }
    command = [sys.executable, "-m", "tests.fuzz.bindings", library, os.environ.get("CALLS", "60000")]
    done = subprocess.run(
        command, cwd=HERE.parents[1], env=os.environ | settings, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    assert min(map(int, done.stdout.split())) > 5000
