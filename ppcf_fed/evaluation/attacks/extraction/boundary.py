"""Our extraction attack: read each answer as constraints on the boundary, and ask where it is least sure.

- A closest counterfactual lies on the boundary, which is an equation and not only a label.
- No change is idle, so the same answer with one change undone falls short.
- A step that moves most numbers at once is the boundary's normal.
- Only the unwanted outcome is explained, so queries are aimed just on that side.
- Where figures are shown, each risk and each factor is an equation too. A confidence adds only the model's
  uncertainty to its risk, which says nothing of the boundary.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks.client import Answers, Client
from ppcf_fed.evaluation.attacks.extraction.belief import Belief
from ppcf_fed.evaluation.attacks.extraction.surrogates import Copy
from ppcf_fed.evaluation.attacks.extraction.terms import CONSTANT, Terms
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.frozen import Floats, Ints

CHOICES = 12  # rows to choose from, for each query so far. More would draw the first queries to outliers
NEAR_ROWS = 300
FIRST_ROUND, GROWTH = 6, 0.25  # later rounds ask this share of the queries so far
PASSES = 4
AIMED_FROM = 20  # queries
NEARNESS, CAUTION = 4.0, 0.75  # how much a query is held to the boundary, and to the side that is explained
NOISE = 0.02  # in log-odds
STEEPNESS, SLOPE_NOISE = 1.5, 0.2  # in log-odds for each standard deviation
FEWEST_LEVELS = 12  # with fewer, a number's steps are too coarse to show where the boundary is
REFERENCES = 8  # values that stand for a column in the population
FACTOR_NOISE = 0.07  # in log-odds: those values are not quite the provider's
MOST_HINTS = 60  # factors, or blanks, that are read in a round. Later the risks alone tell as much
FEWEST_FOR_NORMAL = 5  # numbers that the usual answer moves


@dataclass(frozen=True)
class Readings:
    """The surrogate at each row, plus parts of two unknowns, has this sign or, with none, this value."""

    features: Floats
    signs: Floats | float = 0.0
    values: Floats | float = 0.0
    noise: Floats | float = NOISE
    margin: Floats | float = 0.0  # how far past the boundary the provider puts its answers
    threshold: float = 0.0  # the log-odds of the risk at the boundary

    def table(self) -> Floats:
        parts = (self.margin, self.threshold, self.signs, self.values, self.noise)
        return np.column_stack([self.features, *(np.broadcast_to(p, len(self.features)) for p in parts)])


Reader = Callable[[Terms, Answers, Client], Iterator[Readings]]


def trace_boundary(
    client: Client, population: Population, stops: list[int], k: int, seed: int, *, with_risks: bool = False
) -> Iterator[Copy]:
    """The copy after each number of queries in `stops`."""
    random = np.random.default_rng(seed)
    terms = Terms(population, random)
    last = len(terms.variances)
    belief = Belief(np.r_[terms.families, last, last], np.r_[terms.variances, CONSTANT])
    candidates, rounds, asked = population.draw(CHOICES * min(stops[-1], 400) + stops[-1], random), [], 0
    for stop in stops:
        while asked < stop:
            count = min(stop - asked, max(FIRST_ROUND, int(asked * GROWTH)))
            features = np.pad(terms.of(candidates[: CHOICES * (asked + count)]), [(0, 0), (0, 2)])
            chosen = _choose(belief, features, count, either_side=client.policy.both_outcomes)
            rounds.append(client.answers(candidates[chosen], k))
            candidates, asked = np.delete(candidates, chosen, axis=0), asked + count
            if asked > AIMED_FROM:
                terms.aim(belief.mean)
            figures: list[Reader] = [_risks, partial(_factors, weights=belief.mean[:-2]), _blanks]
            sources = [_constraints, *figures] if with_risks else [_constraints]
            table = np.concatenate(
                [r.table() for answers in rounds for read in sources for r in read(terms, answers, client)]
            )
            signs, values, noise = table[:, -3:].T
            belief.fit(table[:, :-3], signs, values, noise, PASSES)
        yield partial(_surrogate, copy(terms), belief.mean[:-2])


def _surrogate(terms: Terms, weights: Floats, codes: Codes) -> Floats:
    return terms.of(codes) @ weights


def _choose(belief: Belief, features: Floats, count: int, *, either_side: bool) -> list[int]:
    """One by one, the queries near the boundary that settle most doubt about the other rows near it."""
    spread, means = belief.spread(features), features @ belief.mean
    deviations = np.linalg.norm(spread, axis=1)
    z = means / deviations
    worth = np.exp(-NEARNESS * np.abs(means)) * (1 if either_side else 0.01 + ndtr(-z - CAUTION))
    unsure = np.exp(-(z**2) / 2) / deviations
    near = np.argsort(-unsure)[:NEAR_ROWS]
    shortlist = np.argsort(-worth * deviations**2)[: NEAR_ROWS + 5 * count]
    covariance = spread[shortlist] @ (spread[near].T * np.sqrt(unsure[near]))
    spread, worth, chosen = spread[shortlist], worth[shortlist], list[int]()
    for _ in range(count):
        variances = np.square(spread).sum(axis=1) + NOISE**2
        gains = worth * np.square(covariance).sum(axis=1) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        shares = spread @ spread[best] / variances[best]
        covariance -= np.outer(shares, covariance[best])
        spread -= np.outer(shares, spread[best])
    return shortlist[chosen].tolist()


def _constraints(terms: Terms, answers: Answers, client: Client) -> Iterator[Readings]:
    population = terms.population
    own, new = answers.asked[answers.owners], answers.counterfactuals
    sides, changed = np.where(answers.wanted[answers.owners], -1.0, 1.0), own != new
    margins = -sides * (client.policy.margin > 0)
    yield Readings(terms.of(answers.asked), signs=np.where(answers.wanted, 1.0, -1.0))

    # Other methods' answers only have the other outcome: they need not lie on the boundary.
    tight = client.policy.method in ("search", "wachter")
    fine = changed & population.numeric & (population.blanks >= FEWEST_LEVELS) & tight
    on = fine.any(axis=1)
    yield Readings(terms.of(new[~on]), signs=sides[~on], margin=margins[~on])
    steps = (fine * np.sign(new - own))[on]
    rounding = np.linalg.norm(steps / population.spreads, axis=1) * STEEPNESS / 10
    between = (terms.of(new[on]) + terms.of(new[on] - steps)) / 2
    yield Readings(between, noise=np.hypot(NOISE, rounding), margin=margins[on])

    which, columns = np.nonzero(changed & ~fine & (changed.sum(axis=1, keepdims=True) > 1) & tight)
    undone = new[which]
    undone[np.arange(len(which)), columns] = own[which, columns]
    yield Readings(terms.of(undone), signs=-sides[which], margin=margins[which])

    if len(new) and np.median(fine.sum(axis=1)) >= FEWEST_FOR_NORMAL:
        yield from _normals(
            terms, population, own, new, sides, fine & (new > 0) & (new < population.blanks - 1)
        )


def _normals(
    terms: Terms, population: Population, own: Codes, new: Codes, sides: Floats, free: NDArray[np.bool_]
) -> Iterator[Readings]:
    """With each number scaled by its range, the surrogate has no slope across the step."""
    ranges, (which, columns) = population.blanks, np.nonzero(free)
    steps, widths = free * (new - own) / ranges, (ranges / population.spreads)[columns]
    normals = steps[which, columns] / np.linalg.norm(steps, axis=1)[which]
    middles, nudges = (own + new)[which] / 2, np.eye(len(ranges))[columns] * ranges / 100
    slopes = (terms.of(middles + nudges) - terms.of(middles - nudges)) * 50
    along = np.zeros((len(new), slopes.shape[1]))
    np.add.at(along, which, slopes * normals[:, None])
    yield Readings(slopes - along[which] * normals[:, None], noise=SLOPE_NOISE * widths)
    # Equations that all say zero are best met by a flat surrogate, so the slope along the step is held up.
    moved = np.unique(which)
    lengths = np.sqrt(np.bincount(which, (normals * widths) ** 2))[moved]
    yield Readings(along[moved] / lengths[:, None], values=sides[moved] * STEEPNESS, noise=SLOPE_NOISE)


def _risks(terms: Terms, answers: Answers, client: Client) -> Iterator[Readings]:
    rows, risks = (
        np.r_[answers.asked, answers.counterfactuals],
        np.r_[answers.risks, answers.counterfactual_risks],
    )
    log_odds = _log_odds(risks) * (1 if client.schema.wanted_decision else -1)
    yield Readings(terms.of(rows), values=log_odds, threshold=1.0)


def _factors(terms: Terms, answers: Answers, client: Client, weights: Floats) -> Iterator[Readings]:
    """The risk less a factor's effect is the mean risk over other values of that column.

    That mean is not linear in the weights, so it is linearised about the present ones (Gauss-Newton).
    """
    effects = answers.by_column("factors", client.schema)
    which, columns = np.argwhere(effects)[:MOST_HINTS].T
    if not len(which):
        return
    sign, risks = 1 if client.schema.wanted_decision else -1, answers.risks[which]
    others = _with_references(terms.population, answers.asked[which], columns)
    moves = terms.of(others).reshape(len(which), REFERENCES, -1) - terms.of(answers.asked[which])[:, None]
    guesses = expit(_log_odds(risks)[:, None] + sign * moves @ weights)
    mean = guesses.mean(axis=1).clip(1e-4, 1 - 1e-4)
    slopes = (
        np.einsum("fr,frt->ft", guesses * (1 - guesses), moves) / (REFERENCES * mean * (1 - mean))[:, None]
    )
    errors = _log_odds(risks - effects[which, columns]) - logit(mean)
    # A column's factors share their error, so together they count as one reading.
    noise = FACTOR_NOISE * np.sqrt(np.bincount(columns)[columns])
    yield Readings(slopes, values=slopes @ weights + sign * errors, noise=noise)


def _blanks(terms: Terms, answers: Answers, client: Client) -> Iterator[Readings]:
    """A blank that is not worth measuring keeps the decision, whichever usual value fills it."""
    blanks, decisive = (answers.by_column(key, client.schema) for key in ("blanks", "worth_measuring"))
    which, columns = np.argwhere(blanks > decisive)[:MOST_HINTS].T
    filled = _with_references(terms.population, answers.asked[which], columns)
    yield Readings(terms.of(filled), signs=np.where(answers.wanted[which], 1.0, -1.0).repeat(REFERENCES))


def _with_references(population: Population, rows: Codes, columns: Ints) -> Codes:
    """Each row several times over, with values from across the population in one column."""
    ranks = (np.arange(REFERENCES) + 0.5) / REFERENCES
    references = np.array(
        [np.quantile(population.filled(c), ranks, method="nearest") for c in range(rows.shape[1])]
    )
    rows = rows.repeat(REFERENCES, axis=0)
    rows[np.arange(len(rows)), columns.repeat(REFERENCES)] = references[columns].ravel()
    return rows


def _log_odds(risks: Floats) -> Floats:
    return logit(risks.clip(1e-4, 1 - 1e-4))
