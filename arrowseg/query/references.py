"""What a piece of SQL may read, from DuckDB's own parse of it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb

from arrowseg.model.tables import BLOB_COLUMNS

Node = dict[str, Any]

# These reach a table through an argument.
_INDIRECT = ("query", "query_table", "histogram", "histogram_values", "json_execute_serialized_sql")


def syntax_tree(cursor: duckdb.DuckDBPyConnection, query: str) -> Node:
    """DuckDB's own parse. Its `error` is true unless every statement is a SELECT."""
    [(text,)] = cursor.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    tree: Node = json.loads(text)
    return tree


def blobs_read(cursor: duckdb.DuckDBPyConnection, query: str) -> set[str]:
    """The tables whose blobs may be read, and so must be hashed. Without a parse, all that it names."""
    if not _mentioned(query) and not any(name in query.lower() for name in _INDIRECT):
        return set()
    try:
        tree = syntax_tree(cursor, query)
    except RecursionError:
        return _mentioned(query)
    if tree["error"]:
        return _mentioned(query)
    nodes = list(_nodes(tree))
    found = {table for table in BLOB_COLUMNS if _reads_blobs(nodes, table)}
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION" and node["function"]["function_name"].lower() in _INDIRECT:
            is_computed = any(own.get("class") not in (None, "CONSTANT") for own in _arguments(node))
            found |= set(BLOB_COLUMNS) if is_computed else _mentioned(json.dumps(node))
    return found


def filter_blobs_read(
    cursor: duckdb.DuckDBPyConnection, table: str, conditions: Sequence[str], tail: str = ""
) -> set[str]:
    """The same, for conditions on the rows of a table, and the clauses that follow them."""
    if not conditions and not tail:
        return set()
    where = " AND ".join(["true", *(f"({condition}\n)" for condition in conditions)])
    return blobs_read(cursor, f"SELECT 1 FROM {table} WHERE {where}\n{tail}")


def takes_whole_rows(cursor: duckdb.DuckDBPyConnection, condition: str) -> bool:
    """Whether a condition has a form that takes whatever columns its row has."""
    return any(
        node.get("class") == "POSITIONAL_REFERENCE"
        or (node.get("class") == "STAR" and node["columns"])
        or [name.lower() for name in node.get("column_names", ())] == ["annotations"]
        for node in _nodes(syntax_tree(cursor, f"SELECT 1 WHERE ({condition}\n)"))
    )


def _mentioned(text: str) -> set[str]:
    return {table for table in BLOB_COLUMNS if table in text.lower()}


def _arguments(call: Node) -> Iterator[Node]:
    return _nodes(call["function"].get("arguments", []))


def _reads_blobs(nodes: Sequence[Node], table: str) -> bool:
    """In doubt, a name is taken for the table's."""
    uses = [node for node in nodes if _is_table(node, table)]
    if not uses:
        return False
    column = BLOB_COLUMNS[table]
    # A table's name or alias stands for its whole row.
    names = {column, *((use["alias"] or table).lower() for use in uses)}
    return any(
        names.intersection(map(str.lower, _values_named(node))) or _takes_unnamed_columns(node, table)
        for node in nodes
    )


def _values_named(node: Node) -> list[str]:
    if node.get("class") == "COLUMN_REF":
        return list(node["column_names"][-1:])
    if node.get("class") == "FUNCTION":  # `mask.f()` is `f(mask)`.
        return [node.get("schema", "")]
    return [*node.get("using_columns", ()), *node.get("groups", ())]


def _takes_unnamed_columns(node: Node, table: str) -> bool:
    if node.get("type") != "SELECT_NODE":
        return False
    own = list(_nodes(list(node.values()), subqueries=False))
    if not any(_is_table(part, table) for part in own):
        return False
    return any(
        part.get("class") == "POSITIONAL_REFERENCE"
        or part.get("ref_type") == "NATURAL"
        or part.get("column_name_alias")
        or (part.get("type") == "PIVOT" and not part["groups"])
        or (part.get("class") == "STAR" and BLOB_COLUMNS[table] not in map(str.lower, part["exclude_list"]))
        for part in own
    )


def _is_table(node: Node, table: str) -> bool:
    return node.get("type") == "BASE_TABLE" and node["table_name"].lower() == table


def _nodes(tree: Any, *, subqueries: bool = True) -> Iterator[Node]:
    """Every node that is run. What a DESCRIBE holds is not."""
    unseen = [tree]
    while unseen:
        node = unseen.pop()
        if isinstance(node, list):
            unseen += node
        elif (
            isinstance(node, dict)
            and node.get("show_type") != "DESCRIBE"
            and (subqueries or node.get("type") != "SELECT_NODE")
        ):
            yield node
            unseen += node.values()
