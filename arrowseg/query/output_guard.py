"""The one check that every output passes: it must not take the place of anything that the store needs."""

import re
from collections.abc import Iterator

from arrowseg.diagnostics.errors import StoreError, UsageError
from arrowseg.io.outputs.output import Output
from arrowseg.io.outputs.targets import Waypoint, contents, find_target, has_folder, output_to, working_folder
from arrowseg.io.volumes.addresses import UNFINISHED, PathLike, plain_location
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.model.placements import image_files
from arrowseg.query.engine import Engine

_FIRST_MANIFEST = "/_log/00000000000000000000.json"
_STORE_FOLDER = re.compile("/(_data|_log|_current|current)(?=/|$)")
_ROWS_AT_ONCE = 4096


def guarded_output(engine: Engine, out: PathLike, *, overwrite: bool, is_file: bool = False) -> Output:
    """The output at `out`, once it is known that nothing would be lost by writing it.

    With `is_file`, no folder is replaced or made, since the user had no way to ask for that.
    """
    target, store = find_target(out), engine.snapshot.home.address
    with storage_errors(f"write {target}"):
        if Waypoint(find_target(store)).is_on_way_to(target.address):
            raise UsageError(f"{target} is inside the store. Write to a path outside it.")
        if other := _store_around(target):
            raise UsageError(f"{target} is inside the store {other}. Write to a path outside it.")
        output = output_to(target, plain_location(out).name)
        # First, since it may put an earlier output back.
        output.recover()
        replaced = [address for address in contents(target) if not output.is_workspace(address)]
    if is_file and (target.is_folder() or not has_folder(target)):
        raise StoreError(f"Cannot write {target}. Give the name of a file, in a folder that exists.")
    if not replaced:
        return output
    # A marked folder is what an export left that was killed as it copied its files into place.
    if not overwrite and (target / UNFINISHED).address not in replaced:
        raise StoreError(f"{target} exists. Choose another path, or pass overwrite=True (--overwrite).")
    if any(address.endswith(_FIRST_MANIFEST) for address in replaced):
        raise UsageError(f"Replacing {target} would delete a store and its history. Choose another path.")
    doomed = Waypoint(target)
    for what, address in _needed(engine):
        if doomed.is_on_way_to(address):
            raise UsageError(f"Replacing {target} would delete {what} {address}. Choose another path.")
    return output


def _store_around(target: Location) -> Location | None:
    """Another store, if the target is among the folders that it manages."""
    for match in _STORE_FOLDER.finditer(target.address):
        folder = Location(target.volume, target.address[: match.start()])
        if (folder / _FIRST_MANIFEST.lstrip("/")).exists():
            return folder
    return None


def _needed(engine: Engine) -> Iterator[tuple[str, str]]:
    yield "the store,", engine.snapshot.home.address
    yield "the working folder,", working_folder()
    roots = {entry.name: entry.roots for entry in engine.snapshot.manifest.datasets}
    for addresses in roots.values():
        for root in addresses:
            yield "a dataset's source,", root
    for entry in engine.snapshot.manifest.datasets:
        for source in entry.sources:
            yield "a dataset's source,", source
    engine.check(engine.snapshot.manifest.files("assets"))
    with engine.errors():
        images = engine.cursor().execute("SELECT dataset, root_id, path FROM assets WHERE data IS NULL")
        while rows := images.fetchmany(_ROWS_AT_ONCE):
            for dataset, root_id, path in rows:
                for file in image_files(path):
                    yield f"{dataset}'s image", f"{roots[dataset][root_id]}/{file}"
