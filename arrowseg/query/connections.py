"""How every DuckDB connection is set up."""

import duckdb

from arrowseg.io.temporary import unused_temporary_path
from arrowseg.io.volumes.location import Location


def connect(home: Location) -> duckdb.DuckDBPyConnection:
    """A connection that can read the store's files, and that downloads no extension."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # Otherwise a table's name could resolve to a Python variable of ours.
            "python_enable_replacements": False,
            # The default spills into the working folder.
            "temp_directory": unused_temporary_path(),
            # The cache would keep every mask that a query reads, up to most of the machine's memory.
            "enable_external_file_cache": False,
        }
    )
    if (filesystem := home.writable.filesystem()) is not None:
        connection.register_filesystem(filesystem)
    return connection
