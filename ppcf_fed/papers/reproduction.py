"""From a paper's scenario to a folder with its metrics and its report."""

import json
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ppcf_fed import progress as progress_bars
from ppcf_fed.errors import InputError
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.folder import staged
from ppcf_fed.simulation.scenario.papers import Paper

METRICS_VERSION = 1
FEWEST_PATIENTS = 10  # of each outcome, on each side of the split
# Each paper's own table, by its rows, positive rows and columns. Adult also goes round without its test part.
OWN_TABLES = {"thesis": {(5_110, 249, 11)}, "poster": {(48_842, 11_687, 13), (32_561, 7_841, 13)}}


@dataclass(frozen=True)
class Reproduction:
    folder: Path
    metrics: dict[str, Any]
    failures: tuple[str, ...] = ()  # one that fails raises instead

    def __str__(self) -> str:
        table = "the bundled nhanes table" if self.metrics["bundled_table"] else self.metrics["table"]
        return (
            f"Reproduced the {self.metrics['paper']} on {table}. NOT PRIVATE: there is no release.\n"
            "Only you can read these files:\n"
            f"Metrics  {self.folder / 'metrics.json'}\n"
            f"Report   {self.folder / 'report.html'}"
        )


def reproduce(paper: Paper, out: Path, *, progress: bool = True) -> Reproduction:
    scenario = paper.scenario
    cohort, schema, table = load_cohort(scenario), scenario.data.table_schema, scenario.data.train
    assert table
    sides = [schema.labels(rows) for rows in (cohort.pooled, cohort.test)]
    if min(min(labels.sum(), (~labels).sum()) for labels in sides) < FEWEST_PATIENTS:
        raise InputError(
            f"{table}: the training and the test rows each need {FEWEST_PATIENTS} patients of each outcome. "
            "Give a larger table."
        )
    size = sum(map(len, sides)), sum(int(labels.sum()) for labels in sides), len(schema.columns)
    with staged(out) as draft, progress_bars.shown(progress):
        if (out / "release").exists() or (out / "sweep.csv").exists():
            raise InputError(f"{out}: holds another kind of run. Give the {paper.paper} another folder.")
        # These are slow to import, so any fault in the input is reported first.
        import torch

        from ppcf_fed.threads import one_thread

        study, report = (import_module(f"{__package__}.{paper.paper}.{part}") for part in ("study", "report"))
        start = time.process_time()
        with one_thread(), torch.random.fork_rng():
            torch.manual_seed(paper.seed)
            figures = study.conduct(paper, cohort)
        metrics = {
            "format_version": METRICS_VERSION,
            "private": False,
            "table": table.name,
            "bundled_table": paper.data.train is None,
            "comparable": size in OWN_TABLES[paper.paper],
            **paper.model_dump(exclude={"data"}),
            **figures,
            "seconds": {"processor": time.process_time() - start},
        }
        (draft / "metrics.json").write_text(json.dumps(metrics, indent=2, allow_nan=False))
        report.write_report(draft, metrics)
    return Reproduction(out, metrics)
