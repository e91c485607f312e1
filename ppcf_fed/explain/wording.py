"""An explanation in plain words."""

from ppcf_fed.explain.explainer import Explanation, Value, user_value
from ppcf_fed.frozen import Floats
from ppcf_fed.release.model import Manifest
from ppcf_fed.schema import Category, Column

CAVEAT = "This describes how the model decides. It is not medical advice."


def verdict(manifest: Manifest, explanation: Explanation) -> str:
    schema = manifest.table_schema
    outcome = schema.columns[schema.target].label or schema.target
    if schema.positive.casefold() not in ("yes", "1", "true"):
        outcome = f"{outcome} being {schema.positive}"
    chance = "chance" if schema.wanted_decision else "risk"
    decision = ("predicted" if schema.wanted_decision else "flagged") + "."
    return (
        f"{decision if explanation.decision else 'not ' + decision} The model puts the {chance} "
        f"of {outcome} at {_percent(explanation.risk, manifest.threshold)}; "
        f"its threshold is {manifest.threshold:.1%}."
    )


def options(manifest: Manifest, patient: Floats, explanation: Explanation) -> list[str]:
    schema = manifest.table_schema
    own = dict(zip(schema.names, patient.tolist(), strict=True))
    sentences = []
    for option in explanation.counterfactuals:
        *firsts, last = (
            _change(name, schema.columns[name], own[name], v) for name, v in option.changes.items()
        )
        changes = f"{', '.join(firsts)} and {last}" if firsts else last
        chance = "Chance" if schema.wanted_decision else "Risk"
        sentences.append(f"If {changes}. {chance}: {_percent(option.risk, manifest.threshold)}.")
    return sentences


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


def _change(name: str, spec: Column, own: float, new: Value) -> str:
    return f"{spec.label or name} were {shown(spec, new)} instead of {shown(spec, user_value(spec, own))}"


def _percent(risk: float, threshold: float) -> str:
    if f"{risk:.1%}" == f"{threshold:.1%}":
        return f"just {'under' if risk < threshold else 'over'} {threshold:.1%}"
    return "under 0.1%" if risk < 0.0005 else f"{risk:.1%}"
