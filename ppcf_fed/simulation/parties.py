"""Running the server and the hospitals, as real Flower apps, on a grid."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from flwr.app import Context, RecordDict
from threadpoolctl import threadpool_limits

import clients.app
import server.app
from ppcf_fed.federation.grid import LocalGrid, Traffic
from ppcf_fed.federation.transport import SERVER_NODE
from ppcf_fed.scenario import Scenario
from ppcf_fed.schema import Codes
from ppcf_fed.simulation.nodes import RUN_ID, hospital_contexts


def federate(scenario: Scenario, hospitals: dict[str, Codes], release: Path) -> Traffic:
    """Have these hospitals train together, and the server write the release."""
    grid = LocalGrid(clients.app.app, hospital_contexts(scenario, hospitals))
    config = {"training": scenario.training(len(hospitals)).model_dump_json(), "release": str(release)}
    with one_thread():
        server.app.app(grid, Context(RUN_ID, SERVER_NODE, {}, RecordDict(), {**config}))
    return grid.traffic


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are too small to gain from threads, and threads change the last bits of sums."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
