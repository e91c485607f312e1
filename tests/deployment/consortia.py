"""Real folders, with messages handed over in this process where Flower would carry them."""

from contextlib import nullcontext

import numpy as np
import yaml

from ppcf_clients.app import app
from ppcf_fed.data.schema import Schema
from ppcf_fed.deployment import coordinator, hospital
from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.messages import Enrol, RoundRequest, Sum
from ppcf_fed.federation.queries import Counts
from ppcf_fed.federation.runtimes.flower import address
from ppcf_fed.federation.transport import from_content
from ppcf_fed.frozen import pack
from ppcf_fed.models.tables import Axis
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.threads import one_thread
from tests.processes import free_port
from tests.support import SCHEMA, patients

AGREED = Schema.model_validate(SCHEMA)
ROWS = {"north": 1511, "south": 1733, "east": 1907}
MARKER = "Zebulon Quux"
AGES = (Axis.cut_at(0, np.arange(0, 70, 10)),)


def terms(epsilon=1, delta=1e-6, accounting="gaussian", **others):
    return Enrol(
        table_schema=AGREED, limit=Limit(epsilon=epsilon, delta=delta, accounting=accounting), **others
    )


def count(members, noise=50, table=AGES, weight=1000):
    query = Counts.model_construct(axes=list(table), sides=[tuple(range(len(table)))], weights=[weight])
    colluding = int(members is not None and len(members) > 1)
    return Sum.model_construct(
        purpose="count", noise_multiplier=noise, query=query, members=members, colluding=colluding
    )


def edit(path, **changes):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes, sort_keys=False))


class Folders:
    def __init__(self, root, centre, homes):
        self.root, self.centre, self.homes = root, centre, homes
        self.nodes, self.received = {}, []

    def kill(self, name):
        self.nodes.pop(name, None)

    def send(self, name, packed):
        """The reply, or the text of the refusal. A hospital that was killed starts from its folder."""
        if name not in self.nodes:
            self.nodes[name] = hospital.open_node(self.homes[name])
        reply = app(address(packed, 1, 2, 0), self.nodes[name])
        self.received.append(reply.error.reason if reply.has_error() else from_content(reply.content))
        return self.received[-1]

    def request(self, name, round_, task, run="first"):
        return self.send(name, pack(RoundRequest.model_construct(run=run, round=round_, task=task)))

    def ask(self, requests, round_):
        for name, packed in requests.items():
            if isinstance(reply := self.send(name, packed), str):
                raise TrainingError(f"{name} refused: {reply}.")
            yield name, reply

    def run(self, ask=None, out="out", **options):
        release = self.root / out / "release"
        with one_thread():
            coordinator.coordinate(self.centre, release, lambda *_: nullcontext(ask or self.ask), **options)
        return release


class Consortium(Folders):
    def __init__(self, root):
        super().__init__(root, root / "centre", {name: root / name for name in ROWS})
        self.address = f"127.0.0.1:{free_port()}"
        coordinator.create(self.centre, self.address, AGREED)
        self.study(privacy={"epsilon": 1}, synthesizer={"rows": 500, "discriminators": "wide"})
        for seed, (name, rows) in enumerate(ROWS.items()):
            patients(rows, seed).assign(doctor=MARKER).to_csv(root / f"{name}.csv", index=False)
            terms = hospital.first_terms(name, root / f"{name}.csv", 1, 1, None)
            self.public = coordinator.add(self.centre, [hospital.create(root / name, terms)])
        for name in ROWS:
            hospital.join(root / name, self.centre / "consortium.yaml")

    def study(self, **sections):
        edit(self.centre / "study.yaml", **sections)

    def settle(self, *names, **changes):
        """Change these hospitals' own settings, or all hospitals', and restart them."""
        for name in names or ROWS:
            edit(self.root / name / "hospital.yaml", **changes)
            self.kill(name)

    def ledger(self, name):
        return hospital.read_ledger(self.root / name)

    def charges(self, name):
        return [sent.charge for run in self.ledger(name).runs for sent in run.sent if sent.charge]

    def keys(self, *names):
        keys = {member.name: list(bytes.fromhex(member.sum_key)) for member in self.public.hospitals}
        return np.array([keys[name] for name in names or ROWS], np.uint8)
