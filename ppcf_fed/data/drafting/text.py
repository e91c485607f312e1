"""A draft as the commented YAML that its user reads."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ppcf_fed.data.drafting.facts import Keys
from ppcf_fed.data.drafting.outcome import GUESS, DraftedOutcome
from ppcf_fed.data.readers.ids import Identity
from ppcf_fed.data.schema import DraftCost
from ppcf_fed.settings import Privacy

_LEFT_OUT = "      # Left out "


@dataclass(frozen=True)
class Draft:
    """All that a draft found."""

    outcome: DraftedOutcome
    identity: Identity
    columns: dict[str, Keys]
    left_out: dict[str, str]  # each with its reason
    cost: DraftCost
    share: float  # of the budget that it was drafted for


def scenario_text(draft: Draft, table: Path | None, encoding: str, privacy: Privacy) -> str:
    """The scenario's file. A frame has no path, so the user gives it again to each run."""
    dated = any("date" in keys for keys in draft.columns.values())
    lines = [
        "# A draft that runs as it stands. The schema is published, so its facts were found with noise.",
        "# To improve it, at no cost in privacy:",
        "#  - Put in known clinical ranges and categories. Never copy them from the rows.",
        "#  - Advice changes only columns whose healthy direction is common clinical knowledge. To open",
        "#    another, replace its `mutable: false` with `direction: up` or `down`, or with `transitions`.",
        "#  - Remove any column that is known only after the outcome.",
        "data:",
        f"  train: {_flow(table.as_posix())}" if table else "  needs: the frame that this was drafted from",
        *([f"  encoding: {_flow(encoding)}"] if encoding != "utf-8" else []),
        *_who(draft.identity),
        "  skip_unknown_outcomes: true  # leave out rows with a blank id, or a blank or unlisted target",
        "  schema:",
        *_outcome(draft.outcome),
        "    columns:  # rare categories are read as `other`, and stray text among numbers as blank",
        *(f"      {_flow(name)}: {_flow(keys)}" for name, keys in draft.columns.items()),
        *(["      # For an age, write `date: age, as_of: YYYY-MM-DD` and a range of ages."] if dated else []),
        *(f"{_LEFT_OUT}{name[:60]!r}: {reason}." for name, reason in draft.left_out.items()),
        f"    # Drafting took {draft.share:.0%} of the budget. Keep this while any drafted fact remains.",
        f"    draft: {_flow(draft.cost.model_dump(exclude_none=True))}",
        "hospitals:",
        "  count: 5",
        "privacy:",
        f"  epsilon: {_flow(privacy.epsilon)}  # for the draft and the run together",
        f"  delta: {_flow(privacy.delta)}",
    ]
    return "\n".join(lines) + "\n"


def summary(text: str) -> str:
    """What a user must know of a draft before they read it: what it left out, and what advice may change."""
    lines = [line.lstrip(" #") for line in text.splitlines() if line.startswith(_LEFT_OUT)]
    schema = yaml.safe_load(text)["data"]["schema"]
    if "target" not in schema:
        return "\n".join([*lines, "There is no --target, so a run gives synthetic rows only."])
    lines += [line.strip() for line in text.splitlines() if line.startswith("    wanted: ") and GUESS in line]
    moves = {"up": " (up)", "down": " (down)", None: ""}
    opened = [
        name + moves[keys.get("direction")]
        for name, keys in schema["columns"].items()
        if keys.get("mutable", True) and name not in (schema.get("target"), schema.get("time"))
    ]
    advice = f"Advice may change: {', '.join(opened)}." if opened else "No column is open for advice."
    return "\n".join([*lines, f"{advice} The draft's first lines say how to open others."])


def _outcome(outcome: DraftedOutcome) -> list[str]:
    remarks = {key: f"  # {remark}" for key, remark in outcome.remarks.items()}
    lines = [f"    {key}: {_flow(value)}{remarks.get(key, '')}" for key, value in outcome.keys.items()]
    return lines or ["    # With no `target`, a run gives synthetic rows only."]


def _who(identity: Identity) -> list[str]:
    if identity.patient_id:
        named = f"  patient_id: {_flow(identity.patient_id)}  # the promise is for all of a patient's rows"
        visits = f"  visits: {identity.visits}  # which of them are used: all, first or last"
        return [named, visits, *([f"  id_case: {identity.id_case}"] if identity.id_case else [])]
    if identity.each_row_is_a_patient:
        return ["  each_row_is_a_patient: true  # the promise is for each row"]
    return ["  # The promise is for each row. If a patient can have several, draft again with --patient-id."]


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
