"""A number's mean and the odds of classes, each trained as the risk is."""

import numpy as np

from ppcf_fed.data.outcomes import Quantity
from ppcf_fed.federation.responses import Curve, Response
from ppcf_fed.models.heads import ClassOdds, Head, Mean
from ppcf_server.classifier.design import additive_design
from ppcf_server.classifier.gradients import corrected_weights
from ppcf_server.classifier.interactions import with_interactions
from ppcf_server.classifier.tuned import CLASS_STEPS, FOR_CLASSES, FOR_MEAN, MOST_CORRECTED, TRIMMED
from ppcf_server.seam import PluginOracle


def fit_head(oracle: PluginOracle, random: np.random.Generator) -> Head | None:
    """What the outcome has beside its risk, if anything. It takes a part of the classifier's budget."""
    outcome = oracle.schema.outcome
    if isinstance(outcome, Quantity):
        return _mean(oracle, outcome, random)
    return _class_odds(oracle) if outcome.kind == "classes" else None


def _mean(oracle: PluginOracle, outcome: Quantity, random: np.random.Generator) -> Mean:
    synthetic, spec, column = oracle.background, outcome.spec, outcome.column
    first, last = np.quantile(synthetic[:, column], [TRIMMED, 1 - TRIMMED]).astype(np.int64)
    if first == last:  # nearly everyone has one value
        first, last = 0, spec.levels - 1
    knots = np.arange(first, last + 1) if spec.listed else np.array([first, last])
    values = spec.values(knots)
    labels = Curve(column=column, knots=knots, heights=(values - values[0]) / np.ptp(values))
    design = additive_design(oracle.schema, oracle.encoding, synthetic)
    if oracle.federation.training.classifier.kind != "logistic":
        design = with_interactions(
            oracle.schema, design, synthetic, random, always=True, labels=labels.of(synthetic)
        )
    share = FOR_MEAN * oracle.federation.shares_left
    weights, _ = corrected_weights(oracle, design, design.inputs(synthetic), share, Response(labels=labels))
    usual = float(spec.values(synthetic[:, column]).mean())
    return Mean(classifier=design.classifier(weights), low=values[0], high=values[-1], usual=usual)


def _class_odds(oracle: PluginOracle) -> ClassOdds:
    """Each side's reference is its commonest class. The rarest classes are left to the synthetic rows."""
    outcome, synthetic = oracle.schema.outcome, oracle.background
    mass, codes = oracle.encoding[outcome.column].mass, np.arange(len(outcome.classes))
    positive = np.isin(codes, outcome.positive_codes)
    references = np.where(positive, np.argmax(mass * positive), np.argmax(mass * ~positive))
    others = sorted(codes[codes != references].tolist(), key=lambda code: -mass[code])
    # A rare class adds little to the log loss, so it gets less.
    parts = np.sqrt(mass[others]) * (np.arange(len(others)) < MOST_CORRECTED)
    shares = FOR_CLASSES * oracle.federation.shares_left * parts / (parts.sum() + np.sqrt(mass.max()) / 2)
    design = additive_design(oracle.schema, oracle.encoding, synthetic)
    inputs, classifiers = design.inputs(synthetic), {}
    for code, share in zip(others, shares.tolist(), strict=True):
        labels, weights = (
            Curve(column=outcome.column, knots=codes, heights=np.isin(codes, among))
            for among in ([code], [code, references[code]])
        )
        response = Response(labels=labels, weights=weights)
        classifiers[code] = design.classifier(
            corrected_weights(oracle, design, inputs, share, response, CLASS_STEPS)[0]
        )
    return ClassOdds(against_reference=classifiers)
