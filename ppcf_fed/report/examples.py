"""Example explanations for a report."""

from typing import Any

import numpy as np

from ppcf_fed.explain import wording
from ppcf_fed.explain.explainer import explain, user_value
from ppcf_fed.provider.provider import Provider

EXAMPLES = 3


def examples(provider: Provider) -> list[dict[str, Any]]:
    """Synthetic patients, so that the page shows nobody's real row."""
    task, manifest, schema = provider.task, provider.manifest, provider.task.schema
    codes = task.generator.sample(2_000, np.random.default_rng(0))
    rows = schema.rows(codes[~task.wins(codes)][:20])
    explanations = sorted(explain(task, rows, 3, "search"), key=lambda e: not e.counterfactuals)
    return [
        {
            "values": {
                spec.label or name: "blank"
                if np.isnan(value)
                else wording.shown(spec, user_value(spec, value))
                for (name, spec), value in zip(schema.columns.items(), rows[e.row].tolist(), strict=True)
                if name != schema.target
            },
            "verdict": wording.verdict(manifest, e),
            "options": wording.options(manifest, rows[e.row], e),
            "reason": e.reason,
        }
        for e in explanations[:EXAMPLES]
    ]
