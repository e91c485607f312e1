"""Whole runs in which a party dies, or cannot write."""

import json
import re
import struct
from itertools import count

import numpy as np
import pytest

import ppcf_clients.hospital
from ppcf_clients.records import HELD_OUT, TRAINING, load_records
from ppcf_clients.summands import summand
from ppcf_fed.errors import InputError, TrainingError
from ppcf_fed.federation.storage import StorageError
from ppcf_fed.release.writing import write_release
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.nodes import losses
from ppcf_fed.simulation.parties import federate
from ppcf_fed.simulation.rehearsal import set_up
from ppcf_fed.simulation.scenario import load_scenario
from tests.deployment.consortia import MARKER, ROWS, Consortium, Folders
from tests.support import files, independent_epsilon, patients, scenario_for


class KilledError(BaseException):
    pass


def repeatable(consortium):
    consortium.settle(rehearsal=True)
    consortium.study(privacy={"noise_seed": 4})
    return consortium


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    consortium = repeatable(Consortium(tmp_path_factory.mktemp("undisturbed")))
    return consortium, files(consortium.run())


def losing(consortium, name, from_round):
    def ask(requests, round_):
        return (
            (n, reply) for n, reply in consortium.ask(requests, round_) if n != name or round_ < from_round
        )

    return ask


def test_the_published_ledger_is_the_hospitals_own_and_an_outsider_confirms_it(undisturbed):
    consortium, release = undisturbed
    ledger = json.loads(release["ledger.json"])
    for name in ROWS:
        trained, held_out = ledger["hospitals"][name], ledger["held_out"][name]
        assert [charge.model_dump() for charge in consortium.charges(name)] == trained + held_out
        assert 0.98 < independent_epsilon(trained, 1e-6) <= 1
        assert 0.8 < independent_epsilon(held_out, 1e-6) <= 1


def test_the_server_receives_no_marker_and_no_row_count(undisturbed):
    consortium, release = undisturbed
    counts = [
        len(load_records(n.state, part)) for n in consortium.nodes.values() for part in (TRAINING, HELD_OUT)
    ]
    counts += [*ROWS.values(), sum(ROWS.values())]
    texts, arrays = (b"\n".join(parts) for parts in zip(*consortium.received, strict=True))
    assert MARKER.encode() not in texts + arrays + b"".join(release.values())
    assert not set(counts) & set(map(int, re.findall(rb"\d+", texts)))
    assert not any(struct.pack(form, count) in arrays for count in counts for form in ("<q", "<d"))
    sizes = [[sent.size for sent in consortium.ledger(name).runs[0].sent[1:]] for name in ROWS]
    assert sizes[0] == sizes[1] == sizes[2]


def test_hospitals_that_are_killed_around_every_reply_send_and_pay_for_each_once(consortium):
    rounds = set()

    def ask(requests, round_):
        rounds.add(round_)
        lost = dict(consortium.ask(requests, round_))
        consortium.nodes.clear()
        again = dict(consortium.ask(requests, round_))
        assert again == lost
        return again.items()

    assert json.loads(files(consortium.run(ask))["manifest.json"])["private"]
    assert len(consortium.charges("north")) == len(rounds) - 1  # enrolment is free


def test_the_run_finishes_without_a_hospital_that_is_killed_for_good(consortium):
    release = files(consortium.run(losing(consortium, "south", 3)))
    ledger = json.loads(release["ledger.json"])
    assert len(ledger["hospitals"]["south"]) == len(consortium.charges("south")) == 3
    assert independent_epsilon(ledger["hospitals"]["north"], 1e-6) <= 1
    assert set(ledger["held_out"]) == {"north", "east"}
    assert json.loads(release["evaluation.json"])["auc"]["value"] > 0.6


def test_with_too_few_left_it_stops_and_goes_on_when_they_are_back(consortium, undisturbed):
    repeatable(consortium).settle("east", peers=2)
    with pytest.raises(TrainingError, match=r"east sums only in groups of 3(.|\n)*same command"):
        consortium.run(losing(consortium, "south", 3))
    assert not (consortium.root / "out/release").exists()
    assert files(consortium.run()) == undisturbed[1]


def test_a_loss_in_the_evaluation_does_not_cost_the_model(consortium, undisturbed):
    repeatable(consortium).settle(peers=2)
    release = files(consortium.run(losing(consortium, "south", len(undisturbed[0].charges("south")))))
    assert release["model.safetensors"] == undisturbed[1]["model.safetensors"]
    assert json.loads(release["evaluation.json"])["auc"] is None


def test_a_killed_coordinator_resumes_without_asking_again_for_what_it_has(consortium, undisturbed):
    asked, deaths = [], [2, 7]

    def ask(requests, round_):
        for name, reply in consortium.ask(requests, round_):
            asked.append((round_, name))
            if name == "south" and round_ in deaths:
                deaths.remove(round_)
                raise KilledError
            yield name, reply

    repeatable(consortium)
    for _ in range(2):
        with pytest.raises(KilledError):
            consortium.run(ask)
    consortium.study(seed=1)
    with pytest.raises(InputError, match="--afresh"):
        consortium.run(ask)
    consortium.study(seed=0)
    assert files(consortium.run(ask)) == undisturbed[1]
    assert len(asked) == len(set(asked)) + 2  # the two replies that were on their way
    assert all(consortium.charges(name) == undisturbed[0].charges(name) for name in ROWS)
    assert not (consortium.centre / "unfinished").exists()


@pytest.mark.parametrize("failure", [MemoryError, KilledError])
def test_a_passing_failure_in_a_hospital_costs_nothing_and_the_run_resumes(
    consortium, undisturbed, monkeypatch, failure
):
    calls = count()

    def fail_once(*arguments):
        if next(calls) == 10:
            raise failure
        return summand(*arguments)

    monkeypatch.setattr(ppcf_clients.hospital, "summand", fail_once)
    with pytest.raises((TrainingError, KilledError)):
        repeatable(consortium).run()
    consortium.nodes.clear()
    assert files(consortium.run()) == undisturbed[1]
    assert all(consortium.charges(name) == undisturbed[0].charges(name) for name in ROWS)


def test_a_release_never_states_less_than_a_hospitals_own_terms_make_true(consortium, ppcf):
    consortium.settle("south", limit={"epsilon": 5, "hospitals_per_patient": 3})
    with pytest.raises(
        TrainingError, match=r"south.*privacy.hospitals_per_patient to 3.*\nNothing was spent"
    ):
        consortium.run()
    consortium.study(privacy={"epsilon": 1, "hospitals_per_patient": 3})
    assert json.loads(files(consortium.run())["manifest.json"])["epsilon"] == 1
    assert "south has spent ε = 0.999" in ppcf("hospital", "ledger", consortium.root / "south")[1]


def test_a_full_disk_stops_a_hospital_before_it_replies(consortium, undisturbed):
    draft = consortium.root / "north/.ledger.json.new"

    def ask(requests, round_):
        if round_ == 2:
            draft.symlink_to("/dev/full")
        return consortium.ask(requests, round_)

    with pytest.raises(TrainingError, match="No space left"):
        repeatable(consortium).run(ask)
    assert len(consortium.received) == 2 * len(ROWS) + 1  # east is asked before north
    assert len(consortium.charges("north")) == 1
    draft.unlink()
    assert files(consortium.run()) == undisturbed[1]


def test_a_hospital_without_its_ledger_does_not_start_anew(consortium):
    (consortium.root / "north/ledger.json").unlink()
    with pytest.raises(StorageError, match="Restore"):
        consortium.send("north", (b"", b""))


@pytest.mark.parametrize(
    "settings",
    [
        {"privacy.trust": "none"},
        {"privacy.trust": "local", "privacy.hospitals_per_patient": 2},
        {"synthesizer.discriminators": "both", "hospitals.dropouts": 2, "data.patient_id": "mrn"},
        {"synthesizer.discriminators": "deep", "hospitals.count": 1},
    ],
    ids=str,
)
def test_a_rehearsals_folders_give_the_simulations_release(table, tmp_path, settings):
    usual = {"privacy.noise_seed": 2, "hospitals.count": 3, "synthesizer.discriminators": "wide", "seed": 3}
    if "data.patient_id" in settings:
        usual["data.train"] = patients(5_000).assign(mrn=np.random.default_rng(0).integers(2_000, size=5_000))
    scenario = load_scenario(scenario_for(table), (usual | settings).items())
    hospitals = load_cohort(scenario).hospitals
    rehearsal = Folders(tmp_path, *set_up(scenario, hospitals, tmp_path))
    ours = files(rehearsal.run(losses=losses(scenario, list(hospitals))))
    write_release(tmp_path / "local", federate(scenario, hospitals).release)
    for name in ("model.safetensors", "synthetic.csv"):
        assert ours[name] == files(tmp_path / "local")[name]


@pytest.mark.parametrize("patient_id", [None, "id"])
def test_a_rehearsal_publishes_no_figures_on_patients_who_may_be_trained_on(tmp_path, patient_id):
    patients(900).assign(id=range(900)).to_csv(tmp_path / "train.csv", index=False)
    patients(900, seed=int(bool(patient_id))).to_csv(tmp_path / "test.csv", index=False)
    settings = {"data.test": str(tmp_path / "test.csv"), "data.patient_id": patient_id}
    scenario = load_scenario(scenario_for(tmp_path / "train.csv"), settings.items())
    with pytest.raises(InputError, match=r"data\.test"):
        set_up(scenario, load_cohort(scenario).hospitals, tmp_path)


def test_nothing_is_spent_unless_everyone_enrols(consortium):
    with pytest.raises(TrainingError, match=r"No reply from south.*\nNothing was spent"):
        consortium.run(losing(consortium, "south", 0))
    consortium.study(privacy={"epsilon": 1.01})
    with pytest.raises(TrainingError, match=r"lifetime limit.*\nNothing was spent"):
        consortium.run(without=["south"])
    consortium.study(privacy={"epsilon": 1})
    consortium.settle("south", colluding=5)
    with pytest.raises(TrainingError, match=r"south asks for privacy.colluding of 2.*\nNothing was spent"):
        consortium.run()
    assert not any(map(consortium.charges, ROWS))
