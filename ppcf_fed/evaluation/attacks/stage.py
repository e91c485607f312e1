"""What every attack is played on: the release behind its provider, the rows, and more runs like this one."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

import httpx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ppcf_fed import progress
from ppcf_fed.data.readers.tables import read_frame
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.access import in_process, over_http
from ppcf_fed.evaluation.attacks.baselines import Forest, RealRows
from ppcf_fed.evaluation.attacks.client import Ask, Client
from ppcf_fed.evaluation.attacks.findings import membership_finding
from ppcf_fed.explain.outside import OutsideModel
from ppcf_fed.plugins.attacks import Finding
from ppcf_fed.provider import Explainer, Provider
from ppcf_fed.release.frames import to_frame
from ppcf_fed.release.model import Release
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.release.spending import Spending
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.simulation.shadows import shadow_run

SHADOW_HOSPITALS = 5  # at most: an adversary's few rows do not fill more
PATIENTS_A_REQUEST = 100  # so that the widest table's stay under the limit of bytes

Result = TypeVar("Result")


@dataclass(frozen=True)
class Stage:
    """A `ppcf_fed.plugins.attacks.Stage`. The built-in attacks also use its codes and its scenario."""

    scenario: Scenario
    release: Release
    hospitals: dict[str, Visits]  # that trained this release
    outsider_codes: Codes  # from the same population, and not trained on
    model: OutsideModel | None = None  # the user's own, which is attacked in place of the release's
    _open: ExitStack = field(default_factory=ExitStack)

    @property
    def schema(self) -> Schema:
        return self.scenario.data.table_schema

    @cached_property
    def member_codes(self) -> Codes:
        return Visits.joined(self.hospitals.values()).codes

    @property
    def members(self) -> pd.DataFrame:
        """In a random order, so that the first few are not all one hospital's."""
        return to_frame(self.schema, self.random("members").permutation(self.member_codes))

    @property
    def outsiders(self) -> pd.DataFrame:
        return to_frame(self.schema, self.random("outsiders").permutation(self.outsider_codes))

    @cached_property
    def provider(self) -> Provider:
        if self.model:
            return self._explaining(
                self.model.model, self.release, classes=self.model.classes, dtypes=self.model.dtypes
            )
        return self._provider(self.release, self.member_codes)

    @property
    def guarantee(self) -> Spending | None:
        """The ledger, if it covers all that the provider tells."""
        covered = self.release.manifest.epsilon and self.scenario.explanations.of_release
        return Spending.of_release(self.release) if covered else None

    def random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.scenario.seed, *purpose.encode()])

    def client(self, queries: int | None = None) -> Client:
        limits = [most for most in (queries, self.scenario.explanations.query_budget) if most is not None]
        return self._client(self.provider, self.member_codes, min(limits, default=None), self._over_http)

    def shadows(self, tables: Sequence[pd.DataFrame]) -> list[Client]:
        return self.shadow_clients([self.schema.codes(read_frame(t, self.schema.columns)) for t in tables])

    def shadow_clients(self, tables: list[Codes]) -> list[Client]:
        """As `shadows`, from codes."""
        names = list(self.hospitals)[:SHADOW_HOSPITALS]
        nobody_lost = self.scenario.hospitals.model_copy(update={"dropouts": 0})
        scenario = self.scenario.model_copy(update={"hospitals": nobody_lost})
        cohorts = [(dict(zip(names, np.array_split(rows, len(names)), strict=True)),) for rows in tables]
        releases = self.each("Training shadow models", shadow_run, cohorts, scenario)
        return [self._client(self._provider(r, rows), rows) for r, rows in zip(releases, tables, strict=True)]

    def judge(self, members: ArrayLike, outsiders: ArrayLike) -> Finding:
        inside, outside = np.asarray(members, float), np.asarray(outsiders, float)
        if inside.ndim != 1 or outside.ndim != 1 or not np.isfinite(scores := np.r_[inside, outside]).all():
            raise ValueError("`judge` takes one finite score for each patient. A hidden risk is NaN.")
        figures = scoring.auc_figures(np.arange(len(scores)) < len(inside), scores)
        figures |= scoring.limit_figures(self.guarantee, figures, np.empty(0))
        del figures["limit_roc"]
        return membership_finding(figures | {"candidates": len(scores)})

    def close(self) -> None:
        """Stop the provider's server, if one was started."""
        self._open.close()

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
        """Of a run on these rows. The user's model cannot be trained again, so its shadows overfit."""
        if self.scenario.explanations.model == "released":
            return Provider(release, self.scenario.explanations.policy)
        return self._explaining(Forest(self.schema, rows, self.scenario.seed), release)

    def _explaining(self, model: Any, release: Release, **terms: Any) -> Explainer:
        own = self.model.threshold if self.model else self.scenario.explanations.threshold
        policy = self.scenario.explanations.policy.model_dump()
        return Explainer(model, release, own or release.manifest.threshold, **terms, **policy)

    def _client(
        self, provider: Provider, rows: Codes, budget: int | None = None, ask: Ask | None = None
    ) -> Client:
        terms, policy, seed = self.scenario.explanations, provider.policy, self.scenario.seed
        if terms.source != "synthetic":
            ask = RealRows(provider, rows, terms.noise * (terms.source == "real-noised"), seed)
            policy = policy.model_copy(update={"method": "nearest"})

        def draw(count: int) -> Codes:
            return np.concatenate(list(sample_batches(provider.release, count, seed, {})))

        return Client(ask or in_process(provider), self.schema, policy, budget, draw)

    @cached_property
    def _over_http(self) -> Ask | None:
        if self.scenario.attacks.over != "http":
            return None
        from ppcf_fed.serving.contract import most_patients
        from ppcf_fed.serving.hosting import served

        url = self._open.enter_context(served(self.provider))
        session = self._open.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=None))
        return over_http(session, min(most_patients(self.provider.policy), PATIENTS_A_REQUEST))
