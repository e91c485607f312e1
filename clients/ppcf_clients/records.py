"""What a hospital's node holds before it first connects: its rows, already checked, and its key."""

from flwr.app import ConfigRecord, RecordDict

from ppcf_fed.data.schema import Codes
from ppcf_fed.federation.transport import from_record, to_record
from ppcf_fed.frozen import Frozen, Ints, pack, unpack

TRAINING, HELD_OUT = "records", "held-out records"


class _Records(Frozen):
    codes: Ints


def store_records(state: RecordDict, codes: Codes, part: str = TRAINING) -> None:
    """Put the training rows, or the held-out ones, in a node's state."""
    state[part] = to_record(pack(_Records(codes=codes)))


def load_records(state: RecordDict, part: str = TRAINING) -> Codes:
    """The rows that `store_records` put there."""
    return unpack(_Records, *from_record(state.config_records[part])).codes


def store_key(state: RecordDict, private_key: bytes) -> None:
    """Put the private key for masks in a node's state."""
    state["key"] = ConfigRecord({"private": private_key})
