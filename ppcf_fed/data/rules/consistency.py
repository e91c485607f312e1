"""Whether any patient could keep all of a schema's rules, by a search among made-up rows."""

import numpy as np

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.keeping import mend
from ppcf_fed.data.schema import Column, Number
from ppcf_fed.frozen import Floats, Ints

SEARCHES = ((100, 0.1), (1_000, 0.5))  # rows, and the share to mend; the first settles nearly every schema


def require_consistent(book: Rulebook) -> None:
    """Some row must keep all rules. A rule that only blanks can keep is contradicted too."""
    random = np.random.default_rng(0)
    expressions = [*book.conditions.values(), *(d.expression for d in book.derivations.values())]
    named = np.array([part.constant for e in expressions for part in e.walk() if part.kind == "number"])
    for count, enough in SEARCHES:
        donors = np.array([_made_up(spec, count, named, random) for spec in book.specs]).T
        codes = mend(book, book.derive(donors), enough, random, donors)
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


def _made_up(spec: Column, count: int, named: Floats, random: np.random.Generator) -> Ints:
    """Codes from all over, from near the low end, and beside the numbers that the rules name."""
    kinds = [random.integers(spec.levels, size=count)] * 2
    if isinstance(spec, Number):
        marks = spec.codes(np.r_[spec.range, named[~np.isnan(named)]])
        kinds.append((random.choice(marks, count) + random.integers(-1, 2, count)).clip(0, spec.levels - 1))
        kinds.append((spec.levels ** random.random(count)).astype(np.int64) - 1)
    kinds += [np.full(count, spec.levels)] * spec.missing
    return np.asarray(np.choose(random.integers(len(kinds), size=count), kinds))
