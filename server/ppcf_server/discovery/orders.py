"""Numbers of which one is never above another."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ppcf_fed.data.rules.found import Found
from ppcf_server.discovery.candidate import ORDER, PLAUSIBLE, Background, Candidate, Evidence, Fixed

MOST_ORDERS = 30
ALIKE = 10  # numbers of which one is over this many times the other are not of one kind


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
        alike = len(units) < 2 and abs(upper[high][-1]) <= ALIKE * abs(upper[low][-1])
        if not alike or not (either_blank or (lower[low] <= upper[high]).all()):
            continue
        small, large = background.rows[:, low], background.rows[:, high]
        by_chance, ties = float(np.mean(small[1:] > large[:-1])), float(np.mean(small[1:] == large[:-1]))
        synthetic = float(np.mean(small > large))
        if by_chance >= background.telling(PLAUSIBLE) and synthetic < min(
            0.9 * by_chance, float(np.mean(small < large))
        ):
            tested.append((synthetic / by_chance, low, high, by_chance, ties))
    for _, low, high, by_chance, ties in sorted(tested)[:MOST_ORDERS]:
        yield _order(background, low, "<=", high, "is never above", by_chance, by_chance)
        if ties >= background.telling(PLAUSIBLE):
            yield _order(background, low, "<", high, "is always below", ties, by_chance + ties)


def _order(
    background: Background, low: int, sign: str, high: int, words: str, by_chance: float, reach: float
) -> Candidate:
    rule = f"{background.name(low)} {sign} {background.name(high)}"
    found = Found(words=f"{background.title(low)} {words} {background.title(high)}.", rule=rule)
    return Fixed(found, f"not {rule}", Evidence(by_chance, PLAUSIBLE), (ORDER, -reach))
