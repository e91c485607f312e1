"""A classifier moved towards one hospital's patients, as far as their number bears out.

This is model updating with shrinkage (Steyerberg et al. 2004): a new intercept, a factor on each column's
curve, and a change at each knot, under a Gaussian prior that is centred on the classifier as it is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize
from scipy.sparse import block_diag, csr_array, eye_array, hstack

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier, sigmoid

SPREADS = (0, 0.1, 0.3)  # the prior's, for factors and knots. At 0 only the intercept moves
INTERCEPT_SPREAD = 0.5
FOLDS = 5


class Updated(NamedTuple):
    classifier: Classifier
    risks: Floats  # each row's, from a fit to other patients


def update(
    schema: Schema,
    model: Classifier,
    codes: Codes,
    labels: NDArray[np.bool_],
    weights: Floats,
    patients: Ints,
) -> Updated:
    """The prior's spread is the one that serves held-out patients best."""
    features, before = model.features.of(codes), model.log_odds(codes)
    moves, floors = _moves(schema, model)
    design = features @ moves
    centre = design.mean(axis=0)  # so that the intercept alone sets the mean risk

    def shifts(theta: Floats) -> Floats:
        return theta[0] + design @ theta[1:] - centre @ theta[1:]

    def fit(spread: float, counted: Floats) -> Floats:
        scales = np.r_[INTERCEPT_SPREAD, np.full(len(floors), spread)]

        def objective(standard: Floats) -> tuple[float, Floats]:
            log_odds = before + shifts(standard * scales)
            errors = counted * (sigmoid(log_odds) - labels)
            gradient = np.r_[errors.sum(), errors @ design - errors.sum() * centre] * scales
            return float(counted @ _losses(log_odds, labels) + standard @ standard / 2), gradient + standard

        bounds = Bounds(np.r_[-np.inf, floors / (spread or 1)])
        return (
            minimize(objective, np.zeros(len(scales)), jac=True, method="L-BFGS-B", bounds=bounds).x * scales
        )

    folds = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % FOLDS
    held_out = {
        spread: before + np.choose(folds, [shifts(fit(spread, weights * (folds != f))) for f in range(FOLDS)])
        for spread in SPREADS
    }
    best = min(SPREADS, key=lambda spread: weights @ _losses(held_out[spread], labels))
    theta = fit(best, weights)
    # Each column's features add up to one, so the intercept is shared out among the curves.
    changes = moves @ theta[1:] + (theta[0] - centre @ theta[1:]) / len(model.features.knots)
    changed = model.weights + np.pad(changes, (0, len(model.weights) - len(changes)))
    return Updated(model.changed(weights=changed), sigmoid(held_out[best]))


def _losses(log_odds: Floats, labels: NDArray[np.bool_]) -> Floats:
    return np.logaddexp(0, log_odds) - labels * log_odds


def _moves(schema: Schema, model: Classifier) -> tuple[csr_array, Floats]:
    """From the parameters to the curves' heights, and each parameter's least value.

    A column with a known `risk` only gets a factor, which cannot turn its curve over.
    """
    sizes = list(map(len, model.features.knots.values()))
    curves = np.split(model.weights[: sum(sizes)], np.cumsum(sizes)[:-1])
    free = np.repeat([schema.specs[column].risk is None for column in model.features.knots], sizes)
    factors = block_diag([csr_array(curve[:, None]) for curve in curves])
    moves = hstack([factors, eye_array(len(free), format="csc")[:, free]], format="csr")
    return moves, np.r_[np.full(len(sizes), -1.0), np.full(free.sum(), -np.inf)]
