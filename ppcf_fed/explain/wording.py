"""An explanation in plain words, for the patient."""

import math
from functools import lru_cache

from ppcf_fed.data.outcomes import Quantity
from ppcf_fed.data.schema import Category, Column, Schema
from ppcf_fed.explain.records import OUTSIDE as OUTSIDE
from ppcf_fed.explain.records import Counterfactual, Explanation, Value, user_value
from ppcf_fed.frozen import Floats
from ppcf_fed.release.model import Manifest

CAVEAT = "This describes how the model decides. It is not medical advice."
CLASSES_NAMED = 3


def outcome(schema: Schema) -> str:
    return schema.outcome.risk_of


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
    return f"{opening} at {risk}; its threshold is {bar}.{_estimates(schema, explanation.estimates)}"


def _estimates(schema: Schema, estimates: dict[str, float]) -> str:
    if not estimates:
        return ""
    outcome = schema.outcome
    if isinstance(outcome, Quantity):
        expected = f"{estimates['prediction']:,.{max(outcome.spec.places, estimates['prediction'] < 100):d}f}"
        return f" It expects {outcome.title} to be about {expected} {outcome.spec.unit or ''}".rstrip() + "."
    likeliest = sorted(outcome.classes, key=lambda name: -estimates[f"p_{name}"])[:CLASSES_NAMED]
    chances = [f"{name} ({estimates[f'p_{name}']:.0%})" for name in likeliest]
    return f" The likeliest outcomes are {_listed(chances)}."


def verdict(manifest: Manifest, explanation: Explanation) -> str:
    return f"{decision(manifest.table_schema, explanation)}. {score(manifest, explanation)}"


def close_call(explanation: Explanation) -> str | None:
    if not explanation.close_call or explanation.confidence is None:
        return None
    return (
        f"This is too close to call: there is a {1 - explanation.confidence:.0%} chance that the model would "
        "decide the other way if it were trained again. Ask your clinician to review it."
    )


def factors(schema: Schema, patient: Floats, explanation: Explanation) -> list[str]:
    """Each factor as its value and its effect, such as "waist 112 cm (+11.0 points)"."""
    return [
        f"{schema.title(factor.column)} {_own_value(schema, patient, factor.column)} "
        f"({100 * factor.effect:+.{1 if abs(factor.effect) >= 0.001 else 2}f} points)"
        for factor in explanation.factors
    ]


def factors_heading(schema: Schema) -> str:
    what = "lowers your chance" if schema.wanted_decision else "raises your risk"
    return f"What {what} most, compared with other people"


def blanks(schema: Schema, explanation: Explanation) -> str | None:
    if not explanation.blanks:
        return None
    unknown = (
        f"The decision was made without knowing your {_listed(list(map(schema.title, explanation.blanks)))}."
    )
    if names := list(map(schema.title, explanation.worth_measuring)):
        return (
            f"{unknown} Knowing your {_listed(names, 'or')} could change it, so ask for that to be checked."
        )
    if explanation.risk is None:
        return f"{unknown} Ask your clinician whether that should be checked."
    which = "it" if len(explanation.blanks) == 1 else "any one of them"
    return f"{unknown} Knowing {which} is unlikely to change the decision."


def options_heading(schema: Schema, explanation: Explanation) -> str:
    """Changes that would lose the wanted decision must not look like advice."""
    if explanation.decision == schema.wanted_decision:
        return "This is not advice. The decision would have gone against you"
    return "The decision would have been different"


def condition(schema: Schema, patient: Floats, option: Counterfactual) -> str:
    """What the patient does, and in brackets what follows from it."""
    done = [
        f"{schema.title(name)} were {_shown(schema.columns[name], new)} instead of "
        + _own_value(schema, patient, name)
        for name, new in option.changes.items()
        if name not in option.follows
    ]
    following = [_consequence(schema, patient, name, option.changes[name]) for name in option.follows]
    return f"If {_listed(done)} ({_listed(following)})." if following else f"If {_listed(done)}."


def cautions(schema: Schema, patient: Floats, option: Counterfactual) -> list[str]:
    """What the patient should know before counting on an option."""
    found = []
    for name, limit in option.limits.items():
        way = "above" if _rises(schema, patient, name, limit) else "below"
        found.append(
            f"Taking {schema.title(name)} {way} {_shown(schema.columns[name], limit)} could undo this."
        )
    if option.unusual:
        found.append(
            "Few people like you have such values, so ask your clinician whether they are safe for you."
        )
    if option.fragile:
        found.append("This is fragile: it may no longer be enough when the model is trained again.")
    return found


def sureness(confidence: float | None) -> str | None:
    return None if confidence is None else "over 99%" if confidence > 0.99 else f"{confidence:.0%}"


def about_confidence(explanation: Explanation) -> str | None:
    """What the options' confidence means, or that it is unknown."""
    if not (options := explanation.counterfactuals):
        return None
    if options[0].fragile is None:
        return (
            "Confidence is unknown for this model: an option may stop being enough when it is trained again."
        )
    if options[0].confidence is None:
        return None
    return "Confidence is the chance that an option is still enough when the model is trained again."


def options(manifest: Manifest, patient: Floats, explanation: Explanation) -> list[str]:
    schema, sentences = manifest.table_schema, []
    for option in explanation.counterfactuals:
        parts = [condition(schema, patient, option)]
        if option.risk is not None:
            parts.append(f"{chance(schema).capitalize()}: {percent(option.risk, manifest.threshold)}.")
        if option.confidence is not None:
            parts.append(f"Confidence: {sureness(option.confidence)}.")
        if explanation.decision != schema.wanted_decision:  # otherwise it is a warning, and not advice
            parts += cautions(schema, patient, option)
        sentences.append(" ".join(parts))
    return sentences


def inputs(schema: Schema, patient: Floats) -> dict[str, str]:
    return {name: _own_value(schema, patient, name) for name in schema.predictor_columns}


def describe(manifest: Manifest, patient: Floats, explanation: Explanation) -> str:
    schema = manifest.table_schema
    lines = [f"Patient {explanation.row}: {verdict(manifest, explanation)}"]
    lines += [close_call(explanation) or "", blanks(schema, explanation) or ""]
    if explanation.factors:
        listed = _listed(factors(schema, patient, explanation))
        lines.append(f"{factors_heading(schema)}, in percentage points: {listed}.")
    if sentences := options(manifest, patient, explanation):
        lines.append(f"{options_heading(schema, explanation)}:")
        lines += [f"  {number}. {sentence}" for number, sentence in enumerate(sentences, 1)]
    return "\n".join(
        filter(None, [*lines, explanation.reason, about_confidence(explanation), explanation.notice])
    )


def _consequence(schema: Schema, patient: Floats, name: str, new: Value) -> str:
    spec, title = schema.columns[name], schema.title(name)
    if new is None:
        return f"{title} would no longer apply"
    if isinstance(new, str) or math.isnan(own := patient.item(schema.names.index(name))):
        return f"{title} would be {_shown(spec, new)}"
    # A whole number reads better, unless it would hide the change.
    rough = round(new) if abs(new) >= 10 and abs(new - own) >= 2 else new
    return f"{title} would {'rise' if new > own else 'fall'} to about {_shown(spec, rough)}"


def _rises(schema: Schema, patient: Floats, name: str, new: Value) -> bool:
    return isinstance(new, int | float) and new > patient.item(schema.names.index(name))


def _listed(parts: list[str], word: str = "and") -> str:
    *firsts, last = parts
    return f"{', '.join(firsts)} {word} {last}" if firsts else last


def _own_value(schema: Schema, patient: Floats, name: str) -> str:
    spec, value = schema.columns[name], patient.item(schema.names.index(name))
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
