"""Where a command's work runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arrowseg.diagnostics.errors import ArrowsegError, import_extra

_WAIT_SECONDS = 30


@contextmanager
def cluster(address: str | None, workers: int | None) -> Iterator[dict[str, Any]]:
    """The `workers` and `executor` arguments for a local run, or for the Dask cluster at `address`."""
    if address is None:
        yield {"workers": workers}
        return
    distributed = import_extra("distributed", extra="dask", purpose="--scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ArrowsegError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check the address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError as error:
            raise ArrowsegError(
                f"The cluster at {address} has no workers. Start some with `dask worker`."
            ) from error
        try:
            yield {
                "workers": workers or sum(client.nthreads().values()),
                "executor": client.get_executor(pure=False),
            }
        except distributed.KilledWorker as error:
            raise ArrowsegError(f"Workers kept dying, perhaps for lack of memory: {error}") from error
