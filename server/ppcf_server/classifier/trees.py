"""Interactions of three predictors, which need not show in any pair: a round of boosting with small trees.

One noisy gradient tries many trees at once. Where one would pay, the bands of its three columns become
leaves, as hidden units, and the classifier's later gradients set their weights.
"""

import math
from itertools import combinations, product

import numpy as np
from scipy.special import entr, ndtri

from ppcf_fed.data.schema import Codes
from ppcf_fed.federation.queries import MAX_HIDDEN, MAX_WIDTH, TreeGradient
from ppcf_fed.federation.responses import Response
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import Classifier, influence
from ppcf_fed.models.features import Features
from ppcf_fed.models.trees import Trees
from ppcf_fed.privacy.noise import GRID
from ppcf_server.classifier.design import Design
from ppcf_server.classifier.gradients import fit_logistic
from ppcf_server.classifier.interactions import ridge, with_units
from ppcf_server.classifier.responses import risk_response
from ppcf_server.classifier.tuned import STEPS
from ppcf_server.seam import PluginOracle

PURPOSE = "interactions"
LEAST_SHARE, MOST_SHARE = 0.002, 0.02  # of the whole budget
FEWEST_COLUMNS = 6  # that are worth a search, if there are more
# A tree's correlation with the model's errors: one that the search must see, and one that it tries to.
VISIBLE, FAINT = 0.3, 0.2
FALSE_ALARM, LEAST_GAIN = 0.001, 0.01  # the chance of a false tree, and the share of the log loss to save
SOFTNESS = 0.2  # a split turns from one side to the other within so many of the rows from its middle
BANDS = np.array([0.7, 0.5, 0.3, 0.1])  # the shares of the rows from each band's start on
TREE, LEAVES = 2.0, 0.5  # the prior's standard deviations, in log-odds: of a contrast, and of finer leaves
MOST_EXCHANGES = 25  # of a run, beyond which the search is left out
CHECKED_ROWS = 2_000


def with_trees(
    oracle: PluginOracle, design: Design, random: np.random.Generator
) -> tuple[Design, Floats | None]:
    """The design with any trees that the real rows call for, and if so new labels for the synthetic rows."""
    schema, synthetic = oracle.schema, oracle.background
    usual = np.full(len(synthetic), np.clip(schema.labels(synthetic).mean(), 1e-3, 1 - 1e-3))
    # A column with a `risk` stays out, since a tree could undo it.
    free = [column for column in design.features.knots if not schema.specs[column].risk]
    count, share = _affordable(oracle, len(free), usual[0])
    if not count or oracle.federation.exchanges + 1 + STEPS > MOST_EXCHANGES:
        return design, None
    inputs, response, relabelled = design.inputs(synthetic), risk_response(schema, synthetic, usual), None
    labels, counts = response.of(schema, synthetic, usual)
    model = design.classifier(fit_logistic(inputs, labels, counts * oracle.rows / len(inputs)))
    free.sort(key=lambda c: -np.std(model.curve(np.full(len(synthetic), c), synthetic[:, c])))
    splits, bands = zip(*(_cuts(design.features, c, synthetic) for c in free[:count]), strict=True)
    trees = Trees(splits=np.column_stack(splits), triples=np.array(list(combinations(range(count), 3))))
    risks = model.risk(synthetic)
    slopes, sigma = _slopes(oracle, model, trees, response, share)
    sampling = np.mean(risks * (1 - risks)) / oracle.rows
    loss, least = np.mean(entr(risks) + entr(1 - risks)), _sigmas(count) * math.sqrt(sigma**2 + sampling)
    while abs(slopes[best := np.abs(slopes).argmax()]) > least:
        contrast = (design.features.of(synthetic) @ trees.splits[:, trees.triples[best]]).prod(axis=1)
        new = contrast - inputs @ ridge(inputs, contrast)  # so that the curves stay as they are
        # Newton's step along it saves slope² / (2 curvature).
        curvature = max(np.mean(risks * (1 - risks) * new**2), slopes[best] ** 2)
        hidden, terms = _leaves(design.features, [bands[split] for split in trees.triples[best]], synthetic)
        if slopes[best] ** 2 / (2 * curvature) < LEAST_GAIN * loss:
            break
        if design.hidden.shape[1] + hidden.shape[1] > MAX_HIDDEN:
            break
        design = with_units(design, synthetic, hidden, [TREE * contrast[:, None], *terms])
        change = -slopes[best] / curvature * risks * (1 - risks) * new
        risks = (risks + change).clip(0.001, 0.999)
        relabelled = (random.random(len(risks)) < risks).astype(float)
        some = slice(CHECKED_ROWS)
        slopes += change[some] @ trees.contrasts(design.features, synthetic[some]) / len(change[some])
        slopes[best] = 0
    return design, relabelled


def _sigmas(columns: int) -> float:
    """By how many a slope must stand out among all triples', by Bonferroni's bound."""
    return float(-ndtri(FALSE_ALARM / 2 / math.comb(columns, 3)))


def _affordable(oracle: PluginOracle, columns: int, risk: float) -> tuple[int, float]:
    """The most columns whose triples can be searched, if any, and the share that it takes."""
    for count in range(columns, max(min(columns, FEWEST_COLUMNS), 3) - 1, -1):
        trees = math.comb(count, 3)
        noise = _sigmas(count) * math.sqrt(trees) * max(risk, 1 - risk) * oracle.whole_noise / oracle.rows
        share = noise**2 / (risk * (1 - risk))  # that would show a correlation of one
        if trees <= MAX_WIDTH and share / VISIBLE**2 <= MOST_SHARE:
            return count, float(np.clip(share / FAINT**2, LEAST_SHARE, MOST_SHARE))
    return 0, 0.0


def _slopes(
    oracle: PluginOracle, model: Classifier, trees: Trees, response: Response, share: float
) -> tuple[Floats, float]:
    """The mean log loss's slope along each tree's contrast, on the real rows, and its noise."""
    synthetic = oracle.background[:CHECKED_ROWS]
    risks = model.risk(synthetic)
    norms = np.linalg.norm(trees.contrasts(model.features, synthetic), axis=1)
    clip = max(float(np.median(np.maximum(risks, 1 - risks) * norms)), 1e-6)
    query = TreeGradient(classifier=model, response=response, trees=trees, clip=clip)
    noisy = oracle.federation.sum(PURPOSE, query, share)
    scale = clip / GRID / (oracle.rows * influence(risks, norms, clip).mean())
    return noisy.values * scale, noisy.sigma * scale


def _cuts(features: Features, column: int, synthetic: Codes) -> tuple[Floats, Floats]:
    """As heights at all features: a soft split at the column's middle, and a step at each band's start."""
    knots, values = features.knots[column], np.sort(synthetic[:, column])
    below, through = (values.searchsorted(knots, side) / len(values) for side in ("left", "right"))
    split = (((below + through) / 2 - 0.5) / SOFTNESS).clip(-1, 1)
    inner = np.flatnonzero(below > 0)
    if len(inner) > len(BANDS):
        inner = np.unique(inner[np.abs(np.subtract.outer(BANDS, 1 - below[inner])).argmin(axis=1)])
    own = np.concatenate([np.full(len(places), c == column) for c, places in features.knots.items()])
    heights = np.zeros((features.size, 1 + len(inner)))
    heights[own] = np.c_[split, np.greater_equal.outer(np.arange(len(knots)), inner)]
    return heights[:, 0], heights[:, 1:]


def _leaves(features: Features, bands: list[Floats], synthetic: Codes) -> tuple[Floats, list[Floats]]:
    """Hidden units for the leaves of two and of three columns, and a family of terms for each such clique.

    A row is in a leaf if it is past all k of its steps: relu(Σ steps - k + 1).
    """
    rows, one = features.of(synthetic), 1 / len(features.knots)  # a row's features add up to the columns
    hidden, terms = [], []
    for clique in (*combinations(bands, 2), bands):
        leaves = list(product(*(steps.T for steps in clique)))
        hidden += [sum(leaf) - (len(leaf) - 1) * one for leaf in leaves]
        sides = [[2 * (side - side.mean()) for side in (rows @ steps).T] for steps in clique]
        contrasts = np.array([math.prod(leaf) for leaf in product(*sides)]).reshape(
            len(leaves), len(synthetic)
        )
        terms.append(LEAVES * contrasts.T / math.sqrt(max(len(leaves), 1)))
    return np.array(hidden).reshape(-1, features.size).T, terms
