"""An unedited draft advises only what is known to be healthy."""

import numpy as np
import pytest
import yaml

from ppcf_fed.data.drafting import clinical, facts
from ppcf_fed.data.drafting.draft import init
from tests.support import patients

DIABETES = clinical.outcome("Diabetes_binary", ["0", "1"], "1", None)


def for_number(heading, median, target=DIABETES):
    return clinical.advice(heading, {"range": [0, 500], "decimals": 1}, median, target, {})


def for_categories(heading, *names):
    return clinical.advice(heading, facts.categories(list(names)), None, DIABETES, {})


@pytest.mark.parametrize(
    ("heading", "median", "direction", "advisable"),
    [
        ("BMI (kg/m²)", 28, "down", [22, 500]),
        ("avg_glucose_level", 100, "down", [85, 500]),
        ("Fasting glucose, mmol/L", 5.6, "down", [4.7, 500]),
        ("HDL-C", 50, "up", [0, 60]),
        ("sysBP", 130, "down", [115, 500]),
        ("weight_lbs", 170, "down", [155, 500]),
        ("cigsPerDay", 0, "down", [0, 500]),
    ],
)
def test_a_known_measure_opens_one_way_and_only_as_far_as_is_healthy(heading, median, direction, advisable):
    keys = for_number(heading, median)
    assert (keys["direction"], keys["advisable"]) == (direction, advisable)


@pytest.mark.parametrize(
    "heading", ["birth weight", "number_inpatient", "mother's bmi", "bmi at 20", "weight loss", "pulse", "x"]
)
def test_any_other_number_stays_closed(heading):
    assert for_number(heading, 30) == for_number(heading, 80) == {"mutable": False}


def test_a_measure_in_no_known_unit_stays_closed():
    assert for_number("cholesterol", 1.2) == for_number("weight", 3.4) == {"mutable": False}


@pytest.mark.parametrize(
    ("heading", "names", "moves"),
    [
        (
            "smoking_status",
            ["smokes", "formerly smoked", "never smoked", "Unknown"],
            {"smokes": ["formerly smoked"]},
        ),
        ("currentSmoker", ["0", "1"], {"1": ["0"]}),
        ("smoking", ["never", "current"], None),
        ("smoking", ["0", "1", "2"], None),
        ("smoking history", ["yes", "no"], None),
        ("ever smoked", ["yes", "no"], None),
        ("stroke", ["yes", "no"], None),
        ("PhysActivity", ["0", "1"], {"0": ["1"]}),
        ("alcohol", ["none", "moderate", "heavy"], {"moderate": ["none"], "heavy": ["none", "moderate"]}),
    ],
)
def test_a_habit_only_improves_and_the_past_stays(heading, names, moves):
    keys = for_categories(heading, *names)
    assert (keys.get("transitions"), keys.get("mutable", True)) == (moves, moves is not None)


def test_the_risk_is_tied_only_where_knowledge_or_the_table_says_so():
    assert (for_number("bmi", 28)["risk"], for_number("hdl", 50)["risk"]) == ("rises", "falls")
    frame = patients(6000)[["ill", "bmi"]]
    frame["sbp"] = np.random.default_rng(0).integers(100, 170, 6000) - 20 * (frame.ill == "yes")
    columns = yaml.safe_load(init(frame, "ill"))["data"]["schema"]["columns"]
    assert (columns["bmi"]["risk"], columns["sbp"].get("risk")) == ("rises", None)


def test_of_three_classes_the_normal_one_is_wanted_from_either_side():
    glucose = np.random.default_rng(0).integers(50, 180, 3000)
    level = np.select([glucose < 80, glucose < 125], ["low", "normal"], "high")
    frame = patients(3000)[["age"]].assign(glucose=glucose, level=level)
    schema = yaml.safe_load(init(frame, "level"))["data"]["schema"]
    assert (schema["wanted"], schema["columns"]["glucose"]["advisable"]) == ("normal", [85, 125])
    assert not {"direction", "risk", "mutable"} & schema["columns"]["glucose"].keys()
    assert "wanted" not in yaml.safe_load(init(frame, "level", positive="high"))["data"]["schema"]


def test_survival_is_wanted():
    frame = patients(2000).rename(columns={"ill": "survived"})
    assert yaml.safe_load(init(frame, "survived"))["data"]["schema"]["wanted"] == "yes"
