"""What the user did to a video's tracks, when the source numbers them anew."""

import numpy as np
import pytest

from arrowseg import Store
from tests.meaning.sources import HEIGHT, WIDTH
from tests.sync.sources import Shape, picture, put


class Video:
    """Each object has its own cell in each of three frames, and the source labels the first two."""

    def __init__(self, folder):
        self.folder, self.store = folder / "source", Store.create(folder / "store")
        self.deliver({0: 1, 1: 2})

    def deliver(self, numbers, second=None, **options):
        for frame, own in enumerate([numbers, second or numbers]):
            values = np.zeros((HEIGHT, WIDTH), np.uint8)
            for cell, number in own.items():
                values[Shape("object").pixels(cell)] = number
            put(self.folder / f"Annotations/v/{frame:05d}.png", picture(values, has_palette=True))
        for frame in range(3):
            put(self.folder / f"JPEGImages/v/{frame:05d}.jpg", picture(None, "JPEG"))
        return self.store.ingest(self.folder, name="d", mode="sync", workers=1, **options)

    def add(self, cell, track_id, frame=2):
        row = {"label": "object", "mask": Shape("object").pixels(cell), "track_id": track_id}
        with self.store.write("d", mode="update") as writer:
            writer.add_annotations([row], "v", frame=frame)

    def tracks(self):
        """The numbers in each cell, by frame."""
        cell = "(x0 // 8 + 2 * (y0 // 8))::INT"
        query = f"SELECT {cell}, list(track_id ORDER BY start_frame) FROM annotations GROUP BY 1"
        return dict(self.store.sql(query).fetchall())


@pytest.fixture
def video(tmp_path):
    return Video(tmp_path)


def test_an_added_row_follows_its_track(video):
    video.add(0, track_id=1)
    assert not video.deliver({0: 2, 1: 1}).conflicts
    assert video.tracks() == {0: [2, 2, 2], 1: [1, 1]}
    assert not video.deliver({0: 2, 1: 1}).is_committed


def test_tracks_that_the_user_joined_stay_joined(video):
    video.store.select("track_id = 2").update(track_id=1)
    assert not video.deliver({0: 2, 1: 1}).conflicts
    assert video.tracks() == {0: [2, 2], 1: [2, 2]}


def test_a_swap_that_both_made_is_made_once(video):
    video.store.select().update({"track_id": "3 - track_id"})
    assert not video.deliver({0: 2, 1: 1}).conflicts
    assert video.tracks() == {0: [2, 2], 1: [1, 1]}


def test_a_row_that_both_moved_to_other_tracks_is_a_conflict(video):
    video.store.select("track_id = 2 AND start_frame = 1").update(track_id=7)
    assert len(video.deliver({0: 1, 1: 2}, {0: 1, 1: 3}).conflicts) == 1
    assert video.tracks() == {0: [1, 1], 1: [2, 7]}


def test_a_removed_track_that_stays_does_not_join_the_one_that_took_its_number(video):
    video.store.select("track_id = 1").update(status="approved")
    for _ in range(2):
        assert len(video.deliver({1: 1}).conflicts) == 2
        assert video.tracks() == {0: [3, 3], 1: [1, 1]}
    assert not video.deliver({0: 1, 1: 2}).conflicts
    assert video.tracks() == {0: [1, 1], 1: [2, 2]}


@pytest.mark.parametrize(("cell", "expected"), [(3, {2: [3, 3], 3: [4, 4]}), (2, {2: [3, 3, 3]})])
def test_the_users_track_keeps_its_number_only_if_the_source_means_that_object(video, cell, expected):
    video.add(cell, track_id=3, frame=1)
    video.add(cell, track_id=3, frame=2)
    video.deliver({0: 1, 1: 2, 2: 3})
    assert video.tracks() == {0: [1, 1], 1: [2, 2]} | expected
