"""The commands and the Python that the docs show, run as they are written."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.processes import free_port

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def run(script, folder):
    for name in ("scenarios", "Makefile"):
        (folder / name).symlink_to(ROOT / name)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "no_proxy": "localhost"}
    log = folder / "log"
    with log.open("w") as output:
        options = {"cwd": folder, "env": environment, "stdout": output, "stderr": output}
        shell = subprocess.Popen(["bash", "-ec", script], start_new_session=True, **options)
    try:
        assert shell.wait() == 0, log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return log.read_text()


def test_the_readme(tmp_path):
    # This environment is set up already, and `make test` is what is running.
    script = blocks("README.md", "sh").replace("make test", ":").replace("make ", f"make -o setup BIN={BIN} ")
    assert "Patient 0: " in run(script, tmp_path)
    assert (tmp_path / "runs/demo/report.html").exists()


def test_the_tutorial(tmp_path):
    printed = run(blocks("docs/tutorial.md", "sh").replace("8000", str(free_port())), tmp_path)
    for text in ('"counterfactuals"', '"status":"ok"', "No faults", "2 of 2 runs are done"):
        assert text in printed
    assert "linkage" in (tmp_path / "runs/attacked/metrics.json").read_text()


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                if anchor and target.exists()
                else []
            )
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


@pytest.mark.parametrize(
    "page", [p.name for p in sorted(ROOT.glob("docs/*.md")) if "```python" in p.read_text()]
)
def test_the_python_on_each_page_runs(page, quickstart, tmp_path, monkeypatch):
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    shutil.copytree(quickstart.folder, tmp_path / "runs/demo")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile(blocks(f"docs/{page}", "python"), page, "exec"), names)
    assert names.keys() - {"__name__", "__builtins__"}


def test_the_notebook_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT / "examples")
    cells = json.loads(Path("explain-xgboost.ipynb").read_text())["cells"]
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), {})
    assert "Patient 1: " in capsys.readouterr().out
