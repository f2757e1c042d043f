"""python -m tests.endless ARGS: the command line, whose jobs repeat their shards until they are stopped."""

import arrowseg.store  # noqa: F401
from arrowseg.cli import main
from arrowseg.parallel.shards import Runner

REPEATS = 10_000


def endless(runner, function, shards, sizes, title, run=Runner.run):
    return run(runner, function, list(shards) * REPEATS, list(sizes) * REPEATS, title)


if __name__ == "__main__":
    Runner.run = endless
    print(flush=True)  # Everything is loaded.
    main()
