"""The poster's two theorems, checked on an ellipsoid in the unit cube. The wanted outcome is inside it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import sigmoid
from ppcf_fed.papers.pictures import boundary, grid, lattice, shape
from ppcf_fed.papers.poster.theft import POSTERS_LEVEL, Model, copy_of, zoomed

RADII, STEEPNESS = (0.42, 0.27, 0.35), 2.0
DIVISIONS = (1, 2, 4, 8, 16)  # √(d - 1) / ε
PICTURED, SAMPLES = 4, 20_000


@dataclass(frozen=True)
class Ellipsoid:
    radii: Floats

    @property
    def lipschitz(self) -> float:
        """Of the risk. A sigmoid's slope is at most a quarter."""
        return float(STEEPNESS / self.radii.min() / 4)

    def log_odds(self, points: Floats) -> Floats:
        return STEEPNESS * (1 - np.linalg.norm((points - 0.5) / self.radii, axis=1))

    def surface(self, count: int, random: np.random.Generator) -> Floats:
        ways = random.normal(size=(count, len(self.radii)))
        return 0.5 + self.radii * ways / np.linalg.norm(ways, axis=1, keepdims=True)

    def closest(self, outside: Floats) -> Floats:
        """By bisection on the Lagrange multiplier, which is under 1 anywhere in the cube."""
        multipliers, squares = np.zeros((len(outside), 1)), self.radii**2
        for step in 0.5 ** np.arange(1, 50):
            points = 0.5 + (outside - 0.5) * squares / (squares + multipliers + step)
            multipliers += step * (self.log_odds(points) < 0)[:, None]
        return points


def posters_net(dimensions: int, divisions: int) -> Floats:
    """Theorem 2's 2d(√(d - 1)/ε - 1)^(d - 1) queries: the inner corners of each facet's cells."""
    return _on_facets(np.arange(1, divisions) / divisions, dimensions)


def centres_net(dimensions: int, divisions: float) -> Floats:
    """The centres of cells that are twice as wide: 2d⌈√(d - 1)/(2ε)⌉^(d - 1) queries, for any ε."""
    cells = math.ceil(divisions / 2)
    return _on_facets((np.arange(cells) + 0.5) / cells, dimensions)


def _on_facets(axis: Floats, dimensions: int) -> Floats:
    facet = lattice(axis, dimensions - 1)
    return np.concatenate([np.insert(facet, at, side, axis=1) for at in range(dimensions) for side in (0, 1)])


def check(dimensions: int, random: np.random.Generator, steps: int) -> list[dict[str, Any]]:
    """For each ε: how well each net covers the boundary, and a clamped copy's error against the bounds."""
    target = Ellipsoid(np.array(RADII[:dimensions]))
    surface, figures = target.surface(SAMPLES, random), []
    for divisions in DIVISIONS:
        nets = {"poster": posters_net(dimensions, divisions), "centres": centres_net(dimensions, divisions)}
        covers = {
            name: {
                "queries": len(net),
                "radius": float(_nearest(target.closest(net), surface)[0].max()) if len(net) else None,
            }
            for name, net in nets.items()
        }
        epsilon = math.sqrt(dimensions - 1) / divisions
        bounds = _bounds(target, nets["poster"], surface, random, steps) if divisions > 1 else None
        figures.append({"dimensions": dimensions, "epsilon": epsilon, **covers, "copy": bounds})
    return figures


def picture() -> dict[str, Any]:
    target, net = Ellipsoid(np.array(RADII[:2])), posters_net(2, PICTURED)
    found = target.closest(net)
    return {
        "target": boundary(target.log_odds(grid(80))),
        "queries": shape(net),
        "counterfactuals": shape(found),
        "paths": list(map(shape, np.stack([net, found], axis=1))),
    }


def _bounds(
    target: Ellipsoid, net: Floats, surface: Floats, random: np.random.Generator, steps: int
) -> dict[str, float]:
    """Theorem 1 at points of the boundary, each with its nearest counterfactual."""
    found, seed = target.closest(net), int(random.integers(2**31))
    network = copy_of(zoomed(net), np.zeros(len(net)), zoomed(found), POSTERS_LEVEL, seed, steps)

    def copy(points: Floats) -> Floats:
        return sigmoid(network(zoomed(points)))

    gamma = max(target.lipschitz, _steepest(copy, np.r_[surface, random.random(surface.shape)]))
    errors, gaps = (np.abs(copy(points) - sigmoid(target.log_odds(points))) for points in (surface, found))
    distances, nearest = _nearest(found, surface)
    return {
        "gamma": gamma,
        "error": float(errors.max()),
        "gap": float(gaps.max()),
        "over_bound": float(np.mean(errors > 2 * gamma * distances)),
        "over_bound_with_gap": float(np.mean(errors > 2 * gamma * distances + gaps[nearest] + 1e-6)),
    }


def _steepest(model: Model, points: Floats, step: float = 1e-3) -> float:
    """The greatest slope at these points, which estimates a Lipschitz constant from below."""
    rises = [model(points + way) - model(points - way) for way in step * np.eye(points.shape[1])]
    return float(np.linalg.norm(rises, axis=0).max() / (2 * step))


def _nearest(found: Floats, points: Floats) -> tuple[Floats, Any]:
    return KDTree(found).query(points)
