import re

import pytest

from ppcf_fed.evaluation.reports import claims
from ppcf_fed.evaluation.reports.results import Estimate, mean_of
from ppcf_fed.evaluation.reports.sweep import sweep_answers
from tests.reports.made_up import budgets


def test_the_answer_is_the_smallest_epsilon_and_what_federation_costs_there(quickstart):
    classifier, synthetic = sweep_answers(budgets(quickstart.metrics))
    assert classifier.startswith(
        "With secure, ε = 2 is the smallest tried that is shown to keep AUC within 0.02"
    )
    assert re.search(r"costs there: AUC was 0\.003 ± 0\.00\d lower with secure than with central", classifier)
    assert "ε = 4" in synthetic


def test_nothing_is_claimed_that_the_intervals_do_not_show(quickstart):
    noisy = sweep_answers(budgets(quickstart.metrics, noise=0.03))[0]
    assert "no ε tried is shown" in noisy and "no difference in AUC is shown" in noisy
    single = sweep_answers(budgets(quickstart.metrics, settings=[("sweep.repeats", 1)]))[0]
    assert "in one run" in single and "may be chance" in single


def test_a_sweep_of_trust_alone_compares_secure_with_central(quickstart):
    answer = sweep_answers(budgets(quickstart.metrics, settings=[("privacy.epsilon", 1)]))[0]
    assert re.fullmatch(r"AUC was 0\.006 ± 0\.00\d lower at trust = secure than at trust = central\.", answer)


@pytest.mark.parametrize(
    ("losses", "smallest"),
    [
        ([(0.05, 0.01), (0.015, 0.01), (0.005, 0.01)], "2"),  # the mean alone would say 1
        ([(0.0, 0.01), (0.03, 0.01), (0.0, 0.01)], "2"),  # the first was luck
        ([(0.0, 0.01), (0.0, 0.05), (0.0, 0.01)], "0"),
        ([(0.0, 0.05), (0.0, 0.05), (0.0, 0.05)], None),
    ],
)
def test_the_smallest_epsilon_needs_its_whole_interval(losses, smallest):
    assert (
        claims.smallest_epsilon({str(n): Estimate(*loss) for n, loss in enumerate(losses)}, 0.02) == smallest
    )


def test_runs_with_one_seed_count_once(quickstart):
    runs = budgets(quickstart.metrics)
    assert f"{mean_of(runs, 'without_noise', 'auc'):.3f}" == "0.850 ± 0.124"


def test_the_page_says_what_was_run_and_accounts_for_every_run(sweep_page):
    page = " ".join(re.sub("<[^>]*>", "", sweep_page.read_text()).split())
    assert page.index("is the smallest tried") < page.index("What was run")
    for text in (
        "Sweep report: budgets",
        "Table: nhanes/train.csv, nhanes/test.csv",
        "hospitals.count = 7",
        "Runs: 51, for 60 combinations",
        "all 48 private releases",
        "3 releases have no guarantee",
        "In 3 of 51 runs the release carries a warning",
        "It is mostly noise.",
        "A gain by joining is shown for 1 of 5 hospitals",
        "A gain by adapting the release is shown for 2 of 5 hospitals",
    ):
        assert text in page
    assert len(set(re.findall(r'href="runs/[^/]+/report.html"', sweep_page.read_text()))) == 51
