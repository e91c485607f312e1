"""A model of the user's own, behind the interface of the release's classifier."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ppcf_fed.data.readers.cells import parse_cells
from ppcf_fed.data.schema import Category, Codes, Rows, Schema
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.onnx import OnnxModel
from ppcf_fed.release.frames import to_frame

SUREST = 1e-6  # a forest's risk may be exactly 0 or 1, whose log-odds a search could not use
ROUNDING = 1e-3  # that is forgiven in a probability


class OutsideModel:
    """Anything whose `predict_proba` takes a frame of the schema's predictors, or an ONNX file.

    One that does not fit the schema is refused at once, and not at the first patient.
    """

    def __init__(
        self,
        model: Any,
        schema: Schema,
        threshold: float,
        classes: Sequence[object] | None = None,
        dtypes: Mapping[str, Any] | None = None,
        example: Codes | None = None,
    ) -> None:
        if isinstance(model, str | Path):
            import pandas as pd

            model = OnnxModel(Path(model), schema)
            dtypes = dict.fromkeys(model.texts, pd.api.types.pandas_dtype("str"))
        if not callable(getattr(model, "predict_proba", None)):
            raise InputError(
                f"model: a {type(model).__name__} has no `predict_proba`. "
                "Give a fitted classifier, or the path of an ONNX file."
            )
        if not isinstance(threshold, Real) or not 0 < threshold < 1:
            raise InputError(
                f"threshold: {threshold!r} is not a risk. Give a number between 0 and 1, like 0.2."
            )
        self.model: Any = model
        self.schema: Schema = schema
        self.threshold: float = float(threshold)
        self.classes: Sequence[object] | None = classes
        self.dtypes: Mapping[str, Any] | None = dtypes
        self._outcomes: Ints | None = None  # by the model's columns, once it has said how many it has
        fitted = list(map(str, getattr(model, "feature_names_in_", ())))
        self._lacking: list[str] = [name for name in fitted if name not in schema.predictor_columns]
        self._columns: list[str] = fitted if fitted and not self._lacking else list(schema.predictor_columns)
        self.chances(np.zeros((3, len(schema.names)), np.int64) if example is None else example)

    def scores(self, codes: Codes, exact: Rows | None = None) -> tuple[Floats, Floats]:
        """The risks and their log-odds. A number in `exact`, unless it is NaN, stands in for its code."""
        chances = self.chances(codes, exact)
        risks = chances[:, self.schema.positive_codes].sum(axis=1).clip(0, 1)
        finite = risks.clip(SUREST, 1 - SUREST)
        return risks, np.log(finite / (1 - finite))

    def risk(self, codes: Codes) -> Floats:
        return self.scores(codes)[0]

    def log_odds(self, codes: Codes) -> Floats:
        return self.scores(codes)[1]

    def chances(self, codes: Codes, exact: Rows | None = None) -> Floats:
        """Rows by the schema's outcomes."""
        chances = np.zeros((len(codes), len(self.schema.outcomes)))
        if len(codes):
            given = self._ask(self._frame(codes, exact))
            if self._outcomes is None:
                named = getattr(self.model, "classes_", None) if self.classes is None else self.classes
                self._outcomes = _outcome_codes(self.schema, named, given.shape[1])
            if given.shape[1] != len(self._outcomes):
                raise InputError("model: its `predict_proba` gave another number of columns than before.")
            chances[:, self._outcomes] = given
        return chances

    def _frame(self, codes: Codes, exact: Rows | None) -> Any:
        frame = to_frame(self.schema, codes, self.dtypes)
        for column in np.flatnonzero(self.schema.numeric).tolist() if exact is not None else ():
            assert exact is not None
            coded, given = self.schema.specs[column].values(codes[:, column]), exact[:, column]
            if (finer := ~np.isnan(given) & (given != coded)).any():
                frame[self.schema.names[column]] = np.where(finer, given, coded)
        return frame[self._columns]

    def _ask(self, frame: Any) -> Floats:
        try:
            given = self.model.predict_proba(frame)
        except InputError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:300]
            remedy = (
                f"It was fitted with {self._lacking[0]!r}, which is not a predictor of the schema."
                if self._lacking
                else "It must take a frame of the schema's columns, so put any encoding in a pipeline."
            )
            raise InputError(
                f"model: `predict_proba` raised {type(error).__name__} ({cause}). {remedy}"
            ) from error
        return _probabilities(given, len(frame))


def _probabilities(given: Any, rows: int) -> Floats:
    try:
        chances = np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(
            f"model: `predict_proba` gave a {type(given).__name__} that is not of numbers."
        ) from None
    if chances.shape in ((rows,), (rows, 1)):
        chances = np.column_stack([1 - chances, chances])
    if chances.ndim != 2 or len(chances) != rows:
        raise InputError(
            f"model: `predict_proba` gave the shape {chances.shape} for {rows} patients. "
            "It must give a row for each, with a column for each class."
        )
    if not ((chances >= -ROUNDING).all() and (np.abs(chances.sum(axis=1) - 1) <= ROUNDING).all()):
        raise InputError(
            "model: `predict_proba` gave values that are not probabilities. "
            "Each must be a number from 0 to 1, and a patient's must add up to 1."
        )
    return chances


def _outcome_codes(schema: Schema, named: Sequence[object] | None, count: int) -> Ints:
    """The outcome that each of the model's columns is for.

    Classes that are only numbered are taken to be in sorted order, as scikit-learn numbers them. With two,
    1 is also taken to mean the positive one. Where these habits disagree, the user has to say.
    """
    outcomes, names = schema.outcomes, [] if named is None else list(map(str, named))
    remedy = "Name its outcomes in the order of its columns, with `classes` or --classes"
    listed = Category.model_construct(categories=outcomes)
    codes, faults = parse_cells(names, listed, decimal_comma=False)
    if not faults and len(set(codes)) == len(names) == count > 1:
        return codes.astype(np.int64)
    plain = [name.removesuffix(".0") for name in names]
    if names and plain not in (list(map(str, range(count))), ["False", "True"], ["-1", "1"]):
        raise InputError(
            f"model: its {count} classes ({', '.join(names[:12])}) are not the outcomes of "
            f"{schema.target!r} ({', '.join(outcomes[:12])}). {remedy}."
        )
    by_name = sorted(range(len(outcomes)), key=outcomes.__getitem__)
    if count == len(outcomes) and (
        by_name[1:] == schema.positive_codes or (by_name == sorted(by_name) and count > 2)
    ):
        return np.array(by_name)
    raise InputError(
        f"model: its {count} classes have no names, and could be the outcomes of {schema.target!r} "
        f"({', '.join(outcomes[:12])}) in more than one order. {remedy}."
    )
