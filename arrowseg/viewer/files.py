"""The page's own files, as a browser loads them and as the one module that a notebook loads."""

import re
from functools import cache
from importlib import resources

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([a-z-]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)


@cache
def page_files() -> dict[str, tuple[str, str]]:
    """Each file's text and media type, by its name."""
    return {
        file.name: (file.read_text("utf-8"), _MEDIA_TYPES[suffix])
        for file in (resources.files(__package__) / "page").iterdir()
        if (suffix := file.name.rpartition(".")[2]) in _MEDIA_TYPES
    }


def one_module(entry: str) -> str:
    """A module after all that it imports. This works because no two of them declare the same name."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in joined:
            text, _ = page_files()[name]
            for imported in _IMPORT.findall(text):
                add(imported)
            joined[name] = _EXPORT.sub("", _IMPORT.sub("", text))

    add(entry)
    return "\n".join(joined.values())
