"""The two ways in which a client's queries reach a provider."""

from collections.abc import Iterable
from typing import Any

import httpx
import pandas as pd

from ppcf_fed.evaluation.attacks.client import Ask
from ppcf_fed.provider import Provider


def in_process(provider: Provider) -> Ask:
    def ask(patients: pd.DataFrame, k: int, **limits: Any) -> Iterable[Any]:
        if not k:
            return provider.predict(patients).to_dict("records")
        return (explanation.as_dict() for explanation in provider.explanations(patients, k, **limits))

    return ask


def over_http(session: httpx.Client, patients_at_once: int) -> Ask:
    def ask(patients: pd.DataFrame, k: int, **limits: Any) -> Iterable[dict[str, Any]]:
        records = patients.astype(object).where(patients.notna(), None).to_dict("records")
        for start in range(0, len(records), patients_at_once):
            body = {"patients": records[start : start + patients_at_once]}
            reply = (
                session.post("/explain", json=body | limits | {"k": k})
                if k
                else session.post("/predict", json=body)
            )
            yield from reply.raise_for_status().json()["results"]

    return ask
