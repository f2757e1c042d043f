import numpy as np
import pytest
from pycocotools import mask as coco

from arrowseg import Store, UsageError
from tests.builders import rectangle, rows_of


def greedy(rows, threshold):
    """Non-maximum suppression, on pycocotools' overlaps. Returns the places of the rows that it drops."""

    def iou(*pair):
        if "box" in pair[0]:
            a, b = ([[x0, y0, x1 - x0, y1 - y0]] for x0, y0, x1, y1 in (row["box"] for row in pair))
        else:
            a, b = ([coco.encode(np.asfortranarray(row["mask"], np.uint8))] for row in pair)
        return coco.iou(a, b, [0])[0, 0]

    kept, dropped = {}, []
    for place in sorted(range(len(rows)), key=lambda place: -rows[place]["confidence"]):
        row = rows[place]
        if row["status"] != "rejected":
            rivals = kept.setdefault((row["video_id"], row["start_frame"], row["label"], "box" in row), [])
            if any(iou(row, other) > threshold for other in rivals):
                dropped.append(place)
            else:
                rivals.append(row)
    return sorted(dropped)


@pytest.mark.parametrize(("threshold", "block"), [(0, 256), (0.2, 7), (0.5, 3), (0.7, 256)])
def test_duplicates_are_what_greedy_suppression_drops(tmp_path, small_files, monkeypatch, threshold, block):
    monkeypatch.setattr("arrowseg.scoring.duplicates._BLOCK_ROWS", block)
    random, store, rows = np.random.default_rng(block), Store.create(tmp_path / "store"), []
    with store.write("model") as writer:
        for video_id in "ab":
            writer.add_sample(video_id, width=32, height=24, frame_count=2)
            for confidence in random.permutation(120) / 120:
                x0, y0 = random.integers(0, 12, 2).tolist()
                box = (x0, y0, x0 + int(random.integers(8, 16)), y0 + int(random.integers(8, 13)))
                pixels = rectangle(*box) & (random.random((24, 32)) < 0.95)
                row = {"box": box} if random.random() < 0.3 else {"mask": pixels}
                row |= {
                    "video_id": video_id,
                    "start_frame": int(random.integers(2)),
                    "confidence": confidence,
                }
                row |= {
                    "label": "xy"[random.integers(2)],
                    "status": "rejected" if random.random() < 0.1 else None,
                }
                writer.add_annotations([row], video_id)
                rows.append(row)
    ids, expected = [row["annotation_id"] for row in rows_of(store)], greedy(rows, threshold)
    duplicates = store.select("status = 'unreviewed'").duplicates(iou=threshold)
    assert duplicates.to_arrow()["annotation_id"].to_pylist() == [ids[place] for place in expected]
    assert store.select().duplicates(threshold).update(status="rejected") == len(expected) > 5
    assert (duplicates.count(), store.select().duplicates(threshold).count()) == (len(expected), 0)


def test_ties_follow_the_rule_for_overlaps_and_rows_with_no_area_stay(tmp_path):
    store = Store.create(tmp_path / "store")
    shapes = [{"mask": rectangle(0, 0, width, 9)} for width in (8, 8, 9, 0, 0)]
    shapes += [{}, {}, *[{"kind": "raster", "mask": np.ones((24, 32), np.uint8)}] * 2]
    with store.write("a") as writer:
        writer.add_sample("s", width=32, height=24)
        writer.add_annotations([{"label": "x", "segment_id": n} | own for n, own in enumerate(shapes)], "s")
    assert store.select().duplicates().to_arrow()["segment_id"].to_pylist() == [0, 2]
    assert store.select().duplicates(iou=1).to_arrow()["segment_id"].to_pylist() == [0]
    assert store.select(kind="marker").duplicates().count() == 0
    with pytest.raises(UsageError, match="from 0 to 1"):
        store.select().duplicates(iou=50)


def test_duplicates_of_a_selection_that_names_status_show_rejected_masks(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("model") as writer:
        writer.add_sample("a", width=2, height=2)
        row = {"label": "car", "mask": np.ones((2, 2), bool), "status": "rejected"}
        writer.add_annotations([row, row], "a")
    found = store.select(status="rejected").duplicates()
    assert [mask.status for mask in found.masks()] == ["rejected"]
    found.update(status="approved")
    assert [mask.status for mask in found.masks()] == ["approved"]
