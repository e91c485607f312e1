"""`ppcf check`, and the JSON Schema that checks a scenario in an editor."""

import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from ppcf_fed.data.drafting.draft import init
from ppcf_fed.release.spending import Spending
from ppcf_fed.simulation.checking import check
from ppcf_fed.simulation.scenario import BUNDLED
from ppcf_fed.simulation.scenario.completion import json_schema
from ppcf_fed.simulation.scenario.papers import PAPERS

SCENARIO = """\
data:
  train: train.csv
  test: test.csv
  schema:
    target: ill
    positive: yes
    columns:
      age: {range: [18, 95]}
      ill: {categories: [no, yes]}
privacy: {epsilom: 1}
hospitals: {count: 0}
"""


def test_every_fault_at_once(tmp_path, ppcf):
    (tmp_path / "a.yaml").write_text(SCENARIO)
    (tmp_path / "train.csv").write_text("age,ill\n200,no\n50\n50,perhaps\n")
    (tmp_path / "test.csv").write_text("age\n50\n")
    code, out, err = ppcf("check", tmp_path / "a.yaml")
    assert (code, out) == (2, "")
    assert [line.removeprefix(f"{tmp_path}/").split(":")[0] for line in err.splitlines()] == [
        "a.yaml, line 10",
        "a.yaml, line 11",
        "train.csv, line 3",
        "train.csv, line 2, column 'age'",
        "train.csv, line 4, column 'ill'",
        "test.csv, line 1",
    ]


def test_the_plan_is_what_a_run_spends(quickstart):
    planned = [line.split("%  ") for line in check("quickstart").splitlines() if "%  " in line]
    spent = Spending.of_release(quickstart.release).shares()
    for share, purpose in planned:
        words = purpose.split()
        taken = sum(part for name, part in spent.items() if name.split()[0] in words)
        assert purpose == "wide discriminators" or float(share) == pytest.approx(100 * taken, abs=1)
    assert sum(float(share) for share, _ in planned) == pytest.approx(100, abs=0.3)


def test_the_plan_warns():
    assert "NOT PRIVATE" in check("quickstart", {"privacy.trust": "none"})
    assert "WARNING" in check("quickstart", {"privacy.epsilon": 0.01})
    lumped = {"data.schema.columns.smoking": {"categories": ["never", "rest"], "other": "rest"}}
    assert "of 'smoking' is 'rest'" in check("quickstart", lumped)
    assert "reproduces a paper" in check("thesis")
    assert "The sweep has 2 runs" in check("quickstart", {"sweep.seed": [0, 1]})


def test_checking_does_not_import_torch():
    script = (
        "import sys; from ppcf_fed.simulation.checking import check; check('quickstart'); print(*sys.modules)"
    )
    assert not {"torch", "flwr"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


def test_the_json_schema_is_current():
    stored = (BUNDLED / "scenario.schema.json").read_text()
    assert stored == json_schema(), "run: ppcf json-schema > scenarios/scenario.schema.json"


def test_the_json_schema_takes_what_we_take(table):
    validator = jsonschema.Draft7Validator(json.loads(json_schema()))
    validator.check_schema(validator.schema)
    sound = SCENARIO.replace("epsilom: 1", "delta: 1e-6").replace("count: 0", "count: 2")
    sound += "attacks: [membership, linkage]\nsweep: {seed: [0, 1]}\n"
    bundled = [path.read_text() for path in BUNDLED.glob("*.yaml") if path.stem not in PAPERS]
    for text in [*bundled, init(table, "ill"), sound]:
        validator.validate(yaml.safe_load(text))
    assert len(list(validator.iter_errors(yaml.safe_load(SCENARIO)))) == 2
    assert not validator.is_valid(yaml.safe_load(sound.replace("range:", "rnage:")))
