"""Predictions, explanations and synthetic rows from a release."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from ppcf_fed.errors import InputError, suggest
from ppcf_fed.explain import wording
from ppcf_fed.explain.explainer import Explanation, explain
from ppcf_fed.explain.task import Task
from ppcf_fed.inputs.cells import parse_cells
from ppcf_fed.inputs.tables import read_frame, read_table
from ppcf_fed.release.frames import to_frame, write_csv
from ppcf_fed.release.model import Release, open_release
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.schema import Category, Codes, Rows

MAX_SAMPLE = 100_000_000

Patients = pd.DataFrame | str | Path
Where = Mapping[str, object] | None


class Provider:
    """Patients are a frame or a CSV file with the schema's columns. The target need not be among them."""

    def __init__(self, release: Release) -> None:
        self.release, self.manifest = release, release.manifest
        self.task = Task(release)

    def predict(self, patients: Patients) -> pd.DataFrame:
        """`row`, `risk` and `decision` for each patient."""
        risks = self.task.classifier.risk(self.task.schema.codes(self.read(patients)))
        columns = {
            "row": np.arange(len(risks)),
            "risk": risks,
            "decision": self.task.flagged(risks).astype(int),
        }
        return pd.DataFrame(columns, index=_index(patients))

    def explain(self, patients: Patients, k: int = 4, method: str = "search") -> pd.DataFrame:
        """As `predict`, with `reason` and up to k `counterfactuals`, each its `changes` and its `risk`."""
        records = [asdict(explanation) for explanation in self.explanations(patients, k, method)]
        names = [field.name for field in fields(Explanation)]
        frame = pd.DataFrame(records, columns=names, index=_index(patients), dtype=object)
        return frame.astype({"row": int, "risk": float, "decision": int})

    def explanations(self, patients: Patients, k: int = 4, method: str = "search") -> Iterator[Explanation]:
        """As `explain`, one record at a time."""
        return explain(self.task, self.read(patients), k, method)

    def describe(self, patients: Patients, k: int = 4, method: str = "search") -> list[str]:
        """Each patient's explanation in plain words."""
        rows = self.read(patients)
        return [wording.describe(self.manifest, rows[e.row], e) for e in explain(self.task, rows, k, method)]

    def sample(self, n: int, seed: int | None = None, where: Where = None) -> pd.DataFrame:
        """New synthetic rows, all with the categories in `where`. They cost no privacy."""
        return to_frame(self.task.schema, np.concatenate(list(self._batches(n, seed, where))))

    def write_sample(self, file: TextIO, n: int, seed: int | None = None, where: Where = None) -> None:
        """As `sample`, streamed as CSV."""
        write_csv(file, self.task.schema, self._batches(n, seed, where), n)

    def read(self, patients: Patients) -> Rows:
        schema = self.task.schema
        if isinstance(patients, str | Path):
            return schema.with_target(read_table(Path(patients), schema.predictor_columns))
        return schema.with_target(read_frame(patients, schema.predictor_columns))

    def _batches(self, n: int, seed: int | None, where: Where) -> Iterator[Codes]:
        if not isinstance(n, int | np.integer) or not 0 <= n <= MAX_SAMPLE:
            raise InputError(f"n: {n!r} is not a number of rows. Give a whole number up to {MAX_SAMPLE:,}.")
        given = dict(self._category(name, value) for name, value in (where or {}).items())
        return sample_batches(self.release, n, seed, given)

    def _category(self, name: str, value: object) -> tuple[int, int]:
        schema = self.task.schema
        categorical = {key: spec for key, spec in schema.columns.items() if isinstance(spec, Category)}
        if name not in categorical:
            raise InputError(f"where: {name!r} is not a column of categories. {suggest(name, categorical)}")
        values, faults = parse_cells([str(value)], categorical[name], decimal_comma=False)
        if faults:
            raise InputError(f"where, column {name!r}: {faults[0]}")
        return schema.names.index(name), int(categorical[name].codes(values)[0])


def _index(patients: Patients) -> "pd.Index[int] | None":
    return patients.index if isinstance(patients, pd.DataFrame) else None


def load(release: str | Path) -> Provider:
    """Open a release, given its folder or the folder of the run that wrote it."""
    return Provider(open_release(Path(release)))
