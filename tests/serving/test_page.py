"""The patient's page, in a real Chromium."""

import re
from contextlib import ExitStack
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from ppcf_fed.provider import Provider
from ppcf_fed.serving.app import create_app
from ppcf_fed.serving.hosting import served
from ppcf_fed.serving.keys import Keys
from tests.browser import IN_CHROMIUM
from tests.browser import browser as browser
from tests.explain.handmade import COLUMNS, PATIENT, doubting, provider

CURVES = {"bmi": lambda bmi: (bmi - 33) / 4, "hdl": lambda hdl: (40 - hdl) / 12}
pytestmark = IN_CHROMIUM


@pytest.fixture
def page(browser):
    """A phone."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}, has_touch=True), []
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or faults.append(request))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def visit(page):
    """Opens a provider's page."""
    with ExitStack() as servers:
        yield lambda model, keys=None: page.goto(servers.enter_context(served(model, keys)))


def submit(page):
    page.get_by_role("button", name="Show the decision").press("Enter")


def fill(page, patient):
    for control, value in zip(page.locator(".value").all(), patient.values(), strict=True):
        is_list = control.evaluate("control => control.matches('select')")
        control.select_option(str(value)) if is_list else control.fill(str(value))
    submit(page)


def first_changes(page, kind="done"):
    return page.locator("#options li").first.locator(f".{kind} td")


def ticked(page):
    return page.eval_on_selector_all(".field:has(:checked.fixed)", "all => all.map(f => f.dataset.column)")


def sheets(page, paper):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format=paper)))


def restart(page, model):
    """From now on, another provider answers at the page's address."""
    other = TestClient(create_app(model), "http://localhost")

    def forward(route):
        sent, path = route.request, route.request.url.split("/", 3)[3]
        reply = other.request(sent.method, f"/{path}", content=sent.post_data, headers=sent.headers)
        route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

    page.route("**/*", forward)


def test_by_keyboard_from_the_form_to_the_record(page, visit):
    visit(provider(CURVES))
    page.keyboard.press("Tab")
    for keys in ("60", "37,0", "", "40", "", "c", "", "1"):
        page.keyboard.type(keys)
        page.keyboard.press("Tab")
    submit(page)
    expect(page.get_by_role("heading", name="The decision: flagged")).to_be_focused()
    expect(page.locator("#decision")).to_be_in_viewport()
    expect(first_changes(page)).to_have_text(["bmi", "37", "32.9"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(first_changes(page)).to_have_text(["hdl", "40", "53"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.emulate_media(media="print")
    printed = page.locator("body").inner_text()
    for text in (
        "not medical advice",
        "Name",
        "flagged",
        "cannot change: bmi",
        "any one patient",
        "Release ",
    ):
        assert text in printed
    expect(page.locator("form")).to_be_hidden()

    page.emulate_media(media="screen")
    page.get_by_label("I can't change this: hdl").check()
    expect(page.locator("#reason")).to_contain_text("something that you cannot")
    page.get_by_role("button", name="Undo: bmi").click()
    expect(first_changes(page)).to_have_text(["bmi", "37", "32.9"])


def test_risks_are_drawn_against_the_threshold_unless_they_are_hidden(page, visit):
    visit(doubting(provider(CURVES), lambda _: 0.3))
    fill(page, PATIENT)
    expect(page.locator("#options li").first).to_contain_text(re.compile(r"risk then: .*%Confidence: 9\d%"))
    expect(page.locator("#factors")).to_contain_text("hdl 40")
    own, *options = page.eval_on_selector_all(
        ".track:has(.mark)",
        "all => all.map(({style}) => parseFloat(style.getPropertyValue('--share')) "
        "/ parseFloat(style.getPropertyValue('--mark')))",
    )
    assert own == pytest.approx(0.731 / 0.5, abs=0.01)
    assert 0.5 < min(options) <= max(options) < 1

    visit(doubting(provider(CURVES, policy={"hide_risk": True}), lambda _: 0.3))
    fill(page, PATIENT)
    expect(first_changes(page)).to_have_count(3)
    assert not re.search("%|points", page.locator("#result").inner_text())
    assert page.locator(".track").count() == 0


def test_each_fault_stands_at_its_field_and_the_first_is_on_the_screen(page, visit):
    visit(provider(CURVES))
    fill(page, PATIENT | {"age": 590, "bmi": "", "hdl": "low"})
    expect(page.get_by_role("alert")).to_have_text(
        [
            "“590” cannot be used. Give a number from 18 to 95.",
            "This is needed. Give a number from 10 to 60.",
            "“low” cannot be used. Give a number from 5 to 120, or leave it empty.",
        ]
    )
    expect(page.get_by_role("alert").first).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("age")).to_be_focused()


def test_a_key_may_be_pasted_with_quotes_and_is_spent_once_on_a_patient(page, visit, tmp_path):
    keys = Keys(tmp_path / "keys.db", create=True)
    key = keys.add("clinic", rate=100, budget=1)
    visit(provider(CURVES), keys)
    page.get_by_label("Access key").fill("gü€ss")
    fill(page, PATIENT)
    expect(page.get_by_role("alert")).to_contain_text("not accepted. Check that you copied all of it")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.get_by_label("Access key").fill(f" “{key}”.")
    submit(page)
    page.get_by_role("button", name="I can't change bmi").first.click()
    expect(first_changes(page)).to_have_text(["hdl", "40", "53"])
    page.get_by_role("button", name="Start a new patient").last.click()
    assert (ticked(page), page.get_by_label("age").input_value()) == ([], "")
    fill(page, PATIENT)
    expect(page.get_by_role("alert")).to_contain_text("used up. Ask whoever gave it to you for a new one")


def test_a_double_tap_counts_once_and_no_tick_passes_to_the_next_patient(page, visit):
    page.clock.install()
    visit(provider(CURVES))
    fill(page, PATIENT)
    button = page.get_by_role("button", name="I can't change bmi").first
    button.scroll_into_view_if_needed()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
    button.tap()
    box = page.get_by_role("button", name="I can't change hdl").first
    expect(first_changes(page)).to_have_text(["hdl", "40", "53"])
    box.tap(force=True)  # wherever the new answer has put it
    assert ticked(page) == ["bmi"]
    page.clock.resume()
    page.get_by_label("I can't change this: flag").dblclick()
    assert ticked(page) == ["bmi", "flag"]

    page.get_by_label("age").press_sequentially("61")
    expect(page.locator("#result")).to_be_hidden()
    expect(page.get_by_role("status")).to_contain_text("were cleared")
    assert ticked(page) == []


def test_what_would_lose_the_decision_is_a_warning(page, visit):
    visit(doubting(provider(CURVES, policy={"both_outcomes": True}), lambda _: 0.3))
    fill(page, PATIENT | {"bmi": 25})
    expect(page.locator("#options-heading")).to_contain_text("This is not advice")
    expect(page.locator("#options th").first).to_have_text("If this changed")
    expect(page.locator("#result")).not_to_contain_text(re.compile("can't change|Confidence|enough"))


def test_a_record_is_of_the_release_that_answered(page, visit):
    visit(first := provider(CURVES))
    manifest = first.manifest.model_copy(update={"epsilon": 3, "unit": "row"})
    restart(page, second := Provider(replace(first.release, manifest=manifest)))
    fill(page, PATIENT)
    expect(page.locator("#source")).to_contain_text(re.compile(f"ε = 3, .* any one row .* {second.id}"))

    restart(page, provider(CURVES, hdl={"unit": "mmol/L"}))
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("its form has changed")
    expect(page.locator("#result")).to_be_hidden()
    page.get_by_role("button", name="Load the new form").click()
    expect(page.get_by_label("hdl (mmol/L)")).to_be_visible()


def test_while_a_server_hangs_no_old_option_shows_and_at_last_the_page_gives_up(page, visit):
    page.clock.install()
    visit(provider(CURVES))
    fill(page, PATIENT)
    expect(page.locator("#options")).to_be_visible()
    page.evaluate("() => { window.working = fetch }")
    page.evaluate("() => { fetch = (_, {signal}) => new Promise((_, fail) => signal.onabort = fail) }")
    page.get_by_label("I can't change this: bmi").check()
    expect(page.locator("#options")).to_be_hidden()
    expect(page.get_by_text("Waiting for the answer")).to_be_in_viewport()
    page.clock.fast_forward(61_000)
    expect(page.get_by_role("alert")).to_contain_text("No answer came in time")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.evaluate("() => { fetch = working }")
    page.get_by_role("button", name="Try again").click()
    expect(first_changes(page)).to_have_text(["hdl", "40", "53"])


def test_a_long_record_fits_one_sheet(page, visit):
    columns = {f"measure {n}": COLUMNS["bmi"] | {"max_change": 3} for n in range(40)}
    curves = dict.fromkeys(columns, lambda value: (value - 39.6) / 10)
    visit(provider(curves, columns=columns | {"ill": COLUMNS["ill"]}))
    page.eval_on_selector_all(".value", "all => all.forEach(control => control.value = 40)")
    submit(page)
    expect(page.locator("#options li")).to_have_count(4)
    assert [sheets(page, paper) for paper in ("A4", "Letter")] == [1, 1]


def test_names_that_look_like_html_stay_text(page, visit):
    name, category = '"><img src=x onerror=alert(1)>', "</option></select><script>alert(1)</script>"
    columns = {
        name: {"categories": [category, "<b>"]},
        "__proto__": COLUMNS["age"],
        "ill": COLUMNS["ill"] | {"label": "<i>"},
    }
    visit(provider({name: lambda code: code - 0.5}, columns=columns))
    fill(page, {name: "<b>", "__proto__": "<i>"})
    expect(page.get_by_role("alert")).to_contain_text("“<i>” cannot be used")
    fill(page, {name: "<b>", "__proto__": 60})
    expect(first_changes(page)).to_have_text([name, "<b>", category])
    assert page.locator("body :is(img, script, b, i)").count() == 0


def test_each_kind_of_column_is_asked_for_in_a_patients_terms(page, visit):
    columns = {
        "born": {"range": [18, 95], "date": "age", "as_of": "2024-12-31"},
        "weight": {
            "range": [40, 150],
            "decimals": 0,
            "unit": "kg",
            "outside": "clip",
            "plausible": [30, 300],
        },
        "bmi": {"range": [10, 60], "decimals": 1, "formula": "weight / 3"},
        "dose": {"range": [5, 80], "values": [5, 20, 80], "mutable": False},
        "code": {"categories": ["heart", "rest"], "prefixes": {"I2": "heart"}, "other": "rest"},
        "ward": {
            "categories": ["A", "B"],
            "lookup": {"column": "code", "values": {"heart": "A", "rest": "B"}},
        },
        "ill": COLUMNS["ill"],
    }
    visit(provider({"bmi": lambda bmi: (bmi - 40.1) / 5}, columns=columns))
    expect(page.locator("select option")).to_have_text(["Choose", "5", "20", "80"])
    patient = {"born": "1960-05-04", "weight": "160 kg", "dose": 20, "code": "I21.9"}
    fill(page, patient | {"born": "long ago", "weight": 1600})
    expect(page.get_by_role("alert")).to_contain_text(["like 1980-12-31", "usually from 40 to 150 kg"])
    fill(page, patient)
    expect(page.locator("#notices")).to_contain_text("you gave “160 kg”, which counts as 150 kg")
    expect(page.locator("#inputs dd")).to_have_text(
        ["age 64 on 2024-12-31", "160 kg (counted as 150 kg)", "50", "20", "heart", "A"]
    )
    expect(first_changes(page)).to_have_text(["weight", "160 kg (counted as 150 kg)", "120 kg"])
    expect(first_changes(page, "follows")).to_have_text(["bmi", "50", "40"])
