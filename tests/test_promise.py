"""The promise, checked on the messages of whole runs. Each check is also shown to catch a planted fault."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ppcf_clients.deep
import ppcf_clients.statistics
import ppcf_clients.summands
import ppcf_fed.federation.tallies
from ppcf_clients.deep import ClippedCritic, critic_inputs, train_critic
from ppcf_clients.hospital import Memory
from ppcf_clients.statistics import statistic
from ppcf_clients.summands import summand
from ppcf_fed.data.schema import MAX_COLUMNS, MAX_DIGITS
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.audit.checks import extreme_rows
from ppcf_fed.federation.messages import Sum, Summand, TrainCritic
from ppcf_fed.federation.queries import MAX_MAGNITUDE, Gradient, NetworkGradient, TreeGradient
from ppcf_fed.federation.transport import from_record
from ppcf_fed.frozen import unpack
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.privacy import noise, secure_aggregation
from ppcf_fed.privacy.ledger import Charge
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import load_scenario
from tests.support import SCHEMA, independent_epsilon, record, scenario_for


def tasks(recording, kind):
    firsts = (next(iter(asked.values())) for asked, _ in recording.grid.exchanges)
    return [task for task in firsts if isinstance(task, kind)]


def sums(recording):
    """Each sum's request, and by hospital its exact vectors and the vectors that were sent."""
    schema = recording.scenario.data.table_schema
    for asked, answered in recording.grid.exchanges:
        if isinstance(task := next(iter(asked.values())), Sum):
            exact = [summand(task, recording.visits[node], schema) for node in answered]
            yield task, np.array(exact), np.array([unpack(Summand, *r).vector for r in answered.values()])


def unnoised(task, rows, schema):
    if isinstance(task, Sum):
        return summand(task, Visits.of(rows), schema).astype(float)
    codes = task.bound.counted(Visits.of(rows)).codes
    return ClippedCritic(task).clipped_sum(task.weights, critic_inputs(task, codes), real=True).astype(float)


def largest_moves(recording, table, tmp_path):
    """By purpose, how far dropping one line of the CSV moves the messages, over their stated sensitivity."""
    frame, schema, moves = pd.read_csv(table), recording.scenario.data.table_schema, {}
    for line in [0, 1, 2, frame.bmi.idxmax(), frame.dose.idxmax(), frame[frame.ill == "yes"].age.idxmin()]:
        frame.drop(line).to_csv(tmp_path / "fewer.csv", index=False)
        data = recording.scenario.data.model_copy(update={"train": tmp_path / "fewer.csv"})
        fewer = load_cohort(recording.scenario.model_copy(update={"data": data}))
        pairs = list(zip(recording.cohort.hospitals.values(), fewer.hospitals.values(), strict=True))
        for task in tasks(recording, Sum | TrainCritic):
            moved = sum(
                np.linalg.norm(unnoised(task, before, schema) - unnoised(task, after, schema))
                for before, after in pairs
                if not np.array_equal(before.codes, after.codes)
            )
            moves[task.purpose] = max(moves.get(task.purpose, 0), moved / task.charge.sensitivity)
    return moves


def noise_over_stated(recording):
    """The variance of the noise that those who do not collude add to the sums, over what the ledger says."""
    standardised = []
    for task, exact, sent in sums(recording):
        charge = task.charge
        stated = charge.noise_multiplier * charge.sensitivity
        if task.members is None:
            standardised += list((sent - exact) / stated)
        else:
            honest = (charge.members - charge.colluding) / charge.members
            standardised.append((secure_aggregation.total(sent) - exact.sum(axis=0)) * honest**0.5 / stated)
    return np.mean(np.concatenate(standardised) ** 2)


def looks_uniform(recording):
    first = np.concatenate([sent[0] for task, _, sent in sums(recording) if task.members is not None])
    return stats.chisquare(np.bincount(first.view(np.uint8), minlength=256)).pvalue > 1e-9


def test_an_independent_accountant_confirms_ledger_json(quickstart):
    ledger = json.loads((quickstart.folder / "release/ledger.json").read_text())
    assert len(ledger["hospitals"]) == 5
    for entries in ledger["hospitals"].values():
        assert 0.98 < independent_epsilon(entries, ledger["delta"]) <= ledger["epsilon"] == 1


def test_an_independent_accountant_confirms_sampled_training(table):
    run = record(scenario_for(table), {"synthesizer.discriminators": "deep", "hospitals.count": 2})
    for charges in run.federation.charges.values():
        assert any(charge.sample_rate < 1 for charge in charges)
        assert independent_epsilon([charge.model_dump() for charge in charges], 1e-6) <= 1


def test_every_reply_is_on_the_hospitals_ledger_and_the_published_one(recording):
    for node, member in recording.federation.members.items():
        own = unpack(Memory, *from_record(recording.grid.contexts[node].state["memory"])).ledger.charges
        assert list(own) == recording.federation.charges[member.name]
        assert len(own) == len(recording.grid.exchanges) - 1  # all but the enrolment


def test_dropping_a_row_moves_each_message_by_its_sensitivity_at_most(recording, table, tmp_path):
    moves = largest_moves(recording, table, tmp_path)
    assert moves.pop("rules", 0) <= 1  # most rows meet no condition; the next test has some that do
    assert moves.keys() >= {"row count", "wide discriminators", "deep discriminators", "classifier"}
    assert all(0.5 < move <= 1 + 1e-9 for move in moves.values()), moves


def test_the_search_for_rules_keeps_to_its_sensitivity_and_its_noise(table, tmp_path, monkeypatch):
    frame = pd.read_csv(table)
    frame.assign(old=frame.age >= 65, twice=2 * frame.age).to_csv(tmp_path / "ruled.csv", index=False)
    derived = {"old": {"categories": ["no", "yes"]}, "twice": {"range": [0, 200], "decimals": 0}}
    schema = SCHEMA | {"columns": SCHEMA["columns"] | derived}
    scenario = scenario_for(tmp_path / "ruled.csv", schema, privacy={"noise_seed": 2})
    run = record(scenario, {"synthesizer.discriminators": "wide"})
    schema = run.scenario.data.table_schema
    searches = [task for task in tasks(run, Sum) if task.purpose == "rules"]
    strangers = np.random.default_rng(0).integers(schema.levels, size=(40, 1, len(schema.columns)))

    def largest_move():
        moves = (
            np.linalg.norm(unnoised(t, row, schema)) / t.charge.sensitivity
            for t in searches
            for row in strangers
        )
        return max(moves)

    assert run.release.manifest.found_rules
    assert 0.999 < largest_move() <= 1
    run.grid.exchanges[:] = [
        pair for pair in run.grid.exchanges[1:] if next(iter(pair[0].values())).purpose == "rules"
    ]
    assert 0.2 < noise_over_stated(run) < 4  # from a few dozen values
    monkeypatch.setattr(ppcf_fed.federation.tallies.math, "isqrt", lambda square: noise.GRID)  # no sharing
    assert largest_move() > 1.4


@pytest.mark.parametrize("wasserstein_limit", [None, MAX_MAGNITUDE])
def test_huge_weights_that_cancel_do_not_raise_the_critics_sensitivity(recording, wasserstein_limit):
    task = tasks(recording, TrainCritic)[0].model_copy(update={"wasserstein_limit": wasserstein_limit})
    task = task.model_copy(update={"weights": task.weights * 1e5, "projection": task.projection * 1e4})
    codes, schema = recording.cohort.pooled[:333], recording.scenario.data.table_schema
    for row in range(10):
        move = unnoised(task, codes, schema) - unnoised(task, np.delete(codes, row, axis=0), schema)
        assert np.linalg.norm(move) <= task.sensitivity


@given(
    knots=st.sets(st.integers(0, 4 * 10**MAX_DIGITS) | st.integers(0, 3), min_size=1, max_size=4),
    columns=st.sampled_from([1, MAX_COLUMNS]),
    scale=st.sampled_from([1e-200, 1, MAX_MAGNITUDE]),
    clip=st.sampled_from([1 / MAX_MAGNITUDE, MAX_MAGNITUDE]),
    hidden=st.sampled_from([0, 3]),
)
def test_no_knots_or_weights_take_a_row_past_its_clip(recording, knots, columns, scale, clip, hidden):
    random, schema = np.random.default_rng(0), recording.scenario.data.table_schema
    features = Features(knots=dict.fromkeys(range(columns), np.array(sorted(knots))))
    first, weights, projection = (
        random.uniform(-scale, scale, shape)
        for shape in [(features.size, hidden), features.size + hidden, (features.size + hidden, 2)]
    )
    classifier = Classifier(features=features, hidden=first, weights=weights)
    query = Gradient(classifier=classifier, projection=projection, clip=clip)
    codes = random.choice([0, 1, 2 * 10**MAX_DIGITS, *(k + 1 for k in knots), *knots], (6, MAX_COLUMNS))
    rows = np.array([statistic(query, row[None], schema) for row in codes])
    assert np.linalg.norm(rows, axis=1).max() <= query.sensitivity
    assert (rows.sum(axis=0) == statistic(query, codes, schema)).all()


def test_that_check_catches_missing_clipping(recording, table, tmp_path, monkeypatch):
    monkeypatch.setattr(ppcf_clients.statistics, "influence", lambda risks, *_: np.ones(len(risks)))
    monkeypatch.setattr(ppcf_clients.summands, "_clipped_total", lambda rows, *_: rows.sum(axis=0))
    monkeypatch.setattr(
        ppcf_clients.deep.GradSampleModuleFastGradientClipping, "get_clipping_coef", _no_clipping
    )
    moves = largest_moves(recording, table, tmp_path)
    assert moves["classifier"] > 1.01
    assert moves["deep discriminators"] > 1


@pytest.mark.parametrize("kind", [NetworkGradient, TreeGradient])
def test_a_networks_and_the_trees_gradients_keep_to_their_sensitivity(network_recording, kind, monkeypatch):
    schema, codes = network_recording.scenario.data.table_schema, network_recording.cohort.pooled[:60]
    codes = np.r_[extreme_rows(schema, np.random.default_rng(0)), codes]
    task = [task for task in tasks(network_recording, Sum) if isinstance(task.query, kind)][-1]

    def largest_move():
        fewer = np.array([unnoised(task, np.delete(codes, row, axis=0), schema) for row in range(20)])
        return np.linalg.norm(fewer - unnoised(task, codes, schema), axis=1).max() / task.charge.sensitivity

    assert 0.9 < largest_move() <= 1
    monkeypatch.setattr(ppcf_clients.statistics, "influence", lambda risks, *_: np.ones(len(risks)))
    monkeypatch.setattr(ppcf_clients.summands, "_clipped_total", lambda rows, *_: rows.sum(axis=0))
    assert largest_move() > 1.01


def test_a_networks_run_keeps_its_epsilon_and_its_noise(network_recording):
    charges = network_recording.federation.charges["hospital-1"]
    assert 0.98 < independent_epsilon([charge.model_dump() for charge in charges], 1e-6) <= 1
    last = SimpleNamespace(exchanges=network_recording.grid.exchanges[-5:])
    run = SimpleNamespace(**vars(network_recording) | {"grid": last, "visits": network_recording.visits})
    assert [task.query.kind for task in tasks(run, Sum)] == ["trees", *["network"] * 4]
    assert noise_over_stated(run) == pytest.approx(1, abs=0.4)  # from about a hundred values
    assert looks_uniform(run)


def _no_clipping(module):
    return module.get_norm_sample() * 0 + 1


@pytest.mark.parametrize("settings", [{}, {"privacy.trust": "local"}, {"privacy.colluding": 3}])
def test_the_noise_sent_has_the_stated_variance(table, settings):
    run = record(scenario_for(table, privacy={"noise_seed": 2}), settings)
    assert noise_over_stated(run) == pytest.approx(1, abs=0.15)


def test_that_check_catches_shares_that_forget_collusion(table, monkeypatch):
    sound = noise.share_variance
    monkeypatch.setattr(
        noise, "share_variance", lambda z, delta, members, colluding: sound(z, delta, members, 0)
    )
    run = record(scenario_for(table, privacy={"noise_seed": 2, "colluding": 3}))
    assert noise_over_stated(run) < 0.6


def test_the_deep_discriminator_carries_its_full_noise(recording):
    noisy = tasks(recording, TrainCritic)[0].model_copy(update={"steps": 1})
    quiet = noisy.model_copy(update={"noise_multiplier": 0})
    codes = recording.cohort.pooled[:500]
    exact = train_critic(quiet, codes, noise.secure_generator("0"))
    added = [train_critic(noisy, codes, noise.secure_generator(str(n))) - exact for n in range(20)]
    per_step = noisy.clip / noise.GRID * noisy.learning_rate / noisy.noisy_rows
    stated = noisy.charge.noise_multiplier * noisy.charge.sensitivity * per_step
    assert np.std(added) == pytest.approx(stated, rel=0.03)


def test_a_masked_message_looks_uniform_and_the_sum_is_exact(table):
    run = record(scenario_for(table, privacy={"trust": "none"}))
    assert looks_uniform(run)
    assert all((secure_aggregation.total(sent) == exact.sum(axis=0)).all() for _, exact, sent in sums(run))


def test_that_check_catches_missing_masks(table, monkeypatch):
    monkeypatch.setattr(secure_aggregation, "mask", lambda vector, *_: vector)
    assert not looks_uniform(record(scenario_for(table, privacy={"noise_seed": 3})))


def test_the_seed_does_not_fix_the_noise_but_the_noise_seed_does(table, recording):
    def row_count(run):
        return secure_aggregation.total(next(sums(run))[2])[0]

    first, second = (record(scenario_for(table, seed=0)) for _ in range(2))
    assert row_count(first) != row_count(second)
    assert first.release.manifest.private
    again = record(scenario_for(table, privacy={"noise_seed": 1}))
    assert (again.release.model.classifier.weights == recording.release.model.classifier.weights).all()
    assert not again.release.manifest.private


def test_hospitals_of_any_size_reply_with_the_same_number_of_bytes(table):
    run = record(scenario_for(table, hospitals={"count": 9, "split": "size-skew", "concentration": 0.05}))
    assert min(map(len, run.cohort.hospitals.values())) == 0
    for _, answered in run.grid.exchanges:
        assert len(answered) == 9
        assert len({len(b"".join(reply)) for reply in answered.values()}) == 1


@pytest.mark.parametrize("discriminators", ["both", "deep"])
def test_a_patient_at_two_hospitals_gets_twice_the_noise(table, discriminators):
    settings = {"privacy.hospitals_per_patient": 2, "hospitals.count": 2}
    scenario = load_scenario(
        scenario_for(table, synthesizer={"discriminators": discriminators}), settings.items()
    )
    limit = scenario.limit
    charge = Charge(
        purpose="all", noise_multiplier=limit.noise_for(limit.capacity, 0.1, 9), sample_rate=0.1, steps=9
    )
    doubled = charge.model_dump() | {"noise_multiplier": charge.noise_multiplier / 2, "sample_rate": 1}
    assert 0.98 < independent_epsilon([doubled], limit.delta) <= 1
    (published,) = limit.published([charge])
    assert published.model_dump() == doubled | {"sensitivity": 2}
