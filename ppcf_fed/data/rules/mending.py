"""A local search for rows that keep the rules. It also tells whether any patient could."""

import numpy as np

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.schema import Codes, Column, Number
from ppcf_fed.frozen import Floats, Ints

MENDINGS = 300
SEARCHES = ((100, 0.1), (1_000, 0.5))  # rows, and the share to mend; the first settles nearly every schema


def mend(book: Rulebook, codes: Codes, donors: Codes, enough: float, random: np.random.Generator) -> Codes:
    """Until `enough` rows keep the rules, each other one tries a donor's value in a rule that it breaks."""
    codes = codes.copy()
    widths = np.array([len(rule.columns) for rule in book.rules])
    columns = np.array([np.resize(rule.columns, widths.max()) for rule in book.rules])
    broken = book.broken(codes)
    for _ in range(MENDINGS):
        rows = np.flatnonzero(broken.any(axis=1))
        if len(rows) <= (1 - enough) * len(codes):
            break
        rules = (broken[rows] * (1 + random.random((len(rows), len(widths))))).argmax(axis=1)
        tried, changed = codes[rows], columns[rules, random.integers(widths[rules])]
        tried[np.arange(len(rows)), changed] = donors[random.integers(len(donors), size=len(rows)), changed]
        tried = book.derive(tried)
        now = book.broken(tried)
        no_worse = now.sum(axis=1) <= broken[rows].sum(axis=1)
        codes[rows[no_worse]], broken[rows[no_worse]] = tried[no_worse], now[no_worse]
    return codes


def require_consistent(book: Rulebook) -> None:
    """Some row must keep all rules. A rule that only blanks can keep is contradicted too."""
    random = np.random.default_rng(0)
    for count, enough in SEARCHES:
        donors = made_up(book, count, random)
        codes = mend(book, book.derive(donors), donors, enough, random)
        broken = book.broken(codes)
        if broken.any(axis=1).all():
            nearest = broken[broken.sum(axis=1) == broken.sum(axis=1).min()]
            faulty = [book.rules[position].text for position in np.flatnonzero(nearest.any(axis=0))]
        else:
            rows = book.rows(codes[~broken.any(axis=1)])
            faulty = [text for text, rule in book.conditions.items() if not (rule.of(rows) == 1).any()]
        if not faulty:
            return
    listed = " and ".join(repr(text[:80]) for text in faulty[:4])
    raise ValueError(
        f"no patient can keep {listed} within the columns' ranges and any other rules. Correct one"
    )


def made_up(book: Rulebook, count: int, random: np.random.Generator) -> Codes:
    """Rows that are like no patients, and hold the values that rules tend to ask for."""
    expressions = [*book.conditions.values(), *(d.expression for d in book.derivations.values())]
    named = np.array([part.constant for e in expressions for part in e.walk() if part.kind == "number"])
    return np.array([_column(spec, count, named, random) for spec in book.specs]).T


def _column(spec: Column, count: int, named: Floats, random: np.random.Generator) -> Ints:
    """Codes from all over, from near the low end, and beside the numbers that the rules name."""
    kinds = [random.integers(spec.levels, size=count)] * 2
    if isinstance(spec, Number):
        marks = spec.codes(np.r_[spec.range, named[~np.isnan(named)]])
        kinds.append((random.choice(marks, count) + random.integers(-1, 2, count)).clip(0, spec.levels - 1))
        kinds.append((spec.levels ** random.random(count)).astype(np.int64) - 1)
    kinds += [np.full(count, spec.levels)] * spec.missing
    return np.asarray(np.choose(random.integers(len(kinds), size=count), kinds))
