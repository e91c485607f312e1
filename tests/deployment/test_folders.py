"""The administrators' commands and files."""

import re
import stat

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from ppcf_clients.records import HELD_OUT, load_records
from ppcf_fed.deployment import folders, hospital
from ppcf_fed.errors import InputError, TrainingError
from ppcf_fed.federation.pacing import size_class
from tests.deployment.consortia import AGREED, MARKER, ROWS, edit
from tests.support import SCHEMA, independent_epsilon, patients


def test_the_commands_set_up_a_consortium_and_no_private_key_leaves_its_folder(
    ppcf, tmp_path, table, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "columns.yaml").write_text(yaml.safe_dump(SCHEMA, sort_keys=False))
    assert (
        ppcf("coordinator", "init", "centre", "--address", "localhost:9443", "--schema", "columns.yaml")[0]
        == 0
    )
    names = {"a": "St Ælfric's: no", "b": "null"}
    for folder, name in names.items():
        assert ppcf("hospital", "init", folder, "--name", name, "--table", table, "--epsilon", 2)[0] == 0
    listed = ppcf("coordinator", "add", "centre", "a/card.yaml", "b/card.yaml", "a/card.yaml")[1]
    public = (tmp_path / "centre/consortium.yaml").read_text()
    (tmp_path / "mailed.yaml").write_text(public, encoding="utf-8-sig", newline="\r\n")
    code, joined, _ = ppcf("hospital", "join", "a", "mailed.yaml")
    assert code == 0
    assert joined.splitlines()[:4] == listed.splitlines()[:4]
    assert ", ".join(names.values()) in joined
    assert "One more run may have up to ε = 2." in ppcf("hospital", "ledger", "a")[1]
    keys = list(tmp_path.rglob("*.key"))
    assert len(keys) == 5
    for key in keys:
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert max(key.read_text().splitlines(), key=len) not in public


def test_the_ledger_adds_up_across_runs_and_says_what_fits(consortium, ppcf):
    consortium.settle(limit={"epsilon": 1.5})
    consortium.run()
    text = ppcf("hospital", "ledger", consortium.root / "north")[1]
    assert text.count("masked with east, south") == len(consortium.charges("north"))
    assert "north has spent ε = 0.999 of its lifetime 1.5" in text
    room = float(text.split("up to ε = ")[1].split(".\n")[0])
    consortium.study(privacy={"epsilon": room + 0.002})
    with pytest.raises(RuntimeError, match="lifetime limit"):
        consortium.run(out="too much")
    consortium.study(privacy={"epsilon": room})
    consortium.run(out="second")
    text = ppcf("hospital", "ledger", consortium.root / "north")[1]
    assert "ε = 1.5 of its lifetime 1.5" in text
    assert text.count("Run ") == 2


def test_the_draft_of_every_schema_that_was_pinned_stays_on_the_ledger(consortium, ppcf):
    home, offered = consortium.root / "north", consortium.centre / "consortium.yaml"

    def spent_after_joining(noise=None, **changes):
        draft = {"draft": {"noise_multiplier": noise, "delta": 5e-8}} if noise else {}
        edit(offered, schema=SCHEMA | draft | changes)
        hospital.join(home, offered)
        return float(ppcf("hospital", "ledger", home)[1].split("spent ε = ")[1].split()[0])

    first = spent_after_joining(10)
    assert first == spent_after_joining(10, wanted="no") == spent_after_joining(None) > 0
    both = [{"noise_multiplier": noise, "sample_rate": 1, "steps": 1} for noise in (10, 8)]
    assert spent_after_joining(8) == pytest.approx(independent_epsilon(both, 9e-7), rel=0.02)
    with pytest.raises(InputError, match="leaves too little"):
        spent_after_joining(5)
    edit(offered, schema=SCHEMA)
    hospital.join(home, offered)
    with pytest.raises(TrainingError, match="lifetime limit"):
        consortium.run()


def test_a_hospital_will_not_pin_a_roster_that_swapped_its_key(consortium, ppcf):
    pinned, offered = consortium.root / "north/consortium.yaml", consortium.centre / "consortium.yaml"
    before, members = pinned.read_bytes(), yaml.safe_load(offered.read_text())["hospitals"]
    edit(offered, hospitals=[members[0] | {"sum_key": "ab" * 32}, *members[1:]])
    code, _, message = ppcf("hospital", "join", consortium.root / "north", offered)
    assert (code, pinned.read_bytes()) == (2, before)
    assert "own keys" in message
    assert (
        consortium.public.fingerprint not in ppcf("hospital", "join", consortium.root / "south", offered)[1]
    )


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": "0.0.1"}, "approved 0.0.1"),
        ({"limit": {"epsilon": None}}, "limit.epsilon is empty"),
        ({"limit": {"epsilon": "1,5"}}, "not a number"),
        ({"pears": 2}, "Did you mean 'peers'"),
        ({"peers": 3}, "lists 2 other hospitals"),
        ({"table": "nowhere.csv"}, "nowhere.csv"),
        ({"table": "../bad.csv"}, MARKER),
        ({"patient_id": "age"}, "would publish"),
    ],
)
def test_a_fault_in_a_hospitals_files_stops_it_before_it_connects(consortium, ppcf, changes, words):
    patients(20).assign(smoking=MARKER).to_csv(consortium.root / "bad.csv", index=False)
    consortium.settle("north", **changes)
    code, _, message = ppcf("hospital", "start", consortium.root / "north")
    assert code == 2
    assert words in message
    assert not (consortium.root / "north/supernode.log").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("hospital init north --name n --table north.csv --epsilon 1", "already"),
        ("hospital init new --name n --table north.csv --epsilon nan", "limit.epsilon"),
        ("hospital start centre", "no hospital.yaml"),
        ("coordinator init new --address https://example.org --schema columns.yaml", "HOST:PORT"),
        ("coordinator add centre twin.yaml", "listed twice"),
        ("coordinator add centre cut.yaml", "not a whole key"),
        ("coordinator run north --out out", "no tls.key"),
        ("coordinator run centre --out out --without nroth", "Did you mean 'north'"),
        ("coordinator run centre --out north.csv", "cannot write"),
        ("coordinator run centre --out out --listen 9443", "HOST:PORT"),
    ],
)
def test_bad_input_gets_its_remedy_and_changes_nothing(consortium, ppcf, monkeypatch, command, words):
    root = consortium.root
    monkeypatch.chdir(root)
    card = (root / "north/card.yaml").read_text()
    (root / "twin.yaml").write_text(card.replace("name: north", "name: west"))
    (root / "cut.yaml").write_text(card[:-9])
    (root / "columns.yaml").write_text(yaml.safe_dump(SCHEMA))
    before = {path: path.read_bytes() for path in root.glob("*/[a-z]*")}
    code, _, message = ppcf(*command.split())
    assert code == 2
    assert words in message
    assert {path: path.read_bytes() for path in before} == before
    assert not (root / "new").exists()


def test_one_folder_serves_one_process(consortium, ppcf):
    with folders.locked(consortium.root / "north"):
        assert "another ppcf" in ppcf("hospital", "start", consortium.root / "north")[2]


@pytest.mark.parametrize("test", [None, "../north.csv"])
def test_a_patient_with_many_rows_is_one_patient_and_on_one_side(consortium, test):
    visits = pd.concat([patients(900, seed).assign(id=range(900), dose=range(900)) for seed in range(3)])
    visits.to_csv(consortium.root / "north.csv", index=False)
    consortium.settle("north", patient_id="id", test=test)
    state = hospital.open_node(consortium.root / "north").state
    each = [*load_records(state).apart(), *load_records(state, HELD_OUT).apart()]
    assert sorted(one.codes[:, 2].tolist() for one in each if len(one)) == [[n] * 3 for n in range(900)]


def test_a_repeating_id_stops_a_hospital_until_it_says_who_a_patient_is(consortium, ppcf):
    patients(600).assign(patient_id=np.arange(600) // 3).to_csv(consortium.root / "north.csv", index=False)
    join = "hospital", "join", consortium.root / "north", consortium.centre / "consortium.yaml"
    code, _, message = ppcf(*join)
    assert code == 2
    assert "patient_id: patient_id" in message
    consortium.settle("north", each_row_is_a_patient=True)
    assert ppcf(*join)[0] == 0


@pytest.mark.parametrize(("sure", "unit"), [(["north", "south"], "row"), (ROWS, "patient")])
def test_the_promise_is_for_a_patient_only_if_every_hospital_knows_who_that_is(consortium, sure, unit):
    for name in sure:
        patients(ROWS[name]).assign(id=range(ROWS[name])).to_csv(consortium.root / f"{name}.csv", index=False)
    consortium.settle(*sure, patient_id="id")
    consortium.settle(*ROWS.keys() - sure, each_row_is_a_patient=True)
    release = consortium.run()
    assert f"remove one {unit}" in (release / "ledger.json").read_text()
    assert f"removing one {unit}" in (release / "summary.txt").read_text()


@pytest.mark.parametrize(
    ("column", "cell", "lost"),
    [
        ("age", 104, 0),
        ("age", "", 1),
        ("bmi", "tall", 0),
        ("smoking", "pipe", 1),
        ("ill", "?", 1),
        ("id", "", 1),
    ],
)
def test_no_single_cell_decides_whether_a_hospital_joins(consortium, ppcf, caplog, column, cell, lost):
    table = patients(300).assign(id=range(300)).astype(object)
    table.loc[7, column] = cell
    table.to_csv(consortium.root / "north.csv", index=False)
    consortium.settle("north", patient_id="id")
    code, _, message = ppcf(
        "hospital", "join", consortium.root / "north", consortium.centre / "consortium.yaml"
    )
    assert code == 0
    assert re.search(f"{column}.*line 9|line 9.*{column}", caplog.text + message)
    state = hospital.open_node(consortium.root / "north").state
    assert len(load_records(state)) + len(load_records(state, HELD_OUT)) == 300 - lost


def test_no_size_of_table_is_known_to_tip_the_size_class():
    classes = [size_class(hospital._overstated(25_000, bytes([key]))) for key in range(100)]
    assert 20 < classes.count(2**15) < 45  # a factor under 1.31


def test_a_column_in_another_unit_stops_a_hospital_at_a_share_that_only_it_knows(consortium):
    table = patients(300)
    table.assign(age=table.age * 12).to_csv(consortium.root / "north.csv", index=False)
    with pytest.raises(InputError, match=r"'age'.*outside the range(.|\n)*300 of 300 rows do not fit"):
        hospital.open_node(consortium.root / "north")
    shares = [hospital._tolerance(bytes([key]) * 32, AGREED) for key in range(200)]
    assert hospital._tolerance(bytes(32), AGREED.model_copy(update={"wanted": "no"})) != shares[0]
    assert stats.kstest(shares, "uniform", (0.1, 0.4)).pvalue > 0.001


def test_a_miscoded_hospital_joins_once_it_is_mapped_and_then_holds_the_same_rows(consortium, ppcf):
    home, table = consortium.root / "north", patients(ROWS["north"])
    clean = hospital.open_node(home).node_config
    own = table.assign(ill=table.ill.replace("yes", "J"), age=table.age * 12).rename(columns={"age": "Alter"})
    own.to_csv(consortium.root / "north.csv", index=False)
    code, _, message = ppcf("hospital", "join", home, consortium.centre / "consortium.yaml")
    assert code == 2
    consortium.settle("north", **yaml.safe_load(message[message.index("  columns:") :]))
    assert ppcf("hospital", "join", home, consortium.centre / "consortium.yaml")[0] == 0
    assert hospital.open_node(home).node_config == clean  # which has a digest of the rows


def test_a_fifth_is_held_out(consortium):
    state = hospital.open_node(consortium.root / "north").state
    assert len(load_records(state, HELD_OUT)) == pytest.approx(ROWS["north"] / 5, rel=0.2)


def test_without_ids_a_test_file_is_refused_even_where_its_rows_could_be_twins(consortium, ppcf):
    patients(900).assign(age=50, bmi=25, dose=0).to_csv(consortium.root / "north.csv", index=False)
    consortium.settle("north", test="../north.csv")
    code, _, message = ppcf(
        "hospital", "join", consortium.root / "north", consortium.centre / "consortium.yaml"
    )
    assert code == 2
    assert "needs `patient_id`" in message


def test_the_ledger_claims_no_epsilon_after_a_seeded_run(consortium, ppcf):
    consortium.settle(rehearsal=True)
    consortium.study(privacy={"noise_seed": 4})
    consortium.run()
    assert "No ε holds" in ppcf("hospital", "ledger", consortium.root / "north")[1]
