"""A local folder copied to every kind of place, with the standard library and boto3."""

import shutil
import tarfile
from pathlib import Path

import boto3

ARCHIVES = ("zip", "tar", "tar.gz")
KINDS = ("folder", *ARCHIVES, "bucket", *(f"bucket {suffix}" for suffix in ARCHIVES))


def client():
    """Only for use with the `bucket` fixture, which points it at loopback."""
    return boto3.session.Session().client("s3")


def pack(folder, file):
    """An archive with the folder as its lone top."""
    if file.suffix == ".zip":
        shutil.make_archive(file.with_suffix(""), "zip", folder.parent, folder.name)
    else:
        with tarfile.open(file, "w:gz" if file.suffix == ".gz" else "w") as archive:
            archive.add(folder, folder.name)
    return file


def upload(path, url):
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    s3 = client()
    for place in [path] if path.is_file() else path.rglob("*"):
        key = f"{prefix}/{place.relative_to(path)}".removesuffix("/.")
        if place.is_file():
            s3.put_object(Bucket=bucket, Key=key, Body=place.read_bytes())
        elif not any(place.iterdir()):
            s3.put_object(Bucket=bucket, Key=f"{key}/", Body=b"")
    return url


def objects(url):
    """The bytes of every object whose key starts with the URL's, by the rest of its key."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    s3 = client()
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    keys = [item["Key"] for page in pages for item in page.get("Contents", ())]
    return {key[len(prefix) :]: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


def placed(kind, folder, request):
    """What a user would type for a copy of the folder in that kind of place."""
    path, suffix = folder, kind.removeprefix("bucket").strip()
    if suffix in ARCHIVES:
        path = pack(folder, Path(request.getfixturevalue("tmp_path"), f"{folder.name} download.{suffix}"))
    if kind.startswith("bucket"):
        return upload(path, f"{request.getfixturevalue('bucket')}/my data/{path.name}")
    return str(path)
