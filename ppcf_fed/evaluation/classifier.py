"""The figures of a yes-or-no classifier, for all test patients or for one group of them."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.scores import FEWEST, Figures, share_figures
from ppcf_fed.explain.metrics import mean
from ppcf_fed.explain.task import Task


def classifier_figures(task: Task, test: Codes) -> Figures:
    """The section `classifier` of metrics.json: the figures of everyone, and the curves."""
    labels, risks = task.schema.labels(test), task.classifier.risk(test)
    return group_figures(task, test, fewest=1) | {
        "threshold": task.threshold,
        "roc": scores.roc(labels, risks),
        "calibration": scores.calibration(labels, risks),
    }


def group_figures(task: Task, test: Codes, fewest: int = FEWEST) -> Figures:
    """A figure is None unless it rests on `fewest` patients. An AUC needs as many of each outcome."""
    labels, risks = task.schema.labels(test), task.classifier.risk(test)
    flagged, positives = task.flagged(risks), int(np.sum(labels))
    enough, ranked = len(test) >= fewest, min(positives, len(test) - positives) >= fewest
    low, high = scores.auc_interval(labels, risks) if ranked else (None, None)
    return {
        "positives": positives if enough else None,
        "auc": scores.auc(labels, risks) if ranked else None,
        "auc_low": low,
        "auc_high": high,
        **share_figures("sensitivity", flagged[labels], fewest),
        **share_figures("specificity", ~flagged[~labels], fewest),
        "mean_risk": mean(risks) if enough else None,
        **share_figures("positive_share", labels, fewest),
    }


def hospital_figures(task: Task, test: Codes) -> Figures:
    """A sweep pools a hospital's AUCs over its repeats, so each comes with the patients that it rests on."""
    labels = task.schema.labels(test)
    rarer = min(int(labels.sum()), int((~labels).sum()))
    return {"auc": scores.auc(labels, task.classifier.risk(test)), "rarer_outcome_rows": rarer}
