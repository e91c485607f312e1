"""Synthetic rows from a release."""

from collections.abc import Iterator

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.release.model import Release
from ppcf_fed.release.outcomes import draw_outcomes

ROWS_AT_ONCE = 50_000
RAREST_OUTCOME = 1e-4  # that can be asked for by itself


def sample_batches(release: Release, count: int, seed: int | None, given: dict[int, int]) -> Iterator[Codes]:
    """Rows that have the `given` categories, by column."""
    model, target = release.model, release.manifest.table_schema.target_index
    random, given = np.random.default_rng(seed), dict(given)
    # An outcome that comes from the classifier is met by drawing rows until enough of them have it.
    outcome = given.pop(target, None) if model.outcomes_from_classifier else None
    generator, first = model.generator.given(given), True
    while count or first:
        rows = generator.sample(ROWS_AT_ONCE if outcome is not None else min(ROWS_AT_ONCE, count), random)
        if model.outcomes_from_classifier:
            draw_outcomes(release, rows, random)
        if outcome is not None:
            rows = rows[rows[:, target] == outcome]
            if first and len(rows) < RAREST_OUTCOME * ROWS_AT_ONCE:
                raise InputError("where: hardly any synthetic patient has this outcome. Ask for another.")
        yield rows[:count]
        count, first = max(0, count - len(rows)), False
