"""A sweep's runs, and summing them up over repeats."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ppcf_fed.simulation.scenario import Variant


@dataclass(frozen=True)
class Result:
    variant: Variant
    name: str
    metrics: dict[str, Any]  # empty if the run failed
    error: str | None
    release: str = ""  # its checksums, by which runs that serve one release are known
    warning: str | None = None  # the release's

    @property
    def description(self) -> str:
        return ", ".join(f"{key} = {self.setting(key)}" for key in self.variant.settings)

    def setting(self, key: str | None) -> str:
        value = "" if key is None else self.variant.settings[key]
        if isinstance(value, dict) and value:
            return ", ".join(f"{name}: {setting_text(inner)}" for name, inner in value.items())
        return setting_text(value)

    def figure(self, *path: str) -> float | None:
        value: Any = self.metrics
        for part in path:
            value = (value or {}).get(part)
        return value


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # of the 95% interval of the mean; None with a single repeat

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.mean - self.margin, self.mean + self.margin)

    @property
    def excludes_zero(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin

    def __format__(self, spec: str) -> str:
        margin = "" if self.margin is None else f" ± {self.margin:{spec.lstrip('+')}}"
        return f"{self.mean:{spec}}{margin}"


def estimate(values: Iterable[float | None]) -> Estimate | None:
    """The mean, with Student's interval."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return Estimate(known[0], None) if known else None
    margin = stdtrit(len(known) - 1, 0.975) * np.std(known, ddof=1) / math.sqrt(len(known))
    return Estimate(float(np.mean(known)), float(margin))


def by_seed(results: Iterable[Result], *path: str) -> dict[int, float]:
    """Runs with one seed are not independent, so they count once, with their mean."""
    figures: dict[int, list[float]] = {}
    for result in results:
        if (figure := result.figure(*path)) is not None:
            figures.setdefault(result.variant.scenario.seed, []).append(figure)
    return {seed: float(np.mean(values)) for seed, values in figures.items()}


def mean_of(results: Iterable[Result], *path: str) -> Estimate | None:
    return estimate(by_seed(results, *path).values())


def difference(results: Iterable[Result], others: Iterable[Result], *path: str) -> Estimate | None:
    """`results` less `others`, paired by seed: runs with one seed split the patients alike."""
    return paired(by_seed(results, *path), by_seed(others, *path))


def paired(figures: dict[int, float], others: dict[int, float]) -> Estimate | None:
    return estimate(figure - others[seed] for seed, figure in figures.items() if seed in others)


def grouped(results: Iterable[Result], label: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(label(result), []).append(result)
    return groups


def setting_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict | list | tuple | None) else str(value)
