"""The S3 client, made from the usual AWS settings, and its failures as OSErrors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http import HTTPStatus
from types import ModuleType
from typing import Any, BinaryIO

from arrowseg.diagnostics.errors import import_extra

SCHEME = "s3://"
_PART_BYTES = 16 << 20

Settings = tuple[tuple[str, str], ...]


def current_settings() -> Settings:
    return tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))


def filesystem(settings: Settings) -> Any:
    """An s3fs filesystem, one for each process and each set of settings. A client does not survive a fork."""
    return _filesystem(os.getpid(), settings)


@cache
def _filesystem(pid: int, settings: Settings) -> Any:
    unsigned = dict(settings).get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "1")
    return _s3fs().S3FileSystem(
        # The default read-ahead cache fetches megabytes around every column that a query touches.
        default_cache_type="none",
        use_listings_cache=False,
        skip_instance_cache=True,
        # Cloudflare R2 refuses an upload whose parts differ in size.
        fixed_upload_size=True,
        **({"anon": True} if unsigned else {}),
    )


def _s3fs() -> ModuleType:
    return import_extra("s3fs", extra="s3", purpose="Reaching S3")


def bucket_and_key(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    return bucket, key


def list_pages(client: Any, prefix: str, **options: Any) -> Iterator[dict[str, Any]]:
    """S3's listing of the keys that start with a URL. Unlike s3fs's own, it takes no sign for a pattern."""
    bucket, key = bucket_and_key(prefix)
    while True:
        with as_os_error():
            page = client.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, **options)
        yield page
        if not page.get("IsTruncated"):
            return
        options["ContinuationToken"] = page["NextContinuationToken"]


def read_range(client: Any, url: str, start: int, length: int) -> bytes:
    """Fewer bytes than were asked for mean that the object ends there."""
    if length <= 0:
        return b""
    try:
        with as_os_error():
            return bytes(client.cat_file(url, start=start, end=start + length))
    except OSError as error:
        if http_status(error) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return b""
        raise


def head(client: Any, url: str) -> dict[str, Any]:
    bucket, key = bucket_and_key(url)
    with as_os_error():
        return dict(client.call_s3("head_object", Bucket=bucket, Key=key))


@contextmanager
def upload(client: Any, url: str) -> Iterator[BinaryIO]:
    """After a failure there is no object, and no parts are left for S3 to charge for."""
    with as_os_error():
        file = client.open(url, "wb", block_size=_PART_BYTES)
        try:
            yield file
            file.close()
        except BaseException:
            with suppress(Exception):
                file.discard()
            file.closed = True
            raise


@contextmanager
def as_os_error() -> Iterator[None]:
    """s3fs makes OSErrors of S3's answers, but not of missing credentials, a dead host or a cut reply."""
    _s3fs()  # It brings these two, and its absence has the better message.
    import aiohttp
    from botocore import exceptions

    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError, aiohttp.ClientError) as error:
        raise ConnectionError(f"{error} (see AWS_ENDPOINT_URL, AWS_PROFILE and your credentials)") from error


def http_status(error: OSError) -> int | None:
    status: int | None = _response(error).get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def error_code(error: OSError) -> str | None:
    code: str | None = _response(error).get("Error", {}).get("Code")
    return code


def _response(error: BaseException | None) -> Any:
    """S3's own answer, from among an error's causes."""
    return {} if error is None else getattr(error, "response", None) or _response(error.__cause__)
