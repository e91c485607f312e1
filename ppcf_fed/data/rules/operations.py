"""What an expression can do to whole columns.

Every value is a float and a blank is NaN. True is 1, false is 0, and unknown is a blank, as in SQL.
No operation fails for any value, and none loops: a hospital holds its reply for a time that covers them.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ppcf_fed.frozen import Floats

Operation = Callable[..., Floats]
SAME = 1e-12  # numbers this close, relative to their size, are equal: 0.1 + 0.2 is 0.3


def compare(test: np.ufunc, left: Floats, right: Floats) -> Floats:
    gap = left - right
    return np.where(np.isnan(gap), np.nan, test(gap * (np.abs(gap) > SAME * np.abs(left)), 0))


def calculate(function: Operation, *parts: Floats) -> Floats:
    """A blank where any part is one, or where the result is no finite number."""
    result = function(*parts)
    return np.asarray(sum((part * 0 for part in parts), result + result * 0))


def quotient(left: Floats, right: Floats) -> Floats:
    """NumPy's own divides bit by bit, and so takes a thousand times as long for some rows as for others."""
    return np.floor(left / right)


def remainder(left: Floats, right: Floats) -> Floats:
    """With the sign of `right`, as in Python."""
    return left - right * quotient(left, right)


def negation(truth: Floats) -> Floats:
    return 1 - truth


def conjunction(*truths: Floats) -> Floats:
    return np.where(reduce(np.fmin, truths) == 0, 0.0, reduce(np.minimum, truths))


def disjunction(*truths: Floats) -> Floats:
    return np.where(reduce(np.fmax, truths) == 1, 1.0, reduce(np.maximum, truths))


def among(values: Floats, *others: Floats) -> Floats:
    return disjunction(np.zeros(()), *(compare(np.equal, values, other) for other in others))


def choice(truth: Floats, then: Floats, otherwise: Floats) -> Floats:
    """As SQL's CASE: an unknown condition gives `otherwise`."""
    return np.where(truth == 1, then, otherwise)


def choice_or_blank(truth: Floats, then: Floats, otherwise: Floats) -> Floats:
    return np.asarray(choice(truth, then, otherwise) + truth * 0)


def blank(values: Floats) -> Floats:
    return np.asarray(np.isnan(values), float)


def translate(table: Floats, positions: Floats) -> Floats:
    """The entry of `table` at each position. Its last entry is that of a blank."""
    return np.asarray(table[np.fmin(positions, len(table) - 1).astype(np.int64)])


def least(*parts: Floats) -> Floats:
    return reduce(np.minimum, parts)


def most(*parts: Floats) -> Floats:
    return reduce(np.maximum, parts)


def rounded(values: Floats, decimals: Floats | float = 0.0) -> Floats:
    """Halves go away from zero, as in SQL and in spreadsheets."""
    scale = np.power(10.0, decimals)
    return np.asarray(np.trunc(values * scale * (1 + SAME) + np.copysign(0.5, values)) / scale)
