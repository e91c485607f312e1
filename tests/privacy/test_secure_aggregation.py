from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppcf_fed.privacy import secure_aggregation
from ppcf_fed.privacy.ledger import RefusalError


def consortium(size):
    keys = [bytes([n + 1]) * 32 for n in range(size)]
    return keys, np.array([list(secure_aggregation.public_key(key)) for key in keys], np.uint8)


@given(st.integers(1, 12), st.integers(0, 12), st.integers(0, 2**32))
def test_masks_cancel_exactly(size, colluding, seed):
    keys, members = consortium(size)
    vectors = np.random.default_rng(seed).integers(-(2**55), 2**55, (size, 20))
    masked = [
        secure_aggregation.mask(v, key, members, colluding, b"r")
        for v, key in zip(vectors, keys, strict=True)
    ]
    assert (secure_aggregation.total(masked) == vectors.sum(axis=0)).all()


def test_replies_to_different_requests_do_not_unmask():
    keys, members = consortium(3)
    zero = np.zeros(50, np.int64)
    masked = [secure_aggregation.mask(zero, key, members, 1, b"rrs"[n : n + 1]) for n, key in enumerate(keys)]
    assert np.abs(secure_aggregation.total(masked)).min() > 2**40


@pytest.mark.parametrize("size", range(2, 12))
@pytest.mark.parametrize("colluding", range(5))
def test_the_honest_stay_connected_whoever_colludes(size, colluding):
    for gone in combinations(range(size), min(colluding, size - 1)):
        honest = set(range(size)) - set(gone)
        reached = {min(honest)}
        for _ in honest:
            reached |= {
                n for member in reached for n in secure_aggregation.neighbours(member, size, colluding)
            } & honest
        assert reached == honest


def test_a_member_list_that_repeats_or_omits_this_hospital_is_refused():
    keys, members = consortium(3)
    for listed in (members[[0, 1, 1]], members[1:]):
        with pytest.raises(RefusalError):
            secure_aggregation.mask(np.zeros(1, np.int64), keys[0], listed, 1, b"r")


def test_a_member_who_lists_another_spelling_of_a_neighbours_key_does_not_cancel_the_masks():
    keys, members = consortium(5)
    members[2] = members[0]
    members[2, -1] ^= 0x80  # X25519 ignores this bit, so both keys give the same shared secret
    assert np.abs(secure_aggregation.mask(np.zeros(50, np.int64), keys[1], members, 1, b"r")).min() > 2**40
