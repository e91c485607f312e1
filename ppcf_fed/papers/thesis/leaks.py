"""What an adversary learns from counterfactuals, by the thesis's measures (§7.4.2) and by sound ones."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor

from ppcf_fed.papers.networks import Classifier, agreement, train
from ppcf_fed.papers.thesis.dice import Found
from ppcf_fed.papers.thesis.table import Part

SURROGATE, ATTACKER = (15, 10, 5, 2), (30, 50, 30, 20, 10, 5, 2)
DROPOUT = 0.1  # the thesis does not give the rate


@dataclass(frozen=True)
class Truth:
    """What the referee knows of the model under attack."""

    test: Part
    decisions: Tensor  # the model's, on `test`
    members: Tensor
    outsiders: Tensor  # of whom it saw no copy


def extraction(found: Found, queries: int, truth: Truth, epochs: int) -> dict[str, float | None]:
    """The thesis's surrogate learns from the first queries' counterfactuals alone.

    Two more also learn the queries' own decisions, or only those, repeated so as to weigh as much.
    """
    rows, labels = found.shadow(0, queries)
    again = torch.arange(max(len(rows), queries)) % len(found.queries[:queries])
    asked, decisions = found.queries[again], found.decisions[again]
    unasked = ~(truth.test.rows[:, None] == found.queries[:queries]).all(dim=2).any(dim=1)

    def fidelity(surrogate: Classifier) -> float | None:
        return agreement(surrogate(truth.test.rows[unasked]), truth.decisions[unasked])

    theirs = _surrogate(rows, labels, epochs)
    guesses = theirs(truth.test.rows)
    figures = {
        "training_accuracy": agreement(theirs(rows), labels),
        "accuracy": agreement(guesses, truth.test.labels),
        "fidelity": fidelity(theirs),
        "entropy_as_printed": relative_entropy(guesses > 0, truth.test.labels),
        "entropy": relative_entropy(truth.test.labels, guesses > 0),
    }
    both = _surrogate(torch.cat([rows, asked]), torch.cat([labels, decisions]), epochs)
    return (figures if len(rows) else dict.fromkeys(figures)) | {
        "shadow_rows": len(rows),
        "fidelity_with_queries": fidelity(both),
        "fidelity_of_queries": fidelity(_surrogate(asked, decisions, epochs)),
    }


def _surrogate(rows: Tensor, labels: Tensor, epochs: int) -> Classifier:
    surrogate = Classifier([rows.shape[1], *SURROGATE])
    train(surrogate, torch.optim.SGD(surrogate.parameters(), 1e-3, fused=True), rows, labels, epochs, 32)
    return surrogate


def relative_entropy(first: Tensor, second: Tensor) -> float:
    """KL(first ‖ second) in bits, between the shares of two outcomes. One more of each keeps it finite."""
    return float(entropy(*(np.bincount(labels, minlength=2) + 1 for labels in (first, second)), base=2))


def membership(found: Found, queries: int, truth: Truth, epochs: int) -> dict[str, float | None]:
    """The attacker calls the first queries' counterfactuals members, and those of as many more outsiders."""
    inside, outside = found.shadow(0, queries)[0], found.shadow(queries, 2 * queries)[0]
    if not (each := min(len(inside), len(outside))):
        return {"by_own_labels": None, "by_true_membership": None}
    rows = torch.cat([side[torch.randperm(len(side))[:each]] for side in (inside, outside)])
    labels = torch.arange(2 * each) < each
    taught, tested = torch.randperm(2 * each).tensor_split([2 * each * 4 // 5])
    attacker = Classifier([rows.shape[1], *ATTACKER], DROPOUT)
    optimizer = torch.optim.RMSprop(attacker.parameters(), 1e-4, alpha=0.9, foreach=True)
    train(attacker, optimizer, rows[taught], labels[taught], epochs, 32)
    named = [float((attacker(side) > 0).float().mean()) for side in (truth.members, truth.outsiders)]
    return {
        "by_own_labels": agreement(attacker(rows[tested]), labels[tested]),
        "by_true_membership": (1 + named[0] - named[1]) / 2,
    }
