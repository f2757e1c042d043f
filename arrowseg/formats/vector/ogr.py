"""GeoPackages and Shapefiles, through pyogrio.

GDAL chooses a driver by a file's content, and some of them follow references to other files or to the
network. So it is shown only copies whose first bytes were checked, in a folder that holds nothing else.
"""

import struct
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.vector.layer import Layer, TableProperties, import_geo
from arrowseg.io.temporary import local_copies
from arrowseg.io.volumes.location import Location

_NEEDED_PARTS = {
    ".shx": "index. Copy all the files of the Shapefile",
    ".dbf": "columns. Copy all the files of the Shapefile",
    ".prj": "coordinate system. Copy that file too, or make one with `ogr2ogr -a_srs`",
}
# The bytes of a .shx file's header, and of each of its entries.
_HEADER, _INDEX_ENTRY = 100, 8
# It holds the edits that a GIS has saved, for as long as that has the GeoPackage open.
_JOURNAL = "-wal"

_SQLITE_START, _SHAPEFILE_START = b"SQLite format 3\0", b"\0\0\x27\x0a"
# WKB's types from CircularString to MultiSurface.
_CURVES = range(8, 13)
# How the names start that a GeoPackage has in place of a coordinate system.
_UNDEFINED = ('["Undefined geographic SRS"', '["Undefined Cartesian SRS"', '["Undefined SRS"')


def read_geopackage(file: Location, choose: Callable[[list[str]], str]) -> Layer:
    """`choose` is given the names of the layers that have geometries, and returns one."""
    if not file.read_start(len(_SQLITE_START)).startswith(_SQLITE_START):
        raise DataError("it is no GeoPackage. Restore it, or give it the suffix of its format.")
    files, journal = {"layer.gpkg": file}, file.parent / (file.name + _JOURNAL)
    if journal.is_file():
        files[f"layer.gpkg{_JOURNAL}"] = journal
    with _opened(files) as path:
        names = [name for name, geometry in import_geo("pyogrio").list_layers(path) if geometry]
        return _read(path, choose(names))


def read_shapefile(file: Location) -> Layer:
    if not file.read_start(len(_SHAPEFILE_START)).startswith(_SHAPEFILE_START):
        raise DataError("it is no Shapefile. Restore it, or give it the suffix of its format.")
    parts = {".shp": file}
    for suffix in (*_NEEDED_PARTS, ".cpg"):
        spellings = (file.parent / (file.stem + own) for own in (suffix, suffix.upper()))
        if part := next((own for own in spellings if own.is_file()), None):
            parts[suffix] = part
        elif suffix in _NEEDED_PARTS:
            raise DataError(f"{file.stem}{suffix} is not beside it, so it has no {_NEEDED_PARTS[suffix]}.")
    _check_lengths(parts)
    try:
        with _opened({f"layer{suffix}": part for suffix, part in parts.items()}) as path:
            return _read(path, None)
    except UnicodeDecodeError as error:
        raise DataError(
            f"its text is in an encoding that it does not name. Write that in {file.stem}.cpg, such as 1252."
        ) from error


def _check_lengths(parts: Mapping[str, Location]) -> None:
    """GDAL reads what there is of a Shapefile that was cut short, and says nothing."""
    headers = {suffix: part.read_start(_HEADER).ljust(_HEADER, b"\xff") for suffix, part in parts.items()}
    records, start, each = struct.unpack_from("<4xIHH", headers[".dbf"])
    lengths = {suffix: 2 * struct.unpack_from(">24xI", headers[suffix])[0] for suffix in (".shp", ".shx")}
    for suffix, length in (lengths | {".dbf": start + records * each}).items():
        if parts[suffix].size() < length:
            raise DataError(f"{parts[suffix].name} is cut short. Restore it.")
    if (shapes := (lengths[".shx"] - _HEADER) // _INDEX_ENTRY) != records:
        raise DataError(
            f"it has {shapes:,} shapes, but {parts['.dbf'].name} has {records:,} rows. Restore its own."
        )


def geojson_as_wkb(document: bytes) -> pa.ChunkedArray:
    """For a FeatureCollection that we made, with nothing in it but geometries."""
    with _quietly():
        return _read(document, None).wkb


@contextmanager
def _opened(files: Mapping[str, Location]) -> Iterator[str]:
    """The path of the copy of the first."""
    with local_copies(files) as folder, _quietly(f"{folder}/"):
        yield f"{folder}/{next(iter(files))}"


@contextmanager
def _quietly(folder: str = "") -> Iterator[None]:
    """GDAL warns of open rings and of measures, neither of which matters here."""
    errors = import_geo("pyogrio.errors")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (errors.DataSourceError, errors.DataLayerError, pa.ArrowException, OSError) as error:
        cause = str(error).replace(folder, "").partition("; It might help")[0]
        raise DataError(f"it cannot be read ({cause}). Restore it, or save it again.") from error


def _read(source: str | bytes, layer: str | None) -> Layer:
    raw = import_geo("pyogrio.raw")
    meta, table = raw.read_arrow(source, layer=layer, return_fids=True, datetime_as_string=True)
    # By place, since a column may have the name of either.
    ids, wkb, columns = table.column(0), table.column(table.num_columns - 1), range(1, table.num_columns - 1)
    if isinstance(wkb.type, pa.BaseExtensionType):
        wkb = wkb.cast(wkb.type.storage_type)
    if _has_curves(wkb):
        # Only this call has GDAL turn them into straight pieces.
        wkb = pa.chunked_array([raw.read(source, layer=layer, columns=[])[2]], pa.large_binary())
    properties = table.select(list(columns))
    for column in properties.columns:
        _check_text(column)
    is_undefined = not meta["crs"] or meta["crs"].lstrip("ACEGLNORS_").startswith(_UNDEFINED)
    return Layer(None if is_undefined else meta["crs"], ids.to_numpy(), wkb, TableProperties(properties))


def _has_curves(wkb: pa.ChunkedArray) -> bool:
    starts = pc.binary_slice(wkb, 0, 5).drop_null().unique().to_pylist()
    types = (int.from_bytes(start[1:], "little" if start[:1] == b"\1" else "big") for start in starts)
    return any(own % 1000 in _CURVES for own in types)


def _check_text(column: pa.ChunkedArray) -> None:
    """GDAL passes on text of an unknown encoding as it is. Decoding says where it is not UTF-8."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        column.to_pylist()
        raise
