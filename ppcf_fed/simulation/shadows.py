"""Runs that are trained for an attack, as the scenario's own was, and then thrown away."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import cast

from flwr.app import Context, Message

from ppcf_clients.hospital import listed_keys
from ppcf_fed import progress
from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.view import Exchange, View
from ppcf_fed.federation.messages import (
    CriticWeights,
    Enrol,
    Enrolled,
    RoundRequest,
    Sum,
    Summand,
    Task,
    TrainCritic,
)
from ppcf_fed.federation.runtimes.local import Deliver
from ppcf_fed.federation.transport import Packed, from_content
from ppcf_fed.frozen import unpack
from ppcf_fed.privacy import secure_aggregation
from ppcf_fed.release.model import Release
from ppcf_fed.simulation.parties import Host, federate, in_process
from ppcf_fed.simulation.scenario import Scenario

WATCHED = 8  # hospitals whose own replies are kept


def shadow_run(
    scenario: Scenario,
    hospitals: Mapping[str, Visits | Codes],
    host: Host = in_process,
    held_out: Sequence[Visits] = (),
) -> Release:
    with progress.shown(enabled=False):
        return federate(scenario.model_copy(update={"runtime": "local"}), hospitals, host, held_out).release


def overheard(listen: Callable[[list[Context], list[Message], list[Message]], None]) -> Host:
    """Hospitals in this process. After each round, `listen` gets them, the requests and the replies."""

    @contextmanager
    def host(contexts: list[Context]) -> Iterator[Deliver]:
        with in_process(contexts) as deliver:

            def relay(messages: list[Message]) -> list[Message]:
                replies = deliver(messages)
                listen(contexts, messages, replies)
                return replies

            yield relay

    return host


def tasks_in(messages: list[Message]) -> list[Task]:
    read = cache(lambda packed: unpack(RoundRequest, *packed).task)  # most hospitals get the same
    return [read(from_content(message.content)) for message in messages]


def watched_run(
    scenario: Scenario, hospitals: Mapping[str, Visits | Codes], held_out: Sequence[Visits] = ()
) -> tuple[Release, View]:
    """With the server's view, in which even a lost hospital's last reply arrives."""
    view: View = []
    keys: dict[int, bytes] = {}
    members = b""  # as the hospitals remember them

    def listen(contexts: list[Context], messages: list[Message], replies: list[Message]) -> None:
        nonlocal members
        if not all(reply.has_content() for reply in replies):
            return  # a refusal, at which the server stops and says why
        positions = {context.node_id: position for position, context in enumerate(contexts)}
        senders = [positions[message.metadata.dst_node_id] for message in messages]
        asked = dict(zip(senders, tasks_in(messages), strict=True))
        told = dict(zip(senders, (from_content(reply.content) for reply in replies), strict=True))
        if isinstance(asked[senders[0]], Enrol):
            keys.update({p: unpack(Enrolled, *packed).public_key.tobytes() for p, packed in told.items()})
        else:
            tasks = {p: cast(Sum | TrainCritic, task).with_keys(members) for p, task in asked.items()}
            members = listed_keys(tasks[senders[0]]) or members
            own = {p: t.of_member(keys[p]) if isinstance(t, TrainCritic) else t for p, t in tasks.items()}
            view.append(_exchange(own, told))

    return shadow_run(scenario, hospitals, overheard(listen), held_out), view


def _exchange(tasks: dict[int, Sum | TrainCritic], told: dict[int, Packed]) -> Exchange:
    task, watched = next(iter(tasks.values())), [position for position in told if position < WATCHED]
    masked = (task.members if isinstance(task, Sum) else task.average) is not None
    if isinstance(task, TrainCritic) and not masked:
        return Exchange(tasks, {p: unpack(CriticWeights, *told[p]).weights for p in watched}, None)
    vectors = {position: unpack(Summand, *packed).vector for position, packed in told.items()}
    total = secure_aggregation.total(vectors.values()) if masked else None
    return Exchange(tasks, {position: vectors[position] for position in watched}, total)
