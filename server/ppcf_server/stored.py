"""What a plug-in gives back, checked and put in the forms that a release stores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.errors import PluginError
from ppcf_fed.federation.queries import MAX_HIDDEN, MAX_MAGNITUDE
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.encoding import Encoding
from ppcf_fed.models.features import Features
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.pool import Pool
from ppcf_fed.models.uncertainty import Uncertainty
from ppcf_fed.plugins import RiskModel
from ppcf_server.classifier.monotone import obeying

POOL_ROWS = 50_000


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier
    uncertainty: Uncertainty | None = None


def as_generator(fitted: Any, schema: Schema, encoding: Encoding) -> Generator | Pool:
    if isinstance(fitted, Generator):
        return fitted
    if set(getattr(fitted, "columns", ())) != set(schema.names) or not 0 < len(fitted) <= POOL_ROWS:
        raise PluginError("A synthesizer's `fit` must give a frame of `rows` rows, in the schema's columns.")
    masses = []
    for name, cells in zip(schema.names, encoding, strict=True):
        if not fitted[name].isin(range(cells.size)).all():
            raise PluginError(f"The synthesizer's {name!r} must hold cells: from 0 to {cells.size - 1}.")
        masses.append(np.bincount(fitted[name].to_numpy(int), minlength=cells.size) / len(fitted))
    encoding = tuple(cells.with_mass(mass) for cells, mass in zip(encoding, masses, strict=True))
    return Pool(encoding=encoding, cells=fitted[schema.names].to_numpy(np.uint16))


def as_fitted(model: Any, schema: Schema, encoding: Encoding, synthetic: Codes) -> Fitted:
    fitted = model if isinstance(model, Fitted) else Fitted(as_classifier(model, schema, encoding))
    return replace(fitted, classifier=obeying(fitted.classifier, schema, synthetic))


def as_classifier(model: Any, schema: Schema, encoding: Encoding) -> Classifier:
    if not isinstance(model, RiskModel):
        raise PluginError("A classifier's `fit` must give a `ppcf_fed.plugins.RiskModel`.")
    features, cells, constant = knot_cells(schema, encoding)
    width, units = cells.shape[1], 0 if model.output is None else np.size(model.output)
    if units > MAX_HIDDEN:
        raise PluginError(f"A RiskModel may have {MAX_HIDDEN} hidden units.")

    def part(name: str, *shape: int) -> Floats:
        given = getattr(model, name)
        values = np.zeros(shape) if given is None else np.asarray(given, float)
        if values.shape != shape or not (np.abs(values) <= MAX_MAGNITUDE / 2).all():
            raise PluginError(f"A RiskModel's `{name}` must be modest, finite numbers of shape {shape}.")
        return values

    hidden = cells @ part("hidden", width, units) + np.outer(constant, part("hidden_bias", units))
    heights = cells @ part("weights", width) + constant * part("intercept")
    return Classifier(features=features, hidden=hidden, weights=np.r_[heights, part("output", units)])


def knot_cells(schema: Schema, encoding: Encoding) -> tuple[Features, Floats, Floats]:
    """Knots at both ends of each cell, so that a curve is level within it.

    The matrix turns a row's features into its one-hot cells, and the vector turns them into 1.
    """
    knots = {c: np.union1d(encoding[c].edges[:-1], encoding[c].edges[1:] - 1) for c in schema.predictors}
    cells = block_diag(*(np.eye(encoding[c].size)[encoding[c].encode(knots[c])] for c in knots))
    return Features(knots=knots), cells, np.full(len(cells), 1 / len(knots))
