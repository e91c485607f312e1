import sys

import pytest
from hypothesis import settings

import ppcf_fed
from ppcf_fed.cli import main
from tests.support import patients, record, scenario_for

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
def quickstart(tmp_path_factory):
    out = tmp_path_factory.mktemp("quickstart")
    return ppcf_fed.run("quickstart", out, {"privacy.noise_seed": 0}, progress=False)


@pytest.fixture
def ppcf(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit code, output and messages."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["ppcf", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call
