"""The classifier's terms: the shapes that each column's curve may take, and their expected sizes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ppcf_fed.data.schema import Category, Codes, Column, Schema
from ppcf_fed.federation.queries import Gradient
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.encoding import Cells, Encoding
from ppcf_fed.models.features import Features
from ppcf_server.classifier.tuned import (
    BEND,
    CATEGORY,
    INTERCEPT,
    KNOT_SHARES,
    MOST_CATEGORIES,
    MOST_LISTED,
    SLOPE,
    TAIL,
)


@dataclass(frozen=True)
class Design:
    features: Features
    hidden: Floats
    basis: Floats  # from these weights, each of prior variance one, to the classifier's
    families: Ints  # weights of one family are large or small together

    def classifier(self, weights: Floats) -> Classifier:
        return Classifier(features=self.features, hidden=self.hidden, weights=self.basis @ weights)

    def gradient(self, weights: Floats, projection: Floats, **fields: Any) -> Gradient:
        return Gradient(classifier=self.classifier(weights), projection=projection, **fields)

    def inputs(self, codes: Codes) -> Floats:
        return Design.classifier(self, np.zeros(len(self.families))).terms_times(codes, self.basis)


def additive_design(schema: Schema, encoding: Encoding, synthetic: Codes) -> Design:
    masses = [encoding[c].mass for c in schema.predictors if isinstance(schema.specs[c], Category)]
    rarest = np.sort(np.concatenate([[0], *masses]))[-MOST_CATEGORIES:][0]
    curves = {c: _curves(schema.specs[c], encoding[c], rarest) for c in schema.predictors}
    features = Features(knots={column: knots for column, (knots, _) in curves.items()})
    terms = [np.hstack(families) for _, families in curves.values()]
    basis = block_diag(*terms)
    # A column's features add up to one, so a constant spread over all heights shifts every row alike.
    basis -= features.of(synthetic).mean(axis=0) @ basis / len(curves)
    sizes = [1, *(family.shape[1] for _, families in curves.values() for family in families)]
    basis = np.c_[np.full(len(basis), INTERCEPT / len(curves)), basis]
    return Design(features, np.empty((len(basis), 0)), basis, np.repeat(np.arange(len(sizes)), sizes))


def most_terms(schema: Schema) -> int:
    """About the most that `additive_design` can have, whatever the rows."""
    specs = schema.predictor_columns.values()
    categories = sum(spec.levels for spec in specs if isinstance(spec, Category))
    numbers = [spec for spec in specs if not isinstance(spec, Category)]
    listed = sum(
        2 * spec.levels for spec in numbers if spec.listed is not None and spec.levels <= MOST_LISTED
    )
    return 1 + min(categories, MOST_CATEGORIES) + listed + (len(KNOT_SHARES) + 2) * len(numbers)


def _curves(spec: Column, cells: Cells, rarest: float) -> tuple[Ints, list[Floats]]:
    if isinstance(spec, Category):
        return np.arange(cells.size), [CATEGORY * np.eye(cells.size)[:, cells.mass >= rarest]]
    listed = spec.listed is not None and spec.levels <= MOST_LISTED
    values = cells.density.filled_quantile((np.arange(2000) + 0.5) / 2000, spec.levels)
    commonest = np.median(values)
    others = values[values != commonest]
    # Where one value holds most rows, the knots follow the other rows.
    spread = others if 0 < len(others) < len(values) / 2 else values
    marks, (low, middle, high) = np.quantile(spread, KNOT_SHARES), np.quantile(spread, [0.1, 0.5, 0.9])
    # Noise can put a lump far out in a generous range. A slope that ran there would advise absurd values.
    down, up = (max(TAIL * gap, high - low, 3) for gap in (middle - low, high - middle))
    inner = np.unique(np.r_[marks.clip(low - down, high + up), commonest].astype(np.int64))
    inner = np.arange(spec.levels) if listed else inner
    knots = np.unique(np.r_[0, inner, spec.levels - 1])
    # Beyond the outer knots there are too few patients to know the trend, so the curve stays flat.
    line = np.clip(knots, inner[0], inner[-1]) - commonest
    scale = max(float(np.sqrt(np.mean((np.clip(spread, inner[0], inner[-1]) - commonest) ** 2))), 0.5)
    steps = np.greater_equal.outer(knots, inner[1:]).astype(float)
    steps -= steps[np.searchsorted(knots, int(commonest))]
    families = [SLOPE * line[:, None] / scale, BEND * steps]
    if listed:  # they may be codes, with no order
        families.append(CATEGORY * np.eye(len(knots)))
    if not spec.missing:
        return knots, families
    blank = CATEGORY * np.eye(len(knots) + 1)[:, -1:]
    return np.r_[knots, spec.levels], [*(np.pad(family, [(0, 1), (0, 0)]) for family in families), blank]
