"""The names that GDAL, QGIS, ArcGIS and R give a raster's values, in its `.aux.xml` or inside it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import msgspec

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.legend import Legend
from arrowseg.formats.geotiff.headers import LEGEND_TAG
from arrowseg.io.volumes.location import Location

# What GDAL calls the usage of a column of an attribute table. ArcGIS leaves it unsaid, and names the column.
_NAME_USAGE, _VALUE_USAGE = "2", "5"
_NAME_COLUMN = re.compile(r"(class|label|category|(nlcd)?landcover(class)?)(names?)?|name")
_VALUE_COLUMN = re.compile(r"(pixel)?value")
_WHOLE = re.compile(r"([0-9]{1,9})(\.0*)?")
_CONTROL = re.compile(r"[\0-\x1f]")
# Each with GDAL's numbers for its type and its usage.
_WRITTEN_COLUMNS = (
    ("Value", "0", _VALUE_USAGE),
    ("Class", "2", _NAME_USAGE),
    *(("Red", "0", "6"), ("Green", "0", "7"), ("Blue", "0", "8")),
)


def read_categories(file: Location) -> dict[int, str]:
    """The first band's names by value: from its attribute table, or else from its list of categories."""
    try:
        band = ElementTree.fromstring(file.read()).find("PAMRasterBand[@band='1']")
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DataError(f"{file.name} is not valid XML ({error}). Restore it or remove it.") from error
    if band is None:
        return {}
    table = band.find("GDALRasterAttributeTable")
    names = {} if table is None else _from_table(table)
    names = names or {at: own.text or "" for at, own in enumerate(band.iterfind("CategoryNames/Category"))}
    # R writes NA for a value that has no name.
    return {value: name.strip() for value, name in names.items() if name.strip() not in ("", "NA")}


def read_legend(raster: Any) -> Legend | None:
    """The one that an export put inside a mosaic."""
    text = raster.tags().get(LEGEND_TAG)
    try:
        return msgspec.json.decode(text, type=Legend) if text else None
    except msgspec.DecodeError as error:
        raise DataError(
            f"its tag {LEGEND_TAG} is damaged ({error}). Export it again, or remove the tag."
        ) from error


def _from_table(table: ElementTree.Element) -> dict[int, str]:
    fields = table.findall("FieldDefn")
    names, values = _column(fields, _NAME_USAGE, _NAME_COLUMN), _column(fields, _VALUE_USAGE, _VALUE_COLUMN)
    rows = [[cell.text or "" for cell in row.iterfind("F")] for row in table.iterfind("Row")]
    if names is None or any(len(row) != len(fields) for row in rows):
        return {}
    if values is not None:
        return {int(own[1]): row[names] for row in rows if (own := _WHOLE.fullmatch(row[values].strip()))}
    # Without a column of values, it may say that its rows count up from one value. Ranges name no value.
    first = _WHOLE.fullmatch(table.get("Row0Min", ""))
    if first is None or table.get("BinSize") != "1":
        return {}
    return {value: row[names] for value, row in enumerate(rows, int(first[1]))}


def _column(fields: list[ElementTree.Element], usage: str, title: re.Pattern[str]) -> int | None:
    by_usage = [at for at, field in enumerate(fields) if field.findtext("Usage") == usage]
    titles = (re.sub("[^a-z]", "", field.findtext("Name", "").lower()) for field in fields)
    return next(iter(by_usage or [at for at, own in enumerate(titles) if title.fullmatch(own)]), None)


def attribute_table(names: Mapping[int, str], colours: Mapping[int, Sequence[int]]) -> str:
    """As an item of the metadata inside a TIFF, where GDAL looks for it from version 3.12."""
    item = ElementTree.Element("Item", name="DEFAULT_RASTER_ATTRIBUTE_TABLE", sample="0", role="rat")
    table = ElementTree.SubElement(item, "GDALRasterAttributeTable", tableType="thematic")
    for index, column in enumerate(_WRITTEN_COLUMNS):
        field = ElementTree.SubElement(table, "FieldDefn", index=str(index))
        for key, text in zip(("Name", "Type", "Usage"), column, strict=True):
            ElementTree.SubElement(field, key).text = text
    for index, (value, name) in enumerate(sorted(names.items())):
        row = ElementTree.SubElement(table, "Row", index=str(index))
        for cell in (value, _CONTROL.sub(" ", name), *colours.get(value, (0, 0, 0))):
            ElementTree.SubElement(row, "F").text = str(cell)
    return ElementTree.tostring(item, "unicode")
