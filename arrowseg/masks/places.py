"""The public functions of `geo`: where a sample's pixels lie, and how much ground a mask covers.

A `sample` is a row of `samples` as a dict, or an Arrow table of such rows. Given a table or a column, a
function returns an Arrow array.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import warn
from arrowseg.geo import mercator
from arrowseg.geo.grids import overriding_grid
from arrowseg.geo.places import Place
from arrowseg.geo.wrapping import import_shapely, in_degrees
from arrowseg.masks.columns import over_rows
from arrowseg.masks.measures import check_sizes
from arrowseg.masks.outlines import outlines
from arrowseg.masks.runs import Runs
from arrowseg.masks.types import MaskLike, Masks, Number, Numbers, SampleRow

PLACE = ("width", "height", "west", "south", "east", "north")
_CORNERS = ("x0", "y0", "x1", "y1")
_X, _Y = 0, 1


@overload
def pixel_lon(sample: SampleRow, x: Number, y: Number | None = None) -> float | None: ...
@overload
def pixel_lon(
    sample: SampleRow | pa.Table, x: Number | Numbers, y: Number | Numbers | None = None
) -> pa.Array: ...
def pixel_lon(sample: SampleRow | pa.Table, x: Number | Numbers, y: Number | Numbers | None = None) -> object:
    """Degrees east of the column coordinate `x` in `sample`, which is a row of `samples`.

    In a projection such as UTM the answer depends on the row too. Without `y`, that is the middle one.

    >>> tile = store.sql("FROM samples WHERE video_id = '4267_2839'").to_arrow_table().to_pylist()[0]
    >>> round(masks.pixel_lon(tile, 256), 3)
    7.537
    """
    return _degrees(sample, _X, x, math.nan if y is None else y)


@overload
def pixel_lat(sample: SampleRow, y: Number, x: Number | None = None) -> float | None: ...
@overload
def pixel_lat(
    sample: SampleRow | pa.Table, y: Number | Numbers, x: Number | Numbers | None = None
) -> pa.Array: ...
def pixel_lat(sample: SampleRow | pa.Table, y: Number | Numbers, x: Number | Numbers | None = None) -> object:
    """Degrees north of the row coordinate `y` in `sample`, which is a row of `samples`.

    In a projection such as UTM the answer depends on the column too. Without `x`, that is the middle one.

    >>> tile = store.sql("FROM samples WHERE video_id = '4267_2839'").to_arrow_table().to_pylist()[0]
    >>> round(masks.pixel_lat(tile, 256), 3)
    48.239
    """
    return _degrees(sample, _Y, y, math.nan if x is None else x)


@overload
def ground_area(sample: SampleRow, mask: MaskLike | Mapping[str, object]) -> float | None: ...
@overload
def ground_area(sample: SampleRow | pa.Table, mask: MaskLike | Masks | pa.Table) -> pa.Array: ...
def ground_area(sample: SampleRow | pa.Table, mask: Any) -> object:
    """The square metres that `mask` covers on the WGS 84 ellipsoid. `sample` is its row of `samples`.

    In place of a mask it takes a row of `annotations`, which may be a box.

    >>> tile = store.sql("FROM samples WHERE video_id = '4267_2839'").to_arrow_table().to_pylist()[0]
    >>> round(masks.ground_area(tile, np.ones((512, 512), bool)) / 1e6, 1)
    10.6
    """

    def areas(blobs: pa.Array, *columns: pa.Array) -> list[float]:
        runs, places = _decoded(blobs, columns)
        return [place.area(runs.of_mask(row), runs.boxes[row]) for row, place in enumerate(places)]

    def box_areas(*columns: pa.Array) -> list[float]:
        boxes = np.column_stack(columns[: len(_CORNERS)]).astype(np.float64)
        if not (np.isfinite(boxes).all() and (boxes[:, :2] <= boxes[:, 2:]).all()):
            raise DataError("A box needs finite corners, with x0 <= x1 and y0 <= y1.")
        return list(map(Place.box_area, _places(columns[len(_CORNERS) :]), boxes))

    if not {"mask", *_CORNERS}.intersection(
        getattr(mask, "column_names", mask if isinstance(mask, Mapping) else ())
    ):
        return over_rows(areas, pa.float64(), [mask], _place(sample))
    blobs, corners = _shapes(mask)
    found = (
        over_rows(areas, pa.float64(), [blobs], _place(sample)),
        over_rows(box_areas, pa.float64(), [], [*corners, *_place(sample)]),
    )
    if isinstance(found[0], pa.Array):
        return pc.coalesce(*found)
    return found[1] if found[0] is None else found[0]


@overload
def mask_geometry(sample: SampleRow, mask: MaskLike) -> bytes | None: ...
@overload
def mask_geometry(sample: SampleRow | pa.Table, mask: MaskLike | Masks) -> pa.Array: ...
def mask_geometry(sample: SampleRow | pa.Table, mask: MaskLike | Masks) -> object:
    """The outline of `mask` in longitude and latitude, as a multipolygon's WKB. `sample` is its row of
    `samples`. It needs the `geo` extra.

    >>> import shapely
    >>> tile = store.sql("FROM samples WHERE video_id = '4267_2839'").to_arrow_table().to_pylist()[0]
    >>> round(shapely.from_wkb(masks.mask_geometry(tile, np.ones((512, 512), bool))).centroid.x, 3)
    7.537
    """

    def geometries(blobs: pa.Array, *columns: pa.Array) -> NDArray[Any]:
        runs, places = _decoded(blobs, columns)
        shapes, rows_of = multipolygons(runs), defaultdict(list)
        for row, place in enumerate(places):
            rows_of[place].append(row)
        for place, rows in rows_of.items():
            try:
                shapes[rows] = in_degrees(shapes[rows], place)
            except DataError as error:
                raise DataError(f"A sample {error}") from error
        return np.asarray(import_shapely().to_wkb(shapes))

    return over_rows(geometries, pa.large_binary(), [mask], _place(sample))


def multipolygons(runs: Runs) -> NDArray[Any]:
    """Each mask's outline in pixels, as shapely's."""
    shapely = import_shapely()
    points, *ends = outlines(runs)
    offsets = [np.append(0, some) for some in ends]
    return np.asarray(shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets))


def _shapes(rows: Mapping[str, Any] | pa.Table) -> tuple[Any, list[Any]]:
    """The blobs of a row or a table, and its corners, which are null where they only hold a mask."""
    if isinstance(rows, Mapping):
        is_box = rows.get("kind") in (None, "box")
        return rows.get("mask"), [rows.get(name) if is_box else None for name in _CORNERS]
    columns = {name: rows[name] for name in rows.column_names}
    blobs, kinds = (columns.get(name, pa.nulls(len(rows), pa.string())) for name in ("mask", "kind"))
    are_boxes = pc.equal(kinds, "box").fill_null(True)
    return blobs, [pc.if_else(are_boxes, columns.get(name), None) for name in _CORNERS]


def _decoded(blobs: pa.Array, columns: Sequence[pa.Array]) -> tuple[Runs, list[Place]]:
    runs, places = Runs.decode(blobs), _places(columns)
    check_sizes(runs.sizes, np.array([(place.height, place.width) for place in places]))
    return runs, places


def _places(columns: Sequence[pa.Array]) -> list[Place]:
    """Of the columns that `_place` gives."""
    return list(map(Place, *(column.to_pylist() for column in (*columns[1:], columns[0]))))


def _degrees(sample: SampleRow | pa.Table, axis: int, coordinate: Any, other: Any) -> object:
    def degrees(*columns: pa.Array) -> NDArray[np.float64]:
        own, others, width, height, west, south, east, north = (
            np.asarray(column, np.float64) for column in (*columns[:2], *columns[3:])
        )
        if axis == _X:
            found = mercator.longitude(own, width=width, west=west, east=east)
        else:
            found = mercator.latitude(own, height=height, north=north, south=south)
        extras = columns[2].dictionary_encode()
        numbers = extras.indices.to_numpy()
        groups = np.split(np.argsort(numbers), np.cumsum(np.bincount(numbers))[:-1])
        for extra, rows in zip(extras.dictionary.to_pylist(), groups, strict=False):
            if grid := overriding_grid(extra):
                lacking = np.isnan(others[rows])
                if lacking.any() and grid.crs != "EPSG:4326":
                    _warn_of_one_coordinate()
                filled = np.where(lacking, (height if axis == _X else width)[rows] / 2, others[rows])
                x, y = (own[rows], filled) if axis == _X else (filled, own[rows])
                found[rows] = grid.degrees(x, y, middle=(west[rows] + east[rows]) / 2)[axis]
        return found

    return over_rows(degrees, pa.float64(), [], [coordinate, other, *_place(sample)])


@cache
def _warn_of_one_coordinate() -> None:
    warn(
        "In this projection, degrees depend on both coordinates, and the frame's middle was taken for the "
        "other. Give both: pixel_lon(sample, x, y) and pixel_lat(sample, y, x)."
    )


def _place(sample: Mapping[str, Any]) -> list[Any]:
    """A sample's `extra`, which is empty and never null if it has none, and then its `PLACE`."""
    try:
        place = [sample[name] for name in PLACE]
    except (KeyError, TypeError, IndexError):
        raise UsageError(f"Expected a row of `samples`, with {', '.join(PLACE)}.") from None
    extra = sample["extra"] if "extra" in getattr(sample, "column_names", sample) else None
    extras = pa.array(extra, pa.string(), from_pandas=True) if hasattr(extra, "__array__") else None
    if extras is None:
        return [pa.scalar(extra if isinstance(extra, str) else ""), *place]
    return [extras.fill_null(""), *place]
