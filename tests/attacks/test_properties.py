import pytest

from ppcf_fed.evaluation.attacks.property import Property
from ppcf_fed.evaluation.attacks.property import game as properties
from ppcf_fed.privacy import secure_aggregation

pytestmark = pytest.mark.usefixtures("hasty_server")

SETTINGS = {"synthesizer.discriminators": "both", "hospitals.count": 4, "privacy.epsilon": 8}
SEX = Property(column="sex", shadows=8)


def aucs(figures):
    return {name: found["auc"] for name, found in figures["variants"].items()}


def test_the_secure_sum_hides_whose_property_it_is_but_not_the_cohorts(stage, monkeypatch):
    keys = iter(range(1000))  # masks are random, so they are made repeatable
    monkeypatch.setattr(secure_aggregation, "new_private_key", lambda: next(keys).to_bytes(16) * 2)
    monkeypatch.setattr("ppcf_server.federation.secrets.token_hex", lambda size: "0" * size)
    found = aucs(properties.play(stage(SETTINGS), SEX))
    assert found["cohort"] > 0.9
    assert max(found["hospital"], found["hospital-sums"]) < 0.85


def test_without_the_secure_sum_the_server_learns_it(stage):
    found = aucs(properties.play(stage(SETTINGS | {"privacy.trust": "local"}), SEX))
    assert min(found.values()) > 0.95


def test_a_property_that_was_never_planted_is_not_found(stage, monkeypatch):
    monkeypatch.setattr(properties, "LEFT_OUT", 0)
    monkeypatch.setattr(properties, "ODDS", 1)
    figures = properties.play(stage({"privacy.trust": "local", "hospitals.count": 4}), SEX)
    assert all(found["interval"][0] < 0.5 for found in figures["variants"].values())
