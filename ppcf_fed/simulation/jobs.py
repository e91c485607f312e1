"""One run of a sweep, as something that any machine can do and send back."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ppcf_fed import progress
from ppcf_fed.simulation.cohort import Tables, split_tables
from ppcf_fed.simulation.scenario import Scenario

Outcome = dict[str, bytes] | str  # the run's files by relative path, or why it failed


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    tables: Tables
    salt: str  # without it, a run's name would let anyone test a guess at the rows

    @cached_property
    def name(self) -> str:
        """A digest of all that the result depends on. Where the files lie and where it runs are left out."""
        ignored: dict[str, Any] = {
            "runtime": True,
            "ray": True,
            "data": {"train", "test"},
            "hospitals": {"files"},
        }
        if self.scenario.privacy.trust == "none":
            ignored["privacy"] = {"epsilon", "noise_seed"}
        parts = [
            self.salt,
            version("ppcf-fed"),
            self.scenario.model_dump_json(exclude=ignored),
            self.tables.digest,
        ]
        if model := self.scenario.explanations.model_file:
            parts.append(hashlib.sha256(model.read_bytes()).hexdigest())
        return hashlib.sha256(repr([*parts, self.scenario.hospitals.names]).encode()).hexdigest()[:16]


def perform(scenario: Scenario, tables: Tables) -> Outcome:
    from ppcf_fed.simulation.experiment import conduct  # a driver that leaves the work to Ray needs no torch

    with TemporaryDirectory() as scratch, progress.shown(enabled=False):
        try:
            conduct(scenario, split_tables(scenario, tables), Path(scratch))
        except Exception as error:  # one failed run must not lose the rest
            return f"{type(error).__name__}: {error}"
        files = (path for path in Path(scratch).rglob("*") if path.is_file())
        return {path.relative_to(scratch).as_posix(): path.read_bytes() for path in files}
