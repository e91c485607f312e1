"""The exact integer vectors of queries. One row moves each by its `sensitivity` at most."""

from functools import reduce

import numpy as np

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.federation.moments import Moments
from ppcf_fed.federation.queries import (
    Counts,
    Gradient,
    Losses,
    NetworkGradient,
    Risks,
    RowQuery,
    TreeGradient,
)
from ppcf_fed.federation.tallies import Tallies, slots_of, tallied
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import influence
from ppcf_fed.models.tables import count
from ppcf_fed.privacy.noise import GRID

ROWS_AT_ONCE = 4_096


def statistic(query: RowQuery, codes: Codes, schema: Schema) -> Ints:
    """Worked out in pieces, so that no request can find a hospital's size by exhausting its memory."""
    pieces = (codes[start : start + ROWS_AT_ONCE] for start in range(0, max(len(codes), 1), ROWS_AT_ONCE))
    if isinstance(query, Counts):
        order = schema.free_first if query.free_first else slice(None)
        return reduce(np.add, (_weighted_counts(query, piece[:, order]) for piece in pieces))
    if isinstance(query, Moments):
        order = schema.free_first if query.free_first else slice(None)
        return reduce(np.add, (query.total(piece[:, order]) for piece in pieces))
    if isinstance(query, Tallies):
        tallies, sizes = query.read(schema), query.sizes
        return reduce(np.add, (tallied(slots_of(tallies, piece, schema), sizes) for piece in pieces))
    if isinstance(query, Risks):
        return reduce(np.add, (_bands(query, piece, schema) for piece in pieces))
    if isinstance(query, Losses):
        return reduce(np.add, (_row_losses(query, piece, schema).sum(axis=0) for piece in pieces))
    return reduce(np.add, (row_gradients(query, piece, schema).sum(axis=0) for piece in pieces))


def _weighted_counts(query: Counts, codes: Codes) -> Ints:
    tables = count(query.tables, codes)
    return np.concatenate([weight * cells for weight, cells in zip(query.weights, tables, strict=True)])


def _bands(query: Risks, codes: Codes, schema: Schema) -> Ints:
    bands, risks = len(query.cuts) + 1, query.classifier.risk(codes)
    labels, weights = query.response.of(schema, codes, risks)
    cells, kept = np.searchsorted(query.cuts, risks, side="right"), np.floor(GRID * weights)
    counts = [np.bincount(cells + bands * (labels > 0.5), kept, 2 * bands)]
    if query.response.seen:
        counts.append(np.bincount(cells, GRID - kept, bands))
    return np.concatenate(counts).astype(np.int64)


def _row_losses(query: Losses, codes: Codes, schema: Schema) -> Ints:
    losses = query.head.losses(schema, codes, query.classifier.risk(codes))
    shares = np.c_[np.ones(len(codes)), np.fmin(losses, query.caps).clip(0) / query.caps]
    return np.asarray(query.step * shares, np.int64)


def row_gradients(query: Gradient, codes: Codes, schema: Schema) -> Ints:
    inputs = _directions(query, codes)
    risks = query.classifier.risk(codes)
    labels, weights = query.response.of(schema, codes, risks)
    weights *= influence(risks, np.linalg.norm(inputs, axis=1), query.clip, query.response.reach)
    inputs *= (weights * (risks - labels) * (GRID - 1) / query.clip)[:, None]
    return inputs.astype(np.int64)  # rounds towards zero, so it cannot lengthen a row


def _directions(query: Gradient, codes: Codes) -> Floats:
    """The slope of each row's log-odds, along each direction that the query asks about."""
    if isinstance(query, TreeGradient):
        return query.trees.contrasts(query.classifier.features, codes)
    slopes = query.classifier.terms_times(codes, query.projection)
    if isinstance(query, NetworkGradient):
        from ppcf_clients.network import network_slopes  # torch and Opacus take seconds to import

        slopes += network_slopes(query, codes)
    return slopes
