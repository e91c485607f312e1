"""What every attack is played on: the release behind its provider, the rows, and more runs like this one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

import httpx
import numpy as np

from ppcf_fed import progress
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.evaluation.attacks.baselines import Forest, RealRows, with_classifier
from ppcf_fed.evaluation.attacks.client import Client, in_process, over_http
from ppcf_fed.provider import Provider
from ppcf_fed.release.model import Release
from ppcf_fed.release.spending import Spending
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.simulation.shadows import shadow_run

SHADOW_HOSPITALS = 5  # at most: an adversary's few rows do not fill more
PATIENTS_A_REQUEST = 100  # so that the widest table's stay under the limit of bytes

Result = TypeVar("Result")


@dataclass(frozen=True)
class Stage:
    scenario: Scenario
    release: Release
    spending: Spending
    hospitals: dict[str, Codes]  # that trained this release
    outsiders: Codes  # from the same population, and not trained on

    @property
    def schema(self) -> Schema:
        return self.scenario.data.table_schema

    @cached_property
    def members(self) -> Codes:
        return np.concatenate(list(self.hospitals.values()))

    @cached_property
    def provider(self) -> Provider:
        return self._provider(self.release, self.members)

    def random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.scenario.seed, *purpose.encode()])

    @contextmanager
    def client(self, queries: int) -> Iterator[Client]:
        """One adversary, who may ask so many queries, or as many as the provider allows."""
        budget = min(queries, self.scenario.explanations.query_budget or queries)
        if self.scenario.attacks.over == "process":
            yield self._client(self.provider, self.members, budget)
            return
        from ppcf_fed.serving.contract import most_patients
        from ppcf_fed.serving.hosting import served

        with (
            served(self.provider) as url,
            httpx.Client(base_url=url, trust_env=False, timeout=None) as session,
        ):
            ask = over_http(session, min(most_patients(self.provider.policy), PATIENTS_A_REQUEST))
            yield Client(ask, self.schema, self.provider.policy, budget)

    def shadow_clients(self, tables: list[Codes]) -> list[Client]:
        names = list(self.hospitals)[:SHADOW_HOSPITALS]
        nobody_lost = self.scenario.hospitals.model_copy(update={"dropouts": 0})
        scenario = self.scenario.model_copy(update={"hospitals": nobody_lost})
        cohorts = [(dict(zip(names, np.array_split(rows, len(names)), strict=True)),) for rows in tables]
        releases = self.each("Training shadow models", shadow_run, cohorts, scenario)
        return [
            self._client(self._provider(r, rows), rows, None)
            for r, rows in zip(releases, tables, strict=True)
        ]

    def each(
        self,
        title: str,
        work: Callable[..., Result],
        cases: list[tuple[Any, ...]],
        scenario: Scenario | None = None,
    ) -> list[Result]:
        """`work(scenario, *case)` for each case, under a seed of its own. On Ray, each is a task."""
        scenario, spread = scenario or self.scenario, starmap
        if scenario.runtime == "ray":
            from ppcf_fed.simulation.ray_runtime.shadows import spread  # type: ignore[assignment]
        seeds = self.random(title).integers(2**62, size=len(cases)).tolist()
        calls = [
            (scenario.model_copy(update={"seed": s}), *case) for s, case in zip(seeds, cases, strict=True)
        ]
        results = []
        with progress.task(title, len(cases)) as advance:
            for result in spread(work, calls):
                results.append(result)
                advance(1)
        return results

    def _provider(self, release: Release, rows: Codes) -> Provider:
        if self.scenario.explanations.model == "overfitted":
            release = with_classifier(release, Forest(self.schema, rows, self.scenario.seed))
        return Provider(release, self.scenario.explanations.policy)

    def _client(self, provider: Provider, rows: Codes, budget: int | None) -> Client:
        terms = self.scenario.explanations
        if terms.source == "synthetic":
            return Client(in_process(provider), self.schema, provider.policy, budget)
        ask = RealRows(provider, rows, terms.noise * (terms.source == "real-noised"), self.scenario.seed)
        return Client(ask, self.schema, provider.policy.model_copy(update={"method": "nearest"}), budget)
