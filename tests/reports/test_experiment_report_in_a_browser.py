"""An experiment's report in Chromium: copying, saving, a phone's screen and A4 paper."""

import shutil

import pytest

from tests.reports.pdflatex import needs_ieeetran, run_pdflatex
from tests.reports.synthetic_results import make_noisy_scores, make_results, run_cli, save_results
from tests.reports.test_cluster_report_in_a_browser import MARKUP, find_elements, query_visible
from tests.reports.test_cluster_report_in_a_browser import browser as browser
from tests.reports.test_latex import METHODS, wrap_in_ieee_document

WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait

# In CSS pixels: A4 less the margins of experiment.css.
A4_TEXT_WIDTH = 718
# In seconds; generous, because a wait ends as soon as its condition holds.
TIMEOUT = 30
LABELS = [f"</textarea>{MARKUP}", *METHODS, "long" * 15, *(f"WIDEMW{index}" for index in range(9))]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A report in another directory than its page, which must work alone."""
    results = make_results(make_noisy_scores(["mammographic"], LABELS, 2), metrics=["nmi", "ari"])
    directory = save_results(results, tmp_path_factory.mktemp("browser") / "r")
    assert run_cli("report", directory, "--combine-metrics").exit_code == 0
    shutil.copy(directory / "report.html", directory.parent)
    return directory


@pytest.fixture
def open_page(browser, directory):
    """Open the page, which must log no error and no violation of its content security policy."""

    def open_at_width(width, media=""):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        browser.get((directory.parent / "report.html").as_uri())

    yield open_at_width
    assert browser.get_log("browser") == []


def wait_until(browser, condition):
    return WebDriverWait(browser, TIMEOUT, poll_frequency=0.05).until(lambda _: condition())


def copy_first_table(browser):
    browser.execute_cdp_cmd(
        "Browser.grantPermissions", {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    )
    button = find_elements(browser, "button")[0]
    button.click()
    wait_until(browser, lambda: button.text == "Copied")
    return browser.execute_script("return navigator.clipboard.readText()")


def test_page_opens_with_its_conclusion_and_keeps_names_as_text(browser, open_page):
    open_page(1400)
    assert query_visible(browser, "h2")[0] == "Conclusion"
    assert LABELS[0] in query_visible(browser, "th")
    assert len(find_elements(browser, "script")) == 1
    assert not find_elements(browser, "img[onerror]")


def test_copied_table_is_the_one_in_the_latex_file(browser, open_page, directory):
    open_page(1400)
    source = copy_first_table(browser)
    assert r"\label{tab:study:scores:nmi-ari}" in source
    assert source in (directory / "tables" / "tables.tex").read_text("utf-8")
    assert len(find_elements(browser, "button")) == len(find_elements(browser, "p.note"))


@needs_ieeetran
def test_copied_table_compiles(browser, open_page, tmp_path):
    open_page(1400)
    assert "WIDTHS" in run_pdflatex(tmp_path, wrap_in_ieee_document(copy_first_table(browser)))


def test_latex_is_selected_without_clipboard_access(browser, open_page):
    open_page(1400)
    browser.execute_script("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
    find_elements(browser, "button")[0].click()
    (selection,) = query_visible(
        browser, "textarea", "node.value.slice(node.selectionStart, node.selectionEnd)"
    )
    assert selection.startswith(r"\begin{table")


def test_saved_figure_is_the_pdf_in_figures(browser, open_page, directory, tmp_path):
    open_page(1400)
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    find_elements(browser, "figure a[download]")[0].click()
    path = tmp_path / "scores_nmi.pdf"
    wait_until(browser, lambda: path.exists() and path.stat().st_size)
    assert path.read_bytes() == (directory / "figures" / path.name).read_bytes()


def test_only_overflowing_tables_show_that_they_scroll_on_a_phone(browser, open_page):
    open_page(375)
    wait_until(browser, lambda: find_elements(browser, ".is-overflowing"))
    has_indicator = query_visible(
        browser, ".scroll-frame", "getComputedStyle(node, '::before').content != 'none'"
    )
    assert has_indicator == query_visible(browser, ".scroll", "node.scrollWidth > node.clientWidth + 1")
    assert set(has_indicator) == {True, False}
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375


def test_every_table_fits_a4_in_legible_type(browser, open_page):
    open_page(A4_TEXT_WIDTH, media="print")
    right_edges = query_visible(browser, "table", "node.getBoundingClientRect().right")
    assert len(right_edges) == len(find_elements(browser, "table"))  # also those in closed details
    assert max(right_edges) <= A4_TEXT_WIDTH + 0.5
    assert min(query_visible(browser, "table", "parseFloat(getComputedStyle(node).fontSize)")) > 6.5
