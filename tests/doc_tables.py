"""python -m tests.doc_tables: rewrite the parts of the manual that are made from the code."""

import re
from pathlib import Path

from arrowseg.formats.catalog import FORMATS, READINGS, WRITINGS, users_of_options
from tests import reference

DOCS = Path(__file__).parents[1] / "docs"
_MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _link(format_):
    return f"[`{format_.name}`](formats/{format_.page})"


def _options(formats):
    return "".join(
        f"- `{option.flag}` ({', '.join(users)}): {option.help}.\n"
        for option, users in users_of_options(formats).items()
    )


TABLES = {
    "sources": [
        ("format", "what it is", "a source"),
        *(
            (_link(format_), format_.summary, f"`{format_.example}`")
            for format_ in FORMATS
            if format_.reading
        ),
    ],
    "ingest_options": _options(READINGS),
    "export_options": _options(WRITINGS),
    "classes": reference.classes(),
    "reports": reference.reports(),
    "errors": reference.errors(),
    "masks": reference.mask_functions(),
    "selection": reference.option_list(reference.SELECTION),
    "common": reference.option_list(reference.COMMON),
    "commands": reference.commands(),
}


def with_fresh_tables(text):
    def fresh(match):
        if isinstance(TABLES[match[2]], str):
            return f"{match[1]}{TABLES[match[2]]}{match[3]}"
        head, *rows = TABLES[match[2]]
        lines = [f"| {' | '.join(cells)} |\n" for cells in (head, ["---"] * len(head), *rows)]
        return f"{match[1]}{''.join(lines)}{match[3]}"

    return _MARKED.sub(fresh, text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(with_fresh_tables(page.read_text()))
