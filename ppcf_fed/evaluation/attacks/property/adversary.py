"""Are patients of some kind common in the cohort, or in one hospital? (The thesis, section 4.2.)

Differential privacy does not promise to hide this. The secure sum should hide whose patients they are.
"""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ppcf_clients.summands import summand
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.view import View, as_numbered, network_in
from ppcf_fed.federation.messages import Sum, TrainCritic
from ppcf_fed.frozen import Floats
from ppcf_fed.models.critic import build_critic


def hospital_hints(view: View, schema: Schema, kinds: tuple[Codes, Codes], hospitals: int) -> Floats:
    """By hospital, how much more than the others' its sums, and then its networks, lean to the first kind.

    Each summand is read as if it had no mask: as so many rows of one kind and so many of the other.
    """
    information, evidence = np.tile(1e-12 * np.eye(2), (hospitals, 1, 1)), np.zeros((hospitals, 2))
    networks = np.zeros(hospitals)
    groups = list(map(Visits.of, kinds))
    for exchange in view:
        task = next(iter(exchange.tasks.values()))
        if isinstance(task, Sum):
            sigma = (task.noise_multiplier or 1) * task.query.sensitivity
            usual = np.array([summand(task, rows, schema) / len(rows) for rows in groups]) / sigma
            for hospital, reply in exchange.replies.items():
                information[hospital] += usual @ usual.T
                evidence[hospital] += usual @ (reply / sigma)
        else:
            terms = (task.features.of(as_numbered(task, rows, schema).codes) for rows in groups)
            inputs = [torch.from_numpy(each @ task.projection) for each in terms]
            for hospital, reply in exchange.replies.items():
                own = cast(TrainCritic, exchange.tasks[hospital])
                weights = network_in(own, reply) / own.share
                critic = build_critic(task.projection.shape[1], task.hidden, weights)
                networks[hospital] += (critic(inputs[0]).mean() - critic(inputs[1]).mean()).item()
    counts = np.linalg.solve(information, evidence[:, :, None])[:, :, 0]
    hints = np.c_[(counts[:, 0] - counts[:, 1]) / (np.abs(counts).sum(axis=1) + 1e-12), networks]
    return np.asarray(hints - hints.mean(axis=0))


def guess(known: Floats, truths: NDArray[np.bool_], unknown: Floats) -> Floats:
    """A classifier learns from the hints of shadow runs, and scores those of others."""
    judge = make_pipeline(StandardScaler(), LogisticRegression()).fit(known, truths)
    return np.asarray(judge.decision_function(unknown))
