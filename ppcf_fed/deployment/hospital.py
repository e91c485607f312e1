"""A hospital's folder: its settings, its keys, its copy of the consortium, and its ledger."""

import logging
import os
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, Self

from flwr.app import Context, RecordDict
from pydantic import Field, model_validator

from ppcf_clients.ledger_file import LedgerFile
from ppcf_clients.records import HELD_OUT, store_key, store_records
from ppcf_clients.settings import Settings, Site
from ppcf_fed.data.readers.ids import Identity
from ppcf_fed.data.readers.mapping import Mappings
from ppcf_fed.data.readers.named import Export
from ppcf_fed.data.readers.patients import TEST_SHARE, Patients, read_patients
from ppcf_fed.data.schema import Name, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.deployment import folders, keys
from ppcf_fed.deployment.consortium import CARD, CONSORTIUM, Card, Consortium, FormatVersion, Member
from ppcf_fed.errors import InputError
from ppcf_fed.federation.messages import VERSION
from ppcf_fed.federation.pacing import size_class
from ppcf_fed.federation.storage import restore, save
from ppcf_fed.frozen import Frozen, added
from ppcf_fed.plugins import registry
from ppcf_fed.privacy.ledger import Limit, combined
from ppcf_fed.privacy.noise import secure_generator

SETTINGS, LEDGER = "hospital.yaml", "ledger.json"
TOLERANCE = (0.1, 0.5)


class Lifetime(Frozen):
    """What all runs together may take from a hospital."""

    epsilon: Annotated[float, Field(ge=0.001, le=1000)] | None
    delta: Annotated[float, Field(ge=1e-12, le=0.01)] = 1e-6
    accounting: Literal["gaussian", "renyi"] = "gaussian"
    hospitals_per_patient: Annotated[int, Field(ge=1, le=100)] = 1
    requests: Annotated[int, Field(ge=100, le=1_000_000)] = 1_000

    def counting_drafts(self, ledger: LedgerFile, source: Path) -> Limit:
        """The limit, less what all of the ledger's drafts spent."""
        keys = self.model_dump(exclude={"requests"})
        return folders.from_options(Limit, f"{source}: limit", **keys, draft=combined(ledger.drafts))


class Terms(Identity):
    """hospital.yaml, as its administrator writes it."""

    format_version: FormatVersion = 1
    name: Name
    version: str
    table: Path
    test: Path | None = None
    columns: Mappings = Field({})
    encoding: Name = "utf-8"
    skip_unknown_outcomes: bool = False
    limit: Lifetime
    peers: Annotated[int, Field(ge=0)] = 1
    colluding: Annotated[int, Field(ge=0)] = 1
    rehearsal: bool = False
    networks: tuple[Name, ...] = added(())

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.limit.epsilon is None and not self.rehearsal:
            raise ValueError("limit.epsilon is empty. Give the most that all runs together may spend")
        return self

    @model_validator(mode="after")
    def _keeps_test_patients_apart(self) -> Self:
        if self.test and not self.patient_id:
            raise ValueError(
                "`test` needs `patient_id`, since no patient may be in both files. "
                "Name that column, or remove `test` to have a fifth of the table held out"
            )
        return self


def first_terms(
    name: str,
    table: Path,
    epsilon: float,
    peers: int,
    patient_id: str | None,
    each_row_is_a_patient: bool = False,
) -> Terms:
    """The settings that `ppcf hospital init` writes."""
    if not table.is_file():
        raise InputError(f"--table {table}: no such file. Check the path.")
    return folders.from_options(
        Terms,
        "ppcf hospital init",
        format_version=1,
        name=name,
        version=VERSION,
        table=table.absolute(),
        patient_id=patient_id,
        each_row_is_a_patient=each_row_is_a_patient,
        limit={"epsilon": epsilon, "delta": 1e-6},
        peers=peers,
        colluding=1,
    )


def create(folder: Path, terms: Terms) -> Path:
    """Make the folder, and return its card: the only file that leaves it."""
    heading = "This hospital's own terms. No coordinator can change them."
    files = {SETTINGS: folders.as_yaml(terms, heading), LEDGER: LedgerFile().model_dump_json().encode()}
    folders.create(folder, files | keys.new_hospital_keys() | {CARD: b""})
    card = Card(format_version=1, hospital=Member(name=terms.name, **keys.read_hospital_keys(folder)[1]))
    save(folder / CARD, folders.as_yaml(card, "This hospital's public keys. Send them to the coordinator."))
    return folder / CARD


def join(folder: Path, source: Path) -> Consortium:
    """Pin the consortium, if this hospital's keys are in it and its table fits it."""
    terms, consortium = read_terms(folder), folders.read(Consortium, source)
    with folders.locked(folder):
        _checked_node(folder, terms, consortium, source, attended=True)
        save(folder / LEDGER, read_ledger(folder, consortium.table_schema).model_dump_json(indent=1).encode())
        save(folder / CONSORTIUM, folders.as_yaml(consortium, "Pinned by `ppcf hospital join`."))
    return consortium


def read_terms(folder: Path) -> Terms:
    """The folder's hospital.yaml."""
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder}: holds no {SETTINGS}. Name the folder that `ppcf hospital init` made.")
    return folders.read(Terms, folder / SETTINGS)


def read_pinned(folder: Path) -> Consortium:
    """The consortium that the hospital last joined."""
    if not (folder / CONSORTIUM).is_file():
        raise InputError(f"{folder}: has joined no consortium. Run `ppcf hospital join` first.")
    return folders.read(Consortium, folder / CONSORTIUM)


def read_ledger(folder: Path, *offered: Schema) -> LedgerFile:
    """The ledger, counting the draft of the pinned schema and of any that is `offered` in its place."""
    pinned = [read_pinned(folder).table_schema] if (folder / CONSORTIUM).is_file() else []
    return restore(LedgerFile, folder / LEDGER).with_drafts(*(schema.draft for schema in (*pinned, *offered)))


def open_node(folder: Path, *, paced: bool = False) -> Context:
    """All that the ClientApp is given. Whatever can be wrong with it shows here, before any connection.

    A node whose replies leave the process must be `paced`.
    """
    return _checked_node(folder, read_terms(folder), read_pinned(folder), folder / CONSORTIUM, paced=paced)


def _checked_node(
    folder: Path,
    terms: Terms,
    consortium: Consortium,
    source: Path,
    *,
    paced: bool = False,
    attended: bool = False,
) -> Context:
    if terms.version != VERSION:
        raise InputError(
            f"{folder / SETTINGS}: version: this hospital approved {terms.version}, but {VERSION} is "
            "installed. Install the approved version, or approve this one by writing it here."
        )
    for name in terms.networks:
        if name not in registry.names("classifiers") or not registry.network(name):
            raise InputError(
                f"{folder / SETTINGS}: networks: {name!r} is not an installed network. "
                "Install its package, or remove it."
            )
    private_key, public_keys = keys.read_hospital_keys(folder)
    if Member(name=terms.name, **public_keys) not in consortium.hospitals:
        raise InputError(
            f"{source}: does not list {terms.name!r} with this hospital's own keys. "
            f"Send {folder / CARD} to the coordinator, and warn the other hospitals if you did already."
        )
    if terms.peers >= len(consortium.hospitals):
        raise InputError(
            f"{folder / SETTINGS}: peers: it is {terms.peers}, but {source} lists "
            f"{len(consortium.hospitals) - 1} other hospitals. Lower it, or wait for more to join."
        )
    ledger = read_ledger(folder, consortium.table_schema)
    tolerance = _tolerance(private_key, consortium.table_schema)
    training, held_out = _patients(folder, terms, consortium.table_schema, tolerance, attended)
    site = Site(
        roster={member.sum_key: member.name for member in consortium.hospitals},
        peers=terms.peers,
        ledger=folder / LEDGER,
        table_digest=_digest(training, held_out),
        requests=terms.limit.requests,
        unit=terms.unit,
        size_class=size_class(_overstated(len(training) + len(held_out), private_key)),
        paced=paced,
        networks=terms.networks,
    )
    settings = Settings(
        name=terms.name,
        table_schema=consortium.table_schema,
        limit=terms.limit.counting_drafts(ledger, folder / SETTINGS),
        colluding=terms.colluding,
        all_visits=terms.all_visits,
        rehearsal=terms.rehearsal,
        site=site,
    )
    state = RecordDict()
    store_key(state, private_key)
    store_records(state, training)
    store_records(state, held_out, HELD_OUT)
    return Context(0, 0, {"hospital": settings.model_dump_json()}, state, {})


def _digest(training: Visits, held_out: Visits) -> str:
    both = Visits.joined([training, held_out])
    return sha256(b"%d %b%b" % (len(training), both.codes.tobytes(), both.counts.tobytes())).hexdigest()


def _tolerance(private_key: bytes, schema: Schema) -> float:
    """The share of rows that may not fit the schema, before the table is taken for a wrong export.

    It is this hospital's secret. A range could otherwise be drawn so that one patient tips it. Each schema
    has its own, or a few schemas would find it by bisection.
    """
    return secure_generator(f"tolerance/{private_key.hex()}/{schema.model_dump_json()}").uniform(*TOLERANCE)


def _overstated(rows: int, private_key: bytes) -> int:
    """By a secret factor, or a size class would tell a table of 32,768 rows from one with a patient more."""
    return round(rows * secure_generator(f"size/{private_key.hex()}").uniform(1, 2))


def own_patients(folder: Path, schema: Schema) -> Visits:
    """The hospital's whole table, for a use in which nothing leaves it."""
    terms = read_terms(folder)
    return _read(
        folder, terms, schema, _tolerance(keys.read_hospital_keys(folder)[0], schema), True, terms.table
    ).visits


def _read(
    folder: Path, terms: Terms, schema: Schema, tolerance: float, attended: bool, path: Path
) -> Patients:
    source = Export(folder / os.path.expanduser(path), terms.columns, attended)
    return read_patients(
        source, schema, terms, terms.encoding, terms.skip_unknown_outcomes, tolerance=tolerance
    )


def _patients(
    folder: Path, terms: Terms, schema: Schema, tolerance: float, attended: bool
) -> tuple[Visits, Visits]:
    """Those to train on, and those held out. Each part may spend the whole ε, so nobody may be in both."""
    read = partial(_read, folder, terms, schema, tolerance, attended)
    if terms.patient_id and terms.patient_id.casefold() in map(str.casefold, schema.columns):
        raise InputError(
            f"{folder / SETTINGS}: patient_id: the consortium would publish this column. Tell it."
        )
    table = read(terms.table)
    if table.repeats or table.without_outcome:
        note = "Left out %d rows beyond a patient's %s, and %d without an outcome."
        logging.getLogger(__name__).warning(note, table.repeats, terms.kept_visits, table.without_outcome)
    if terms.test is None:
        held_out = table.lots(0)[0] < (TEST_SHARE if schema.target else 0)  # only a model is evaluated
        return table.take(~held_out).visits, table.take(held_out).visits
    test = read(terms.test)
    assert table.ids is not None
    assert test.ids is not None
    return table.visits, test.without(table).visits
