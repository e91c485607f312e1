"""Setting up a simulated hospital as its administrator would: its own terms, and its own rows."""

from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict, UserConfig

from ppcf_clients.records import store_records
from ppcf_clients.settings import Settings
from ppcf_fed.data.schema import Codes
from ppcf_fed.federation.transport import FIRST_NODE
from ppcf_fed.federation.transport import RUN_ID as RUN_ID
from ppcf_fed.settings import MAX_HOSPITALS
from ppcf_fed.simulation.scenario.model import Scenario

LOSS_EXCHANGES = (2, 12)  # from after the enrolment until near the end of a default run


def hospital_contexts(scenario: Scenario, hospitals: dict[str, Codes]) -> list[Context]:
    contexts = []
    for node, (name, codes) in enumerate(hospitals.items(), FIRST_NODE):
        contexts.append(Context(RUN_ID, node, node_config(scenario, name), RecordDict(), {}))
        store_records(contexts[-1].state, codes)
    return contexts


def node_config(scenario: Scenario, name: str) -> UserConfig:
    settings = Settings(
        name=name,
        table_schema=scenario.data.table_schema,
        limit=scenario.limit,
        colluding=MAX_HOSPITALS if scenario.privacy.trust == "local" else scenario.privacy.colluding,
        rehearsal=True,
        noise_seed=scenario.noise_seed,
    )
    return {"hospital": settings.model_dump_json()}


def run_config(scenario: Scenario, hospitals: int, release: Path) -> UserConfig:
    return {"training": scenario.training(hospitals).model_dump_json(), "release": str(release)}


def losses(scenario: Scenario, names: list[str]) -> dict[int, int]:
    """The exchange at which each node that drops out is lost. A federation of one loses nobody."""
    dropouts = scenario.hospitals.dropouts if len(names) > 1 else 0
    if isinstance(dropouts, dict):
        return {FIRST_NODE + names.index(name): exchange for name, exchange in dropouts.items()}
    random = np.random.default_rng([scenario.seed, 1])
    nodes, exchanges = (
        FIRST_NODE + random.permutation(len(names)),
        random.integers(*LOSS_EXCHANGES, len(names)),
    )
    return dict(zip(nodes[:dropouts].tolist(), exchanges[:dropouts].tolist(), strict=True))
