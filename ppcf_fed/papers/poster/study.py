"""The poster's two figures and two theorems."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ppcf_fed import progress
from ppcf_fed.evaluation.reports.results import estimate
from ppcf_fed.papers.poster import theorems
from ppcf_fed.papers.poster.theft import LEVELS, QUERIES, in_the_plane, on_the_table
from ppcf_fed.simulation.cohort import Cohort
from ppcf_fed.simulation.scenario.papers import Poster


def conduct(paper: Poster, cohort: Cohort) -> dict[str, Any]:
    schema, rows = paper.scenario.data.table_schema, np.r_[cohort.pooled, cohort.test]
    random, planes, tables = np.random.default_rng(paper.seed), [], []
    with progress.task("Extracting models", paper.repeats) as advance:
        for _ in range(paper.repeats):
            planes.append(in_the_plane(random, paper.steps))
            tables.append(on_the_table(schema, rows, random, paper.steps))
            advance(1)
    fidelities = np.stack([each for each, _ in tables], axis=-1)
    return {
        "plane": {
            "fidelity": {name: _summary(each[name] for each, _ in planes) for name in LEVELS},
            "picture": planes[0][1],
        },
        "fidelity": {
            name: [
                {"queries": queries, "rows": _summary(on_rows), "uniform": _summary(uniform)}
                for queries, (on_rows, uniform) in zip(QUERIES, by_queries, strict=True)
            ]
            for name, by_queries in zip(LEVELS, fidelities, strict=True)
        },
        "uniform_wanted": float(np.mean([share for _, share in tables])),
        "theorems": [
            each for dimensions in (2, 3) for each in theorems.check(dimensions, random, paper.steps)
        ],
        "net": theorems.picture(),
    }


def _summary(repeats: Iterable[float]) -> dict[str, float | None]:
    return vars(estimate(map(float, repeats)))
