"""Updates by SQL expression and by table, and of labels."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from arrowseg import DataError, Store, UsageError, masks
from arrowseg.edit import assignment
from arrowseg.masks.raster import encode_raster
from tests.builders import files_of, rectangle, rows_of, run

CUT = rectangle(0, 0, 16, 24)
TABLES = {"cut": {"blob": [masks.encode(CUT)]}}


@pytest.fixture
def kinds(tmp_path):
    """A row of each kind, in the order mask, box, marker, raster."""
    store = Store.create(tmp_path / "kinds")
    with store.write("a", codec="edge_delta") as writer:
        writer.add_sample("s", width=32, height=24)
        rows = [
            {"label": "007", "mask": rectangle(1, 1, 30, 20), "confidence": 0.7, "track_id": 3},
            {"label": "=b", "box": (0.1, 1, 5, 9), "extra": {"k": 'x,"\n'}},
            {"label": "NA", "segment_id": 2**62 + 1},
            {"label": "height", "kind": "raster", "mask": np.full((24, 32), 7, np.uint8)},
        ]
        writer.add_annotations(rows, "s")
    return store


def ids_of(store):
    return [row["annotation_id"] for row in rows_of(store)]


def tight(pixels):
    ys, xs = np.nonzero(pixels)
    box = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] if len(xs) else [None] * 4
    return dict(zip(("x0", "y0", "x1", "y1"), box, strict=True)) | {"area": len(xs)}


def test_an_expression_gives_each_row_its_own_mask_with_its_box_and_area(store, monkeypatch):
    monkeypatch.setattr("arrowseg.query.expressions._QUERY_ROWS", 4)
    before, chosen = rows_of(store), store.select("label != 'sky'", tables=TABLES)
    pixels = [masks.decode(row["mask"]) for row in before]
    changes = [row["label"] != "sky" and (own & CUT).any() for row, own in zip(before, pixels, strict=True)]
    cut = {"mask": "mask_difference(mask, (FROM cut))"}
    assert (chosen.update(cut, dry_run=True), store.version) == (sum(changes), 1)
    assert (chosen.update(cut), store.version) == (sum(changes), 2)
    after = rows_of(store)
    for old, new, own, is_changed in zip(before, after, pixels, changes, strict=True):
        left = own & ~CUT if is_changed else own
        assert np.array_equal(masks.decode(new["mask"]), left)
        assert new == old | tight(left) | {"mask": new["mask"]}
    assert 0 in [row["area"] for row, is_changed in zip(after, changes, strict=True) if is_changed]
    assert (chosen.update(cut), store.version) == (0, 2)
    assert store.validate(deep=True).ok
    store.restore(1)
    assert rows_of(store) == before


def test_expressions_see_the_old_row_its_sample_its_label_and_named_parameters(store):
    before = rows_of(store)
    chosen = store.select("area > $least", params={"least": 9}).order_by("area DESC")
    texts = {
        "confidence": "area / (width * height)",
        "track_id": "label_id + $least",
        "author": "status -- why",
    }
    chosen.update(texts, status="approved")
    ids = dict(store.sql("SELECT label, label_id FROM labels").fetchall())
    for old, new in zip(before, rows_of(store), strict=True):
        values = {"confidence": np.float32(old["area"] / 768), "track_id": ids[old["label"]] + 9}
        assert new == (
            old | values | {"author": "unreviewed", "status": "approved"} if old["area"] > 9 else old
        )


def test_an_expression_is_not_worked_out_for_rows_that_are_not_selected(store):
    cars = store.select(label="car")
    assert cars.update({"author": "if(label = 'car', 'me', error('no'))"}) == cars.count() > 0


@pytest.mark.parametrize(
    ("column", "bad", "words"),
    [
        ("track_id", "label::INTEGER", "Could not convert"),
        ("track_id", "2147483648", "does not fit int32"),
        ("track_id", "1.5", "does not fit int32"),
        ("confidence", "2", "bad_confidence"),
        ("confidence", "'nan'::FLOAT", "bad_confidence"),
        ("status", "'fine'", "bad_status"),
        ("origin", "NULL", "cannot be NULL"),
        ("label", "''", "missing_value"),
        ("is_crowd", "2", "neither true nor false"),
        ("extra", "'[]'", "bad_extra"),
        ("mask", "NULL", "cannot be NULL"),
        ("mask", "'junk'::BLOB", "bad_blob"),
        ("mask", "mask_union(mask, (FROM small))", "frame sizes differ"),
        ("mask", "(FROM small)", r"wrong_frame_size.*\(3, 3\), not \(24, 32\)"),
        ("x0", "-1", "follows from its pixels"),
    ],
)
def test_a_bad_result_names_its_row_and_commits_nothing(store, column, bad, words):
    row, before = rows_of(store)[-3], files_of(Path(store.path) / "_data")
    chosen = store.select(tables={"small": {"blob": [masks.encode(np.ones((3, 3), bool))]}})
    texts = {column: f"CASE WHEN annotation_id = {row['annotation_id']} THEN {bad} ELSE {column} END"}
    for dry_run in (True, False):
        with pytest.raises(
            DataError, match=f"(?s){row['annotation_id']} of the sample '{row['video_id']}'.*{words}"
        ):
            chosen.update(texts, author="me", dry_run=dry_run)
    assert (files_of(Path(store.path) / "_data"), Store.open(store.path).version) == (before, 1)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ({"status": "approved"}, "Text needs 'quotes'"),
        ({"track_id": "row_number() OVER ()"}, "one value for each row"),
        ({"confidence": "area / max(area)"}, "one value for each row"),
        ({"track_id": "unnest([1, 2])"}, "one value for each row"),
        ({"x0": "COLUMNS('x.')"}, "one value for each row"),
        ({"track_id": "1), (2"}, "not one SQL"),
        ({"confidence": 0.5}, "a value as confidence="),
        ({"area": "1"}, "no column to update"),
        ({"author": "'a'"}, "given twice"),
        ("status = 'approved'", "a dict of SQL"),
    ],
)
def test_sql_that_is_no_value_of_one_row_is_refused(store, texts, words):
    with pytest.raises(UsageError, match=words):
        store.select().update(texts, author="me")


@pytest.mark.parametrize("form", ["dict", "arrow", "reader", "pandas", "polars", "query"])
def test_a_table_in_any_order_sets_the_rows_that_it_names(store, monkeypatch, form):
    monkeypatch.setattr("arrowseg.read.order.SORT_BYTES", 300)
    monkeypatch.setattr("arrowseg.query.tables.GROUP_ROWS", 7)
    rows = rows_of(store)
    chosen = np.random.default_rng(0).permutation(len(rows))[:30].tolist()
    pixels = [rectangle(n % 9, 1, 20, 2 + n % 20) for n in chosen]
    columns = {
        "annotation_id": [rows[n]["annotation_id"] for n in chosen],
        "mask": list(map(masks.encode, pixels)),
        "track_id": [n or None for n in chosen],
        "author": [f"n{n}" for n in chosen],
    }
    table = pa.table(columns)
    given = {
        "dict": lambda: columns,
        "arrow": lambda: table,
        "reader": lambda: table.to_reader(4),
        "pandas": lambda: table.to_pandas(categories=["author"]).set_index("annotation_id"),
        "polars": lambda: pytest.importorskip("polars").DataFrame(table),
        "query": lambda: store.sql("FROM given", tables={"given": table}),
    }[form]
    assert (store.update(given(), dry_run=True), store.update(given()), store.version) == (30, 30, 2)
    for n, new, own in zip(chosen, table.to_pylist(), pixels, strict=True):
        rows[n] |= new | tight(own)
    assert rows_of(store) == rows
    assert (store.update(given()), store.update(table[:0]), store.version) == (0, 0, 2)


def test_a_table_rewrites_only_the_files_that_change_and_each_once(store, monkeypatch):
    from arrowseg.storage import changes

    written, write = [], changes.write_file
    monkeypatch.setattr(changes, "write_file", lambda *own: written.append(own[1]) or write(*own))
    ids = ids_of(store)
    statuses = ["approved", "approved", "unreviewed", "approved"]
    assert store.update({"annotation_id": [ids[0], ids[-1], ids[20], ids[7]], "status": statuses}) == 3
    assert written == ["annotations"] * 2


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_all_columns_come_back_from_a_data_frame(kinds, library):
    before = rows_of(kinds)
    assert kinds.update(getattr(kinds.select(), f"to_{library}")()) == kinds.update(kinds.select()) == 0
    frame = kinds.select().to_pandas()
    frame.loc[0, ["mask", "confidence"]] = [masks.encode(rectangle(0, 0, 30, 20)), None]
    frame.loc[1, "x1"] = 10.1
    assert (
        kinds.update(frame if library == "pandas" else pytest.importorskip("polars").from_pandas(frame)) == 2
    )
    after = rows_of(kinds)
    assert after[0] == before[0] | {
        "mask": after[0]["mask"],
        "confidence": None,
        "x0": 0,
        "y0": 0,
        "area": 600,
    }
    assert after[0]["mask_codec"] == "edge_delta"
    assert after[1:] == [before[1] | {"x1": np.float32(10.1), "area": 80}, *before[2:]]
    assert kinds.history()[-1].summary == "set x1, mask, confidence of 2 annotations"
    assert kinds.update(Store.open(kinds.path, 1).select()) == 2
    assert rows_of(kinds) == before


@pytest.mark.parametrize(
    ("row", "values", "words"),
    [
        (0, {"video_id": "t"}, "video_id cannot be set to 't', as it is 's'"),
        (0, {"area": 5}, "area cannot be set"),
        (0, {"mask": None}, "cannot be NULL"),
        (0, {"mask": encode_raster(np.ones((24, 32), np.uint8))}, "mask row cannot take a raster"),
        (0, {"confidence": "high"}, "Give numbers"),
        (0, {"extra": {"a": 1}}, "JSON text"),
        (1, {"x1": None}, "bad_box"),
        (1, {"box": [5, 0, 1, 1]}, "bad_box"),
        (1, {"box": [0, 1, 1]}, "four numbers"),
        (2, {"box": [0, 0, 1, 1]}, "only a box row"),
        (2, {"mask": masks.encode(CUT)}, "marker row cannot take a mask"),
        (3, {"mask": masks.encode(CUT)}, "raster row cannot take a mask"),
        (3, {"mask": None}, "cannot be NULL"),
    ],
)
def test_a_value_that_does_not_fit_its_row_names_it(kinds, row, values, words):
    id_ = ids_of(kinds)[row]
    with pytest.raises(DataError, match=f"{id_}.*{words}"):
        kinds.update(pa.Table.from_pylist([{"annotation_id": id_} | values]))
    assert kinds.version == 1


def test_an_id_that_is_unknown_repeated_missing_or_rounded_is_an_error(kinds):
    first, second, *_ = ids_of(kinds)
    for ids, words in [
        ([first, 5], "Row 1 .* annotation_id 5, which no annotation has"),
        ([first, second, first], f"Rows 0 and 2 .* {first}"),
        ([first, None], "Row 1 .* no id"),
        ([float(first)], "Row 0 .* rounded"),
    ]:
        with pytest.raises(DataError, match=words):
            kinds.update({"annotation_id": ids, "author": ["me"] * len(ids)})
    for table in (
        {"author": ["me"]},
        {"annotation_id": [first]},
        {"annotation_id": [first], "autor": ["me"]},
    ):
        with pytest.raises(UsageError, match="author"):
            kinds.update(table)
    with pytest.raises(DataError, match="oops"):
        kinds.update(
            kinds.sql("SELECT annotation_id, if(area > 0, error('oops'), '') AS author FROM annotations")
        )
    assert kinds.version == 1


def test_boxes_and_rasters_take_their_own_kind_of_value(kinds):
    assert kinds.select(kind="box").update({"box": "[x0 - 1, y0, 6.9, y1]"}) == 1
    assert kinds.select(kind="box").update({"box": "{x0: 0, x1: x1, y0: y0, y1: y1}"}) == 1
    raster = encode_raster(CUT.astype(np.uint8) * 9)
    assert kinds.update({"annotation_id": ids_of(kinds)[1::2], "mask": [None, raster]}) == 1
    found = [(row["kind"], row["x0"], row["x1"], row["area"]) for row in rows_of(kinds)[1::2]]
    assert found == [("box", 0, np.float32(6.9), 55), ("raster", 0, 32, CUT.sum())]
    assert kinds.validate(deep=True).ok


@pytest.fixture
def lvis(tmp_path):
    images = [
        {
            "id": n,
            "width": 32,
            "height": 24,
            "neg_category_ids": absent,
            "not_exhaustive_category_ids": partly,
        }
        for n, absent, partly in [(1, [8], [7]), (2, [7], [])]
    ]
    categories = [{"id": 7, "name": "car", "frequency": "f"}, {"id": 8, "name": "bus", "frequency": "r"}]
    rows = [
        {"id": n, "image_id": image, "category_id": label, "segmentation": [[1, 1, 9, 1, 9, 9 + n]]}
        for n, image, label in [(1, 1, 7), (2, 1, 7), (3, 2, 8)]
    ]
    (tmp_path / "in.json").write_text(
        json.dumps({"images": images, "categories": categories, "annotations": rows})
    )
    store = Store.create(tmp_path / "lvis")
    store.ingest(tmp_path / "in.json", name="a")
    return store


def lists_by_name(store):
    names = dict(store.sql("SELECT label_id, label FROM labels").fetchall())
    lists = [json.loads(row["extra"])["coco"] for row in rows_of(store, "samples")]
    keys = ("neg_category_ids", "not_exhaustive_category_ids")
    return [[[names[id_] for id_ in own[key]] for key in keys] for own in lists]


def test_new_labels_are_registered_and_what_is_known_of_a_class_follows_it(lvis):
    assert lvis.select().update({"label": "upper(label)"}) == 3
    assert lists_by_name(lvis) == [[["BUS"], ["CAR"]], [["CAR"], []]]
    assert lvis.update({"annotation_id": ids_of(lvis)[:2], "label": ["CAR", "van"]}) == 1
    assert lists_by_name(lvis) == [[["BUS"], ["CAR", "van"]], [["CAR"], []]]
    labels = lvis.sql("SELECT label, label_id, is_thing, extra->>'$.coco.frequency' FROM labels").fetchall()
    thing = labels[0][2]
    assert labels[2:] == [("CAR", 9, thing, "f"), ("BUS", 10, thing, "r"), ("van", 11, thing, "f")]
    assert lvis.validate(deep=True).ok


def test_labels_swap_their_ids_and_the_lists_of_samples_follow(lvis):
    before = lists_by_name(lvis)
    swap = [
        {"label": "car", "label_id": 8, "color": "#FF0000"},
        {"label": "bus", "label_id": 7, "extra": None},
    ]
    assert (lvis.update_labels("a", swap, dry_run=True), lvis.version) == (2, 1)
    assert (lvis.update_labels("a", swap), lvis.update_labels("a", swap), lvis.version) == (2, 0, 2)
    found = lvis.sql("SELECT label, label_id, color, extra IS NULL FROM labels").fetchall()
    assert found == [("car", 8, "#ff0000", False), ("bus", 7, None, True)]
    assert lists_by_name(lvis) == before
    assert lvis.select().frames()[0].label_ids.tolist() == [8, 8]
    frame = lvis.sql("FROM labels").df()
    frame["is_thing"], frame["original_id"] = [True, False], [5, np.nan]
    assert lvis.update_labels("a", frame) == 2
    assert lvis.sql("SELECT is_thing, original_id FROM labels").fetchall() == [(True, 5), (False, None)]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([{"label": "cra", "is_thing": True}], "Did you mean 'car'"),
        ([{"label": "car", "label_id": 0}], "both have label_id 0"),
        ([{"label": "car", "label_id": 255}], "is void"),
        ([{"label": "car", "label_id": None}], "needs a label_id"),
        ([{"label": "car", "colour": "#000000"}], "Did you mean 'color'"),
        ([{"label": "car", "color": "red"}], "bad_color"),
        ([{"label": "car"}, {"label": "car"}], "twice"),
        ([{"label": "car", "dataset": "other"}], "another dataset"),
        (["car"], "a dict or a row"),
    ],
)
def test_a_bad_label_changes_none(streets, labels, words):
    store, _ = streets
    with pytest.raises((DataError, UsageError), match=words):
        store.update_labels("streets", [{"label": "sky", "color": "#010203"}, *labels])
    assert store.version == 1


def test_rows_are_selected_by_their_ids(store):
    ids = ids_of(store)
    some = ids[3:30:4]
    query = store.sql("SELECT annotation_id, label FROM annotations WHERE annotation_id IN ?", [some])
    for given in (
        some,
        [*some, 5, None],
        np.array(some),
        set(some),
        pa.array(some),
        query,
        query.df().annotation_id,
    ):
        assert store.select(annotation_id=given).to_arrow()["annotation_id"].to_pylist() == some
    assert store.select(annotation_id=some).where(annotation_id=ids[3]).count() == 1
    assert store.select(annotation_id=[]).count() == 0
    for given in ("5", [float(ids[0])], [2**70]):
        with pytest.raises(UsageError, match="whole number"):
            store.select(annotation_id=given)
    assert (deleted := store.select(annotation_id=ids).delete(), deleted.samples) == (len(ids), 0)


def test_a_long_update_shows_progress_and_ctrl_c_leaves_nothing(store, monkeypatch, capsys):
    monkeypatch.setattr("arrowseg.parallel.progress.EDIT_DELAY_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    before, check, seen = files_of(Path(store.path) / "_data"), assignment.check_column, []

    def interrupting(name, values):
        seen.extend(values)
        if len(seen) > 30:
            assert len(files_of(Path(store.path) / "_data")) > len(before)
            os.kill(os.getpid(), signal.SIGINT)
        check(name, values)

    monkeypatch.setattr(assignment, "check_column", interrupting)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            store.select().update({"author": "annotation_id::VARCHAR"})
    finally:
        signal.signal(signal.SIGINT, handler)
    assert f"/{store.select().count()} " in capsys.readouterr().err
    assert (files_of(Path(store.path) / "_data"), Store.open(store.path).version) == (before, 1)


def test_the_command_sets_columns_by_sql(kinds):
    first = ids_of(kinds)[0]
    edit = (
        "edit",
        kinds.path,
        "--annotation-id",
        first,
        "--set-sql",
        "is_crowd=area >= 9",
        "--set",
        "author=me",
    )
    assert run(*edit, "--dry-run").stdout == "Would change 1 annotation.\n"
    assert "set is_crowd, author of 1 annotation" in run(*edit).stdout
    kinds.refresh()
    assert kinds.sql("SELECT annotation_id, author FROM annotations WHERE is_crowd").fetchall() == [
        (first, "me")
    ]
    assert run("edit", kinds.path, "--set-sql", "is_crowd=true", "--delete").exit_code == 2


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_command_takes_back_a_file_that_a_query_wrote(kinds, tmp_path, suffix):
    file, before = tmp_path / f"rows [1].{suffix}", rows_of(kinds)
    query = "SELECT * REPLACE (if(kind = 'mask', mask_difference(mask, mask), mask) AS mask) FROM annotations"
    assert run("sql", kinds.path, query, "-o", file).exit_code == 0
    assert run("edit", kinds.path, "--from", file, "--dry-run").stdout == "Would change 1 annotation.\n"
    assert run("edit", kinds.path, "--from", file, "--label", "007").exit_code == 2
    assert "set mask of 1 annotation" in run("edit", kinds.path, "--from", file).stdout
    kinds.refresh()
    assert (rows_of(kinds)[0]["area"], rows_of(kinds)[1:]) == (0, before[1:])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "annotation_id,status\n5,approved\n", "Row 0"),
        ("a.csv", "annotation_id,status\n,\n5,approved\n", "annotation_id 5"),
        ("a.csv", "annotation_id,status\n1.2E+18,approved\n", "1.2E+18"),
        ("a.csv", "annotation_id,mask\n5,?\n", "base64"),
        ("a.csv", "", "Empty"),
        ("a.parquet", "annotation_id", "Parquet"),
        ("a.xlsx", "", ".parquet or a .csv"),
    ],
)
def test_a_bad_file_is_named(kinds, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    result = run("edit", kinds.path, "--from", tmp_path / name)
    assert result.exit_code != 0
    assert name in result.stderr
    assert words in result.stderr


def test_sql_in_a_keyword_and_a_column_without_a_name_are_told_their_mend(store):
    with pytest.raises(DataError, match=r"update\(\{'mask': 'mask_erode\(mask, 1\)'\}\)"):
        store.select().update(mask="mask_erode(mask, 1)")
    with pytest.raises(UsageError, match="Give it one with AS"):
        store.update(store.sql("SELECT annotation_id, mask_erode(mask, 1) FROM annotations"))
