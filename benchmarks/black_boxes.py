"""The default search beside dice-ml's random method and NICE, on models that a hospital might run.

All three get the same model, threshold, fixed columns and synthetic rows. The peers call the model directly.
"""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ppcf_fed
from benchmarks.datasets import Dataset
from benchmarks.optimum import against_optimum
from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.query import Candidates, Query
from ppcf_fed.explain.task import Task
from ppcf_fed.provider import Provider
from ppcf_fed.release.frames import to_frame

K, TRAINED_ON, BATCH, SEARCHED_EXHAUSTIVELY = 4, 10_000, 300, 5


def pipelines(data: Dataset) -> Iterator[tuple[str, Pipeline]]:
    from xgboost import XGBClassifier

    schema, rows = data.schema, data.train[:TRAINED_ON]
    frame = to_frame(schema, rows).drop(columns=schema.target)
    numbers = [name for name, numeric in zip(schema.names, schema.numeric, strict=True) if numeric]
    for name, model in {
        "XGBoost": XGBClassifier(n_estimators=200, max_depth=4, learning_rate=0.05, n_jobs=1),
        "forest": RandomForestClassifier(100, min_samples_leaf=5, random_state=0),
        "MLP": MLPClassifier((64, 32), alpha=0.1, max_iter=30, random_state=0),
    }.items():
        encoder = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        yield name, make_pipeline(encoder, model).fit(frame, schema.labels(rows).astype(int))


def compare(data: Dataset, release: Provider, patients: int) -> pd.DataFrame:
    """On flagged test patients with no blank, which the peers refuse."""
    table = []
    for name, pipeline in pipelines(data):
        explainer = ppcf_fed.Explainer(pipeline, release, float(data.schema.labels(data.train).mean()))
        task = explainer.task
        flagged = _whole(task, data.test)[~task.wins(_whole(task, data.test))]
        own, batch = flagged[:patients], to_frame(task.schema, np.resize(flagged, (BATCH, len(task.levels))))
        ours = _by_patient(task, own, *answer(query_for(explainer, own)))
        ours_ms = timed(explainer.explain, batch, K)[1] / BATCH
        found, dice_ms = timed(_dice(task, pipeline), own)
        owners = np.repeat(list(found), list(map(len, found.values())))
        rows = task.schema.codes(explainer.read(pd.concat(found.values()).drop(columns="outcome")))
        rows[:, task.schema.target_index] = own[owners, task.schema.target_index]
        dice = _by_patient(task, own, owners, rows)
        both = ours.index.intersection(dice.index)
        row = {
            "model": name,
            "patients": len(own),
            "valid": f"{ours.valid.mean():.0%}",
            "answered, dice-ml": f"{len(ours)} / {len(dice)}",
            "distance": f"{ours.distance[both].mean():.2f} / {dice.distance[both].mean():.2f}",
            "ratio": round(ours.distance[both].mean() / dice.distance[both].mean(), 2),
            "ms": f"{ours_ms:.1f} / {dice_ms / len(own):.0f}",
        }
        if find_spec("nice"):
            nice = _by_patient(task, own, *_nice(task, own))
            both = ours.index.intersection(nice.index)
            row["first, NICE"] = (
                f"{ours.nearest[both].mean():.2f} / {nice.nearest[both].mean():.2f} ({len(nice)})"
            )
        few = query_for(explainer, own[:SEARCHED_EXHAUSTIVELY])
        table.append(row | {"optimum": against_optimum(few, *answer(few))})
    return pd.DataFrame(table)


def _whole(task: Task, rows: Codes) -> Codes:
    return np.ascontiguousarray(rows[(rows < task.levels).all(axis=1)])


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the milliseconds of CPU that it took."""
    start = time.process_time()
    return work(*arguments), 1e3 * (time.process_time() - start)


def query_for(provider: Provider, own: Codes, **request: Any) -> Query:
    schema = provider.task.schema
    return Query(
        provider.task, provider.request(k=K, **request), schema.rows(own), own, schema.wanted_decision
    )


def _by_patient(task: Task, own: Codes, owners: np.ndarray, rows: Codes) -> pd.DataFrame:
    """For those with a valid answer: the mean distance, the first answer's, and the share that is valid."""
    each = pd.DataFrame({"distance": task.distance(own[owners], rows), "valid": task.wins(rows)}, owners)
    distances = each.distance[each.valid].groupby(level=0)
    shares = each.valid.groupby(level=0).mean()
    return pd.DataFrame(
        {"distance": distances.mean(), "nearest": distances.first(), "valid": shares}
    ).dropna()


def _dice(task: Task, pipeline: Pipeline) -> Callable[[Codes], dict[int, pd.DataFrame]]:
    """Its set-up is not timed. It assumes a threshold of a half, so the risk is shifted to that."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    schema, specs = task.schema, task.schema.predictor_columns
    numbers = [schema.names[column] for column in np.flatnonzero(task.numeric)]
    kinds = to_frame(schema, task.synthetic[:0]).dtypes

    def texts(rows: Codes) -> pd.DataFrame:
        frame = to_frame(schema, rows).drop(columns=schema.target)
        return frame.astype({name: str for name in specs if name not in numbers}).astype(
            {name: object for name in specs if name not in numbers}
        )

    class Shifted:
        def predict_proba(self, frame: pd.DataFrame) -> np.ndarray:
            typed = {name: float for name in specs if kinds[name].kind in "if"}
            odds = pipeline.predict_proba(frame.astype(typed)) / [1 - task.threshold, task.threshold]
            return odds / odds.sum(axis=1, keepdims=True)

    background = _whole(task, task.synthetic)
    # It refuses a category that its rows lack.
    every = np.arange(task.levels[~task.numeric].max())[:, None]
    background = np.r_[background, np.where(task.numeric, background[0], every % task.levels)]
    frame = texts(background).assign(outcome=task.wins(background).astype(int))
    places = {name: specs[name].places for name in numbers}
    data = dice_ml.Data(
        dataframe=frame,
        continuous_features=numbers,
        outcome_name="outcome",
        continuous_features_precision=places,
    )
    library = dice_ml.Dice(data, dice_ml.Model(model=Shifted(), backend="sklearn"), method="random")
    varied = [schema.names[column] for column in task.mutable]

    def search(own: Codes) -> dict[int, pd.DataFrame]:
        found = {}
        for patient in range(len(own)):
            try:
                with (
                    redirect_stdout(io.StringIO()),
                    redirect_stderr(io.StringIO()),
                    pd.option_context("future.infer_string", False),
                ):
                    (example,) = library.generate_counterfactuals(
                        texts(own[[patient]]),
                        K,
                        desired_class=schema.wanted_decision,
                        features_to_vary=varied,
                        posthoc_sparsity_algorithm="binary",  # the default takes a call for each step
                        random_seed=0,
                    ).cf_examples_list
            except UserConfigValidationException:  # it found none
                continue
            rows = (
                example.final_cfs_df if example.final_cfs_df_sparse is None else example.final_cfs_df_sparse
            )
            found[patient] = rows
        return found

    return search


def _nice(task: Task, own: Codes) -> Candidates:
    """With its reward for proximity. It has no fixed columns, so its rows get the patient's own in them."""
    from nice import NICE

    def chances(rows: np.ndarray) -> np.ndarray:
        risks = task.classifier.risk(rows.astype(np.int64))
        odds = np.c_[(1 - risks) / (1 - task.threshold), risks / task.threshold + 1e-12]
        return odds / odds.sum(axis=1, keepdims=True)

    owners, found, categories = [], [own[:0]], np.flatnonzero(~task.numeric).tolist()
    for patient, row in enumerate(own):
        background = np.where(task.moves.mutable, _whole(task, task.synthetic), row)
        if task.wins(background).any():
            nice = NICE(
                chances, background.astype(float), categories, optimization="proximity", justified_cf=False
            )
            owners.append(patient)
            found.append(nice.explain(row[None].astype(float)).astype(np.int64))
    return np.array(owners), np.concatenate(found)
