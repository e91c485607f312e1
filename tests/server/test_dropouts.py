import pytest

from ppcf_clients.hospital import Memory
from ppcf_fed.evaluation import metrics as evaluation
from ppcf_fed.explain.task import Task
from ppcf_fed.federation.transport import from_record, to_content
from ppcf_fed.frozen import unpack
from tests.support import RecordingGrid, independent_epsilon, record, scenario_for


def run_with(table, dropouts, **privacy):
    return record(scenario_for(table, hospitals={"dropouts": dropouts}, privacy={"noise_seed": 0, **privacy}))


def planned(run):
    """The exchanges, less those of the search for rules, which goes on for as long as the noise has it."""
    firsts = (next(iter(asked.values())) for asked, _ in run.grid.exchanges)
    return sum(getattr(task, "purpose", None) != "rules" for task in firsts)


def test_a_lost_sum_is_redone_with_a_fresh_charge_inside_the_same_epsilon(table, recording):
    run = run_with(table, {"hospital-2": 4})
    charges = run.federation.charges
    assert planned(run) == planned(recording) + 1
    assert len(charges["hospital-2"]) == 3  # it paid for the reply that was lost, and was never asked again
    assert [charge.members for charge in charges["hospital-1"][1:5]] == [5, 5, 4, 4]
    for context, published in zip(run.grid.contexts.values(), charges.values(), strict=True):
        assert list(unpack(Memory, *from_record(context.state["memory"])).ledger.charges) == published
        assert independent_epsilon([charge.model_dump() for charge in published], 1e-6) <= 1


def test_a_hospital_whose_reply_cannot_be_read_is_lost_and_the_run_goes_on(table, monkeypatch):
    deliver = RecordingGrid.deliver

    def garbled(grid, messages):
        replies = deliver(grid, messages)
        if len(grid.exchanges) == 3:
            replies[0].content = to_content((b"{", b""))
        return replies

    monkeypatch.setattr(RecordingGrid, "deliver", garbled)
    assert len(run_with(table, 0).federation.members) == 4


def test_a_sum_without_masks_needs_no_redoing(table, recording):
    assert planned(run_with(table, {"hospital-2": 4}, trust="local")) == planned(recording)


@pytest.mark.parametrize("moments", [(2, 2, 2, 2), (3, 7, 9, 10), (-1,)])
def test_the_run_finishes_with_a_sound_model_whenever_hospitals_are_lost(table, recording, moments):
    last = len(recording.grid.exchanges)
    run = run_with(
        table, {f"hospital-{n}": at if at > 0 else last for n, at in enumerate(moments, 1)}, epsilon=2
    )
    figures = evaluation.classifier_figures(Task(run.release), run.cohort.test)
    assert len(run.federation.members) == 5 - len(moments)
    assert figures["auc"] > 0.78
    assert figures["mean_risk"] == pytest.approx(figures["positive_share"], abs=0.06)
