"""Risk on all visits of held-out patients: `python -m benchmarks.visits FILE [RUNS]`.

FILE is the raw export of UCI's Diabetes 130-US hospitals. Each run drafts anew, and trains at ε = 1 on its
own split. The mark is boosted trees with no privacy, on the same split and the same drafted columns.
"""

import sys
from pathlib import Path

import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingClassifier

from ppcf_fed.data.drafting.draft import init
from ppcf_fed.data.schema import Category
from ppcf_fed.evaluation.scores import auc
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.parties import federate
from ppcf_fed.simulation.scenario import load_scenario


def measure(table: Path, seed: int) -> dict[str, float | None]:
    scenario = load_scenario(yaml.safe_load(init(table, "readmitted", positive="<30")), [("seed", seed)])
    schema, cohort = scenario.data.table_schema, load_cohort(scenario)
    risks = federate(scenario, cohort.hospitals).release.classifier.risk(cohort.test)
    labels, predictors = schema.labels(cohort.test), list(schema.predictors)
    lists = [isinstance(schema.specs[column], Category) for column in predictors]
    trees = HistGradientBoostingClassifier(max_depth=3, categorical_features=lists, random_state=seed)
    trees.fit(cohort.pooled[:, predictors], schema.labels(cohort.pooled))
    admitted = schema.rows(cohort.test)[:, schema.names.index("number_inpatient")] >= 6
    return {
        "auc": auc(labels, risks),
        "auc of trees": auc(labels, trees.predict_proba(cohort.test[:, predictors])[:, 1]),
        "risk": risks.mean(),
        "observed": labels.mean(),
        "risk after six": risks[admitted].mean(),
        "observed after six": labels[admitted].mean(),
    }


if __name__ == "__main__":
    table, *runs = sys.argv[1:]
    results = pd.DataFrame([measure(Path(table), seed) for seed in range(int(runs[0]) if runs else 4)])
    print(pd.concat([results, results.agg(["mean"])]).round(4).to_string())
