"""Runs the manual's examples. `python -m tests.doc_examples [PAGE...]` writes their output into the pages.

A `python` block is followed by an `output` block if it prints. In a `console` block, each command is followed
by its output. Blocks fenced as `py` or `sh` need something that the tests do not have.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from arrowseg import Store
from tests.builders import run

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page
    for pattern in ("*.md", "docs/**/*.md", "schema/*.md")
    for page in ROOT.glob(pattern)
}
_EXAMPLE = re.compile(r"```(python|console|sql)\n(.*?)```\n(?:\n```output\n.*?```\n)?", re.DOTALL)
_MOST_LINES, _WIDEST = 14, 130
_LONG_FRACTION = re.compile(r"(\.\d{6})\d+")
# What differs from run to run, or between versions of pyarrow and zstd.
_UNSTEADY = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.+]+|[\d,.]+(?= (?:s|[kMG]?B|bytes)\b)")


def examples(text):
    return _EXAMPLE.findall(text)


def with_outputs(text):
    """The page with what its examples print now. It must be run beside the demo's folder."""
    names = {}

    def rerun(match):
        language, code = match.groups()
        if language == "console":
            commands = re.findall(r"^\$ arrowseg (.*)", code, re.MULTILINE)
            return f"```console\n{''.join(map(_command, commands))}```\n"
        if language == "sql":
            assert Store.open("arrowseg-demo/store").sql(code).fetchall(), code
            return match[0]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        output = _shown(printed.getvalue())
        return f"```python\n{code}```\n" + (output and f"\n```output\n{output}```\n")

    return _EXAMPLE.sub(rerun, text)


def _command(command):
    result = run(*shlex.split(command))
    assert result.exit_code == 0, result.stderr
    return f"$ arrowseg {command}\n{_shown(result.stdout)}"


def _shown(printed):
    steady = _UNSTEADY.sub("...", printed.replace(f"{Path.cwd()}/", ""))
    if "│" not in steady:
        steady = _LONG_FRACTION.sub(r"\1...", steady)
    lines = [line.rstrip() for line in steady.splitlines() if line.strip()]
    lines = [line if len(line) <= _WIDEST else f"{line[:_WIDEST]}..." for line in lines]
    return "".join(
        f"{line}\n" for line in (lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "..."])
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run("demo", demo := Path(scratch, "demo"))
        for number, name in enumerate(sys.argv[1:] or PAGES):
            if examples(text := PAGES[name].read_text()):
                folder = shutil.copytree(demo, Path(scratch, str(number), "arrowseg-demo"), symlinks=True)
                with contextlib.chdir(folder.parent):
                    PAGES[name].write_text(with_outputs(text))
