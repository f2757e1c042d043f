import numpy as np
import pytest

from arrowseg import Store, UsageError


@pytest.fixture
def store(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("d") as writer:
        writer.add_sample("a", width=8, height=8, bounds=(0.7, 0.1, 1, 1))
        writer.add_annotations(
            [{"label": "x", "box": (c, 0, 1, 1), "confidence": c} for c in (0.1, 0.7, 0.9)], "a"
        )
    return store


@pytest.mark.parametrize("value", [0.1, 0.7, 0.9, np.float64(0.7), np.float32(0.7)])
@pytest.mark.parametrize(
    "condition", ["confidence < ?", "? >= confidence", "x0 = ?", "x0 IN (2, ?)", "confidence BETWEEN ? AND 1"]
)
def test_a_float_selects_what_it_does_as_a_literal(store, condition, value):
    expected = store.select(condition.replace("?", str(value))).count()
    assert store.select(condition, params=[value]).count() == expected
    query = f"SELECT count(*) FROM annotations WHERE {condition.replace('?', '$Limit')}"
    assert store.sql(query, {"Limit": value}).fetchall() == [(expected,)]


def test_lists_and_doubles_compare_as_typed_and_other_parameters_stay_floats(store):
    assert store.select("confidence IN ?", params=[[0.1, 0.7]]).count() == 2
    [(value,)] = store.sql("SELECT ? * width FROM samples WHERE west = ?", [0.7, 0.7]).fetchall()
    assert (type(value), value) == (float, 0.7 * 8)


@pytest.mark.parametrize(
    ("query", "params", "message"),
    [
        ("SELECT ?", [], r"are \$1, but params has none"),
        ("SELECT $a", {"b": 1}, r"are \$a, but params has \$b"),
    ],
)
def test_parameters_that_do_not_match_the_query_are_a_wrong_call(store, query, params, message):
    with pytest.raises(UsageError, match=message):
        store.sql(query, params)
