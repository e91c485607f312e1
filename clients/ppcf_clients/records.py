"""What a hospital's node holds before it first connects: its rows, already checked, and its key."""

from flwr.app import ConfigRecord, RecordDict

from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.transport import from_record, to_record
from ppcf_fed.frozen import Frozen, Ints, pack, unpack

TRAINING, HELD_OUT = "records", "held-out records"


class _Records(Frozen):
    codes: Ints
    counts: Ints


def store_records(state: RecordDict, rows: Visits | Codes, part: str = TRAINING) -> None:
    """Put the training rows, or the held-out ones, in a node's state."""
    visits = Visits.of(rows)
    state[part] = to_record(pack(_Records(codes=visits.codes, counts=visits.counts)))


def load_records(state: RecordDict, part: str = TRAINING) -> Visits:
    """The rows that `store_records` put there."""
    records = unpack(_Records, *from_record(state.config_records[part]))
    return Visits(records.codes, records.counts)


def store_key(state: RecordDict, private_key: bytes) -> None:
    """Put the private key for masks in a node's state."""
    state["key"] = ConfigRecord({"private": private_key})
