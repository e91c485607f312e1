"""Secure aggregation: pairwise masks hide each hospital's vector, and cancel in the sum modulo 2**64."""

from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ppcf_fed.frozen import Bytes, Ints
from ppcf_fed.privacy.ledger import RefusalError

KEY_BYTES = 32


def new_private_key() -> bytes:
    """An X25519 key, from the operating system's randomness."""
    return X25519PrivateKey.generate().private_bytes_raw()


def public_key(private_key: bytes) -> bytes:
    """The public half, which goes on a hospital's card."""
    return X25519PrivateKey.from_private_bytes(private_key).public_key().public_bytes_raw()


def neighbours(position: int, members: int, colluding: int) -> set[int]:
    """The nearest members on a ring. Cutting it takes two whole runs of them: more than `colluding`."""
    reach = min(colluding // 2 + 1, members // 2)
    return {(position + step) % members for step in range(-reach, reach + 1)} - {position}


def position_of(key: bytes, members: Bytes) -> int:
    """A hospital's place among the members of a sum. Refuses a list that omits it or repeats a key."""
    keys = members.view(f"V{KEY_BYTES}").ravel().tolist()
    if len(set(keys)) < len(keys) or key not in keys:
        raise RefusalError("the members must be distinct, and include this hospital")
    return int(keys.index(key))


def mask(vector: Ints, private_key: bytes, members: Bytes, colluding: int, request_digest: bytes) -> Ints:
    """`vector` under one mask for each neighbour. Only replies to the very same request cancel.

    Member i sends x + Σ PRG(k_ij) over its neighbours j > i, less the same over j < i (Bonawitz et al.
    2017), on a sparse graph as in Bell et al. (2020). The pair's key k_ij also binds the request.
    """
    own = X25519PrivateKey.from_private_bytes(private_key)
    position = position_of(own.public_key().public_bytes_raw(), members)
    masked = vector.copy()
    for other in neighbours(position, len(members), colluding):
        secret = own.exchange(X25519PublicKey.from_public_bytes(members[other].tobytes()))
        # Several public keys give one secret. A member who listed one that matches our other neighbour's
        # would make our two masks cancel, if they did not depend on the pair.
        pair = members[sorted((position, other))].tobytes()
        key = HKDF(SHA256(), KEY_BYTES, None, b"ppcf-fed mask" + request_digest + pair).derive(secret)
        # Each key makes one stream, so the nonce may be constant.
        stream = Cipher(ChaCha20(key, bytes(16)), mode=None).encryptor().update(bytes(vector.nbytes))
        masked += np.frombuffer(stream, "<i8") * (1 if position < other else -1)
    return masked


def total(vectors: Iterable[Ints]) -> Ints:
    """The sum, in which the masks wrap around to nothing."""
    return np.asarray(np.sum(list(vectors), axis=0, dtype=np.int64))
