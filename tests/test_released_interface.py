"""Every released name, argument, default, flag, option and warning code is still there.

`released_interface.json` was written from the released package. What leaves it has a step in the changelog.
"""

import json
from pathlib import Path

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.catalog import READINGS, WRITINGS
from tests.interface import interface


def is_kept(item, today):
    """No call breaks if an argument gains a default, or if `**keywords` moves along the signature."""
    if " **" in item:
        return any(" **" in own for own in today)
    return any(own == item or own.startswith(f"{item}=") for own in today)


def test_nothing_that_was_released_is_gone_or_changed():
    released = json.loads((Path(__file__).parent / "released_interface.json").read_text())
    today = interface() | {"warning codes": list(map(str, Code))}
    for verb, formats in (("ingest", READINGS), ("export", WRITINGS)):
        today |= {f"{verb} as {name}": [option.name for option in formats[name].options] for name in formats}
    assert released.keys() - today.keys() == set()
    assert [
        (name, item) for name in released for item in released[name] if not is_kept(item, today[name])
    ] == []
