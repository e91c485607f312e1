"""How often intervals cover: python -m benchmarks.intervals DATA FIGURES.csv

DATA holds the folders gusto, ist and adult. Each whole table is a population, from which cohorts are drawn
with replacement. FIGURES.csv gets each statistic of each cohort, and a later call goes on where it stopped.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit

import ppcf_fed
from benchmarks.made_up import clinic
from ppcf_fed.frozen import Floats
from ppcf_fed.inference.reruns import table_rows

COLUMNS = {
    "gusto": "age sex weight_kg systolic_bp pulse diabetes treatment died",
    "ist": "age sex systolic_bp consciousness infarct_on_ct aspirin",
    "adult": "age sex race marital_status hours_per_week capital_gain income",
    "clinic": "age weight creatinine sex smoker stays",
}
SIZES, EPSILONS = (2_000, 6_000, 20_000), (0.5, 1, 4)
SETTING = ["population", "patients", "epsilon"]
COHORTS, COVERED = 6, 3  # of each setting
HORIZON = 180  # days
NULL = "noise"
SURVIVAL = {"days": {"range": [0, HORIZON], "decimals": 0}, "died": {"categories": ["no", "yes"]}}


@dataclass(frozen=True)
class Population:
    name: str
    rows: pd.DataFrame
    schema: dict[str, Any]

    def terms(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each number in the population's standard deviations, and each category but the commonest."""
        terms = {}
        for name, spec in self.schema["columns"].items():
            real = self.rows[name]
            if "range" in spec:
                terms[name] = (rows[name] - real.mean()) / real.std()
            else:
                terms |= {f"{name}={value}": rows[name] == value for value in real.value_counts().index[1:]}
        return pd.DataFrame(terms, dtype=float)


def populations(data: Path) -> Iterator[Population]:
    """Each has a column of pure noise. Those with `days` also give hazard ratios."""
    random = np.random.default_rng(0)
    for name, kept in COLUMNS.items():
        if name == "clinic":
            rows, schema = clinic(100_000)
            log_hazard = (rows.age - 58) / 25 + np.log(rows.creatinine) + 0.4 * (rows.smoker == "yes")
            days = random.exponential(700 / np.exp(log_hazard))
            rows = rows.assign(days=days.astype(int), died="yes")
        else:
            rows = pd.concat(pd.read_csv(data / name / part) for part in ("train.csv", "test.csv"))
            schema = yaml.safe_load((data / name / "columns.yaml").read_text())
        columns = {column: schema["columns"][column] for column in kept.split()}
        if "days" in rows:
            rows = rows.dropna(subset=list(SURVIVAL))
            died = np.where((rows.died == "yes") & (rows.days < HORIZON), "yes", "no")
            rows = rows.assign(days=rows.days.clip(0, HORIZON).astype(int), died=died)
            schema = {"target": "died", "positive": "yes", "time": "days", "horizon": HORIZON}
            columns |= SURVIVAL
        rows = rows.assign(**{NULL: random.normal(50, 10, len(rows)).clip(0, 100).round()})
        columns[NULL] = {"range": [0, 100], "decimals": 0}
        yield Population(name, rows[list(columns)].reset_index(drop=True), schema | {"columns": columns})


def log_odds_ratios(terms: Floats, events: Floats) -> Floats:
    """Logistic regression by Newton's method. A slight ridge keeps an empty cell's coefficient finite."""
    terms = np.c_[terms, np.ones(len(terms))]
    weights = np.zeros(terms.shape[1])
    for _ in range(8):
        risks = expit(terms @ weights)
        curvature = (terms.T * (risks * (1 - risks))) @ terms + 0.1 * np.eye(len(weights))
        weights += np.linalg.solve(curvature, (events - risks) @ terms - 0.1 * weights)
    return weights[:-1]


def log_hazard_ratios(terms: Floats, days: Floats, events: Floats) -> Floats:
    """Cox regression by Newton's method, with Breslow's rule for ties."""
    days = days.astype(int)
    deaths, weights = np.bincount(days, events), np.zeros(terms.shape[1])

    def likelihood(weights: Floats) -> float:
        scores = terms @ weights
        at_risk = np.cumsum(np.bincount(days, np.exp(scores))[::-1])[::-1]
        return events @ scores - deaths @ np.log(at_risk)

    for _ in range(30):
        hazards = np.exp(terms @ weights)
        by_day = [np.bincount(days, hazards * term) for term in (1, *terms.T)]
        at_risk, *sums = np.cumsum(np.array(by_day)[:, ::-1], axis=1)[:, ::-1]
        means, expected = np.array(sums) / at_risk, hazards * np.cumsum(deaths / at_risk)[days]
        curvature = (terms.T * expected) @ terms - (means * deaths) @ means.T
        step = np.linalg.solve(curvature + 0.1 * np.eye(len(weights)), (events - expected) @ terms)
        step /= max(1, np.abs(step).max())
        while likelihood(weights + step) < likelihood(weights) - 1e-6:  # one extreme value can overshoot
            step /= 2
        weights += step
        if np.abs(step).max() < 1e-4:
            break
    return weights


def statistics(population: Population, rows: pd.DataFrame) -> pd.Series:
    """By kind and name. Ratios are logarithms."""
    terms, target = population.terms(rows), population.schema["target"]
    events = (rows[target] == population.schema["positive"]).to_numpy(float)
    column = {term: term.partition("=")[0] for term in terms}
    predictors = terms[[term for term in terms if column[term] not in (target, "days")]]
    x, correlations = predictors.to_numpy(), terms.corr().fillna(0)
    pairs = [pair for pair in combinations(terms, 2) if column[pair[0]] != column[pair[1]]]
    kinds = {
        "means": {term: rows[term].mean() for term in terms if "=" not in term},
        "shares": {term: terms[term].mean() for term in terms if "=" in term},
        "correlations": {f"{first} & {second}": correlations[first][second] for first, second in pairs},
        "odds ratios": dict(zip(predictors, log_odds_ratios(x, events), strict=True)),
    }
    if "days" in rows:
        ratios = log_hazard_ratios(x, rows.days.to_numpy(), events)
        kinds["hazard ratios"] = dict(zip(predictors, ratios, strict=True))
    # Of each column's first term. No marginal of three predictors is ever measured.
    firsts = terms[list({name: term for term, name in reversed(column.items())}.values())]
    scores = ((firsts - firsts.mean()) / firsts.std()).fillna(0)
    for triple in combinations([term for term in firsts if column[term] != NULL], 3):
        kind = "triples with the outcome" if target in map(column.get, triple) else "triples of predictors"
        kinds.setdefault(kind, {})[" & ".join(triple)] = np.prod(
            [scores[t].to_numpy() for t in triple], 0
        ).mean()
    return pd.concat({kind: pd.Series(values) for kind, values in kinds.items()}, names=["kind", "name"])


def cohort_figures(population: Population, size: int, epsilon: float, seed: int) -> pd.DataFrame:
    """The first `COVERED` cohorts of a setting get intervals. The others only tell the true error."""
    cohort = population.rows.sample(size, replace=True, random_state=size + seed).reset_index(drop=True)
    settings = {"hospitals.count": 5, "privacy.noise_seed": size, "seed": seed}
    release = ppcf_fed.fit(cohort, population.schema, epsilon=epsilon, settings=settings)
    if seed < COVERED:
        figures = release.interval(partial(statistics, population), progress=False)
    else:
        figures = statistics(population, release.sample(table_rows(size), seed)).to_frame("estimate")
    return figures.reindex(columns=["estimate", "low", "high"])


def summary(figures: pd.DataFrame) -> pd.DataFrame:
    """A statistic's width is set against 2 x 1.96 times its root mean square error in that setting."""
    same = figures.assign(square=(figures.estimate - figures.truth) ** 2).groupby([*SETTING, "kind", "name"])
    figures = figures.assign(needed=3.92 * same.square.transform("mean") ** 0.5).dropna(subset="low")
    figures = figures.assign(
        covered=figures.truth.between(figures.low, figures.high),
        width=(figures.high - figures.low) / figures.needed,
    )
    null = figures[figures.name.str.contains(NULL) & (figures.kind != "means")]
    null = null.assign(kind="noise, not significant", covered=(null.low <= 0) & (null.high >= 0))
    kinds = pd.concat([figures, null]).groupby("kind", sort=False)
    return kinds.agg(intervals=("covered", "size"), covered=("covered", "mean"), width=("width", "median"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("figures", type=Path)
    options = parser.parse_args()
    keys, path = [*SETTING, "seed"], options.figures
    done = set(pd.read_csv(path)[keys].itertuples(index=False, name=None)) if path.exists() else set()
    known = [
        (population, statistics(population, population.rows)) for population in populations(options.data)
    ]
    for seed, (turn, (population, truth)), place in product(
        range(COHORTS), enumerate(known), range(len(SIZES))
    ):
        # Each size meets each ε, in one population or another.
        cohort = population.name, SIZES[place], EPSILONS[(place + turn + 1) % len(EPSILONS)], seed
        if cohort not in done:
            figures = cohort_figures(population, *cohort[1:]).assign(truth=truth).reset_index()
            figures = figures.assign(**dict(zip(keys, cohort, strict=True)))
            figures.to_csv(path, mode="a", header=not path.exists(), index=False)
    print(summary(pd.read_csv(path)).round(3).to_string())


if __name__ == "__main__":
    main()
