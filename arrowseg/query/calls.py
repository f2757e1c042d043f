"""A selection as the calls that make it, and those as Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from arrowseg.query.filters import Draw, Filter

_LINE_WIDTH = 88


@dataclass(frozen=True)
class Call:
    method: str
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        given = [*map(repr, self.arguments), *(f"{name}={value!r}" for name, value in self.keywords.items())]
        return f".{self.method}({', '.join(given)})"


def open_store(address: str) -> str:
    """Python that opens a store as `store`."""
    return f"from arrowseg import Store\n\nstore = Store.open({address!r})"


def python_of(start: str, calls: Sequence[Call]) -> str:
    """`start` is Python that gives a selection."""
    pieces = [start, *map(str, calls)]
    if len(line := f"selection = {''.join(pieces)}") <= _LINE_WIDTH:
        return line
    return "selection = (\n" + "".join(f"    {piece}\n" for piece in pieces) + ")"


def calls_of_filter(filter_: Filter) -> list[Call] | None:
    """What makes this filter out of `store.select()`, or None if it holds data that no call could spell."""
    if filter_.tables or isinstance(filter_.order, tuple):
        return None
    calls, inherited = [], Filter()
    if source := filter_.source:
        before = calls_of_filter(inherited := source.among)
        if before is None:
            return None
        if not isinstance(source, Draw):
            calls = [*before, Call("limit", (source.count,))]
        elif source.count is None:
            calls = [*before, Call("sample", (), {"fraction": source.fraction, "seed": source.seed})]
        else:
            calls = [*before, Call("sample", (source.count,), {"seed": source.seed})]
    calls += [choose(*pair) for pair in filter_.values if pair not in inherited.values]
    calls += [Call("where", (), {"bbox": tuple(box)}) for box in filter_.boxes]
    calls += [Call("where", (), {"near": tuple(circle)}) for circle in filter_.circles]
    for condition in filter_.conditions:
        calls.append(
            Call("where", (condition.text,), {"params": condition.params} if condition.params else {})
        )
    if filter_.order != inherited.order:
        calls.append(Call("order_by", (filter_.order,)))
    return calls


def choose(keyword: str, names: Sequence[str]) -> Call:
    return Call("where", (), {keyword: names[0] if len(names) == 1 else list(names)})
