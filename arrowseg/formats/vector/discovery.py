"""Which files of a source hold features, and which layer is meant."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from posixpath import splitext
from typing import NamedTuple

from arrowseg.diagnostics.errors import DataError, StoreError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.gaps import is_paperwork
from arrowseg.formats.common.pairing import is_photo
from arrowseg.formats.common.reading import blame
from arrowseg.formats.vector.geojson import is_feature_collection, read_geojson
from arrowseg.formats.vector.geoparquet import is_geoparquet, read_geoparquet
from arrowseg.formats.vector.layer import Layer
from arrowseg.formats.vector.ogr import read_geopackage, read_shapefile
from arrowseg.io.volumes.location import Location

_GEOPACKAGE, _SHAPEFILE = ".gpkg", ".shp"
_JSON, _PARQUET = (".geojson", ".json"), (".geoparquet", ".parquet")
_LABEL_SUFFIXES = (".json", ".txt")
_GLANCE, _MOST_NAMED = 200, 20
_FOR_EACH = " If there is a file for each sample, name it after that sample."


class Found(NamedTuple):
    # What errors name.
    file: Location
    name: str
    layer: Layer


def is_vector_file(file: Location) -> bool:
    suffix = file.suffix.lower()
    with suppress(DataError):
        try:
            if suffix == ".json":
                return file.is_file() and is_feature_collection(file)
            if suffix == ".parquet":
                return file.is_file() and is_geoparquet(file)
        except StoreError:
            raise
        except OSError:
            return False
    return suffix in (_GEOPACKAGE, _SHAPEFILE, ".geojson", ".geoparquet")


def has_only_features(folder: Location) -> bool:
    entries = folder.entries(_GLANCE)
    if any(entry.is_folder or is_photo(entry.name) for entry in entries):
        return False
    return _strangers(folder, [entry.name for entry in entries]) == []


def has_features(folder: Location, *, among_labels: bool) -> bool:
    """At any depth. Unless `among_labels`, nothing else there may be another format's labels."""
    others = _strangers(folder, list(islice(folder.walk(), _GLANCE))) if folder.is_folder() else None
    return others is not None and (
        among_labels or not any(is_photo(name) or name.lower().endswith(_LABEL_SUFFIXES) for name in others)
    )


def _strangers(folder: Location, names: Sequence[str]) -> list[str] | None:
    """Those that are no papers and share no layer's name, as its parts and styles do. None with no layer."""
    starts = tuple(f"{splitext(name)[0]}." for name in names if is_vector_file(folder / name))
    others = [name for name in names if not name.startswith(starts) and not is_paperwork(folder / name)]
    return others if starts else None


def layer_files(folder: Location) -> list[str]:
    return [name for name in folder.walk() if is_vector_file(folder / name)]


def read_layer(source: Location, wanted: str | None, notices: NoticeLog) -> Found:
    """In a folder, each file is a layer, as GDAL has it for Shapefiles."""
    file = source
    if source.is_folder():
        names = layer_files(source)
        if len(names) > 1 and wanted is None and all(map(_is_part, names)):
            return Found(source, source.name, read_geoparquet([source / name for name in names]))
        if len(names) == 1 and names[0].lower().endswith(_GEOPACKAGE):
            file = source / names[0]
        else:
            files = _by_layer(names)
            file, wanted = source / files[_chosen(source, list(files), wanted, _FOR_EACH)], None
    suffix = file.suffix.lower()
    if suffix == _GEOPACKAGE:
        return _of_geopackage(file, wanted)
    _chosen(file, [file.stem], wanted)
    if suffix in _PARQUET:
        return Found(file, file.stem, read_geoparquet([file]))
    if suffix in _JSON:
        return Found(file, file.stem, read_geojson(file, notices))
    with blame(file):
        if suffix != _SHAPEFILE:
            raise DataError("its suffix is not .geojson, .gpkg, .shp or .parquet. Save it as one of those.")
        return Found(file, file.stem, read_shapefile(file))


def _of_geopackage(file: Location, wanted: str | None) -> Found:
    with blame(file):
        return Found(
            file, wanted or file.stem, read_geopackage(file, lambda names: _chosen(file, names, wanted))
        )


def _is_part(name: str) -> bool:
    """As our export, Spark and Dask name the pieces of one table."""
    return name.lower().endswith(_PARQUET) and name.rpartition("/")[2].startswith(("part-", "part."))


def _by_layer(names: Sequence[str]) -> dict[str, str]:
    """A layer has its file's name, without the folder and the suffix where those tell no two apart."""
    stems = {splitext(name.rpartition("/")[2])[0]: name for name in names}
    return stems if len(stems) == len(names) else {name: name for name in names}


def _chosen(place: Location, names: Sequence[str], wanted: str | None, other_mend: str = "") -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise UsageError(
            f"{place} has no layer of features. Give a GeoJSON, GeoPackage, Shapefile or GeoParquet."
        )
    fault = f"{len(names):,} layers" if wanted is None else f"no layer {wanted!r}"
    raise UsageError(f"{place} has {fault}. Give one of {listed(names)} as layer= (--layer).{other_mend}")


def listed(names: Iterable[str]) -> str:
    some = list(islice(names, _MOST_NAMED + 1))
    return ", ".join([*map(repr, some[:_MOST_NAMED]), *["..."] * (len(some) > _MOST_NAMED)])
