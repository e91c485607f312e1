"""A synthesizer after MST (McKenna, Miklau and Sheldon 2021): columns joined by a maximum spanning tree.

MST picks its edges with the exponential mechanism, which needs the pooled rows. Here they are picked
from a noisy look at every pair.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from ppcf_fed.plugins import Marginal, Oracle


class Mst:
    def __init__(self, selection: float = 0.3) -> None:
        self.selection = selection  # the share of the budget that picks the edges

    def fit(self, oracle: Oracle, rows: int, random: np.random.Generator) -> pd.DataFrame:
        names = oracle.schema.names
        singles = {single.clique[0]: distribution(single.counts) for single in oracle.discretize(0.3)}

        costs = np.zeros((len(names), len(names)))
        for pair in oracle.marginals(list(combinations(names, 2)), self.selection):
            first, second = pair.clique
            independent = oracle.rows * np.outer(singles[first], singles[second])
            costs[names.index(first), names.index(second)] = -dependence(pair, independent)
        order, parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)
        edges = [(names[parents[child]], names[child]) for child in order[1:]]

        cells = {names[0]: random.choice(len(singles[names[0]]), rows, p=singles[names[0]])}
        for edge in oracle.marginals(edges, oracle.left):
            parent, child = edge.clique
            joint = raked(edge, singles[parent], singles[child])
            cumulative = np.cumsum(joint / joint.sum(axis=1, keepdims=True), axis=1)[:, :-1]
            cells[child] = (cumulative[cells[parent]] < random.random((rows, 1))).sum(axis=1)
        return pd.DataFrame(cells)


def distribution(counts: np.ndarray) -> np.ndarray:
    positive = np.maximum(counts, 1e-3)
    return positive / positive.sum()


def dependence(pair: Marginal, independent: np.ndarray) -> float:
    """The distance from independence, less what noise alone would give. Zero would mean no edge."""
    squares = np.square(pair.counts - independent).sum() - pair.counts.size * pair.sigma**2
    return np.sqrt(max(squares, 1.0))


def raked(edge: Marginal, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The noisy pair, scaled in turn to agree with each of its columns (iterative proportional fitting)."""
    joint = np.maximum(edge.counts, 0) + edge.sigma * np.outer(first, second)
    for _ in range(20):
        joint *= (first / joint.sum(axis=1))[:, None]
        joint *= second / joint.sum(axis=0)
    return joint
