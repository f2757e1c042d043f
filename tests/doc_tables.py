"""python -m tests.doc_tables: rewrite the parts of the manual that are made from the code."""

import re
from pathlib import Path

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.catalog import FORMATS, READINGS, WRITINGS, users_of_options
from tests import reference

DOCS = Path(__file__).parents[1] / "docs"
_MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _link(format_):
    return f"[`{format_.name}`](formats/{format_.page})"


def _options(formats):
    rows = [
        (f"`{option.name}`", f"`{option.flag}`", option.help, ", ".join(f"`{name}`" for name in users))
        for option, users in users_of_options(formats).items()
    ]
    return [("option", "flag", "meaning", "formats"), *rows]


TABLES = {
    "sources": [
        ("I have", "so I type `arrowseg ingest STORE` and", "format", "recognised by"),
        *(
            (
                format_.summary,
                f"`{format_.example}`",
                _link(format_),
                format_.reading.looks_for.replace("*", "\\*"),
            )
            for format_ in FORMATS
            if format_.reading
        ),
    ],
    "targets": [
        ("format", "what it is"),
        *((_link(format_), format_.summary) for format_ in FORMATS if format_.writing),
    ],
    "ingest_options": _options(READINGS),
    "export_options": _options(WRITINGS),
    "warnings": [("code", "meaning"), *((f"`{code}`", code.value) for code in Code)],
    "classes": reference.classes(),
    "reports": reference.reports(),
    "errors": reference.errors(),
    "masks": reference.mask_functions(),
    "selection": reference.option_list(reference.SELECTION),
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
