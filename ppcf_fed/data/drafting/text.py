"""A draft as the commented YAML that its user reads."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ppcf_fed.data.drafting.facts import Keys
from ppcf_fed.data.schema import DraftCost
from ppcf_fed.settings import Privacy

MOST_LISTED = 30  # of the columns that are left out


@dataclass(frozen=True)
class Draft:
    target: str
    positive: str
    patient_id: str | None
    columns: dict[str, Keys]
    left_out: dict[str, str]  # each with its reason
    cost: DraftCost
    share: float  # of the budget that it was drafted for


def scenario_text(draft: Draft, table: Path, encoding: str, privacy: Privacy) -> str:
    left_out = [f"      # Left out {name[:60]!r}: {reason}." for name, reason in draft.left_out.items()]
    dated = any("date" in keys for keys in draft.columns.values())
    lines = [
        "# A draft that runs as it stands. The schema is published, so its facts were found with noise.",
        "# To improve it, at no cost in privacy:",
        "#  - Put in known clinical ranges and categories. Never copy them from the rows.",
        "#  - Give `mutable: false` to all that a patient cannot change.",
        "#  - Give `direction: up` or `down` where only one way is sound advice.",
        "#  - Remove any column that is known only after the outcome.",
        "data:",
        f"  train: {_flow(table.as_posix())}",
        *([f"  encoding: {_flow(encoding)}"] if encoding != "utf-8" else []),
        f"  patient_id: {_flow(draft.patient_id)}  # each patient counts once, however many rows they have"
        if draft.patient_id
        else "  # Each row is taken for one patient. If that is wrong, draft again with --patient-id COLUMN.",
        "  skip_unknown_outcomes: true  # leave out rows with a blank id, or a blank or unlisted target",
        "  schema:",
        f"    target: {_flow(draft.target)}",
        f"    positive: {_flow(draft.positive)}  # the outcome whose risk is predicted",
        "    columns:  # rare categories are read as `other`, and stray text among numbers as blank",
        *(f"      {_flow(name)}: {_flow(keys)}" for name, keys in draft.columns.items()),
        *(["      # For an age, write `date: age, as_of: YYYY-MM-DD` and a range of ages."] if dated else []),
        *left_out[:MOST_LISTED],
        *(["      # More columns are left out."] if left_out[MOST_LISTED:] else []),
        f"    # Drafting took {draft.share:.0%} of the budget. Keep this while any drafted fact remains.",
        f"    draft: {_flow(draft.cost.model_dump(exclude_none=True))}",
        "hospitals:",
        "  count: 5",
        "privacy:",
        f"  epsilon: {_flow(privacy.epsilon)}  # for the draft and the run together",
        f"  delta: {_flow(privacy.delta)}",
    ]
    return "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    """On one line, and the same to any YAML reader."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    plain = not isinstance(value, str) or (
        re.fullmatch(r"[A-Za-z_/][\w ./-]*", value) and yaml.safe_load(value) == value
    )
    style = None if plain else '"'
    return yaml.safe_dump([value], default_style=style, allow_unicode=True, width=math.inf)[2:-1]
