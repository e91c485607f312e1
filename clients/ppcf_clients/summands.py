"""A hospital's exact part of a sum, which one patient moves by the charge's `sensitivity` at most.

A query bounds what one row adds. The bound for a patient is set here, for every query alike.
"""

from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from ppcf_clients.statistics import ROWS_AT_ONCE, row_gradients, statistic
from ppcf_fed.data.schema import Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.messages import Sum
from ppcf_fed.federation.queries import Gradient, VisitCounts
from ppcf_fed.frozen import Ints
from ppcf_fed.privacy.noise import GRID


def summand(task: Sum, visits: Visits, schema: Schema) -> Ints:
    """Every visit counts in a gradient. Any other query reads a few visits of each patient, in turns."""
    query = task.query
    if isinstance(query, VisitCounts):
        bands = np.searchsorted(query.cuts, visits.counts, side="right")
        return GRID * np.bincount(bands, minlength=len(query.cuts) + 1)
    if isinstance(query, Gradient):
        parts = (
            _clipped_total(row_gradients(query, piece.codes, schema), piece.starts, task.charge.sensitivity)
            for piece in visits.pieces(ROWS_AT_ONCE)
        )
        return reduce(np.add, parts)
    return statistic(query, task.bound.counted(visits).codes, schema)


def _clipped_total(rows: Ints, starts: Ints, longest: float) -> Ints:
    """The total of the patients' sums, each cut to the length `longest`."""
    layout = np.ones(len(rows), np.int64), np.arange(len(rows)), np.r_[starts, len(rows)]
    sums = csr_array(layout, (len(starts), len(rows))) @ rows
    lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums)) * (1 + 1e-12)  # the squares are exact
    scales = longest / np.maximum(lengths, longest)
    np.multiply(sums, scales[:, None], out=sums, casting="unsafe")  # rounds towards zero, so none grows
    return np.asarray(sums.sum(axis=0))
