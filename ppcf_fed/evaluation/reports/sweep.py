"""The report of a sweep. Its layout follows from which keys were swept."""

from pathlib import Path

from ppcf_fed.evaluation.reports import attacks, claims, findings, grid, panel_plots
from ppcf_fed.evaluation.reports.measures import ATTACKS, FIDELITY, HEADLINES, MEASURES, Measure
from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.panel import EPSILON, TRUST, Panel, is_number
from ppcf_fed.evaluation.reports.results import Result, difference, grouped, mean_of
from ppcf_fed.evaluation.reports.verdict import Verdict, verdict_over

# These keys change what the attacks meet, and not the release, so its figures are not set out by them.
OF_ATTACKS_ONLY = ("attacks.", *(f"explanations.{key}." for key in ("source", "noise", "model", "threshold")))


def write_sweep_report(folder: Path, name: str, results: list[Result], earlier_runs: int) -> None:
    done = [result for result in results if not result.error]
    write_page(
        folder,
        "sweep.html",
        name=name,
        results=results,
        runs=list({result.name: result for result in results}.values()),
        done=done,
        varied=_varied(results),
        repeats=len({result.variant.scenario.seed for result in results}),
        earlier_runs=earlier_runs,
        verdict=sweep_verdict(results),
        answers=sweep_answers(results),
        total=findings.total_spent(done),
        panels=_release_panels(results),
        attack_panels=_panels(done, _varied(results)),
        outside=not all(run.variant.scenario.explanations.of_release for run in done),
        measures=[measure for measure in MEASURES if _has(done, measure)],
        with_losses=[measure for measure in HEADLINES if _has(done, measure)],
        attack_measures=[measure for measure in ATTACKS if mean_of(done, *measure.path)],
        fidelity=FIDELITY,
        attacks=attacks,
        claims=claims,
        grid=grid,
        panel_plots=panel_plots,
        mean_of=mean_of,
        difference=difference,
    )


def sweep_answers(results: list[Result]) -> list[str]:
    """What the sweep found about the classifier and the synthetic rows, a paragraph each."""
    # After the attacks' verdict, an AUC could be taken for an attack's, or a baseline's.
    subject = "The release itself: " if any("attacks" in result.metrics for result in results) else ""
    return [
        subject + (f"Where {name}: {answer}" if name else answer)
        for name, panel in _release_panels(results).items()
        for answer in claims.answers(panel)
    ]


def sweep_verdict(results: list[Result]) -> Verdict | None:
    keys = _varied(results)
    runs = [
        (", ".join(f"{key} = {run.setting(key)}" for key in keys), run.metrics)
        for run in results
        if "attacks" in run.metrics
    ]
    return verdict_over(runs) if runs else None


def _has(results: list[Result], measure: Measure) -> bool:
    """Whether it is a figure of these runs' kind of outcome."""
    section, key = measure.path
    return any(key in result.metrics.get(section, ()) for result in results)


def _varied(results: list[Result]) -> list[str]:
    swept = results[0].variant.settings
    return [key for key in swept if key != "seed" and len({r.setting(key) for r in results}) > 1]


def _release_panels(results: list[Result]) -> dict[str, Panel]:
    keys = [key for key in _varied(results) if not f"{key}.".startswith(OF_ATTACKS_ONLY)]
    return _panels([result for result in results if not result.error], keys)


def _panels(results: list[Result], keys: list[str]) -> dict[str, Panel]:
    # Numbers make the best x axis, and `trust` the best lines.
    keys = sorted(
        keys,
        key=lambda key: (key != EPSILON, not all(is_number(r.setting(key)) for r in results), key == TRUST),
    )
    across = keys.pop(0) if keys else None
    apart = keys.pop(keys.index(TRUST) if TRUST in keys else 0) if keys else None
    groups = grouped(results, lambda result: ", ".join(f"{key} = {result.setting(key)}" for key in keys))
    return {name: Panel(runs, across, apart) for name, runs in groups.items()}
