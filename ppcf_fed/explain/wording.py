"""An explanation in plain words."""

import math
from functools import lru_cache

from ppcf_fed.data.schema import Category, Column, Schema
from ppcf_fed.explain.explainer import Counterfactual, Explanation, Value, user_value
from ppcf_fed.frozen import Floats
from ppcf_fed.release.model import Manifest

CAVEAT = "This describes how the model decides. It is not medical advice."


def outcome(schema: Schema) -> str:
    name = schema.columns[schema.target].label or schema.target
    return name if schema.positive.casefold() in ("yes", "1", "true") else f"{name} being {schema.positive}"


def chance(schema: Schema) -> str:
    return "chance" if schema.wanted_decision else "risk"


def decision(schema: Schema, explanation: Explanation) -> str:
    return ("" if explanation.decision else "not ") + ("predicted" if schema.wanted_decision else "flagged")


def score(manifest: Manifest, explanation: Explanation) -> str:
    schema, threshold = manifest.table_schema, manifest.threshold
    opening = f"The model puts the {chance(schema)} of {outcome(schema)}"
    if explanation.risk is None:
        return f"{opening} {'over' if explanation.decision else 'under'} its threshold."
    risk, bar = percent(explanation.risk, threshold), _percent(threshold, threshold)
    return f"{opening} at {risk}; its threshold is {bar}."


def verdict(manifest: Manifest, explanation: Explanation) -> str:
    return f"{decision(manifest.table_schema, explanation)}. {score(manifest, explanation)}"


def condition(schema: Schema, patient: Floats, option: Counterfactual) -> str:
    clauses = []
    for name, new in option.changes.items():
        spec, own = schema.columns[name], patient.item(schema.names.index(name))
        clauses.append(f"{spec.label or name} were {_shown(spec, new)} instead of {_own_value(spec, own)}")
    *firsts, last = clauses
    return f"If {', '.join(firsts)} and {last}." if firsts else f"If {last}."


def options(manifest: Manifest, patient: Floats, explanation: Explanation) -> list[str]:
    schema, word = manifest.table_schema, chance(manifest.table_schema).capitalize()
    return [
        condition(schema, patient, option)
        + ("" if option.risk is None else f" {word}: {percent(option.risk, manifest.threshold)}.")
        for option in explanation.counterfactuals
    ]


def inputs(schema: Schema, patient: Floats) -> dict[str, str]:
    return {
        name: _own_value(spec, value)
        for (name, spec), value in zip(schema.columns.items(), patient.tolist(), strict=True)
        if name != schema.target
    }


def describe(manifest: Manifest, patient: Floats, explanation: Explanation) -> str:
    lines = [f"Patient {explanation.row}: {verdict(manifest, explanation)}"]
    if sentences := options(manifest, patient, explanation):
        lines.append("The decision would have been different:")
        lines += [f"  {number}. {sentence}" for number, sentence in enumerate(sentences, 1)]
    return "\n".join(filter(None, [*lines, explanation.reason]))


def _own_value(spec: Column, value: float) -> str:
    if math.isnan(value):
        return "blank"
    text = _shown(spec, user_value(spec, value))
    if isinstance(spec, Category):
        return text
    if spec.date:
        text = f"age {text} on {spec.as_of}" if spec.date == "age" else f"in {text}"
    counted = min(max(value, spec.range[0]), spec.range[1])
    return text if counted == value else f"{text} (counted as {_shown(spec, counted)})"


def _shown(spec: Column, value: Value) -> str:
    if isinstance(spec, Category):
        return f'"{value}"'
    return f"{value:.15g} {spec.unit or ''}".strip()


def percent(risk: float, threshold: float) -> str:
    text, bar = _percent(risk, threshold), _percent(threshold, threshold)
    if text == bar:
        return f"just {'under' if risk < threshold else 'over'} {bar}"
    if text == _percent(0, threshold):
        return f"under {text[:-2]}1%"
    return "over 99.9%" if text == _percent(1, threshold) else text


@lru_cache(maxsize=16)  # most calls are for the threshold, 0 and 1
def _percent(share: float, threshold: float) -> str:
    """With enough decimals to show two digits of the threshold."""
    return f"{share:.{max(1, -1 - math.floor(math.log10(threshold)))}%}"
