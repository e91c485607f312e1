"""Made-up patients, and ways to watch a federation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppcf_clients.app import app as client_app
from ppcf_fed.federation.messages import Request
from ppcf_fed.federation.runtimes.local import DirectGrid, Nodes
from ppcf_fed.federation.transport import from_content
from ppcf_fed.frozen import unpack
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.nodes import RUN_ID, hospital_contexts, losses
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.threads import one_thread
from ppcf_server.federation import Federation
from ppcf_server.protocol import train

SCHEMA = {
    "target": "ill",
    "positive": "yes",
    "columns": {
        "age": {"range": [18, 95], "decimals": 0, "mutable": False},
        "bmi": {"range": [10, 80], "decimals": 1, "missing": True, "direction": "down"},
        "dose": {"range": [0, 5000], "decimals": 0},
        "smoking": {"categories": ["never", "former", "current"], "transitions": {"current": ["former"]}},
        "ill": {"categories": ["no", "yes"]},
    },
}


def patients(count, seed=0, base_rate=-1.5):
    random = np.random.default_rng(seed)
    age = random.integers(20, 90, count)
    bmi = np.round(np.clip(22 + age / 10 + random.normal(0, 4, count), 12, 70), 1)
    smoking = random.choice(["never", "former", "current"], count, p=[0.5, 0.3, 0.2])
    log_odds = base_rate + (age - 55) / 18 + (bmi - 27.5) / 4 + (smoking == "current")
    return pd.DataFrame(
        {
            "site": random.choice(["north", "south", "east"], count),
            "age": age,
            "bmi": np.where(random.random(count) < 0.1, np.nan, bmi),
            "dose": np.where(random.random(count) < 0.7, 0, random.integers(100, 900, count)),
            "smoking": smoking,
            "ill": np.where(random.logistic(size=count) < log_odds, "yes", "no"),
        }
    )


def scenario_for(table, schema=SCHEMA, **sections):
    return {"data": {"train": str(table), "schema": schema}, "synthesizer": {"rows": 4000}, **sections}


class RecordingGrid(DirectGrid):
    """Keeps every request, and the raw reply to it, by node."""

    def __init__(self, contexts, losses):
        self.hospitals = Nodes(client_app, contexts)
        self.contexts, self.exchanges = self.hospitals.contexts, []
        super().__init__(self.contexts, self.deliver, losses)

    def deliver(self, messages):
        replies = self.hospitals.deliver(messages)
        asked = {m.metadata.dst_node_id: unpack(Request, *from_content(m.content)).task for m in messages}
        answered = {r.metadata.src_node_id: from_content(r.content) for r in replies if r.has_content()}
        self.exchanges.append((asked, answered))
        return replies


@dataclass
class Recording:
    scenario: object
    cohort: object
    grid: RecordingGrid
    federation: Federation
    release: object

    @property
    def codes(self):
        return dict(zip(self.grid.contexts, self.cohort.hospitals.values(), strict=True))


def record(mapping, settings=None):
    scenario = load_scenario(mapping, (settings or {}).items())
    cohort = load_cohort(scenario)
    grid = RecordingGrid(
        hospital_contexts(scenario, cohort.hospitals), losses(scenario, list(cohort.hospitals))
    )
    federation = Federation(grid, RUN_ID, scenario.training(len(cohort.hospitals)), lambda _: None)
    with one_thread():
        return Recording(scenario, cohort, grid, federation, train(federation))


def independent_epsilon(entries, delta):
    """One hospital's entries of ledger.json, composed by Google's accountant."""
    import dp_accounting as dp

    accountant = dp.pld.PLDAccountant(value_discretization_interval=2e-5)
    for entry in entries:
        event = dp.GaussianDpEvent(entry["noise_multiplier"])
        if entry["sample_rate"] < 1:
            event = dp.PoissonSampledDpEvent(entry["sample_rate"], event)
        accountant.compose(event, entry["steps"])
    return accountant.get_epsilon(delta)


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()}
