import os
import sys

import pytest
from hypothesis import settings

import ppcf_fed
from ppcf_fed.cli import main
from ppcf_fed.plugins import registry
from tests.support import patients, record, scenario_for, two_layers

# Ray's workers would otherwise give way to the other tests, and crawl.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "patients.csv"
    patients(5000).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def recording(table):
    return record(scenario_for(table, privacy={"noise_seed": 1}))


@pytest.fixture(scope="session")
def network_recording(table):
    with registry.lent("classifiers", two_layers) as kind:
        return record(scenario_for(table, privacy={"noise_seed": 1}, classifier={"kind": kind}))


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    out = tmp_path_factory.mktemp("quickstart")
    return ppcf_fed.run("quickstart", out, {"privacy.noise_seed": 0}, progress=False)


@pytest.fixture
def hasty_network(monkeypatch):
    monkeypatch.setattr("ppcf_server.classifier.network.FIRST_STEPS", 30)
    monkeypatch.setattr("ppcf_server.classifier.network.LATER_STEPS", 1)


@pytest.fixture
def ppcf(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit code, output and messages."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["ppcf", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call
