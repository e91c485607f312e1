"""Undoing how a hospital shares each row among the tallies that it meets."""

import numpy as np

from ppcf_fed.data.rules.expressions import Expression
from ppcf_fed.data.schema import MAX_COLUMNS
from ppcf_fed.federation.tallies import Slots
from ppcf_fed.frozen import Floats, Ints


def row_weights(
    tallies: list[Expression | Slots], slots: Ints, readings: list[Floats], sigma: float
) -> Floats:
    """What a real row counted for in each tally: the mean of 1/√m over its rows, which meet m tallies.

    Synthetic rows, whose `slots` these are, say which tallies are met together, and the readings how often
    each is met. Tallies on two of the same columns are taken to go together as they do in synthetic rows.
    """
    met = (slots >= 0).astype(np.float32)
    synthetic = met.mean(axis=1)
    is_table = np.array([isinstance(tally, Slots) for tally in tallies])
    reads = np.zeros((len(tallies), MAX_COLUMNS), np.float32)
    for own, tally in zip(reads, tallies, strict=True):
        own[[side.column for side in tally.sides] if isinstance(tally, Slots) else list(tally.columns)] = 1
    others = 1 - np.eye(len(tallies), dtype=np.float32)
    related = (reads @ reads.T >= 2) * others
    together = related @ met
    seen = np.array([reading[0] if reading[0] > 2 * sigma else 0 for reading in readings])
    among = met + 1 / met.shape[1]  # where no synthetic row meets a tally, all stand in
    weights = np.ones(len(tallies))
    for _ in range(3):
        real = np.where(is_table, synthetic, np.minimum(seen / weights, 1))
        if_met = np.minimum(real / np.maximum(synthetic, 1e-9), 1)
        if_not = np.maximum(real - synthetic, 0) / np.maximum(1 - synthetic, 1e-9)
        chances = (met * (if_met - if_not)[:, None] + if_not[:, None]).astype(np.float32)
        shares = 1 / np.sqrt(1 + together + (others - related) @ chances)
        weights = (among * shares).sum(axis=1) / among.sum(axis=1)
    return weights
