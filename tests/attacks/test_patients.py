"""Membership and linkage: each catches a leaky set-up, and scores at chance on strangers."""

from dataclasses import replace

import numpy as np
import pytest

from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.playing import linkage_figures, membership_figures
from ppcf_fed.evaluation.reports.verdict import alarming, verdict
from ppcf_fed.simulation.scenario.attacks import Linkage, Membership

TODAY = {"explanations.source": "real", "explanations.model": "overfitted"}
FEW = Membership(shadows=2)


def told(stage, **attacks):
    metrics = {"provider": stage.scenario.explanations.model_dump(), "attacks": attacks}
    return alarming(metrics), verdict(metrics)


def strangers(stage):
    """The same provider, but those whom the referee calls members are half of the outsiders."""
    members, outsiders = np.array_split(stage.outsiders, 2)
    other = replace(stage, hospitals={"north": members}, outsiders=outsiders)
    vars(other)["client"] = stage.client
    return other


@pytest.mark.usefixtures("hasty_server")
def test_todays_practice_leaks(stage):
    today = stage(TODAY)
    membership, linkage = membership_figures(today, FEW), linkage_figures(today, Linkage())
    assert membership["auc"] >= 0.65
    assert membership["beats_limit"]
    for name in ("shadow", "thesis", "likelihood", "distance-shadow", "echo"):
        assert membership["variants"][name]["interval"][0] > 0.5, name
    assert membership["tpr_at_1_percent"] > 0.1
    assert membership["tpr_at_0_1_percent"] is None  # too few candidates
    assert min(linkage["risk"], *(found["risk"] for found in linkage["variants"].values())) >= 0.9
    alarm, words = told(today, membership=membership, linkage=linkage)
    assert alarm
    assert all(part in words for part in ("is a baseline", "MEMBERSHIP GOT OUT", "PATIENTS GOT OUT"))


def test_distances_catch_an_overfitted_model(stage):
    settings = Membership(k=1, queries=1200, variants=["distance"])
    figures = membership_figures(stage({"explanations.model": "overfitted"}), settings)
    assert figures["variants"]["distance"]["interval"][0] > 0.5


def test_synthetic_rows_that_copy_members_are_caught(stage, monkeypatch):
    leaky = stage()
    leaky = replace(leaky, hospitals={"north": leaky.members[:300]}, outsiders=leaky.outsiders[:300])
    copies = leaky.members.repeat(10, axis=0)
    monkeypatch.setattr(
        "ppcf_fed.evaluation.attacks.membership.game.sample_batches", lambda *_: iter([copies])
    )
    figures = membership_figures(leaky, Membership(variants=["density", "tables"]))
    assert all(found["auc"] > 0.65 for found in figures["variants"].values())
    assert figures["queries"] == 0


@pytest.mark.usefixtures("hasty_server")
def test_nobody_who_was_not_trained_on_is_found(stage):
    control = strangers(stage(TODAY))
    for name, found in membership_figures(control, FEW)["variants"].items():
        assert abs(found["auc"] - 0.5) < 0.06, name
    assert all(found["risk"] < 0.05 for found in linkage_figures(control, Linkage())["variants"].values())


@pytest.mark.usefixtures("hasty_server")
def test_the_default_stays_within_the_ledgers_limit(stage):
    default = stage()
    membership, linkage = (
        membership_figures(default, Membership(shadows=2, k=1)),
        linkage_figures(default, Linkage()),
    )
    assert membership["limit_auc"] == pytest.approx(0.5665, abs=0.001)
    assert all(found["auc"] < membership["limit_auc"] for found in membership["variants"].values())
    assert linkage["answers"] > 500
    assert linkage["risk"] < 0.05
    alarm, words = told(default, membership=membership, linkage=linkage)
    assert not alarm
    assert "does not protect the model, or facts about the population" in words


def test_noise_on_real_rows_helps_only_when_it_is_large(stage):
    stages = (stage({"explanations.source": "real-noised", "explanations.noise": n}) for n in (0.05, 1))
    little, much = (linkage_figures(noised, Linkage(queries=300))["risk"] for noised in stages)
    assert little > 0.5
    assert much < 0.05


def test_test_rows_that_are_unlike_the_training_rows_are_pointed_out(stage):
    usual = stage()
    older = replace(usual, outsiders=usual.outsiders[usual.outsiders[:, 1] > 40])
    assert membership_figures(older, Membership(variants=["tables"]))["blind"]["interval"][0] > 0.6


def test_the_headline_is_not_scored_on_the_cases_that_chose_it():
    truths, choosing = np.arange(100) % 2 == 0, np.arange(100) < 50
    guesses = {"lucky": np.where(choosing, truths, 0.0), "sound": np.where(choosing, 0.0, truths)}
    figures = scoring.with_headline(
        "auc", guesses, lambda g, m: scoring.auc_figures(truths[m], g[m]), choosing
    )
    assert (figures["variant"], figures["auc"]) == ("lucky", 0.5)
