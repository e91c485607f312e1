"""A provider as any client meets it, with every query counted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import httpx
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppcf_fed.data.schema import Category, Codes, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.policy import Policy
from ppcf_fed.provider import Provider
from ppcf_fed.release.frames import to_frame

# Patients and k in, the objects of `ppcf explain --json` out. With k = 0, only decisions and risks.
Ask = Callable[[pd.DataFrame, int], Iterable[dict[str, Any]]]


class OverBudgetError(RuntimeError):
    """An attack asked more than the provider allows one client."""


@dataclass(frozen=True)
class Answers:
    """What some queries got. A hidden risk is NaN."""

    asked: Codes
    wanted: NDArray[np.bool_]  # which queries have the wanted outcome
    risks: Floats
    owners: Ints  # each counterfactual's query, in rising order
    counterfactuals: Codes
    counterfactual_risks: Floats

    def labelled(self) -> tuple[Codes, NDArray[np.bool_]]:
        """The queries and then their counterfactuals, and which of them have the wanted outcome."""
        return np.r_[self.asked, self.counterfactuals], np.r_[self.wanted, ~self.wanted[self.owners]]

    def first(self, queries: int) -> Self:
        end = np.searchsorted(self.owners, queries)
        parts = self._parts()
        return type(self)(*(part[:queries] for part in parts[:3]), *(part[:end] for part in parts[3:]))

    def __add__(self, later: Self) -> Self:
        parts = later._parts()
        parts[3] = later.owners + len(self.asked)
        return type(self)(*map(np.concatenate, zip(self._parts(), parts, strict=True)))

    def _parts(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


class Client:
    """One adversary's access. The schema and the operator's policy are public. A query is one patient."""

    def __init__(self, ask: Ask, schema: Schema, policy: Policy, budget: int | None = None) -> None:
        self.schema, self.policy, self.queries = schema, policy, 0
        self._ask, self._budget = ask, budget

    def affordable(self, queries: int) -> int:
        return queries if self._budget is None else min(queries, self._budget - self.queries)

    def predict(self, patients: Codes) -> Answers:
        return self.explain(patients, 0)

    def explain(self, patients: Codes, k: int) -> Answers:
        """Up to k counterfactuals each, or as many as the policy allows."""
        if self.affordable(len(patients)) < len(patients):
            raise OverBudgetError(f"{self.queries + len(patients)} queries, of a budget of {self._budget}")
        self.queries += len(patients)
        frame = to_frame(self.schema, patients).drop(columns=self.schema.target)
        results = list(self._ask(frame, min(k, self.policy.max_k))) if len(frame) else []
        options = [result.get("counterfactuals", []) for result in results]
        owners = np.repeat(np.arange(len(patients)), np.array(list(map(len, options)), int))
        found = [option for each in options for option in each]
        return Answers(
            asked=patients,
            wanted=np.array([result["decision"] for result in results]) == self.schema.wanted_decision,
            risks=np.array([result.get("risk") for result in results], float),
            owners=owners,
            counterfactuals=self._changed(patients[owners], [option["changes"] for option in found]),
            counterfactual_risks=np.array([option.get("risk") for option in found], float),
        )

    def _changed(self, own: Codes, changes: list[dict[str, Any]]) -> Codes:
        rows = self.schema.rows(own)
        for row, changed in zip(rows, changes, strict=True):
            for name, value in changed.items():
                if isinstance(spec := self.schema.columns[name], Category) and value is not None:
                    value = spec.categories.index(value)
                row[self.schema.names.index(name)] = value
        return self.schema.codes(rows)


def as_records(frame: pd.DataFrame) -> list[Any]:
    """A mapping for each row, with None for a blank."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def in_process(provider: Provider) -> Ask:
    def ask(patients: pd.DataFrame, k: int) -> Iterable[Any]:
        if not k:
            return provider.predict(patients).to_dict("records")
        return (explanation.as_dict() for explanation in provider.explanations(patients, k))

    return ask


def over_http(session: httpx.Client, patients_at_once: int) -> Ask:
    def ask(patients: pd.DataFrame, k: int) -> Iterable[dict[str, Any]]:
        records = as_records(patients)
        for start in range(0, len(records), patients_at_once):
            body = {"patients": records[start : start + patients_at_once]}
            reply = (
                session.post("/explain", json=body | {"k": k}) if k else session.post("/predict", json=body)
            )
            yield from reply.raise_for_status().json()["results"]

    return ask
