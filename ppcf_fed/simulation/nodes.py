"""Setting up a simulated hospital as its administrator would: its own terms, and its own rows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from flwr.app import Context, RecordDict, UserConfig

from ppcf_clients.records import store_records
from ppcf_clients.settings import Settings
from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.transport import FIRST_NODE
from ppcf_fed.federation.transport import RUN_ID as RUN_ID
from ppcf_fed.settings import MAX_HOSPITALS
from ppcf_fed.simulation.scenario.model import Setup

LOSS_EXCHANGES = (2, 12)  # from after the enrolment until near the end of a default run


def hospital_contexts(setup: Setup, hospitals: Mapping[str, Visits | Codes]) -> list[Context]:
    contexts = []
    for node, (name, rows) in enumerate(hospitals.items(), FIRST_NODE):
        contexts.append(Context(RUN_ID, node, node_config(setup, name), RecordDict(), {}))
        store_records(contexts[-1].state, rows)
    return contexts


def node_config(setup: Setup, name: str) -> UserConfig:
    settings = Settings(
        name=name,
        table_schema=setup.data.table_schema,
        limit=setup.limit,
        colluding=MAX_HOSPITALS if setup.privacy.trust == "local" else setup.privacy.colluding,
        all_visits=setup.data.all_visits,
        rehearsal=True,
        noise_seed=setup.noise_seed,
    )
    return {"hospital": settings.model_dump_json()}


def run_config(setup: Setup, hospitals: int, release: Path) -> UserConfig:
    return {"training": setup.training(hospitals).model_dump_json(), "release": str(release)}


def losses(setup: Setup, names: list[str]) -> dict[int, int]:
    """The exchange at which each node that drops out is lost. A federation of one loses nobody."""
    dropouts = setup.hospitals.dropouts if len(names) > 1 else 0
    if isinstance(dropouts, dict):
        return {FIRST_NODE + names.index(name): exchange for name, exchange in dropouts.items()}
    random = np.random.default_rng([setup.seed, 1])
    nodes, exchanges = (
        FIRST_NODE + random.permutation(len(names)),
        random.integers(*LOSS_EXCHANGES, len(names)),
    )
    return dict(zip(nodes[:dropouts].tolist(), exchanges[:dropouts].tolist(), strict=True))
