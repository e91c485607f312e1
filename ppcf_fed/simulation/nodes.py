"""Setting up a simulated hospital as its administrator would: its own terms, and its own rows."""

from flwr.app import Context, RecordDict

from clients.records import store_records
from clients.settings import Settings
from ppcf_fed.scenario import Scenario
from ppcf_fed.schema import Codes

RUN_ID = 1
FIRST_NODE = 2


def hospital_contexts(scenario: Scenario, hospitals: dict[str, Codes]) -> list[Context]:
    training, privacy = scenario.training(len(hospitals)), scenario.privacy
    contexts = []
    for node, (name, codes) in enumerate(hospitals.items(), FIRST_NODE):
        settings = Settings(
            name=name,
            table_schema=training.table_schema,
            limit=training.limit,
            colluding=len(hospitals) if privacy.trust == "local" else privacy.colluding,
            noise_seed=None if privacy.noise_seed is None else f"{privacy.noise_seed}/{scenario.seed}",
        )
        context = Context(RUN_ID, node, {"hospital": settings.model_dump_json()}, RecordDict(), {})
        store_records(context.state, codes)
        contexts.append(context)
    return contexts
