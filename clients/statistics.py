"""The exact integer vectors that a hospital adds to sums. One row moves each by its `sensitivity` at most."""

import numpy as np

from ppcf_fed.federation.messages import Counts, Gradient
from ppcf_fed.frozen import Ints
from ppcf_fed.models.classifier import influence
from ppcf_fed.models.tables import count
from ppcf_fed.privacy.noise import GRID
from ppcf_fed.schema import Codes, Schema

ROWS_AT_ONCE = 4_096


def statistic(query: Counts | Gradient, codes: Codes, schema: Schema) -> Ints:
    if isinstance(query, Counts):
        tables = count(query.tables, codes)
        return np.concatenate([weight * cells for weight, cells in zip(query.weights, tables, strict=True)])
    total = np.zeros(query.projection.shape[1], np.int64)
    for start in range(0, len(codes), ROWS_AT_ONCE):
        total += row_gradients(query, codes[start : start + ROWS_AT_ONCE], schema).sum(axis=0)
    return total


def row_gradients(query: Gradient, codes: Codes, schema: Schema) -> Ints:
    inputs = query.classifier.features.times(codes, query.projection)
    risks = query.classifier.risk(codes)
    weights = influence(risks, np.linalg.norm(inputs, axis=1), query.clip)
    inputs *= (weights * (risks - schema.labels(codes)) * (GRID - 1) / query.clip)[:, None]
    return inputs.astype(np.int64)  # rounds towards zero, so it cannot lengthen a row
