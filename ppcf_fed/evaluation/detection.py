"""How well boosted trees tell synthetic rows from real ones: a classifier two-sample test."""

import numpy as np
from threadpoolctl import threadpool_limits

from ppcf_fed.data.schema import Category, Codes, Schema
from ppcf_fed.evaluation.scores import auc

MOST_ROWS, FEWEST_ROWS = 20_000, 100  # of each kind
MOST_TREES = 200
MOST_UNORDERED = 249  # categories; the trees take a longer list as if it were in order


def detection(schema: Schema, real: Codes, synthetic: Codes) -> float | None:
    """The AUC on a third of the rows, of trees fitted to the rest (Lopez-Paz and Oquab 2017).

    At 0.5 they cannot tell. They get better with more rows, so compare only figures of one table. With too
    few rows there is no figure.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    count, random = min(len(real), len(synthetic), MOST_ROWS), np.random.default_rng(0)
    if count < FEWEST_ROWS:
        return None
    rows = schema.rows(np.vstack([random.choice(table, count, replace=False) for table in (real, synthetic)]))
    is_real, fitted = np.arange(2 * count) < count, np.arange(2 * count) % 3 > 0
    unordered = [isinstance(spec, Category) and 3 <= spec.levels <= MOST_UNORDERED for spec in schema.specs]
    # A blank gets a value of its own, since scikit-learn cannot bin a column that is all blank.
    rows = np.where(np.isnan(rows), np.where(unordered, schema.levels, -1e18), rows)
    trees = HistGradientBoostingClassifier(
        max_iter=MOST_TREES, categorical_features=unordered, early_stopping=True, random_state=0
    )
    with threadpool_limits(1):
        chances = trees.fit(rows[fitted], is_real[fitted]).predict_proba(rows[~fitted])[:, 1]
    return auc(is_real[~fitted], chances)
