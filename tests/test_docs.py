"""The manual's examples run, its links lead somewhere, and its references are complete."""

import ast
import doctest
import json
import re
import shutil

import click
import numpy as np
import pytest

from arrowseg import Store, masks
from arrowseg.cli import main
from arrowseg.diagnostics.codes import Code
from arrowseg.formats.catalog import WRITINGS
from arrowseg.validate.findings import FINDINGS
from tests.doc_examples import PAGES, ROOT, examples, with_outputs
from tests.doc_tables import TABLES, with_fresh_tables
from tests.reference import prose, public_calls, signature


@pytest.fixture
def beside_the_demo(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / "arrowseg-demo", symlinks=True)
    monkeypatch.chdir(tmp_path)
    return Store.open("arrowseg-demo/store")


@pytest.mark.parametrize("name", sorted(name for name in PAGES if examples(PAGES[name].read_text())))
def test_the_examples_print_what_the_manual_shows(beside_the_demo, name):
    text = PAGES[name].read_text()
    assert with_outputs(text) == text, "if that is right, run: python -m tests.doc_examples"


def test_the_cookbooks_confusion_matrix_equals_numpy(beside_the_demo):
    [query] = (code for _, code in examples(PAGES["docs/cookbook.md"].read_text()) if "PIVOT" in code)

    def pixels(dataset, label):
        frames = beside_the_demo.select(dataset=dataset, label=label).frames(keep_empty=True)
        return np.array([frame.masks().any(axis=0) for frame in frames])

    guesses = [pixels("predictions", label) for label in ("bus", "car", "person")]
    for label, *cells in beside_the_demo.sql(query).fetchall():
        truth = pixels("streets", label)
        assert [cell or 0 for cell in cells] == [(truth & guess).sum() for guess in guesses]


def test_each_cell_of_the_notebook_shows_what_it_is_for(beside_the_demo):
    names, values = {}, []
    for cell in json.loads((ROOT / "docs/tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec("\n".join(map(ast.unparse, statements)), names)
            values.append(eval(ast.unparse(last), names))
    store, people, crops, tiles, hectares, areas, shape = values
    count = len(
        beside_the_demo.sql(
            "FROM annotations WHERE (dataset, label) = ('streets', 'person') AND area > 800"
        ).fetchall()
    )
    assert "land_cover" in store._repr_html_()
    assert f"Selection of {count} annotations" in people._repr_html_()
    assert all(np.asarray(sheet).std() > 20 for sheet in (crops, tiles))
    assert "water" in dict(hectares.fetchall())
    assert (areas["area"]["count"], shape[1:]) == (count, (400, 640))


@pytest.mark.parametrize("name", sorted(PAGES))
def test_links_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text()):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(",", "").replace(" ", "-") for heading in headings]


def test_the_reference_and_the_tables_are_those_of_the_code():
    texts = [page.read_text() for page in PAGES.values()]
    assert set(re.findall(r"<!-- table: (\w+) -->", "".join(texts))) == set(TABLES)
    assert all(with_fresh_tables(text) == text for text in texts), "run: python -m tests.doc_tables"


def missing(words, *pages):
    text = "".join(PAGES[f"docs/{page}.md"].read_text() for page in pages)
    return [word for word in words if not re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)]


def test_every_option_finding_and_function_is_documented():
    options = [p for c in main.commands.values() for p in c.params if isinstance(p, click.Option)]
    assert [option.opts for option in options if not option.help] == []
    assert missing([option.opts[0] for option in options], "cli", "ingest", "export") == []
    assert missing(FINDINGS, "versions") == []
    assert missing([str(code) for code in Code], "warnings") == []
    assert missing(WRITINGS, "export") == []
    assert missing(masks.__all__, "api", "sql-functions") == []


@pytest.mark.parametrize("name", public_calls())
def test_a_public_calls_docstring_has_its_arguments_and_a_true_example(name, request):
    call = public_calls()[name]
    assert [argument for argument in signature(call).parameters if f"`{argument}`" not in prose(call)] == []
    names = {"Store": Store, "masks": masks, "np": np}
    code = "".join(example.source for example in doctest.DocTestParser().get_examples(call.__doc__))
    if re.search(r"\b([sS]tore|cars|frame|result)\b", code):
        store = request.getfixturevalue("beside_the_demo")
        names |= {"store": store, "cars": store.select(dataset="streets", label="car")}
        names["frame"] = store.select(dataset="streets").frames()[0]
    if "result" in code:
        names["result"] = store.evaluate("predictions", names["cars"], "ap")
    failed, tried = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(call.__doc__, names, name, None, 0)
    )
    assert (failed, tried > 0) == (0, True)
