"""Running the server and the hospitals, as real Flower apps, on a grid."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from flwr.app import Context, RecordDict

import ppcf_clients.app
import ppcf_server.app
from ppcf_fed.data.schema import Codes
from ppcf_fed.federation.runtimes.local import Deliver, DirectGrid, Nodes, Traffic
from ppcf_fed.federation.transport import SERVER_NODE
from ppcf_fed.simulation.nodes import RUN_ID, hospital_contexts, losses, run_config
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.threads import one_thread

# All that a runtime is: somewhere to keep the hospitals while messages are delivered to them.
Host = Callable[[list[Context]], AbstractContextManager[Deliver]]


def in_process(contexts: list[Context]) -> AbstractContextManager[Deliver]:
    return nullcontext(Nodes(ppcf_clients.app.app, contexts).deliver)


def federate(
    scenario: Scenario, hospitals: dict[str, Codes], release: Path, host: Host = in_process
) -> Traffic:
    """Have these hospitals train together, and the server write the release."""
    if scenario.runtime == "flower" and host is in_process:
        from ppcf_fed.simulation.rehearsal import rehearse

        with one_thread():
            return rehearse(scenario, hospitals, release)
    contexts = hospital_contexts(scenario, hospitals)
    config = run_config(scenario, len(hospitals), release)
    with host(contexts) as deliver, one_thread():
        grid = DirectGrid([c.node_id for c in contexts], deliver, losses(scenario, list(hospitals)))
        ppcf_server.app.app(grid, Context(RUN_ID, SERVER_NODE, {}, RecordDict(), config))
    return grid.traffic
