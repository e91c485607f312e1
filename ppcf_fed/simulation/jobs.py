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

Files = dict[str, bytes]  # by relative path
Outcome = Files | str  # the run's files, or why it failed


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    tables: Tables
    salt: str  # without it, a run's name would let anyone test a guess at the rows
    twin: Path | None = None  # a finished run with the same `training`, whose release this one serves

    @cached_property
    def name(self) -> str:
        """A digest of all that the result depends on. Where the files lie and where it runs are left out."""
        model = self.scenario.explanations.model_file
        return self._digest((), [hashlib.sha256(model.read_bytes()).hexdigest()] if model else [])

    @cached_property
    def training(self) -> str:
        """A digest of all that the release depends on. A baseline marks it as not private."""
        return self._digest(("explanations", "attacks"), [self.scenario.explanations.baseline])

    def twins_files(self) -> Files:
        return read_files(self.twin) if self.twin else {}

    def _digest(self, sections_left_out: tuple[str, ...], more: list[Any]) -> str:
        ignored: dict[str, Any] = {
            **dict.fromkeys(sections_left_out, True),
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
        return hashlib.sha256(repr([*parts, *more, self.scenario.hospitals.names]).encode()).hexdigest()[:16]


def perform(scenario: Scenario, tables: Tables, twins_files: Files) -> Outcome:
    """With a twin's files, nothing is trained."""
    from ppcf_fed.simulation import experiment  # a driver that leaves the work to Ray needs no torch

    with TemporaryDirectory() as scratch, progress.shown(enabled=False):
        write_files(Path(scratch), twins_files)
        work = experiment.measure_again if twins_files else experiment.conduct
        try:
            work(scenario, split_tables(scenario, tables), Path(scratch))
        except Exception as error:  # one failed run must not lose the rest
            return f"{type(error).__name__}: {error}"
        return read_files(Path(scratch))


def read_files(folder: Path) -> Files:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
