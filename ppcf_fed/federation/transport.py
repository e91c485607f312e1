"""Records in and out of Flower's messages."""

import zlib
from functools import lru_cache
from hashlib import sha256
from typing import cast

import numpy as np
from flwr.app import ConfigRecord, RecordDict

from ppcf_fed.frozen import Floats

SERVER_NODE = 1  # the id under which a SuperLink sends
FIRST_NODE, RUN_ID = 2, 1  # where Flower does not give them
REFUSED = 1000  # our error code, clear of Flower's
MAX_REQUEST_BYTES = 2**29  # of either part, once it is inflated
WORD = 8  # bytes of a number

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


def to_deflated(packed: Packed) -> RecordDict:
    """A request, compressed. A reply never is, since its size would then depend on the rows."""
    return RecordDict({"deflated": to_record((_deflated(packed[0], 1), _deflated(packed[1], WORD)))})


def from_content(content: RecordDict) -> Packed:
    """The inverse of `to_content` and of `to_deflated`."""
    if "deflated" not in content:
        return from_record(cast(ConfigRecord, content["body"]))
    text, arrays = from_record(cast(ConfigRecord, content["deflated"]))
    return _inflated(text, 1), _inflated(arrays, WORD)


def size_of(content: RecordDict) -> int:
    """The bytes that travel."""
    return sum(len(part) for record in content.config_records.values() for part in from_record(record))


def coarse(values: Floats, bits: int) -> Floats:
    """Rounded to so many significant bits, so that a request which holds them compresses well."""
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits))


# Cached, because most hospitals get the same request.
@lru_cache(maxsize=2)
def _deflated(part: bytes, word: int) -> bytes:
    """All words' first bytes, then their second, and so on: like bytes then stand together, as in Blosc."""
    return zlib.compress(b"".join(part[start::word] for start in range(word)))


@lru_cache(maxsize=2)
def _inflated(part: bytes, word: int) -> bytes:
    inflater = zlib.decompressobj()
    shuffled = inflater.decompress(part, MAX_REQUEST_BYTES)
    if not inflater.eof:
        raise zlib.error("the request is cut short, or too large")
    plain, taken = bytearray(len(shuffled)), 0
    for start in range(word):
        length = len(range(start, len(plain), word))
        plain[start::word] = shuffled[taken : taken + length]
        taken += length
    return bytes(plain)
