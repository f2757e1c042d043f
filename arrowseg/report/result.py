"""`Report`: a selection's charts, and what may be wrong with it."""

import os
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, Generic, TypeVar

import pyarrow as pa

from arrowseg.diagnostics.errors import UsageError
from arrowseg.io.outputs.output import Output
from arrowseg.io.volumes.disk import DISK
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.output_guard import guarded_output
from arrowseg.report.findings import Finding, Inspection
from arrowseg.report.page import render
from arrowseg.report.summary import as_text, summarise
from arrowseg.report.tables import count_tables

# Selections make reports, and so lie above this module.
_Selection = TypeVar("_Selection")


class Report(Generic[_Selection]):
    """The result of `Selection.report`. It prints its findings, and a notebook shows its page."""

    def __init__(self, inspection: Inspection, select: Callable[[Filter], _Selection]) -> None:
        self._inspection = inspection
        self._findings = {name: select(found.filter) for name, found in inspection.findings().items()}
        self._tables = count_tables(inspection.census, inspection.shapes().cells)
        self._summary = summarise(inspection, self._tables)

    def __repr__(self) -> str:
        return f"<Report of {self._summary.title}>"

    def __str__(self) -> str:
        return as_text(self._summary, self._tables)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return render(self._inspection, self._tables, self._summary, is_whole_page=False)

    @property
    def findings(self) -> dict[str, _Selection]:
        """A `Selection` for each of `leaks`, `duplicates`, `specks`, `fragments`, `empty` and `rare`. It
        keeps what was found when you edit it."""
        return dict(self._findings)

    @property
    def tables(self) -> dict[str, pa.Table]:
        """The Arrow table behind each chart: `labels` (by split), `label_totals`, `object_sizes`,
        `objects_per_frame`, `positions`, `pairs`, `frame_sizes`, `tiles`, `splits` and `datasets`."""
        return dict(self._tables)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write the page to `out`, a path or an `s3://` URL. It is one file, which loads nothing.

        >>> cars.report().save("cars.html")
        """
        output = page_output(self._inspection.engine, out)
        page = render(self._inspection, self._tables, self._summary, is_whole_page=True)
        with output.one_file() as path, DISK.create(path) as file:
            file.write(page.encode())

    def to_dict(self) -> dict[str, Any]:
        """The findings with their ids, what was not checked, and the counts by split, as plain JSON values.

        >>> cars.report().to_dict()["findings"]["empty"]["count"]
        0
        """
        return {
            "version": self._inspection.engine.snapshot.manifest.version,
            "findings": {name: _plain(found) for name, found in self._inspection.findings().items()},
            "unchecked": list(self._summary.unchecked),
            **{name: self._tables[name].to_pylist() for name in ("datasets", "splits", "labels")},
        }


def page_output(engine: Engine, out: str | os.PathLike[str]) -> Output:
    """A page replaces the file of its name, so it takes none that is plainly of another kind."""
    output = guarded_output(engine, out, overwrite=True, is_file=True)
    if PurePosixPath(out).suffix.lower() not in ("", ".html", ".htm"):
        raise UsageError(
            f"{os.fspath(out)} is no name for a web page. Give one that ends in .html, or for JSON use "
            "to_dict() (--json)."
        )
    return output


def _plain(found: Finding) -> dict[str, Any]:
    if found.unit == "sample":
        return {"count": found.count, "samples": found.cases.to_pylist()}
    return {"count": found.count, "annotation_ids": found.cases["annotation_id"].to_pylist()}
