"""Records in and out of Flower's messages."""

from hashlib import sha256
from typing import cast

from flwr.app import ConfigRecord, RecordDict

SERVER_NODE = 1  # the id under which a SuperLink sends
FIRST_NODE, RUN_ID = 2, 1  # where Flower does not give them
REFUSED = 1000  # our error code, clear of Flower's

Packed = tuple[bytes, bytes]


def digest_of(packed: Packed) -> bytes:
    """The SHA-256 that names a request or a reply."""
    return sha256(b"".join(sha256(part).digest() for part in packed)).digest()


def to_record(packed: Packed) -> ConfigRecord:
    """A packed record, as Flower stores it."""
    return ConfigRecord({"json": packed[0], "arrays": packed[1]})


def from_record(record: ConfigRecord) -> Packed:
    """The inverse of `to_record`."""
    return cast(bytes, record["json"]), cast(bytes, record["arrays"])


def to_content(packed: Packed) -> RecordDict:
    """A packed record, as a message's content."""
    return RecordDict({"body": to_record(packed)})


def from_content(content: RecordDict) -> Packed:
    """The inverse of `to_content`."""
    return from_record(cast(ConfigRecord, content["body"]))
