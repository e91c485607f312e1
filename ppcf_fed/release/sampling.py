"""Synthetic rows from a release."""

from collections.abc import Iterator

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.release.model import Release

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
            _set_outcomes(release, rows, random)
        if outcome is not None:
            rows = rows[rows[:, target] == outcome]
            if first and len(rows) < RAREST_OUTCOME * ROWS_AT_ONCE:
                raise InputError("where: hardly any synthetic patient has this outcome. Ask for another.")
        yield rows[:count]
        count, first = max(0, count - len(rows)), False


def _set_outcomes(release: Release, rows: Codes, random: np.random.Generator) -> None:
    """The classifier knows more of the outcome than the generator: it has also seen real gradients."""
    schema = release.manifest.table_schema
    risks = release.model.classifier.risk(rows)
    # One draw shared along the rows in order of risk: each keeps its own chance, with less sampling noise.
    order = np.argsort(risks, kind="stable")
    positive = np.empty(len(rows), bool)
    positive[order] = np.diff(np.floor(random.random() + np.cumsum(risks[order])), prepend=0) > 0
    outcomes, code = rows[:, schema.target_index], schema.outcomes.index(schema.positive)
    others = release.model.generator.encoding[schema.target_index].mass * (
        np.arange(len(schema.outcomes)) != code
    )
    turned = ~positive & (outcomes == code)
    outcomes[turned] = random.choice(len(others), turned.sum(), p=others / others.sum())
    outcomes[positive] = code
