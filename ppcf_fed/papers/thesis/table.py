"""The table as the thesis prepares it (§7.1.1). It reads the rows freely, and copies patients."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ppcf_fed.data.schema import Category, Codes, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.networks import tensor

FEATURES = 12
TRAINING_SHARE = 0.8


class Features:
    """The one-hot features that are most correlated with the outcome, each scaled to [-1, 1]."""

    def __init__(self, schema: Schema, rows: Codes) -> None:
        every = [(column, code) for column in schema.predictors for code in _categories(schema, column)]
        self.schema, (self.columns, self.codes) = schema, np.array(every).T
        self._blanks = np.array([spec.levels for spec in schema.specs])
        self._medians = pd.DataFrame(rows).mask(rows == self._blanks).median().fillna(0).round().to_numpy()
        values = self._values(rows)
        strengths = np.abs(np.cov(values.T, schema.labels(rows))[-1, :-1]) / (values.std(axis=0) + 1e-12)
        kept = np.sort(np.argsort(-strengths.round(9), kind="stable")[:FEATURES])
        self.columns, self.codes = self.columns[kept], self.codes[kept]
        self._least, self._span = values[:, kept].min(axis=0), np.ptp(values[:, kept], axis=0).clip(min=1)
        self.discrete = torch.tensor(self.codes >= 0)
        self.mutable = torch.tensor([schema.specs[column].mutable for column in self.columns])

    @property
    def names(self) -> list[str]:
        parts = [(self.schema.names[c], self.schema.specs[c]) for c in self.columns]
        return [
            f"{name} = {spec.categories[code]}" if isinstance(spec, Category) else name
            for (name, spec), code in zip(parts, self.codes, strict=True)
        ]

    def of(self, rows: Codes) -> Tensor:
        return tensor(2 * (self._values(rows) - self._least) / self._span - 1)

    def rounded(self, points: Tensor) -> Tensor:
        """At the nearest values that the table can hold. A category is cut halfway, as in the thesis."""
        span = tensor(self._span)
        return 2 * ((points + 1) / 2 * span).round() / span - 1

    def impossible(self, points: Tensor) -> Tensor:
        """Which rows have two categories of one column."""
        same = tensor(self.columns[:, None] == self.columns)
        return ((points > 0).float() @ same > 1).any(dim=-1)

    def _values(self, rows: Codes) -> Floats:
        """A blank number is the median."""
        filled = np.where(rows == self._blanks, self._medians, rows)[:, self.columns]
        return np.where(self.codes < 0, filled, rows[:, self.columns] == self.codes)


def _categories(schema: Schema, column: int) -> list[int]:
    """The category of each of a column's features, or -1 for a number. A 0 or 1 is one feature already."""
    spec = schema.specs[column]
    if not isinstance(spec, Category):
        return [-1]
    return [1] if spec.categories == ("0", "1") else list(range(spec.levels))


@dataclass(frozen=True)
class Part:
    """Rows for a network, and the patient whom each is a copy of."""

    rows: Tensor
    labels: Tensor
    patients: Ints

    @classmethod
    def of(cls, features: Features, codes: Codes, patients: Ints | None = None) -> Self:
        patients = np.arange(len(codes)) if patients is None else patients
        return cls(
            features.of(codes[patients]), torch.tensor(features.schema.labels(codes[patients])), patients
        )


def oversampled(schema: Schema, rows: Codes, random: np.random.Generator) -> Ints:
    """Every row, and copies of the rarer outcome's until both are as common, in a random order."""
    labels = schema.labels(rows)
    rare = np.flatnonzero(labels == (labels.mean() < 0.5))
    copies = random.choice(rare, len(rows) - 2 * len(rare)) if len(rare) else rare
    return random.permutation(np.r_[np.arange(len(rows)), copies])


def copy_then_split(schema: Schema, rows: Codes, random: np.random.Generator) -> tuple[Features, Part, Part]:
    patients = oversampled(schema, rows, random)
    features = Features(schema, rows[patients])
    train, test = np.split(patients, [int(TRAINING_SHARE * len(patients))])
    return features, Part.of(features, rows, train), Part.of(features, rows, test)
