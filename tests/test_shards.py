import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arrowseg.parallel.shards import Runner

IMAGE = 640 * 480


def sizes(lists, workers):
    cutter = Runner(workers).cutter(sum(map(sum, lists)))
    return [span.stop - span.start for work in lists for span in cutter.cut(work)]


@given(st.lists(st.lists(st.sampled_from([0, 1, IMAGE, 2**26, 2**29, 2**40]))), st.integers(1, 64))
def test_every_item_is_in_one_shard_in_order(lists, workers):
    cutter = Runner(workers).cutter(sum(map(sum, lists)))
    for work in lists:
        shards = [range(len(work))[span] for span in cutter.cut(work)]
        assert all(shards)
        assert [item for shard in shards for item in shard] == list(range(len(work)))


@pytest.mark.parametrize("workers", [1, 2, 3, 8])
def test_a_small_job_gives_each_worker_one_shard(workers):
    assert sizes([[IMAGE] * 24], workers) == [24 // workers] * workers


@pytest.mark.parametrize("datasets", [1, 4])
@pytest.mark.parametrize("workers", [2, 8])
def test_shards_are_few_and_the_workers_still_finish_together(workers, datasets):
    found = sizes([[IMAGE] * (40_000 // datasets)] * datasets, workers)
    busy = np.zeros(workers)
    for size in found:
        busy[busy.argmin()] += size
    assert np.ptp(busy) < 300
    assert np.mean(found) > 500
