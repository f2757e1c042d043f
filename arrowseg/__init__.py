"""Segmentation annotations in Parquet: SQL over masks, exact pixels, no server.

The public interface is what this module and `arrowseg.masks` export. Every other module is internal.
"""

import importlib
from typing import TYPE_CHECKING

from arrowseg.diagnostics import release
from arrowseg.diagnostics.errors import (
    ArrowsegError,
    ConflictError,
    DataError,
    MissingExtraError,
    StoreError,
    UsageError,
)

if TYPE_CHECKING:
    from arrowseg import masks
    from arrowseg.diagnostics.notices import Notice
    from arrowseg.diagnostics.reports import (
        Conflict,
        DatasetInfo,
        DatasetSize,
        ExportReport,
        IngestReport,
        Skipped,
        StoreInfo,
        VacuumReport,
        ValidationReport,
        Version,
    )
    from arrowseg.evaluation import Evaluation
    from arrowseg.read.frame import Frame
    from arrowseg.read.frames import Frames
    from arrowseg.read.streams import Mask
    from arrowseg.report.result import Report
    from arrowseg.selection import Selection
    from arrowseg.store import Store
    from arrowseg.write.writer import Writer

__version__ = release.VERSION

__all__ = [
    "ArrowsegError",
    "Conflict",
    "ConflictError",
    "DataError",
    "DatasetInfo",
    "DatasetSize",
    "Evaluation",
    "ExportReport",
    "Frame",
    "Frames",
    "IngestReport",
    "Mask",
    "MissingExtraError",
    "Notice",
    "Report",
    "Selection",
    "Skipped",
    "Store",
    "StoreError",
    "StoreInfo",
    "UsageError",
    "VacuumReport",
    "ValidationReport",
    "Version",
    "Writer",
    "masks",
]

# Imported on first use, so that `arrowseg --help` and worker processes do not pay for DuckDB.
_MODULES = {
    "Conflict": "diagnostics.reports",
    "DatasetInfo": "diagnostics.reports",
    "DatasetSize": "diagnostics.reports",
    "ExportReport": "diagnostics.reports",
    "IngestReport": "diagnostics.reports",
    "Skipped": "diagnostics.reports",
    "StoreInfo": "diagnostics.reports",
    "VacuumReport": "diagnostics.reports",
    "ValidationReport": "diagnostics.reports",
    "Version": "diagnostics.reports",
    "Notice": "diagnostics.notices",
    "Evaluation": "evaluation",
    "Frame": "read.frame",
    "Frames": "read.frames",
    "Mask": "read.streams",
    "Report": "report.result",
    "Selection": "selection",
    "Store": "store",
    "Writer": "write.writer",
}


def __getattr__(name: str) -> object:
    if name == "masks":
        return importlib.import_module("arrowseg.masks")
    if name in _MODULES:
        return getattr(importlib.import_module(f"arrowseg.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'arrowseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
