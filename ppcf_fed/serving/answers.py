"""From the bytes of a request to the bytes of its answer."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import from_json, to_json

from ppcf_fed.data.readers.tables import read_records
from ppcf_fed.data.schema import Rows
from ppcf_fed.errors import InputError
from ppcf_fed.explain import wording
from ppcf_fed.explain.records import Explanation
from ppcf_fed.explain.request import Limits, checked
from ppcf_fed.frozen import Floats, Record
from ppcf_fed.provider import Provider
from ppcf_fed.serving.contract import Patients, Question, most_patients

Charge = Callable[[int], None]  # called once a request is known to be good, with its number of patients
Work = Iterator[bytes]  # empty wherever it can pause, and at last the answer


class Answers:
    def __init__(self, provider: Provider) -> None:
        self.provider, self.schema = provider, provider.task.schema
        self.release = provider.release.id
        self.source: dict[str, str | None] = {"release": self.release}
        if outside := provider.task.outside:
            self.source |= {"model": getattr(outside.model, "digest", None), "notice": wording.OUTSIDE}

    def predict(self, body: bytes, charge: Charge) -> Work:
        rows = self._rows(_parse(Patients, body))
        charge(len(rows))
        columns = {name: values.tolist() for name, values in self.provider.predictions(rows).items()}
        yield self._json(
            [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        )

    def explain(self, body: bytes, charge: Charge) -> Work:
        question, policy = _parse(Question, body), self.provider.policy
        if len(question.patients) > (most := most_patients(policy)):
            raise InputError(f"patients: the {policy.method} method takes {most} at a time. Send fewer.")
        request = self.provider.request(**{key: getattr(question, key) for key in Limits.model_fields})
        rows = self._rows(question)
        charge(len(rows))
        results, words = [], []
        for explanation in self.provider.answers(rows, request):
            results.append(explanation.as_dict())
            if question.words:
                words.append(self._words(rows[explanation.row], explanation))
            yield b""
        yield self._json(results, words=words) if question.words else self._json(results)

    def _rows(self, body: Patients) -> Rows:
        return self.schema.with_target(read_records(body.patients, self.schema.predictor_columns))

    def _json(self, results: list[dict[str, Any]], **more: Any) -> bytes:
        return to_json({**self.source, "results": results, **more}, inf_nan_mode="null")

    def _words(self, patient: Floats, explanation: Explanation) -> dict[str, Any]:
        def percent(risk: float | None) -> str | None:
            return None if risk is None else wording.percent(risk, self.provider.task.threshold)

        return {
            "inputs": wording.inputs(self.schema, patient),
            "decision": wording.decision(self.schema, explanation),
            "score": wording.score(self.provider.manifest, explanation),
            "risk": percent(explanation.risk),
            "close_call": wording.close_call(explanation),
            "blanks": wording.blanks(self.schema, explanation),
            "factors_heading": wording.factors_heading(self.schema),
            "factors": wording.factors(self.schema, patient, explanation),
            "options_heading": wording.options_heading(self.schema, explanation),
            "about_confidence": wording.about_confidence(explanation),
            "options": [
                {
                    "condition": wording.condition(self.schema, patient, option),
                    "risk": percent(option.risk),
                    "confidence": wording.sureness(option.confidence),
                    "cautions": wording.cautions(self.schema, patient, option),
                }
                for option in explanation.counterfactuals
            ],
        }


def _parse(kind: type[Record], body: bytes) -> Record:
    try:
        tree = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(tree, dict):
        raise InputError('The body must be an object, as in {"patients": [{"age": 55}]}.')
    return checked(kind, tree, strict=True)
