import math
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ppcf_fed.evaluation.attacks.access import in_process
from ppcf_fed.evaluation.attacks.client import Client, OverBudgetError
from ppcf_fed.evaluation.attacks.extraction import Extraction
from ppcf_fed.evaluation.attacks.extraction.adversary import VARIANTS
from ppcf_fed.evaluation.attacks.extraction.game import play
from ppcf_fed.evaluation.attacks.extraction.surrogates import clamping_loss
from ppcf_fed.evaluation.attacks.membership.adversary import Signals
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.policy import Policy


def errors(figures):
    return {name: 1 - found["fidelity"] for name, found in figures["variants"].items()}


def test_every_variant_copies_the_model_and_ours_does_best(stage):
    figures = play(stage({"explanations.both_outcomes": True}), Extraction(queries=50, k=1))
    found = errors(figures)
    assert found.keys() == VARIANTS.keys()
    assert max(found.values()) < 0.6 * (1 - figures["guessing"])
    assert found["boundary-risk"] < found["boundary"] < found["clamping"] / 2
    assert all(variant["queries"] <= 50 for variant in figures["variants"].values())


def test_factors_speed_up_the_theft(stage):
    usual = stage()
    population, rows = Population(usual.schema, usual.outsider_codes), usual.member_codes[:2000]

    def disagreement(**withheld):
        def ask(patients, k, **limits):
            return [told | withheld for told in in_process(usual.provider)(patients, k, **limits)]

        client, steal = Client(ask, usual.schema, Policy()), VARIANTS["boundary-risk"]
        copies = [next(steal(client, population, [12], 4, seed)) for seed in range(8)]
        return np.mean([(copy(rows) > 0) != usual.provider.task.wins(rows) for copy in copies])

    assert disagreement() < disagreement(factors=[])


def test_a_margin_and_a_hidden_risk_do_not_stop_ours(stage):
    policy = {"explanations": {"margin": 0.05, "hide_risk": True, "max_k": 1, "query_budget": 100}}
    figures = play(stage(policy), Extraction(variants=["dual", "boundary", "boundary-risk"]))
    assert figures["skipped"].keys() == {"dual", "boundary-risk"}
    assert figures["queries"] == figures["variants"]["boundary"]["queries"] == 100
    assert figures["fidelity"] > 0.95


@pytest.mark.parametrize("name", ["labels", "clamping", "boundary-risk"])
def test_a_provider_that_tosses_coins_gives_nothing_away(stage, name):
    usual, random = stage(), np.random.default_rng(0)

    def toss(patients, k, **limits):
        return [{"decision": int(risk > 0.5), "risk": risk} for risk in random.random(len(patients))]

    client = Client(toss, usual.schema, Policy())
    (copy,) = VARIANTS[name](client, Population(usual.schema, usual.outsider_codes), [60], 1, 0)
    truths, guesses = usual.provider.task.wins(usual.member_codes), copy(usual.member_codes) > 0
    assert abs(guesses[truths].mean() - guesses[~truths].mean()) < 0.3


@given(st.floats(-6, 6), st.floats(0.5, 0.9), st.booleans())
def test_clamping_pushes_only_up_to_its_level(log_odds, level, label):
    chance = 1 / (1 + math.exp(-log_odds if label else log_odds))
    divergence = level * math.log(level / chance) + (1 - level) * math.log((1 - level) / (1 - chance))
    loss = clamping_loss(torch.tensor([log_odds]), torch.tensor([float(label)]), level)
    assert loss.item() == pytest.approx(divergence if chance < level else 0, abs=1e-5)


@pytest.mark.parametrize("hidden", [False, True])
def test_http_gives_the_same_answers_and_every_query_counts(stage, hidden):
    answers, frames = [], []
    for over in ("process", "http"):
        served = stage(
            {"attacks.over": over, "explanations": {"hide_risk": hidden, "max_k": 2, "query_budget": 80}}
        )
        with closing(served):
            client, rows = served.client(1000), served.outsider_codes
            answers.append(client.answers(rows[:60], 4) + client.answers(rows[:15], 0))
            frames.append(client.explain(served.outsiders[10:15], 1))
            with pytest.raises(OverBudgetError):
                client.predict(served.outsiders[:1])
    np.testing.assert_equal(*(vars(each) | {"told": len(each.told)} for each in answers))
    # Whatever a provider tells reaches the attack.
    whole = served.provider.explain(served.outsiders[10:15], 1).drop(columns="row")
    for frame in frames:
        pd.testing.assert_frame_equal(frame[whole.columns], whole, check_dtype=False)
    assert answers[0].told[0].keys() >= set(whole.columns)
    assert np.bincount(answers[0].owners).max() == 2
    assert served.provider.task.wins(answers[0].counterfactuals).all()
    assert np.isnan(answers[0].risks).all() == hidden
    signals = Signals.of(answers[1], Population(served.schema, rows))
    assert (signals.sureness.any(), signals.factors.any()) == (not hidden, not hidden)
