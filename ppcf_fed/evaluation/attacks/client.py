"""A provider as any client meets it, with every query counted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppcf_fed.data.schema import Category, Codes, Schema
from ppcf_fed.errors import PluginError
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.policy import Policy
from ppcf_fed.release.frames import to_frame

NUMBERS = {"risk": float, "decision": int, "confidence": float}  # of an answer; other keys stay as they came

# Patients, k and a request's other keys in, the objects of `ppcf explain --json` out. k = 0 only predicts.
Ask = Callable[..., Iterable[dict[str, Any]]]
Draw = Callable[[int], Codes]  # so many synthetic rows


class OverBudgetError(PluginError):
    """An attack asked more than the provider allows one client."""


@dataclass(frozen=True)
class Answers:
    """What some queries got. A hidden risk is NaN."""

    asked: Codes
    wanted: NDArray[np.bool_]  # which queries have the wanted outcome
    risks: Floats
    told: NDArray[np.object_]  # each query's whole answer, as a mapping
    owners: Ints  # each counterfactual's query, in rising order
    counterfactuals: Codes
    counterfactual_risks: Floats

    def labelled(self) -> tuple[Codes, NDArray[np.bool_]]:
        """The queries and then their counterfactuals, and which of them have the wanted outcome."""
        return np.r_[self.asked, self.counterfactuals], np.r_[self.wanted, ~self.wanted[self.owners]]

    def by_column(self, key: str, schema: Schema) -> Floats:
        """Queries by columns: the effects in `factors`, or 1 for each name in a list such as `blanks`."""
        table = np.zeros(self.asked.shape)
        for row, told in zip(table, self.told, strict=True):
            for entry in told.get(key, []):
                name, value = (entry, 1) if isinstance(entry, str) else (entry["column"], entry["effect"])
                row[schema.names.index(name)] = value
        return table

    def first(self, queries: int) -> Self:
        end = np.searchsorted(self.owners, queries)
        parts = self._parts()
        return type(self)(*(part[:queries] for part in parts[:4]), *(part[:end] for part in parts[4:]))

    def __add__(self, later: Self) -> Self:
        parts = later._parts()
        parts[4] = later.owners + len(self.asked)
        return type(self)(*map(np.concatenate, zip(self._parts(), parts, strict=True)))

    def _parts(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


class Client:
    """One adversary's access. The schema and the operator's policy are public.

    It is a `ppcf_fed.plugins.attacks.Client`, which also speaks in codes for the built-in attacks' speed.
    """

    def __init__(
        self, ask: Ask, schema: Schema, policy: Policy, budget: int | None = None, draw: Draw | None = None
    ) -> None:
        self.schema, self.policy, self.queries = schema, policy, 0
        self._ask, self._budget, self._draw = ask, budget, draw

    def affordable(self, queries: int) -> int:
        return queries if self._budget is None else min(queries, self._budget - self.queries)

    def sample(self, n: int) -> pd.DataFrame:
        return to_frame(self.schema, self.synthetic(n))

    def synthetic(self, n: int) -> Codes:
        """As `sample`, in codes."""
        assert self._draw, "this provider has no release"
        return self._draw(n)

    def predict(self, patients: pd.DataFrame) -> pd.DataFrame:
        return self.explain(patients, 0).drop(columns="counterfactuals")

    def explain(self, patients: pd.DataFrame, k: int = 4, **limits: Any) -> pd.DataFrame:
        results = self._query(patients, k, **limits)
        keys = dict.fromkeys(["risk", "decision", "counterfactuals", *(key for r in results for key in r)])
        told = pd.DataFrame(results, patients.index, [key for key in keys if key != "row"], object)
        return told.astype({key: kind for key, kind in NUMBERS.items() if key in told})

    def _query(self, patients: pd.DataFrame, k: int, **limits: Any) -> list[dict[str, Any]]:
        """Up to k counterfactuals each, or as many as the policy allows."""
        if self.affordable(len(patients)) < len(patients):
            raise OverBudgetError(
                f"{self.queries + len(patients)} queries, of a budget of {self._budget}. "
                "Ask `client.affordable` first."
            )
        self.queries += len(patients)
        patients = patients.drop(columns=[self.schema.target, self.schema.time], errors="ignore")
        return list(self._ask(patients, min(k, self.policy.max_k), **limits)) if len(patients) else []

    def answers(self, patients: Codes, k: int) -> Answers:
        """As `explain`, in codes. With k = 0, as `predict`."""
        results = self._query(to_frame(self.schema, patients), k, confidence=0)
        options = [result.get("counterfactuals", []) for result in results]
        owners = np.repeat(np.arange(len(patients)), np.array(list(map(len, options)), int))
        found = [option for each in options for option in each]
        return Answers(
            asked=patients,
            wanted=np.array([result["decision"] for result in results]) == self.schema.wanted_decision,
            risks=np.array([result.get("risk") for result in results], float),
            told=np.fromiter(results, object),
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
