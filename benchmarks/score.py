"""Scores of a synthetic table that owe nothing to the product's encoding or models."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import Dataset
from ppcf_fed.data.schema import Category, Codes
from ppcf_fed.evaluation.detection import detection
from ppcf_fed.evaluation.scores import table_distance
from ppcf_fed.frozen import Floats


def score(dataset: Dataset, synthetic: Codes, learn_from: Codes | None = None) -> dict[str, float | None]:
    return {
        "tvd2": table_distance(dataset.schema, dataset.train, synthetic, 2),
        "tvd3": table_distance(dataset.schema, dataset.train, synthetic, 3),
        "detection": detection(dataset.schema, dataset.train, synthetic) if learn_from is None else None,
        "synthetic_auc": usefulness(dataset, synthetic if learn_from is None else learn_from),
    }


def usefulness(dataset: Dataset, synthetic: Codes) -> float:
    """Mean test AUC of a logistic regression and of boosted trees, trained on the synthetic rows."""
    labels, truth = dataset.schema.labels(synthetic), dataset.schema.labels(dataset.test)
    if labels.all() or not labels.any():
        return 0.5
    inputs, test = _inputs(dataset, synthetic), _inputs(dataset, dataset.test)
    linear = LogisticRegression(C=0.1, max_iter=1000)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.05, max_depth=3, early_stopping=False, random_state=0
    )
    risks = [model.fit(inputs, labels).predict_proba(test)[:, 1] for model in (linear, trees)]
    return float(np.mean([roc_auc_score(truth, risk) for risk in risks]))


def _inputs(dataset: Dataset, codes: Codes) -> Floats:
    blocks = []
    for index in dataset.schema.predictors:
        spec, column, real = dataset.schema.specs[index], codes[:, index], dataset.train[:, index]
        if isinstance(spec, Category):
            blocks.append(np.equal.outer(column, np.arange(spec.levels)))
        else:
            real, blank = real[real < spec.levels], column == spec.levels
            blocks.append(np.c_[np.where(blank, 0, (column - real.mean()) / (real.std() or 1)), blank])
    return np.hstack(blocks).astype(float)
