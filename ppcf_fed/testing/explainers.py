"""The contract of a method of explanation."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from ppcf_fed.data.schema import Schema
from ppcf_fed.explain.check import well_formed
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import Classifier, sigmoid
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.features import Features
from ppcf_fed.models.pool import Pool
from ppcf_fed.plugins.registry import find, lent
from ppcf_fed.provider import Explainer
from ppcf_fed.release.model import Manifest, Model, Release
from ppcf_fed.testing.patients import SCHEMA, patients, require

PATIENTS = pd.DataFrame({"age": 55, "bmi": [31, 33.5, 29], "dose": [0, 300, 0], "smoking": "current"})
# Each is what differs from the first patient, and the request.
_HARD_CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "with a blank": ({"bmi": np.nan, "age": 75}, {}),
    "where no answer exists": ({"age": 95}, {"fixed": ["bmi"]}),
    "where nothing may change": ({}, {"fixed": ["bmi", "dose", "smoking"]}),
    "within a request's limits": ({}, {"ranges": {"dose": [100, 200]}, "max_changes": 2, "k": 1}),
}


def check_explainer(method: Any) -> None:
    """Check a method's class, instance or name: it finds plain answers, is repeatable, and is robust.

    Example:
        ppcf_fed.testing.check_explainer(Borrow)
    """
    explainer = Explainer(_PlainModel(), _release())
    with nullcontext(method) if isinstance(method, str) else lent("explainers", method) as name:
        rows = explainer.read(PATIENTS[:1])
        space = Query(
            explainer.task, explainer.request(method=name), rows, explainer.task.schema.codes(rows), 0
        )
        given = [space.start, space.low, space.high, space.population]
        copies = [part.copy() for part in given]
        try:
            well_formed(space, find("explainers", name)().propose(space))
        except Exception as error:
            raise AssertionError(f"`propose` must work on a plain patient, but: {error!r}.") from error
        require(
            all(map(np.array_equal, given, copies)), "`propose` must not alter the space's arrays. Copy them."
        )

        found = explainer.explain(PATIENTS, method=name).counterfactuals
        require(found.map(len).all(), "It must find an answer for patients whom a lower BMI would clear.")
        require(
            explainer.explain(PATIENTS[::-1], method=name).counterfactuals[::-1].equals(found),
            "A patient must get the same answers each time, and in any batch. Seed anew for each patient.",
        )
        for case, (patient, request) in _HARD_CASES.items():
            try:
                explainer.explain(PATIENTS[:1].assign(**patient), method=name, **request)
            except Exception as error:
                raise AssertionError(f"It must work {case}, but it raised {error!r}.") from error


class _PlainModel:
    def predict_proba(self, rows: pd.DataFrame) -> Floats:
        log_odds = (rows.age - 55) / 10 + (rows.bmi.fillna(28) - 28) / 4 + (rows.smoking == "current") / 2
        return sigmoid(log_odds.to_numpy(float))


def _release() -> Release:
    """Made-up rows in the place of synthetic ones, so that nothing need be trained."""
    schema = Schema.model_validate(SCHEMA)
    table = patients(2_000)[schema.names]
    for name in ("smoking", "ill"):
        table[name] = table[name].map(SCHEMA["columns"][name]["categories"].index)
    codes, encoding = schema.codes(table.to_numpy(float)), []
    for spec, column in zip(schema.specs, codes.T, strict=True):
        edges = np.arange(spec.levels + spec.missing + 1)
        mass = np.bincount(column, minlength=len(edges) - 1) / len(column)
        encoding.append(Cells(edges=edges, density=Density(edges=edges, mass=mass, digits=np.ones(10))))
    unused = Classifier(
        features=Features(knots={0: np.array([0])}), hidden=np.zeros((1, 0)), weights=np.zeros(1)
    )
    model = Model(
        generator=Pool(encoding=tuple(encoding), cells=codes),
        classifier=unused,
        outcomes_from_classifier=False,
    )
    manifest = Manifest(
        private=False, epsilon=None, delta=0, trust="none", colluding=1, threshold=0.5, table_schema=schema
    )
    return Release(manifest, model)
