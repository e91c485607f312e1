"""The same apps under `flwr run`, on Flower's own simulation.

There a node knows only its partition's number. So these wrappers hand each party what its
administrator would have given it, from the scenario, and leave the rest to the real apps.
"""

import time
from functools import lru_cache
from pathlib import Path

from flwr.app import Context, Message, UserConfig
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

import ppcf_clients.app
from ppcf_clients.records import store_records
from ppcf_fed.errors import InputError
from ppcf_fed.simulation.cohort import Cohort, load_cohort
from ppcf_fed.simulation.nodes import node_config, run_config
from ppcf_fed.simulation.scenario import Scenario, load_scenario

REGISTRATION_SECONDS = 30  # Flower registers its nodes while the server starts

client_app = ClientApp()
server_app = ServerApp()


@lru_cache(maxsize=1)
def _load(source: str, run_id: int) -> tuple[Scenario, Cohort]:
    scenario = load_scenario(source)
    return scenario, load_cohort(scenario)


def _with(context: Context, node: UserConfig, run: UserConfig) -> Context:
    return Context(context.run_id, context.node_id, node, context.state, run)


@client_app.train()
def answer(message: Message, context: Context) -> Message:
    """The real ClientApp's reply, for the hospital that this partition stands for."""
    scenario, cohort = _load(str(context.run_config["scenario"]), context.run_id)
    name = list(cohort.hospitals)[int(context.node_config["partition-id"])]
    if not context.state:
        store_records(context.state, cohort.hospitals[name])
    return ppcf_clients.app.app(message, _with(context, node_config(scenario, name), {}))


@server_app.main()
def coordinate(grid: Grid, context: Context) -> None:
    """Wait for one node for each hospital, and run the real ServerApp."""
    import ppcf_server.app  # it brings torch, which most of a hospital's messages do without
    from ppcf_fed.threads import one_thread

    scenario, cohort = _load(str(context.run_config["scenario"]), context.run_id)
    release, hospitals = Path(str(context.run_config["release"])), len(cohort.hospitals)
    if not release.is_absolute():
        raise InputError("--run-config: give `release` as an absolute path. Flower runs in another folder.")
    if scenario.privacy.trust in ("central", "alone") or scenario.hospitals.dropouts:
        raise InputError("`trust: central`, `trust: alone` and `dropouts` need `ppcf run`.")
    deadline = time.monotonic() + REGISTRATION_SECONDS
    while len(list(grid.get_node_ids())) != hospitals:
        if time.monotonic() > deadline:
            raise InputError(f"--federation-config: set num-supernodes={hospitals}, one for each hospital.")
        time.sleep(0.1)
    with one_thread():
        ppcf_server.app.app(grid, _with(context, {}, run_config(scenario, hospitals, release)))
