import pytest

from ppcf_fed.evaluation.reports.sweep import write_sweep_report
from tests.reports.made_up import budgets


@pytest.fixture(scope="session")
def sweep_page(quickstart, tmp_path_factory):
    folder = tmp_path_factory.mktemp("budgets")
    write_sweep_report(folder, "budgets", budgets(quickstart.metrics, settings=[("hospitals.count", 7)]), 0)
    return folder / "report.html"
