"""The reports of `cluster` and `consensus` in Chromium and, as slow tests, in Firefox."""

import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from ensemble_cli.cli.main import main
from tests.clustering.conftest import ensemble as ensemble
from tests.clustering.tables import make_separated_blobs
from tests.reports.browsers import ChromiumPage, FirefoxPage, start_chromium, start_firefox, wait_until
from tests.reports.browsers import find_elements as find_elements
from tests.reports.browsers import query_visible as query_visible
from tests.reports.cluster_trees import use_tree

POINTS, GROUND_TRUTH = make_separated_blobs((40, 30, 30, 25, 20, 20))
MARKUP = "</script><img src=x onerror=alert(1)><!--{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as driver:
        yield driver


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def page(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("downloads")
    if request.param == "chromium":
        yield ChromiumPage(request.getfixturevalue("browser"), directory)
    else:
        with start_firefox(directory, tmp_path_factory.mktemp("firefox")) as driver:
            yield FirefoxPage(driver, directory)


@pytest.fixture(autouse=True)
def check_log(page):
    """Fail a test whose page logged an error or a violation of its content security policy."""
    yield
    assert page.read_errors() == []


@pytest.fixture
def open_report(page, ensemble):
    """Run a command and open its report."""

    def run(line, width=1200):
        ensemble(line)
        page.open(Path("out/report.html"), width=width)

    return run


def get_point_colours(page):
    return query_visible(page, "#map .row", "getComputedStyle(node).fill")


def read_tooltip(page, dot):
    page.point_at(find_elements(page, "#map .row")[dot])
    return query_visible(page, "#tip div")


def test_the_whole_page_follows_the_switch(page, open_report):
    pd.DataFrame(POINTS).add_prefix("v").assign(kind=GROUND_TRUTH).to_csv("t.csv", index=False)
    open_report("cluster t.csv --label-column kind --out out")
    levels, buttons = pd.read_csv("out/levels.csv"), find_elements(page, ".switch button")
    assert len(buttons) == len(levels.columns) > 1
    for button, (_, labels) in zip(buttons, levels.items(), strict=True):
        button.click()
        sizes = np.bincount(labels).tolist()
        assert query_visible(page, ".switch [aria-pressed=true]") == [f"{len(sizes)} clusters"]
        assert [int(cell.split()[0]) for cell in query_visible(page, "[data-title=Rows]")] == sizes
        assert sorted(pd.Series(get_point_colours(page)).value_counts()) == sorted(sizes)
        assert len(query_visible(page, "svg image")) == 1
        counts = [
            int(cell or 0) for cell in query_visible(page, ".supplementary td", "node.firstChild?.data")
        ]
        assert counts == pd.crosstab(GROUND_TRUTH, labels).to_numpy().ravel().tolist()
        means = [float(cell) for cell in query_visible(page, "#profiles td")[: len(sizes)]]
        assert means == pytest.approx(pd.Series(POINTS[:, 0]).groupby(labels).mean().tolist(), abs=0.06)


def test_the_map_takes_other_colours_and_names_the_row_pointed_at(page, open_report):
    points, rows = np.random.default_rng(0).normal(size=(125, 2)), np.arange(125)
    points[7] = points.max(axis=0) + 3
    table = pd.DataFrame(points).add_prefix("v").assign(id=[f"n{row}" for row in rows], age=rows % 5 * 10)
    table.assign(town=np.where(rows < 25, "Ely", "Rye")).to_csv("t.csv", index=False)
    open_report("cluster t.csv --k 3 --id-column id --describe town --describe age --out out")

    colour_counts = {}
    for name in query_visible(page, "#colour-by", "[...node.options].map((option) => option.text)")[0]:
        page.choose("#colour-by", name)
        colour_counts[name] = sorted(pd.Series(get_point_colours(page)).value_counts())
    assert (len(colour_counts["group"]), colour_counts["town"], colour_counts["age"]) == (
        3,
        [25, 100],
        [25] * 5,
    )
    assert len(colour_counts["confidence"]) > 3
    tooltip = read_tooltip(page, np.argmax(query_visible(page, "#map .row", "node.cx.baseVal.value")))
    assert tooltip[:2] == ["n7", f"Group {pd.read_csv('out/labels.csv')['cluster'][7]}"]
    assert tooltip[-2:] == ["town: Ely", "age: 20"]


def test_the_users_text_stays_text(page, open_report):
    table = pd.DataFrame(POINTS[:, :2], columns=[f"a{MARKUP}", "v"])
    table["id"] = [f"{MARKUP}{row}" for row in range(len(table))]
    table[f"b{MARKUP}"] = [f"{MARKUP}{kind}" for kind in GROUND_TRUTH]
    table.to_csv("<img src=x>.csv", index=False)
    open_report(f"cluster '<img src=x>.csv' --k 3 --id-column id --describe 'b{MARKUP}' --out out")

    page.choose("#colour-by", f"b{MARKUP}")
    assert read_tooltip(page, 0)[0].startswith(MARKUP)
    for selector in (
        "#legend",
        "#colour-by",
        "#profiles",
        ".supplementary table",
        ".exemplars",
        ".treatments",
        "pre",
    ):
        assert MARKUP in query_visible(page, selector)[0]
    assert page.execute_script("return document.title") == "Clusters in <img src=x>.csv"
    assert (len(find_elements(page, "img")), len(find_elements(page, "script"))) == (0, 2)


@pytest.mark.parametrize("k", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_the_page_fits_a_phone(page, open_report, k):
    points, ground_truth = make_separated_blobs([8] * 60 if k == 60 else [40, 30], n_features=8)
    pd.DataFrame(points).add_prefix("long_name_" * 6).assign(kind=ground_truth).to_csv("t.csv", index=False)
    open_report(f"cluster t.csv --k {k} --label-column kind --out out", width=360)
    assert len(set(get_point_colours(page))) == len(query_visible(page, "[data-title=Rows]")) == k
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_without_clusters_each_partition_says_that_it_is_a_split(page, open_report):
    np.save("t.npy", np.random.default_rng(0).normal(size=(200, 5)))
    open_report("cluster t.npy --out out")
    assert len(set(get_point_colours(page))) == 1
    splits = find_elements(page, ".switch button")[1:]
    assert len(splits) > 1
    for button in splits:
        button.click()
        assert "arbitrary splits" in query_visible(page, ".switch > span")[0]


def test_the_resampling_section_follows_the_switch_and_fits_a_phone(page, open_report):
    points = make_separated_blobs((30, 25, 20), min_distance=5)[0]
    table = pd.DataFrame(points).add_prefix("v").assign(id=[f"{MARKUP}{row}" for row in range(75)])
    table.to_csv("t.csv", index=False)
    open_report("cluster t.csv --k 5 --id-column id --bootstrap 3 --out out", width=360)
    assert query_visible(page, ".items tbody th")[0].startswith(MARKUP)
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    assert "ranks first because" in query_visible(page, "#k-explanation")[0]

    clusters_by_k = pd.read_csv("out/bootstrap_clusters.csv").groupby("k", sort=False)
    assert len(query_visible(page, ".cdf path")) == len(clusters_by_k) > 1
    for button, (_, clusters) in zip(find_elements(page, ".switch button"), clusters_by_k, strict=True):
        button.click()
        cells = [float(cell) for cell in query_visible(page, ".jaccard td:nth-child(2)")]
        assert cells == pytest.approx(clusters["jaccard"].tolist(), abs=0.006)
        assert len(query_visible(page, "#bootstrap image")) == 1


def test_the_consensus_page_follows_its_switch(page, open_report):
    pd.DataFrame({"a": GROUND_TRUTH, "b": GROUND_TRUTH, MARKUP: GROUND_TRUTH // 3}).to_csv(
        "pool.csv", index=False
    )
    open_report("consensus pool.csv --header --k 2 --out labels.csv --report out")
    assert query_visible(page, ".labelings tbody th") == [MARKUP, "a", "b"]
    find_elements(page, ".switch [data-choose='6']")[0].click()
    assert query_visible(page, ".labelings tbody th") == ["a", "b", MARKUP]


def test_a_long_table_says_how_many_rows_are_hidden_and_shows_them(page, open_report):
    rng = np.random.default_rng(0)
    runs = {f"run{j}": np.where(rng.random(len(POINTS)) < j / 100, 0, GROUND_TRUTH) for j in range(60)}
    pd.DataFrame(runs).to_csv("pool.csv", index=False)
    open_report("consensus pool.csv --k 6 --out labels.csv --report out")
    is_hidden = (
        "node.getBoundingClientRect().bottom > node.closest('.scroll').getBoundingClientRect().bottom + 1"
    )
    n_hidden_rows = sum(query_visible(page, ".labelings tbody tr", is_hidden))
    assert n_hidden_rows > 20
    wait_until(lambda: query_visible(page, ".overflow-hint span") == [f"↓ {n_hidden_rows} more rows below"])
    page.click("figure:not([hidden]) .tall + .overflow-hint button")
    wait_until(lambda: not query_visible(page, ".overflow-hint"))
    assert query_visible(page, ".labelings tbody tr", is_hidden) == [False] * 60


def test_a_heat_map_of_60_unequal_clusters_labels_each_and_reads_out_its_blocks(page, open_report):
    labels = np.repeat(np.arange(60), [400, *[2] * 59])
    pd.DataFrame({"a": labels, "b": labels, "c": labels, "d": np.where(labels == 41, 7, labels)}).to_csv(
        "pool.csv", index=False
    )
    open_report("consensus pool.csv --header --k 60 --out labels.csv --report out")
    boxes = query_visible(
        page, ".square text", "({...node.getBoundingClientRect().toJSON(), text: node.textContent})"
    )
    row_labels = pd.DataFrame(boxes[::2])
    assert row_labels["text"].tolist() == list(map(str, range(60)))
    assert row_labels["top"].diff().min() > 12
    assert row_labels["height"].min() > 10
    image = "figure:not([hidden]) image"
    page.point_at(find_elements(page, image)[0], "touch", (41.5 / 60, 7.5 / 60))
    assert query_visible(page, ".readout") == ["Between 7 and 41: 25% on average."]


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    """The rows of a table with subclusters, with their labels, and its report's path."""
    directory = tmp_path_factory.mktemp("nested")
    points, family = make_separated_blobs((160, 80, 60), n_features=3, min_distance=40)
    rows = np.arange(len(family))
    subtype, variant = (family != 2) * (rows % 2), (family == 0) * (rows % 2) * (rows // 2 % 2)
    table = pd.DataFrame(points).add_prefix("v").assign(marker=4.0 * subtype + rows % 7 / 10)
    table.loc[299] = table.loc[298]  # the map has only one of two equal rows
    family[299], subtype[299], variant[299] = family[298], subtype[298], variant[298]
    table = table.assign(
        id=[f"n{row + 1}" if row else "200" for row in rows],
        sex=np.where(rows % 3, "f", f"m\x01{MARKUP}"),
        spend=np.where(rows % 100 == 50, rows, 0),
        joined=(pd.Timestamp("2021-01-13") + pd.to_timedelta(rows % 100 * 3, "D")).strftime("%d/%m/%Y"),
    )
    table.to_csv(directory / "t.csv", index=False)
    paths = shlex.join([str(directory / "t.csv"), "--out", str(directory)])
    options = "--k 3 --id-column id --describe sex --describe spend --describe joined --bootstrap 2"
    options += " --max-depth 1"
    with use_tree(subtype, variant):
        assert CliRunner().invoke(main, f"cluster {paths} {options}", catch_exceptions=False).exit_code == 0
    return table.join(pd.read_csv(directory / "labels.csv").drop(columns="id")), directory / "report.html"


def get_deepest_path(table):
    return max(table["subcluster"], key=len)


def test_a_cluster_opens_to_its_subclusters_and_their_markers_against_their_siblings(page, nested):
    table, path = nested
    page.open(path, width=360)
    cluster = get_deepest_path(table)[:2]
    page.click(f".clusters [data-open='{cluster}']")
    inside = table[table["subcluster"].str.startswith(cluster)]
    children = inside.groupby(inside["subcluster"].str[:4])["marker"]
    assert [
        int(cell.split()[0]) for cell in query_visible(page, "#tree [data-title=Rows]")
    ] == children.size().tolist()
    low, high = children.mean()
    assert query_visible(page, "#tree [data-title='High in'] div")[-1:] == [
        f"marker: {high:.2f} vs {low:.2f}"
    ]
    assert query_visible(page, "[data-title='Further split']") == ["no (p = 0.004)", "yes (p = 0.004)"]
    assert len(query_visible(page, ".icicle span")) == 3 + 2 + 2 + 2

    page.click(f"#tree [data-open='{cluster}.1']")
    leaves = (
        table["subcluster"][table["subcluster"].str.startswith(f"{cluster}.1.")].value_counts().sort_index()
    )
    assert query_visible(page, "#tree .cluster-summaries tbody th") == leaves.index.tolist()
    page.click("#node-tables summary")
    assert query_visible(page, "#node-tables thead th")[1:3] == leaves.index.tolist()
    page.click("#show-on-map")
    assert query_visible(page, "#legend > span") == [*leaves.index, "other rows"]
    assert sorted(pd.Series(get_point_colours(page)).value_counts())[:2] == pytest.approx(
        sorted(leaves), abs=1
    )
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    page.click("#open-parent")
    assert query_visible(page, ".icicle .open") == [cluster]


def test_the_search_finds_a_row_or_says_that_it_is_not_in_the_sample(page, nested):
    table, path = nested
    page.open(path)

    def search(query):
        page.type_text("#search", query)
        return query_visible(page, "#search-result > *"), query_visible(page, "#tip div")[:2]

    assert (
        search("n17")
        == search("17")
        == (["Found:", "n17 (row 17)"], ["n17", f"Cluster {table['cluster'][16]}"])
    )
    assert search("200")[0] == ["Found:", "200 (row 1)", "n200 (row 200)"]
    [absent_row] = {299, 300} - set(pd.read_csv(path.parent / "report_map.csv")["row"])
    for query, subject in (
        (f"n{absent_row}", f"The id “n{absent_row}”"),
        (f"row {absent_row}", f"Row {absent_row}"),
    ):
        [message], tooltip = search(query)
        assert message.startswith(f"{subject} is not in the sample of 299 rows")
        assert tooltip == []
    assert search("row 301")[0] == ["The rows are numbered from 1 to 300."]


def test_the_address_restores_the_page_and_the_controls_agree_with_the_map(page, nested):
    _, path = nested

    def read_state():
        controls = query_visible(
            page, "#colour-by, .switch [aria-pressed=true]", "(node.selectedOptions?.[0] ?? node).textContent"
        )
        return controls, get_point_colours(page)

    page.open(path, "#k=99&colour=constructor&node=c")
    initial_state = read_state()
    assert initial_state[0] == ["3 clusters", "cluster"]
    page.choose("#colour-by", "sex")
    page.click(".switch button:nth-child(2)")
    changed_state, fragment = read_state(), page.execute_script("return location.hash")
    assert changed_state[0][1] == "sex"
    assert changed_state[0][0] != "3 clusters"
    page.navigate("about:blank")
    page.go_back()
    wait_until(lambda: read_state() == changed_state)
    page.go_back()
    page.go_back()
    wait_until(lambda: read_state() == initial_state)
    page.open(path, fragment)
    assert read_state() == changed_state


def test_a_tapped_tooltip_follows_the_switch(page, nested):
    table, path = nested
    page.open(path)
    levels = pd.read_csv(path.parent / "levels.csv", index_col="id")
    dot = np.argmax(query_visible(page, "#map .row", "node.cx.baseVal.value"))
    page.point_at(find_elements(page, "#map .row")[dot], "touch")
    name, cluster = query_visible(page, "#tip div")[:2]
    assert cluster == f"Cluster {table.set_index('id')['cluster'][name]}"
    for button, label in zip(find_elements(page, ".switch button"), levels.loc[name], strict=True):
        page.point_at(button, "touch")
        wait_until(lambda button=button: button.get_attribute("aria-pressed") == "true")
        assert query_visible(page, "#tip div")[:2] == [name, f"Cluster {label}"]
    assert not any(line.startswith("Subcluster") for line in query_visible(page, "#tip div"))


def test_legends_have_true_ends_dates_are_continuous_and_categories_have_their_own_colours(page, nested):
    page.open(nested[1])
    cluster_colours = set(get_point_colours(page))
    page.choose("#colour-by", "sex")
    assert not cluster_colours & set(get_point_colours(page))
    page.choose("#colour-by", "spend")
    assert query_visible(page, "#legend .scale span") == ["0", "", "250"]
    assert sorted(pd.Series(get_point_colours(page)).value_counts()) == [1, 1, 1, 296]
    page.choose("#colour-by", "joined")
    assert query_visible(page, "#legend .scale span") == ["2021-01-13", "", "2021-11-06"]
    assert len(set(get_point_colours(page))) == 100
    assert (
        "Each partition has its own base clusterings"
        in query_visible(page, "[data-file^=heat_map] figcaption")[0]
    )


def test_every_figure_is_saved_as_svg_with_its_legend_and_the_map_as_png(page, nested):
    page.open(nested[1], "#colour=column1")
    namespace = "{http://www.w3.org/2000/svg}"
    names = "map_k3 heat_map_k3 tree bootstrap_cdf bootstrap_consensus_k3 profiles_k3 column1_k3 nesting"
    figures = {}
    for name in names.split():
        figure = f"figure[data-file='{name.replace('k3', 'k{k}')}']:not([hidden], [hidden] *)"
        figures[name] = ElementTree.parse(page.download(f"{figure} .save button", f"{name}.svg"))
        saved_text = "".join("".join(text.text.split()) for text in figures[name].iter(f"{namespace}text"))
        [legend_text] = query_visible(page, f"{figure} .legend", "node.innerText")
        assert "".join(legend_text.split()).replace("\x01", "\ufffd") in saved_text
    fills = [dot.get("fill") for dot in figures["map_k3"].iter(f"{namespace}circle")]
    assert fills == get_point_colours(page)
    assert len(list(figures["heat_map_k3"].iter(f"{namespace}stop"))) == 4

    with Image.open(page.download("#map .save button:last-child", "map_k3.png")) as image:
        assert image.width > 1500
        legend_pixels = np.asarray(image.convert("RGB"))[image.width :]
    for colour in [17, 17, 17], [255, 208, 0]:
        assert (legend_pixels == colour).all(axis=2).sum() > 300


@pytest.mark.slow
def test_a_row_number_does_not_pass_for_an_absent_numeric_id(page, open_report):
    pd.DataFrame(POINTS[:40]).add_prefix("v").assign(id=np.arange(40) * 2 + 100).to_csv("t.csv", index=False)
    open_report("cluster t.csv --k 2 --id-column id --out out")
    page.type_text("#search", "7")
    assert query_visible(page, "#search-result > *")[:2] == ["No row has the id “7”. Similar:", "112 (row 7)"]
    assert query_visible(page, "#tip") == []
