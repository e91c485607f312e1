"""A server of our own that breaks the rules, against hospitals with real folders."""

from datetime import timedelta

import numpy as np
import pytest
from torch import nn

import ppcf_clients.deployed
from ppcf_clients.records import load_records
from ppcf_fed.errors import InputError
from ppcf_fed.federation.messages import Summand, TrainCritic
from ppcf_fed.federation.queries import Risks
from ppcf_fed.frozen import unpack
from ppcf_fed.models.tables import Axis
from ppcf_fed.plugins import registry
from ppcf_fed.privacy import secure_aggregation
from ppcf_server.oracle import EVERYONE
from tests.deployment.consortia import ROWS, count, terms
from tests.support import independent_epsilon, two_layers


def answered(reply):
    return isinstance(reply, tuple)


@pytest.fixture
def enrolled(consortium):
    """With far more left for a lifetime than the run was given."""
    consortium.settle(limit={"epsilon": 50})
    assert all(answered(consortium.request(name, 0, terms())) for name in ROWS)
    return consortium


def first(recording, kind):
    tasks = (task for asked, _ in recording.grid.exchanges for task in asked.values())
    return next(task for task in tasks if kind(task))


@pytest.mark.parametrize(
    "asked",
    [terms(noise_seed="7/0"), terms(trust="none"), terms(trust="central"), terms(epsilon=None)],
    ids=["noise_seed", "none", "central", "none in disguise"],
)
def test_only_a_hospitals_own_setting_allows_a_run_that_is_not_private(consortium, asked):
    assert "set to rehearse" in consortium.request("north", 0, asked)
    assert not consortium.ledger("north").runs
    consortium.settle("north", rehearsal=True, limit={"epsilon": None})
    assert answered(consortium.request("north", 0, asked))


def test_a_seeded_run_ends_when_the_hospital_stops_rehearsing(consortium):
    consortium.settle("north", rehearsal=True)
    assert answered(consortium.request("north", 0, terms(noise_seed="7/0")))
    consortium.settle("north", rehearsal=False)
    assert "no longer" in consortium.request("north", 1, count(consortium.keys()))


def test_another_version_is_refused(consortium):
    assert "approved version" in consortium.request("north", 0, terms(version="9.9"))


def test_less_noise_than_the_run_announced_is_refused(enrolled):
    for noise in (0, 1, 4.2):
        assert "limit of ε = 1;" in enrolled.request("north", 1, count(enrolled.keys(), noise))
    assert not enrolled.charges("north")
    assert answered(enrolled.request("north", 1, count(enrolled.keys(), 4.3)))


def test_more_steps_are_refused(enrolled, recording):
    task = first(recording, lambda task: isinstance(task, TrainCritic)).model_copy(update={"average": None})
    assert "limit" in enrolled.request("north", 1, task.model_copy(update={"steps": 100_000}))
    assert answered(enrolled.request("north", 1, task))


def test_a_sum_over_a_smaller_group_is_refused(enrolled):
    enrolled.settle("north", peers=2)
    for members in (enrolled.keys("north", "south"), enrolled.keys("north"), None):
        assert "groups of 3" in enrolled.request("north", 1, count(members))
    assert "distinct" in enrolled.request("north", 1, count(enrolled.keys("north", "south", "east", "east")))
    assert "include this" in enrolled.request("north", 1, count(enrolled.keys("south", "east")))
    assert "peers: 0" in enrolled.request("north", 0, terms(trust="local"), "second")
    assert not enrolled.charges("north")
    assert answered(enrolled.request("north", 1, count(None, table=EVERYONE)))  # its size, with all the noise


def test_a_swapped_or_invented_key_is_refused(enrolled):
    own = np.frombuffer(secure_aggregation.public_key(secure_aggregation.new_private_key()), np.uint8)
    for members in (np.vstack([enrolled.keys("north", "south"), own]), np.vstack([enrolled.keys(), own])):
        assert "not on this hospital's roster" in enrolled.request("north", 1, count(members))
    assert not enrolled.charges("north")


def test_an_average_of_networks_is_held_to_the_roster_too(enrolled, recording):
    task = first(recording, lambda task: isinstance(task, TrainCritic))
    assert "does not remember" in enrolled.request("north", 1, task)
    task = task.with_keys(first(recording, lambda task: task.kind == "sum").members.tobytes())
    assert "not on this hospital's roster" in enrolled.request("north", 1, task)


def test_an_oversized_table_is_refused(enrolled):
    wide = tuple(Axis.cut_at(column, np.arange(200)) for column in range(3))
    assert "too large" in enrolled.request("north", 1, count(enrolled.keys(), table=wide))


def test_a_replay_gets_nothing_new_even_after_a_restart(enrolled):
    task = count(enrolled.keys())
    reply = enrolled.request("north", 1, task)
    enrolled.kill("north")
    assert enrolled.request("north", 1, task) == reply
    assert answered(enrolled.request("north", 2, task))
    enrolled.kill("north")
    assert enrolled.request("north", 1, task) == "round 1 is over"
    assert enrolled.request("north", 3, terms()) == "round 3 is over"  # which would reset the run's ledger
    assert answered(enrolled.request("north", 0, terms(), "second"))
    assert "not enrolled" in enrolled.request("north", 3, task)
    assert enrolled.request("north", 0, terms()) == "that run is over"
    assert len(enrolled.charges("north")) == 2


@pytest.mark.parametrize("difference", [None, "noise", "query", "members", "round", "run"])
def test_different_requests_to_different_hospitals_never_unmask(enrolled, difference):
    task = count(enrolled.keys())
    odd = {
        "noise": count(enrolled.keys(), 51),
        "query": count(enrolled.keys(), weight=1001),
        "members": count(enrolled.keys("south", "north", "east")),
    }.get(difference, task)
    run = "second" if difference == "run" else "first"
    assert answered(enrolled.request("east", 0, terms(), run))
    replies = [enrolled.request(name, 1, task) for name in ("north", "south")]
    replies.append(enrolled.request("east", 1 + (difference == "round"), odd, run))
    total = secure_aggregation.total(unpack(Summand, *reply).vector for reply in replies) / 1000
    if difference:
        assert np.abs(total).min() > 1e7
    else:
        rows = sum(len(load_records(node.state)) for node in enrolled.nodes.values())
        assert total.sum() == pytest.approx(rows, abs=1000)


def test_the_lifetime_limit_holds_across_runs_that_count_differently(consortium):
    consortium.settle("north", limit={"epsilon": 2, "accounting": "renyi"})
    kinds, runs = [(1, 1e-6, "gaussian"), (0.5, 1e-3, "gaussian"), (0.7, 1e-9, "renyi")], 0
    while answered(reply := consortium.request("north", 0, asked := terms(*kinds[runs % 3]), str(runs))):
        task = count(consortium.keys(), asked.limit.noise_for(asked.limit.capacity))
        assert answered(consortium.request("north", 1, task, str(runs)))
        consortium.kill("north")
        runs += 1
    assert "lifetime limit of ε = 2" in reply
    assert 1.5 < independent_epsilon([c.model_dump() for c in consortium.charges("north")], 1e-6) <= 2


def test_a_limit_that_is_lowered_during_a_run_holds_at_once(enrolled):
    enrolled.settle("north", limit={"epsilon": 0.1})
    assert "lifetime limit" in enrolled.request("north", 1, count(enrolled.keys(), 10))


def test_sampled_training_is_refused_before_it_spends_under_a_limit_that_it_would_pass(consortium):
    assert "accounting: renyi" in consortium.request("north", 0, terms(accounting="renyi"))


def test_huge_noise_is_not_free(enrolled):
    assert "at least a millionth" in enrolled.request("north", 1, count(enrolled.keys(), 1e6))
    assert "0.001 or more" in enrolled.request("north", 0, terms(1e-5), "second")
    assert not enrolled.charges("north")


def test_a_hospital_is_asked_only_so_often_in_a_run_and_in_its_lifetime(consortium):
    consortium.settle("north", limit={"epsilon": 50, "requests": 100})
    task = count(consortium.keys(), 3000)
    for run in "0123":
        assert answered(consortium.request("north", 0, terms(), run))
        replies = [consortium.request("north", round_, task, run) for round_ in range(1, 27)]
        assert all(map(answered, replies[:25]))
        assert "25 times" in replies[25]
        consortium.kill("north")
    assert "made 100 of the 100 requests" in consortium.request("north", 0, terms(), "5")


def test_a_hospital_enrols_only_so_often_in_a_day(consortium, monkeypatch):
    monkeypatch.setattr(ppcf_clients.deployed, "ENROLMENTS_A_DAY", 3)
    assert all(answered(consortium.request("north", 0, terms(), run)) for run in "012")
    consortium.kill("north")
    assert "3 runs a day" in consortium.request("north", 0, terms(), "3")
    ledger = consortium.ledger("north")
    older = ledger.model_copy(update={"enrolments": tuple(t - timedelta(days=1) for t in ledger.enrolments)})
    (consortium.root / "north/ledger.json").write_text(older.model_dump_json())
    assert answered(consortium.request("north", 0, terms(), "3"))


def test_a_request_that_keeps_failing_is_charged_once_and_counted_each_time(enrolled, monkeypatch):
    enrolled.settle("north", limit={"epsilon": 50, "requests": 100})
    monkeypatch.setattr("ppcf_clients.hospital.summand", None)
    replies = [enrolled.request("north", 1, count(enrolled.keys())) for _ in range(26)]
    assert "could not answer" in replies[24]
    assert "25 times" in replies[25]
    assert len(enrolled.charges("north")) == 1


def test_a_sample_rate_too_fine_for_the_coin_is_refused(enrolled, recording):
    task = first(recording, lambda task: isinstance(task, TrainCritic))
    task = task.model_copy(update={"average": None, "sample_rate": 1e-300})
    assert "malformed" in enrolled.request("north", 1, task)


def test_held_out_patients_have_a_limit_too(enrolled, recording):
    classifier = recording.release.model.classifier
    task = count(enrolled.keys(), 4.3).model_copy(update={"query": Risks(classifier=classifier, cuts=[0.2])})
    assert answered(enrolled.request("north", 1, task))
    assert "limit" in enrolled.request("north", 2, task)
    unsorted = Risks.model_construct(classifier=classifier, cuts=np.array([0.5, 0.2]))
    assert "malformed" in enrolled.request("south", 1, task.model_copy(update={"query": unsorted}))


def test_a_hospital_runs_only_a_network_that_it_installed_and_approved(enrolled, network_recording):
    query = first(network_recording, lambda task: getattr(task, "purpose", "") == "classifier").query
    layout, risks = query.classifier.network.layout, Risks(classifier=query.classifier, cuts=[0.2])
    tasks = [count(enrolled.keys()).model_copy(update={"query": asked}) for asked in (query, risks)]
    enrolled.settle("north", networks=["two_layers"])
    with pytest.raises(InputError, match="'two_layers' is not an installed network"):
        enrolled.request("north", 1, tasks[0])
    with registry.lent("classifiers", two_layers), registry.lent("classifiers", nn.Linear):
        enrolled.settle("south", networks=["Linear"])
        for name in ("south", "east"):
            assert "approved" in enrolled.request(name, 0, terms(network=layout), "second")
            assert all("approved" in enrolled.request(name, 1, task) for task in tasks)
            assert not enrolled.charges(name)
        assert all(answered(enrolled.request("north", turn, task)) for turn, task in enumerate(tasks, 1))
        unaimed = tasks[0].model_copy(update={"query": query.model_copy(update={"aims": query.aims[1:]})})
        assert "malformed" in enrolled.request("north", 3, unaimed)
        assert answered(enrolled.request("north", 0, terms(network=layout), "second"))


def test_a_table_that_is_replaced_mid_run_answers_only_in_the_next(enrolled):
    table = enrolled.root / "north.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-9]))
    assert answered(enrolled.request("north", 1, count(enrolled.keys())))  # it was read at the start
    enrolled.kill("north")
    assert "replaced" in enrolled.request("north", 2, count(enrolled.keys()))
    assert answered(enrolled.request("north", 0, terms(), "second"))
    assert answered(enrolled.request("north", 1, count(enrolled.keys()), "second"))
