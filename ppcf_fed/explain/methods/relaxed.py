"""The classifier for dice-ml's gradient method: differentiable in scaled numbers and soft categories."""

from typing import Protocol

import numpy as np
import torch

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.methods.slopes import slopes
from ppcf_fed.explain.query import Query
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Ints


class Scaling(Protocol):
    task: Task
    query: Query
    patient: int
    columns: list[int]
    least: Ints
    most: Ints

    def restored(self, rows: Codes) -> Codes: ...


class Relaxed(torch.nn.Module):
    """The score of the nearest whole row, continued along its slopes."""

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self._scaling, task = scaling, scaling.task
        sizes = np.where(task.numeric, 1, task.levels)[scaling.columns]
        self._first = np.zeros(len(task.levels), np.int64)
        self._first[scaling.columns] = np.cumsum(sizes) - sizes
        self._numbers = np.flatnonzero(task.numeric)
        self._categories = [column for column in scaling.columns if not task.numeric[column]]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scaling, first, numbers = self._scaling, self._first, self._numbers
        task, span, point = scaling.task, scaling.most - scaling.least, inputs.detach().numpy().ravel()
        row, whole, gradient = np.zeros_like(first), np.zeros(len(point)), np.zeros(len(point))
        row[numbers] = np.rint(scaling.least[numbers] + point[first[numbers]] * span[numbers])
        whole[first[numbers]] = (row - scaling.least)[numbers] / span[numbers]
        for column in self._categories:
            row[column] = point[first[column] : first[column] + task.levels[column]].argmax()
            whole[first[column] + row[column]] = 1
        owners, rows = np.array([scaling.patient]), scaling.restored(row[None])
        per_step, per_option = slopes(scaling.query, owners, rows)
        gradient[first[task.moves.numbers]] = per_step[0] * span[task.moves.numbers]
        gradient[first[task.moves.option_columns] + task.moves.option_codes] = per_option[0]
        offset = float(scaling.query.lead(owners, rows)[0] - gradient @ whole)
        return torch.sigmoid(inputs @ torch.from_numpy(gradient).float()[:, None] + offset)
