"""The pages in a real browser, against the running system."""

import csv
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from retainer.dashboard.wording import link
from tests.dashboard.site import ODD_IDS, ODD_PLAN, Site, add_watched

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect
expect.set_options(timeout=60_000)


def aside(function, *arguments):
    """Playwright's event loop holds this thread, and the harness needs one of its own."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *arguments).result()


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (path := next(found, None)) is None:
        pytest.skip("No chromium or google-chrome is on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(running, browser):
    """Fails the test if a script breaks, a policy is violated, or anything is asked elsewhere."""
    faults = []
    with browser.new_context(base_url=running.url) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        yield page
    assert faults == []


def test_the_overview_shows_the_running_system(page, running):
    page.goto("/")
    expect(page.locator("#marks")).to_contain_text("Simulated")
    expect(page.locator("#subscribers")).to_have_text(f"{running.api('overview')['subscribers']:,}")
    expect(page.locator(".tally", has_text="Calls")).to_contain_text("Healthy")
    expect(page.locator(".tally", has_text="retention")).to_contain_text("Holdout")
    page.locator(".churn .chart svg").hover()
    expect(page.locator("#tip")).to_contain_text(re.compile(r"High: \d+"))


def test_an_alert_appears_by_itself_and_goes_when_its_subscriber_is_erased(page, running):
    page.goto("/alerts?status=any")
    page.get_by_label("Subscriber id").fill("half typed")
    aside(add_watched, running.deployment, ["newcomer"])
    expect(page.locator("tr", has_text="newcomer").first).to_be_visible()
    theirs = page.context.new_page()
    theirs.goto(link("newcomer"))
    expect(theirs.locator("h1")).to_have_text("newcomer")

    running.deployment.run("erase", "newcomer")
    expect(page.locator("main")).not_to_contain_text("newcomer")
    expect(theirs.locator("main")).to_contain_text("No subscriber has the id")
    expect(page.get_by_label("Subscriber id")).to_have_value("half typed")
    assert "newcomer" not in running.riskiest_ids()


def test_odd_ids_and_attributes_stay_text_from_the_feed_to_the_subscriber(page):
    for name in ODD_IDS:
        page.goto("/alerts?status=any&rule=watch")
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator(".pairs")).to_contain_text(ODD_PLAN)
        expect(page.locator(".tally")).to_contain_text(f"{ODD_PLAN} <b>")
        assert page.locator("main img, main script").count() == 0
        assert page.title() == "Subscriber · Retainer"


def test_a_subscriber_is_found_and_shown_with_charts_and_imputed_values(page):
    page.goto("/")
    page.get_by_label("Subscriber id").fill(ODD_IDS[2])
    page.keyboard.press("Enter")
    expect(page.locator(".verdict .big")).to_have_count(2)
    expect(page.locator(".chart")).to_have_count(10)
    expect(page.locator(".imputed", has_text="Age").first).to_contain_text("imputed")
    expect(page.locator(".feed")).to_contain_text("watch")
    chart = page.get_by_role("img", name="Outgoing calls by day")
    chart.hover(position={"x": chart.bounding_box()["width"] - 1, "y": 20})
    expect(page.locator("#tip")).to_have_text(re.compile(r"\d{4}\s7$"))


def test_text_in_a_tooltip_stays_text(page):
    page.goto("/models")
    page.locator(".bins").first.wait_for()
    page.route("**/models", lambda route: route.abort())  # so that the tip below is not replaced
    chart = page.locator(".bins").first
    chart.evaluate("(svg, text) => svg.dataset.tips = JSON.stringify([[0, text]])", ODD_IDS[0])
    chart.hover()
    expect(page.locator("#tip")).to_have_text(ODD_IDS[0])
    expect(page.locator("#offline")).to_contain_text("not answering")
    expect(page.locator("#offline")).to_be_visible()


def test_the_export_holds_what_the_filters_show(page, running):
    page.goto("/alerts")
    page.get_by_label("Status").select_option("holdout")
    page.get_by_label("Rule").select_option("retention")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url(re.compile("status=holdout"))
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["subscriber_id"] for row in rows] == page.locator("td.who").all_inner_texts()
    assert {(row["rule"], row["withheld"]) for row in rows} == {("retention", "holdout")}


def test_the_api_page_runs_its_calls(page):
    page.goto("/docs")
    call = page.locator("form", has_text="/api/subscriber")
    call.locator("input").fill(ODD_IDS[0])
    call.get_by_role("button").click()
    expect(call.locator("pre")).to_contain_text('"explanations"')
    assert page.locator("main img").count() == 0


def test_no_page_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", "/alerts?status=any", "/subscribers", link(ODD_IDS[0]), "/models", "/docs"):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_signing_in_and_the_empty_pages(page, deployment):
    site = Site(deployment, token="correct-horse+battery&staple").start()
    page.goto(f"{site.url}/alerts")
    for offered in ("wrong", "correct-horse+battery&staple"):
        page.get_by_label("Token").fill(offered)
        page.get_by_role("button", name="Sign in").click()
        expected = "That is not the token" if offered == "wrong" else "Nobody is scored yet"
        expect(page.locator("body")).to_contain_text(expected)
    assert page.evaluate("document.cookie") == ""
    for path, words in {"alerts": "No alerts yet", "models": "Nothing to judge yet"}.items():
        page.goto(f"{site.url}/{path}")
        expect(page.locator("main")).to_contain_text(words)
