"""Made-up patients, and ways to watch a federation."""

from dataclasses import dataclass

from ppcf_clients.app import app as client_app
from ppcf_fed.federation.messages import RoundRequest
from ppcf_fed.federation.runtimes.local import DirectGrid, Nodes
from ppcf_fed.federation.transport import from_content
from ppcf_fed.frozen import unpack
from ppcf_fed.models.networks import dense
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.nodes import RUN_ID, hospital_contexts, losses
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.testing.patients import SCHEMA
from ppcf_fed.testing.patients import patients as patients
from ppcf_fed.threads import one_thread
from ppcf_server.federation import Federation
from ppcf_server.protocol import train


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
        asked = {
            m.metadata.dst_node_id: unpack(RoundRequest, *from_content(m.content)).task for m in messages
        }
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
    def visits(self):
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


def two_layers(inputs, outputs):
    return dense([inputs, 32, 16, outputs], glorot=False)
