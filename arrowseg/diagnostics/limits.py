"""The limits that keep a broken file from exhausting memory.

They are read from the environment so that worker processes see the same values as their parent.
"""

import os

from arrowseg.diagnostics.errors import DataError, UsageError

MAX_NESTING = 100
# Of a path in a source. Linux itself opens no longer one.
MAX_PATH_LENGTH = 4096
MAX_FOLDER_DEPTH = 200
# A Parquet page holds under 2 GiB. `Store.write` spools to SQLite, whose values hold under 10^9 bytes.
MAX_EMBEDDED_BYTES = 2 * 10**9
MAX_WRITTEN_BLOB_BYTES = 9 * 10**8

# An archive may expand to this many bytes, however small it is.
_ALWAYS_EXPANDED = 256 << 20


def _setting(variable: str, default: int) -> int:
    text = os.environ.get(variable)
    if text is None:
        return default
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise UsageError(f"{variable} is {text!r}. Set it to a positive whole number, or unset it.")
    return int(text)


def core_count() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def max_pixels() -> int:
    return _setting("ARROWSEG_MAX_PIXELS", 2**29)


def max_runs() -> int:
    """How many stretches of equal pixels along a row one image's labels may have."""
    return _setting("ARROWSEG_MAX_RUNS", 2**26)


def too_many_runs(cause: str) -> str:
    return (
        f"{cause} than the limit of {max_runs():,}. "
        "If labels that intricate are real, raise the limit with ARROWSEG_MAX_RUNS."
    )


def check_frame(height: int, width: int) -> None:
    """Refuse a frame past the limit. Call it before allocating anything of that size."""
    if height * width > max_pixels():
        raise DataError(
            f"a frame of {width} x {height} pixels is past the limit of {max_pixels():,}. "
            "If that size is real, raise the limit with ARROWSEG_MAX_PIXELS."
        )


def check_file_size(size: int) -> None:
    """Refuse a label or metadata file that is too large to be read whole."""
    limit = _setting("ARROWSEG_MAX_FILE_BYTES", 2**32)
    if size > limit:
        raise DataError(
            f"its {size:,} bytes are past the limit of {limit:,}. "
            "If that size is real, raise the limit with ARROWSEG_MAX_FILE_BYTES."
        )


def check_expansion(expanded: int, packed: int) -> None:
    """Refuse an archive that unpacks to far more than any real dataset would."""
    if expanded <= _ALWAYS_EXPANDED:
        return
    ratio = _setting("ARROWSEG_MAX_EXPANSION", 200)
    if expanded > ratio * packed:
        raise DataError(
            f"its {packed:,} bytes expand to {expanded:,} or more, past the limit of {ratio:,} times. "
            "If that size is real, raise the limit with ARROWSEG_MAX_EXPANSION."
        )
