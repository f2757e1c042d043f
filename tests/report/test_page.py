import json
import re
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest

from arrowseg import Store, StoreError, UsageError
from arrowseg.report import charts
from arrowseg.report.tile_map import tile_map
from tests.builders import run
from tests.report.builders import cells, ids_of, mixed, square
from tests.report.test_findings import FAULTS
from tests.slow import only_in_ci
from tests.viewer.driving import chromium

HOSTILE = """</style><script>x("'\\)</script>$a$ {{ 7*7 }}"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.snippets, self._in_code = [], "", [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "pre":
            self.snippets.append("")
            self._in_code = True

    def handle_endtag(self, tag):
        self._in_code &= tag != "pre"

    def handle_data(self, data):
        self.text += data
        if self._in_code:
            self.snippets[-1] += data


def saved(selection, folder):
    selection.report().save(folder / "report.html")
    return (folder / "report.html").read_text()


def test_the_page_loads_nothing_and_names_stay_text(tmp_path):
    store, _ = cells(tmp_path, FAULTS, label=HOSTILE, photos=True)
    store.select(split="val").move_to_split(HOSTILE)
    html = saved(store.select("label != ?", params=[HOSTILE + "!"]), tmp_path)
    page = Page(html)
    assert "script" not in {tag for tag, _ in page.tags}
    assert HOSTILE in page.text
    assert not re.search(r"url\(|@import|https?:", html)
    links = [own[name] for _, own in page.tags for name in ("src", "href") if name in own]
    assert all(link.startswith("data:") for link in links)
    assert sum(link.startswith("data:image/jpeg") for link in links) == 2 + 5
    assert page.text.index("Needs attention") < page.text.index("Objects and pixels")


@pytest.mark.parametrize("has_table", [False, True])
def test_the_python_on_the_page_gives_each_finding_and_changes_nothing(tmp_path, has_table):
    store, _ = cells(tmp_path, FAULTS, label=HOSTILE, photos=True)
    chosen = store.select("video_id != ?", params=["b"], label=[HOSTILE, "dust"]).sample(fraction=1)
    if has_table:
        chosen = chosen.where(annotation_id=ids_of(chosen))
    report, version = chosen.report(), store.version
    snippets = Page(report._repr_html_()).snippets
    for (name, expected), code in [*zip(report.findings.items(), snippets, strict=True)][
        : 1 if has_table else 6
    ]:
        exec(code, names := {"selection": chosen} if has_table else {})
        assert ids_of(names[name]) == ids_of(expected) != []
    assert Store.open(store.path).version == version


def test_the_mends_on_the_page_mend(tmp_path):
    only_in_ci()
    speckled = square(60, 60, 40) | FAULTS[3]["mask"]
    store, _ = cells(tmp_path, [*FAULTS[:3], {"mask": speckled}, FAULTS[4]], photos=True)
    snippets = Page(store.select().report()._repr_html_()).snippets
    assert len(snippets) == 5
    for code in snippets:
        exec(code.replace("# A mend: ", ""), {})
    assert "Nothing found" in Store.open(store.path).select().report()._repr_html_()


def test_the_mends_empty_no_mask_and_move_leaks_to_training_though_it_is_smaller(tmp_path):
    store, ids = cells(tmp_path, FAULTS[3:4], photos=True)
    store.select(split="train").move_to_split("test")
    store.select(split="val").move_to_split("train2017")
    for code in Page(store.select().report()._repr_html_()).snippets:
        exec(re.sub(r".*\.show\(.*|# A mend: ", "", code), {})
    store = Store.open(store.path)
    assert store.select(annotation_id=ids).to_arrow()["area"].to_pylist() == [FAULTS[3]["mask"].sum()]
    assert store.sql("SELECT split FROM splits WHERE video_id = 'a'").fetchall() == [("train2017",)]


def test_the_mend_of_rare_classes_keeps_the_splits_shares(tmp_path):
    only_in_ci()
    store, _ = cells(tmp_path, FAULTS[5:])
    with store.write("cells", mode="update") as writer:
        writer.add_annotations(FAULTS[5:], "h")
    [code] = Page(store.select().report()._repr_html_()).snippets
    exec(code.replace("# A mend: ", ""), {})
    report = Store.open(store.path).select().report()
    assert report.tables["splits"]["samples"].to_pylist() == [6, 3]
    assert report.findings["rare"].count() == 0


def test_in_a_browser_it_fits_a_phone_and_follows_the_theme(tmp_path):
    only_in_ci()
    store, _ = cells(tmp_path, FAULTS, label=HOSTILE, photos=True)
    saved(store.select(), tmp_path)
    grounds, faults = set(), []
    with chromium() as browser:
        for scheme in ("light", "dark"):
            page = browser.new_page(viewport={"width": 360, "height": 700}, color_scheme=scheme)
            page.on("console", lambda message: faults.append(message.text))
            page.goto((tmp_path / "report.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            assert page.locator(".histogram").first.is_visible()
            grounds.add(
                page.locator(".card").first.evaluate("card => getComputedStyle(card).backgroundColor")
            )
    assert (len(grounds), faults) == (2, [])


def test_the_page_stays_small_whatever_the_dataset(tmp_path):
    only_in_ci()
    rng, store = np.random.default_rng(0), Store.create(tmp_path / "store")
    with store.write("many") as writer:
        for n in range(300):
            place = (n / 4, n % 50, n / 4 + 0.1, n % 50 + 0.1)
            writer.add_sample(f"{n:0300}", width=50 + n, height=60, splits=f"fold {n % 60}", bounds=place)
            boxes = [{"label": f"{own:0300}", "box": [1, 1, 9, 9]} for own in rng.integers(0, 3000, 12)]
            writer.add_annotations([{"kind": "box"} | box for box in boxes], f"{n:0300}")
    html = saved(store.select(video_id=[f"{n:0300}" for n in range(300)]), tmp_path)
    assert len(html) < 700_000
    assert "0" * 200 not in html


def test_every_kind_of_row_gets_a_page_whose_styles_stay_inside(tmp_path):
    html = mixed(tmp_path).select().report()._repr_html_()
    assert all(title in html for title in ("Where on Earth", "occur together", "Object sizes", "Datasets"))
    [style] = re.findall("<style>(.*)</style>", html, re.DOTALL)
    outermost = re.findall(r"^([^\s/}].*?) \{", style, re.MULTILINE)
    assert outermost
    assert all(selector.endswith("#arrowseg-report") for selector in outermost)
    assert "<body" not in html


def test_a_report_keeps_its_version_when_the_store_moves_on(tmp_path):
    store, _ = cells(tmp_path, FAULTS)
    report = store.select().report()
    before = report._repr_html_()
    report.findings["specks"].delete()
    assert report._repr_html_() == before


@pytest.mark.parametrize("counts", [[0], [1], [0, 3, 32], [33], [*range(200), 90_000], [5] * 500 + [40]])
def test_the_bars_of_objects_a_frame_hold_each_frame_once(counts):
    objects, frames = np.unique(counts, return_counts=True)
    bars = charts.objects_per_frame(
        {"objects_per_frame": pa.table({"objects": objects, "frames": frames})}
    ).bars
    ranges = [[int(own.replace(",", "")) for own in re.findall(r"[\d,]+", bar.title)] for bar in bars]
    assert len(bars) < 40
    assert sum(own[0] for own in ranges) == len(counts)
    assert all(own[0] == sum(own[1] <= count <= own[-1] for count in counts) for own in ranges)


def tiles(west, south, side=0.1):
    west, south = np.array(west, float), np.array(south, float)
    sides = {"west": west, "south": south, "east": west + side, "north": south + side}
    return pa.table(sides | {"splits": [["train"]] * len(west)})


def test_the_map_has_north_up_and_joins_the_two_sides_of_the_date_line():
    drawn = tile_map(tiles([179.5, -179.6], [-17, -16.5]), ["train"])
    (x0, y0), (x1, y1) = np.array(re.findall(r"M([\d.]+) ([\d.]+)", drawn.paths[0]), float)
    assert (x0 < 500 < x1, y0 > y1) == (True, True)
    assert [tick.text for tick in drawn.across] == ["179.5°E", "180.0°", "179.5°W"]


def test_the_map_of_many_tiles_is_bounded():
    rng = np.random.default_rng(0)
    drawn = tile_map(tiles(rng.uniform(-180, 179, 100_000), rng.uniform(-80, 80, 100_000)), ["train"])
    assert 10_000 < len(drawn.paths[0]) < 150_000


def test_saving_spares_the_store_and_folders(tmp_path):
    report = cells(tmp_path)[0].select().report()
    for out, error in ((tmp_path / "store/a.html", UsageError), (tmp_path, StoreError), (1.5, UsageError)):
        with pytest.raises(error):
            report.save(out)
    (labels := tmp_path / "labels.json").write_text("{}")
    with pytest.raises(UsageError, match=r"labels\.json is no name for a web page"):
        report.save(labels)
    assert labels.read_text() == "{}"


def test_the_command_writes_the_page_and_prints_words_or_json(tmp_path):
    store, ids = cells(tmp_path, FAULTS)
    words = run("report", store.path, "--split", "val", "-o", tmp_path / "a.html").stdout
    assert words.startswith("cells: 3 samples, 0 negatives, 10 objects, 2 classes\n")
    assert "split = &#39;val&#39;" in (tmp_path / "a.html").read_text()
    plain = json.loads(run("report", store.path, "--json", "-o", tmp_path / "b.html").stdout)
    assert plain["findings"]["specks"] == {"count": 1, "annotation_ids": [ids[2]]}
    assert plain["labels"] == store.select().report().tables["labels"].to_pylist()
    assert run("report", store.path, "-o", tmp_path / "no/a.html").exit_code == 1
