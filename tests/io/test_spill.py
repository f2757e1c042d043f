from concurrent.futures import ThreadPoolExecutor
from threading import Event

from arrowseg.io.spill import new_spill


def test_blocks_keep_their_places_while_another_thread_reads():
    blocks, is_done = [b"%d;" % number for number in range(20_000)], Event()
    with new_spill() as spill, ThreadPoolExecutor(1) as pool:
        first = spill.add(b"first")

        def read_on():
            while not is_done.is_set():
                assert spill.read(first) == b"first"

        reader = pool.submit(read_on)
        spans = [spill.add(block) for block in blocks]
        is_done.set()
        reader.result()
        assert list(map(spill.read, spans)) == blocks
