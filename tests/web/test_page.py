"""The patient's page, in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ppcf_fed.serving.hosting import served
from ppcf_fed.serving.keys import Keys
from tests.explain.handmade import COLUMNS, PATIENT, provider

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CURVES = {"bmi": lambda bmi: (bmi - 33) / 4, "hdl": lambda hdl: (40 - hdl) / 12}
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="needs Chromium"), pytest.mark.xdist_group("browser")]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or faults.append(request))
    yield page
    page.close()
    assert not faults


def fill(page, patient):
    for control, value in zip(page.locator(".value").all(), patient.values(), strict=True):
        control.select_option(value) if isinstance(value, str) else control.fill(str(value))
    page.get_by_role("button", name="Show the decision").click()


def test_by_keyboard_on_a_phone_from_the_form_to_the_record(page):
    with served(provider(CURVES)) as url:
        page.goto(url)
        page.keyboard.press("Tab")
        for keys in ("60", "37,0", "", "40", "", "c", "", "1", ""):
            page.keyboard.type(keys)
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="The decision: flagged")).to_be_focused()
        first = page.locator("#options li").first
        expect(first).to_contain_text("If bmi were 32.9 instead of 37.Risk: 73.1% now; with this, 49.4%.")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(first).to_contain_text("If hdl were 53 instead of 40.")
        expect(page.locator("#options")).not_to_contain_text("bmi")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.emulate_media(media="print")
        printed = page.locator("body").inner_text()
        for text in (
            "not medical advice",
            "flagged",
            "hdl were 53",
            "cannot change: bmi",
            "Age\t60",
            "Release ",
        ):
            assert text in printed
        expect(page.locator("form")).to_be_hidden()

        page.emulate_media(media="screen")
        page.get_by_label("I can't change this: hdl").check()
        expect(page.locator("#reason")).to_contain_text("something that you cannot")
        page.get_by_label("age").fill("61")
        expect(page.locator("#result")).to_be_hidden()


def test_a_wrong_key_and_a_wrong_value_are_explained(page, tmp_path):
    keys = Keys(tmp_path / "keys.db", create=True)
    key = keys.add("clinic", 100, 100)
    with served(provider(CURVES), keys) as url:
        page.goto(url)
        page.get_by_label("Access key").fill("guess")
        fill(page, PATIENT)
        expect(page.get_by_role("alert")).to_contain_text("valid API key")
        page.get_by_label("Access key").fill(key)
        fill(page, PATIENT | {"bmi": 370})
        expect(page.get_by_role("alert")).to_contain_text("bmi: '370' is outside the range, 10 to 60.")
        expect(page.get_by_label("bmi", exact=True)).to_be_focused()


def test_names_that_look_like_html_stay_text(page):
    name, category = '"><img src=x onerror=alert(1)>', "</option></select><script>alert(1)</script>"
    columns = {
        name: {"categories": [category, "<b>"]},
        "__proto__": COLUMNS["age"],
        "ill": COLUMNS["ill"] | {"label": "<i>"},
    }
    with served(provider({name: lambda code: code - 0.5}, columns=columns)) as url:
        page.goto(url)
        fill(page, {name: "<b>", "__proto__": 60})
        expect(page.locator("#options")).to_contain_text(f'If {name} were "{category}" instead of "<b>".')
        assert page.locator("body :is(img, script, b, i)").count() == 0


def test_a_drafted_schemas_dates_and_faults_are_put_in_a_patients_terms(page):
    columns = {
        "born": {"range": [18, 95], "date": "age", "as_of": "2024-12-31"},
        "mother's age": {"range": [15, 50], "decimals": 0, "outside": "clip"},
        "ill": COLUMNS["ill"],
    }
    model = provider({"mother's age": lambda age: age - 30}, columns=columns, policy={"hide_risk": True})
    with served(model) as url:
        page.goto(url)
        born, age = page.locator(".value").all()
        expect(born).to_have_attribute("placeholder", "YYYY-MM-DD")
        born.fill("1960-05-04")
        age.fill("old")
        age.press("Enter")
        expect(page.get_by_role("alert")).to_have_text(
            "mother's age: 'old' is not a number. Write digits with no unit."
        )
        expect(age).to_be_focused()
        age.fill("55")
        age.press("Enter")
        expect(page.locator("#inputs td")).to_have_text(["age 64 on 2024-12-31", "55 (counted as 50)"])
        expect(page.locator("#result")).not_to_contain_text("%")
