import pytest

from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.threads import one_thread


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


@pytest.fixture
def stage(quickstart):
    """The quickstart's release and rows, under other settings. Its shadow runs follow those."""

    def make(settings=None):
        keys = {"privacy.noise_seed": 0, "synthesizer.discriminators": "wide", "hospitals.count": 2}
        scenario = load_scenario("quickstart", (keys | (settings or {})).items())
        cohort = load_cohort(scenario)
        return Stage(scenario, quickstart.release, cohort.hospitals, cohort.test)

    return make


@pytest.fixture
def hasty_server(monkeypatch):
    """Fitting the generator takes most of a run's time, and has no bearing on what hospitals send."""
    from ppcf_server.ctgan.generator import GeneratorTrainer

    fit = GeneratorTrainer.fit
    monkeypatch.setattr(
        GeneratorTrainer, "fit", lambda self, steps, *a, **k: fit(self, min(steps, 2), *a, **k)
    )
    monkeypatch.setattr("ppcf_server.ctgan.wide.RESTARTS", 0)
    monkeypatch.setattr("ppcf_server.seam.BACKGROUND_ROWS", 1000)
    monkeypatch.setattr("ppcf_server.ctgan.deep.JUDGED_ROWS", 10)
