"""DiCE (Mothilal, Sharma and Tan 2020), as the dice-ml library runs it on synthetic rows.

The library sees numbers as codes and categories as their codes in four digits, which sort alike. It refuses
blanks and assumes a threshold of 0.5, so its model puts the patient's blanks back and is 0.5 at the goal.
"""

import io
import logging
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import lru_cache
from typing import Any

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Candidates, Query, joined
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import sigmoid

MOST_CALLS = 3_000  # of the model for one patient: the genetic search can loop without end

_one_at_a_time = threading.Lock()


class _TooLongError(Exception):
    pass


class Dice:
    """The `dice` method."""

    def propose(self, query: Query) -> Candidates:
        found = [proposals(query, patient) for patient in query.everyone.tolist()]
        owners, rows = joined(*((np.full(len(rows), patient), rows) for patient, rows in enumerate(found)))
        return owners, query.project(owners, rows)


def proposals(query: Query, patient: int) -> Codes:
    """The rows that dice-ml returns, unchecked."""
    with _one_at_a_time, _contained():
        return _adapter(query.task, query.request.dice.chosen).propose(query, patient)


class Adapter:
    """dice-ml's explainer for one release, and the model that it calls."""

    def __init__(self, task: Task, variant: str) -> None:
        self.task, self.variant = task, variant
        # Numbers come first, as in dice-ml's own encoding.
        self.columns = sorted(task.schema.predictors, key=lambda column: not task.numeric[column])
        self.numbers = [column for column in self.columns if task.numeric[column]]
        rows = task.synthetic.copy()
        self.usual = np.array([task.quantiles(c, np.array([0.5]))[0] for c in range(rows.shape[1])])
        rows = np.where(rows < task.levels, rows, self.usual)
        # It refuses a category that its frame lacks.
        extra = np.arange(task.levels[~task.numeric].max())[:, None]
        rows = np.concatenate([rows, np.where(task.numeric, self.usual, extra % task.levels)])
        rows[-1, self.numbers] += rows[:, self.numbers].min(axis=0) == rows[:, self.numbers].max(axis=0)
        self.least, self.most = rows.min(axis=0), rows.max(axis=0)
        frame = self._frame(rows).assign(outcome=task.wins(rows).astype(int))
        self._data = dice_ml.Data(
            dataframe=frame,
            continuous_features=[_name(column) for column in self.numbers],
            outcome_name="outcome",
        )
        self._library: Any = None

    def propose(self, query: Query, patient: int) -> Codes:
        self.query, self.patient, self.start, self._calls = query, patient, query.start[patient], 0
        self.blank = self.start == self.task.levels
        shown = np.where(self.blank, self.usual, self.start)
        if not (ranges := self._ranges(patient)):
            return query.start[:0]
        varied = list(ranges)
        # It holds even a column that is not varied to a range, and by default to that of its frame.
        ranges = {
            _name(c): [min(self.least[c], shown[c]), max(self.most[c], shown[c])] for c in self.numbers
        } | ranges
        try:
            found = self._built().generate_counterfactuals(
                self._frame(shown[None]),
                query.request.k,
                desired_class=1,
                features_to_vary=varied,
                permitted_range=ranges,
                posthoc_sparsity_algorithm="binary",  # the default takes one call for each decimal step
                **query.request.dice.weights,
            )
        except (_TooLongError, UserConfigValidationException):  # the second is how it says "none"
            return query.start[:0]
        example = found.cf_examples_list[0]
        frame = example.final_cfs_df if example.final_cfs_df_sparse is None else example.final_cfs_df_sparse
        return self._codes(frame)

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise _TooLongError
        chance = sigmoid(self.query.lead(np.full(len(frame), self.patient), self._codes(frame)))
        return np.column_stack([1 - chance, chance])

    def predict(self, frame: pd.DataFrame) -> Floats:
        return self.predict_proba(frame).argmax(axis=1)

    def restored(self, rows: Codes) -> Codes:
        return np.where(self.blank, self.start, rows.clip(0, self.task.levels - 1))

    def _built(self) -> Any:
        if self._library is None:
            if self.variant == "gradient":
                from ppcf_fed.explain.methods.relaxed import Relaxed  # it brings torch

                network = Relaxed(self)
                model = dice_ml.Model(model=network, backend="PYT", func="ohe-min-max")
            else:
                model = dice_ml.Model(model=self, backend="sklearn")
            self._library = dice_ml.Dice(self._data, model, method=self.variant)
        return self._library

    def _ranges(self, patient: int) -> dict[str, list[Any]]:
        """What the rules allow of what the synthetic rows hold, for each column that may change."""
        query, moves, ranges = self.query, self.task.moves, dict[str, list[Any]]()
        for column in self.columns:
            low, high, own = query.low[patient, column], query.high[patient, column], int(self.start[column])
            options = moves.option_codes[(moves.option_columns == column) & query.options[patient]]
            low, high = int(max(low, self.least[column])), int(min(high, self.most[column]))
            if self.task.numeric[column] and low <= high:
                ranges[_name(column)] = [min(low, own), max(high, own)]
            elif set(options) - {own}:
                ranges[_name(column)] = [f"{code:04}" for code in sorted({own, *options.tolist()})]
        return ranges

    def _frame(self, rows: Codes) -> pd.DataFrame:
        columns = {
            _name(c): rows[:, c] if c in self.numbers else np.char.zfill(rows[:, c].astype(str), 4)
            for c in self.columns
        }
        return pd.DataFrame(columns)

    def _codes(self, frame: pd.DataFrame) -> Codes:
        rows = np.tile(self.start, (len(frame), 1))
        rows[:, self.columns] = np.rint(frame.to_numpy()[:, : len(self.columns)].astype(float))
        return self.restored(rows)


_adapter = lru_cache(maxsize=4)(Adapter)


def _name(column: int) -> str:
    """Of one length, because dice-ml finds a column's categories by the start of their names."""
    return f"c{column:03}"


@contextmanager
def _contained() -> Iterator[None]:
    """dice-ml prints, logs, and draws from the global generators."""
    states = random.getstate(), np.random.get_state()
    logging.root.addHandler(silence := logging.NullHandler())  # or its first warning would install one
    logging.root.addFilter(quiet := lambda record: "dice_ml" not in record.pathname)
    random.seed(0)
    np.random.seed(0)
    try:
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            pd.option_context("future.infer_string", False),  # it sets single cells, which Arrow makes slow
        ):
            yield
    finally:
        logging.root.removeHandler(silence)
        logging.root.removeFilter(quiet)
        random.setstate(states[0])
        np.random.set_state(states[1])
