"""A release adapted to one hospital's own patients, with no noise, and what that gains them."""

from dataclasses import replace

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.classifier import judged, known_rows
from ppcf_fed.evaluation.scores import Figures, Mask
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats
from ppcf_fed.models.updating import update
from ppcf_fed.release.model import LEDGER, Release
from ppcf_fed.release.spending import Spending

FEWEST_PATIENTS = 20


def can_adapt(task: Task, visits: Visits) -> bool:
    """Whether there are enough patients with a known outcome."""
    return len(np.unique(visits.patients[known_rows(task, visits.codes)])) >= FEWEST_PATIENTS


def adapted(release: Release, visits: Visits) -> tuple[Release, Figures]:
    """The new release, which claims no ε. Its figures are cross-validated, beside those of the old one."""
    task = Task(release)
    known, (labels, risks, weights) = known_rows(task, visits.codes), judged(task, visits.codes)
    new = update(
        task.schema, release.classifier, visits.codes[known], labels, weights, visits.patients[known]
    )
    manifest = release.manifest.model_copy(update={"private": False, "epsilon": None, "adapted": True})
    # How another private run would move the old classifier says little of this one.
    model = release.model.model_copy(update={"classifier": new.classifier, "uncertainty": None})
    ledger = Spending(
        private=False,
        epsilon=None,
        delta=manifest.delta,
        accounting="gaussian",
        renyi_order=None,
        hospitals={},
    )
    figures = {
        "rows": len(labels),
        "positive_share": float(np.average(labels, weights=weights)),
        "released": _fit(labels, risks, weights),
        "adapted": _fit(labels, new.risks, weights),
    }
    return replace(release, manifest=manifest, model=model, records={LEDGER: ledger.as_json()}), figures


def adapting_figures(release: Release, own: Visits, test: Codes) -> Figures:
    """The release before and after it is adapted to a hospital's training rows, on its test patients."""
    task = Task(release)
    if not can_adapt(task, own) or not known_rows(task, test).any():
        return {}
    after = Task(adapted(release, own)[0])
    return {"released": _fit(*judged(task, test)), "adapted": _fit(*judged(after, test))}


def _fit(labels: Mask, risks: Floats, weights: Floats) -> Figures:
    return {
        "auc": scores.auc(labels, risks, weights),
        "log_loss": float(np.average(-np.log(np.where(labels, risks, 1 - risks)), weights=weights)),
        "mean_risk": float(np.average(risks, weights=weights)),
    }
