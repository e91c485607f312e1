"""The figures of a risk, for all test patients or for one group of them."""

import numpy as np

from ppcf_fed.data.outcomes import TimeToEvent
from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.scores import FEWEST, Figures, Mask, share_figures
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.survival import kaplan_meier


def classifier_figures(task: Task, test: Codes, patients: Ints | None = None) -> Figures:
    """The section `classifier` of metrics.json: the figures of everyone, and the curves."""
    cases = judged(task, test)
    return {
        **group_figures(task, test, 1, patients),
        "threshold": task.threshold,
        "roc": scores.roc(*cases),
        "calibration": scores.calibration(*cases, scores.patients_of(test, patients)[known_rows(task, test)]),
    }


def known_rows(task: Task, codes: Codes) -> Mask:
    """Those that are not censored before the horizon."""
    outcome = task.schema.outcome
    return outcome.known(codes) if isinstance(outcome, TimeToEvent) else np.ones(len(codes), bool)


def judged(task: Task, test: Codes) -> tuple[Mask, Floats, Floats]:
    """The labels, risks and weights of the patients whose outcome is known.

    Under censoring, each counts as one over their chance of being followed for so long (Uno et al. 2007).
    """
    outcome, weights = task.schema.outcome, np.ones(len(test))
    if isinstance(outcome, TimeToEvent):
        # An event comes before the censoring at its own time.
        ends, known = 2 * test[:, outcome.time] + ~outcome.events(test), outcome.known(test)
        weights = 1 / kaplan_meier(ends, ~outcome.events(test), ends[known].clip(max=2 * outcome.last))
        test = test[known]
    return outcome.labels(test), task.classifier.risk(test), weights


def group_figures(task: Task, test: Codes, fewest: int = FEWEST, patients: Ints | None = None) -> Figures:
    """A figure is None unless it rests on `fewest` patients. An AUC needs as many of each outcome."""
    labels, risks, weights = judged(task, test)
    flagged, positives = task.flagged(risks), int(np.sum(labels))
    patients = scores.patients_of(test, patients)[known_rows(task, test)]
    enough, ranked = len(np.unique(patients)) >= fewest, scores.rarer_patients(labels, patients) >= fewest
    low, high = scores.auc_interval(labels, risks, weights, patients) if ranked else (None, None)
    return {
        "positives": positives if enough else None,
        "auc": scores.auc(labels, risks, weights) if ranked else None,
        "auc_low": low,
        "auc_high": high,
        **share_figures("sensitivity", flagged[labels], fewest, weights[labels], patients[labels]),
        **share_figures("specificity", ~flagged[~labels], fewest, weights[~labels], patients[~labels]),
        "mean_risk": float(np.average(risks, weights=weights)) if enough else None,
        **share_figures("positive_share", labels, fewest, weights, patients),
    }


def hospital_figures(task: Task, test: Codes) -> Figures:
    """A sweep pools a hospital's AUCs over its repeats, so each comes with the patients that it rests on."""
    labels, risks, weights = judged(task, test)
    rarer = min(int(labels.sum()), int((~labels).sum()))
    return {"auc": scores.auc(labels, risks, weights), "rarer_outcome_rows": rarer}
