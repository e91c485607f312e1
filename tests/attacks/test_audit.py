"""The audit passes the sound pipeline, and catches each fault that is planted in it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppcf_clients.deep
import ppcf_clients.hospital
import ppcf_clients.network
import ppcf_clients.statistics
import ppcf_server.ctgan.encoder
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.audit import Audit, canaries
from ppcf_fed.evaluation.attacks.audit import game as audit
from ppcf_fed.evaluation.attacks.audit.canaries import lower_bound
from ppcf_fed.evaluation.attacks.playing import attack_metrics
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.attacks.view import messages_of_first
from ppcf_fed.evaluation.reports.verdict import verdict
from ppcf_fed.federation.messages import Sum, TrainCritic
from ppcf_fed.plugins import registry
from ppcf_fed.privacy import noise
from ppcf_fed.simulation import cohort, parties
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.simulation.shadows import watched_run
from tests.support import SCHEMA, patients, scenario_for, two_layers

pytestmark = pytest.mark.usefixtures("hasty_server")

DEEP = {"synthesizer.discriminators": "both"}
CHECKS_ONLY = Audit(canaries=10, shadows=1)


def failed(figures):
    return {name: check["where"] for name, check in figures["checks"].items() if not check["passed"]}


def scale_noise(monkeypatch, scale):
    sound = noise.share_variance
    monkeypatch.setattr(noise, "share_variance", lambda z, *a, **k: sound(z * scale, *a, **k))


@pytest.fixture
def unpaired(monkeypatch):
    monkeypatch.setattr(audit, "paired_checks", lambda *_: {})


def test_the_sound_pipeline_passes(stage):
    figures = audit.play(stage(DEEP | {"hospitals.count": 3, "hospitals.dropouts": 1}), Audit(shadows=2))
    assert figures["epsilon_lower_bound"] < 1
    assert figures["passed"]
    assert len(figures["checks"]) == 5
    assert figures["checks"]["noise_size"]["figure"] == pytest.approx(1, abs=0.05)
    assert 0.9 < figures["noise_that_checks_expose"] < 1
    assert 0.01 < figures["noise_that_canaries_expose"] < 0.5


@pytest.mark.parametrize(("scale", "shadows", "least"), [(0, 1, 2.5), (0.1, 4, 1)])
def test_canaries_expose_missing_noise(stage, monkeypatch, unpaired, scale, shadows, least):
    scale_noise(monkeypatch, scale)
    metrics = attack_metrics(stage({"hospitals.count": 5, "attacks.audit.shadows": shadows}))
    assert metrics["attacks"]["audit"]["epsilon_lower_bound"] > least
    assert verdict(metrics).alarming
    assert verdict(metrics).headline.startswith("THE STATED ε IS FALSE")
    assert "THE AUDIT FAILED: canaries prove" in verdict(metrics).lines["audit"]


def test_the_checks_expose_half_the_noise(stage, monkeypatch, unpaired):
    scale_noise(monkeypatch, 0.5)
    figures = audit.play(stage(), CHECKS_ONLY)
    assert failed(figures).keys() == {"noise_size"}
    assert figures["checks"]["noise_size"]["figure"] == pytest.approx(0.5, abs=0.05)
    assert figures["passed"] is False


def test_the_checks_expose_no_clipping(stage, monkeypatch, unpaired):
    monkeypatch.setattr("ppcf_clients.summands._clipped_total", lambda rows, *_: rows.sum(axis=0))
    monkeypatch.setattr(ppcf_clients.statistics, "influence", lambda risks, *_: np.ones(len(risks)))
    assert failed(audit.play(stage(), CHECKS_ONLY)) == {"clipping": "classifier"}


def test_the_checks_cover_a_users_network(stage, monkeypatch, unpaired, hasty_network):
    def mixing(query, codes, sound=ppcf_clients.network.network_slopes):
        return np.roll(sound(query, codes), 1, axis=0)

    monkeypatch.setattr("ppcf_fed.evaluation.attacks.audit.checks.EXTREME_ROWS", 4)
    with registry.lent("classifiers", two_layers) as kind:
        assert audit.play(stage({"classifier.kind": kind}), CHECKS_ONLY)["passed"]
        monkeypatch.setattr(ppcf_clients.network, "network_slopes", mixing)
        assert failed(audit.play(stage({"classifier.kind": kind}), CHECKS_ONLY)) == {"clipping": "classifier"}


def test_the_checks_expose_faults_of_the_deep_discriminators_alone(stage, monkeypatch, unpaired):
    module = ppcf_clients.deep.GradSampleModuleFastGradientClipping
    monkeypatch.setattr(module, "get_clipping_coef", lambda self: self.get_norm_sample() * 0 + 1)
    sound = noise.share_variance
    # Only the deep discriminators name their arguments.
    monkeypatch.setattr(noise, "share_variance", lambda *a, **named: sound(*a, **named) / (4 if named else 1))
    found = failed(audit.play(stage(DEEP), CHECKS_ONLY))
    assert found["clipping"] == "deep discriminators"
    assert "noise_size" in found


def test_the_checks_expose_an_evaluation_that_reads_the_training_rows(stage, monkeypatch, unpaired):
    monkeypatch.setattr(ppcf_clients.hospital, "HELD_OUT", ppcf_clients.hospital.TRAINING)
    assert failed(audit.play(stage(), CHECKS_ONLY))["noise_size"] == "evaluation"


@pytest.mark.parametrize("part", ["_bands", "_row_losses"])
def test_the_checks_expose_a_held_out_row_that_counts_twice(table, monkeypatch, part):
    sound = getattr(ppcf_clients.statistics, part)
    monkeypatch.setattr(ppcf_clients.statistics, part, lambda *arguments: 2 * sound(*arguments))
    schema = {"columns": SCHEMA["columns"], "target": "age", "wanted": [None, 60]}
    scenario = load_scenario(
        scenario_for(table, schema, hospitals={"count": 1}), [("synthesizer.discriminators", "wide")]
    )
    hospitals = cohort.load_cohort(scenario).hospitals
    rows = Visits.of(hospitals["hospital-1"].codes[:2])
    clipping = audit._canary_run(scenario, hospitals, rows, np.ones(2, bool))[2]
    assert (clipping.passed, clipping.where) == (False, "evaluation")


def test_the_checks_expose_noise_reused_between_rounds(stage, monkeypatch, unpaired):
    sound = ppcf_clients.hospital.Hospital._new_key
    monkeypatch.setattr(ppcf_clients.hospital.Hospital, "_new_key", lambda self, round_: sound(self, 0))
    assert "fresh_noise" in failed(audit.play(stage(), CHECKS_ONLY))


def test_the_checks_expose_bin_edges_read_from_the_data(stage, monkeypatch):
    contexts, edges, seen = parties.hospital_contexts, ppcf_server.ctgan.encoder._edges, {}

    def peek(scenario, hospitals):
        seen.update(
            zip(scenario.data.table_schema.names, Visits.joined(hospitals.values()).codes.T, strict=True)
        )
        return contexts(scenario, hospitals)

    def cut_at_the_largest_value(spec, *rest, **named):
        cuts = edges(spec, *rest, **named)
        return np.union1d(cuts, seen["bmi"].max()) if spec.label == "BMI" else cuts

    monkeypatch.setattr(parties, "hospital_contexts", peek)
    monkeypatch.setattr(ppcf_server.ctgan.encoder, "_edges", cut_at_the_largest_value)
    assert failed(audit.play(stage(), CHECKS_ONLY)) == {"public_requests": "column histograms"}


def test_the_checks_expose_a_shuffled_split(stage, monkeypatch):
    sound = cohort._deal
    monkeypatch.setattr(
        cohort, "_deal", lambda lots, *rest: np.random.default_rng(0).permutation(sound(lots, *rest))
    )
    usual = stage()
    assert not audit.paired_checks(usual.scenario, usual.member_codes[:500], 2)["split"].passed


def test_the_audit_reads_tables_with_formulas_as_the_hospitals_do(tmp_path):
    """A formula's column is numbered last in requests."""
    old = {"categories": ["no", "yes"], "formula": '"yes" if age > 60 else "no"'}
    schema = SCHEMA | {"columns": {"old": old} | SCHEMA["columns"]}
    table = patients(1500).assign(old=lambda rows: np.where(rows.age > 60, "yes", "no"))
    table.to_csv(tmp_path / "a.csv", index=False)
    keys = scenario_for(tmp_path / "a.csv", schema, hospitals={"count": 1}, privacy={"trust": "none"})
    scenario = load_scenario(keys, DEEP.items())
    hospitals = cohort.load_cohort(scenario).hospitals
    rows, messages = [*hospitals.values()], messages_of_first(watched_run(scenario, hospitals)[1])
    assert any(isinstance(m.task, TrainCritic) and m.task.free_first for m in messages)
    for message in messages:
        read = canaries._sum if isinstance(message.task, Sum) else canaries._training
        rest, *_ = read(message, scenario.data.table_schema, rows, Visits.of(rows[0].codes[:2]))
        assert np.abs(rest).max() < 1e-6, message.task.purpose


def test_the_audit_takes_a_patients_visits_together(quickstart, unpaired):
    frame = patients(4_000).assign(mrn=np.arange(4_000) // 4)
    settings = {"data.train": frame, "data.patient_id": "mrn", "hospitals.count": 2, "privacy.noise_seed": 0}
    scenario = load_scenario(scenario_for(""), settings.items())
    split = cohort.load_cohort(scenario)
    figures = audit.play(Stage(scenario, quickstart.release, split.hospitals, split.test), CHECKS_ONLY)
    assert figures["passed"]
    assert figures["checks"]["clipping"]["figure"] > 0.99


def test_the_bound_has_the_known_values(monkeypatch):
    """With 75 of 100 guesses right, ε is 0.702, or 0.673 at δ = 1e-4 among 1,000 canaries."""
    monkeypatch.setattr("ppcf_fed.evaluation.attacks.audit.canaries.GUESSED_SHARES", (0.1,))
    scores, coins = np.r_[np.ones(100), np.zeros(900)], np.arange(1000) < 75
    assert lower_bound(scores, coins, 0).epsilon == pytest.approx(0.702, abs=0.001)
    assert lower_bound(scores, coins, 1e-4).epsilon == pytest.approx(0.673, abs=0.001)


@given(st.floats(0.1, 3), st.integers(0, 2**32))
def test_randomised_response_is_not_refuted(epsilon, seed):
    random = np.random.default_rng(seed)
    coins, truthful = random.random(400) < 0.5, random.random(400) < 1 / (1 + np.exp(-epsilon))
    assert lower_bound(np.where(coins == truthful, 1.0, -1.0), coins, 0).epsilon < epsilon + 0.3
