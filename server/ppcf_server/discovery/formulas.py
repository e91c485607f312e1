"""Numbers that are a formula of others.

Synthetic rows blur any formula, but they keep each column's own spread well. So a formula is tried where its
results are spread like the column, and go with it at all.
"""

import math
import re
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.rules.expressions import Language
from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.schema import Number
from ppcf_fed.federation.tallies import Tally
from ppcf_fed.frozen import Floats
from ppcf_server.discovery.candidate import FORMULA, LIKELY, Background, Candidate, Evidence, Fixed, Reading

MOST_FORMULAS, MOST_FOR_A_COLUMN = 150, 8
ROWS = 1_000  # on which formulas are compared
PARTS, FACTORS = 12, 6  # the most correlated columns that a sum, or another formula, is tried on
TAIL = 0.03  # of a column at each end, which is drawn in, as noise leaves stray values there
# How far a true formula's results tend to be from its column: in their mean, by the column's standard
# deviation, and in the log of that deviation.
OFF_CENTRE, OFF_SPREAD = 0.15, 0.3
LEAST_CORRELATION, CORRELATION_WORTH = 0.1, 10.0  # the second in nats
PART_COSTS = (0.0, 0.12), (2.5, -0.5)  # in nats, by a term's own correlation: small ones fit into any sum
SLOPPY = 0.2  # a formula that is met within its rounding by this share of shuffled rows says too little
_TENS = 10.0 ** np.arange(-6, 7)
# Pounds, inches, creatinine, glucose, cholesterol, triglycerides, and spans of time.
_UNITS = np.array([1, 10, 100, 1000, 2.20462, 2.54, 88.4, 18, 38.67, 88.57, 7, 12, 24, 60, 365.25])
# Each shape of formula, with the constants by which it may be multiplied.
SHAPES = {
    "{0}": np.r_[_UNITS, 1 / _UNITS[1:]],
    "{0} - {1}": np.ones(1),
    "{0} * {1}": np.r_[_TENS, 1 / 22.5, 1 / 405],  # HOMA-IR
    "{0} / {1}": _TENS,
    "{0} / {1} ** 2": np.r_[_TENS, 703],  # body mass index
    "{0} / sqrt({1})": np.r_[1, 1000**0.5],  # corrected QT
    "sqrt({0} * {1})": np.r_[1, 1 / 60],  # body surface area
    "({0} + 2 * {1}) / 3": np.ones(1),  # mean arterial pressure
    "{0} - {1} - {2} / 5": np.ones(1),  # Friedewald's LDL
}
_RESULT = re.compile(r"total|sum|score|bmi|index|ratio|mean|percent|pct", re.IGNORECASE)


class _Try(NamedTuple):
    misfit: float
    shape: str
    inputs: tuple[int, ...]


def propose_formulas(background: Background) -> Iterator[Candidate]:
    """For each number, the formulas of its most correlated columns that come nearest in synthetic rows."""
    # Two dates mostly fall in one year, which is no law.
    columns = [c for c, spec in background.numbers.items() if not spec.date]
    columns = [c for c in columns if np.isfinite(background.rows[:ROWS, c]).sum() > 50]
    if len(columns) < 2:
        return
    values = background.rows[:, columns]
    means, centred = _winsorised(values.T)
    covariance = centred @ centred.T / len(values) + 1e-12 * np.eye(len(columns))
    closeness = np.abs(covariance) / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    tried = []
    for at, column in enumerate(columns):
        others = np.argsort(-closeness[at], kind="stable")
        near = others[others != at][:PARTS]
        may_follow = column in background.free and background.numbers[column].levels > 2
        if may_follow and closeness[at, near[0]] > LEAST_CORRELATION:
            group = np.r_[at, near]
            sums = _sums(means[group], covariance[np.ix_(group, group)])
            shapes = _shapes(values[:ROWS, at], values[:ROWS, near[:FACTORS]])
            for misfit, shape, inputs in sorted([*sums, *shapes])[:MOST_FOR_A_COLUMN]:
                tried.append((misfit, column, shape, [columns[near[place]] for place in inputs]))
    for _, column, shape, parts in sorted(tried)[:MOST_FORMULAS]:
        yield _Formula(background, column, shape, parts)


def _winsorised(lines: Floats) -> tuple[Floats, Floats]:
    """Each line's mean once its tails are drawn in, and its values less that mean, with 0 for a blank."""
    ordered, known = np.sort(lines, axis=1), np.isfinite(lines).sum(axis=1)
    low, high = (ordered[np.arange(len(lines)), (known * share).astype(int)] for share in (TAIL, 1 - TAIL))
    lines = lines.clip(low[:, None], high[:, None])
    means = np.nansum(lines, axis=1) / np.maximum(known, 1)
    return means, np.nan_to_num(lines - means[:, None])


def _misfits(gaps: Floats, variances: Floats, covariances: Floats, own_variance: float) -> Floats:
    """In nats, from each formula's gap in the mean, its variance, and its covariance with the column."""
    ratios = np.maximum(variances / max(own_variance, 1e-12), 1e-12)
    correlations = covariances / max(own_variance, 1e-12) / np.sqrt(ratios)
    squares = gaps**2 / max(own_variance, 1e-12) / OFF_CENTRE**2 + (np.log(ratios) / 2 / OFF_SPREAD) ** 2
    possible = (correlations > LEAST_CORRELATION) & (squares < 12)
    return np.where(possible, squares / 2 - CORRELATION_WORTH * correlations, np.inf)


def _best(misfits: Floats) -> list[int]:
    return [at for at in np.argsort(misfits, kind="stable")[:MOST_FOR_A_COLUMN] if np.isfinite(misfits[at])]


def _sums(means: Floats, covariance: Floats) -> Iterator[_Try]:
    """The first column as the sum or mean of each subset of the others, or as what it leaves of a whole."""
    parts = len(means) - 1
    subsets = (np.arange(1, 2**parts)[:, None] >> np.arange(parts)) & 1
    sizes = subsets.sum(axis=1)
    totals, covariances = subsets @ means[1:], subsets @ covariance[0, 1:]
    variances = ((subsets @ covariance[1:, 1:]) * subsets).sum(axis=1)
    correlations = covariance[0, 1:] / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
    forms = [
        ("{}", 0, 1.0, sizes > 1),
        ("({}) / {}", 0, 1 / sizes, (sizes > 1) & (sizes < 4)),
        ("1 - ({})", 1, -1.0, sizes > 0),
        ("100 - ({})", 100, -1.0, sizes > 0),
    ]
    for form, whole, factor, usual in forms:
        gaps = whole + factor * totals - means[0]
        misfits = _misfits(gaps, factor**2 * variances, factor * covariances, covariance[0, 0])
        misfits += subsets @ np.interp(correlations * (-1 if whole else 1), *PART_COSTS)
        for best in _best(np.where(usual, misfits, np.inf)):
            terms = " + ".join(f"{{{place}}}" for place in range(sizes[best]))
            yield _Try(misfits[best], form.format(terms, sizes[best]), tuple(np.flatnonzero(subsets[best])))


def _shapes(result: Floats, others: Floats) -> Iterator[_Try]:
    letters = dict.fromkeys("abc", Number(range=(0, 1)))
    (mean,), (own,) = _winsorised(result[None])
    for shape, constants in SHAPES.items():
        orders = np.array(list(permutations(range(others.shape[1]), shape.count("{"))))
        if not len(orders):
            continue
        orders = orders[orders[:, 0] < orders[:, 1]] if "{0} * {1}" in shape else orders
        expression = Language(letters).formula(shape.format(*letters), letters["a"], or_blank=True)
        inputs = others.T[orders.T].reshape(orders.shape[1], -1).T  # every order's rows, one after another
        means, centred = _winsorised(expression.of(inputs).reshape(len(orders), -1))
        factors = constants[np.abs(np.outer(np.nan_to_num(means), constants) - mean).argmin(axis=1)]
        centred *= factors[:, None]
        misfits = _misfits(factors * means - mean, centred.var(axis=1), centred @ own / len(own), own.var())
        misfits += math.log(len(orders)) / 2
        for best in _best(misfits):
            yield _Try(misfits[best], _times(shape, factors[best]), tuple(orders[best]))


def _times(shape: str, constant: float) -> str:
    if constant == 1:
        return shape
    return f"{shape} * {constant:.7g}" if constant > 1 else f"{shape} / {1 / constant:.7g}"


class _Formula(Candidate):
    """Every row breaks nearly every formula, so its first reading is of the rows that keep it."""

    def __init__(self, background: Background, column: int, shape: str, inputs: list[int]) -> None:
        if not re.search(r"\} [-*/]|sqrt|\* \{", shape):  # the terms of a sum read best in the table's order
            inputs = sorted(inputs)
        name, spec = background.schema.names[column], background.numbers[column]
        formula = shape.format(*map(background.name, inputs))
        tolerance = _rounding(background, formula, spec, inputs)
        words = f"{background.title(column)} is {shape.format(*map(background.title, inputs))}."
        self._background = background
        self._rule: Fixed | None = None  # once it has passed that
        self._found = Found(words=words, column=name, formula=formula, tolerance=tolerance)
        self._kept = f"abs({background.name(column)} - ({formula})) <= {tolerance + 0.5001 / spec.scale:.6g}"
        self._known = float(np.isfinite(background.rows[:, [column, *inputs]].sum(axis=1)).mean())
        # Of the ways to write one relation, the result is the column that is named like one, or comes last.
        self.precedence = (FORMULA, not _RESULT.search(name), -column, -len(inputs))

    def tallies(self) -> list[Tally]:
        return self._rule.tallies() if self._rule else [self._kept]

    def survives(self, readings: list[Reading]) -> bool:
        if self._rule:
            return self._rule.survives(readings)
        kept = readings[0].shares[0]
        if kept < 0.4 * self._known:
            return False
        by_chance = self._background.shares(self._kept)[1]
        evidence = Evidence(self._known - by_chance, LIKELY)
        self._rule = Fixed(self._found, f"not {self._kept}", evidence, self.precedence)
        return bool(by_chance < (SLOPPY if self._found.tolerance else 0.7) * self._known)

    def verdict(self) -> Found | None:
        return self._rule.verdict() if self._rule else None

    @property
    def settled(self) -> bool:
        return bool(self._rule and self._rule.settled)


def _rounding(background: Background, formula: str, result: Number, inputs: list[int]) -> float:
    """How far a formula's result can move when its inputs are rounded. Sums of whole numbers are exact."""
    specs = [background.numbers[column] for column in inputs]
    if not any(spec.places for spec in specs) and not re.search(r"[*/]|^100 ", formula):
        return 0.0
    expression = background.language.formula(formula, result, or_blank=True)
    rows = background.rows[:ROWS].copy()
    exact, moves = expression.of(rows).copy(), np.zeros(len(rows))
    for column, spec in zip(inputs, specs, strict=True):
        rows[:, column] += 0.5 / spec.scale
        moves += np.nan_to_num(np.abs(expression.of(rows) - exact))
        rows[:, column] = background.rows[:ROWS, column]
    return float(f"{np.quantile(moves, 0.99):.2g}")
