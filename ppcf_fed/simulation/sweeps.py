"""A sweep: many runs, each kept as it finishes, then one table and one report over all of them."""

import json
import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import Any

import pandas as pd

from ppcf_fed import progress
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.reports.results import Result, setting_text
from ppcf_fed.evaluation.reports.sweep import sweep_answers, sweep_verdict, write_sweep_report
from ppcf_fed.evaluation.reports.verdict import Verdict
from ppcf_fed.federation.runtimes.ray.cluster import cluster
from ppcf_fed.release.frames import as_text
from ppcf_fed.release.model import CHECKSUMS, MANIFEST
from ppcf_fed.release.writing import restrict
from ppcf_fed.simulation.cohort import Tables, read_tables, tables_key
from ppcf_fed.simulation.folder import WORKSPACE, seal, staged
from ppcf_fed.simulation.jobs import Files, Job, Outcome, perform, write_files
from ppcf_fed.simulation.scenario import Scenario, Variant

SECTIONS = ("classifier", "without_noise", "synthetic", "explanations", "federation", "seconds")


@dataclass(frozen=True)
class Sweep:
    folder: Path
    table: pd.DataFrame  # sweep.csv
    failures: list[str]
    reused: int
    verdict: Verdict | None  # of the attacks
    answers: list[str]  # as the report starts with them
    noisy: int  # runs whose release warns that it is mostly noise

    def __str__(self) -> str:
        runs = self.table["folder"].nunique()
        lines = [
            f"{runs - len(self.failures)} of {runs} runs are done"
            + (f", {self.reused} of them kept from before." if self.reused else "."),
            *([f"\n{self.verdict}"] if self.verdict else []),
            *(f"\n{fill(answer, 100)}" for answer in self.answers),
            *(
                [f"\nWARNING: in {self.noisy} of the runs there is too little data for the ε."]
                if self.noisy
                else []
            ),
            "",
            f"Table   {self.folder / 'sweep.csv'}",
            f"Report  {self.folder / 'report.html'}",
            "Both are measured on real rows, so they are NOT PRIVATE. Only you can read them.",
        ]
        return "\n".join(lines)


def sweep(variants: list[Variant], out: Path, name: str = "") -> Sweep:
    """Do the runs that `out` does not hold yet. `name` is the scenario's, for the report."""
    tables, runs = _read_all(variants), out / "runs"
    with staged(out) as draft:
        if (out / "release").exists():
            raise InputError(f"{out}: holds the release of a single run. Give the sweep another folder.")
        salt = _salt(out / WORKSPACE / "salt")
        jobs = [Job(variant.scenario, rows, salt) for variant, rows in zip(variants, tables, strict=True)]
        distinct = {job.name: job for job in jobs}
        to_do = [job for job in distinct.values() if not (runs / job.name).is_dir()]
        trained = {job.training: runs / job.name for job in jobs if (runs / job.name).is_dir()}
        errors = {}
        with (
            progress.task(f"Running {len(to_do)} runs", len(to_do), quick=not to_do) as advance,
            closing(_perform(to_do, trained)) as outcomes,
        ):
            for job, outcome in outcomes:
                if isinstance(outcome, str):
                    errors[job.name] = outcome
                else:
                    _keep(outcome, runs / job.name, draft)
                    trained.setdefault(job.training, runs / job.name)
                advance(1)
        results = [
            _result(variant, runs / job.name, errors.get(job.name))
            for variant, job in zip(variants, jobs, strict=True)
        ]
        table = pd.DataFrame(map(_row, results))
        table.rename(columns=as_text).to_csv(draft / "sweep.csv", index=False, lineterminator="\n")
        earlier = {path.name for path in runs.glob("*")} - distinct.keys()
        write_sweep_report(draft, name, results, len(earlier))
    each = {result.name: result for result in results}.values()
    failures = [f"The run with {run.description} failed: {run.error}" for run in each if run.error]
    reused, noisy = len(distinct) - len(to_do), sum(bool(run.warning) for run in each)
    return Sweep(out, table, failures, reused, sweep_verdict(results), sweep_answers(results), noisy)


def _read_all(variants: list[Variant]) -> list[Tables]:
    """Every file is read and checked, once, before the first run spends anything."""
    read: dict[str, Tables] = {}

    def tables(scenario: Scenario) -> Tables:
        if (key := tables_key(scenario)) not in read:
            read[key] = read_tables(scenario)
        return read[key]

    return [tables(variant.scenario) for variant in variants]


def _salt(path: Path) -> str:
    if not path.exists() or not path.read_text():
        path.write_text(secrets.token_hex(16))
    return path.read_text()


def _perform(jobs: list[Job], trained: dict[str, Path]) -> Generator[tuple[Job, Outcome], None, None]:
    """Each job's outcome. The caller adds each finished run to `trained` before it takes the next."""
    if jobs and jobs[0].scenario.runtime == "ray":
        with cluster(jobs[0].scenario.ray) as workers:
            from ppcf_fed.simulation.ray_runtime.work import as_tasks

            yield from _in_waves(jobs, trained, partial(as_tasks, workers))
    else:
        yield from _in_waves(jobs, trained, _here)


def _in_waves(
    jobs: list[Job], trained: dict[str, Path], run: Callable[[list[Job]], Iterator[tuple[Job, Outcome]]]
) -> Iterator[tuple[Job, Outcome]]:
    """Jobs with the same training wait for the first of them, so that they are compared on one release."""
    while jobs:
        first = {job.training: job for job in reversed(jobs)}
        wave = {job.name: job for job in jobs if job.training in trained or first[job.training] is job}
        yield from run([replace(job, twin=trained.get(job.training)) for job in wave.values()])
        jobs = [job for job in jobs if job.name not in wave]


def _here(jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
    return ((job, perform(job.scenario, job.tables, job.twins_files())) for job in jobs)


def _keep(files: Files, destination: Path, scratch: Path) -> None:
    """A run's folder appears whole or not at all, so one that exists is a finished run."""
    with TemporaryDirectory(dir=scratch) as temporary:
        folder = Path(temporary, "run")
        write_files(folder, files)
        seal(folder)
        restrict(folder)  # a sweep's releases spend the same patients' budgets many times over
        destination.parent.mkdir(mode=0o700, exist_ok=True)
        folder.rename(destination)


def _result(variant: Variant, run: Path, error: str | None) -> Result:
    if error:
        return Result(variant, run.name, {}, error)
    try:
        metrics = json.loads((run / "metrics.json").read_bytes())
        warning = json.loads((run / "release" / MANIFEST).read_bytes()).get("warning")
        return Result(variant, run.name, metrics, None, (run / "release" / CHECKSUMS).read_text(), warning)
    except (OSError, ValueError):
        raise InputError(f"{run}: this run's files are damaged. Delete the folder to redo it.") from None


def _row(result: Result) -> dict[str, Any]:
    sections = {section: result.metrics.get(section, {}) for section in SECTIONS}
    sections |= {f"attacks.{name}": attack for name, attack in result.metrics.get("attacks", {}).items()}
    figures = {
        f"{name}.{key}": as_text(value) if isinstance(value, str) else value
        for name, section in sections.items()
        for key, value in section.items()
        if not isinstance(value, list | dict)
    }
    settings = {key: as_text(setting_text(value)) for key, value in result.variant.settings.items()}
    status = {"folder": f"runs/{result.name}", "error": as_text(result.error or "")}
    # The swept keys come first, and keep their values where a figure has the same name.
    return settings | figures | settings | status
