"""The shards that a stopped export left in its workspace, and whether they still hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_type_hints

from arrowseg.export.shard import ExportShard, WrittenShard, image_stamp, write_shard
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.outputs.output import RECEIPTS, Output
from arrowseg.io.receipts import Heading, Keeper, Receipt, Task, read_receipts, run_tasks
from arrowseg.io.volumes.location import Location
from arrowseg.parallel.shards import Cutter, Runner


class KeptExport:
    """What earlier runs of the export `job` finished. Any other export's work for this output is cleared."""

    def __init__(self, output: Output, job: str, cutter: Cutter) -> None:
        self._output, self._job = output, job
        receipts = [own for own in read_receipts(output.receipt_files()) if own.heading.job == job]
        output.clear_ended(spared={receipt.file.parent.parent for receipt in receipts})
        self._receipts: Mapping[Heading, Receipt] = {receipt.heading: receipt for receipt in receipts}
        # Files are named by their shard's number, so a job is always cut as it was at first.
        self.cutter = _cutter(receipts[0].heading.stamp, cutter) if receipts else cutter
        own = self.cutter
        self._cut = f"{float(own.usual)} {own.steps} {float(own.left)} {float(own.last)}"

    def run(self, runner: Runner, shards: Sequence[ExportShard]) -> list[WrittenShard[Any]]:
        tasks = []
        for shard in shards:
            count = shard.selected.samples.count
            heading = Heading(self._job, str(shard.index), count, self._cut)
            if len(shards) > 1:
                tasks.append(Task(replace(shard, is_kept=True), count, heading, self._receipts.get(heading)))
            else:
                tasks.append(Task(shard, count, None))
        return run_tasks(runner, _Keeper(self._output), tasks, "export")


def _cutter(text: str, otherwise: Cutter) -> Cutter:
    try:
        usual, steps, left, last = text.split()
        return Cutter(max(float(usual), 1), int(steps), float(left), max(float(last), 1))
    except ValueError:
        return otherwise


class _Keeper(Keeper[ExportShard, WrittenShard[Any]]):
    title = "export"

    def __init__(self, output: Output) -> None:
        self._output = output

    def do(self, shard: ExportShard) -> WrittenShard[Any]:
        return write_shard(shard)

    def adopt(self, shard: ExportShard, receipt: Receipt) -> WrittenShard[Any]:
        result = get_type_hints(type(shard.writer).write)["return"]
        kept: WrittenShard[Any] = receipt.result(WrittenShard[result])  # type: ignore[valid-type]
        roots = ImageRoots(shard.writer.job.dataset.roots)
        for root_id, stamp in kept.images.items():
            if root_id >= len(roots.addresses) or image_stamp(shard.selected, roots, root_id) != stamp:
                raise ValueError("its images have changed")
        place = self._output.adopt(receipt.file.parent.parent / receipt.file.name, kept.checksum)
        return replace(kept, piece=place.name)

    def receipt_file(self, result: WrittenShard[Any]) -> Location:
        return self._output.workspace / RECEIPTS / result.piece
