"""The S3 client, made from the usual AWS settings, and its failures as OSErrors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from arrowseg.diagnostics.errors import import_extra

SCHEME = "s3://"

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


@contextmanager
def as_os_error() -> Iterator[None]:
    """s3fs translates S3's answers to OSErrors, but not missing credentials or a dead endpoint."""
    exceptions = _s3fs().core.botocore.exceptions
    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise OSError(f"{error} (see AWS_ENDPOINT_URL, AWS_PROFILE and your credentials)") from error


def http_status(error: OSError) -> int | None:
    response = getattr(error.__cause__, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status
