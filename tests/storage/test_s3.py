from unittest.mock import Mock

import aiohttp
import numpy as np
import pytest
from werkzeug.serving import WSGIRequestHandler

from arrowseg import Store, StoreError, UsageError
from arrowseg.io.volumes.addresses import store_home
from arrowseg.io.volumes.bucket import Bucket
from tests.builders import append


def test_an_endpoint_that_ignores_the_condition_is_read_but_not_written(bucket, monkeypatch):
    append(Store.create(bucket), "a")
    client = store_home(bucket).volume.filesystem()
    call = client.call_s3
    monkeypatch.setattr(client, "call_s3", lambda *given, IfNoneMatch=None, **more: call(*given, **more))
    with pytest.raises(StoreError, match="ignores If-None-Match"):
        append(Store.open(bucket), "b")
    assert Store.open(bucket).select().count() == 1


def test_a_commit_whose_answer_is_lost_counts_once(bucket, monkeypatch):
    store, publish = Store.create(bucket), Bucket.publish

    def unanswered(self, *given):
        publish(self, *given)
        raise TimeoutError

    monkeypatch.setattr(Bucket, "publish", unanswered)
    store._snapshot.home.volume._honours_conditions = True
    append(store, "a")
    assert (Store.open(bucket).version, Store.open(bucket).select().count()) == (1, 1)


def test_a_count_by_label_transfers_under_5_percent(bucket, monkeypatch):
    store, rng = Store.create(bucket), np.random.default_rng(0)
    with store.write("noise") as writer:
        writer.add_sample("a", width=128, height=128)
        writer.add_annotations(
            ({"label": f"l{n % 7}", "mask": rng.random((128, 128)) < 0.5} for n in range(5000)), "a"
        )
    size, sent, send_header = store.info().datasets[0].bytes, [], WSGIRequestHandler.send_header

    def metered(handler, name, value):
        if name.lower() == "content-length" and handler.command != "HEAD":
            sent.append(int(value))
        send_header(handler, name, value)

    monkeypatch.setattr(WSGIRequestHandler, "send_header", metered)
    found = (
        Store.open(bucket).sql("SELECT label, count(*) FROM annotations GROUP BY ALL ORDER BY ALL").fetchall()
    )
    assert found == [(f"l{n}", len(range(n, 5000, 7))) for n in range(7)]
    print(f"{sum(sent):,} of {size:,} bytes")
    assert 0 < sum(sent) < 0.05 * size


def test_a_missing_bucket_and_a_mangled_address_are_clear_errors(bucket):
    with pytest.raises(StoreError, match="bucket does not exist"):
        Store.create(f"{bucket}-absent/store")
    with pytest.raises(UsageError, match="s3://bucket/prefix"):
        Store.open(bucket.replace("//", "/"))


def test_a_store_whose_creation_got_no_answer_is_its_makers(bucket, monkeypatch):
    publish = Bucket.publish

    def sent_twice(self, *given):
        publish(self, *given)
        return publish(self, *given)

    monkeypatch.setattr(Bucket, "publish", sent_twice)
    assert Store.create(bucket).version == 0
    with pytest.raises(StoreError, match="already a store"):
        Store.create(bucket)


@pytest.mark.parametrize(
    ("failure", "words"),
    [(PermissionError("The token has expired"), "credentials"), (aiohttp.ClientPayloadError("cut"), "cut")],
)
def test_a_refused_or_cut_read_does_not_blame_the_data(bucket, monkeypatch, failure, words):
    append(store := Store.create(bucket), "a")
    monkeypatch.setattr(store_home(bucket).volume.filesystem(), "cat_file", Mock(side_effect=failure))
    with pytest.raises(StoreError, match=words) as refusal:
        list(store.select().masks())
    assert "drop" not in str(refusal.value)


def test_a_failed_upload_leaves_no_object_and_no_parts(bucket):
    def fail_midway():
        with (store_home(bucket) / "large").create() as file:
            file.write(bytes(40 << 20))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    unfinished = store_home(bucket).volume.filesystem().list_multipart_uploads(bucket.removeprefix("s3://"))
    assert (unfinished, store_home(bucket).names()) == ([], [])


def test_a_public_bucket_is_read_with_no_credentials(bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(StoreError, match="credentials"):
        Store.open(bucket)
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    with pytest.raises(StoreError, match="There is no store"):
        Store.open(bucket)
