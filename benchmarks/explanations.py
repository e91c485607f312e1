"""Explanations: beside dice-ml, after retraining, and for models from outside.

python -m benchmarks.explanations FOLDER... [--parts dice lasting outside cores]

Each folder has train.csv, test.csv and columns.yaml. `outside` needs xgboost, and uses NICE if it is there.
"""

import argparse
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import ppcf_fed
from benchmarks import black_boxes, lasting
from benchmarks.black_boxes import K, query_for, timed
from benchmarks.datasets import DELTA, Dataset, load_dataset
from benchmarks.optimum import against_optimum
from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.methods import dice
from ppcf_fed.explain.query import Query
from ppcf_fed.provider import Provider
from ppcf_fed.release.frames import to_frame

BATCH, LARGE_BATCH, SEARCHED_EXHAUSTIVELY = 1_000, 100_000, 30
PATIENTS = {"random": 100, "genetic": 10, "kdtree": 30, "gradient": 3}


def by_patient(query: Query, owners: np.ndarray, rows: Codes) -> pd.DataFrame:
    """Of completed rows, only distinct ones that win and keep the rules count."""
    good = query.task.wins(rows) & query.keeps_the_rules(owners, rows)
    kept = np.unique(np.c_[owners, rows][good], axis=0)
    own, rows = query.own[kept[:, 0]], kept[:, 1:]
    each = pd.DataFrame({"distance": query.task.distance(own, rows), "changes": (own != rows).sum(axis=1)})
    table = each.groupby(kept[:, 0]).mean().reindex(query.everyone)
    counts = {"answers": kept[:, 0], "valid": owners[good], "returned": owners}
    return table.assign(**{name: np.bincount(who, minlength=len(table)) for name, who in counts.items()})


def compare(provider: Provider, own: Codes, variant: str) -> dict[str, Any]:
    """Distances are those of the nearest answers, as dice-ml seeks no others. Our time is the default's."""
    # dice-ml keeps only the schema's rules, and need not stay within the population.
    query = query_for(provider, own, dice={"variant": variant}).among(np.arange(len(own)), 0, usual=False)
    frame = to_frame(provider.task.schema, own)
    dice.proposals(query, 0)  # its set-up is not timed
    provider.explain(frame[:1], K)
    found, theirs_ms, ours_ms = [], [], []
    for patient in query.everyone:
        rows, elapsed = timed(dice.proposals, query, patient)
        found.append(rows)
        theirs_ms.append(elapsed)
        ours_ms.append(timed(provider.explain, frame[patient : patient + 1], K)[1])
    owners = np.repeat(query.everyone, list(map(len, found)))
    theirs = by_patient(query, owners, query.completed(owners, query.project(owners, np.concatenate(found))))
    ours = by_patient(query, *answer(query_for(provider, own, confidence=0)))
    both = (theirs.answers > 0) & (ours.answers > 0)
    pairs = {
        "valid %": [100 * t.valid.sum() / max(t.returned.sum(), 1) for t in (ours, theirs)],
        "with any": [(t.answers > 0).sum() for t in (ours, theirs)],
        "with k": [(t.answers == K).sum() for t in (ours, theirs)],
        "distance": [t.distance[both].mean() for t in (ours, theirs)],
        "changes": [t.changes[both].mean() for t in (ours, theirs)],
        "mean ms": [np.mean(ours_ms), np.mean(theirs_ms)],
        "median ms": [np.median(ours_ms), np.median(theirs_ms)],
    }
    return {"method": variant, "patients": len(own)} | {
        n: f"{a:.4g} / {b:.4g}" for n, (a, b) in pairs.items()
    }


def beside_dice(provider: Provider, own: Codes, variants: list[str]) -> None:
    table = [compare(provider, own[: PATIENTS[variant]], variant) for variant in variants]
    print(pd.DataFrame(table).to_string(index=False))
    batch = to_frame(provider.task.schema, np.resize(own, (BATCH, own.shape[1])))
    print(f"A batch of {BATCH:,}: {timed(provider.explain, batch, K)[1] / BATCH:.2f} ms a patient")
    for confidence in (0, 0.9):
        query = query_for(provider, own[:SEARCHED_EXHAUSTIVELY], confidence=confidence)
        print(f"Beyond the optimum at a confidence of {confidence}: {against_optimum(query, *answer(query))}")


def on_every_core(provider: Provider, own: Codes) -> None:
    batch = to_frame(provider.task.schema, np.resize(own, (LARGE_BATCH, own.shape[1])))
    start = time.perf_counter()
    provider.explain(batch, K)
    print(f"{LARGE_BATCH:,} flagged patients: {time.perf_counter() - start:.0f} s")


def releases(data: Dataset, schema: Path | None, count: int, kept: Path) -> list[Provider]:
    """Private runs of five hospitals at ε = 1, each with its own noise. Any already `kept` is reused."""
    folders = [kept / (data.name + "-rules" * bool(schema)) / str(seed) for seed in range(count)]
    for seed, folder in enumerate(folders):
        if not folder.exists():
            settings = {"hospitals.count": 5, "seed": seed, "privacy.noise_seed": seed}
            ppcf_fed.fit(
                data.folder / "train.csv", schema or data.folder / "columns.yaml", 1, DELTA, settings
            ).save(folder)
    return list(map(ppcf_fed.load, folders))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--parts", nargs="+", default=["dice", "lasting", "outside"])
    parser.add_argument("--schema", type=Path, help="other rules than the folder's own")
    parser.add_argument("--methods", nargs="*", default=list(PATIENTS))
    parser.add_argument("--releases", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a folder in which releases are kept for another time")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for data in map(load_dataset, options.folders):
        with TemporaryDirectory() as scratch, threadpool_limits(1):
            count = options.releases if "lasting" in options.parts else 1
            runs = releases(data, options.schema, count, options.keep or Path(scratch))
            own = np.ascontiguousarray(data.test[~runs[0].task.wins(data.test)])
            print(
                f"\n{data.name}, {'no' if runs[0].task.additive else 'a'} hidden layer (ours / theirs)",
                flush=True,
            )
            if "dice" in options.parts:
                beside_dice(runs[0], own, options.methods)
            if "lasting" in options.parts:
                lasting.report(data, runs, patients=100)
            if "outside" in options.parts:
                print(black_boxes.compare(data, runs[0], patients=30).to_string(index=False))
            if "cores" in options.parts:
                on_every_core(runs[0], own)


if __name__ == "__main__":
    main()
