"""The time at which a reply leaves follows from public facts. The clock here is made up: nothing is timed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppcf_clients.hospital
from ppcf_clients.summands import summand
from ppcf_fed.deployment import coordinator, hospital, superlink
from ppcf_fed.deployment.journal import Journal
from ppcf_fed.federation import pacing
from ppcf_fed.federation.messages import RoundRequest, Sum
from ppcf_fed.federation.queries import Counts
from ppcf_fed.federation.runtimes.local import DirectGrid
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.frozen import pack
from ppcf_fed.models.tables import Axis
from tests.deployment.consortia import count, terms
from tests.support import patients


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(pacing, "time", clock)
    monkeypatch.setattr(superlink, "time", clock)
    return clock


@pytest.mark.parametrize(("rows", "work", "fails"), [(0, 0, False), (40, 0.01, True), (3000, 0.4, False)])
def test_a_reply_leaves_when_it_is_due_whatever_the_rows_took(
    consortium, clock, monkeypatch, rows, work, fails
):
    def slow(*arguments):
        clock.sleep(work)
        if fails:
            raise MemoryError
        return summand(*arguments)

    monkeypatch.setattr(ppcf_clients.hospital, "summand", slow)
    patients(rows + 1).to_csv(consortium.root / "north.csv", index=False)
    consortium.nodes["north"] = hospital.open_node(consortium.root / "north", paced=True)
    consortium.request("north", 0, terms())
    assert isinstance(consortium.request("north", 1, task := count(consortium.keys())), str) == fails
    assert clock.now == pytest.approx(pacing.allowed_seconds(task, 32_768))


@given(st.floats(0.5, 1e4), st.floats(0, 1e4))
def test_work_that_overruns_is_never_held_for_over_a_minute(allowed, took):
    leaves = pacing.leaves_after(allowed, took)
    assert leaves == allowed if took <= allowed else took <= leaves <= min(2 * took, took + 60)


def test_size_classes_are_few():
    assert [pacing.size_class(rows) for rows in (0, 32_768, 32_769, 10**6)] == [2**15, 2**15, 2**17, 2**21]


def test_powers_and_long_searches_are_allowed_their_time():
    def allowed(query):
        return pacing.allowed_seconds(Sum(purpose="a", noise_multiplier=1, query=query), 10**9) / 10**9

    def searching(starts):
        axis = Axis(column=0, starts=np.arange(starts), groups=np.zeros(starts, int))
        return Counts(axes=[axis], sides=[(0,)], weights=[1])

    assert allowed(Tallies(tallies=["a**a > 1"])) - allowed(Tallies(tallies=["a *a > 1"])) > 1e-7
    assert allowed(searching(10**6)) > 4 * allowed(searching(10**3))


def test_the_coordinator_reckons_the_same_time_as_the_hospital(consortium):
    journal = Journal(consortium.centre, [], afresh=True)
    journal.exchange({"north": pack(RoundRequest(run="r", round=0, task=terms()))}, consortium.ask)
    request = RoundRequest(run="r", round=1, task=count(consortium.keys()))
    assert coordinator._allowance(journal)("north", pack(request)) == pacing.allowed_seconds(
        request.task, 2**15
    )


def test_patience_begins_after_the_time_for_a_reply_and_for_redoing_it(clock):
    class Silent(DirectGrid):
        def push_messages(self, messages):
            return ["sent"]

        def pull_messages(self, message_ids):
            return []

    link = superlink._Link(
        Silent([2], None), {"north": 2}, lambda _, late: late < 600, lambda *_: 1024, lambda: None
    )
    assert list(link.ask({"north": (b"", b"")}, 1)) == []
    assert clock.now == pytest.approx(2 * 1024 + 600, abs=1)
