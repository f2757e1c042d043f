"""Where a store has the receipts of its ingests' finished shards, and whose they are."""

import re
import uuid
from collections import defaultdict
from typing import NamedTuple

from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.storage import log

FOLDER = "_data/unfinished"
# The command, the version that its run started from, and that run's commit id.
RECEIPT_PATH = re.compile(rf"{FOLDER}/([0-9a-f]{{32}})-([0-9]+)-([0-9a-f]{{28}})-[0-9a-f]{{12}}\.receipt")


class Run(NamedTuple):
    """One run of an ingest. The names of its data files start with its `id`."""

    command: str
    base: int
    id: str

    def new_receipt_path(self) -> str:
        return f"{FOLDER}/{self.command}-{self.base}-{self.id}-{uuid.uuid4().hex[:12]}.receipt"

    def has_committed(self, home: Location, newest: int) -> bool:
        """A run that is killed just after its commit leaves its receipts."""
        return any(log.read_commit(home, own).id == self.id for own in range(self.base + 1, newest + 1))


def receipt_paths(home: Location, command: str = "") -> dict[Run, list[str]]:
    """Of each run of this command, or of any, whether it has ended or not."""
    runs = defaultdict(list)
    with storage_errors(f"list {home / FOLDER}"):
        entries = home.files(FOLDER, command)
    for entry in entries:
        if match := RECEIPT_PATH.fullmatch(entry.path):
            runs[Run(match[1], int(match[2]), match[3])].append(entry.path)
    return dict(runs)
