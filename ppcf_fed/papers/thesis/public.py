"""The GANs' rows in the sound way: every column, scaled by the schema alone, and no patient twice."""

import numpy as np
import torch

from ppcf_fed.data.schema import Codes, Column, Number, Schema
from ppcf_fed.models.networks import tensor
from ppcf_fed.papers.thesis.table import Part


def encode(schema: Schema, rows: Codes) -> Part:
    """A number and then whether it is blank, or a category one-hot, from -1 to 1."""
    parts = []
    for column in schema.predictors:
        spec, codes = schema.specs[column], rows[:, [column]]
        if isinstance(spec, Number):
            blank = codes == spec.levels
            parts.append(np.c_[np.where(blank, 0, codes / spec.levels), blank][:, : _width(spec)])
        else:
            parts.append(codes == np.arange(_width(spec)))
    return Part(tensor(2 * np.hstack(parts) - 1), torch.tensor(schema.labels(rows)), np.arange(len(rows)))


def decode(schema: Schema, rows: torch.Tensor, labels: torch.Tensor) -> Codes:
    """Each column takes its likeliest category, so every row is possible."""
    specs, columns = list(schema.predictor_columns.values()), []
    for spec, part in zip(specs, rows.split([_width(spec) for spec in specs], dim=1), strict=True):
        if isinstance(spec, Number):
            codes = ((part[:, 0].double() + 1) / 2 * spec.levels).round().clamp(max=spec.levels - 1)
            columns.append(torch.where((part[:, 1:] > 0).any(dim=1), spec.levels, codes.long()))
        else:
            columns.append(part.argmax(dim=1))
    positive = schema.outcomes.index(schema.positive)
    columns.insert(schema.target_index, torch.where(labels, positive, int(positive == 0)))
    return torch.column_stack(columns).numpy()


def _width(spec: Column) -> int:
    return (1 if isinstance(spec, Number) else spec.levels) + spec.missing
