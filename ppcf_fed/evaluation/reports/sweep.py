"""The report of a sweep. Its layout follows from which keys were swept."""

from pathlib import Path

from ppcf_fed.evaluation.reports import attacks, findings, panel_plots
from ppcf_fed.evaluation.reports.measures import ATTACKS, MEASURES
from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.panel import EPSILON, TRUST, Panel, is_number
from ppcf_fed.evaluation.reports.results import Result, grouped, mean_of
from ppcf_fed.evaluation.reports.verdict import SCOPE


def write_sweep_report(folder: Path, results: list[Result], earlier_runs: int) -> None:
    done = [result for result in results if not result.error]
    keys = [
        key
        for key in results[0].variant.settings
        if key != "seed" and len({r.setting(key) for r in results}) > 1
    ]
    # Numbers make the best x axis, and `trust` the best lines.
    keys.sort(
        key=lambda key: (key != EPSILON, not all(is_number(r.setting(key)) for r in results), key == TRUST)
    )
    across = keys.pop(0) if keys else None
    apart = keys.pop(keys.index(TRUST) if TRUST in keys else 0) if keys else None
    panels = grouped(done, lambda result: ", ".join(f"{key} = {result.setting(key)}" for key in keys))
    write_page(
        folder,
        "sweep.html",
        results=results,
        failed=[result for result in results if result.error],
        repeats=len({result.variant.scenario.seed for result in results}),
        total=findings.total_spent(done),
        panels={name: Panel(runs, across, apart) for name, runs in panels.items()},
        earlier_runs=earlier_runs,
        panel_plots=panel_plots,
        measures=MEASURES,
        attack_measures=[measure for measure in ATTACKS if mean_of(done, *measure.path)],
        attacks=attacks,
        scope=SCOPE,
        mean_of=mean_of,
    )
