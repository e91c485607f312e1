"""Runs inside a peer's own environment: worker.py METHOD EPSILON DELTA ROWS JOB.npz OUT.npy

JOB holds the table, and each column's number of cells: 0 for a number that is scaled to [0, 1].
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd


class ShufflingNumpy:
    """NumPy, but ties sort at random. mbi 1.1 deals values in row order, which invents correlations."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    @staticmethod
    def argsort(keys: np.ndarray, kind: str) -> np.ndarray:
        shuffled = np.random.permutation(len(keys))
        return shuffled[np.argsort(keys[shuffled], kind=kind)]


def fit(
    method: str, table: pd.DataFrame, sizes: list[int], epsilon: float, delta: float
) -> Callable[[int], Any]:
    if method == "aim-dpmm":
        from dpmm.models.aim import AIMGM

        aim = AIMGM(epsilon=epsilon, delta=delta, domain=dict(zip(table, sizes, strict=True)), n_jobs=1)
        aim.fit(table)
        return aim.generate

    from snsynth import Synthesizer, transform

    if method != "dpctgan":
        import mbi.markov_random_field

        mbi.markov_random_field.np = ShufflingNumpy()
    transformers = []
    for size in sizes:
        step = (
            transform.LabelTransformer(nullable=False)
            if size
            else transform.MinMaxTransformer(lower=0, upper=1)
        )
        if size and method == "dpctgan":
            step = transform.ChainTransformer([step, transform.OneHotEncoder()])
        step.fit(range(size))  # the public domain, which the peer gets for free
        transformers.append(step)
    synthesizer = Synthesizer.create(method, epsilon=epsilon, delta=delta, verbose=True)
    synthesizer.fit(table, transformer=transform.TableTransformer(transformers))
    return synthesizer.sample


def main(method: str, epsilon: str, delta: str, rows: str, job: str, out: str) -> None:
    values, sizes = (np.load(job)[key] for key in ("values", "sizes"))
    table = pd.DataFrame(
        {f"c{i}": values[:, i].astype(int if size else float) for i, size in enumerate(sizes)}
    )
    sample = fit(method, table, sizes.tolist(), float(epsilon), float(delta))
    np.save(out, sample(int(rows))[list(table)].to_numpy(float))


if __name__ == "__main__":
    main(*sys.argv[1:])
