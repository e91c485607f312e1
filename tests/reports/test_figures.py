import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.calibration import calibration_curve

from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.metrics import subgroup_figures
from ppcf_fed.evaluation.reports.run import best_guess, write_run_report
from ppcf_fed.provider import Provider
from ppcf_fed.simulation.scenario import BUNDLED


@given(st.integers(1, 5000), st.floats(0, 1))
def test_a_shares_interval_is_wilsons(cases, share):
    hits = round(share * cases)
    expected = stats.binomtest(hits, cases).proportion_ci(method="wilson")
    assert scores.wilson(hits / cases, cases) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(("positives", "negatives", "shift"), [(20, 200, 1.2), (20, 20, 0), (150, 850, 2)])
def test_an_aucs_interval_holds_the_truth(positives, negatives, shift):
    random, labels = np.random.default_rng(0), np.arange(positives + negatives) < positives
    truth = stats.norm.cdf(shift / math.sqrt(2))
    found = [scores.auc_interval(labels, random.normal(shift * labels)) for _ in range(1000)]
    assert 0.92 < np.mean([low <= truth <= high for low, high in found]) < 0.975


def test_a_perfect_auc_of_few_patients_is_not_certain():
    labels = np.arange(40) < 20
    assert scores.auc_interval(labels, labels * 1.0) == pytest.approx((0.839, 1), abs=0.001)


def test_the_calibration_curve_is_scikit_learns():
    random = np.random.default_rng(0)
    risks = random.random(1000)
    labels = random.random(1000) < risks**2
    shares, means = calibration_curve(labels, risks, n_bins=10, strategy="quantile")
    bands = scores.calibration(labels, risks)
    assert [band["positive_share"] for band in bands] == pytest.approx(shares)
    assert [band["mean_risk"] for band in bands] == pytest.approx(means)


@given(st.lists(st.integers(0, 300), min_size=1, max_size=8))
def test_no_band_shows_a_few_patients_or_parts_equal_risks(counts):
    risks = np.repeat(np.linspace(0.1, 0.9, len(counts)), counts)
    bands = scores.calibration(np.arange(len(risks)) % 2 == 0, risks)
    assert all(band["patients"] >= scores.FEWEST for band in bands)
    assert len({band["mean_risk"] for band in bands}) == len(bands) <= np.count_nonzero(counts)


def test_the_best_guess_is_that_of_randomised_response():
    assert best_guess(math.log(3), 0) == pytest.approx(0.75)
    assert best_guess(math.log(3), 0.2) == pytest.approx(0.2 + 0.8 * 0.75)
    assert best_guess(1e6, 1e-6) == 1


def test_a_subgroups_figures_are_those_of_its_patients(quickstart):
    women = pd.read_csv(BUNDLED / "nhanes/test.csv").query("sex == 'Female'")
    ill, risks = (women.diabetes == "yes").to_numpy(), quickstart.predict_proba(women)[:, 1]
    flagged = risks >= quickstart.manifest.threshold
    group = quickstart.metrics["subgroups"]["sex"]["Female"]
    assert (group["rows"]["test"], group["classifier"]["positives"]) == (len(women), ill.sum())
    assert [group["classifier"][key] for key in ("sensitivity", "specificity", "mean_risk")] == pytest.approx(
        [flagged[ill].mean(), 1 - flagged[~ill].mean(), risks.mean()]
    )
    answered = quickstart.explain(women[flagged], k=1).counterfactuals.map(bool).mean()
    assert group["explanations"]["coverage_low"] <= answered <= group["explanations"]["coverage_high"]


def test_a_small_group_has_no_figure_and_an_absent_one_is_called_so(quickstart, tmp_path):
    rows, schema = quickstart.task.synthetic, quickstart.task.schema
    ethnicity, ill = rows[:, schema.names.index("ethnicity")], schema.labels(rows)
    test = np.r_[
        rows[ethnicity == 0][:1], rows[(ethnicity == 1) & ill][:10], rows[(ethnicity == 1) & ~ill][:90]
    ]
    figures = subgroup_figures(quickstart, None, None, (test, rows, rows[ethnicity != 2]))
    single, few_ill, absent, *_ = figures["ethnicity"].values()
    assert set(single["classifier"].values()) == {None}
    assert few_ill["auc"] is few_ill["classifier"]["sensitivity"] is None
    assert few_ill["classifier"]["positive_share"] == 0.1
    assert (absent["rows"]["synthetic"], absent["tvd1"]) == (0, None)

    write_run_report(
        tmp_path, quickstart, json.loads(json.dumps(quickstart.metrics | {"subgroups": figures}))
    )
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("too few for any figure", "absent from the test rows", ">absent<"))


def test_the_advice_on_sharing_follows_the_promise(quickstart, tmp_path):
    seeded = (quickstart.folder / "report.html").read_text()
    assert "Do not share this release" in seeded and "Nothing from this run" in seeded
    assert "Only the <code>release" not in seeded and "What ε" not in seeded

    manifest = quickstart.manifest.model_copy(update={"private": True})
    write_run_report(tmp_path, Provider(replace(quickstart.release, manifest=manifest)), quickstart.metrics)
    page = (tmp_path / "report.html").read_text()
    for text in ("Only the <code>release", "more than <strong>74%", "2 or more hospitals acting together"):
        assert text in page
