"""A query's parameters, so that each selects what the same value written into the SQL would."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import duckdb

from arrowseg.diagnostics.errors import UsageError
from arrowseg.query.references import syntax_tree

Params = Sequence[Any] | Mapping[str, Any]

# A float32 never needs more. A number that has more was computed, not typed, and is compared as it is.
_TYPED_DIGITS = 9
_MOST_PLACES = 18
_COMPARISONS = ("COMPARISON", "BETWEEN")
_MEMBERSHIPS = ("COMPARE_IN", "COMPARE_NOT_IN")


def plain_params(params: Any) -> Params:
    """The parameters, with NumPy's numbers and arrays as Python's own."""

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else value

    given = () if params is None else plain(params)
    if isinstance(given, Mapping):
        return {name: plain(value) for name, value in given.items()}
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise UsageError(f"params must be a list or a dict, not {params!r}.")
    return tuple(map(plain, given))


def as_literals(cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> Params:
    """The parameters, with a decimal for each float that the query compares with something.

    DuckDB rounds the literal 0.7 to a float32 column's type. For a double it widens the column instead, and
    then a stored 0.7 is less than 0.7.
    """
    named = (
        dict(params)
        if isinstance(params, Mapping)
        else {str(at): value for at, value in enumerate(params, 1)}
    )
    if all(_decimal(value) is value for value in named.values()):
        return params
    compared = {name.lower() for name in _compared(syntax_tree(cursor, query))}
    named = {
        name: _decimal(value) if str(name).lower() in compared else value for name, value in named.items()
    }
    return named if isinstance(params, Mapping) else tuple(named.values())


def _decimal(value: Any) -> Any:
    if (
        isinstance(value, list | tuple)
        and value
        and all(isinstance(_decimal(item), Decimal) for item in value)
    ):
        return list(map(_decimal, value))
    if type(value) is not float or not abs(value) < 10**_TYPED_DIGITS:
        return value
    _, digits, exponent = (decimal := Decimal(repr(value))).as_tuple()
    return decimal if len(digits) <= _TYPED_DIGITS and int(exponent) >= -_MOST_PLACES else value


def _compared(tree: Any) -> Iterator[str]:
    """The name or number of each parameter that is a side of a comparison."""
    unseen = [(tree, False)]
    while unseen:
        node, is_side = unseen.pop()
        if type(node) is list:
            unseen += [(child, is_side) for child in node]
        elif type(node) is dict:
            if node.get("class") == "PARAMETER" and is_side:
                yield node["identifier"]
            if "class" in node:
                is_side = (
                    node["class"] in _COMPARISONS
                    or node["type"] in _MEMBERSHIPS
                    or node.get("function_name") == "contains"
                )
            unseen += [(child, is_side) for child in node.values()]
