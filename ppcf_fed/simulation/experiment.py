"""One scenario, trained and evaluated."""

import json
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from ppcf_fed.evaluation.adapting import adapting_figures
from ppcf_fed.evaluation.classifier import hospital_figures
from ppcf_fed.evaluation.metrics import Figures, Later, header, release_figures
from ppcf_fed.evaluation.reports.run import write_run_report
from ppcf_fed.explain.task import Task
from ppcf_fed.provider import Provider
from ppcf_fed.release.model import LEDGER, Release
from ppcf_fed.release.opening import open_release
from ppcf_fed.release.spending import Spending
from ppcf_fed.release.writing import write_release
from ppcf_fed.simulation.aside import aside
from ppcf_fed.simulation.cohort import Cohort
from ppcf_fed.simulation.comparison import without_noise
from ppcf_fed.simulation.parties import Host, federate, groups, in_process
from ppcf_fed.simulation.scenario.model import Scenario
from ppcf_fed.simulation.shadows import shadow_run

HOSPITALS_MEASURED = 100
HOSPITALS_ADAPTED = 20


def conduct(
    scenario: Scenario,
    cohort: Cohort,
    folder: Path,
    host: Host = in_process,
    on_release: Callable[[], None] = lambda: None,
    *,
    single: bool = False,
) -> Figures:
    """Train, and write the release into `folder`. Then measure it, and write the metrics and the report.

    A `single` run, unlike a sweep's, counts the answers that outlast a second private run, and may take a
    second core.
    """
    _require_attackable(scenario, cohort)
    with aside(scenario, cohort) if single else nullcontext(partial) as later:
        baseline = later(_baseline, scenario, cohort)
        retrained = later(_retrained, scenario, cohort) if single else None
        start = time.perf_counter()
        trained = [federate(scenario, group, host) for group in groups(scenario, cohort.hospitals)]
        seconds = time.perf_counter() - start
        releases = [_withheld(t.release) if scenario.explanations.baseline else t.release for t in trained]
        # Under `alone` each hospital has a release, and the first one's stands for the run.
        for number, release in enumerate(releases, 1):
            write_release(folder / (f"alone/{number}" if number > 1 else "release"), release)
        on_release()
        federation = {"hospitals": len(cohort.hospitals), **asdict(trained[0].traffic)}
        return _measure(scenario, cohort, folder, releases, federation, seconds, baseline(), retrained)


def measure_again(scenario: Scenario, cohort: Cohort, folder: Path) -> Figures:
    """As `conduct`, where `folder` holds a run that was trained alike, but served or attacked otherwise."""
    earlier = json.loads((folder / "metrics.json").read_bytes())
    others = sorted(folder.glob("alone/*"), key=lambda path: int(path.name))
    releases = [open_release(path) for path in (folder / "release", *others)]
    _require_attackable(scenario, cohort)
    federation, seconds = earlier["federation"], earlier["seconds"]["train"]
    return _measure(scenario, cohort, folder, releases, federation, seconds, _baseline(scenario, cohort))


def _measure(
    scenario: Scenario,
    cohort: Cohort,
    folder: Path,
    releases: list[Release],
    federation: Figures,
    seconds: float,
    baseline: Release | None,
    retrained: Later | None = None,
) -> Figures:
    if scenario.privacy.trust == "none" and _compares(scenario):
        baseline = releases[0]
    providers = [Provider(release, scenario.explanations.policy) for release in releases]
    terms = cohort.pooled, cohort.test, baseline, scenario.data.subgroups
    metrics: Figures = {
        **_average(
            [
                release_figures(providers[0], *terms, retrained, cohort.test_patients),
                *(release_figures(other, *terms, None, cohort.test_patients) for other in providers[1:]),
            ]
        ),
        **header(cohort.pooled, cohort.test, cohort.test_patients),
        "federation": federation,
        "hospitals": _by_hospital(scenario, cohort, releases),
        "seconds": {"train": seconds},
    }
    if scenario.attacks.names():
        from ppcf_fed.evaluation.attacks.playing import Stage, attack_metrics, own_model

        start, hospitals = time.perf_counter(), groups(scenario, cohort.hospitals)[0]
        stage = Stage(scenario, releases[0], hospitals, cohort.test, own_model(scenario))
        metrics |= attack_metrics(stage)
        metrics["seconds"]["attacks"] = time.perf_counter() - start
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2))
    write_run_report(folder, providers[0], metrics)
    return metrics


def _require_attackable(scenario: Scenario, cohort: Cohort) -> None:
    if scenario.attacks.names():
        from ppcf_fed.evaluation.attacks.playing import own_model, require_rows  # slow to import

        require_rows(groups(scenario, cohort.hospitals)[0], cohort.test)
        own_model(scenario)


def _withheld(release: Release) -> Release:
    """A run that studies a baseline is marked as not private, though no real row enters its release."""
    spending = Spending.of_release(release).model_copy(update={"private": False})
    manifest = release.manifest.model_copy(update={"private": False})
    return replace(release, manifest=manifest, records={**release.records, LEDGER: spending.as_json()})


def _compares(scenario: Scenario) -> bool:
    return scenario.evaluation.without_noise and bool(scenario.data.table_schema.target)


def _baseline(scenario: Scenario, cohort: Cohort) -> Release | None:
    if scenario.privacy.trust == "none" or not _compares(scenario):
        return None
    return without_noise(scenario.data.table_schema, scenario.classifier, cohort.pooled)


def _retrained(scenario: Scenario, cohort: Cohort) -> Release | None:
    """The same training with other noise. It is only measured, and never written."""
    if scenario.privacy.trust == "none" or not _compares(scenario):
        return None
    seed = scenario.privacy.noise_seed
    privacy = scenario.privacy.model_copy(update={"noise_seed": None if seed is None else seed + 1})
    return shadow_run(scenario.model_copy(update={"privacy": privacy}), groups(scenario, cohort.hospitals)[0])


def _by_hospital(scenario: Scenario, cohort: Cohort, releases: list[Release]) -> Figures:
    """How well each hospital's model serves that hospital's own test patients."""
    tasks = [Task(release) for release in releases[:HOSPITALS_MEASURED] if release.model.classifier]
    unlike = scenario.hospitals.files or scenario.hospitals.split not in ("iid", "size-skew")
    adapting = HOSPITALS_ADAPTED if tasks and unlike and scenario.privacy.trust != "alone" else 0
    figures = {}
    for position, (name, train) in enumerate(list(cohort.hospitals.items())[:HOSPITALS_MEASURED]):
        test = cohort.test[cohort.test_homes == position]
        found = hospital_figures(tasks[position % len(tasks)], test) if tasks else {}
        if position < adapting:
            found |= adapting_figures(releases[0], train, test)
        figures[name] = {"train_rows": len(train), "test_rows": len(test), **found}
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
