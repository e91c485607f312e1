"""Releases made by hand, whose right answers are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from ppcf_fed.data.schema import Schema
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.features import Features
from ppcf_fed.models.generator import Generator
from ppcf_fed.policy import Policy
from ppcf_fed.provider import Provider
from ppcf_fed.release.model import Manifest, Model, Release

COLUMNS = {
    "age": {"range": [18, 95], "decimals": 0, "mutable": False},
    "bmi": {"range": [10, 60], "decimals": 1},
    "hdl": {"range": [5, 120], "decimals": 0, "missing": True},
    "smoking": {"categories": ["never", "former", "current"], "transitions": {"current": ["former"]}},
    "flag": {"categories": ["0", "1"]},
    "ill": {"categories": ["no", "yes"]},
}
PATIENT = {"age": 60, "bmi": 37.0, "hdl": 40, "smoking": "current", "flag": "1"}


def provider(curves, threshold=0.5, wanted=None, policy=None, columns=COLUMNS, hidden=0, rules=(), **keys):
    """A release whose log-odds are the sum of these functions of single columns."""
    columns = {name: spec | keys.get(name, {}) for name, spec in columns.items()}
    schema = Schema(target="ill", positive="yes", wanted=wanted, columns=columns, rules=rules)
    codes = [np.arange(spec.levels + spec.missing) for spec in schema.specs]
    heights = [
        np.nan_to_num(curves.get(schema.names[c], np.zeros_like)(schema.specs[c].values(codes[c])))
        for c in schema.predictors
    ]
    features = Features(knots={c: codes[c] for c in schema.predictors})
    encoding = tuple(Cells(edges=np.arange(len(c) + 1), density=Density.even(len(c))) for c in codes)
    chances = np.concatenate([cells.mass for cells in encoding])[None]
    model = Model(
        outcomes_from_classifier=True,
        generator=Generator(encoding=encoding, weights=np.ones(1), probabilities=chances),
        classifier=Classifier(
            features=features,
            hidden=np.random.default_rng(0).normal(0, 0.3, (features.size, hidden)),
            weights=np.concatenate([*heights, np.resize([1, -1], hidden)]),
        ),
    )
    manifest = Manifest(
        private=True, epsilon=1, delta=1e-6, trust="secure", colluding=1, threshold=threshold, schema=schema
    )
    return Provider(Release(manifest, model), Policy(**policy or {}))


def doubting(model, spread, drift=0):
    """The same provider, whose log-odds vary from run to run by this function of the rows' values."""
    rows = model.task.schema.rows
    model.task.uncertainty = SimpleNamespace(
        forecast=lambda _, codes: (drift, spread(rows(codes)) + np.zeros(len(codes)))
    )
    return model


def ask(model, patient=None, **request):
    return model.explain(pd.DataFrame([PATIENT | (patient or {})]), **request).iloc[0]


def changes(answer):
    return [option["changes"] for option in answer.counterfactuals]
