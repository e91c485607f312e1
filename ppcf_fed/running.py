"""`ppcf run`: a scenario is either a study of the product or the reproduction of a paper."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppcf_fed.papers.reproduction import Reproduction, reproduce
from ppcf_fed.simulation import runs
from ppcf_fed.simulation.scenario.papers import load_paper
from ppcf_fed.simulation.sweeps import Sweep


def run(
    scenario: str | Path | Mapping[str, Any],
    out: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
) -> runs.Run | Sweep | Reproduction:
    """Run a scenario file, a bundled scenario or a mapping. `settings` replaces its dotted keys."""
    if paper := load_paper(scenario, (settings or {}).items()):
        return reproduce(paper, Path(out), progress=progress)
    return runs.run(scenario, out, settings, progress=progress)
