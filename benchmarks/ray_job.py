"""`ray job submit` on a cluster on loopback, with the example plug-ins: python -m benchmarks.ray_job

It needs Linux, and Ray's job server: pip install "ray[default]". A run and a sweep must each give the release
that `runtime: local` gives.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import yaml

from tests.processes import BIN, family, free_port, listening, offline, wait_until
from tests.support import files, patients, scenario_for

PLUGIN = Path(__file__).parents[1] / "examples/plugin"
SETTINGS = {
    "privacy": {"noise_seed": 5},
    "hospitals": {"count": 3},
    "synthesizer": {"kind": "mst", "rows": 1000},
    "classifier": {"kind": "descent"},
    "evaluation": {"without_noise": False},
}


def write_study(study: Path) -> None:
    """The job's working folder. The plug-ins travel in it, and are installed on no node."""
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", study, PLUGIN]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    patients(2000).to_csv(study / "patients.csv", index=False)
    (study / "scenario.yaml").write_text(
        yaml.safe_dump(scenario_for("patients.csv", **SETTINGS), sort_keys=False)
    )


def main(root: Path) -> None:
    write_study(study := root / "study")
    paths = os.pathsep.join(filter(None, [str(study), os.environ.get("PYTHONPATH")]))
    run = [BIN / "ppcf", "run", "scenario.yaml", "--out"]
    subprocess.run([*run, root / "local"], cwd=study, env=os.environ | {"PYTHONPATH": paths}, check=True)
    port, environment = (
        free_port(),
        offline(root) | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token_hex(32)},
    )
    head = [BIN / "ray", "start", "--head", "--block", "--num-cpus=1", f"--temp-dir={root / 'ray'}"]
    head += [f"--port={free_port()}", f"--dashboard-port={port}", "--object-store-memory=100000000"]
    submit = [
        BIN / "ray",
        "job",
        "submit",
        "--address",
        f"http://127.0.0.1:{port}",
        "--working-dir",
        study,
        "--",
    ]
    with family(head, **environment):
        wait_until(lambda: listening(port) and (root / "ray/ray_current_cluster").exists())
        for name, more in {"run": [], "sweep": ["--set", "sweep.repeats=1"]}.items():
            start, job = time.monotonic(), [*run, root / name, "--set", "runtime=ray", *more]
            subprocess.run([*submit, *job], env=os.environ | environment, check=True)
            (release,) = (root / name).glob("**/release")
            if files(release) != files(root / "local/release"):
                sys.exit(f"The {name}'s release differs from that of `runtime: local`.")
            print(f"The {name} gave the same release, in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
