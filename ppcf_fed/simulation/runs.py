"""`ppcf run`: from a scenario to a folder with a release, its metrics and a report."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ppcf_fed import progress as progress_bars
from ppcf_fed.errors import InputError
from ppcf_fed.evaluation.reports.verdict import verdict
from ppcf_fed.policy import Policy
from ppcf_fed.provider import Provider
from ppcf_fed.release.evaluation import Evaluation
from ppcf_fed.release.model import EVALUATION
from ppcf_fed.release.opening import open_release
from ppcf_fed.release.summary import headline
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.folder import publish, staged
from ppcf_fed.simulation.scenario import Scenario, load_variants
from ppcf_fed.simulation.sweeps import Sweep, sweep

SHARE, KEEP = "(may be shared)", "(NOT PRIVATE: only you can read it)"
HEADLINES = {"log_loss": "Log loss", "r2": "R²", "concordance": "Concordance", "auc": "Classifier AUC"}


class Run(Provider):
    """A finished run: its `folder` and `metrics`, and its release, ready to use."""

    failures: tuple[str, ...] = ()  # a single run that fails raises instead

    def __init__(self, folder: Path, metrics: dict[str, Any], policy: Policy) -> None:
        super().__init__(open_release(folder), policy)
        self.folder, self.metrics = folder, metrics

    def __str__(self) -> str:
        evaluation = self.release.records.get(EVALUATION)
        sums = Evaluation.model_validate_json(evaluation) if evaluation else None
        lines = [
            *headline(self.manifest),
            *self._of_models(),
            f"Two-column distance  {self.metrics['synthetic']['tvd2']:.3f} (0 is identical to the real rows)",
            *([f"From private sums, as a deployment would report:\n{sums}"] if sums else []),
            *([f"\n{verdict(self.metrics)}\n"] if "attacks" in self.metrics else []),
            f"Release              {self.folder / 'release'}  {SHARE if self.manifest.private else KEEP}",
            f"Report               {self.folder / 'report.html'}  {KEEP}",
            f"Metrics              {self.folder / 'metrics.json'}  {KEEP}",
        ]
        return "\n".join(lines)

    def _of_models(self) -> Iterator[str]:
        ours, baseline = self.metrics.get("classifier", {}), self.metrics.get("without_noise", {})
        for key, name in HEADLINES.items():
            if key in ours:
                figure = "needs both outcomes in the test rows" if ours[key] is None else f"{ours[key]:.3f}"
                against = "" if baseline.get(key) is None else f" ({baseline[key]:.3f} with no privacy)"
                yield f"{name:<21}{figure}{against}"


def run(
    scenario: str | Path | Mapping[str, Any],
    out: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> Run | Sweep:
    """Run a scenario file, a bundled scenario or a mapping. `settings` replaces its dotted keys."""
    variants = load_variants(scenario, (settings or {}).items())
    with progress_bars.shown(progress):
        if not variants[0].settings:
            return _run_once(variants[0].scenario, Path(out))
        return sweep(variants, Path(out), "" if isinstance(scenario, Mapping) else Path(scenario).stem)


def _run_once(scenario: Scenario, out: Path) -> Run:
    cohort = load_cohort(scenario)
    with staged(out) as draft:
        if (out / "sweep.csv").exists():
            raise InputError(f"{out}: holds a sweep. Give this run another folder.")
        # These are slow to import, so any fault in the input is reported first.
        from ppcf_fed.simulation.experiment import conduct
        from ppcf_fed.simulation.parties import hosted

        def on_release() -> None:
            publish(draft)
            progress_bars.say(f"The release is written to {out / 'release'}. Measuring it now.")

        with hosted(scenario) as host:
            metrics = conduct(scenario, cohort, draft, host, on_release, single=True)
    return Run(out, metrics, scenario.explanations.policy)
