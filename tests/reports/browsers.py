"""Chromium through Selenium and Firefox through Marionette, as Debian has no geckodriver."""

import os
import shutil
import time
from contextlib import contextmanager

import pytest

OFFLINE_FLAGS = (
    "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
)
# In seconds; generous, because a wait ends as soon as its condition holds.
TIMEOUT = 60
WINDOW_HEIGHT = 1000


def start_chromium():
    """Return a Selenium driver, which is a context manager, or skip the test."""
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    root_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in ["--headless", "--disable-gpu", *OFFLINE_FLAGS.split(), *root_flags]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@contextmanager
def start_firefox(download_directory, working_directory):
    """Yield a Marionette client, or skip the test."""
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox")
    preferences = {
        "network.dns.disabled": True,
        "browser.download.folderList": 2,  # selects browser.download.dir
        "browser.download.dir": str(download_directory),
        "browser.download.alwaysOpenPanel": False,
        "browser.download.viewableInternally.enabledTypes": "",
    }
    client = marionette.Marionette(
        port=0,
        bin=os.path.realpath(firefox),
        headless=True,
        prefs=preferences,
        workspace=str(working_directory),
        gecko_log=str(working_directory / "gecko.log"),
    )
    try:
        client.start_session()
        yield client
    finally:
        client.cleanup()


def find_elements(page, selector):
    return page.find_elements("css selector", selector)


def query_visible(page, selector, expression="node.textContent"):
    nodes = "[...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"
    return page.execute_script(f"return {nodes}.map((node) => {expression})", selector)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {TIMEOUT} s"
        time.sleep(0.05)


class Page:
    """A browser tab, operated with real input events."""

    def __init__(self, driver, download_directory):
        self.driver, self.download_directory = driver, download_directory
        self.find_elements = driver.find_elements

    def open(self, path, fragment="", width=1200):
        self.navigate("about:blank")  # otherwise another fragment would not reload the page
        self.set_width(width)
        self.navigate(path.resolve().as_uri() + fragment)

    def scroll_to(self, selector):
        """Return the first match, centred in the window, where the sticky switch does not cover it."""
        element = find_elements(self, selector)[0]
        self.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, selector):
        self.scroll_to(selector).click()

    def choose(self, selector, text):
        self.scroll_to(selector)
        [texts] = query_visible(self, selector, "[...node.options].map((option) => option.text)")
        find_elements(self, f"{selector} option")[texts.index(text)].click()

    def type_text(self, selector, text):
        element = self.scroll_to(selector)
        element.clear()
        element.send_keys(text)

    def point_at(self, element, pointer_type="mouse", fractions=(0.5, 0.5)):
        """Move the mouse to, or tap, the point at `fractions` of the element's width and height."""
        self.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        box = self.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element)
        x, y = box["x"] + fractions[0] * box["width"], box["y"] + fractions[1] * box["height"]
        self.move_pointer(pointer_type, round(x), round(y))

    def download(self, selector, name):
        self.click(selector)
        path = self.download_directory / name
        wait_until(lambda: path.exists() and path.stat().st_size)
        return path


class ChromiumPage(Page):
    def __init__(self, driver, download_directory):
        super().__init__(driver, download_directory)
        self.navigate, self.go_back, self.execute_script = driver.get, driver.back, driver.execute_script
        behaviour = {"behavior": "allow", "downloadPath": str(download_directory)}
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)

    def set_width(self, width):
        size = {"width": width, "height": WINDOW_HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def move_pointer(self, pointer_type, x, y):
        from selenium.webdriver.common.actions.action_builder import ActionBuilder, PointerInput

        actions = ActionBuilder(self.driver, PointerInput(pointer_type, pointer_type), duration=0)
        actions.pointer_action.move_to_location(x, y)
        if pointer_type == "touch":
            actions.pointer_action.pointer_down().pointer_up()
        actions.perform()

    def read_errors(self):
        return self.driver.get_log("browser")


class FirefoxPage(Page):
    def __init__(self, driver, download_directory):
        super().__init__(driver, download_directory)
        self.navigate, self.go_back = driver.navigate, driver.go_back

    def execute_script(self, script, *arguments):
        return self.driver.execute_script(script, arguments)

    def set_width(self, width):
        with self.driver.using_context("chrome"):  # a window cannot be as narrow as a phone, but its tab can
            self.execute_script("gBrowser.selectedBrowser.style.maxWidth = arguments[0]", f"{width}px")
        self.driver.set_window_rect(width=1300, height=WINDOW_HEIGHT + 100)

    def move_pointer(self, pointer_type, x, y):
        sequence = self.driver.actions.sequence("pointer", pointer_type, {"pointerType": pointer_type})
        sequence.pointer_move(x, y)
        if pointer_type == "touch":
            sequence.pointer_down().pointer_up()
        sequence.perform()

    def read_errors(self):
        script = """const messages = Services.console.getMessageArray().map((each) => each.message);
            Services.console.reset();
            return messages.filter((text) => text.includes("Error") && text.includes("report.html"))"""
        with self.driver.using_context("chrome"):
            return self.execute_script(script)
