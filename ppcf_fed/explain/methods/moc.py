"""Multi-objective counterfactuals (Dandl, Molnar, Binder and Bischl 2020), on pymoo's NSGA-II.

The candidates are the Pareto set over four objectives: the shortfall from the wanted outcome, the distance,
the number of changes, and how unlikely the generator finds the row.
"""

from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.config import Config
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.optimize import minimize

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Candidates, Query, joined
from ppcf_fed.frozen import Ints

POPULATION, GENERATIONS = 60, 30
TOLERANCE = 0.1  # in log-odds; as in the paper, rows that fall further short rank behind the rest

Config.warnings["not_compiled"] = False  # it would print to standard output


class Moc:
    """The `moc` method."""

    def propose(self, query: Query) -> Candidates:
        return joined(*(_pareto_set(query, patient) for patient in query.everyone.tolist()))


def _pareto_set(query: Query, patient: int) -> Candidates:
    problem, random = _Objectives(query, patient), np.random.default_rng(0)
    pool = query.task.synthetic[:POPULATION]
    taken = random.random(pool.shape) < np.linspace(0.15, 1, POPULATION)[:, None]
    first = query.project(problem.owners(pool), np.where(taken, pool, query.start[patient]))
    # Without duplicates a small space would be searched for new rows again and again.
    algorithm = NSGA2(
        POPULATION, first, crossover=UniformCrossover(), mutation=_Nudge(), eliminate_duplicates=False
    )
    result = minimize(problem, algorithm, ("n_gen", GENERATIONS), seed=0, copy_algorithm=False)
    rows = (result.pop if result.opt is None else result.opt).get("X").astype(np.int64)
    return problem.owners(rows), rows


class _Objectives(Problem):  # type: ignore[misc]
    def __init__(self, query: Query, patient: int) -> None:
        super().__init__(n_var=query.own.shape[1], n_obj=4, n_ieq_constr=1, vtype=int)
        self.query, self.patient = query, patient

    def owners(self, rows: Codes) -> Ints:
        return np.full(len(rows), self.patient)

    def _evaluate(self, rows: Codes, out: dict[str, Any]) -> None:
        query, rows = self.query, rows.astype(np.int64)
        whole = query.completed(self.owners(rows), rows)
        efforts = query.efforts(self.owners(rows), whole)
        shortfall = np.maximum(
            1e-9 - query.lead(self.owners(rows), rows), 0
        )  # a row exactly at the threshold may lose
        changes = (efforts > 0).sum(axis=1)
        out["F"] = np.column_stack([shortfall, efforts.sum(axis=1), changes, -query.task.affinity(whole)])
        out["G"] = np.maximum(shortfall - TOLERANCE, changes - query.request.max_changes)


class _Nudge(Mutation):  # type: ignore[misc]
    """A value may move, take a synthetic row's value, or go back to the patient's own."""

    def _do(self, problem: _Objectives, rows: Codes, random_state: np.random.Generator, **_: Any) -> Codes:
        query, task = problem.query, problem.query.task
        moved = rows + np.rint(random_state.normal(0, task.spreads, rows.shape)) * task.numeric
        borrowed = task.synthetic[random_state.integers(len(task.synthetic), size=len(rows))]
        lot = random_state.random(rows.shape) * max(len(task.mutable), 3)
        rows = np.select([lot < 1, lot < 1.5, lot < 2], [moved, borrowed, query.start[problem.patient]], rows)
        return query.project(problem.owners(rows), rows.astype(np.int64))
