"""The figures that are usual for each kind of outcome, beside those of its risk."""

import numpy as np

from ppcf_fed.data.outcomes import Quantity, TimeToEvent
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.scores import Figures
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.survival import kaplan_meier
from ppcf_fed.provider import Provider

CURVE_POINTS = 31


def outcome_figures(provider: Provider, test: Codes, patients: Ints | None = None) -> Figures:
    """They go into the section `classifier` of metrics.json."""
    if not len(test):
        return {}
    outcome, rows = provider.schema.outcome, provider.schema.rows(test)
    patients = scores.patients_of(test, patients)
    estimates = np.array(list(provider.estimates(rows).values())).T
    if isinstance(outcome, TimeToEvent):
        times, events = test[:, outcome.time], outcome.events(test)
        return {"concordance": scores.concordance(times, events, provider.task.risks(rows))}
    if not estimates.size:
        return {}
    if isinstance(outcome, Quantity):
        return _of_number(rows[:, outcome.column], estimates[:, 0], patients)
    return _of_classes(outcome.classes, outcome.classify(test), estimates, patients)


def _of_number(values: Floats, predictions: Floats, patients: Ints) -> Figures:
    squares = float(np.mean((values - predictions) ** 2))
    bands = [
        {
            "mean_prediction": float(predictions[inside].mean()),
            "mean": float(values[inside].mean()),
            "margin": _margin(values[inside], patients[inside]),
        }
        for inside in scores.bands(predictions)
    ]
    return {
        "r2": 1 - squares / float(values.var()) if np.ptp(values) else None,
        "mean_absolute_error": float(np.abs(values - predictions).mean()),
        "root_mean_squared_error": squares**0.5,
        "prediction_bands": bands,
    }


def _margin(values: Floats, patients: Ints) -> float:
    variance = values.var(ddof=1) / len(values) * scores.design_effect(values - values.mean(), patients)
    return float(scores.Z * np.sqrt(variance))


def _of_classes(names: tuple[str, ...], own: Codes, chances: Floats, patients: Ints) -> Figures:
    shares, likeliest = np.bincount(own, minlength=len(names)) / len(own), chances.argmax(axis=1)
    classes = {
        name: {
            "mean_chance": float(chances[:, code].mean()),
            **scores.share_figures("share", own == code, patients=patients),
            **scores.share_figures(
                "recall", likeliest[own == code] == code, scores.FEWEST, patients=patients[own == code]
            ),
            "auc": scores.auc(own == code, chances[:, code]),
        }
        for code, name in enumerate(names)
    }
    return {
        "log_loss": float(-np.log(chances[np.arange(len(own)), own].clip(1e-15)).mean()),
        "log_loss_of_guessing": float(-np.log(shares[own]).mean()),
        **scores.share_figures("accuracy", likeliest == own, patients=patients),
        "classes": classes,
    }


def survival_figures(schema: Schema, real: Codes, synthetic: Codes) -> Figures:
    """Both tables' Kaplan-Meier curves up to the horizon, and their largest gap at any time until then."""
    if not schema.target or not isinstance(outcome := schema.outcome, TimeToEvent):
        return {}
    shown = np.unique(np.linspace(0, outcome.last, CURVE_POINTS).astype(np.int64))
    every = np.union1d(real[:, outcome.time], synthetic[:, outcome.time]).clip(max=outcome.last)
    curves = [
        kaplan_meier(rows[:, outcome.time], outcome.events(rows), np.r_[shown, every])
        for rows in (real, synthetic)
    ]
    return {
        "survival_gap": float(np.abs(curves[0] - curves[1]).max()),
        "survival": {
            "times": outcome.clock.values(shown).tolist(),
            "real": curves[0][: len(shown)].round(4).tolist(),
            "synthetic": curves[1][: len(shown)].round(4).tolist(),
        },
    }
