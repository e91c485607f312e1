"""A target network, and copies of it from one-sided closest counterfactuals (Figures 6 and 7)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from sklearn.datasets import make_moons

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.evaluation.attacks.extraction.surrogates import HIDDEN, LEARNING_RATE, PENALTY, fit_network
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.networks import tensor
from ppcf_fed.papers.networks import Classifier, train
from ppcf_fed.papers.pictures import boundary, grid, shape

Model = Callable[[Floats], Floats]  # points in, log-odds out

POSTERS_LEVEL = 0.6
# The level to which counterfactuals are clamped. The authors' code has 0.5.
LEVELS = {"As ordinary rows": None, "Clamped at 0.6": POSTERS_LEVEL, "Clamped at 0.5": 0.5}
QUERIES, PLANE_QUERIES = (50, 100, 200, 400), 40
BATCH, STRIDE, MOST_STRIDES = 32, 0.02, 1_000


def copy_of(
    queries: Floats, wanted: Floats, found: Floats, level: float | None, seed: int, steps: int
) -> Model:
    rows, labels = np.r_[queries, found], np.r_[wanted, np.ones(len(found))]
    return fit_network(rows, labels, seed, counterfactuals=len(found), level=level, steps=steps)


def zoomed(points: Floats) -> Floats:
    """A network's inputs in two or three dimensions. Between 0 and 1, the penalty would allow no curve."""
    return 6 * (points - 0.5)


def in_the_plane(random: np.random.Generator, steps: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Each copy's fidelity over the unit square, and their picture. The target learns two half moons."""
    seed = int(random.integers(2**31))
    moons, labels = make_moons(1_000, noise=0.1, random_state=seed)
    target = _target(zoomed((moons - [0.5, 0.25]) / [3.6, 2.4] + 0.5), labels, steps)
    square, queries = grid(300), random.random((PLANE_QUERIES, 2))
    truth, wanted = (target(tensor(zoomed(points))).numpy() > 0 for points in (square, queries))
    found = square[truth][KDTree(square[truth]).query(queries[~wanted])[1]] if truth.any() else square[:0]
    copies = {
        name: copy_of(zoomed(queries), wanted, zoomed(found), level, seed, steps)
        for name, level in LEVELS.items()
    }
    picture = {
        "target": boundary(target(tensor(zoomed(square))).numpy()),
        "copies": {name: boundary(copy(zoomed(square))) for name, copy in copies.items()},
        "unwanted": shape(queries[~wanted]),
        "wanted": shape(queries[wanted]),
        "counterfactuals": shape(found),
    }
    return {name: _fidelity(copy, zoomed(square), truth) for name, copy in copies.items()}, picture


def on_the_table(
    schema: Schema, rows: Codes, random: np.random.Generator, steps: int
) -> tuple[Floats, float]:
    """Fidelity by level, by number of queries, and on held-out rows and then on uniform points. Also the
    share of those points that have the wanted outcome.

    Both outcomes are equally common, and every column is a number from 0 to 1.
    """
    labels, values = schema.labels(rows) == schema.wanted_decision, rows[:, schema.predictors]
    blank = values == [schema.specs[column].levels for column in schema.predictors]
    values = np.where(blank, np.median(values, axis=0), values)
    points = (values - values.min(axis=0)) / np.ptp(values, axis=0).clip(min=1)
    taught, asked, held = balanced(labels, random)
    target, queries = _target(points[taught], labels[taught], steps), points[np.resize(asked, QUERIES[-1])]
    references = [points[held], random.random((10_000, points.shape[1]))]
    wanted, *truths = (target(tensor(each)).numpy() > 0 for each in (queries, *references))
    moved, reached = closest(target, queries)
    seed, fidelities = int(random.integers(2**31)), []
    for level in LEVELS.values():
        for n in QUERIES:
            copy = copy_of(queries[:n], wanted[:n], moved[:n][(reached & ~wanted)[:n]], level, seed, steps)
            fidelities.append([_fidelity(copy, *pair) for pair in zip(references, truths, strict=True)])
    return np.reshape(fidelities, (len(LEVELS), len(QUERIES), 2)), float(truths[1].mean())


def balanced(labels: NDArray[np.bool_], random: np.random.Generator) -> list[Ints]:
    """As many rows of each outcome: a half to train the target, a quarter to ask with, a quarter to score."""
    sides = [random.permutation(np.flatnonzero(side)) for side in (labels, ~labels)]
    each = min(map(len, sides))
    return np.split(random.permutation(np.r_[sides[0][:each], sides[1][:each]]), [each, each * 3 // 2])


def closest(target: Callable[[torch.Tensor], torch.Tensor], queries: Floats) -> tuple[Floats, Floats]:
    """Short strides up the gradient, within the cube, to just past the boundary. Also which got there."""
    points = tensor(queries)
    for _ in range(MOST_STRIDES):
        log_odds = target(points.requires_grad_())
        if (reached := log_odds > 0).all():
            break
        (slopes,) = torch.autograd.grad(log_odds.sum(), points)
        slopes *= torch.where(slopes > 0, points < 1, points > 0) & ~reached[:, None]
        lengths = slopes.norm(dim=1, keepdim=True) + 1e-9
        strides = (-log_odds[:, None] / lengths).clamp(1e-4, STRIDE)
        points = (points + strides * slopes / lengths).clamp(0, 1).detach()
    return points.detach().numpy().astype(float), reached.numpy()


def _target(points: Floats, labels: Floats, steps: int) -> Classifier:
    """It takes about ten times as many steps as a copy does, on small batches."""
    target = Classifier([points.shape[1], *HIDDEN, 1])
    optimizer = torch.optim.Adam(
        target.parameters(), LEARNING_RATE, weight_decay=2 * PENALTY * BATCH, fused=True
    )
    train(
        target, optimizer, tensor(points), tensor(labels), math.ceil(10 * steps * BATCH / len(points)), BATCH
    )
    return target


def _fidelity(copy: Model, points: Floats, truth: Floats) -> float:
    return float(np.mean((copy(points) > 0) == truth))
