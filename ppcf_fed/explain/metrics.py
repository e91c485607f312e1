"""How good a set of answers is."""

from typing import Any

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.population import Residuals
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Ints

STRANGE_TAIL = 0.005  # of the real rows' residuals, on either side
MOST_REAL_ROWS = 20_000


def answer_figures(query: Query, owners: Ints, rows: Codes, real: Codes) -> dict[str, float | None]:
    """Plausibility is judged by the `real` rows, as the generator would be judging itself."""
    task, own, counts = query.task, query.own[owners], np.bincount(owners, minlength=len(query.own))
    pairs = np.nonzero(np.triu(owners[:, None] == owners, 1))
    risks, log_odds = query.scores(owners, rows)
    numbers = np.flatnonzero(task.moves.mutable & task.numeric)
    sample = real[:: 1 + len(real) // MOST_REAL_ROWS]
    residuals = Residuals(task.schema, sample, task.schema.predictors, numbers)
    confidences = task.confidences(rows, risks, log_odds) if task.uncertainty else np.empty(0)
    return {
        "coverage": mean(counts > 0),
        "coverage_of_k": mean(counts == query.request.k),
        "validity": mean((task.flagged(risks) == query.wanted) & query.keeps_the_rules(owners, rows)),
        "proximity": mean(task.distance(own, rows)),
        "sparsity": mean((rows != own).sum(axis=1)),
        "diversity": mean(task.distance(rows[pairs[0]], rows[pairs[1]])),
        "plausibility": mean(~residuals.strange(own, rows, STRANGE_TAIL).any(axis=1)),
        "patients_plausibility": mean(~residuals.in_a_tail(query.own, STRANGE_TAIL).any(axis=1)),
        "confidence": mean(confidences),
        "fragile": mean(query.request.is_fragile(confidences)),
    }


def mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None
