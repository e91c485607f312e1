"""What a sweep ran: its tables, and its swept and fixed settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ppcf_fed.evaluation.reports.results import Result, grouped, setting_text
from ppcf_fed.simulation.scenario import Scenario

NAMED_ELSEWHERE: dict[str, Any] = {"data": {"train", "test", "table_schema", "needs"}, "hospitals": {"files"}}


def tables(results: list[Result]) -> list[str]:
    """The names of the frames that were read, or of the files with their folder."""
    names: list[str] = []
    for scenario in (result.variant.scenario for result in results):
        names += scenario.hospitals.names if scenario.hospitals.files else []
        for table in filter(None, (scenario.data.train, scenario.data.test)):
            names.append(Path(*table.parts[-2:]).as_posix() if isinstance(table, Path) else table.name)
    return list(dict.fromkeys(names))


def values(results: list[Result], key: str) -> list[str]:
    return list(dict.fromkeys(result.setting(key) for result in results))


def by_setting(results: list[Result], keys: list[str]) -> dict[str, list[Result]]:
    return grouped(results, lambda result: ", ".join(map(result.setting, keys)) or "Every run")


def fixed_settings(results: list[Result]) -> dict[str, str]:
    """The promise, the number of hospitals and each key that is not at its default, where no run differs."""
    first, *others = (_settings(result.variant.scenario) for result in results)
    fixed = {key: text for key, text in first.items() if all(other.get(key) == text for other in others)}
    unused = ("privacy.epsilon", "privacy.delta") if fixed.get("privacy.trust") == "none" else ()
    return {key: text for key, text in fixed.items() if key not in unused}


def _settings(scenario: Scenario) -> dict[str, str]:
    privacy = scenario.privacy
    always = {
        "privacy.epsilon": f"{privacy.epsilon:g}",
        "privacy.delta": f"{privacy.delta:g}",
        "privacy.trust": privacy.trust,
        "hospitals.count": str(len(scenario.hospitals.names)),
    }
    return dict(_dotted(scenario.model_dump(exclude=NAMED_ELSEWHERE, exclude_defaults=True))) | always


def _dotted(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", setting_text(value)
