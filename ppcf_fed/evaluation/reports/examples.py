"""Example explanations for a report."""

from typing import Any

from ppcf_fed.explain import wording
from ppcf_fed.provider import Provider

EXAMPLES = 3


def examples(provider: Provider) -> list[dict[str, Any]]:
    """Synthetic patients, so that the page shows nobody's real row."""
    task, manifest, schema = provider.task, provider.manifest, provider.task.schema
    rows = schema.rows(task.synthetic[~task.wins(task.synthetic)][:20])
    explanations = sorted(
        provider.answers(rows, provider.request(k=min(3, provider.policy.max_k))),
        key=lambda e: not e.counterfactuals,
    )
    return [
        {
            "values": {
                schema.columns[n].label or n: v for n, v in wording.inputs(schema, rows[e.row]).items()
            },
            "verdict": wording.verdict(manifest, e),
            "options": wording.options(manifest, rows[e.row], e),
            "reason": e.reason,
        }
        for e in explanations[:EXAMPLES]
    ]
