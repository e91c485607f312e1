"""Time and memory of whole commands: python -m benchmarks.scale [hospitals | sweep | interfaces]"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import ppcf_fed
from benchmarks.made_up import tables, write_table
from ppcf_fed.scenario import BUNDLED


def ppcf(*arguments: object, cores: int | None = None) -> tuple[float, float]:
    """The command's seconds, and its peak memory in GB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "ppcf_fed", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def _made_up(scratch: Path, rows: int) -> list[str]:
    """Writes a table with so many training rows, and gives the options that use it."""
    subprocess.run([sys.executable, "-m", "benchmarks.scale", "table", scratch, str(rows)], check=True)
    files = {"train": "train.csv", "test": "test.csv", "schema": "columns.yaml"}
    return [f"--set=data.{key}={scratch / name}" for key, name in files.items()]


def hospitals(scratch: Path) -> None:
    for count in (100, 1_000):
        options = [*_made_up(scratch, 1_000 * count), f"--set=hospitals.count={count}", "--set=runtime=local"]
        seconds, memory = ppcf("run", "large", "--out", scratch / "out", *options)
        metrics = json.loads((scratch / "out/metrics.json").read_text())
        rows, training, auc = (
            metrics["rows"]["train"],
            metrics["seconds"]["train"],
            metrics["classifier"]["auc"],
        )
        print(
            f"{count} hospitals, {rows:,} rows: {training:.0f} s of training, "
            f"{seconds:.0f} s in all, {memory:.2f} GB, {metrics['federation']}, AUC {auc:.3f}, "
            f"against {metrics['without_noise']['auc']:.3f} without noise"
        )


def sweep(scratch: Path) -> None:
    options = ["--set=runtime=ray", "--set=sweep.repeats=30"]
    one, two = (ppcf("run", "quickstart", "--out", scratch / str(n), *options, cores=n)[0] for n in (1, 2))
    print(f"30 runs on Ray: {one:.0f} s on one core, {two:.0f} s on two, {one / two:.2f} times as fast")


def interfaces(scratch: Path) -> None:
    release = scratch / "out"
    print("run quickstart: {:.1f} s, {:.2f} GB".format(*ppcf("run", "quickstart", "--out", release)))
    provider = ppcf_fed.load(release)
    provider.sample(100_000).to_csv(scratch / "many.csv", index=False)
    for patients in (BUNDLED / "nhanes/patient.csv", scratch / "many.csv"):
        frame = pd.read_csv(patients)
        for name in ("predict", "explain", "sample"):
            command = ppcf(name, release, *(["-n", len(frame)] if name == "sample" else [patients]))[0]
            start = time.perf_counter()
            getattr(provider, name)(len(frame) if name == "sample" else frame)
            python = time.perf_counter() - start
            print(f"{name}, {len(frame):,} rows: command {command:.2f} s, Python {python:.3f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["table"]:  # in a process of its own, so that its memory is not counted
        write_table(Path(sys.argv[2]), *next(tables(int(sys.argv[3]) * 5 // 4))[1:])
        sys.exit()
    for benchmark in (hospitals, sweep, interfaces):
        if benchmark.__name__ in sys.argv or not sys.argv[1:]:
            with TemporaryDirectory() as folder:
                benchmark(Path(folder))
