import os
import random
import subprocess

import pytest

from tests.fuzz.harness import FLAGS, HERE, SOURCES, TARGETS, seeds

RUNS = 4000


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 8])):
        at = rng.randrange(rng.choice([min(len(data), 26), len(data)]) + 1)
        new = rng.choice([b"", b"\0", b"\xff", rng.randbytes(1), rng.randbytes(4)])
        data[at : at + rng.choice([len(new), len(new), 1, 50])] = new
    return bytes(data)


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_input_trips_no_sanitizer(target, tmp_path):
    probe = ["cc", *FLAGS, "-xc", "-", "-o", tmp_path / "probe"]
    if subprocess.run(probe, input=b"int main(void) {}", check=False).returncode and "CI" not in os.environ:
        pytest.skip("this C compiler has no sanitizers")
    program = tmp_path / target
    subprocess.run(
        ["cc", *FLAGS, f"-DTARGET={target}", HERE / "replay.c", *SOURCES, "-lm", "-o", program], check=True
    )
    rng, sound = random.Random(0), list(seeds(target))
    inputs = [mutated(rng, rng.choice(sound)) for _ in range(RUNS)]
    stream = b"".join(len(data).to_bytes(4, "little") + data for data in inputs)
    done = subprocess.run([program], input=stream, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert int(done.stdout) == RUNS
