"""One scenario, trained and refereed."""

import json
import time
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation import metrics as evaluation
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.evaluation.reports.run import write_run_report
from ppcf_fed.explain.task import Task
from ppcf_fed.release.model import MANIFEST, Release, open_release
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.release.spending import LEDGER, Spending
from ppcf_fed.release.summary import summary
from ppcf_fed.settings import Privacy, Synthesizer
from ppcf_fed.simulation.cohort import Cohort, row_hashes
from ppcf_fed.simulation.parties import Host, federate, in_process
from ppcf_fed.simulation.scenario.model import Scenario

METRICS_VERSION = 1
HOSPITALS_MEASURED = 100
FEWEST_ATTACKED = 50

# The runs of a sweep mostly share one baseline.
_baselines: dict[str, Task] = {}


def conduct(scenario: Scenario, cohort: Cohort, folder: Path, host: Host = in_process) -> Figures:
    """Train, measure, and write the release, the metrics and the report into `folder`."""
    groups = _groups(scenario, cohort)
    if scenario.attacks.names():
        _require_rows(groups[0], cohort.test)
    # Under `alone` each hospital has a release, and the first one's stands for the run.
    folders = [folder / "release", *(folder / "alone" / str(n + 1) for n in range(1, len(groups)))]
    start = time.perf_counter()
    traffic = [
        federate(scenario, group, release, host) for group, release in zip(groups, folders, strict=True)
    ]
    seconds = time.perf_counter() - start
    for release in folders if scenario.explanations.baseline else ():
        _withhold(release)
    releases = list(map(open_release, folders))
    baseline = Task(releases[0]) if scenario.privacy.trust == "none" else _baseline(scenario, cohort)
    each = [_measure(scenario, cohort, release, baseline) for release in releases]
    metrics: Figures = {
        "format_version": METRICS_VERSION,
        "private": False,
        **_average(each),
        "without_noise": evaluation.classifier_figures(baseline, cohort.test),
        "federation": {"hospitals": len(cohort.hospitals), **asdict(traffic[0])},
        "rows": {"train": len(cohort.pooled), "test": len(cohort.test)},
        "hospitals": _by_hospital(cohort, releases),
        "seconds": {"train": seconds},
    }
    if scenario.attacks.names():
        from ppcf_fed.evaluation.attacks.playing import (  # scikit-learn is slow to import
            Stage,
            attack_figures,
        )

        start = time.perf_counter()
        stage = Stage(scenario, releases[0], Spending.read(folders[0]), groups[0], cohort.test)
        metrics |= {"provider": scenario.explanations.model_dump(), "attacks": attack_figures(stage)}
        metrics["seconds"]["attacks"] = time.perf_counter() - start
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2))
    write_run_report(folder, scenario.explanations.policy)
    return metrics


def _groups(scenario: Scenario, cohort: Cohort) -> list[dict[str, Codes]]:
    """Who trains with whom. Beyond this and the noise, every `trust` is the same protocol."""
    if scenario.privacy.trust == "central":
        return [{"curator": cohort.pooled}]
    if scenario.privacy.trust == "alone":
        return [{name: codes} for name, codes in cohort.hospitals.items()]
    return [cohort.hospitals]


def _require_rows(hospitals: dict[str, Codes], test: Codes) -> None:
    for rows, kind in ((sum(map(len, hospitals.values())), "training"), (len(test), "test")):
        if rows < FEWEST_ATTACKED:
            raise InputError(
                f"attacks: {rows} {kind} rows are too few to attack. Give at least {FEWEST_ATTACKED}."
            )


def _withhold(folder: Path) -> None:
    """A run that studies a baseline is marked as not private, though no real row enters its release."""
    manifest = open_release(folder).manifest.model_copy(update={"private": False})
    spending = Spending.read(folder).model_copy(update={"private": False})
    texts = {MANIFEST: manifest.model_dump_json(indent=2), LEDGER: spending.model_dump_json(indent=2)}
    for name, text in (texts | {"summary.txt": summary(manifest, spending)}).items():
        (folder / name).write_bytes(text.encode())


def _baseline(scenario: Scenario, cohort: Cohort) -> Task:
    """The classifier of `trust: none`. Without noise, how the rows are split makes no difference."""
    noiseless = Scenario.model_construct(
        data=scenario.data,
        classifier=scenario.classifier,
        privacy=Privacy(trust="none"),
        synthesizer=Synthesizer(discriminators="wide", rows=1),
    )
    key = (
        noiseless.training(1).model_dump_json()
        + sha256(np.sort(row_hashes(cohort.pooled, 0)).data).hexdigest()
    )
    if key not in _baselines:
        if len(_baselines) >= 32:
            _baselines.clear()
        with TemporaryDirectory() as scratch:
            federate(noiseless, {"everyone": cohort.pooled}, Path(scratch, "release"))
            _baselines[key] = Task(open_release(Path(scratch)))
    return _baselines[key]


def _measure(scenario: Scenario, cohort: Cohort, release: Release, baseline: Task) -> Figures:
    task = Task(release)
    synthetic = next(sample_batches(release, scenario.synthesizer.rows, scenario.seed, {}))
    return {
        "classifier": evaluation.classifier_figures(task, cohort.test),
        "synthetic": evaluation.synthetic_figures(task.schema, cohort.pooled, synthetic),
        "explanations": evaluation.explanation_figures(task, baseline, cohort.test, scenario.explanations),
        "subgroups": evaluation.subgroup_figures(task, baseline, scenario.data.subgroups, cohort, synthetic),
    }


def _by_hospital(cohort: Cohort, releases: list[Release]) -> Figures:
    """How well each hospital's model serves that hospital's own test patients."""
    tasks = [Task(release) for release in releases[:HOSPITALS_MEASURED]]
    figures = {}
    for position, (name, train) in enumerate(list(cohort.hospitals.items())[:HOSPITALS_MEASURED]):
        test = cohort.test[cohort.test_homes == position]
        auc = evaluation.auc(tasks[position % len(tasks)], test)
        figures[name] = {"train_rows": len(train), "test_rows": len(test), "auc": auc}
    return figures


def _average(each: list[Figures]) -> Figures:
    """Every single figure is the mean over the releases. Curves are those of the first."""
    merged = dict(each[0])
    for key, value in merged.items():
        if isinstance(value, dict):
            merged[key] = _average([figures[key] for figures in each])
        elif not isinstance(value, list):
            known = [figures[key] for figures in each if figures[key] is not None]
            merged[key] = float(np.mean(known)) if known else None
    return merged
