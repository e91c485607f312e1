"""A sweep: many runs, each kept as it finishes, then one table and one report over all of them."""

import json
import secrets
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from ppcf_fed import progress
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.reports.results import Result, setting_text
from ppcf_fed.evaluation.reports.sweep import sweep_verdict, write_sweep_report
from ppcf_fed.evaluation.reports.verdict import Verdict
from ppcf_fed.federation.runtimes.ray.cluster import cluster
from ppcf_fed.release.frames import as_text
from ppcf_fed.release.writing import restrict
from ppcf_fed.simulation.cohort import Tables, read_tables, tables_key
from ppcf_fed.simulation.folder import WORKSPACE, seal, staged
from ppcf_fed.simulation.jobs import Job, Outcome, perform
from ppcf_fed.simulation.scenario import Scenario, Variant

SECTIONS = ("classifier", "without_noise", "synthetic", "explanations", "federation", "seconds")


@dataclass(frozen=True)
class Sweep:
    folder: Path
    table: pd.DataFrame  # sweep.csv
    failures: list[str]
    reused: int
    verdict: Verdict | None  # of the attacks

    def __str__(self) -> str:
        lines = [
            f"{len(self.table) - len(self.failures)} of {len(self.table)} runs are done"
            + (f", {self.reused} of them kept from before." if self.reused else "."),
            *([f"\n{self.verdict}\n"] if self.verdict else []),
            f"Table   {self.folder / 'sweep.csv'}",
            f"Report  {self.folder / 'report.html'}",
            "Both are measured on real rows, so they are NOT PRIVATE. Only you can read them.",
        ]
        return "\n".join(lines)


def sweep(variants: list[Variant], out: Path) -> Sweep:
    tables, runs = _read_all(variants), out / "runs"
    with staged(out) as draft:
        if (out / "release").exists():
            raise InputError(f"{out}: holds the release of a single run. Give the sweep another folder.")
        salt = _salt(out / WORKSPACE / "salt")
        jobs = [Job(variant.scenario, rows, salt) for variant, rows in zip(variants, tables, strict=True)]
        reused = sum((runs / job.name).is_dir() for job in jobs)
        to_do = list({job.name: job for job in jobs if not (runs / job.name).is_dir()}.values())
        errors = {}
        with (
            progress.task(f"Running {len(to_do)} runs", len(to_do), quick=not to_do) as advance,
            closing(_perform(to_do)) as outcomes,
        ):
            for job, outcome in outcomes:
                if isinstance(outcome, str):
                    errors[job.name] = outcome
                else:
                    _keep(outcome, runs / job.name, draft)
                advance(1)
        results = [
            Result(variant, job.name, _metrics(runs / job.name), errors.get(job.name))
            for variant, job in zip(variants, jobs, strict=True)
        ]
        table = pd.DataFrame(map(_row, results))
        table.rename(columns=as_text).to_csv(draft / "sweep.csv", index=False, lineterminator="\n")
        earlier = {path.name for path in runs.glob("*")} - {job.name for job in jobs}
        write_sweep_report(draft, results, len(earlier))
    failures = [
        f"The run with {result.description} failed: {result.error}" for result in results if result.error
    ]
    return Sweep(out, table, failures, reused, sweep_verdict(results))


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


def _perform(jobs: list[Job]) -> Generator[tuple[Job, Outcome], None, None]:
    if jobs and jobs[0].scenario.runtime == "ray":
        with cluster(jobs[0].scenario.ray) as workers:
            from ppcf_fed.simulation.ray_runtime.work import as_tasks

            yield from as_tasks(workers, jobs)
    else:
        yield from ((job, perform(job.scenario, job.tables)) for job in jobs)


def _keep(files: dict[str, bytes], destination: Path, scratch: Path) -> None:
    """A run's folder appears whole or not at all, so one that exists is a finished run."""
    with TemporaryDirectory(dir=scratch) as temporary:
        folder = Path(temporary, "run")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        seal(folder)
        restrict(folder)  # a sweep's releases spend the same patients' budgets many times over
        destination.parent.mkdir(mode=0o700, exist_ok=True)
        folder.rename(destination)


def _metrics(run: Path) -> dict[str, Any]:
    try:
        return json.loads((run / "metrics.json").read_bytes()) if run.is_dir() else {}
    except (OSError, ValueError):
        raise InputError(
            f"{run}: this run's metrics.json is damaged. Delete the folder to redo it."
        ) from None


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
