"""`ppcf run`: from a scenario to a folder with a release, its metrics and a report."""

import json
from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

from ppcf_fed import progress as progress_bars
from ppcf_fed.provider.provider import Provider
from ppcf_fed.release.model import open_release
from ppcf_fed.release.summary import promise
from ppcf_fed.report.run import write_run_report
from ppcf_fed.scenario import load_scenario
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.folder import staged


class Run(Provider):
    """A finished run: its `folder` and `metrics`, and its release, ready to use."""

    def __init__(self, folder: Path, metrics: dict[str, Any]) -> None:
        super().__init__(open_release(folder))
        self.folder, self.metrics = folder, metrics

    def __str__(self) -> str:
        ours, baseline = (self.metrics[key]["auc"] for key in ("classifier", "without_noise"))
        auc = (
            "needs both outcomes in the test rows"
            if ours is None
            else f"{ours:.3f} ({baseline:.3f} with no privacy)"
        )
        lines = [
            fill(promise(self.manifest), 100),
            f"Classifier AUC       {auc}",
            f"Two-column distance  {self.metrics['synthetic']['tvd2']:.3f} (0 is identical to the real rows)",
            f"Release              {self.folder / 'release'}",
            f"Report               {self.folder / 'report.html'}",
        ]
        return "\n".join(lines)


def run(
    scenario: str | Path | Mapping[str, Any],
    out: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> Run:
    """Run a scenario file, a bundled scenario or a mapping. `settings` replaces its dotted keys."""
    loaded = load_scenario(scenario, (settings or {}).items())
    cohort = load_cohort(loaded)
    with staged(Path(out)) as draft, progress_bars.shown(progress):
        from ppcf_fed.simulation.experiment import conduct  # slow to import, so faults are reported first

        metrics = conduct(loaded, cohort, draft)
        (draft / "metrics.json").write_text(json.dumps(metrics, indent=2))
        write_run_report(draft)
    return Run(Path(out), metrics)
