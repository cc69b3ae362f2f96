"""Headless Chromium on the console, driven by what a user sees: labels, and the text of links and buttons."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from .settings import PASSWORD
from .waiting import wait_until

CHROMIUM_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
                  "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
                  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
COUNT_INJECTED_ELEMENTS = "return document.querySelectorAll('main :is(img, b)').length"
PAGE_CHANGE_ERRORS = (exceptions.StaleElementReferenceException, exceptions.ElementClickInterceptedException,
                      exceptions.JavascriptException)

FIND_ELEMENT = """
const [selector, text] = arguments, scope = document.querySelector("dialog[open]") || document;
const found = [...scope.querySelectorAll(selector)].find(element => element.checkVisibility() && !element.ariaBusy &&
    (element.ariaLabel || element.textContent).replace(/ required$/, "") === text);
found?.scrollIntoView({block: "center"});
return found;
"""


class Browser:
    def __init__(self, directory):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*CHROMIUM_FLAGS, f"--user-data-dir={directory}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)

    def resize(self, width, height=900):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def log_in(self, suite, user="admin", password=PASSWORD):
        self.driver.get(suite.get_url("admin", "/"))
        self.fill_fields({"User": user, "Password": password})
        self.click("Log in")
        self.wait_for_text("Overview")

    def run_script(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def wait_until(self, condition, description):
        def check_condition():
            try:
                return condition()
            except PAGE_CHANGE_ERRORS:
                return False
        try:
            return wait_until(check_condition, description)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; page text:\n{self.text}") from None

    @property
    def text(self):
        return self.run_script("return document.body.innerText")

    def wait_for_text(self, *texts):
        self.wait_until(lambda: all(map(self.text.__contains__, texts)), texts)

    def _find_element(self, selector, text):
        return self.run_script(FIND_ELEMENT, selector, text)

    def click(self, text):
        self.wait_until(lambda: (element := self._find_element("a, button, summary, input", text))
                        and not element.click(), text)

    def find_control(self, label):
        element = self.wait_until(lambda: self._find_element("label, select", label), f"the field {label}")
        return self.run_script("return arguments[0].control || arguments[0]", element)

    def fill_fields(self, values):
        for label, value in values.items():
            control = self.find_control(label)
            clear_keys = [] if control.tag_name == "select" else [Keys.CONTROL, "a", Keys.NULL, Keys.DELETE]
            control.send_keys(*clear_keys, value)

    def get_field_error(self, label):
        """Returns the error text that aria-describedby links to the field with `label`."""
        error = self.find_control(label).get_attribute("aria-describedby").split()[0]
        return self.wait_until(lambda: self.driver.find_element(By.ID, error).text, f"an error at {label}")

    def get_value(self, label):
        return self.find_control(label).get_attribute("value")

    def open_page(self, page):
        self.run_script("location.hash = arguments[0]", f"#/{page}")

    def get_snippets(self):
        return self.run_script(
            "return [...document.querySelectorAll('.snippet pre')].map(element => element.textContent)")

    def get_row_keys(self, scope="body"):
        return self.run_script(
            "return [...document.querySelectorAll(arguments[0])].map(element => element.dataset.key)",
            f"{scope} tbody tr")

    def find_in_row(self, row_key, text):
        script = """return [...document.querySelectorAll('tbody tr')].filter(row => row.dataset.key === arguments[0])
            .flatMap(row => [...row.querySelectorAll('button')]).find(button => button.textContent === arguments[1])"""
        return self.wait_until(lambda: self.run_script(script, row_key, text), f"{text} in the row {row_key}")

    def move_pointer(self, x, y):
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": x, "y": y})

    def click_at(self, x, y, click_count):
        """`click_count` is 2 for the second click of a double click."""
        for event_type in "mousePressed", "mouseReleased":
            self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
                "type": event_type, "x": x, "y": y, "button": "left", "clickCount": click_count})

    def block_requests(self, *url_patterns):
        """Matching requests fail as in a network outage. With no pattern, none does."""
        self.driver.execute_cdp_cmd("Network.enable", {})
        self.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": url_patterns})

    def get_button_labels(self):
        return set(self.run_script("return [...document.querySelectorAll('main :is(button, .button)')]"
                                   ".filter(element => element.checkVisibility()).map(element => element.textContent)"))

    def press_keys(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def tab_to(self, text):
        """Presses Tab until the element with `text` has the focus, and asserts that it has a focus outline."""
        for _ in range(60):
            name, outline = self.run_script("const node = document.activeElement, label = node.labels?.[0];"
                                            "return [(label || node).textContent, getComputedStyle(node).outlineStyle]")
            if name.removesuffix(" required") == text:
                assert outline == "solid", text
                return
            self.press_keys(Keys.TAB)
        raise AssertionError(f"Tab never reaches {text}")

    def get_console_errors(self):
        """Returns the warnings and errors logged since the last call, except for 4xx responses."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("WARNING", "SEVERE")
                and not (entry["source"] == "network" and "status of 4" in entry["message"])]


@pytest.fixture(scope="module", name="chromium")
def start_chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.driver.quit()


@pytest.fixture(name="browser")
def provide_browser(chromium, suite):
    """Fails the test if the page logs an error, breaks its security policy, or lets markup become an element."""
    chromium.resize(1280)
    chromium.move_pointer(0, 0)
    yield chromium
    injected_count = chromium.run_script(f"localStorage.clear(); {COUNT_INJECTED_ELEMENTS}")
    chromium.driver.get("about:blank")
    chromium.block_requests()
    assert (chromium.get_console_errors(), injected_count) == ([], 0)
