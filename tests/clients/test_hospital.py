import numpy as np
import pytest
from flwr.app import Context, RecordDict
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from ppcf_clients.app import app
from ppcf_clients.records import store_records
from ppcf_clients.settings import Settings
from ppcf_clients.statistics import statistic
from ppcf_fed.data.readers.tables import read_table
from ppcf_fed.data.schema import Schema
from ppcf_fed.federation.messages import Enrol, Enrolled, RoundRequest, SameMembers, Sum, Summand
from ppcf_fed.federation.queries import Counts, Gradient
from ppcf_fed.federation.runtimes.flower import address
from ppcf_fed.federation.transport import from_content
from ppcf_fed.frozen import pack, unpack
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.models.tables import Axis
from ppcf_fed.privacy import noise
from ppcf_fed.privacy.ledger import Limit
from ppcf_fed.privacy.secure_aggregation import new_private_key, public_key
from ppcf_server.oracle import EVERYONE
from tests.support import SCHEMA, patients

AGREED = Schema.model_validate(SCHEMA)
LIMIT = Limit(epsilon=1, delta=1e-5)


class Node:
    def __init__(self, table):
        settings = Settings(name="north", table_schema=AGREED, limit=LIMIT)
        self.context = Context(1, 2, {"hospital": settings.model_dump_json()}, RecordDict(), {})
        store_records(self.context.state, AGREED.codes(read_table(table, AGREED.columns)))

    def ask(self, round_, task, run="r"):
        request = RoundRequest.model_construct(run=run, round=round_, task=task)
        reply = app(address(pack(request), 1, 2, round_), self.context)
        return reply.error.reason if reply.has_error() else from_content(reply.content)


def count(noise, table=EVERYONE, **extra):
    query = Counts.model_construct(axes=list(table), sides=[(0,)], weights=[1000])
    return Sum.model_construct(purpose="count", noise_multiplier=noise, query=query, **extra)


@pytest.fixture
def node(tmp_path):
    patients(300).to_csv(tmp_path / "north.csv", index=False)
    node = Node(tmp_path / "north.csv")
    node.enrolled = unpack(Enrolled, *node.ask(0, Enrol(table_schema=AGREED, limit=LIMIT)))
    return node


def test_it_refuses_to_overspend_and_says_what_is_left(node):
    assert unpack(Summand, *node.ask(1, count(5))).vector[0] / 1000 == pytest.approx(300, abs=50)
    assert node.ask(2, count(5)) == "this would pass the limit of ε = 1; 44.2% of the budget is left"
    assert "limit" in node.ask(3, count(0))
    assert isinstance(node.ask(4, count(6)), tuple)  # the refusals cost nothing


def test_a_retry_gets_the_stored_reply_for_free(node):
    first = node.ask(1, count(4))
    assert node.ask(1, count(4)) == first


def test_a_round_is_answered_once(node):
    node.ask(1, count(50))
    assert node.ask(1, count(60)) == "round 1 is over"
    node.ask(2, count(50))
    assert node.ask(1, count(50)) == "round 1 is over"


def test_it_refuses_a_sum_that_ignores_collusion(node):
    others = [list(public_key(new_private_key())) for _ in range(2)]
    members = np.array([node.enrolled.public_key, *others], np.uint8)
    assert "colluding" in node.ask(1, count(50, members=members, colluding=0))
    assert isinstance(node.ask(2, count(50, members=members, colluding=1)), tuple)


def test_it_takes_the_last_members_by_their_digest_and_no_others(node):
    others = [list(public_key(new_private_key())) for _ in range(2)]
    members = np.array([node.enrolled.public_key, *others], np.uint8)
    same, other = (
        count(50, members=SameMembers.of(m.tobytes()), colluding=1) for m in (members, members[::-1])
    )
    assert "does not remember" in node.ask(1, same)
    node.ask(2, count(50, members=members, colluding=1))
    assert "does not remember" in node.ask(3, other)
    assert "colluding" in node.ask(4, same.model_copy(update={"colluding": 0}))
    assert abs(unpack(Summand, *node.ask(5, same)).vector[0]) > 2**32  # so it is masked


@given(st.binary(max_size=40), st.binary(max_size=40))
def test_a_request_comes_out_of_compression_as_it_went_in(text, arrays):
    assert from_content(address((text, arrays), 1, 2, 0).content) == (text, arrays)


def test_a_request_that_inflates_too_far_is_refused(node, monkeypatch):
    monkeypatch.setattr("ppcf_fed.federation.transport.MAX_REQUEST_BYTES", 50)
    assert "too large" in node.ask(1, count(51))


def test_it_refuses_noise_too_large_for_its_integers(node):
    assert "too large" in node.ask(1, count(1e15))


def test_it_refuses_another_schema(node):
    narrower = {**SCHEMA, "columns": SCHEMA["columns"] | {"age": {"range": [18, 89], "decimals": 0}}}
    assert "agreed" in node.ask(0, Enrol(table_schema=Schema.model_validate(narrower), limit=LIMIT), "next")


@pytest.mark.parametrize(
    ("column", "starts", "groups"),
    [(0, [0, 76], [0, -1]), (0, [5], [0]), (0, [0, 9, 3], [0, 1, 2]), (0, [0], [10**9]), (99, [0], [0])],
)
def test_a_malformed_or_oversized_table_is_refused_whatever_the_rows(node, column, starts, groups):
    axis = Axis.model_construct(column=column, starts=np.array(starts), groups=np.array(groups))
    assert node.ask(1, count(50, (axis,))).startswith("the request")


def test_a_failure_stays_in_the_hospital_and_its_charge_stands(node, caplog, monkeypatch):
    def fail(*_):
        raise ValueError("MARKER")

    with monkeypatch.context() as patch:
        patch.setattr("ppcf_clients.hospital.summand", fail)
        assert "MARKER" not in node.ask(1, count(4))
    assert "MARKER" in caplog.text
    assert node.ask(1, count(5)) == "round 1 is over"
    assert "limit" in node.ask(2, count(4))
    assert isinstance(reply := node.ask(1, count(4)), tuple)  # what was paid for can still be had
    assert node.ask(1, count(4)) == reply


def test_one_charge_never_gets_two_noises(node, monkeypatch):
    drawn, draw = [], noise.discrete_gaussian

    def fail_once(*arguments):
        drawn.append(draw(*arguments))
        if len(drawn) == 1:
            raise MemoryError
        return drawn[-1]

    monkeypatch.setattr(noise, "discrete_gaussian", fail_once)
    assert [type(node.ask(round_, count(500))) for round_ in (1, 1, 2)] == [str, tuple, tuple]
    assert drawn[0] == drawn[1] != drawn[2]


def gradient(hidden, along=1.0):
    features = Features(knots={0: np.array([0, 77])})
    classifier = Classifier(features=features, hidden=hidden, weights=np.ones(2 + hidden.shape[1]))
    return Gradient(classifier=classifier, projection=np.full((len(classifier.weights), 3), along), clip=1)


def test_the_products_of_a_gradient_are_the_same_for_any_values(monkeypatch):
    stored, multiply = [], csr_array.__matmul__
    monkeypatch.setattr(csr_array, "__matmul__", lambda a, b: stored.append(a.nnz) or multiply(a, b))
    query, work = gradient(np.array([[-1.0] * 8, [1.0] * 8])), []  # only old patients set off a unit
    for age in (0, 20, 77):
        stored.clear()
        statistic(query, np.full((10, 5), age), AGREED)
        work.append(list(stored))
    assert work[0] == work[1] == work[2] != []


def test_no_weight_is_small_enough_to_make_a_row_slow(node):
    query = gradient(np.array([[1e-310, 1e-29], [0, 3e-300]]), along=1e-300)
    with np.errstate(under="raise"):
        with pytest.raises(FloatingPointError):  # the request as it was sent
            statistic(query, np.full((1, 5), 30), AGREED)
        assert isinstance(node.ask(1, Sum(purpose="tiny", noise_multiplier=50, query=query)), tuple)
