"""Running the server and the hospitals' real Flower app on a grid."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from flwr.app import Context

import ppcf_clients.app
from ppcf_clients.records import HELD_OUT, store_records
from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.runtimes.local import Deliver, DirectGrid, Nodes, Traffic
from ppcf_fed.federation.runtimes.ray.cluster import cluster
from ppcf_fed.release.model import Release
from ppcf_fed.release.opening import open_release
from ppcf_fed.simulation.nodes import RUN_ID, hospital_contexts, losses
from ppcf_fed.simulation.scenario.model import Setup
from ppcf_fed.threads import one_thread
from ppcf_server.app import coordinate
from ppcf_server.federation import Deployment

# All that a runtime is: somewhere to keep the hospitals while messages are delivered to them.
Host = Callable[[list[Context]], AbstractContextManager[Deliver]]


@dataclass(frozen=True)
class Trained:
    release: Release
    traffic: Traffic


def in_process(contexts: list[Context]) -> AbstractContextManager[Deliver]:
    return nullcontext(Nodes(ppcf_clients.app.app, contexts).deliver)


@contextmanager
def hosted(setup: Setup) -> Iterator[Host]:
    """The runtime, ready for the length of the block."""
    if setup.runtime != "ray":
        yield in_process
        return
    with cluster(setup.ray) as workers:
        from ppcf_fed.simulation.ray_runtime.work import in_actors

        yield partial(in_actors, workers)


def groups(setup: Setup, hospitals: dict[str, Visits]) -> list[dict[str, Visits]]:
    """Who trains with whom. Beyond this and the noise, every `trust` is the same protocol."""
    if setup.privacy.trust == "central":
        return [{"curator": Visits.joined(hospitals.values())}]
    if setup.privacy.trust == "alone":
        return [{name: visits} for name, visits in hospitals.items()]
    return [hospitals]


def federate(
    setup: Setup,
    hospitals: Mapping[str, Visits | Codes],
    host: Host = in_process,
    held_out: Sequence[Visits] = (),
) -> Trained:
    """Have these hospitals train together. Among bare rows, each is a patient.

    Given each one's `held_out` patients, they also evaluate the model, as a deployment's do.
    """
    if setup.runtime == "flower" and host is in_process:
        from ppcf_fed.simulation.rehearsal import rehearse

        visits = {name: Visits.of(rows) for name, rows in hospitals.items()}
        with TemporaryDirectory() as scratch, one_thread():
            traffic = rehearse(setup, visits, Path(scratch, "release"))
            return Trained(open_release(Path(scratch)), traffic)
    contexts = hospital_contexts(setup, hospitals)
    for context, patients in zip(contexts, held_out, strict=False):
        store_records(context.state, patients, HELD_OUT)
    deployment = Deployment(run="simulated") if held_out else None
    with host(contexts) as deliver, one_thread():
        grid = DirectGrid([c.node_id for c in contexts], deliver, losses(setup, list(hospitals)))
        return Trained(coordinate(grid, RUN_ID, setup.training(len(hospitals)), deployment), grid.traffic)
