"""What a release predicts beside the risk: the chance of each class, or a number."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats
from ppcf_fed.models.heads import ClassOdds, shared_out
from ppcf_fed.release.model import Release


def outcome_chances(release: Release, rows: Codes, risks: Floats) -> Floats:
    """Rows by outcomes. Where no odds of the classes were trained, they are the generator's."""
    schema, generator, head = release.manifest.table_schema, release.model.generator, release.model.head
    target, outcomes = schema.target_index, len(schema.outcomes)
    odds = np.ones((len(rows), outcomes))
    if isinstance(head, ClassOdds):
        odds = head.odds(rows, outcomes)
    elif outcomes > 2:
        rows, columns = rows.copy(), list(range(rows.shape[1]))
        for outcome in range(outcomes):
            rows[:, target] = outcome
            odds[:, outcome] = generator.log_affinity(rows, columns)
        odds = np.exp(odds - odds.max(axis=1, keepdims=True)) * generator.encoding[target].mass + 1e-300
    return shared_out(odds, schema.positive_codes, risks)


def draw_outcomes(release: Release, rows: Codes, random: np.random.Generator) -> None:
    """The classifier knows more of the outcome than the generator: it has also seen real gradients."""
    schema = release.manifest.table_schema
    risks = release.classifier.risk(rows)
    # One draw shared along the rows in order of risk: each keeps its own chance, with less sampling noise.
    order = np.argsort(risks, kind="stable")
    positive = np.empty(len(rows), bool)
    positive[order] = np.diff(np.floor(random.random() + np.cumsum(risks[order])), prepend=0) > 0
    turned = np.flatnonzero(positive != schema.labels(rows))
    chances = outcome_chances(release, rows[turned], positive[turned].astype(float))
    drawn = (chances.cumsum(axis=1)[:, :-1] <= random.random((len(turned), 1))).sum(axis=1)
    rows[turned, schema.target_index] = drawn
