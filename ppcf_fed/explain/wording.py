"""An explanation in plain words."""

import math

from ppcf_fed.explain.explainer import Counterfactual, Explanation, Value, user_value
from ppcf_fed.frozen import Floats
from ppcf_fed.release.model import Manifest
from ppcf_fed.schema import Category, Column, Schema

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
    return f"{opening} at {percent(explanation.risk, threshold)}; its threshold is {threshold:.1%}."


def verdict(manifest: Manifest, explanation: Explanation) -> str:
    return f"{decision(manifest.table_schema, explanation)}. {score(manifest, explanation)}"


def condition(schema: Schema, patient: Floats, option: Counterfactual) -> str:
    own = inputs(schema, patient)
    *firsts, last = (
        f"{schema.columns[name].label or name} were {shown(schema.columns[name], new)} instead of {own[name]}"
        for name, new in option.changes.items()
    )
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
        name: "blank" if math.isnan(value) else shown(spec, user_value(spec, value))
        for (name, spec), value in zip(schema.columns.items(), patient.tolist(), strict=True)
        if name != schema.target
    }


def describe(manifest: Manifest, patient: Floats, explanation: Explanation) -> str:
    lines = [f"Patient {explanation.row}: {verdict(manifest, explanation)}"]
    if sentences := options(manifest, patient, explanation):
        lines.append("The decision would have been different:")
        lines += [f"  {number}. {sentence}" for number, sentence in enumerate(sentences, 1)]
    return "\n".join(filter(None, [*lines, explanation.reason]))


def shown(spec: Column, value: Value) -> str:
    if isinstance(spec, Category):
        return f'"{value}"'
    return f"{value:.15g} {spec.unit or ''}".strip()


def percent(risk: float, threshold: float) -> str:
    if f"{risk:.1%}" == f"{threshold:.1%}":
        return f"just {'under' if risk < threshold else 'over'} {threshold:.1%}"
    return "under 0.1%" if risk < 0.0005 else f"{risk:.1%}"
