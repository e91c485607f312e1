"""What a drafted schema reaches: `python -m benchmarks.drafts FILE TARGET [RUNS]`.

Each run drafts anew and trains at ε = 1 on its own split. The mark is scikit-learn with no privacy, on the
same split and the file's unclipped columns.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from ppcf_fed.data.drafting import headings
from ppcf_fed.data.drafting.draft import init
from ppcf_fed.provider import Provider
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.parties import federate
from ppcf_fed.simulation.scenario import load_scenario


def measure(table: Path, target: str, seed: int, folder: Path) -> dict[str, float]:
    frame = pd.read_csv(table)
    test = np.random.default_rng(seed).random(len(frame)) < 0.2
    frame[~test].to_csv(folder / "train.csv", index=False)
    frame[test].to_csv(folder / "test.csv", index=False)
    init(table, target, folder / "draft.yaml")
    files = {"data.train": folder / "train.csv", "data.test": folder / "test.csv", "seed": seed}
    scenario = load_scenario(folder / "draft.yaml", files.items())
    release = Provider(federate(scenario, load_cohort(scenario).hospitals).release)
    schema = scenario.data.table_schema
    # The positive outcome may be the draft's `other`.
    labels = ~frame.pop(target).astype(str).isin(set(schema.outcomes) - set(schema.positives))
    risks = {"draft": release.predict(frame[test]).risk.fillna(0.5)}  # a row with no score is a guess
    usable = [name for name in frame if not headings.unusable(name) and name != scenario.data.patient_id]
    inputs = pd.get_dummies(frame[usable], dtype=float)
    inputs = scale(inputs.fillna(inputs.median()).to_numpy())
    for model in LogisticRegression(max_iter=1000), HistGradientBoostingClassifier(max_depth=3):
        risks[type(model).__name__] = model.fit(inputs[~test], labels[~test]).predict_proba(inputs[test])[
            :, 1
        ]
    return {name: roc_auc_score(labels[test], risk) for name, risk in risks.items()}


if __name__ == "__main__":
    table, target, *runs = sys.argv[1:]
    results = []
    for seed in range(int(runs[0]) if runs else 5):
        with TemporaryDirectory() as scratch:
            results.append(measure(Path(table), target, seed, Path(scratch)))
    print(pd.DataFrame(results).agg(["mean", "min", "max"]).round(3))
