"""DiCE as the thesis describes it (Algorithm 5), and its measures of utility (§7.4.1).

The loss is dice-ml's. That library starts at the query, not at rows of the data, and fills its k by k kernel
cell by cell, which is too slow for the thesis's k = 100. So all queries are descended here as one tensor.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ppcf_fed.papers.networks import Classifier
from ppcf_fed.papers.thesis.table import Features

PROXIMITY_WEIGHT, DIVERSITY_WEIGHT, LEARNING_RATE = 3, 5, 0.005


@dataclass(frozen=True)
class Found:
    """Queries and their decisions, and the counterfactuals that do get the other one."""

    queries: Tensor
    decisions: Tensor
    owners: Tensor
    rows: Tensor

    def shadow(self, first: int, last: int) -> tuple[Tensor, Tensor]:
        """The counterfactuals of these queries, and their outcomes."""
        chosen = (first <= self.owners) & (self.owners < last)
        return self.rows[chosen], ~self.decisions[self.owners[chosen]]

    def utility(self, k: int) -> dict[str, float | None]:
        """Equations 7.1 to 7.3 in L1. A set of fewer than k is scaled up, so that failing is no gain."""
        changes = (self.rows - self.queries[self.owners]).abs()
        pairs = (self.owners[:, None] == self.owners).triu(1)
        sums = {
            "proximity": k * changes.sum(dim=1),
            "sparsity": k * (changes > 1e-5).sum(dim=1).float(),
            "diversity": k * (k - 1) / 2 * torch.cdist(self.rows, self.rows, p=1)[pairs],
        }
        means = {name: float(each.mean()) if len(each) else None for name, each in sums.items()}
        return {"k": k, "found": len(self.rows) / (k * len(self.queries)), **means}


def dice(model: Classifier, features: Features, source: Tensor, queries: Tensor, k: int, steps: int) -> Found:
    """Descend from random rows of `source`, which also give each number's median absolute deviation."""
    deviations = (source - source.median(dim=0).values).abs().median(dim=0).values
    weights = 1 / torch.where(features.discrete | (deviations < 0.01), 2, deviations)
    own, decisions = queries[:, None], model(queries) > 0
    free = source[torch.randint(len(source), (len(queries), k))].requires_grad_()
    optimizer = torch.optim.Adam([free], LEARNING_RATE, fused=True)
    for _ in range(steps):
        rows = torch.where(features.mutable, free, own)
        hinge = (1 + (2.0 * decisions[:, None] - 1) * model(rows)).relu().mean(dim=1)
        proximity = ((rows - own).abs() * weights).mean(dim=(1, 2))
        moved = (free * weights)[:, :, features.mutable]
        kernel = 1 / (1 + torch.cdist(moved, moved, p=1).double()) + 1e-4 * torch.eye(k)
        diversity = kernel.logdet().exp()  # the plain determinant's gradient is slow where it underflows
        optimizer.zero_grad()
        (hinge + PROXIMITY_WEIGHT * proximity - DIVERSITY_WEIGHT * diversity).sum().backward()
        optimizer.step()
        free.data.clamp_(-1, 1)
    rows = torch.where(features.mutable, features.rounded(free.detach()), own)
    valid = (model(rows) > 0) != decisions[:, None]
    return Found(queries, decisions, valid.nonzero()[:, 0], rows[valid])
