"""The names under which ids, splits and labels are exported."""

from collections.abc import Sequence

from arrowseg.diagnostics.errors import DataError
from arrowseg.model.names import check_relative
from arrowseg.model.records import Label


def check_listable(name: str, *, what: str) -> str:
    """Return an id or a split that names a file and is also listed in one, if both will spell it alike."""
    if {"", "."}.intersection(check_relative(name, what=what).split("/")):
        raise DataError(
            f"the {what} {name!r} has an empty step or a '.', which a file's path would lose. "
            "Leave it out, or choose another format."
        )
    return name


def source_names(labels: Sequence[Label]) -> dict[str, str]:
    """The name that the source gave each label. `name#<id>` is ours only if another label has the name."""
    names = {label.label for label in labels}
    bare = {label.label: label.label.removesuffix(f"#{label.label_id}") for label in labels}
    return {label: name if name in names else label for label, name in bare.items()}
