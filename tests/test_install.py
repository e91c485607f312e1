"""The package works away from its checkout. It borrows this environment's libraries, to stay quick."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import scenario_for

ROOT = Path(__file__).parents[1]
SHIPPED = ["ppcf_fed", "clients", "server", "scenarios", "pyproject.toml", "README.md", "LICENSE"]
CHECK_ALL = """
import json, ppcf_fed, ppcf_fed.simulation.scenario, ppcf_fed.serving.app
ppcf_fed.serving.app.create_app(ppcf_fed.load("o"))  # it reads the page's files
told = {}
for path in ppcf_fed.simulation.scenario.BUNDLED.glob("*.yaml"):
    try:
        told[path.stem] = ppcf_fed.check(path.stem)
    except ppcf_fed.InputError as error:
        told[path.stem] = str(error)
print(json.dumps(told))
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_quickstart_runs_once_installed(tmp_path, source):
    project, home = tmp_path / "project", tmp_path / "home"
    project.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project / name)
    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=project)
        (package,) = project.glob("dist/*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            call(*git, *step, cwd=project)
        package = f"git+{project.as_uri()}"
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    # A plain path in a .pth file lends the libraries, but not the link to the checkout.
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    install = [
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--ignore-installed",
    ]
    call(tmp_path / "env/bin/python", *install, package)
    shutil.rmtree(project)
    home.mkdir()
    for name in ("server", "clients"):
        (home / f"{name}.py").write_text("raise SystemExit('this file is the user\\'s own')")
    options = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(home)}}
    assert "differentially private" in call(
        tmp_path / "env/bin/ppcf", "run", "quickstart", "--out", "o", **options
    )
    assert (home / "o/report.html").exists()
    where = call(tmp_path / "env/bin/python", "-c", "import ppcf_fed; print(ppcf_fed.__file__)", **options)
    assert where.startswith(str(site))
    if source == "wheel":
        told = json.loads(call(tmp_path / "env/bin/python", "-c", CHECK_ALL, **options))
        assert told.keys() == {path.stem for path in (ROOT / "scenarios").glob("*.yaml")}
        assert "https://archive.ics.uci.edu" in told.pop("heart")
        assert all("https://doi.org" in told.pop(name) for name in ("ist", "survival"))
        assert not {name: text for name, text in told.items() if "No faults" not in text}


def test_an_installed_package_adds_one_plug_in_of_each_kind(table, tmp_path):
    package = shutil.copytree(ROOT / "examples/plugin", tmp_path / "plugin")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site"]
    call(sys.executable, "-m", "pip", "install", *options, package)
    scenario = scenario_for(
        table,
        synthesizer={"kind": "mst", "options": {"selection": "0.2"}},
        classifier={"kind": "descent"},
        explanations={"method": "spheres"},
        attacks=["nearest-row"],
    )
    (tmp_path / "scenario.yaml").write_text(json.dumps(scenario))
    ppcf, out = [sys.executable, "-m", "ppcf_fed"], tmp_path / "out"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    call(*ppcf, "run", tmp_path / "scenario.yaml", "--out", out, env=environment)
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["classifier"]["auc"] > 0.75
    assert metrics["synthetic"]["tvd2"] < 0.15
    assert metrics["explanations"]["patients"]
    assert metrics["attacks"]["nearest-row"]["verdict"]
    assert len(call(*ppcf, "sample", out, "-n", 5).splitlines()) == 6  # with the package gone
