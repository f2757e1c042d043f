"""Only `arrowseg.io` touches a path or a URL."""

import ast
from pathlib import Path

import arrowseg

PACKAGE = Path(arrowseg.__file__).parent
MODULES = {"os", "shutil", "pathlib", "tempfile", "zipfile", "tarfile", "fsspec", "s3fs", "glob"}
HARMLESS = {
    *("os.PathLike", "os.fspath", "os.environ", "os.getpid", "os.getppid", "os._exit", "os.register_at_fork"),
    *("os.cpu_count", "os.sched_getaffinity", "shutil.get_terminal_size", "shutil.copyfileobj"),
    *("pathlib.PurePosixPath", "glob.escape", "glob.has_magic"),
}


def touches(source):
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in MODULES:
            found.add(f"{node.value.id}.{node.attr}")
        elif isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in MODULES:
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "open":
            found.add("open")
    return found - HARMLESS


def test_no_other_layer_touches_a_file():
    found = {file.relative_to(PACKAGE): touches(file.read_text()) for file in PACKAGE.rglob("*.py")}
    assert {file.parts[0] for file, names in found.items() if names} == {"io"}
