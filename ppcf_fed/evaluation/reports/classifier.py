"""The plots of the models, for the templates classifier.html and outcome.html."""

from ppcf_fed.data.schema import Schema
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, linear_scale
from ppcf_fed.evaluation.scores import Figures

MODELS = {"classifier": "This release", "without_noise": "No privacy"}


def roc_plot(metrics: Figures) -> Plot:
    """The test rows must hold both outcomes."""
    lines = [
        Line(name, [Point(*point) for point in metrics[key]["roc"]], style, markers=False)
        for style, (key, name) in enumerate(MODELS.items())
        if key in metrics
    ]
    baseline = metrics.get("without_noise")
    against = f", against {baseline['auc']:.3f} with no privacy" if baseline else ""
    return Plot(
        f"The classifier's AUC is {metrics['classifier']['auc']:.3f}{against}",
        linear_scale("Negative test patients flagged", [0, 1], percent=True),
        linear_scale("Positive test patients flagged", [0, 1], percent=True),
        [*lines, Line("Guessing", [Point(0, 0), Point(1, 1)], 4, markers=False)],
    )


def calibration_plot(metrics: Figures) -> Plot:
    """There must be at least one band."""
    lines = [
        Line(name, [_point(band) for band in metrics[key]["calibration"]], style)
        for style, (key, name) in enumerate(MODELS.items())
        if key in metrics
    ]
    top = max(end for line in lines for point in line.points for end in (point.x, *(point.interval or ())))
    ours = lines[0].points
    held = sum(point.interval[0] <= point.x <= point.interval[1] for point in ours if point.interval)
    return Plot(
        f"Calibration: the risk given lies within the interval in {held} of {len(ours)} bands",
        linear_scale("Mean risk given", [0, top], percent=True),
        linear_scale("Test patients who are positive", [0, top], percent=True),
        [*lines, Line("Exactly right", [Point(0, 0), Point(top, top)], 4, markers=False)],
    )


def prediction_plot(metrics: Figures, schema: Schema) -> Plot:
    """There must be at least one band."""
    lines = [
        Line(name, [_mean(band) for band in metrics[key]["prediction_bands"]], style)
        for style, (key, name) in enumerate(MODELS.items())
        if key in metrics
    ]
    ends = [end for line in lines for point in line.points for end in (point.x, *(point.interval or ()))]
    diagonal = [Point(end, end) for end in (min(ends), max(ends))]
    return Plot(
        f"The true {schema.outcome.title}, in bands of the test patients by their prediction",
        linear_scale("Mean prediction", ends),
        linear_scale("True mean", ends),
        [*lines, Line("Exactly right", diagonal, 4, markers=False)],
    )


def survival_plot(metrics: Figures, schema: Schema) -> Plot:
    """The Kaplan-Meier curves of the training rows and the synthetic ones."""
    curves, gap = metrics["synthetic"]["survival"], metrics["synthetic"]["survival_gap"]
    return Plot(
        f"The synthetic rows' Kaplan-Meier curve is within {100 * gap:.1f} points of the real one",
        linear_scale(schema.title(str(schema.time)), curves["times"]),
        linear_scale("Patients without the event", [1, *curves["real"], *curves["synthetic"]], percent=True),
        [
            Line(key.capitalize(), list(map(Point, curves["times"], curves[key])), style, markers=False)
            for style, key in enumerate(["real", "synthetic"])
        ],
    )


def _mean(band: Figures) -> Point:
    mean, margin = band["mean"], band["margin"]
    return Point(band["mean_prediction"], mean, (mean - margin, mean + margin))


def _point(band: Figures) -> Point:
    interval = band["positive_share_low"], band["positive_share_high"]
    return Point(band["mean_risk"], band["positive_share"], interval)
