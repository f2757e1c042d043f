"""Ingest from archives beside ingest from their folder."""

import shutil
import tempfile

from arrowseg import Store
from tests.benchmarks.timing import print_race, race


def archives(workload):
    # Hard links would become links in a tar, which is then far smaller than a real one.
    folder = workload.work / "unpacked" / workload.folder.name
    if not folder.exists():
        shutil.copytree(workload.folder, folder)
        for form in ("zip", "tar", "gztar"):
            shutil.make_archive(folder, form, folder.parent, folder.name)

    def ingest(source):
        # A process remembers an archive's index until the file changes.
        source.touch()
        with tempfile.TemporaryDirectory(dir=workload.work) as path:
            return Store.create(path).ingest(source).datasets[0].annotations

    sources = {suffix: folder.with_name(f"{folder.name}.{suffix}") for suffix in ("zip", "tar", "tar.gz")}
    seconds = race(
        {name: lambda s=source: ingest(s) for name, source in (sources | {"folder": folder}).items()}
    )
    for suffix in sources:
        print_race(
            f"ingest from a {suffix}", folder.name, {suffix: seconds[suffix], "its folder": seconds["folder"]}
        )
