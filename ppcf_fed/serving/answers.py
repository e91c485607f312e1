"""From the bytes of a request to the bytes of its answer."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import from_json, to_json

from ppcf_fed.data.readers.tables import read_records
from ppcf_fed.data.schema import Rows
from ppcf_fed.errors import InputError
from ppcf_fed.explain import wording
from ppcf_fed.explain.request import Limits, Request, checked
from ppcf_fed.frozen import Record
from ppcf_fed.provider import Provider
from ppcf_fed.serving import form
from ppcf_fed.serving.consultations import Turn
from ppcf_fed.serving.contract import Patients, Question, most_patients
from ppcf_fed.serving.words import in_words

Charge = Callable[[int, Turn | None], None]  # once a request is known to be good, for so many patients
Work = Iterator[bytes]  # empty wherever it can pause, and at last the answer


class FieldsError(InputError):
    """A patient who cannot be read, with what to tell them about each of their faulty values."""

    def __init__(self, error: InputError, fields: dict[str, str]) -> None:
        super().__init__(str(error))
        self.fields = fields


class Answers:
    def __init__(self, provider: Provider) -> None:
        self.provider, self.schema = provider, provider.task.schema
        self.release = provider.release.id
        self.source: dict[str, str | None] = {"release": self.release}
        if outside := provider.task.outside:
            self.source |= {"model": getattr(outside.model, "digest", None), "notice": wording.OUTSIDE}

    def predict(self, body: bytes, charge: Charge) -> Work:
        rows = self._rows(_parse(Patients, body))
        charge(len(rows), None)
        columns = {name: values.tolist() for name, values in self.provider.predictions(rows).items()}
        yield self._json(
            [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        )

    def explain(self, body: bytes, charge: Charge) -> Work:
        question, policy = _parse(Question, body), self.provider.policy
        if len(question.patients) > (most := most_patients(policy)):
            raise InputError(f"patients: the {policy.method} method takes {most} at a time. Send fewer.")
        request = self.provider.request(**{key: getattr(question, key) for key in Limits.model_fields})
        try:
            rows = self._rows(question)
        except InputError as error:
            if question.words and len(question.patients) == 1:
                raise FieldsError(error, form.faults(self.schema, question.patients[0])) from None
            raise
        charge(len(rows), self._turn(question, request, rows))
        results, words = [], []
        for explanation in self.provider.answers(rows, request):
            results.append(explanation.as_dict())
            if question.words:
                row = explanation.row
                words.append(in_words(self.provider, question.patients[row], rows[row], explanation))
            yield b""
        more = {"words": words} if question.words else {}
        yield self._json(
            results, threshold=None if policy.hide_risk else self.provider.task.threshold, **more
        )

    def _turn(self, question: Question, request: Request, rows: Rows) -> Turn | None:
        """Only a question about one patient, with no limit but `fixed`, can be part of a consultation."""
        if (
            question.consultation
            and len(rows) == 1
            and request == self.provider.request(fixed=question.fixed)
        ):
            return Turn.of(question.consultation, rows[0], request.fixed)
        return None

    def _rows(self, body: Patients) -> Rows:
        return self.schema.with_target(read_records(body.patients, self.schema.predictor_columns))

    def _json(self, results: list[dict[str, Any]], **more: Any) -> bytes:
        return to_json({**self.source, "results": results, **more}, inf_nan_mode="null")


def _parse(kind: type[Record], body: bytes) -> Record:
    try:
        tree = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(tree, dict):
        raise InputError('The body must be an object, as in {"patients": [{"age": 55}]}.')
    return checked(kind, tree, strict=True)
