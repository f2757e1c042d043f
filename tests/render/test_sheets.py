import numpy as np
import pytest
from PIL import Image

from arrowseg import Store, UsageError
from arrowseg.paint.style import fitted
from tests.builders import rectangle


def share_of(sheet, color, tolerance=3):
    return (np.abs(np.array(sheet).astype(int) - color).max(axis=2) <= tolerance).mean()


@pytest.fixture
def store(tmp_path):
    store = Store.create(tmp_path / "store")
    Image.new("RGB", (32, 24), (0, 200, 0)).save(tmp_path / "green.png")
    with store.write("<i>set", images=tmp_path) as writer:
        writer.add_labels([{"label": "<script>", "color": "#ff0000", "is_thing": True}])
        writer.add_sample("a&b", width=32, height=24, image="green.png", splits="<u>")
        writer.add_annotations(
            [{"label": "<script>", "mask": rectangle(x, 0, x + 8, 24)} for x in (0, 8)], "a&b"
        )
    return store


def test_fills_are_translucent_and_outlines_part_neighbours(store, tmp_path):
    store.select().show(tmp_path / "sheet.png")
    row = np.array(Image.open(tmp_path / "sheet.png"))[100, 14:654].astype(int)
    for x in (80, 240):
        assert row[x] == pytest.approx((0.45 * 255, 0.55 * 200, 0), abs=2)
    assert row[159].min() > 150
    assert row[480].tolist() == [0, 200, 0]


def test_a_missing_image_gives_a_plain_background(store, tmp_path):
    (tmp_path / "green.png").unlink()
    for crops in (False, True):
        sheet = store.select().show(crops=crops)
        assert share_of(sheet, (0, 200, 0), 60) == 0
        assert share_of(sheet, (213, 10, 11)) > 0.05


def test_html_escapes_every_name(store):
    for shown in (store, store.select("label < '<zz>'", label="<script>")):
        html = shown._repr_html_()
        assert "&lt;script&gt;" in html
        assert "data:image/jpeg;base64," in html
        assert not any(tag in html for tag in ("<script>", "<i>", "<u>", "<zz>"))


def test_a_label_has_one_colour_in_any_store(tmp_path):
    sheets = []
    for name, labels in (("a", ["zebra", "yak"]), ("b", ["yak", "zebra"])):
        store = Store.create(tmp_path / name)
        with store.write("d") as writer:
            writer.add_labels(labels)
            writer.add_sample("s", width=32, height=24)
            writer.add_annotations([{"label": "yak", "mask": rectangle(0, 0, 20, 20)}], "s")
        sheets.append(store.select().show().tobytes())
    assert sheets[0] == sheets[1]


def test_the_band_and_the_capture_can_be_chosen(demo):
    farms = Store.open(demo / "store").select(dataset="solar_farm")
    sheets = [farms.show(limit=1, **choice) for choice in ({}, {"frame": -1}, {"frame": 0}, {"band": "b08"})]
    assert [sheet.tobytes() == sheets[0].tobytes() for sheet in sheets] == [True, True, False, False]
    for choice in ({"band": "b99"}, {"frame": 2}, {"limit": 0}, {"out": "sheet.txt"}):
        with pytest.raises(UsageError):
            farms.show(**choice)


def test_a_raster_spans_its_colour_scale(demo):
    sheet = Store.open(demo / "store").select(kind="raster").show(limit=1)
    assert share_of(sheet, (68, 1, 84)) > 0.05 < share_of(sheet, (253, 231, 37))


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (1, 3000)])
def test_odd_shapes_and_empty_selections_draw(tmp_path, size):
    store = Store.create(tmp_path)
    assert "<table>" in store._repr_html_()
    with store.write("odd") as writer:
        writer.add_sample("\n" + "long" * 200, width=size[0], height=size[1])
        rows = [{"label": "m", "mask": np.full(size[::-1], flag)} for flag in (True, False)]
        rows += [
            {"label": "b", "box": (-1e9, -1e9, 1e9, -5)},
            {"label": "b", "box": (0, 0, 0, 0)},
            {"label": "t"},
        ]
        writer.add_annotations(rows, "\n" + "long" * 200)
    for options in ({}, {"crops": True}):
        assert max(store.select().show(**options).size) < 1500
        assert store.select("false").show(**options).height > 0


def test_text_is_cut_in_the_middle_and_never_drawn_as_a_blank():
    assert fitted("start" + "x" * 500 + "end", 12, 150).startswith("start")
    assert fitted("start" + "x" * 500 + "end", 12, 150).endswith("end")
    assert fitted("a\n\U000e0fff", 12, 500) == "a\\n\\U000e0fff"
