"""Rules among numbers: one is never above another, or is a formula of others."""

import re
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ppcf_fed.data.rules.expressions import Language
from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.schema import Number
from ppcf_fed.federation.tallies import Tally
from ppcf_fed.frozen import Floats
from ppcf_server.discovery.candidate import FORMULA, ORDER, Background, Candidate, Fixed, Reading

MOST_ORDERS, MOST_FORMULAS, MOST_FOR_A_COLUMN = 30, 120, 6
ROWS = 2_000  # on which formulas are compared
PARTS, FACTORS = 12, 5  # the most correlated columns that a sum, or another formula, is tried on
LEAST_EXPLAINED = 0.15  # of a column's variance in the synthetic rows, which blur any formula
BIAS = 10.0  # the weight of a wrong mean against scatter: means are measured far better than dependence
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


def propose_orders(background: Background) -> Iterator[Candidate]:
    """Pairs of which one column's quantiles are nowhere above the other's, though their values mingle."""
    numbers = {c: spec for c, spec in background.numbers.items() if spec.levels > 2}
    filled = {c: values[~np.isnan(values)] for c in numbers for values in [background.rows[:, c]]}
    grid, leeway = np.linspace(0.1, 0.9, 9), 0.03 + 6 * min(background.sigma, 0.01)
    lower = {c: np.quantile(filled[c], grid - leeway) for c in numbers if len(filled[c])}
    upper = {c: np.quantile(filled[c], grid) for c in lower}
    tested = []
    for low, high in permutations(lower, 2):
        units = {numbers[low].unit, numbers[high].unit} - {None}
        either_blank = numbers[low].missing or numbers[high].missing  # then quantiles are of other patients
        if len(units) > 1 or not (either_blank or (lower[low] <= upper[high]).all()):
            continue
        small, large = background.rows[:, low], background.rows[:, high]
        by_chance, ties = (float(test(small[1:], large[:-1]).mean()) for test in (np.greater, np.equal))
        synthetic = float(np.mean(small > large))
        if by_chance >= background.telling and synthetic < min(0.9 * by_chance, np.mean(small < large)):
            tested.append((synthetic / by_chance, low, high, by_chance, ties))
    for _, low, high, by_chance, ties in sorted(tested)[:MOST_ORDERS]:
        yield _order(background, low, "<=", high, "is never above", by_chance, by_chance)
        if ties >= background.telling:
            yield _order(background, low, "<", high, "is always below", ties, by_chance + ties)


def _order(
    background: Background, low: int, sign: str, high: int, words: str, by_chance: float, reach: float
) -> Candidate:
    rule = f"{background.name(low)} {sign} {background.name(high)}"
    found = Found(words=f"{background.title(low)} {words} {background.title(high)}.", rule=rule)
    return Fixed(found, f"not {rule}", by_chance, (ORDER, -reach))


def propose_formulas(background: Background) -> Iterator[Candidate]:
    """For each number, the formulas of its most correlated columns that come nearest in synthetic rows."""
    columns = [
        c for c, spec in background.numbers.items() if np.isfinite(background.rows[:ROWS, c]).sum() > 50
    ]
    # Two dates mostly fall in one year, which is no law.
    columns = [column for column in columns if not background.numbers[column].date]
    values = background.rows[:, columns]
    means = np.nanmean(values, axis=0) if columns else np.zeros(0)
    centred = np.nan_to_num(values - means)
    covariance = centred.T @ centred / len(centred) + 1e-12 * np.eye(len(columns))
    closeness = np.abs(covariance) / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    tried = []
    for at, column in enumerate(columns):
        others = np.argsort(-closeness[at], kind="stable")
        near = others[others != at][:PARTS]
        if len(near) and closeness[at, near[0]] > 0.15 and background.numbers[column].levels > 2:
            group = np.r_[at, near]
            sums = _sums(means[group], covariance[np.ix_(group, group)])
            shapes = _shapes(values[:ROWS, at], values[:ROWS, near[:FACTORS]])
            for error, shape, inputs in sorted([*sums, *shapes])[:MOST_FOR_A_COLUMN]:
                tried.append((error, column, shape, [columns[near[place]] for place in inputs]))
    for error, column, shape, parts in sorted(tried)[:MOST_FORMULAS]:
        if error < 1 - LEAST_EXPLAINED:
            yield from _formula(background, column, shape, parts)


_Try = tuple[float, str, tuple[int, ...]]  # the unexplained share of the variance, a shape, and its inputs


def _sums(means: Floats, covariance: Floats) -> Iterator[_Try]:
    """The first column as the sum or mean of each subset of the others, or as what it leaves of a whole."""
    subsets = (np.arange(2 ** (len(means) - 1))[:, None] >> np.arange(len(means) - 1)) & 1
    subsets = subsets[subsets.any(axis=1)]
    sizes = subsets.sum(axis=1)
    forms = [("{}", 0, 1), ("({}) / {}", 0, 1 / sizes), ("1 - ({})", 1, -1), ("100 - ({})", 100, -1)]
    for form, whole, factor in forms:
        weights = np.c_[-np.ones(len(subsets)), (subsets.T * factor).T]
        scatter = ((weights @ covariance) * weights).sum(axis=1)
        errors = (scatter + BIAS * (weights @ means + whole) ** 2) / covariance[0, 0]
        errors[(sizes == 1) & (not whole)] = np.inf
        for best in np.argsort(errors, kind="stable")[:MOST_FOR_A_COLUMN]:
            terms = " + ".join(f"{{{place}}}" for place in range(sizes[best]))
            yield errors[best], form.format(terms, sizes[best]), tuple(np.flatnonzero(subsets[best]))


def _shapes(result: Floats, others: Floats) -> Iterator[_Try]:
    letters = dict.fromkeys("abc", Number(range=(0, 1)))
    for shape, constants in SHAPES.items():
        orders = np.array(list(permutations(range(others.shape[1]), shape.count("{"))))
        if shape in ("{0} * {1}", "sqrt({0} * {1})") and len(orders):
            orders = orders[orders[:, 0] < orders[:, 1]]
        if not len(orders):
            continue
        expression = Language(letters).formula(shape.format(*letters), letters["a"], or_blank=True)
        inputs = others.T[orders.T].reshape(orders.shape[1], -1).T  # every order's rows, one after another
        for order, exact in zip(orders, expression.of(inputs).reshape(len(orders), -1), strict=True):
            known = ~np.isnan(exact + result)
            own, exact = result[known], exact[known]
            if len(own) > 50 and own.var() > 0:
                constant = constants[np.abs(constants * exact.mean() - own.mean()).argmin()]
                gaps = own - constant * exact
                yield (
                    (gaps.var() + BIAS * gaps.mean() ** 2) / own.var(),
                    _times(shape, constant),
                    tuple(order),
                )


def _times(shape: str, constant: float) -> str:
    if constant == 1:
        return shape
    return f"{shape} * {constant:.7g}" if constant > 1 else f"{shape} / {1 / constant:.7g}"


def _formula(background: Background, column: int, shape: str, inputs: list[int]) -> Iterator[Candidate]:
    schema, spec = background.schema, background.numbers[column]
    if not re.search(r"\} [-*/]|sqrt|\* \{", shape):  # the terms of a sum read best in the table's order
        inputs = sorted(inputs)
    formula = shape.format(*map(background.name, inputs))
    tolerance = _rounding(background, formula, spec, inputs)
    gap, slack = f"abs({background.name(column)} - ({formula}))", tolerance + 0.5001 / spec.scale
    kept, breach = f"{gap} <= {slack:.6g}", f"{gap} > {slack:.6g}"
    (kept_now, kept_by_chance), (_, by_chance) = background.shares(kept), background.shares(breach)
    if by_chance >= max(background.telling, 0.4 * kept_by_chance):
        words = f"{background.title(column)} is {shape.format(*map(background.title, inputs))}."
        found = Found(words=words, column=schema.names[column], formula=formula, tolerance=tolerance)
        # Of the ways to write one relation, the result is the column that is named like one, or comes last.
        rank = (FORMULA, not _RESULT.search(schema.names[column]), -column, -len(inputs))
        least = (kept_by_chance + by_chance + kept_now) / 2 - 0.25 * by_chance
        yield _Formula(Fixed(found, breach, by_chance, rank), kept, least)


def _rounding(background: Background, formula: str, result: Number, inputs: list[int]) -> float:
    """How far a formula's result can move when its inputs are rounded. Sums of whole numbers are exact."""
    specs = [background.numbers[column] for column in inputs]
    if not any(spec.places for spec in specs) and not re.search(r"[*/]|^100 ", formula):
        return 0.0
    expression = Language(background.schema.columns).formula(formula, result, or_blank=True)
    rows = background.rows[:ROWS].copy()
    exact, moves = expression.of(rows).copy(), np.zeros(len(rows))
    for column, spec in zip(inputs, specs, strict=True):
        rows[:, column] += 0.5 / spec.scale
        moves += np.nan_to_num(np.abs(expression.of(rows) - exact))
        rows[:, column] = background.rows[:ROWS, column]
    return float(f"{np.quantile(moves, 0.99):.2g}")


class _Formula(Candidate):
    """Every row breaks nearly every formula, so the first round counts the rows that keep each."""

    def __init__(self, rule: Fixed, kept: str, least_kept: float) -> None:
        self.precedence = rule.precedence
        self._rule, self._kept, self._least_kept, self._screened = rule, kept, least_kept, False

    def tallies(self) -> list[Tally]:
        return self._rule.tallies() if self._screened else [self._kept]

    def survives(self, readings: list[Reading]) -> bool:
        if self._screened:
            return self._rule.survives(readings)
        self._screened = True
        return bool(readings[0].shares[0] > self._least_kept)

    def verdict(self) -> Found | None:
        return self._rule.verdict()
