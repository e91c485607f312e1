"""The built-in classifier where predictors interact: python -m benchmarks.interactions FOLDER...

`python -m benchmarks.made_up` writes such tables.
"""

import sys
from pathlib import Path

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import Dataset, load_dataset
from benchmarks.networks import federated


def boosted(dataset: Dataset) -> float:
    """The AUC of boosted trees on the pooled rows, with no privacy."""
    schema, trees = dataset.schema, HistGradientBoostingClassifier(max_iter=200, random_state=0)
    trees.fit(dataset.train[:, schema.predictors], schema.labels(dataset.train))
    risks = trees.predict_proba(dataset.test[:, schema.predictors])[:, 1]
    return float(roc_auc_score(schema.labels(dataset.test), risks))


if __name__ == "__main__":
    print("| Table | `logistic` | `auto` | Boosted trees with no privacy |\n|---|---|---|---|")
    for dataset in (load_dataset(Path(folder)) for folder in sys.argv[1:]):
        logistic, auto = federated(dataset, "logistic", repeats=1), federated(dataset, "auto")
        print(f"| {dataset.name} | {logistic:.3f} | {auto:.3f} | {boosted(dataset):.3f} |", flush=True)
