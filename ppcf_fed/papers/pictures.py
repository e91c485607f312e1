"""Shapes in the unit square, as the `picture` macro draws them."""

import math

import numpy as np
from contourpy import contour_generator

from ppcf_fed.frozen import Floats

Shape = list[list[float]]  # points, or the corners of a line


def shape(points: Floats) -> Shape:
    return np.asarray(points, float).round(3).tolist()


def contours(heights: Floats, level: float) -> list[Shape]:
    """The lines at `level`, given heights on an even grid, by x and then y."""
    axis = np.linspace(0, 1, len(heights))
    return [shape(np.asarray(line)) for line in contour_generator(axis, axis, heights.T).lines(level)]


def grid(side: int, dimensions: int = 2) -> Floats:
    return lattice(np.linspace(0, 1, side), dimensions)


def lattice(axis: Floats, dimensions: int) -> Floats:
    return np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij"), axis=-1).reshape(-1, dimensions)


def boundary(log_odds: Floats) -> list[Shape]:
    """Where the decision changes, given the log-odds at each point of a `grid`."""
    return contours(log_odds.reshape(math.isqrt(len(log_odds)), -1), 0)
