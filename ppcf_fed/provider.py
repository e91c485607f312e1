"""Predictions, explanations and synthetic rows from a release."""

import heapq
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.readers.named import as_table
from ppcf_fed.data.readers.reading import Screened
from ppcf_fed.data.readers.tables import read_each, read_table
from ppcf_fed.data.schema import Category, Codes, Rows
from ppcf_fed.errors import InputError
from ppcf_fed.explain import wording
from ppcf_fed.explain.explainer import explain
from ppcf_fed.explain.outside import OutsideModel
from ppcf_fed.explain.records import Explanation, Unanswered
from ppcf_fed.explain.request import Request, checked, read_request
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats
from ppcf_fed.models.heads import Mean
from ppcf_fed.policy import Policy
from ppcf_fed.release.conditions import read_condition
from ppcf_fed.release.frames import to_frame, typed_categories, write_csv
from ppcf_fed.release.model import Release
from ppcf_fed.release.opening import open_release
from ppcf_fed.release.outcomes import outcome_chances
from ppcf_fed.release.sampling import sample_batches

if TYPE_CHECKING:
    import pandas as pd

    from ppcf_fed.inference.intervals import Intervals

MAX_SAMPLE = 100_000_000

Patients: TypeAlias = "pd.DataFrame | str | Path"
Where = Mapping[str, object] | None


class Provider:
    """Patients are a frame or a file with the schema's columns. The target need not be among them.

    A row that cannot be read gets no risk and no decision, and the others are answered.
    """

    def __init__(self, release: Release, policy: Policy | None = None) -> None:
        self.release, self.manifest, self.policy = release, release.manifest, policy or Policy()
        self.schema = release.manifest.table_schema

    @cached_property
    def task(self) -> Task:
        """The model and all that explaining it needs. A release with no target has none, and says so."""
        return Task(self.release)

    def predict(self, patients: Patients) -> "pd.DataFrame":
        """`row`, `risk` and `decision` for each patient, and the `fault` of any row that has one.

        A number also has its `prediction`, and each of three or more classes its chance, as `p_CLASS`.
        """
        table = self._screen_and_warn(patients)
        columns = self.predictions(table.rows)
        if table.faults:
            every = np.arange(len(table.rows) + len(table.faults))
            columns = {
                **{name: table.spread(values, np.nan) for name, values in columns.items()},
                "row": every,
                "fault": np.array([table.faults.get(row) for row in every.tolist()], object),
            }
        return _frame(columns, patients)

    @property
    def classes_(self) -> NDArray[Any]:
        """The outcomes, sorted as scikit-learn sorts them. They name the columns of `predict_proba`."""
        return np.sort(self._outcomes)

    def predict_proba(self, patients: Patients) -> NDArray[np.float64]:
        """Each patient's chance of each of `classes_`, as a scikit-learn classifier gives it.

        Example:
            roc_auc_score(test.diabetes, release.predict_proba(test)[:, 1])
        """
        if self.policy.hide_risk:
            raise InputError("predict_proba: this release was loaded with `hide_risk`. Use `predict`.")
        table = self._screen_and_warn(patients)
        return table.spread(self._chances(table.rows)[:, np.argsort(self._outcomes)], np.nan)

    def _chances(self, rows: Rows) -> Floats:
        return outcome_chances(self.release, self.task.schema.codes(rows), self.task.risks(rows))

    @property
    def _outcomes(self) -> NDArray[Any]:
        listed = Category.model_construct(categories=self.schema.outcomes)
        return np.array(typed_categories(listed, self.release.dtypes.get(self.schema.outcome.name)))

    @property
    def id(self) -> str:
        """A digest of all that decides an answer: the manifest and the models."""
        return self.release.id

    def save(self, folder: str | Path) -> None:
        """Write the release into a new folder, from which `load` and every command can open it.

        Example:
            release.save("runs/study/release")
        """
        from ppcf_fed.release.writing import write_release  # its ledger's arithmetic is slow to import

        write_release(Path(folder), self.release)

    def explain(
        self, patients: Patients, k: int | None = None, method: str | None = None, **limits: Any
    ) -> "pd.DataFrame":
        """As `predict`, with up to k `counterfactuals` and the other keys of `ppcf explain --json`.

        `limits` are `fixed`, `ranges`, `max_changes`, `weights`, `margin`, `confidence` and `dice`.

        Example:
            release.explain(patients, k=2, fixed=["hdl"]).counterfactuals
        """
        records = [explanation.as_dict() for explanation in self.explanations(patients, k, method, **limits)]
        names = [field.name for field in fields(Explanation) if field.name not in ("notice", "estimates")]
        names += ["notice"] * bool(self.task.outside)
        kinds = dict.fromkeys(names, object) | {"row": int, "risk": float, "confidence": float}
        kinds |= dict.fromkeys(self.estimates(np.empty((0, len(self.schema.names)))), float)
        kinds["decision"] = float if any(record["decision"] is None for record in records) else int
        return _frame(
            {n: np.fromiter((r.get(n) for r in records), kind) for n, kind in kinds.items()}, patients
        )

    def explanations(
        self, patients: Patients, k: int | None = None, method: str | None = None, **limits: Any
    ) -> Iterator[Explanation | Unanswered]:
        """As `explain`, one record at a time."""
        return self.each_answer(self._screen_and_warn(patients), self.request(k=k, method=method, **limits))

    def describe(
        self, patients: Patients, k: int | None = None, method: str | None = None, **limits: Any
    ) -> list[str]:
        """Each patient's explanation in plain words."""
        return self.each_in_words(self._screen_and_warn(patients), self.request(k=k, method=method, **limits))

    def each_answer(self, table: Screened, request: Request) -> Iterator[Explanation | Unanswered]:
        """A record for every row of the table, good or bad, under its number there."""
        answers = self.answers(table.rows, request)
        if not table.faults:
            return answers
        numbers = table.numbers.tolist()
        good = (replace(answer, row=numbers[answer.row]) for answer in answers)
        bad = (Unanswered(row, reason=fault) for row, fault in table.faults.items())
        return heapq.merge(good, bad, key=lambda answer: answer.row)

    def each_in_words(self, table: Screened, request: Request) -> list[str]:
        """As `each_answer`, in plain words."""
        rows = iter(table.rows)
        return [
            f"Patient {answer.row}: not assessed. {answer.reason}"
            if isinstance(answer, Unanswered)
            else wording.describe(self.manifest, next(rows), answer)
            for answer in self.each_answer(table, request)
        ]

    def request(self, **asked: Any) -> Request:
        return read_request(asked, self.manifest, self.policy)

    def answers(self, rows: Rows, request: Request) -> Iterator[Explanation]:
        answers = explain(self.task, rows, request, self.policy)
        if self.policy.hide_risk or not (columns := self.estimates(rows)):
            return answers
        return (
            replace(a, estimates={n: values.item(a.row) for n, values in columns.items()}) for a in answers
        )

    def predictions(self, rows: Rows) -> dict[str, NDArray[Any]]:
        risks = self.task.risks(rows)
        scores = {"risk": risks, **self.estimates(rows)}
        if self.policy.hide_risk:  # the estimates would give it away
            scores = {name: np.full(len(risks), np.nan) for name in scores}
        decisions = self.task.flagged(risks).astype(int)
        return {"row": np.arange(len(risks)), "risk": scores["risk"], "decision": decisions, **scores}

    def estimates(self, rows: Rows) -> dict[str, Floats]:
        """What the model says beside the risk, whatever the policy. An outside one gives no number."""
        if self.schema.outcome.kind == "classes":
            return {
                f"p_{name}": p for name, p in zip(self.schema.outcomes, self._chances(rows).T, strict=True)
            }
        if isinstance(head := self.release.model.head, Mean) and not self.task.outside:
            return {"prediction": head.predict(self.schema.codes(rows))}
        return {}

    def sample(self, n: int, seed: int | None = None, where: Where = None) -> "pd.DataFrame":
        """New synthetic rows, which cost no privacy.

        `where` gives a column's category, or a number's `(lowest, highest)`, of which an end may be None.
        """
        return to_frame(self.schema, np.concatenate(list(self._batches(n, seed, where))), self.release.dtypes)

    def write_sample(self, file: TextIO, n: int, seed: int | None = None, where: Where = None) -> None:
        """As `sample`, streamed as CSV."""
        write_csv(file, self.schema, self._batches(n, seed, where), n)

    def interval(
        self,
        statistic: "Callable[[pd.DataFrame], Any]",
        level: float = 0.95,
        *,
        replicates: str | Path | None = None,
        progress: bool = True,
    ) -> "pd.DataFrame":
        """`estimate`, `low` and `high`, which count sampling, privacy noise and the generator's bias.

        It costs no privacy. The first call trains again on made-up cohorts, and later ones reuse that work.

        Args:
            statistic: From a frame of rows to a number, or to a Series, whose entries each get a row.
                The frames have more rows than there were patients, so give shares and not counts.
            level: How often such intervals should cover the population's value.
            replicates: A folder that `ppcf replicates` wrote, or a new one in which to keep the work.
            progress: Whether to show a bar on standard error.

        Example:
            release.interval(lambda rows: rows.groupby("sex").age.mean())
        """
        folder = None if replicates is None else Path(replicates).expanduser()
        return self._intervals.of(statistic, level, folder, shown=progress)

    @cached_property
    def _intervals(self) -> "Intervals":
        from ppcf_fed.inference.intervals import Intervals  # it needs pandas, and the commands do without

        return Intervals(self.release)

    def screen(self, patients: Patients, encoding: str = "utf-8") -> Screened:
        """The patients' good rows, and the faults of the rest."""
        schema = self.task.schema
        rows, faults = read_each(as_table(patients, "patients"), schema.predictor_columns, encoding)
        return Screened(schema.with_target(rows), faults)

    def read(self, patients: Patients, encoding: str = "utf-8") -> Rows:
        """Every patient's row. Any fault refuses them all."""
        schema = self.task.schema
        return schema.with_target(
            read_table(as_table(patients, "patients"), schema.predictor_columns, encoding)
        )

    def _screen_and_warn(self, patients: Patients) -> Screened:
        table = self.screen(patients)
        if table.faults:
            first = next(iter(table.faults.values()))
            logging.getLogger(__name__).warning(
                f"{len(table.faults):,} of the rows got no answer. The first: {first}"
            )
        return table

    def _batches(self, n: int, seed: int | None, where: Where) -> Iterator[Codes]:
        if not isinstance(n, int | np.integer) or not 0 <= n <= MAX_SAMPLE:
            raise InputError(f"n: {n!r} is not a number of rows. Give a whole number up to {MAX_SAMPLE:,}.")
        if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
            raise InputError(f"seed: {seed!r} cannot be a seed. Give a whole number from 0.")
        given = dict(read_condition(self.schema, name, value) for name, value in (where or {}).items())
        return sample_batches(self.release, n, seed, given)


class Explainer(Provider):
    """Explains a model of your own, under a release's rules and with its synthetic rows as the background.

    The promise of privacy covers those rows, and not the model. Its answers' confidence is unknown.

    Args:
        model: Anything whose `predict_proba` takes a frame of the schema's predictors, or an ONNX file.
        release: What `fit` or `load` returned, or a release's folder.
        threshold: The risk from which the model flags a patient.
        classes: The outcomes in the order of the model's columns, if its `classes_` do not say.
        dtypes: The types of the frame that the model was fitted to, if they are not those that pandas reads.
        policy: As for `load`.

    Example:
        explainer = ppcf_fed.Explainer(pipeline, release, threshold=0.2)
        explainer.describe(patients, k=4)
    """

    def __init__(
        self,
        model: Any,
        release: Provider | Release | str | Path,
        threshold: float = 0.5,
        *,
        classes: Sequence[object] | None = None,
        dtypes: Mapping[str, Any] | None = None,
        **policy: Any,
    ) -> None:
        if isinstance(release, str | Path):
            release = open_release(Path(release))
        elif isinstance(release, Provider):
            policy = release.policy.model_dump() | policy
            release = release.release
        elif not isinstance(release, Release):
            raise InputError("release: give the model first, and then what `fit` or `load` returned.")
        super().__init__(release, checked(Policy, policy))
        schema, dtypes = self.task.schema, release.dtypes if dtypes is None else dict(dtypes)
        # Typical values, as an encoder may refuse a category that it never met.
        typical = [self.task.quantiles(column, np.full(3, 0.5)) for column in range(len(schema.names))]
        self.model = OutsideModel(model, schema, threshold, classes, dtypes, np.transpose(typical))
        self.task = Task(release, self.model)
        self.manifest = release.manifest.model_copy(update={"threshold": self.model.threshold})

    def _chances(self, rows: Rows) -> Floats:
        return self.model.chances(self.task.schema.codes(rows), rows)


def _frame(columns: dict[str, NDArray[Any]], patients: Patients) -> "pd.DataFrame":
    import pandas as pd  # slow to import, and the command does without

    index = patients.index if isinstance(patients, pd.DataFrame) else pd.RangeIndex(len(columns["row"]))
    # Left to itself, pandas would turn a column of texts and None into one of texts and NaN.
    kept = {name: pd.Series(v, index, object) if v.dtype == object else v for name, v in columns.items()}
    return pd.DataFrame(kept, index=index, copy=False)


def load(release: str | Path, **policy: Any) -> Provider:
    """Open a release, given its folder or the folder of the run that wrote it, under a policy."""
    return Provider(open_release(Path(release)), checked(Policy, policy))
