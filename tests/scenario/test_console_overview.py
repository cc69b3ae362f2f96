"""The console's overview: row order, layout, and recovery from a network outage."""

from support import make_subscriber
from support.browser import provide_browser, start_chromium  # noqa: F401
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher

EVENT = "Build.Finished"
GET_CENTER = """arguments[0].scrollIntoView({block: "center"});
const {x, y, width, height} = arguments[0].getBoundingClientRect();
return [x + width / 2, y + height / 2];"""


def test_a_double_click_pauses_one_subscriber_and_rows_stay_under_the_pointer(suite, browser, endpoint):
    api = Api(suite.start(*(make_subscriber(name, url=endpoint.url) for name in "abc")))
    browser.log_in(suite)
    browser.wait_until(lambda: browser.text.count("Flowing") == 3, "three flowing subscribers")
    x, y = browser.run_script(GET_CENTER, browser.find_in_row("c", "Pause"))
    browser.move_pointer(x, y)
    browser.click_at(x, y, 1)
    browser.find_in_row("c", "Resume")
    browser.wait_until(lambda: not browser.run_script("return document.querySelector('[aria-busy]')"),
                       "the end of the action")
    assert browser.get_row_keys("[data-key=Subscribers]") == ["a", "b", "c"]
    browser.click_at(x, y, 2)

    browser.move_pointer(0, 0)
    browser.wait_until(lambda: browser.get_row_keys("[data-key=Subscribers]") == ["c", "a", "b"],
                       "the worst state to come first")
    assert [item["name"] for item in api.get(f"{REGISTRATIONS_PATH}/subscribers") if item["paused"]] == ["c"]


def test_a_stuck_subscribers_row_fits_at_every_width(suite, browser, endpoint):
    endpoint.set_default_response(503)
    suite.start(make_subscriber("continuous-integration-europe", url=endpoint.url, retry={"delays": "1h"}))
    suite.publish_events(EVENT, {})
    browser.log_in(suite)
    browser.wait_for_text("Retry now")
    for width in 400, 801, 900, 1001, 1101, 1280, 1401:
        browser.resize(width)
        assert browser.run_script("return [document.documentElement, ...document.querySelectorAll('.card')]"
                                  ".every(element => element.scrollWidth <= element.clientWidth)"), width


def test_pages_opened_during_a_network_outage_load_when_it_ends(suite, browser):
    start_dispatcher(suite)
    browser.log_in(suite)
    for page, text in {"events": "No events yet", "scripts": "No scripts yet"}.items():
        browser.block_requests("*/api/v1/*")
        browser.open_page(page)
        browser.wait_for_text("does not answer")
        browser.block_requests()
        browser.wait_until(lambda: text in browser.text and "does not answer" not in browser.text, text)
