"""`runtime: flower`: the steps of a real deployment, with every party on this machine."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ppcf_fed.data.readers.mapping import Mapped
from ppcf_fed.data.readers.patients import Hashes, Patients, row_hashes
from ppcf_fed.data.schema import Number, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.deployment import coordinator, folders, hospital, processes
from ppcf_fed.deployment.consortium import CONSORTIUM
from ppcf_fed.deployment.keys import LOOPBACK
from ppcf_fed.deployment.study import STUDY
from ppcf_fed.deployment.superlink import superlink
from ppcf_fed.errors import InputError, TrainingError
from ppcf_fed.federation.messages import VERSION
from ppcf_fed.federation.runtimes.local import Traffic
from ppcf_fed.plugins import registry
from ppcf_fed.release.frames import write_csv
from ppcf_fed.settings import Study
from ppcf_fed.simulation.cohort import Tables, read_tables, split_tables
from ppcf_fed.simulation.nodes import losses
from ppcf_fed.simulation.scenario.model import Setup

MOST_HOSPITALS = 20  # each takes two processes, and half a gigabyte
PATIENCE_SECONDS = 3_600  # a hospital whose process has ended is given up at once
PATIENT_ID = "rehearsed patient"


def rehearse(scenario: Setup, hospitals: dict[str, Visits], release: Path) -> Traffic:
    """Set up every party, start the hospitals' processes and coordinate one run."""
    if len(hospitals) > MOST_HOSPITALS:
        raise InputError(
            f"runtime: flower starts at most {MOST_HOSPITALS} hospitals. Use fewer, or `local` or `ray`."
        )
    with TemporaryDirectory(prefix="ppcf-") as scratch, ExitStack() as stack:
        centre, homes = set_up(scenario, hospitals, Path(scratch))
        nodes = {
            name: stack.enter_context(processes.running(home / "log", "ppcf", "hospital", "start", home))
            for name, home in homes.items()
        }
        for node in nodes.values():
            stack.callback(processes.ask_to_stop, node)  # so that they stop side by side
        link = partial(
            superlink, lambda name, waited: nodes[name].poll() is None and waited < PATIENCE_SECONDS, None
        )
        try:
            lost = losses(scenario, list(hospitals))
            return coordinator.coordinate(centre, release, link, losses=lost, unit=scenario.data.unit)
        except TrainingError as error:
            ended = [name for name, node in nodes.items() if node.poll() is not None]
            logs = [f"{name} ended with: {processes.last_words(homes[name] / 'log')}" for name in ended]
            # Only the cause: a rehearsal's folders are gone, so it cannot be resumed.
            raise TrainingError("\n".join([str(error.__cause__ or error), *logs])) from None


def set_up(scenario: Setup, hospitals: dict[str, Visits], root: Path) -> tuple[Path, dict[str, Path]]:
    """The coordinator's folder and each hospital's, as their administrators would make them."""
    schema, centre = scenario.data.table_schema, root / "coordinator"
    homes = {name: root / f"hospital-{number}" for number, name in enumerate(hospitals, 1)}
    coordinator.create(centre, f"{LOOPBACK}:{processes.free_port()}", schema)
    study = Study(**{section: getattr(scenario, section) for section in Study.model_fields})
    (centre / STUDY).write_bytes(folders.as_yaml(study, "The scenario's settings."))
    cards = [hospital.create(home, _terms(scenario, name, len(homes))) for name, home in homes.items()]
    coordinator.add(centre, cards)
    held_out = _held_out(scenario, list(hospitals))
    for name, home in homes.items():
        _write_table(home / "table.csv", schema, hospitals[name], first_id=0)
        _write_table(home / "test.csv", schema, held_out[name], first_id=len(hospitals[name]))
        hospital.join(home, centre / CONSORTIUM)
    return centre, homes


def _write_table(path: Path, schema: Schema, visits: Visits, first_id: int) -> None:
    columns = schema.columns | {PATIENT_ID: Number(range=(0, 1e12), decimals=0)}
    numbered = Schema.model_construct(columns=columns)
    with path.open("w", encoding="utf-8", newline="") as output:
        write_csv(output, numbered, iter([np.c_[visits.codes, first_id + visits.patients]]), 0)


def _terms(scenario: Setup, name: str, hospitals: int) -> hospital.Terms:
    """A limit that covers this one run, and leave to rehearse only if the run is not private."""
    privacy, limit = scenario.privacy, scenario.limit
    return hospital.Terms(
        name=name,
        version=VERSION,
        table=Path("table.csv"),
        test=Path("test.csv"),
        patient_id=PATIENT_ID,
        visits="all" if scenario.data.all_visits else "first",
        columns=dict.fromkeys(scenario.data.table_schema.columns, Mapped(checked=True)),
        limit=hospital.Lifetime(**limit.model_dump(exclude={"draft"})),
        peers=int(hospitals > 1 and privacy.trust != "local" and not scenario.hospitals.dropouts),
        colluding=privacy.colluding,
        rehearsal=privacy.noise_seed is not None or privacy.trust in ("none", "central"),
        networks=(scenario.classifier.kind,) if registry.network(scenario.classifier.kind) else (),
    )


def _held_out(scenario: Setup, names: list[str]) -> dict[str, Visits]:
    """The scenario's test patients, each at one hospital. A curator has them all."""
    tables = read_tables(scenario)
    _require_other_patients(tables)
    cohort = split_tables(scenario, tables)
    test = Patients(cohort.test, cohort.test_homes, cohort.test_patients.astype(np.uint64))
    dealt = (row_hashes(test.codes[test.leaders], scenario.seed) % len(cohort.hospitals)).astype(np.int64)
    homes = np.where(test.homes < 0, dealt, test.homes)
    parts = {name: test.take(homes == position) for position, name in enumerate(cohort.hospitals)}
    return {name: parts.get(name, test).visits for name in names}


def _require_other_patients(tables: Tables) -> None:
    """A rehearsal's release has figures on the test patients, who get a whole ε of their own."""
    train, test = tables.train, tables.test
    if test is None or test.ids is not None:
        return
    if train.ids is not None:
        fault = "it lacks the column of data.patient_id. Add that"
    elif _is_drawn_from(row_hashes(test.codes, 0), row_hashes(train.codes, 0)):
        fault = "many of its rows are also trained on. Remove them"
    else:
        return
    raise InputError(
        f"data.test: `runtime: flower` needs other patients than it trains on, but {fault}, "
        "or remove data.test to have a fifth of the table held out."
    )


def _is_drawn_from(test: Hashes, table: Hashes) -> bool:
    """Different patients can have the same row, but no more often than two within the table do."""
    lone = np.count_nonzero(np.unique(table, return_counts=True)[1] == 1)
    by_chance = len(test) * (1 - lone / (len(table) + 1))
    return bool(np.isin(test, table).sum() > 1.5 * by_chance + 5 * by_chance**0.5 + 5)
