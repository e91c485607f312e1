"""An explanation in the parts that a page shows."""

import math
from collections.abc import Mapping

from ppcf_fed.data.schema import Category, Schema
from ppcf_fed.explain import wording
from ppcf_fed.explain.reasons import ALREADY
from ppcf_fed.explain.records import Counterfactual, Explanation
from ppcf_fed.frozen import Floats
from ppcf_fed.provider import Provider
from ppcf_fed.release.model import Manifest
from ppcf_fed.serving import form
from ppcf_fed.serving.contract import ChangeInWords, InWords, OptionInWords


def in_words(
    provider: Provider, entered: Mapping[str, object], patient: Floats, explanation: Explanation
) -> InWords:
    """`patient` is the row that was read from what was `entered`."""
    schema, manifest = provider.task.schema, provider.manifest
    inputs, favourable = _values(schema, patient), explanation.decision == schema.wanted_decision

    def percent(risk: float | None) -> str | None:
        return None if risk is None else wording.percent(risk, manifest.threshold)

    return InWords(
        inputs=inputs,
        doubts=form.doubts(schema, entered, patient),
        decision=wording.decision(schema, explanation),
        favourable=favourable,
        score=wording.score(manifest, explanation),
        risk=percent(explanation.risk),
        close_call=wording.close_call(explanation),
        blanks=wording.blanks(schema, explanation),
        factors_heading=wording.factors_heading(schema),
        factors=wording.factors(schema, patient, explanation),
        options_heading=wording.options_heading(schema, explanation),
        about_confidence=None if favourable else wording.about_confidence(explanation),
        options=[
            OptionInWords(
                condition=wording.condition(schema, patient, option),
                changes=_changes(schema, patient, inputs, option),
                risk=percent(option.risk),
                # How surely a change would do harm, and how to go about it, would read as advice.
                confidence=None if favourable else wording.sureness(option.confidence),
                cautions=[] if favourable else wording.cautions(schema, patient, option),
            )
            for option in explanation.counterfactuals
        ],
        reason=ALREADY if favourable else explanation.reason,
        promise=_promise(manifest, outside=provider.task.outside is not None),
    )


def _changes(
    schema: Schema, patient: Floats, before: dict[str, str], option: Counterfactual
) -> list[ChangeInWords]:
    """What the patient does comes first."""
    row = patient.copy()
    for name, value in option.changes.items():
        if isinstance(spec := schema.columns[name], Category) and isinstance(value, str):
            value = spec.categories.index(value)
        row[schema.names.index(name)] = value
    after = _values(schema, row, blank="does not apply")
    return [
        ChangeInWords(column=name, before=before[name], after=after[name], follows=name in option.follows)
        for name in sorted(option.changes, key=option.follows.__contains__)
    ]


def _values(schema: Schema, row: Floats, blank: str = "not known") -> dict[str, str]:
    """Each value as it stands alone in a table, where a category needs no quotes."""
    shown = {}
    for column, (name, text) in zip(schema.predictors, wording.inputs(schema, row).items(), strict=True):
        spec, value = schema.specs[column], row.item(column)
        if math.isnan(value):
            shown[name] = blank
        else:
            shown[name] = spec.categories[int(value)] if isinstance(spec, Category) else text
    return shown


def _promise(manifest: Manifest, *, outside: bool) -> str:
    made = "The synthetic rows were made" if outside else "The model was trained"
    if not manifest.private:
        return f"{made} with differential privacy turned off."
    return (
        f"{made} with differential privacy (ε = {manifest.epsilon:g}, δ = {manifest.delta:g}), "
        f"which limits what can be learned about any one {manifest.unit} of the training data."
    )
