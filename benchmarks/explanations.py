"""The default search beside dice-ml's four methods: one classifier, the same rules, k = 4.

python -m benchmarks.explanations FOLDER...   (each with train.csv, test.csv and columns.yaml)
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import ppcf_fed
from benchmarks.datasets import load_dataset
from benchmarks.optimum import least_distance, too_many_to_try
from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.methods import dice
from ppcf_fed.explain.query import Query
from ppcf_fed.provider import Provider
from ppcf_fed.release.frames import to_frame

K, BATCH, SEARCHED_EXHAUSTIVELY = 4, 1_000, 50
PATIENTS = {"random": 200, "genetic": 10, "kdtree": 30, "gradient": 3}


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), 1e3 * (time.process_time() - start)


def query_for(provider: Provider, own: Codes, **request: Any) -> Query:
    schema = provider.task.schema
    return Query(
        provider.task, provider.request(k=K, **request), schema.rows(own), own, schema.wanted_decision
    )


def by_patient(query: Query, owners: np.ndarray, rows: Codes) -> pd.DataFrame:
    """Only distinct rows that win and keep the rules count."""
    good = query.wins(rows) & query.permits(owners, rows).all(axis=1)
    kept = np.unique(np.c_[owners, rows][good], axis=0)
    own, rows = query.own[kept[:, 0]], kept[:, 1:]
    each = pd.DataFrame({"distance": query.task.distance(own, rows), "changes": (own != rows).sum(axis=1)})
    table = each.groupby(kept[:, 0]).mean().reindex(query.everyone)
    counts = {"answers": kept[:, 0], "valid": owners[good], "returned": owners}
    return table.assign(**{name: np.bincount(who, minlength=len(table)) for name, who in counts.items()})


def compare(provider: Provider, own: Codes, variant: str) -> dict[str, Any]:
    query, frame = query_for(provider, own, dice={"variant": variant}), to_frame(provider.task.schema, own)
    dice.proposals(query, 0)  # its set-up is not timed
    provider.explain(frame[:1], K)
    found, theirs_ms, ours_ms = [], [], []
    for patient in query.everyone:
        rows, elapsed = timed(dice.proposals, query, patient)
        found.append(rows)
        theirs_ms.append(elapsed)
        ours_ms.append(timed(provider.explain, frame[patient : patient + 1], K)[1])
    theirs = by_patient(query, np.repeat(query.everyone, list(map(len, found))), np.concatenate(found))
    ours = by_patient(query, *answer(query_for(provider, own)))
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


def against_optimum(provider: Provider, own: Codes) -> str:
    query = query_for(provider, own, fixed=too_many_to_try(provider.task))
    owners, rows = answer(query)
    answered, firsts = np.unique(owners, return_index=True)
    least = np.array([least_distance(query, patient) for patient in query.everyone])
    excess = provider.task.distance(own[answered], rows[firsts]) / least[answered] - 1
    return (
        f"{len(answered)} of the {np.isfinite(least).sum()} who have an answer got one; the first is "
        f"{excess.mean():.2%} beyond the optimum on average and {excess.max():.2%} at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--schema", type=Path, help="other rules than the folder's own")
    parser.add_argument("--methods", nargs="*", default=list(PATIENTS))
    options = parser.parse_args()
    for data in map(load_dataset, options.folders):
        settings = {"privacy.noise_seed": 0} | ({"data.schema": options.schema} if options.schema else {})
        with TemporaryDirectory() as scratch, threadpool_limits(1):
            ppcf_fed.run(data.scenario(1, 0), scratch, settings, progress=False)
            provider = ppcf_fed.load(scratch)
            own = np.ascontiguousarray(data.test[~provider.task.wins(data.test)])
            print(f"\n{data.name}, {'no' if provider.task.additive else 'a'} hidden layer (ours / theirs)")
            table = [compare(provider, own[: PATIENTS[variant]], variant) for variant in options.methods]
            print(pd.DataFrame(table).to_string(index=False))
            batch = to_frame(data.schema, np.resize(own, (BATCH, own.shape[1])))
            print(f"A batch of {BATCH:,}: {timed(provider.explain, batch, K)[1] / BATCH:.2f} ms a patient")
            print(against_optimum(provider, own[:SEARCHED_EXHAUSTIVELY]), flush=True)


if __name__ == "__main__":
    main()
