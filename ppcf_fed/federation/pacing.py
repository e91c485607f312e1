"""When a real hospital's reply is due. Both ends work that out from public facts alone.

A reply that left as soon as it was ready would tell how long the rows took. So each request is allowed a
time that follows from the request and from the hospital's size class, and its reply is held until then.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ppcf_fed.data.schema import MAX_COLUMNS, MAX_OUTCOMES
from ppcf_fed.federation.messages import Enrol, Task, TrainCritic
from ppcf_fed.federation.moments import Moments
from ppcf_fed.federation.queries import Counts, Gradient, Losses, OfOutcome, TreeGradient, VisitCounts
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.frozen import pack

SMALLEST_CLASS, CLASS_RATIO = 2**15, 4
LONGEST_EXTENSION = 60.0  # seconds; far below a coordinator's patience

# Seconds, each several times what one core takes. benchmarks/pacing.py measures the margin.
FOR_A_REPLY = 0.5
FOR_A_STEP = 1e-2
FOR_A_CELL = 2e-6  # its noise and its masks
FOR_A_LOOKUP = 2e-7
FOR_A_COUNT = 1.5e-8
FOR_A_PRODUCT = 3e-9
FOR_A_CHARACTER = 2e-8  # of a condition
FOR_A_BYTE = 5e-9  # of a query whose work is not modelled here


def size_class(rows: int) -> int:
    """The number of rows for which time is allowed: 32,768, or the least fourfold of that which suffices."""
    most = SMALLEST_CLASS
    while most < rows:
        most *= CLASS_RATIO
    return most


def allowed_seconds(task: Task, rows: int) -> float:
    """How long a hospital of the size class `rows` takes over this task, whatever its table holds."""
    if isinstance(task, Enrol):
        return 0.0
    if isinstance(task, TrainCritic):
        return FOR_A_REPLY + _for_training(task, rows)
    query = task.query
    if isinstance(query, VisitCounts):
        return FOR_A_REPLY + rows * FOR_A_LOOKUP
    if isinstance(query, Counts):
        starts = (len(axis.starts) for side in query.axes for axis in side.axes)
        lookups = sum(max(1, length / 1_000) ** 0.25 for length in starts)  # a long search misses the cache
        counts = sum(map(len, query.sides)) + query.cells / 1_000  # each few thousand rows fill every cell
        for_a_row = lookups * FOR_A_LOOKUP + counts * FOR_A_COUNT
        return FOR_A_REPLY + query.cells * FOR_A_CELL + rows * for_a_row
    if isinstance(query, Moments):
        for_a_row = len(query.axes) * FOR_A_LOOKUP + query.width * (
            FOR_A_COUNT + query.width * FOR_A_PRODUCT / 10
        )
        return FOR_A_REPLY + query.width**2 * FOR_A_CELL + rows * for_a_row
    if isinstance(query, Tallies):
        for_a_row = (len(query.tallies) + query.powers) * FOR_A_LOOKUP + query.characters * FOR_A_CHARACTER
        return FOR_A_REPLY + sum(query.sizes) * FOR_A_CELL + rows * (for_a_row + MAX_COLUMNS * FOR_A_COUNT)
    if isinstance(query, OfOutcome):
        columns, hidden = len(query.columns), max(each.hidden.shape[1] for each in query.classifiers)
        width = query.width if isinstance(query, Gradient) else 1
        products = 4 * columns * hidden + (2 * columns + hidden + 30) * width + 20 * hidden
        if isinstance(query, TreeGradient):
            products += 2 * columns * query.trees.splits.shape[1]
        for_a_row = 3 * columns * FOR_A_LOOKUP + products * FOR_A_PRODUCT
        for_a_row *= len(query.classifiers)
        if isinstance(query, Losses):  # each class gets a chance, whether or not it has a classifier
            for_a_row += MAX_OUTCOMES * FOR_A_LOOKUP / 2
        for network in query.networks:
            dense = 3 * network.weights + network.tangents * width  # these products are the faster kind
            others = 4 * columns * network.layout.inputs + 80 * (network.units + network.tangents)
            for_a_row += (dense / 5 + others) * FOR_A_PRODUCT
        return FOR_A_REPLY + rows * for_a_row
    return FOR_A_REPLY + rows * sum(map(len, pack(query))) * FOR_A_BYTE


def _for_training(task: TrainCritic, rows: int) -> float:
    columns, width = len(task.columns), task.projection.shape[1]
    made_up = min(2 * task.noisy_rows, SMALLEST_CLASS)  # the generator's rows
    for_inputs = (rows + made_up) * columns * (3 * FOR_A_LOOKUP + 2 * width * FOR_A_PRODUCT)
    batch = (rows + made_up / 2) * task.sample_rate
    products = len(task.weights) / 2 + 20 * (width + task.hidden)  # dense products are the faster kind
    for_a_step = FOR_A_STEP + len(task.weights) * FOR_A_CELL + rows * FOR_A_COUNT
    return for_inputs + task.steps * (for_a_step + batch * products * FOR_A_PRODUCT)


def leaves_after(allowed: float, took: float) -> float:
    """`allowed`, or for work that overran it, the next of a few fixed times."""
    while allowed < took:
        allowed += min(allowed, LONGEST_EXTENSION)
    return allowed


@contextmanager
def taking(allowed: float) -> Iterator[None]:
    """The block takes `allowed` seconds, also if it fails."""
    start = time.monotonic()
    try:
        yield
    finally:
        took = time.monotonic() - start
        if took > allowed:
            note = "A reply took %.1f s where %.1f s are allowed, which the coordinator can see. Free a core."
            logging.getLogger(__name__).warning(note, took, allowed)
        time.sleep(max(0, start + leaves_after(allowed, took) - time.monotonic()))
