import numpy as np
import pytest

from arrowseg import Store, UsageError
from arrowseg.parallel.shards import Runner
from arrowseg.report.findings import Inspection
from arrowseg.selection import bound_filter
from tests.report.builders import SIDE, cells, dots, ids_of, square

FAULTS = [
    {"mask": square(10, 10, 30)},
    {"mask": square(11, 10, 30)},
    {"mask": square(60, 60, 2)},
    {"mask": dots(30)},
    {"mask": square(0, 0, 0)},
    {"mask": square(80, 80, 30), "label": "dust"},
]


def found(selection):
    return {name: ids for name, own in selection.report().findings.items() if (ids := ids_of(own))}


def test_each_fault_is_in_its_own_finding_alone(tmp_path):
    store, ids = cells(tmp_path, FAULTS)
    findings = found(store.select())
    assert findings.pop("duplicates") in (ids[:1], ids[1:2])
    assert findings == {"specks": [ids[2]], "fragments": [ids[3]], "empty": [ids[4]], "rare": [ids[5]]}


def test_what_is_normal_is_not_flagged(tmp_path):
    normal = [
        {"mask": square(0, 50, 2)},
        {"mask": square(SIDE - 2, SIDE - 2, 2)},
        {"mask": dots(60), "is_crowd": True},
        {"mask": square(50, 90, 2), "is_crowd": True},
        {"mask": square(100, 100, 5)},
        {"mask": dots(5)},
        {"mask": square(10, 70, 30)},
        {"mask": square(18, 70, 30)},
        {"kind": "box", "box": [10, 70, 40, 100]},
        {"kind": "box", "box": [12, 70, 42, 100]},
        {"kind": "box", "box": [50, 50, 51, 51]},
        {"kind": "marker"},
    ]
    store, _ = cells(tmp_path, normal)
    assert found(store.select()) == {}


def test_stuff_takes_far_more_pieces_than_a_thing(tmp_path):
    rows = [{"mask": dots(60)}, {"mask": dots(200)}]
    store, ids = cells(tmp_path, rows, labels=[{"label": "cell", "is_thing": False}])
    assert found(store.select()) == {"fragments": ids[1:]}


def test_a_class_of_few_masks_is_not_judged_and_the_report_says_so(tmp_path):
    store, _ = cells(tmp_path, FAULTS[2:4])
    few = store.select(video_id=["h", "odd"])
    assert found(few) == {}
    assert "1 label with fewer than 5 masks" in str(few.report())


def test_small_objects_in_small_frames_are_no_specks(tmp_path):
    store, _ = cells(tmp_path)
    with store.write("cells", mode="append") as writer:
        writer.add_sample("small", width=16, height=16, splits="train")
        writer.add_annotations([{"label": "cell", "mask": square(4, 4, 4, 16)}], "small")
        writer.add_sample("large", width=2000, height=2000, splits="train")
        writer.add_annotations([{"label": "cell", "mask": square(4, 4, 15, 2000)}], "large")
    assert found(store.select()) == {}


def test_one_of_each_set_of_duplicates_stays_and_it_is_the_most_confident(tmp_path):
    masks = [{"mask": square(10, 10, 30), "confidence": own} for own in (0.2, 0.9, 0.5)]
    boxes = [{"kind": "box", "box": [10, 10, 40, 40], "confidence": own} for own in (0.9, 0.1)]
    store, ids = cells(tmp_path, masks + boxes)
    assert found(store.select()) == {"duplicates": [ids[0], ids[2], ids[4]]}


def test_the_duplicate_that_stays_is_approved_or_else_not_rejected_and_no_crowd(tmp_path):
    worse = [{"status": "unreviewed"}, {"status": "rejected"}, {"is_crowd": True}]
    better = [{"status": "approved"}, {}, {}]
    rows = [
        {"mask": square(5 + 40 * at, 10, 30), "confidence": confidence} | own
        for side, confidence in ((worse, 0.9), (better, 0.1))
        for at, own in enumerate(side)
    ]
    store, ids = cells(tmp_path, rows)
    everything = store.select(status=["approved", "unreviewed", "rejected"])
    assert found(everything) == {"duplicates": ids[:3]}
    assert ids_of(everything.duplicates()) == ids[3:]


def test_a_mask_that_stays_put_in_a_video_is_no_duplicate(tmp_path):
    store = Store.create(tmp_path / "store")
    with store.write("clips") as writer:
        writer.add_sample("a", width=SIDE, height=SIDE, frame_count=3)
        for frame in (0, 1, 1, 2):
            writer.add_annotations([{"label": "car", "mask": square(5, 5, 20)}], "a", frame=frame)
    [row] = store.select().report().findings["duplicates"].to_arrow().to_pylist()
    assert row["start_frame"] == 1


def test_findings_keep_their_rows_when_edited_and_a_new_report_is_clean(tmp_path):
    store, _ = cells(tmp_path, FAULTS)
    chosen = store.select("confidence IS NULL")
    findings = chosen.report().findings
    before = {name: ids_of(own) for name, own in findings.items()}
    for own in findings.values():
        own.update(status="rejected", confidence=0.5)
    assert {name: ids_of(own) for name, own in findings.items()} == before
    assert found(store.select()) == {}
    assert found(store.select(status=["unreviewed", "rejected"]))["specks"] == before["specks"]


def test_rare_goes_by_each_datasets_own_labelled_splits(tmp_path):
    store, ids = cells(tmp_path, FAULTS[5:])
    with store.write("other") as writer:
        for name, split, is_labelled in (("a", "day", True), ("b", "night", False)):
            writer.add_sample(name, width=SIDE, height=SIDE, splits=split, labelled=is_labelled)
        writer.add_annotations([{"label": "car", "mask": square(5, 5, 20)}], "a")
    assert found(store.select()) == found(store.select(label="dust")) == {"rare": ids}
    assert "Not in train of cells: dust." in str(store.select().report())
    store.select(video_id="odd").add_to_split("train")
    assert "rare" not in found(store.select())


def test_leaks_are_whole_samples_that_stay_chosen_when_moved(tmp_path):
    store, _ = cells(tmp_path, FAULTS[:1], photos=True)
    report = store.select(split=["train", "val"]).report()
    leaks = report.findings["leaks"]
    assert report.to_dict()["findings"]["leaks"]["count"] == 2
    assert report.to_dict()["unchecked"] == []
    assert leaks.move_to_split("held") == 2
    assert [frame.video_id for frame in leaks.frames()] == ["a", "odd"]


def test_a_sample_that_a_row_filter_makes_a_negative_still_leaks(tmp_path):
    store, _ = cells(tmp_path, FAULTS[5:], photos=True)
    for label in ("cell", "dust"):
        leaks = store.select(label=label).report().to_dict()["findings"]["leaks"]
        assert [own["video_id"] for own in leaks["samples"]] == ["a", "odd"]


def test_a_check_with_nothing_to_look_at_does_not_pass(tmp_path):
    store, _ = cells(tmp_path, [{"kind": "box", "box": [10, 10, 40, 40]}])
    boxes = store.select(video_id="odd").report()
    for line in ("duplicates none", "specks     no masks", "empty      no masks", "rare       no splits to"):
        assert line in str(boxes)
    assert boxes._repr_html_().count('<li class="clear"') == 1
    assert '<li class="clear"' not in store.select("width < 0").report()._repr_html_()


def test_without_photos_it_does_not_claim_that_nothing_leaks(tmp_path):
    text = str(cells(tmp_path)[0].select().report())
    assert "leaks      not all checked" in text
    assert "9 samples with no photo" in text


def test_a_finding_alone_is_the_same_and_most_decode_nothing(tmp_path, monkeypatch):
    store, _ = cells(tmp_path, FAULTS)
    expected, chosen = found(store.select()), bound_filter(store.select())
    inspection = Inspection(chosen.engine, chosen.filter, Runner())
    with monkeypatch.context() as patch:
        patch.setattr("arrowseg.report.shapes.decoded_masks", None)
        alone = {name: inspection.finding(name) for name in expected if name != "fragments"}
    alone["fragments"] = inspection.finding("fragments")
    assert {name: own.cases["annotation_id"].to_pylist() for name, own in alone.items()} == expected
    with pytest.raises(UsageError, match="specks"):
        inspection.finding("speck")


def test_few_of_cocos_real_masks_are_flagged(corpus, tmp_path):
    store = Store.create(tmp_path / "store")
    store.ingest([corpus / "coco-instances", corpus / "coco-results/instances_val2014_100.json"], workers=1)
    flagged = np.concatenate([[], *found(store.select()).values()])
    assert 0 < len(flagged) < 0.005 * store.select().count()
