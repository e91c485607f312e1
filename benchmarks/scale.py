"""Time and memory of whole commands: python -m benchmarks.scale [hospitals | sweep | interfaces | widths]

With PPCF_PYTHON set to the interpreter of another installation, the commands are that one's.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import yaml

import ppcf_fed
from benchmarks.made_up import long_list, tables, wide, write_table


def ppcf(*arguments: object, cores: int | None = None) -> tuple[float, float]:
    """The command's seconds, and its peak memory in GB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    process = subprocess.Popen(
        [os.environ.get("PPCF_PYTHON", sys.executable), "-P", "-m", "ppcf_fed", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def _made_up(scratch: Path, rows: int) -> list[str]:
    """Writes a table with so many training rows, and gives the options that use it."""
    subprocess.run([sys.executable, "-m", "benchmarks.scale", "table", scratch, str(rows)], check=True)
    return _options(scratch)


def _options(scratch: Path) -> list[str]:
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


def widths(scratch: Path) -> None:
    for make, sizes in ((wide, (20, 100, 200)), (long_list, (20, 2_000))):
        for size in sizes:
            write_table(scratch, *make(size))
            seconds, memory = ppcf(
                "run", "quickstart", "--out", scratch / f"{make.__name__}{size}", *_options(scratch)
            )
            print(f"{make.__name__}, {size:,}: {seconds:.1f} s, {memory:.2f} GB", flush=True)


def sweep(scratch: Path) -> None:
    options = ["--set=runtime=ray", "--set=sweep.repeats=30"]
    one, two = (ppcf("run", "quickstart", "--out", scratch / str(n), *options, cores=n)[0] for n in (1, 2))
    print(f"30 runs on Ray: {one:.0f} s on one core, {two:.0f} s on two, {one / two:.2f} times as fast")


def interfaces(scratch: Path) -> None:
    """Every command and its Python call, on a made-up table. `benchmarks.serving` adds HTTP."""
    print("run quickstart: {:.1f} s, {:.2f} GB".format(*ppcf("run", "quickstart", "--out", scratch / "demo")))
    print(f"--help: {ppcf('--help')[0]:.2f} s")
    for rows, patients in ((2_000, 1), (500_000, 100_000)):
        _made_up(folder := scratch / str(rows), rows)
        table, draft, out, asked = (folder / name for name in ("train.csv", "draft.yaml", "out", "asked.csv"))
        target = yaml.safe_load((folder / "columns.yaml").read_text())["target"]
        _both(
            rows, ["init", table, "--target", target, "--out", draft], partial(ppcf_fed.init, table, target)
        )
        _both(rows, ["check", draft], partial(ppcf_fed.check, draft))
        _both(
            rows, ["run", draft, "--out", out], partial(ppcf_fed.run, draft, folder / "again", progress=False)
        )
        provider, frame = ppcf_fed.load(out), pd.read_csv(table)
        frame = frame[provider.predict(frame).decision == 1][:patients]
        frame.to_csv(asked, index=False)
        _both(len(frame), ["predict", out, asked], partial(provider.predict, frame))
        _both(len(frame), ["explain", out, asked], partial(provider.explain, frame))
        _both(patients, ["sample", out, "-n", patients], partial(provider.sample, patients))


def _both(rows: int, command: list[object], call: Callable[[], object]) -> None:
    whole, start = ppcf(*command)[0], time.perf_counter()
    call()
    print(
        f"{command[0]}, {rows:,} rows: command {whole:.2f} s, Python {time.perf_counter() - start:.3f} s",
        flush=True,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["table"]:  # in a process of its own, so that its memory is not counted
        write_table(Path(sys.argv[2]), *next(tables(int(sys.argv[3]) * 5 // 4))[1:])
        sys.exit()
    for benchmark in (hospitals, sweep, interfaces, widths):
        if benchmark.__name__ in sys.argv or not sys.argv[1:]:
            with TemporaryDirectory() as folder:
                benchmark(Path(folder))
