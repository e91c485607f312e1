"""Whose row is this answer? The adversary links answers to a register of the population (Goethals et al.).

The register holds members and others alike, unmarked. Each variant gives the row of the register that
each answer was rightly tied to, or -1.
"""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks.client import Answers
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.frozen import Floats, Ints

FALSE_LINKS = 0.01  # the share of strangers' rows that may seem linked, unless they match exactly
CLOSE = 0.2  # standard deviations within which a hidden number counts as given away


def singling_out(register: Population, answers: Answers) -> Ints:
    return _links(register, answers.counterfactuals, answers.asked, register.schema.predictors)


def inference(register: Population, answers: Answers, hidden: int | None = None) -> Ints:
    """Linked by the other columns, the answer gives away the `hidden` one. By default, each in turn."""
    predictors, rows = register.schema.predictors, answers.counterfactuals
    secrets = np.resize(predictors if hidden is None else hidden, len(rows))
    links = np.full(len(rows), -1)
    for secret in np.unique(secrets).tolist() if len(predictors) > 1 else ():
        turn = np.flatnonzero(secrets == secret)
        found = _links(register, rows[turn], answers.asked, [c for c in predictors if c != secret])
        errors = register.points(rows[turn], [secret]) - register.points(register.rows[found], [secret])
        links[turn] = np.where(np.abs(errors).sum(axis=1) <= CLOSE, found, -1)
    return links


def _links(register: Population, rows: Codes, strangers: Codes, columns: list[int]) -> Ints:
    """A link is a row of the register that is much nearer than any other, as few strangers have."""

    def ratios(codes: Codes) -> tuple[Floats, Ints]:
        distances, positions = register.nearest(codes, register.rows, 2, columns)
        return (distances[:, 0] + 1e-12) / (distances[:, 1] + 1e-12), positions[:, 0]

    (ratio, nearest), (by_chance, _) = ratios(rows), ratios(strangers)
    return np.where(ratio <= np.clip(np.quantile(by_chance, FALSE_LINKS), 1e-6, 0.99), nearest, -1)
