"""Scenarios and schemas as people type them."""

import pytest

from ppcf_fed.errors import InputError
from ppcf_fed.simulation.scenario import load_scenario

DATA = "data:\n  train: patients.csv\n  schema: columns.yaml\n"
SCHEMA = """\
target: sick
positive: yes
columns:
  age: {range: [20, 80], mutable: no}
  ward: {categories: [01, 1.0, None, NA, off]}
  sick: {categories: [no, yes]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text="", settings=(), schema=SCHEMA, data=DATA):
        (tmp_path / "columns.yaml").write_text(schema)
        (tmp_path / "study.yaml").write_text(data + text)
        return load_scenario(tmp_path / "study.yaml", settings)

    return load


def refusal(function, *arguments, **options):
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def test_a_scalar_takes_the_type_of_its_place(load):
    scenario = load("privacy: {epsilon: 2.000, delta: 1e-5}\nseed: 010\n")
    assert (scenario.privacy.epsilon, scenario.privacy.delta, scenario.seed) == (2, 1e-5, 10)
    schema = scenario.data.table_schema
    assert (schema.positive, schema.outcomes) == ("yes", ("no", "yes"))
    assert schema.columns["ward"].categories == ("01", "1.0", "None", "NA", "off")
    assert schema.columns["age"].mutable is False


def test_paths_start_at_the_scenario_but_settings_at_the_working_folder(load, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    data = load(settings=[("data.test", "holdout.csv")]).data
    assert (data.train, data.test) == (tmp_path / "patients.csv", elsewhere / "holdout.csv")


def test_settings_replace_one_key_each(load):
    scenario = load(
        "privacy: {epsilon: 2, delta: 1e-5}\n", [("privacy.epsilon", "4"), ("hospitals.count", 3)]
    )
    assert (scenario.privacy.epsilon, scenario.privacy.delta, scenario.hospitals.count) == (4, 1e-5, 3)


@pytest.mark.parametrize(
    ("key", "cause"), [("privacy.epsilon", "greater than 0"), ("privacy.epsilom", "'epsilon'?")]
)
def test_a_bad_setting_is_not_blamed_on_the_file(load, key, cause):
    message = refusal(load, "privacy: {epsilon: 2}\n", [(key, "-1")])
    assert message.startswith(f"--set {key}: ")
    assert cause in message


def test_missing_files(load, tmp_path):
    assert "absent.yaml: no such scenario" in refusal(load_scenario, tmp_path / "absent.yaml")
    assert "Did you mean 'quickstart'?" in refusal(load_scenario, "quikstart")
    assert "absent.yaml: No such file" in refusal(load, data=DATA.replace("columns", "absent"))


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "age,sick\n55,no\n", "- data\n"])
def test_what_is_not_a_scenario(load, text):
    assert "study.yaml: not a scenario" in refusal(load, data=text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("privcy:\n  epsilon: 1\n", "4: privcy: unknown key. Did you mean 'privacy'?"),
        ("privacy:\n  Epsilon: 1\n", "5: privacy.Epsilon: unknown key. Did you mean 'epsilon'?"),
        (
            "hospitals:\n  split:\n    colum: site\n",
            "6: hospitals.split.colum: unknown key. Did you mean 'column'?",
        ),
        ("privacy:\n  epsilon: 0\n", "5: privacy.epsilon: '0' should be greater than 0"),
        ("privacy:\n  epsilon: -1\n", "5: privacy.epsilon: '-1' should be greater than 0"),
        ("privacy:\n  epsilon: nan\n", "5: privacy.epsilon: 'nan' should be"),
        ("privacy:\n  epsilon: 0,5\n", "5: privacy.epsilon: '0,5' is not a number. Write it like 0.5"),
        ("privacy: {epsilon: 1,5}\n", "4: '5' has no value"),
        ("privacy: {epsilon:0.5}\n", "4: 'epsilon:0.5' has no value"),
        ("privacy:\n  epsilon:0.5\n", "4: privacy: expected keys with values"),
        ("privacy:\n  epsilon: 1\n  epsilon: 8\n", "6: 'epsilon' is given twice"),
        ("privacy:\n  trust: secur\n", "5: privacy.trust: 'secur' should be 'secure'"),
        ("synthesizer:\n  rows: 20,000\n", "5: synthesizer.rows: '20,000' is not a whole number"),
        ("synthesizer:\n  rows: 20.000\n", "5: synthesizer.rows: '20.000' could mean 20 or 20000"),
    ],
)
def test_a_fault_in_the_scenario(load, text, message):
    assert f"study.yaml, line {message}" in refusal(load, text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mutable", "mutible", "4: data.schema.columns.age.mutible: unknown key. Did you mean 'mutable'?"),
        ("[20, 80]", "20-80", "4: data.schema.columns.age.range: expected a list"),
        ("[20, 80]", "[80, 20]", "4: data.schema.columns.age: a range runs backwards"),
        ("None", "null", "5: data.schema.columns.ward.categories.2: this is empty"),
    ],
)
def test_a_fault_in_the_schema_is_placed_in_its_own_file(load, old, new, message):
    assert f"columns.yaml, line {message}" in refusal(load, schema=SCHEMA.replace(old, new))


def test_all_faults_come_at_once(load):
    assert len(refusal(load, "seed: x\nprivacy: {epsilon: 0, delta: 2}\n").splitlines()) == 3


def test_setting_one_attack_keeps_the_others():
    settings = [("attacks", ["membership", "linkage"]), ("attacks.membership.shadows", 8)]
    attacks = load_scenario("quickstart", settings).attacks
    assert attacks.linkage is not None
    assert attacks.membership.shadows == 8
