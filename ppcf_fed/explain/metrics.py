"""How good a set of answers is."""

from typing import Any

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Ints

ODDEST = 0.05  # a row is plausible unless it is among this share of synthetic rows that fit together worst


def answer_figures(query: Query, owners: Ints, rows: Codes) -> dict[str, float | None]:
    task, own, counts = query.task, query.own[owners], np.bincount(owners, minlength=len(query.own))
    pairs = np.nonzero(np.triu(owners[:, None] == owners, 1))
    floor = np.quantile(task.affinity(task.synthetic), ODDEST)
    return {
        "coverage": mean(counts > 0),
        "coverage_of_k": mean(counts == query.request.k),
        "validity": mean(
            (task.flagged(query.scores(owners, rows)[0]) == query.wanted)
            & query.keeps_the_rules(owners, rows)
        ),
        "proximity": mean(task.distance(own, rows)),
        "sparsity": mean((rows != own).sum(axis=1)),
        "diversity": mean(task.distance(rows[pairs[0]], rows[pairs[1]])),
        "plausibility": mean(task.affinity(rows) >= floor),
        "patients_plausibility": mean(task.affinity(own) >= floor),
    }


def mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
