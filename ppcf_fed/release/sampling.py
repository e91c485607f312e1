"""Synthetic rows from a release."""

from collections.abc import Iterator, Mapping

import numpy as np

from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.models.generator import Condition
from ppcf_fed.release.model import Release
from ppcf_fed.release.outcomes import draw_outcomes

ROWS_AT_ONCE = 50_000
RAREST = 1e-4  # outcome or derived value that can be asked for


def sample_batches(
    release: Release, count: int, seed: int | None, given: Mapping[int, Condition]
) -> Iterator[Codes]:
    """Rows that keep the release's rules, and have the `given` codes or ranges of codes, by column."""
    model, rules, schema = release.model, release.rules, release.manifest.table_schema
    random = np.random.default_rng(seed)
    # What the generator does not decide is met by drawing rows until enough of them have it.
    decided_later = {*rules.follows, *schema.outcome_columns * model.outcomes_from_classifier}
    later = decided_later.intersection(given)
    generator = model.generator.given({c: wanted for c, wanted in given.items() if c not in later})
    first = True
    while count or first:
        size = ROWS_AT_ONCE if later else min(ROWS_AT_ONCE, count)
        rows = draw_keeping(rules, generator, size, random)
        if model.outcomes_from_classifier:
            _relabel(release, rows, random)
        for column, wanted in given.items():  # where a rule forbids what is given, mending changes that too
            ends = np.ravel(wanted)
            rows = rows[(rows[:, column] >= ends[0]) & (rows[:, column] <= ends[-1])]
            if first and len(rows) < RAREST * size:
                what = "outcome" if column in schema.outcome_columns[:1] else schema.names[column]
                what += " and the other values" * (len(given) > 1)
                raise InputError(f"where: hardly any synthetic patient has this {what}. Ask for another.")
        yield rows[:count]
        count, first = max(0, count - len(rows)), False


def _relabel(release: Release, rows: Codes, random: np.random.Generator) -> None:
    """Outcomes from the classifier, except where a rule forbids the one that it draws."""
    target = release.manifest.table_schema.target_index
    own = rows[:, target].copy()
    draw_outcomes(release, rows, random)
    if any(target in rule.columns for rule in release.rules.rules):
        rows[:, target] = np.where(release.rules.kept(rows), rows[:, target], own)
