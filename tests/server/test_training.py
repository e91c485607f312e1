import numpy as np
import pytest

from ppcf_fed.evaluation import metrics as evaluation
from ppcf_fed.evaluation import scores
from ppcf_fed.explain.task import Task
from tests.support import patients, record, scenario_for


def synthetic(run):
    return run.release.model.generator.sample(20_000, np.random.default_rng(0))


def test_the_quickstart_is_useful_in_few_exchanges(quickstart):
    assert quickstart.metrics["classifier"]["auc"] > 0.76
    assert quickstart.metrics["synthetic"]["tvd2"] < 0.1
    assert quickstart.metrics["federation"]["exchanges"] <= 25


def test_the_encoding_keeps_spikes_blanks_and_the_true_range(recording):
    rows = recording.scenario.data.table_schema.rows(synthetic(recording))
    assert (rows[:, 2] == 0).mean() == pytest.approx(0.7, abs=0.03)
    assert np.isnan(rows[:, 1]).mean() == pytest.approx(0.1, abs=0.03)
    assert (rows[:, 2] > 1300).mean() < 0.01


@pytest.mark.parametrize("discriminators", ["wide", "deep"])
def test_each_discriminator_alone_teaches_the_generator_a_dependence(table, discriminators):
    settings = {"synthesizer.discriminators": discriminators, "privacy.epsilon": 4, "privacy.noise_seed": 0}
    run = record(scenario_for(table), settings)
    spent_on = {charge.purpose for charge in run.federation.charges["hospital-1"]}
    assert {p for p in spent_on if "discriminators" in p} == {f"{discriminators} discriminators"}
    assert len(run.grid.exchanges) <= 25
    real, fake = (
        np.corrcoef(codes[:, 0], codes[:, 4])[0, 1] for codes in (run.cohort.pooled, synthetic(run))
    )
    assert real > 0.4
    assert fake == pytest.approx(real, abs=0.12)


def test_the_threshold_suits_a_rare_outcome(tmp_path):
    patients(10_000, base_rate=-4.6).to_csv(tmp_path / "rare.csv", index=False)
    run = record(scenario_for(tmp_path / "rare.csv", privacy={"noise_seed": 0}))
    figures = evaluation.classifier_figures(Task(run.release), run.cohort.pooled)
    assert figures["positive_share"] == pytest.approx(0.05, abs=0.01)
    assert figures["mean_risk"] == pytest.approx(figures["positive_share"], rel=0.25)
    assert min(figures["sensitivity"], figures["specificity"]) > 0.7


def test_auc_agrees_with_scikit_learn():
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(0)
    labels, risks = random.random(500) < 0.3, random.random(500).round(1)
    assert scores.auc(labels, risks) == pytest.approx(roc_auc_score(labels, risks))
