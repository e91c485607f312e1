"""Patients with several visits: each one's part is bounded, and the risk is still right for all visits."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppcf_clients.deep
import ppcf_clients.summands
from ppcf_clients.deep import train_critic
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.attacks.audit import checks
from ppcf_fed.evaluation.attacks.audit.canaries import alike
from ppcf_fed.evaluation.attacks.view import Message
from ppcf_fed.federation.messages import Bound, Sum, TrainCritic
from ppcf_fed.federation.queries import Losses, Query, Risks
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.models.heads import Mean
from ppcf_fed.privacy import noise
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_server.visits import Attendance
from tests.support import independent_epsilon, patients, record, scenario_for
from tests.test_promise import noise_over_stated, tasks, unnoised

WITH_IDS = {"data.patient_id": "mrn", "privacy.noise_seed": 0}


def visits_of(count):
    """Those who come often are ill more often, which no column shows. Patient 0 has 40 visits."""
    random = np.random.default_rng(0)
    counts = np.r_[40, random.choice([1, 2, 8], count - 1, p=[0.8, 0.12, 0.08])]
    frame = patients(counts.sum(), base_rate=-3).assign(mrn=np.repeat(np.arange(count), counts))
    frame.loc[(counts.repeat(counts) > 2) & (random.random(len(frame)) < 0.3), "ill"] = "yes"
    return frame


@pytest.fixture(scope="module")
def run():
    return record(scenario_for(""), WITH_IDS | {"data.train": visits_of(9_000)})


def test_the_mean_risk_is_that_of_all_visits(run):
    rows, firsts = run.cohort.pooled, Visits.joined(run.cohort.hospitals.values()).at_most(1, 0).codes
    assert rows[:, -1].mean() > firsts[:, -1].mean() + 0.06
    assert run.release.model.classifier.risk(rows).mean() == pytest.approx(rows[:, -1].mean(), abs=0.02)
    assert run.release.manifest.patients == pytest.approx(len(firsts), rel=0.05)


def test_the_noise_grows_with_the_bound_and_the_ledger_holds(run):
    assert max(task.bound.visits for task in tasks(run, Sum)) > 2
    assert noise_over_stated(run) == pytest.approx(1, abs=0.15)
    charges = [charge.model_dump() for charge in run.federation.charges["hospital-1"]]
    assert 0.98 < independent_epsilon(charges, 1e-6) <= 1


def test_a_table_with_one_row_a_patient_pays_nothing_for_its_ids(recording):
    run = record(scenario_for(""), WITH_IDS | {"data.train": patients(5_000).assign(mrn=range(5_000))})
    assert {task.bound.visits for task in tasks(run, Sum | TrainCritic)} == {1}
    with_ids, without = ([task.purpose for task in tasks(each, Sum)][:2] for each in (run, recording))
    assert with_ids == without == ["row count", "column histograms"]
    assert tasks(run, Sum)[0].noise_multiplier == tasks(recording, Sum)[0].noise_multiplier


@pytest.fixture(scope="module")
def every_kind(run, network_recording):
    """One request of each kind."""
    classifier = run.release.model.classifier
    head = Mean(classifier=classifier, low=0, high=1, usual=0.5)
    queries = [
        Tallies(tallies=["age > 18", "dose >= 0"]),
        Risks(classifier=classifier, cuts=np.array([0.3])),
        Losses(classifier=classifier, head=head, caps=np.full(3, 1e-9)),
    ]
    sums = [Sum(purpose="made up", noise_multiplier=1, query=query) for query in queries]
    by_kind = {type(task.query): task for task in (*tasks(network_recording, Sum), *tasks(run, Sum), *sums)}
    assert by_kind.keys() == set(get_args(Query))
    return [*by_kind.values(), tasks(run, TrainCritic)[0]]


def largest_moves(requests, run, bound):
    """By request, how far dropping a patient with 40 visits moves it, over its sensitivity."""
    schema, rows = run.scenario.data.table_schema, run.cohort.pooled
    extremes = checks.extreme_rows(schema, np.random.default_rng(0))
    everyone = Visits.joined([alike(extremes[:4], 40), Visits(rows[:40], np.array([40])), rows[40:80]])
    tables = [everyone.of_patients(np.arange(len(everyone.counts)) != one) for one in range(-1, 5)]
    moves = []
    for request in requests:
        task = request.model_copy(update={"bound": Bound(visits=bound, turn=7)})
        whole, *fewer = (unnoised(task, table, schema) for table in tables)
        moves.append(np.linalg.norm(fewer - whole, axis=1).max() / task.charge.sensitivity)
    return np.array(moves)


@pytest.mark.parametrize("bound", [1, 2.5, 7])
def test_dropping_a_patient_with_40_visits_moves_no_kind_of_message_too_far(every_kind, run, bound):
    moves = largest_moves(every_kind, run, bound)
    assert moves.max() <= 1 + 1e-9
    assert np.median(moves) > 0.7


def test_that_check_and_the_audit_catch_a_missing_bound(every_kind, run, monkeypatch):
    def audited(task):
        schema, rows = run.scenario.data.table_schema, Visits.of(run.cohort.pooled[:20])
        return checks.clipping([Message({0: task}, None)], schema, rows, np.random.default_rng(0)).passed

    asked = [task for task in tasks(run, Sum) if task.purpose in ("column histograms", "classifier")]
    assert audited(asked[0]) and audited(asked[-1])
    monkeypatch.setattr(Bound, "counted", lambda self, visits: visits)
    monkeypatch.setattr(ppcf_clients.summands, "_clipped_total", lambda rows, *_: rows.sum(axis=0))
    assert (largest_moves(every_kind, run, 2) > 1.5).sum() == len(
        every_kind
    ) - 1  # all but the patients' count
    assert not audited(asked[0]) and not audited(asked[-1])


def test_a_patient_at_several_hospitals_moves_the_sums_no_further_than_the_ledger_says(run):
    frame = visits_of(200)
    split = {"split": {"column": "site", "names": ["north", "south", "east"]}, "ids": "shared"}
    settings = WITH_IDS | {"privacy.hospitals_per_patient": 2, "data.test": frame[-1:]}
    scenarios = [
        load_scenario(scenario_for("", hospitals=split), (settings | {"data.train": table}).items())
        for table in (frame, frame[frame.mrn != 0])
    ]
    before, after = (load_cohort(scenario).hospitals.values() for scenario in scenarios)
    assert sum(len(a) != len(b) for a, b in zip(before, after, strict=True)) == 2
    schema = run.scenario.data.table_schema
    for task in tasks(run, Sum):
        pairs = zip(before, after, strict=True)
        moved = sum(np.linalg.norm(unnoised(task, a, schema) - unnoised(task, b, schema)) for a, b in pairs)
        assert moved <= scenarios[0].limit.published([task.charge])[0].sensitivity * (1 + 1e-9)


def test_a_patients_visits_enter_a_batch_together(run, monkeypatch):
    batches, sound = [], ppcf_clients.deep.ClippedCritic.clipped_sum

    def spy(self, weights, inputs, *, real):
        batches.extend([len(inputs)] * real)
        return sound(self, weights, inputs, real=real)

    monkeypatch.setattr(ppcf_clients.deep.ClippedCritic, "clipped_sum", spy)
    changes = {"sample_rate": 0.5, "bound": Bound(visits=7), "noisy_rows": 1.0}
    task = tasks(run, TrainCritic)[0].model_copy(update=changes)
    train_critic(task, alike(run.cohort.pooled[:1], 40), noise.secure_generator("0"))
    assert set(batches) == {0, 7}


@given(st.lists(st.integers(1, 9), max_size=8), st.integers(1, 4), st.integers(0, 50), st.integers(1, 12))
def test_every_visit_gets_its_turn_and_pieces_hold_whole_patients(counts, most, first, rows):
    visits = Visits(np.arange(sum(counts))[:, None], np.array(counts, np.int64))
    turns = [visits.at_most(most, turn) for turn in range(first, first + 9)]
    assert {row for turn in turns for row in turn.codes[:, 0]} == set(range(len(visits)))
    for turn in turns:
        assert (visits.patients[turn.codes[:, 0]] == turn.patients).all()
        assert (turn.counts <= most).all()
    pieces = list(visits.pieces(rows))
    assert all(len(piece) == piece.counts.sum() < rows + 9 for piece in pieces)
    assert (Visits.joined(pieces).codes == visits.codes).all()


def test_the_bound_rises_with_the_patients_and_is_free_where_all_come_as_often():
    def bound(visits, patients):
        return Attendance(np.array(visits), np.array(patients)).best_bound(noise=5, columns=20)

    assert [bound([1, 2, 10], [800 * k, 150 * k, 50 * k]) for k in (1, 1_000)] == [1, 10]
    assert bound([6], [500]) == 6


def test_copies_of_a_visit_do_not_narrow_an_interval():
    random = np.random.default_rng(0)
    risks = random.random(400)
    labels, thrice = random.random(400) < risks, np.arange(400).repeat(3)
    once = scores.share_figures("ill", labels)
    assert scores.share_figures("ill", labels[thrice], patients=thrice) == pytest.approx(once)
    assert scores.share_figures("ill", labels[thrice[:57]], 20, patients=thrice[:57])["ill"] is None
    repeated = scores.auc_interval(labels[thrice], risks[thrice], patients=thrice)
    assert repeated == pytest.approx(scores.auc_interval(labels, risks), abs=0.001)
