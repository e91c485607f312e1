"""Ours beside the central tools: python -m benchmarks.quality FOLDER... [--method NAME]... [--epsilon E]...

Each run is added to the results file as it ends, and one that is there already is not run again.
"""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from benchmarks.datasets import SCORED_ROWS, Dataset, load_dataset
from benchmarks.peers import synthesizers
from benchmarks.peers.opacus_classifier import best_aucs
from benchmarks.score import score
from ppcf_fed.evaluation import metrics as evaluation
from ppcf_fed.evaluation.reports.results import estimate
from ppcf_fed.explain.task import Task
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.parties import federate
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.threads import one_thread

KEYS = ["table", "epsilon", "method", "seed"]
FIGURES = {
    "tvd2": ".4f",
    "tvd3": ".4f",
    "detection": ".3f",
    "synthetic_auc": ".3f",
    "classifier_auc": ".3f",
    "cpu_seconds": ".1f",
}
SKEWED = {"hospitals.count": 20, "hospitals.split": "label-skew"}
OURS: dict[str, dict[str, Any]] = {
    "ours": {},
    "wide": {"synthesizer.discriminators": "wide"},
    "deep": {"synthesizer.discriminators": "deep"},
    "no-privacy": {"privacy.trust": "none"},
    "skewed-20": SKEWED,
    "central": {"privacy.trust": "central", "hospitals.count": 1},
    **{kind: {"synthesizer.kind": kind} for kind in ("dp-gan", "dp-wgan", "dp-cgan")},
}
DEFAULT_METHODS = ["real", "ours", "opacus", *synthesizers.METHODS]


def main(
    folders: Annotated[list[Path] | None, typer.Argument(help="With none, only print the results.")] = None,
    method: Annotated[list[str], typer.Option(help=f"Or: {', '.join(OURS)}.")] = DEFAULT_METHODS,
    epsilon: list[float] = [1, 4],  # noqa: B006
    repeats: Annotated[int, typer.Option(help="Runs of ours.")] = 10,
    peer_repeats: int = 3,
    cpu_limit: Annotated[int, typer.Option(help="CPU seconds for one run of a peer.")] = 900,
    results: Path = Path("benchmarks/results/quality.csv"),
    environments: Annotated[Path, typer.Option(help="Where the peers are installed.")] = Path("runs/peers"),
) -> None:
    if not results.exists():
        results.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns=[*KEYS, *FIGURES]).to_csv(results, index=False)
    done = set(pd.read_csv(results)[KEYS].itertuples(index=False, name=None))
    for dataset, budget, name in product(map(load_dataset, folders or []), epsilon, method):
        runs = range(repeats if name in OURS else peer_repeats)
        seeds = [seed for seed in runs if (dataset.name, budget, name, seed) not in done]
        with one_thread():
            for seed, figures in zip(
                seeds, _run(name, dataset, budget, seeds, environments, cpu_limit), strict=True
            ):
                row = dict(zip(KEYS, (dataset.name, budget, name, seed), strict=True)) | figures
                line = pd.DataFrame([row], columns=[*KEYS, *FIGURES]).round(4)
                line.to_csv(results, mode="a", header=False, index=False)
    print(summary(pd.read_csv(results)))


def _run(
    method: str, dataset: Dataset, epsilon: float, seeds: list[int], environments: Path, cpu_limit: int
) -> Iterator[dict[str, Any]]:
    if method == "opacus" and seeds:
        aucs, seconds = best_aucs(dataset, epsilon, len(seeds))
        yield from ({"classifier_auc": auc, "cpu_seconds": seconds} for auc in aucs)
        return
    for seed in seeds:
        if method == "real":  # distances of a bootstrap sample, and the AUC of the rows themselves
            sample = np.random.default_rng(seed).choice(dataset.train, len(dataset.train))
            yield score(dataset, sample, learn_from=dataset.train)
        elif method in OURS:
            yield _ours(dataset, epsilon, seed, OURS[method])
        else:
            rows, seconds = synthesizers.synthesize(method, dataset, epsilon, seed, environments, cpu_limit)
            yield ({} if rows is None else score(dataset, rows)) | {"cpu_seconds": seconds}


def _ours(dataset: Dataset, epsilon: float, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
    start = time.process_time()
    scenario = load_scenario(dataset.scenario(epsilon, seed), settings.items())
    release = federate(scenario, load_cohort(scenario).hospitals).release
    seconds = time.process_time() - start
    rows = next(sample_batches(release, SCORED_ROWS, seed, {}))
    return score(dataset, rows) | {
        "classifier_auc": evaluation.auc(Task(release), dataset.test),
        "cpu_seconds": seconds,
    }


def summary(results: pd.DataFrame) -> str:
    """Means with 95% intervals, as a Markdown table. A run that did not finish has only its seconds."""
    lines = [["table", "ε", "method", "runs", *FIGURES], ["---"] * (4 + len(FIGURES))]
    for (table, epsilon, method), runs in results.groupby(KEYS[:3]):
        finished = runs[list(FIGURES)[:-1]].notna().any(axis=1).sum()
        count = str(finished) if finished == len(runs) else f"{finished} of {len(runs)} finished"
        cells = [
            format(found, style) if (found := estimate(runs[key].dropna())) else ""
            for key, style in FIGURES.items()
        ]
        lines.append([table, f"{epsilon:g}", method, count, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    typer.run(main)
