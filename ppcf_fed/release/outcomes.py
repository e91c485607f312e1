"""The chance of each outcome: the classifier tells positive from negative, and the generator the rest."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats
from ppcf_fed.release.model import Release


def outcome_chances(release: Release, rows: Codes, risks: Floats) -> Floats:
    """Rows by outcomes. The positive ones share the risk, and the others the rest."""
    schema, generator = release.manifest.table_schema, release.model.generator
    target, outcomes = schema.target_index, len(schema.outcomes)
    odds = np.ones((len(rows), outcomes))
    if outcomes > 2:
        rows, columns = rows.copy(), list(range(rows.shape[1]))
        for outcome in range(outcomes):
            rows[:, target] = outcome
            odds[:, outcome] = generator.log_affinity(rows, columns)
        odds = np.exp(odds - odds.max(axis=1, keepdims=True)) * generator.encoding[target].mass + 1e-300
    positive = np.isin(np.arange(outcomes), schema.positive_codes)
    for side, chance in ((positive, risks), (~positive, 1 - risks)):
        odds[:, side] *= (chance / odds[:, side].sum(axis=1))[:, None]
    return odds


def draw_outcomes(release: Release, rows: Codes, random: np.random.Generator) -> None:
    """The classifier knows more of the outcome than the generator: it has also seen real gradients."""
    schema = release.manifest.table_schema
    risks = release.model.classifier.risk(rows)
    # One draw shared along the rows in order of risk: each keeps its own chance, with less sampling noise.
    order = np.argsort(risks, kind="stable")
    positive = np.empty(len(rows), bool)
    positive[order] = np.diff(np.floor(random.random() + np.cumsum(risks[order])), prepend=0) > 0
    turned = np.flatnonzero(positive != schema.labels(rows))
    chances = outcome_chances(release, rows[turned], positive[turned].astype(float))
    drawn = (chances.cumsum(axis=1)[:, :-1] <= random.random((len(turned), 1))).sum(axis=1)
    rows[turned, schema.target_index] = drawn
