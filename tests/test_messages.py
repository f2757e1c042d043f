import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import arrowseg
from arrowseg import UsageError
from arrowseg.formats.catalog import FORMATS


@pytest.mark.parametrize("side", ["reading", "writing"])
def test_an_unknown_format_suggests_only_those_that_can_do_the_job(streets, tmp_path, side):
    store, unfit = streets[0], {format_.name for format_ in FORMATS if not getattr(format_, side)}
    call = store.ingest if side == "reading" else store.select().export
    for name in ("zzz", *(f"{name}x" for name in unfit)):
        with pytest.raises(UsageError, match="There is no format") as error:
            call(tmp_path / "streets", name)
        assert not unfit.intersection(re.findall(r"'(.*?)'", str(error.value)))


def test_a_checkout_that_was_never_built_says_how_to_build_it(tmp_path):
    shutil.copytree(
        Path(arrowseg.__file__).parent, tmp_path / "arrowseg", ignore=shutil.ignore_patterns("*.so", "*.pyc")
    )
    # Without `site`, no installed copy can lend its kernel.
    command = [sys.executable, "-S", "-c", "import arrowseg.masks"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "pip install -e ." in printed.splitlines()[-1]
