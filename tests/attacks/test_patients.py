"""Membership and linkage: each catches a leaky set-up, and scores at chance on strangers."""

from dataclasses import replace

import numpy as np
import pytest

from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.client import Client
from ppcf_fed.evaluation.attacks.linkage import Linkage
from ppcf_fed.evaluation.attacks.linkage.game import play as linkage_figures
from ppcf_fed.evaluation.attacks.membership import Membership
from ppcf_fed.evaluation.attacks.membership.game import play as membership_figures
from ppcf_fed.evaluation.attacks.playing import attack_metrics
from ppcf_fed.evaluation.reports.verdict import verdict

TODAY = {"explanations.source": "real", "explanations.model": "overfitted"}
FEW = Membership(shadows=2)


def played(stage, membership):
    metrics = attack_metrics(stage, {"membership": membership, "linkage": Linkage()})
    return *metrics["attacks"].values(), verdict(metrics)


def strangers(stage):
    """The same provider, but those whom the referee calls members are half of the outsiders."""
    members, outsiders = np.array_split(stage.outsider_codes, 2)
    other = replace(stage, hospitals={"north": members}, outsider_codes=outsiders)
    vars(other)["client"] = stage.client
    return other


@pytest.mark.usefixtures("hasty_server")
def test_todays_practice_leaks(stage):
    membership, linkage, told = played(stage(TODAY), FEW)
    assert membership["auc"] >= 0.65
    assert membership["limit_auc"] is None  # the release has a ledger, which does not cover this
    for name in ("shadow", "thesis", "likelihood", "distance-shadow", "echo"):
        assert membership["variants"][name]["interval"][0] > 0.5, name
    assert membership["tpr_at_1_percent"] > 0.1
    assert membership["tpr_at_0_1_percent"] is None  # too few candidates
    assert min(linkage["risk"], *(found["risk"] for found in linkage["variants"].values())) >= 0.9
    assert told.alarming
    assert str(told).startswith("PATIENTS GOT OUT.")
    assert all(part in str(told) for part in ("real rows", "overfitted", "- membership: MEMBERSHIP GOT OUT"))


@pytest.mark.usefixtures("hasty_server")
def test_distances_and_factors_catch_an_overfitted_model(stage):
    settings = Membership(k=1, queries=1200, shadows=2, variants=["distance", "factors"])
    figures = membership_figures(stage({"explanations.model": "overfitted"}), settings)
    for name, found in figures["variants"].items():
        assert found["interval"][0] > 0.5, name


def test_synthetic_rows_that_copy_members_are_caught(stage, monkeypatch):
    leaky = stage()
    leaky = replace(
        leaky, hospitals={"north": leaky.member_codes[:300]}, outsider_codes=leaky.outsider_codes[:300]
    )
    copies = leaky.member_codes.repeat(10, axis=0)
    monkeypatch.setattr(Client, "synthetic", lambda *_: copies)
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
    membership, linkage, told = played(stage(), Membership(shadows=2, k=1))
    assert membership["limit_auc"] == pytest.approx(0.5665, abs=0.001)
    assert all(found["auc"] < membership["limit_auc"] for found in membership["variants"].values())
    assert linkage["answers"] > 500
    assert linkage["risk"] < 0.05
    assert not told.alarming
    assert told.headline.startswith("No patient got out")
    assert list(told.lines) == ["membership", "linkage"]


def test_noise_on_real_rows_helps_only_when_it_is_large(stage):
    stages = (stage({"explanations.source": "real-noised", "explanations.noise": n}) for n in (0.05, 1))
    little, much = (linkage_figures(noised, Linkage(queries=300))["risk"] for noised in stages)
    assert little > 0.5
    assert much < 0.05


def test_test_rows_that_are_unlike_the_training_rows_are_pointed_out(stage):
    usual = stage()
    older = replace(usual, outsider_codes=usual.outsider_codes[usual.outsider_codes[:, 1] > 40])
    assert membership_figures(older, Membership(variants=["tables"]))["blind"]["interval"][0] > 0.6


def test_the_headline_is_not_scored_on_the_cases_that_chose_it():
    truths, choosing = np.arange(100) % 2 == 0, np.arange(100) < 50
    guesses = {"lucky": np.where(choosing, truths, 0.0), "sound": np.where(choosing, 0.0, truths)}
    figures = scoring.with_headline(
        "auc", guesses, lambda g, m: scoring.auc_figures(truths[m], g[m]), choosing
    )
    assert (figures["variant"], figures["auc"]) == ("lucky", 0.5)
