"""Hospitals whose exports differ from the schema: mapped, or else caught and named."""

import re
from bisect import bisect_left

import numpy as np
import pandas as pd
import pytest
import yaml

import ppcf_fed
from ppcf_fed.data.readers.ids import Identity
from ppcf_fed.data.readers.mapping import Mapped
from ppcf_fed.data.readers.named import Export, NamedFrame
from ppcf_fed.data.readers.patients import read_patients
from ppcf_fed.data.schema import Schema
from ppcf_fed.errors import InputError
from tests.exports import SCHEMA, cohort, six_exports


def read(table, columns=None, schema=SCHEMA, attended=True, **options):
    table = NamedFrame(table, "south") if isinstance(table, pd.DataFrame) else table
    mapping = {name: Mapped.model_validate(entry) for name, entry in (columns or {}).items()}
    export = Export(table, mapping, attended)
    return read_patients(export, Schema.model_validate(schema), **options).codes


def refusal(*arguments, **options):
    try:
        read(*arguments, **options)
    except InputError as error:
        return str(error)
    return None


def suggested(message):
    return yaml.safe_load(message[message.rindex("  columns:") :])["columns"]


def with_column(name, **keys):
    return SCHEMA | {"columns": SCHEMA["columns"] | {name: keys}}


def test_six_unlike_exports_give_the_clean_ones_release(tmp_path):
    clean, exports = six_exports(tmp_path)
    settings = {
        "privacy.noise_seed": 3,
        "synthesizer.discriminators": "wide",
        "synthesizer.find_rules": False,
    }
    assert (
        ppcf_fed.fit(exports, SCHEMA, settings=settings).id
        == ppcf_fed.fit(clean, SCHEMA, settings=settings).id
    )


def test_a_scenario_finds_a_mapped_file_beside_it_and_names_a_wrong_key(tmp_path):
    files = [entry | {"file": entry["file"].name} for entry in six_exports(tmp_path)[1].values()]
    scenario = {"data": {"schema": SCHEMA}, "hospitals": {"files": files}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(scenario))
    assert "at 6 hospitals" in ppcf_fed.check(tmp_path / "study.yaml")
    files[0]["columns"] = {"age": {"form": "Alter"}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(scenario))
    with pytest.raises(InputError, match=r"line \d+: hospitals.files.0.columns.age.form: .* mean 'from'"):
        ppcf_fed.check(tmp_path / "study.yaml")


def test_check_names_a_hospital_whose_codes_are_swapped():
    tables = {name: cohort(300, seed) for seed, name in enumerate(["north", "south", "east", "west"])}
    scenario = {"data": {"schema": SCHEMA}, "hospitals": {"files": tables}}
    assert "in common" not in ppcf_fed.check(scenario)
    tables["east"] = tables["east"].assign(died=tables["east"].died.map({"no": "yes", "yes": "no"}))
    assert re.findall(r"(\w+)'s '(\w+)' has little", ppcf_fed.check(scenario)) == [("east", "died")]


MISCODED = {
    "sex": lambda t: t.assign(sex=t.sex.map({"M": 1, "F": 2})),
    "sex, by half": lambda t: t.assign(sex=t.sex.replace("F", "W")),
    "creatinine": lambda t: t.assign(creatinine=t.creatinine / 88.4),
    "weight": lambda t: t.assign(weight=t.weight / 0.45359237),
    "temperature": lambda t: t.assign(temperature=t.temperature * 1.8 + 32),
    "age": lambda t: t.assign(age=t.age * 12),
    "died": lambda t: t.assign(died=t.died.replace("yes", "J")),
}


@pytest.mark.parametrize("kind", MISCODED)
@pytest.mark.parametrize("tolerance", [None, 0.1, 0.499])
def test_a_miscoded_hospital_is_named_and_the_suggested_mapping_mends_it(kind, tolerance):
    table, options = cohort(900), {"tolerance": tolerance, "skip_unknown_outcomes": True}
    message = refusal(MISCODED[kind](table), **options)
    assert f"south, column {kind.partition(',')[0]!r}: looks like" in message
    assert (read(MISCODED[kind](table), suggested(message), **options) == read(table)).all()


@pytest.mark.parametrize(
    "keys",
    [{"range": [0, 1500]}, {"range": [40, 200], "outside": "clip"}, {"range": [20, 900], "outside": "blank"}],
)
@pytest.mark.parametrize("name", ["creatinine", "marker"])
def test_another_unit_is_caught_whatever_the_column_lets_pass(keys, name):
    table, schema = cohort(300), with_column(name, decimals=0, missing=True, **keys)
    assert refusal(table.assign(**{name: table.creatinine}), schema=schema) is None
    assert f"{name!r}: looks like another unit" in refusal(
        table.assign(**{name: table.creatinine / 88.4}), schema=schema
    )


def test_events_that_are_left_out_as_faults_stop_a_hospital_too():
    assert "with 'J' have none" in refusal(MISCODED["died"](cohort(900)), tolerance=0.499)


def test_a_hospital_may_lie_in_an_undeclared_country_but_not_number_the_countries():
    table, schema = cohort(900), with_column("country", categories=["UK", "IT", "CH", "other"], other="other")
    assert refusal(table.assign(country="IN"), schema=schema, tolerance=0.1) is None
    numbered = table.assign(country=np.repeat([1, 2, 3], [800, 60, 40]))
    assert "'country': looks like other codes" in refusal(numbered, schema=schema, tolerance=0.499)


def test_a_column_that_only_looks_wrong_passes_once_it_is_checked():
    heavy = cohort(300).assign(weight=lambda table: table.weight + 80)
    assert "checked: true" in refusal(heavy)
    assert refusal(heavy, {"weight": {"checked": True}}) is None


@pytest.mark.parametrize(("attended", "bound"), [(True, 1 / 40), (False, 4 / 600)])
@pytest.mark.parametrize(
    ("column", "wrong"), [("died", "J"), ("sex", "2"), ("weight", 170), ("creatinine", 1.1)]
)
def test_a_patient_with_many_visits_seldom_tips_a_check(attended, bound, column, wrong):
    """With the secret share at each end of a stretch as wide as the bound allows, the verdicts agree."""
    table = cohort(600).assign(mrn=range(600), died="no").astype(object)
    options = {"identity": Identity(patient_id="mrn"), "skip_unknown_outcomes": True, "attended": attended}

    def refused(miscoded, tolerance, visits=0):
        rows = table.assign(**{column: np.where(table.mrn < miscoded, wrong, table[column])})
        rows = pd.concat([rows, *[rows[:1].assign(mrn=999)] * visits])
        return bool(refusal(rows, tolerance=tolerance, **options))

    most = bisect_left(range(600), True, key=lambda miscoded: refused(miscoded, 0.3)) - 1
    assert 15 < most < 500
    assert not refused(most, 0.3 + 0.4 * bound, visits=40)


def test_a_table_that_would_not_start_does_not_join_either():
    table = cohort(1000).assign(died=np.repeat(["J", "no", "yes"], [600, 300, 100]))
    for attended in (False, True):
        assert "looks like" in refusal(table, attended=attended, tolerance=0.3, skip_unknown_outcomes=True)


def test_a_visit_that_does_not_fit_does_not_hide_that_a_draft_counted_its_patient_twice():
    table, schema = (
        cohort(60).assign(mrn=[0, *range(59)]),
        SCHEMA | {"draft": {"noise_multiplier": 20, "delta": 1e-8}},
    )
    for age in (50, "unreadable"):
        visits = table.assign(age=[age, *table.age[1:]])
        assert "did not join" in refusal(
            visits, schema=schema, identity=Identity(patient_id="mrn"), tolerance=0.3
        )


def test_no_one_cell_makes_a_check_or_a_suggestion_fail():
    table = cohort(60).astype(object)
    for cell in [
        "1e999",
        "-1e999",
        "٣",
        "²",
        "'",
        "{",
        "FILL IN",
        "x" * 5000,
        "1,234",
        "<",
        "5 mg",
        "\0",
        "sNaN",
    ]:
        odd = pd.DataFrame([dict.fromkeys(table, cell)])
        mapping = {"weight": {"scale": 1.0001, "values": {"0": None}}}
        assert len(read(pd.concat([table, odd]), mapping, tolerance=0.1)) >= 60


def test_headings_are_suggested_even_where_none_is_the_schemas(tmp_path):
    table = cohort(300)
    own = ["Alter", "Geschlecht", "KREA", "Gewicht", "Temp", "Raucher", "verstorben"]
    table.assign(creatinine=table.creatinine / 88.4).set_axis(own, axis=1).to_csv(
        tmp_path / "own.csv", index=False
    )
    mapping = suggested(refusal(tmp_path / "own.csv"))
    assert mapping["creatinine"] == {"from": "KREA", "scale": 88.4}
    assert (read(tmp_path / "own.csv", mapping) == read(table)).all()


def test_a_column_under_another_heading_does_not_become_blank(caplog):
    table = cohort(300).assign(creatinine=lambda table: table.creatinine / 88.4)
    assert "'KREA' may be it" in refusal(table.rename(columns={"creatinine": "KREA"}))
    assert refusal(table.rename(columns={"creatinine": "KREA"}), {"creatinine": {"recorded": False}}) is None
    assert refusal(table.rename(columns={"creatinine": "V17"})) is None
    assert suggested(caplog.text) == {"creatinine": {"from": "V17", "scale": 88.4}}


def test_the_patients_id_may_have_another_heading():
    table, first = cohort(100).assign(mrn=np.arange(100) // 2), Identity(patient_id="mrn", visits="first")
    own = table.rename(columns={"mrn": "PatNr"})
    assert len(read(own, suggested(refusal(own, identity=first)), identity=first)) == 50


def test_codes_that_only_the_hospital_knows_are_not_guessed():
    table = cohort(300).assign(died=lambda table: table.died.map({"no": 1, "yes": 2}))
    for schema in (SCHEMA, with_column("died", categories=["0", "1"]) | {"positive": "1"}):
        mapping = suggested(refusal(table, schema=schema))
        assert mapping == {"died": {"values": {"1": "FILL IN", "2": "FILL IN"}}}
    with pytest.raises(ValueError, match="replace FILL IN"):
        read(table, mapping)


def test_two_columns_may_swap_headings_and_a_statistical_file_may_be_mapped_by_its_numbers(tmp_path):
    table = cohort(100)
    swapped = table.rename(columns={"age": "weight", "weight": "age"})
    swapped.assign(sex=pd.Categorical(table.sex.map({"F": "Frau", "M": "Herr"}))).to_stata(
        tmp_path / "own.dta"
    )
    mapping = {"age": {"from": "weight"}, "weight": {"from": "age"}, "sex": {"values": {0: "F", 1: "M"}}}
    assert (read(tmp_path / "own.dta", mapping) == read(table)).all()


@pytest.mark.parametrize(
    ("mapping", "fault"),
    [
        ({"creatinin": {"scale": 2}}, "south: columns: 'creatinin' is neither .* mean 'creatinine'"),
        (
            {"age": {"from": "Agee"}},
            "south: 'Agee', from which 'age' is mapped, is not there. Did you mean 'age'",
        ),
        ({"sex": {"values": {1: "man"}}}, "columns.sex.values: 'man' is not a category"),
        ({"smoking": None}, "recorded: false"),
        ({"sex": {"scale": 2}}, "only a measurement has a `scale`"),
        ({"age": {"recorded": False}}, "columns.age: the schema allows no blank"),
        ({"age": {"scale": 12}}, r"row 0, column 'age': '\d+' is converted, and '\d+' is outside"),
        ({"sex": {"values": {"1": "F", "1.0": "M"}}}, "means both"),
    ],
)
def test_a_wrong_mapping_is_named(mapping, fault):
    with pytest.raises(ValueError, match=re.compile(fault)):
        read(cohort(30), mapping)
